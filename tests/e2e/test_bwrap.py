"""wsfs bwrap, with the command lines that harnesses build."""

import os
import signal
import struct
import sys

import pytest

from harness import IS_ROOT, TIMEOUT, WSFS, checked, eventually, need_program, refused
from plan_support import write
from sandbox_tools import Terminal


def usual(host):
    return f"--ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --ro-bind {host.home} {host.home} --bind {host.project} {host.project}"


def bwrap(host, flags, script="true", **more):
    return host.wsfs("bwrap", *flags.split(), "--", "sh", "-ec", script, **more)


PROBE = """
    pwd; echo "$KEPT ${GONE-unset} $SET ${https_proxy-unset}"; cut -s -d: -f1 /proc/net/dev | tr -d ' '; cd
    for path in notes cache/a cache/sub/a masked/a masked/kept/a project/README project/.env project/docs/a; do
        if grep -qs . $path; then printf r; fi
        if (echo >>$path) 2>/dev/null && grep -qs text $path; then printf w; fi; echo " $path"
    done"""


def test_a_harness_gets_what_bubblewrap_gives(host):
    need_program("bwrap")
    for path in "notes cache/a cache/sub/a masked/a masked/kept/a project/README project/.env project/docs/a".split():
        write(host.home / path, "text\n")
    home, project = host.home, host.project
    empty = write(host.tmp / "empty")
    flags = f"""--ro-bind {home}/cache/a {home}/cache/a {usual(host)} --unshare-all --die-with-parent --new-session
        --cap-drop ALL --bind {home}/cache {home}/cache --bind-try /absent /absent --bind {home}/cache/sub {home}/cache/sub
        --remount-ro {home}/cache/sub --perms 555 --tmpfs {home}/masked --ro-bind {home}/masked/kept {home}/masked/kept
        --ro-bind /dev/null {project}/.env --ro-bind {project}/docs {project}/docs --chdir {project}/docs
        --ro-bind {empty} {home}/notes --setenv SET a --unsetenv GONE --unsetenv https_proxy"""
    env = {"KEPT": "k", "GONE": "g", "https_proxy": "http://me:secret@a.localhost"}
    theirs = checked(host.call("bwrap", *flags.split(), "sh", "-ec", PROBE, env=env)).stdout
    assert "rw cache/a\nr cache/sub/a\n masked/a\nr masked/kept/a\n" in theirs
    assert checked(bwrap(host, flags, PROBE, env=env)).stdout == theirs


def test_the_link_brings_guards_and_log(host):
    link = host.tmp / "wsfs-bwrap"
    link.symlink_to(WSFS)
    write(host.home / ".ssh/id")
    write(host.home / "notes", "text\n")
    script = "cat ~/notes; test ! -e ~/.ssh/id; git commit -q --allow-empty -m second; echo x >.git/hooks/pre-commit || :; exit 7"
    result = host.call(link, "--ro-bind", "/", "/", "--bind", ".", host.project, "sh", "-ec", script)
    assert (result.returncode, result.stdout) == (7, "text\n")
    assert not (host.project / ".git/hooks/pre-commit").exists() and "pre-commit" in host.wsfs("review").stdout
    assert ".ssh" in host.wsfs("log").stdout
    assert checked(host.call(link, "--version")).stdout.startswith("wsfs ")


def test_what_is_not_bound_writable_is_not_writable(host):
    host.sh("mkdir sub; git worktree add -q ../linked")
    linked = host.home / "linked"
    only_sub = f"--ro-bind / / --bind {host.project}/sub {host.project}/sub"
    checked(bwrap(host, only_sub, "touch sub/a; test ! -w README -a ! -w .git -a ! -w ~"))
    checked(bwrap(host, f"--ro-bind / / --bind {linked} {linked} --chdir {linked}", "touch a; ! git add a"))
    refused(bwrap(host, f"--bind {linked} {linked} --chdir {linked}"), "no flag binds", host.project / ".git")
    refused(bwrap(host, f"--bind {host.project}/sub {host.project}/sub"), "no flag binds", "the workspace")


