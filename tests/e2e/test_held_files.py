"""A held change works inside, in every run of the workspace, and never reaches the host."""

import os
import random
import shlex

import pytest

from git_helpers import snapshot
from harness import checked, eventually
from plan_support import on_terminal

HOLD = ("--hold", "conf", "--hold", "**/.agent/settings")


def python(script):
    return f"/usr/bin/python3 -c {shlex.quote(script)}"


@pytest.fixture
def files(host):
    """A host whose project must be as it was when the test ends."""
    host.sh("mkdir -p conf/sub .agent; echo one >conf/a; echo two >conf/sub/b; ln -s a conf/link; echo old >.agent/settings")
    protected = [host.project / "conf", host.project / ".agent"]
    before = snapshot(*protected)
    yield host
    assert snapshot(*protected) == before


def test_held_files_are_like_any_others(files):
    script = """
        echo more >>conf/a; chmod 700 conf/a; mkdir -p conf/new/deep; echo x >conf/new/deep/x
        ln conf/a conf/twin; echo twin >>conf/twin; ln -s sub conf/alias; mkfifo conf/pipe
        mv conf/sub conf/new/moved; rm conf/link; truncate -s 2 conf/new/moved/b; chmod 750 conf
        flock conf/a sh -c '! flock -n conf/twin true'
        echo new >.agent/tmp; exec 3>>.agent/tmp; mv .agent/tmp .agent/settings; echo late >&3
        mkdir -m 0 conf/shut; rmdir conf/shut; chmod 444 conf/new/deep; rmdir conf/new/deep 2>&1 || chmod 755 conf/new/deep
        rmdir conf/new .agent 2>&1 || mkdir conf/new 2>&1 || true"""
    report = "find conf .agent -printf '%p %y %m %l\\n' | sort; cat conf/a conf/new/moved/b .agent/settings"
    plain = files.tmp / "plain"
    files.sh(f"cp -a . {plain}")
    expected = files.sh(script + "\n" + report, cwd=plain)

    assert files.run(script + "\n" + report, *HOLD) == expected
    assert files.run(report) == files.sh(report, cwd=plain), "in a later run, without the rule"
    files.sh("git worktree add -q ../other; cp -a conf ../other")
    assert files.run("cat conf/a", *HOLD, cwd=files.home / "other") == "one\n"


def test_a_removed_directory_can_be_made_again(files):
    box = files.start(*HOLD)
    assert box.sh("rm -r conf .agent; ls -A") == ".git\nREADME\n"
    assert box.sh("mkdir conf .agent; ls -A conf .agent") == ".agent:\n\nconf:\n"
    assert box.sh("echo new >conf/a; cat conf/*") == "new\n"


def test_a_held_file_moves_with_its_directory_and_stays_held(host):
    box = host.start(*HOLD)
    box.sh("mkdir -p a/.agent; echo plain >a/plain; echo held >a/.agent/settings; mv a b")
    assert box.sh("cat b/.agent/settings; test ! -e a") == "held\n"
    box.sh(python("import os; os.rename('b/.agent', 'b/free'); os.rename('b/free/settings', 'b/loose')"))
    box.sh("mkdir ready; echo made >ready/settings;" + python("import os; os.rename('ready', '.agent')"))
    assert box.sh("cat b/loose .agent/settings; test ! -e ready") == "held\nmade\n"
    assert host.sh("find b .agent -type f 2>/dev/null || true") == "b/plain\n"
    box.stop()

    host.run("mkdir c; mv b/loose c/settings; ln c/settings b/twin; mv c b/.agent; echo more >>b/twin")
    assert host.run("cat b/.agent/settings") == "held\nmore\n"
    assert host.sh("find b -type f") == "b/plain\n"


def test_a_symlink_does_not_get_round_a_pattern(host):
    assert host.run("mkdir x; echo y >x/settings; ln -s x .agent; cat .agent/settings", *HOLD) == "y\n"
    assert not os.path.lexists(host.project / ".agent")


REOPEN = """
import os
fds = [os.open(name, os.O_RDONLY) for name in ("conf/a", "conf/sub/b", ".agent/settings")]
os.unlink("conf/a"); os.rename("conf/sub", "free"); os.unlink("free/b"); os.rmdir("free")
os.rename(".agent/settings", "loose"); os.unlink("loose")
for fd in fds:
    for attempt in (lambda: os.fchmod(fd, 0o777), lambda: open(f"/proc/self/fd/{fd}", "w").write("planted")):
        try:
            attempt()
        except OSError:
            pass
"""


def test_an_open_file_is_no_way_to_the_hosts(files):
    files.run(python(REOPEN), *HOLD)


def test_ro_and_hide_still_refuse(files):
    box = files.start(*HOLD, "--ro", "./conf/sub", "--hide", "./conf/a")
    box.sh("echo x >conf/x")
    for script in ("echo >conf/sub/b", "mv conf/x conf/sub/", "mv conf moved", "mv conf/x conf/a", "rm -r conf"):
        box.fails(script, "Read-only file system", "Permission denied", "not empty")
    assert "held" not in files.wsfs("explain", *HOLD, "--ro", ".", "conf/a").stdout
    assert files.wsfs("explain", *HOLD, "conf/a").stdout.split()[:2].count("held") == 1


def test_the_log_says_why_a_rename_cannot_be_held(host):
    host.sh("mkdir plain; touch plain/secret")
    result = host.attempt(python("import os; os.rename('plain', 'conf')"), *HOLD, "--hide", "secret")
    assert "cross-device" in result.stderr and "a hidden file" in host.wsfs("log").stdout


