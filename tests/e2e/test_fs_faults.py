"""Scale, and a host that works against the server."""

import glob
import json
import os
import signal

import pytest

from fs_support import PYTHON, inside, outside, server_of, with_mounts
from harness import TIMEOUT, eventually
from sandbox_tools import child_named, descendants, has_ended

MAKE = """
import os
for d in range({directories}):
    os.mkdir(f"big/{{d}}")
    fd = os.open(f"big/{{d}}", os.O_RDONLY)
    for n in range({files}):
        os.mknod(f"file-{{n}}", dir_fd=fd)
    os.close(fd)
"""


@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.parametrize("directories, files", [(1, 100_000), (2000, 50)])
def test_scale_with_few_descriptors(host, directories, files):
    (host.tmp / "make.py").write_text(MAKE.format(directories=directories, files=files))
    setup = f"mkdir big; mount -t tmpfs -o nr_inodes=2m big big; {PYTHON} {host.tmp}/make.py; ulimit -n 1024"
    script = "find big -type f -size 0 | wc -l; rm -r big/0; ls big | wc -l"
    assert with_mounts(host, setup, script, timeout=280).split() == [str(directories * files), str(directories - 1)]


def keep_pages_busy(box):
    # Readers, and a writer beside them, keep the server's threads waiting for pages in the kernel.
    box.do(
        "write('big', 'x' * 4_000_000); w = os.open('big', os.O_WRONLY | os.O_APPEND); held = open('big')\n"
        "both = open('big', 'r+'); mapping = mmap.mmap(both.fileno(), 4_000_000)\n"
        "def dirty(): mapping[::4096] = bytes(977)\n"
        "def repeat(step):\n"
        " while True: step()\n"
        "for step in [lambda: read('big')] * 2 + [dirty, lambda: os.write(w, b'x'), lambda: fcntl.flock(held, fcntl.LOCK_SH)]:\n"
        " if os.fork() == 0:\n"
        "  try: repeat(step)\n"
        "  finally: os._exit(0)"
    )


@pytest.mark.parametrize("attempt", range(int(os.environ.get("WSFS_TEST_ROUNDS", "6"))))
def test_nothing_is_left_when_wsfs_and_its_server_are_killed_at_once(host, attempt):
    box = inside(host)
    keep_pages_busy(box)
    server = server_of(box.process.pid)
    children = descendants(box.process.pid)
    box("time.sleep(0.05)")
    os.kill(box.process.pid, signal.SIGSTOP)
    os.kill(server, signal.SIGKILL)
    box.process.kill()
    # A process that has ended may be waiting to be reaped, but has no further thread.
    eventually(lambda: all(has_ended(pid) and len(glob.glob(f"/proc/{pid}/task/*")) <= 1 for pid in children))


@pytest.mark.parametrize("delay", range(3))
def test_every_write_that_returned_survives_the_server(host, delay):
    box = inside(host)
    keep_pages_busy(box)
    box.send(
        "fd = os.open('log', os.O_RDWR | os.O_CREAT)\n"
        "for n in range(10**9): os.write(fd, b'%08d' % n); write(str(n % 9), ''); os.write(1, b'%d\\n' % n)"
    )
    for _ in range(20 + 30 * delay):
        box.answer()
        (host.project / "busy").write_text("")
        (host.project / "busy").unlink()
    os.kill(server_of(box.process.pid), signal.SIGKILL)
    returned = max(int(line) for line in ["19"] + box.process.stdout.read().split() if line.isdigit()) + 1
    assert box.process.wait(TIMEOUT) == 125
    assert "server" in box.process.stderr.read()
    assert (host.project / "log").read_text().startswith("".join(f"{n:08}" for n in range(returned)))


