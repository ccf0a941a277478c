"""`wsfs run` as a user meets it: the command line, the link, grants, and a day's work."""

import os
import re
import shlex
import signal
import tempfile
from pathlib import Path

import pytest

from harness import WSFS, checked, eventually, need_program, refused
from plan_support import link_of, on_terminal, plan_of, write

SUBCOMMANDS = "run enter mount umount create list archive explain log review check doctor".split()


def test_help_and_version(host):
    assert re.fullmatch(r"wsfs \d+\.\d+\.\d+\n", checked(host.wsfs("--version")).stdout)
    listing = checked(host.wsfs("--help")).stdout
    for name in SUBCOMMANDS:
        assert f"\n  {name} " in listing
        assert f"wsfs {name} [OPTION...]" in checked(host.wsfs(name, "--help")).stdout


@pytest.mark.parametrize(
    "arguments, words",
    [
        ([], "no subcommand"),
        (["runn"], "unknown subcommand 'runn'"),
        (["--verbose"], "unknown option '--verbose'"),
        (["run", "--ro"], "missing argument for --ro"),
        (["mount"], "DIR is missing"),
        (["umount", "a", "b"], "unexpected argument 'b'"),
        (["help", "runn"], "unknown subcommand 'runn'"),
        (["run", "--setup", "true"], "unknown option --setup"),
        (["mount", "--net", "none", "dir"], "unknown option --net"),
        (["check", "--profile", "claude", "true"], "unknown option --profile"),
    ],
)
def test_bad_usage(host, arguments, words):
    assert words in refused(host.wsfs(*arguments))


@pytest.mark.parametrize(
    "options, words",
    [
        (["--bogus"], "unknown option --bogus"),
        (["--bo\x1bgus\n"], r"--bo\x1bgus\x0a"),
        (["-C", "/no/such/dir"], "/no/such/dir: No such file"),
        (["-C", "README"], "README"),
        (["-C", ""], "-C: the value is empty"),
        (["-w", "nobody-made-this"], "nobody-made-this"),
        (["--policy", "absent.rules"], "absent.rules"),
        (["--profile", "absent"], "absent"),
        (["--net", "some"], "some"),
        (["--env", "=1"], "NAME"),
        (["-C", "/"], "/"),
        (["-C", ".."], "home"),
    ],
)
def test_bad_input_never_starts_the_command(host, options, words):
    marker = host.project / "started"
    assert words in refused(host.wsfs("run", *options, "--", "touch", marker))
    assert not marker.exists()


@pytest.mark.parametrize("home", ["/", "/usr", "/bin", "/etc", "/dev", "/dev/null", "/proc"])
def test_home_that_would_cover_the_system(host, home):
    env = {"HOME": home, "WSFS_HOME": str(host.tmp / "store")}
    assert "set HOME" in refused(host.wsfs("run", "--", "true", env=env))


def test_broken_git_pointer(host):
    write(host.home / "broken/.git", "gitdir: /no/such/place\n")
    assert ".git" in refused(host.wsfs("run", "--", "true", cwd=host.home / "broken"))


def test_options_end_at_the_command(host):
    result = host.wsfs("run", "echo", "--ro", "--", "-C", "--help")
    assert checked(result).stdout == "--ro -- -C --help\n"


def test_default_command_is_the_shell(host):
    result = host.wsfs("run", input="echo $0", env={"SHELL": "/bin/bash"})
    assert checked(result).stdout == "/bin/bash\n"


def test_status_and_streams(host):
    result = host.attempt("cat; echo problem >&2; exit 42", input="in\0put\udcff")
    assert (result.returncode, result.stdout, result.stderr) == (42, "in\0put\udcff", "problem\n")
    assert checked(host.attempt("true")).stderr == ""
    assert host.attempt("kill -TERM $$").returncode == 128 + signal.SIGTERM
    assert host.wsfs("run", "no-such-program").returncode == 127
    assert host.wsfs("run", "./README").returncode == 126


def test_closed_streams_are_not_given_to_other_files(host):
    script = "readlink /proc/$$/fd/0 /proc/$$/fd/2 | tee seen"
    host.sh(f"{WSFS} run sh -c {shlex.quote(script)} <&- 2>&-")
    assert (host.project / "seen").read_text() == "/dev/null\n/dev/null\n"