def test_rw_lets_a_path_through(host):
    host.run("mkdir conf .agent; echo x >.agent/settings; rmdir conf", *HOLD, "--rw", ".agent/settings")
    assert host.sh("cat .agent/settings") == "x\n"


def test_a_file_in_the_home_is_saved_by_rename(host):
    host.sh("mkdir ~/.tool; echo host >~/.tool/rc")
    assert host.run("cd ~/.tool; sed -i s/host/run/ rc; cat rc; ls", "--hold", "~/.tool/rc") == "run\nrc\n"
    assert host.sh("cat ~/.tool/rc") == "host\n"
    assert host.run("test ! -s ~/.tool/rc") == "", "without the grant there is nothing to see"


@pytest.mark.parametrize("watches", ["1000", pytest.param("0", marks=pytest.mark.slow)])
def test_live_runs_share_held_files(files, watches):
    one, other = (files.start(*HOLD, env={"WSFS_WATCHES": watches}) for _ in range(2))
    look = "ls conf; cat conf/a conf/new/x 2>/dev/null || true"
    for script in ("true", "echo 2 >conf/a; mkdir conf/new; echo x >conf/new/x", "rm conf/a", "echo 3 >conf/a"):
        expected = one.sh(f"{script}; {look}")
        eventually(lambda: other.sh(look) == expected)
    other.sh("flock conf/a sh -c 'touch locked; while test -e locked; do sleep 0.01; done' >/dev/null 2>&1 &")
    eventually((files.project / "locked").exists)
    one.sh("flock -n conf/a true || rm locked; test ! -e locked")


def test_the_hosts_version_wins(host):
    host.sh("mkdir conf; for name in edited removed same; do echo host >conf/$name; done")
    box = host.start(*HOLD)
    box.sh("for name in edited made same; do echo run >conf/$name; done; rm conf/removed; mkdir conf/d; touch conf/d/x")
    host.sh("cd conf; echo new >edited; echo new >made; rm removed same; echo new >removed; echo host >same; mkdir d; touch d/y")
    expected = "new\nnew\nnew\nrun\nx\ny\n"
    eventually(lambda: box.sh("cd conf; cat edited made removed same; ls d") == expected)
    assert box.sh("echo again >>conf/edited; cat conf/edited") == "new\nagain\n"
    assert host.sh("cat conf/edited") == "new\n"


PLAYER = """
import os, sys
for step in sys.stdin:
    try:
        print(eval(step))
    except OSError as error:
        print(error.errno)
for top, dirs, names in sorted(os.walk(".")):
    print(top, sorted(dirs), [(name, open(f"{top}/{name}").read()) for name in sorted(names)])
"""


def test_random_changes_give_what_they_give_outside(host):
    rng = random.Random(int(os.environ.get("WSFS_TEST_SEED", "1")))
    dirs = ["", "conf/", "conf/d/", "d/", "d/.agent/", ".agent/", "d/conf/", "e/"]

    def path():
        return repr((rng.choice(dirs) + rng.choice(["a", "d", "e", "settings", "conf", ".agent"])))

    makers = [
        lambda: f"os.mkdir({path()})",
        lambda: f"open({path()}, {rng.choice('wax')!r}).write('planted{rng.random()}')",
        lambda: f"os.rename({path()}, {path()})",
        lambda: f"os.unlink({path()})",
        lambda: f"os.rmdir({path()})",
        lambda: f"sorted(os.listdir({path()}))",
    ]
    steps = "".join(rng.choice(makers)() + "\n" for _ in range(2000))
    for name in ("inside", "outside"):
        host.sh(f"mkdir -p {name}/conf/d {name}/d/.agent; cd {name}; echo host | tee conf/a conf/d/a d/.agent/settings")

    inside = host.run(f"cd inside; {python(PLAYER)}", *HOLD, input=steps)
    assert inside.splitlines() == host.sh(f"cd outside; {python(PLAYER)}", input=steps).splitlines()
    for file, found in snapshot(host.project / "inside").items():
        if not isinstance(found, int) and ("conf" in file.parts or file.match(".agent/settings")):
            assert found[1] == b"host\n", file


FILL = """
import os
os.mkdir("conf")
try:
    for count in range(20000):
        open(f"conf/{count}", "w").close()
except OSError as error:
    print(count, error.strerror)
os.unlink("conf/0"); open("conf/last", "w").close()
"""


@pytest.mark.slow
def test_the_limit(host):
    assert host.run(python(FILL), *HOLD) == "9999 No space left on device\n"
    assert "10000 paths" in host.wsfs("log").stdout
    checked(host.wsfs("accept", "conf/last"))
    host.run("touch conf/more", *HOLD)


@pytest.mark.slow
def test_a_live_run_sees_a_discard_at_once(files):
    box = files.start(*HOLD)
    # A long table keeps the server reading it when the next request comes.
    box.sh("(cd conf/sub; seq 1500 | xargs touch)")
    for _ in range(10):
        box.sh("rm conf/a")
        checked(files.wsfs("discard", "conf/a"))
        box.sh("test -e conf/a")


def test_the_end_of_a_run_names_the_workspace_that_holds(files):
    files.run("true")
    checked(files.wsfs("create", "other"))
    _, said = on_terminal(files, "run", "-w", "other", *HOLD, "touch", "conf/new")
    assert "held from the host: conf/new; see `wsfs review -w other`, then `wsfs accept -w other --all`" in said


def test_accept_takes_the_top_of_the_link(host):
    link = checked(host.wsfs("create", "named")).stdout.strip()
    host.run("mkdir conf; echo new >conf/a", "-w", "named", *HOLD)
    checked(host.wsfs("accept", link, cwd=link))
    assert host.sh("cat conf/a") == "new\n"
