"""What the gate decides around a change: directories that move, access(), and drafts."""

import shutil

import pytest

from fs_support import inside
from harness import WSFS, need


@pytest.mark.parametrize("mode", ["0", "300", "600"])
def test_a_tree_with_a_closed_directory_can_be_renamed(host, mode):
    assert host.run(f"mkdir -p d/s/t; chmod {mode} d/s/t d/s; mv d e; stat -c %a e/s") == f"{mode}\n"
    assert host.sh("chmod 700 e/s; stat -c %a e/s/t") == f"{mode}\n"


def test_a_closed_directory_hides_no_worktree_from_the_guard(host):
    host.sh("git worktree add -q d/s/other")
    assert host.attempt("chmod 0 d/s; mv d e").returncode != 0
    assert host.sh("stat -c %a d/s; chmod 700 d/s; git -C d/s/other rev-parse --abbrev-ref HEAD") == "0\nother\n"


@pytest.mark.concurrent
def test_a_file_that_arrives_during_the_walk_is_not_carried_past_its_rule(host):
    host.sh("mkdir -p d/many; cd d/many; seq 3000 | xargs touch")
    side = inside(host, "--ro", "e/**/late")
    side.do(
        """
def attempt(call, *arguments):
    try:
        call(*arguments)
    except OSError:
        pass

def race(delay):
    thread = threading.Timer(delay, attempt, (write, "d/many/sub/late", ""))
    thread.start()
    attempt(os.rename, "d", "e")
    thread.join()
    return os.path.exists("e/many/sub/late")
"""
    )
    host.sh("mkdir d/many/sub")
    for delay in (0.001, 0.002, 0.004, 0.008, 0.016):
        assert side(f"race({delay})") is False
        side.do("attempt(os.rename, 'e', 'd'); attempt(os.unlink, 'd/many/sub/late')")


def test_test_w_agrees_with_the_guards(host):
    host.sh("git config core.hooksPath .githooks; mkdir .githooks src; git worktree add -q nested")
    script = "for d in . src .git .git/objects .git/worktrees nested ~; do test -w $d && echo yes || echo no; done"
    assert host.run(script).split() == ["yes", "yes", "yes", "yes", "no", "no", "yes"]


@pytest.mark.parametrize("asked", ["reference", "none"])
def test_a_published_copy_is_synced_if_git_asks(host, asked):
    need(shutil.which("strace"), "strace is not installed")
    traced = f"strace -fyqq -e trace=fsync,fdatasync -o ~/trace {WSFS} run -- git -c core.fsync={asked} pack-refs --all"
    host.sh(f"ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 {traced}")
    assert ("/.git/.wsfs-scratch-" in (host.home / "trace").read_text()) == (asked == "reference")