@pytest.mark.concurrent
def test_a_directory_swapped_for_a_symlink_leads_nowhere(host):
    # The target is hidden by a rule, so it is the resolver that is tested and not Landlock.
    host.sh("mkdir d secret; echo public >d/f; echo secret >secret/f; ln -s secret link")
    before = host.sh("ls -li --full-time secret; cat secret/f")
    swapper, box = outside(host), inside(host, "--hide", "./secret")
    swapper.send("while not os.path.exists('stop'): rename2('d', 'link', 2); time.sleep(0.001)")
    box.do(
        "seen = []\n"
        "steps = [lambda: seen.append(read('d/f')), lambda: write('d/new', 'x'), lambda: os.chmod('d/f', 0o600),\n"
        "         lambda: os.rename('d/new', 'd/g'), lambda: os.unlink('d/g'), lambda: write('d/f', '', 'a')]\n"
        "while len(seen) < 200:\n"
        " for step in steps:\n"
        "  try: step()\n"
        "  except OSError: pass"
    )
    host.sh("touch stop")
    assert swapper.answer() is None
    assert box("set(seen)") == {"public\n"}
    assert host.sh("ls -li --full-time secret; cat secret/f") == before


def test_a_file_swapped_for_a_fifo_does_not_block_the_server(host):
    box = inside(host, env={"WSFS_WATCHES": "0"})
    box.do("read('README')")
    host.sh("rm README; mkfifo README")
    assert box("stat.S_ISFIFO(os.fstat(os.open('README', os.O_RDONLY | os.O_NONBLOCK)).st_mode)")


@pytest.mark.concurrent
def test_threads_that_rename_create_and_list_at_once_get_only_true_errors(host):
    box, other = inside(host), outside(host)
    other.send("while not os.path.exists('stop'): write('h', 'x'); os.rename('h', 'i'); os.unlink('i'); time.sleep(0.001)")
    box.do(
        "os.mkdir('a'); fd = os.open('a', os.O_RDONLY); failures = []\n"
        "def work(me):\n"
        " try:\n"
        "  for n in range(300):\n"
        "   if me == 'mover': os.rename('a', 'b'); os.rename('b', 'a'); continue\n"
        "   f = os.open(me, os.O_CREAT | os.O_RDWR, dir_fd=fd); os.write(f, b'x'); os.fsync(f) if n % 99 == 0 else 0\n"
        "   os.close(f); os.listdir('.'); assert os.stat(me, dir_fd=fd).st_size == 1; os.unlink(me, dir_fd=fd)\n"
        " except Exception as error: failures.append(repr(error))\n"
        "threads = [threading.Thread(target=work, args=(me,)) for me in ('mover', 'x', 'y', 'z')]\n"
        "[t.start() for t in threads]; [t.join() for t in threads]"
    )
    host.sh("touch stop")
    assert box("failures") == []
    eventually(lambda: box("sorted(os.listdir())") == [".git", "README", "a", "stop"])


def test_the_host_can_read_but_not_write_through_proc(host):
    box = inside(host)
    pid = box.process.pid
    (pid,) = descendants(child_named(pid, "wsfs-init"))
    cwd = f"/proc/{pid}/cwd"
    assert host.sh(f"cat {cwd}/README") == "hello\n"
    assert host.call("sh", "-c", f"echo x >{cwd}/README || rm {cwd}/README").returncode != 0
    assert box("read('README')") == "hello\n"


@pytest.mark.parametrize("attempt", range(4))
def test_every_change_is_on_record_when_wsfs_is_killed(host, attempt):
    box = inside(host)
    server = server_of(box.process.pid)
    box.send("os.fork(); os.fork()\nfor n in range(10**9): os.mkdir(f'made-{os.getpid()}-{n}')")
    eventually(lambda: len(os.listdir(host.project)) > 50)
    box.process.kill()
    eventually(lambda: has_ended(server))
    changes = json.loads(host.wsfs("review", "--json").stdout)["changes"]
    assert {change["path"] for change in changes} == {path.name for path in host.project.glob("made-*")}