def test_full_disk_fails_a_report(host):
    assert "standard output" in refused(host.call("sh", "-c", f"{WSFS} explain --json >/dev/full"))


def test_starts_in_the_link(host):
    (host.project / "src/deep").mkdir(parents=True)
    start, variable = host.run("pwd -P; printenv PWD", cwd=host.project / "src/deep").splitlines()
    link = link_of(host)
    assert link.parent == host.home / "wsfs-links"
    assert link.is_symlink() and link.resolve() == host.project
    assert start == variable == f"{link}/src/deep"
    assert host.run("pwd -P", cwd=link / "src") == f"{link}/src\n"
    assert host.run("pwd -P", "-C", "project/src", cwd=host.home) == f"{link}/src\n"


def test_link_and_real_path_are_one(host):
    real = host.project
    script = f"test ! -e {real}/a; echo 1 >a; cat {real}/a; echo 22 >{real}/a; cat a; rm a; test ! -e {real}/a"
    assert host.run(script) == "1\n22\n"


@pytest.mark.parametrize("grant", ["--ro", "--rw"])
def test_grant_over_the_links(host, grant):
    write(host.home / "other/file")
    host.run("true", cwd=host.home / "other")
    link = link_of(host)
    output = host.run("pwd -P; test ! -L $PWD; ls .. | grep project-; test ! -e ../other-*; echo x >made; ls ~/other", grant, "~")
    assert output == f"{link}\n{link.name}\nfile\n"
    assert (host.project / "made").exists()


def test_stat_is_the_same_inside(host):
    script = "stat -c '%i %u %g %a %s %h %y %z' README . .git/HEAD"
    assert host.run(script) == host.sh(script)


def test_work_in_one_of_two_worktrees(host):
    need_program("cc")
    host.sh("git clone -q . ../clone; cd ../clone; git worktree add -q ../one; git worktree add -q ../two")
    one, two = host.home / "one", host.home / "two"
    write(one / "main.c", "int main(void) { return 3; }\n")
    script = """
        sed -i s/3/0/ main.c; cc -o /tmp/main main.c; /tmp/main
        git add main.c; git commit -qm program; git switch -qc topic; git switch -q one
        git worktree prune; git gc -q; pwd -P
    """
    assert host.run(script, cwd=one) == f"{link_of(host, cwd=one)}\n"
    assert host.sh("git log -1 --format='%an %s'; git status -s", cwd=one) == "Test program\n"
    host.sh("git commit -q --allow-empty -m more; git fsck", cwd=two)


@pytest.mark.parametrize("name", ["a b", "a,b:c", "[x]*?", "\udcff\\\n#é"])
def test_paths_may_hold_any_bytes(host, name):
    project, grant = host.home / name, host.tmp / f"{name}-data"
    write(project / name / "file", "own\n")
    write(grant / "file", "granted\n")
    command = ["sh", "-ec", 'cat file "$1/file"; echo >"$1/new"', "sh", grant]
    result = host.wsfs("run", "-C", project / name, "--rw", grant, *command, env={"LANG": "C"})
    assert checked(result).stdout == "own\ngranted\n"
    assert (grant / "new").exists()


def processes_of(host):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path] * (os.fsencode(host.tmp) in path.read_bytes())
        except OSError:
            pass
    return found


def test_kill_leaves_nothing(host):
    host.run("true")
    before = host.sh("find . | sort")
    process = host.spawn(WSFS, "run", "sh", "-c", "echo up; while :; do sleep 1; done", host.tmp)
    assert process.stdout.readline() == "up\n"
    assert len(processes_of(host)) >= 3
    process.kill()
    process.wait()
    eventually(lambda: not processes_of(host))
    assert str(host.tmp) not in Path("/proc/self/mountinfo").read_text()
    assert host.sh("find . | sort") == before
    assert host.run("cat README") == "hello\n"


def test_home_is_private_and_kept(host):
    write(host.home / "diary")
    write(host.home / "other/file")
    host.run("test ! -e ~/diary; echo kept >~/note; touch /tmp/scratch")
    assert host.run("cat ~/note; test ! -e /tmp/scratch") == "kept\n"
    host.run("test ! -e ~/note", cwd=host.home / "other")
    assert not (host.home / "note").exists()


