"""What the kernel is shown ahead of time, or may keep of git's refs, is never stale."""

import time

import pytest

from fs_support import inside
from harness import eventually

# openat2() with RESOLVE_CACHED asks the kernel alone.
CACHED = """
def cached(path):
    how = struct.pack("QQQ", os.O_PATH, 0, 0x20)
    fd = libc.syscall(437, -100, os.fsencode(path), how, len(how))
    return fd >= 0 and os.close(fd) is None
"""


@pytest.mark.concurrent
def test_an_idle_sandbox_learns_the_tracked_files_and_no_others(host):
    host.sh("mkdir -p a/b ignored; echo old >a/b/f; touch secret ignored/f; git add a secret; git commit -qm more")
    box = inside(host, "--hide", "secret")
    box.do(CACHED)
    eventually(lambda: box("cached('a/b/f')"))
    assert box("cached('ignored/f'), cached('secret')") == (False, False)
    time.sleep(0.1)
    (host.project / "a/b/f").write_text("new\n")
    assert box("read('a/b/f')") == "new\n"
    assert "secret" not in host.wsfs("log").stdout


@pytest.mark.slow
def test_a_ref_at_rest_is_cached_but_never_stale(host):
    host.sh("for name in a b c; do git branch $name; done; git commit -q --allow-empty -m second")
    box = inside(host)
    box.do(CACHED + "os.chdir('.git/refs/heads')")
    assert box("read('a') and cached('a')") is False
    time.sleep(2.1)
    assert box("[read(name) and cached(name) for name in 'abc']") == [True] * 3
    heads = host.project / ".git/refs/heads"
    value = (heads / "main").read_text()

    for name in "ab":
        (heads / "new").write_text(value)
        (heads / "new").rename(heads / name)
        if name == "a":
            assert box("read('a')") == value
        else:
            assert box("write('b.lock', '', 'x') or os.stat('b').st_ino") == (heads / "b").stat().st_ino
    (heads / "c").unlink()
    assert box("read('c')") == "ENOENT"
    assert "c" not in box("os.listdir()")
