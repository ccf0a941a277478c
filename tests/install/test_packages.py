"""An installation works without the sources, however it was made."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import IS_ROOT, TEXT, checked, need, need_program

TOP = Path(__file__).resolve().parents[2]


def call(*argv, **more):
    return checked(subprocess.run(argv, capture_output=True, **TEXT, **more)).stdout


def main_job(public, program):
    return [str(TOP / "tests/as-user"), shutil.copy(TOP / "tests/install/main-job", public), str(program)]


def test_an_installation_can_be_moved(public, prefix):
    assert call(*main_job(public, prefix / "bin/wsfs"), cwd="/") == "done\n"
    assert call(prefix / "bin/wsfs-bwrap", "--help").startswith("Usage:\n  wsfs bwrap")
    assert {path.name for path in (prefix / "share/wsfs/profiles").iterdir()} >= {"claude", "pi", "agent-settings"}
    assert (prefix / "share/doc/wsfs/guide.md").exists()


def test_apparmor_parses_the_profile(prefix):
    parser = shutil.which("apparmor_parser", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    need(parser, "apparmor_parser is not installed")
    profile = (prefix / "share/wsfs/apparmor-profile").read_text()
    assert '"/usr/local/bin/wsfs"' in profile and "userns," in profile
    if not Path("/etc/apparmor.d/abi/4.0").exists():  # an older parser checks all the rest
        profile = profile.replace("abi/4.0", "abi/3.0").replace("userns,", "")
    assert call(parser, "--skip-kernel-load", "--skip-cache", "--names", input=profile) == "wsfs\n"


@pytest.mark.slow
def test_a_release_archive_installs_to_any_prefix(public):
    work = public / "work"
    prefix = public / "any prefix"
    call("git", "clone", "-q", TOP, work)
    script = f"""
        meson setup build; meson dist -C build --no-tests --formats gztar
        tar -xf build/meson-dist/*.tar.gz; cd wsfs-*
        meson setup build -Dtests=false -Dbuildtype=plain --prefix {shlex.quote(str(prefix))} --libexecdir lib/exec
        meson install -C build"""
    call("sh", "-ec", script, cwd=work, umask=0o022)
    shutil.rmtree(work)
    assert call(*main_job(public, prefix / "bin/wsfs"), cwd="/") == "done\n"
    assert call(prefix / "bin/wsfs-bwrap", "--help").startswith("Usage:\n  wsfs bwrap")


@pytest.mark.slow
def test_a_clone_of_a_git_url_installs(public):
    script = f"""
        git clone -q --depth 1 {TOP.as_uri()} clone; cd clone
        meson setup build -Dtests=false -Dbuildtype=plain --prefix {public}/from-git
        meson install -C build
        rm -rf {public}/clone"""
    call("sh", "-ec", script, cwd=public, umask=0o022)
    assert call(*main_job(public, public / "from-git/bin/wsfs"), cwd="/") == "done\n"


@pytest.mark.slow
def test_the_debian_package_installs_runs_and_goes(public):
    need(IS_ROOT, "only root can install a package")
    need_program("dh")
    deb = call(TOP / "packaging/build-deb", public).strip()
    depends = {entry.split()[0] for entry in call("dpkg-deb", "--field", deb, "Depends").split(",")}
    for name in ("fuse3", "libfuse3", "libglib2.0", "libjson-c", "libc6"):
        assert any(package.startswith(name) for package in depends), name

    # dpkg writes to overlays that vanish with the namespace; no profile reaches the kernel.
    script = f"""
        mkdir layers; mount -t tmpfs layers layers
        for dir in usr etc var; do
            mkdir layers/$dir layers/$dir.work
            mount -t overlay -o lowerdir=/$dir,upperdir=layers/$dir,workdir=layers/$dir.work layer /$dir
        done
        rm -f /usr/bin/aa-enabled /usr/sbin/apparmor_parser /sbin/apparmor_parser /etc/apparmor.d/abi/4.0
        rm -f /var/lib/man-db/auto-update
        dpkg --install {deb} >&2
        {shlex.join(main_job(public, "/usr/bin/wsfs"))}
        test ! -L /etc/apparmor.d/wsfs
        test -e /usr/share/zsh/vendor-completions/_wsfs

        touch /etc/apparmor.d/abi/4.0
        dpkg --install {deb} >&2
        wsfs-bwrap --version >/dev/null
        grep -q '"/usr/bin/wsfs"' /etc/apparmor.d/wsfs
        dpkg --remove wsfs >&2
        test ! -L /etc/apparmor.d/wsfs
        test ! -e /usr/bin/wsfs -a ! -L /usr/bin/wsfs-bwrap"""
    assert call("unshare", "--mount", "sh", "-exc", script, cwd=public) == "done\n"
