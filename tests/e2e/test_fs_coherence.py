"""What the host changes is seen inside, although the kernel caches for minutes."""

import os
import re
import signal
import time
from pathlib import Path

import pytest

from fs_support import inside, outside, server_of
from harness import WSFS, checked, eventually

KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


@pytest.fixture
def box(host):
    host.sh("mkdir -p d/sub && echo one >d/f && echo deep >d/sub/g")
    side = inside(host)
    side.do("read('d/f'); read('d/sub/g'); os.listdir('d'); os.listdir('.'); os.path.exists('d/new')")
    return side


class Stopped:
    """While the server is stopped, only the kernel's caches answer, and no event is read."""

    def __init__(self, side):
        self.pid = server_of(side.process.pid)

    def __enter__(self):
        os.kill(self.pid, signal.SIGSTOP)

    def __exit__(self, *_):
        os.kill(self.pid, signal.SIGCONT)


def test_names_attributes_and_absences_are_cached_for_long(box):
    probe = "os.stat('d/f').st_size, os.path.exists('d/new'), sorted(os.listdir('d'))"
    expected = box(probe)
    box(probe)
    time.sleep(1.2)
    with Stopped(box):
        assert box(probe) == expected == (4, False, ["f", "sub"])


def test_the_next_open_always_reads_the_new_content(host, box):
    file = host.project / "d/f"
    for round in range(300):
        text = f"{round}\n" * (round % 7 + 1)
        if round % 3 == 0:
            file.with_suffix(".tmp").write_text(text)
            file.with_suffix(".tmp").rename(file)
        else:
            file.write_text(text)
        assert box("read('d/f')") == text


@pytest.mark.parametrize("size", [4, 300_000])
def test_an_edit_that_keeps_size_and_mtime_is_read(host, box, size):
    file = host.project / "d/f"
    file.write_text("a" * size)
    time.sleep(0.05)
    before = file.stat()
    assert box("set(read('d/f'))") == {"a"}
    os.link(file, host.tmp / "unwatched")
    (host.tmp / "unwatched").write_text("b" * size)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert box("set(read('d/f'))") == {"b"}


@pytest.mark.parametrize(
    "change, probe, expected",
    [
        ("echo more >>d/f", "os.stat('d/f').st_size", 9),
        ("chmod 600 d/f", "os.stat('d/f').st_mode & 0o777", 0o600),
        ("touch -d @5 d/f", "os.stat('d/f').st_mtime", 5),
        ("chmod 711 d", "os.stat('d').st_mode & 0o777", 0o711),
        ("chmod 711 .", "os.stat('.').st_mode & 0o777", 0o711),
        ("echo >d/new", "os.path.exists('d/new')", True),
        ("echo >d/new", "sorted(os.listdir('d'))", ["f", "new", "sub"]),
        ("rm d/f", "os.path.exists('d/f'), os.listdir('d')", (False, ["sub"])),
        ("rm d/f; mkdir d/f", "os.path.isdir('d/f')", True),
        ("rm d/f; ln -s sub/g d/f", "os.path.islink('d/f') and read('d/f')", "deep\n"),
        ("ln d/f d/new", "os.stat('d/f').st_nlink", 2),
        ("mv d e", "os.path.exists('d/sub/g'), os.path.exists('e/sub/g')", (False, True)),
        ("mv d ../away", "os.path.exists('d/sub/g')", False),
        ("rm -r d; mkdir -p d/sub; echo >d/new", "os.listdir('d/sub'), os.path.exists('d/new')", ([], True)),
        ("mv d/sub d/new; mkdir d/sub", "os.listdir('d/sub'), os.listdir('d/new')", ([], ["g"])),
    ],
)
def test_host_change_shows(host, box, change, probe, expected):
    assert box(probe) != expected
    host.sh(change)
    eventually(lambda: box(probe) == expected)


def test_the_current_directory_follows_a_rename_by_the_host(host, box):
    box.do("os.chdir('d/sub'); held = open('g')")
    host.sh("mv d renamed")
    eventually(lambda: box("os.getcwd()").endswith("/renamed/sub"))
    box.do("write('made', 'x')")
    assert (host.project / "renamed/sub/made").read_text() == "x"
    host.sh("echo >renamed/sub/later")
    eventually(lambda: box("sorted(os.listdir('.'))") == ["g", "later", "made"])