def test_home_reached_through_a_symlink(host):
    (host.tmp / "alias").symlink_to("home")
    alias = host.tmp / "alias"
    write(host.home / ".local/bin/tool", "#!/bin/sh\necho ran\n", 0o755)
    env = {"HOME": str(alias), "PATH": f"{alias}/.local/bin:/usr/bin:/bin"}
    script = "echo $HOME; touch ~/note; tool; git config user.name; cat ~/project/README"
    assert host.run(script, env=env, cwd=alias / "project") == f"{alias}\nran\nTest\nhello\n"


@pytest.mark.parametrize("where", ["home/settings.json", "home/.config/app/settings.json", "out/settings.json"])
def test_writable_file_survives_save_by_rename(host, where):
    file = write(host.tmp / where, "old\n")
    write(file.with_name("neighbour"))
    script = f"cd {file.parent}; echo new >{file}.tmp; mv {file}.tmp {file}; test ! -e neighbour"
    script += "; touch ~/note; mkdir -p ~/.local/share/app ~/.config/other"
    host.run(script, "--rw", file)
    assert file.read_text() == "new\n"
    assert not (host.home / "note").exists()


def test_writable_file_in_tmp_leaves_tmp_fresh(host):
    file = write(Path("/tmp") / f"{host.tmp.name}.txt", "old\n")
    try:
        host.run(f"echo new >{file}; touch /tmp/{host.tmp.name}.scratch", "--rw", file)
        assert file.read_text() == "new\n"
        assert not file.with_suffix(".scratch").exists()
        assert "in place" in plan_of(host, "--rw", file)["warnings"][0]
    finally:
        file.unlink()


def test_writable_file_in_shared_memory_leaves_that_fresh(host):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as granted:
        host.run(f"echo new >{granted.name}; touch {granted.name}-other", "--rw", granted.name)
        assert granted.read() == b"new\n"


def test_read_only_file_follows_the_host(host):
    sandbox = host.start()
    assert sandbox.sh("git config user.name") == "Test\n"
    host.sh("git config --global user.name Renamed")
    assert sandbox.sh("git config user.name") == "Renamed\n"


def test_grant_is_there_as_written(host):
    write(host.tmp / "disk/data/file", "content\n")
    (host.home / "data").symlink_to("../disk/data")
    assert host.run("cat ~/data/file", "--ro", "~/data") == "content\n"
    host.run("test ! -e ~/data/file")


def test_no_mount_point_is_made_on_the_host(host):
    write(host.home / ".config/app/settings.json")
    write(host.home / "data/file")
    host.run("true")
    listing = "find .. -path ../.local/share/wsfs -prune -o -print | sort"
    before = host.sh(listing)
    for options in (["--rw", "~"], ["--rw", "~/.config/app/settings.json", "--ro", "~/data"]):
        host.run("true", *options)
    assert host.sh(listing) == before


def test_native_is_bound_at_both_paths(host):
    script = f"echo 1 >out/a; cat {host.project}/out/a; stat -fc %T out {host.project}/out"
    native = host.sh("stat -fc %T .")
    assert host.run(script, "--native", "./out") == f"1\n{native}{native}"
    assert (host.project / "out/a").exists()


def test_wsfs_inside_a_sandbox(host):
    assert "inside a wsfs sandbox" in refused(host.attempt(f"{WSFS} run true", "--ro", os.path.dirname(WSFS)))


def test_refusals_close_a_failed_run_on_a_terminal(host):
    arguments = ["run", "--ro", "./README", "--", "sh", "-c"]
    status, output = on_terminal(host, *arguments, "echo >README")
    assert status != 0 and "--rw ./README" in output
    assert "wsfs" not in on_terminal(host, *arguments, "(echo >README) 2>/dev/null; true")[1]
    assert "--rw" not in host.wsfs(*arguments, "echo >README").stderr


def test_warnings_reach_a_terminal_or_a_failure(host):
    assert "/no/such" in on_terminal(host, "run", "--ro", "/no/such", "true")[1]
    assert "/no/such" in host.wsfs("run", "--ro", "/no/such", "false").stderr
    assert checked(host.wsfs("run", "--ro", "/no/such", "true")).stderr == ""


@pytest.mark.root(reason="only root could read them")
def test_secrets_of_root_are_covered(host):
    assert host.run("cat /etc/shadow") == ""