@pytest.mark.parametrize("home", ["--tmpfs {home}", "--bind {tmp} {home}"])
def test_a_system_built_from_parts_and_a_home_of_its_own(host, home):
    write(host.home / "notes")
    flags = f"""--ro-bind / / --ro-bind /usr /usr --symlink {os.path.realpath("/bin")} /bin --dir /tmp --dir {host.tmp}
        {home.format(home=host.home, tmp=host.tmp)} --bind {host.project} {host.project} --dev-bind /dev/zero /dev/zero
        --uid {os.getuid()} --unshare-cgroup --clearenv --setenv A b"""
    script = 'test ! -e ~/notes; touch ~/new; echo "$A$LANG$TOKEN"; grep ^0:: /proc/self/cgroup || echo 0::/'
    assert checked(bwrap(host, flags, script, env={"TOKEN": "t"})).stdout == "b\n0::/\n"
    assert not (host.home / "new").exists() and not (host.tmp / "new").exists()


def test_flags_and_a_filter_from_descriptors(host):
    mkdirat = {"x86_64": 258, "aarch64": 34}.get(os.uname().machine) or pytest.skip("unknown system call numbers")
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, mkdirat), (0x06, 0, 0, 0x5000D), (0x06, 0, 0, 0x7FFF0000)]
    (host.tmp / "filter").write_bytes(b"".join(struct.pack("HBBI", *step) for step in steps))
    write(host.tmp / "args", "\0".join([*usual(host).split(), "--seccomp", "4", ""]))
    command = "import os; os.mkdir('a', dir_fd=os.open('.', 0))"
    result = host.call("sh", "-c", f'"$@" 3<{host.tmp}/args 4<{host.tmp}/filter', "sh", WSFS, "bwrap", "--args", "3", sys.executable, "-Sc", command)
    assert result.returncode == 1 and "PermissionError" in result.stderr


def test_a_flag_that_cannot_be_honoured_is_named(host):
    write(host.home / ".config/wsfs/policy", "nested\n")
    for flag in (
        f"--bind {host.project} /work", "--bind / /", "--dev-bind /dev /dev", "--ro-bind /absent /absent", "--uid 12345",
        "--cap-add", "--overlay", "--size", "--info-fd", "--tmpfs /etc", "--proc /p", "--symlink /usr /other", "--dir /new",
        "--tmpfs /proc/sys", "--remount-ro /usr", "--seccomp 0", "--args 9", "--disable-userns",
    ):
        refused(bwrap(host, f"{usual(host)} {flag}", "touch ran"), flag)
    refused(host.wsfs("bwrap", "--setenv", "A"), "--setenv A: a value is missing")
    refused(host.wsfs("bwrap", "--unshare-all"), "COMMAND is missing")
    assert not (host.project / "ran").exists()


@pytest.mark.root
def test_user_namespaces_are_allowed_unless_disabled(host):
    assert bwrap(host, usual(host), "unshare -U true").returncode == IS_ROOT
    assert bwrap(host, f"{usual(host)} --disable-userns", "unshare -U true").returncode == 1


def test_a_new_session_has_no_terminal_to_open(host):
    script = 'read line; echo "got $line"; true </dev/tty || echo with""out; exec sleep 40'
    with Terminal(host, WSFS, "bwrap", *usual(host).split(), "--new-session", "bash", "-c", script) as terminal:
        terminal.type("typed\n")
        terminal.expect("got typed")
        terminal.expect("without")
        terminal.type("\x03")
        assert terminal.process.wait(TIMEOUT) == -signal.SIGINT


def test_die_with_parent(host):
    command = [WSFS, "bwrap", *usual(host).split(), "--die-with-parent", "sh", "-c", "echo; exec sleep 40"]
    parent = host.spawn("sh", "-c", '"$@"; :', "sh", *command)
    parent.stdout.readline()
    parent.send_signal(signal.SIGKILL)
    os.set_blocking(parent.stdout.fileno(), False)
    eventually(lambda: parent.stdout.buffer.raw.read(1) == b"")


def test_the_flags_that_codex_looks_for_and_uses(host):
    for words in (["--help"], ["bwrap", "--help"]):
        assert all(flag in checked(host.wsfs(*words)).stdout for flag in ("--as-pid-1", "--perms", "--argv0"))
    flags = f"--as-pid-1 {usual(host)} --perms 000 --ro-bind-data 0 {host.project}/README --argv0 other"
    assert checked(bwrap(host, flags, "ls; head -c5 /proc/$$/cmdline")).stdout == "other"