STAYS = """
def stay_in(path):
    while not os.path.isdir(path):
        pass
    os.chdir(path)
    until = time.monotonic() + 0.004
    while os.getcwd() == path:
        if time.monotonic() > until:
            return True
"""


@pytest.mark.skipif(KERNEL < (6, 2), reason="before Linux 6.2 a name cannot be expired without dropping it")
def test_a_directory_that_the_host_has_just_made_stays_the_current_one(host, box):
    box.do(STAYS)
    top = box("os.getcwd()")
    for round in range(300):
        (host.project / f"new{round}").mkdir()
        # Around the moment when the server hears of it.
        time.sleep(round % 20 / 10_000)
        assert box(f"stay_in('{top}/new{round}')") is True


def test_an_open_file_sees_what_the_host_appends(host, box):
    box.do("held = open('d/f'); held.read()")
    host.sh("echo two >>d/f")
    assert eventually(lambda: box("held.read()")) == "two\n"


def test_git_metadata_shows_at_once(host, box):
    probe = "read('.git/HEAD'), os.path.exists('.git/index.lock'), os.listdir('.git/refs/heads').count('b')"
    git = host.project / ".git"
    for round in range(100):
        (git / "HEAD.new").write_text(f"ref: refs/heads/{round}\n")
        (git / "HEAD.new").rename(git / "HEAD")
        for path in git / "index.lock", git / "refs/heads/b":
            path.touch() if round % 2 == 0 else path.unlink()
        assert box(probe) == (f"ref: refs/heads/{round}\n", round % 2 == 0, 1 - round % 2)


