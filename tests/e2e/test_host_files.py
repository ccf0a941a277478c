"""Ways in which a run could change or endanger what lies outside its grants."""

import stat

import pytest

from harness import IS_ROOT, checked


def mode(path):
    return stat.S_IMODE(path.lstat().st_mode)


def test_a_write_clears_set_uid(host):
    host.sh("touch a; chmod 4755 a")
    assert host.run("stat -c %a a; echo x >>a; stat -c %a a") == "4755\n755\n"


SET_UID = """
import os
for attempt in (lambda: os.chmod("a", 0o4755), lambda: os.fchmod(os.open("a", os.O_RDONLY), 0o4755),
                lambda: os.open("b", os.O_CREAT, 0o4755), lambda: os.mknod("c", 0o104755)):
    try:
        attempt()
    except PermissionError:
        pass
os.open("a", os.O_RDONLY, 0o4755)
"""


@pytest.mark.parametrize("options", [(), ("--native", "./out"), ("--native", "./out", "--nested")], ids=str)
@pytest.mark.root
def test_only_an_ordinary_user_can_leave_a_set_uid_file(host, options):
    host.sh("mkdir out; touch out/a")
    host.run("cd out; python3", *options, input=SET_UID)
    set_uid = sorted(path.name for path in (host.project / "out").iterdir() if mode(path) & stat.S_ISUID)
    assert set_uid == ([] if IS_ROOT else ["a", "b", "c"])


@pytest.fixture
def linked(host):
    """node_modules/i.js is a hard link to ~/store/x, as pnpm installs it."""
    host.sh("mkdir ~/store node_modules; echo shared >~/store/x; touch -d 2020-01-01 ~/store/x")
    host.sh("ln ~/store/x node_modules/i.js")
    return host


def described(path):
    status = path.stat()
    return path.read_text(), status.st_mode, status.st_mtime_ns


CHANGES = {
    "append": ("echo own >>i.js", "cat i.js", "shared\nown\n"),
    "rewrite": ("echo own >i.js", "cat i.js", "own\n"),
    "truncate": ("python3 -c 'import os; os.truncate(\"i.js\", 2)'", "cat i.js", "sh"),
    "chmod": ("chmod 700 i.js", "stat -c %a i.js", "700\n"),
    "fchmod": ("python3 -c 'import os; os.fchmod(os.open(\"i.js\", os.O_RDONLY), 0o700)'", "stat -c %a i.js", "700\n"),
    "touch": ("touch -d @5 i.js", "stat -c %Y i.js", "5\n"),
    "through a new link": ("ln i.js j.js; echo own >j.js", "cat i.js j.js", "shared\nown\n"),
    "through a descriptor": ("exec 3<i.js; echo own >/proc/self/fd/3", "cat i.js", "own\n"),
    "once it is unlinked": ("exec 3<i.js; rm i.js; ! echo own >/proc/self/fd/3; ! chmod 0 /proc/self/fd/3", "ls", ""),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_does_not_reach_a_hard_link_outside(linked, name):
    change, look, expected = CHANGES[name]
    before = described(linked.home / "store/x")
    assert linked.run(f"cd node_modules; cat i.js >/dev/null; {change}; {look}", "--ro", "~/store") == expected
    assert linked.sh(f"cd node_modules; {look}") == expected
    assert described(linked.home / "store/x") == before


def test_undo_takes_back_a_change_to_a_file_that_was_linked(linked):
    linked.run("echo own >>node_modules/i.js")
    checked(linked.wsfs("undo"))
    assert linked.sh("cat node_modules/i.js ~/store/x") == "shared\nshared\n"


def test_links_that_are_all_the_runs_to_write_stay_one_file(linked):
    linked.sh("echo one >a; mkdir d; ln a d/b")
    assert linked.run("echo two >>a; mv d e; ln a c; echo three >>c; cat e/b") == "one\ntwo\nthree\n"
    linked.run("echo own >node_modules/i.js", "--rw", "~/store")
    assert linked.sh("cat ~/store/x") == "own\n"


def test_a_link_to_a_read_only_name_in_the_workspace_is_separated(host):
    host.sh("ln README copy")
    assert host.run("echo own >copy; cat README copy", "--ro", "README") == "hello\nown\n"


TAKE_AWAY = ["rm data/server.pid", "echo 5 >data/server.pid", "mv data/server.pid old", "echo 5 >x; mv x data/server.pid"]


def test_the_pid_file_of_a_live_host_process_stays(host):
    server = host.spawn("cat")
    host.sh(f"mkdir data; printf '{server.pid}\\n/data\\n' >data/server.pid")
    box = host.start()
    for script in TAKE_AWAY:
        box.fails(script, "Read-only file system")
    assert "its process is running on the host" in checked(host.wsfs("log")).stdout
    server.kill()
    server.wait()
    box.sh("rm data/server.pid")


def test_a_pid_file_that_is_older_than_the_process_is_stale(host):
    host.sh(f"echo {host.spawn('cat').pid} >server.pid; touch -d '1 hour ago' server.pid")
    host.run("rm server.pid")


def test_a_run_can_remove_its_own_pid_file_whatever_the_host_has_under_that_id(host):
    host.run(f"echo {host.spawn('cat').pid} >server.pid; rm server.pid")


def test_the_pid_file_of_another_live_run_stays(host):
    first = host.start()
    first.sh("mkdir data; echo 4000000 >data/server.pid")
    second = host.start()
    for script in TAKE_AWAY:
        second.fails(script, "Read-only file system")
    first.stop()
    second.sh("rm data/server.pid")