def test_lost_events_leave_nothing_stale(host, box):
    queue = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    with Stopped(box):
        for _ in range(queue // 2 + 1):
            os.utime(host.project / "README")
            os.utime(host.project / "d")
        host.sh("echo more >>d/f; echo >d/new; rm d/sub/g")
    probe = "os.stat('d/f').st_size, os.path.exists('d/new'), os.path.exists('d/sub/g'), len(os.listdir('d'))"
    eventually(lambda: box(probe) == (9, True, False, 3))


@pytest.mark.parametrize("watches", ["0", "1"])
def test_past_the_watch_limit_lifetimes_are_short(host, watches):
    host.sh("mkdir d && echo one >d/f && echo >d/gone")
    box = inside(host, env={"WSFS_WATCHES": watches})
    probe = "os.stat('d/f').st_size, os.path.exists('d/new'), os.path.exists('d/gone'), sorted(os.listdir('d'))"
    assert box(probe) == (4, False, True, ["f", "gone"])
    host.sh("echo more >>d/f; echo >d/new; rm d/gone")
    eventually(lambda: box(probe) == (9, True, False, ["f", "new"]))


def test_a_write_through_another_hard_link_shows_after_the_short_lifetime(host):
    os.link(host.project / "README", host.tmp / "other")
    box = inside(host)
    assert box("os.stat('README').st_size") == 6
    (host.tmp / "other").write_text("x")
    eventually(lambda: box("os.stat('README').st_size") == 1)


@pytest.mark.concurrent
def test_a_file_that_the_host_keeps_replacing_always_opens_whole(host):
    host.sh("echo 0 >f")
    saver = outside(host)
    box = inside(host)
    saver.send("n = 0\nwhile not os.path.exists('stop'):\n n += 1; write('t', 'x' * (n % 50) + '\\n'); os.rename('t', 'f')")
    box.do(
        "failures = []\n"
        "def reader():\n"
        " for _ in range(1000):\n"
        "  try: assert read('f').endswith('\\n'); os.stat('f')\n"
        "  except Exception as error: failures.append(repr(error))\n"
        "threads = [threading.Thread(target=reader) for _ in range(3)]\n"
        "[t.start() for t in threads]; [t.join() for t in threads]"
    )
    host.sh("touch stop")
    assert box("failures") == []


@pytest.mark.concurrent
def test_git_on_the_host_and_in_two_sandboxes_loses_no_update(host):
    host.sh("git worktree add -q ../one && git worktree add -q ../two && git branch shared")
    script = """
        n=0
        while [ $n -lt 15 ]; do
            old=$(git rev-parse refs/heads/shared)
            new=$(git commit-tree -p $old -m "$0 $n" $old^{tree})
            if git update-ref refs/heads/shared $new $old 2>/dev/null; then n=$((n + 1)); fi
            if [ $((n % 4)) = 3 ]; then git pack-refs --all 2>/dev/null || true; fi
        done
    """
    writers = [host.spawn("sh", "-ec", script, "host")] + [
        host.spawn(WSFS, "run", "--", "sh", "-ec", script, name, cwd=host.home / name) for name in ("one", "two")
    ]
    assert [(writer.communicate()[1], writer.returncode) for writer in writers] == [("", 0)] * 3
    assert host.sh("git rev-list --count shared") == "46\n"
    assert host.sh("git fsck --strict --no-dangling 2>&1") == ""


@pytest.mark.parametrize("use", ["os.mkdir('d/new')", "write('d/new', '')", "os.symlink('x', 'd/new')"])
def test_a_directory_that_the_host_has_just_replaced_can_be_used(host, use):
    host.sh("mkdir d")
    box = inside(host, env={"WSFS_WATCHES": "0"})
    box.do("os.stat('d')")
    (host.project / "d").rename(host.tmp / "old")
    (host.project / "d").mkdir()
    assert box("os.listdir('d')") == []
    assert box(use) is None
    assert os.listdir(host.project / "d") == ["new"]


@pytest.mark.parametrize("env", [{}, {"WSFS_WATCHES": "0"}])
def test_a_symlink_that_the_host_makes_again_has_its_new_target(host, env):
    host.sh("ln -s one link")
    box = inside(host, env=env)
    assert box("os.readlink('link')") == "one"
    host.sh("rm link; ln -s two link")
    eventually(lambda: box("os.readlink('link')") == "two")


def test_a_new_directory_with_the_old_inode_number_has_no_old_absences(host, box):
    directory = host.project / "again"
    directory.mkdir()
    for _ in range(10):
        eventually(lambda: box("os.path.isdir('again') and not os.path.exists('again/f')"))
        directory.rmdir()
        directory.mkdir()
        (directory / "f").touch()
        eventually(lambda: box("os.path.exists('again/f')"))
        (directory / "f").unlink()


def test_a_native_path_survives_a_closed_parent(host):
    box = inside(host, "--native", "./out")
    box.do("top = os.getcwd(); os.chmod(top, 0o644); time.sleep(0.1); os.chmod(top, 0o755)")
    assert box("os.path.ismount('out')")


def test_a_directory_that_the_host_swaps_away_keeps_its_own_listing(host):
    host.sh("mkdir d next; touch d/old next/new")
    box = inside(host)
    box.do("fd = os.open('d', os.O_RDONLY)")
    with Stopped(box):
        host.sh("mv d before; mv next d")
        box.send("os.listdir(fd)")
        time.sleep(0.1)
    box.answer()
    eventually(lambda: box("os.listdir('before'), os.listdir('d')") == (["old"], ["new"]))


def test_a_descriptor_below_a_moved_directory_does_not_reach_its_successor(host):
    host.sh("mkdir -p a/b")
    box = inside(host)
    box.do("fd = os.open('a/b', os.O_RDONLY)")
    host.sh("mv a ../away; mkdir -p a/b; echo kept >a/b/new")
    eventually(lambda: box("os.stat('a').st_ino") == (host.project / "a").stat().st_ino)
    assert box("os.open('new', os.O_WRONLY | os.O_TRUNC, dir_fd=fd)") in ("ENOENT", "ESTALE")
    assert (host.project / "a/b/new").read_text() == "kept\n"


ASKS_FOR_A_WHILE = """
import os, time
errors = set()
until = time.monotonic() + 2
while time.monotonic() < until:
    try:
        os.listxattr("d/f")
    except OSError as error:
        errors.add(error.strerror)
print(*errors, sep=", ")
"""


@pytest.mark.concurrent
def test_a_file_that_the_host_keeps_moving_gives_no_cross_device_error(host):
    host.sh("mkdir d e; touch d/f")
    host.spawn("python3", "-c", "import os\nwhile True: os.rename('d/f', 'e/f'); os.rename('e/f', 'd/f')")
    errors = checked(host.wsfs("run", "--", "python3", "-c", ASKS_FOR_A_WHILE)).stdout
    assert "No such file" in errors and "cross-device" not in errors
