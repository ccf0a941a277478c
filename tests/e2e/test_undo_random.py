"""Random work inside, and undo to any moment of it. WSFS_TEST_SEED and WSFS_TEST_ROUNDS choose more."""

import os
import random

import pytest

from git_helpers import need_git
from harness import WSFS, checked
from undo_support import state, undo

# One interpreter does a step's file operations, and keeps some files open and mapped for later steps.
WORKER = """
import ctypes, mmap, os, shutil, subprocess, sys
kept = []

def write(path, flags, text, at=None):
    fd = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW | flags, 0o644)
    try:
        os.write(fd, text) if at is None else os.pwrite(fd, text, at)
    finally:
        os.close(fd)

def keep(path):
    kept.append(os.open(path, os.O_RDWR | os.O_NOFOLLOW))

def mapped(fd, text):
    with mmap.mmap(fd, 0) as pages:
        pages[:1] = text[-1:]
        pages.flush()

def exchange(one, other):
    ctypes.CDLL(None).renameat2(-100, one.encode(), -100, other.encode(), 2)

def git(command):
    subprocess.run("git " + command, shell=True, stdin=subprocess.DEVNULL, capture_output=True)

for line in sys.stdin:
    try:
        exec(line)
    except (OSError, IndexError, ValueError):
        pass
"""

FILES = [
    (6, "write({0!r}, os.O_CREAT | os.O_TRUNC, {text})"),
    (1, "write({0!r}, os.O_CREAT | os.O_TRUNC, {text} * 30000)"),
    (4, "write({0!r}, os.O_CREAT | os.O_APPEND, {text})"),
    (2, "write({0!r}, 0, {text}, {small})"),
    (2, "os.path.islink({0!r}) or os.truncate({0!r}, {small})"),
    (2, "keep({0!r})"),
    (2, "mapped(kept[-1 - {small} % 2], {text})"),
    (1, "os.pwrite(kept[{small} % 3], {text}, {small})"),
    (1, "os.close(kept.pop(0))"),
    (6, "os.makedirs({0!r})"),
    (8, "os.rename({0!r}, {1!r})"),
    (2, "exchange({0!r}, {1!r})"),
    (3, "os.link({0!r}, {1!r}, follow_symlinks=False)"),
    (1, "os.symlink('nowhere{small}', {0!r})"),
    (3, "os.unlink({0!r})"),
    (1, "shutil.rmtree({0!r})"),
    (1, "os.utime({0!r}, (1, {small}))"),
    (3, "os.chmod({0!r}, {mode})"),
]
GIT = [
    "add -A", "add -A", "commit -qam work", "commit -qam work", "reset -q --hard", "reset -q HEAD~", "clean -qfdx",
    "checkout -qB b{small}", "checkout -q --detach", "checkout -q main", "branch -qD b{small}", "tag -f t{small}",
    "stash -qu", "stash -q", "stash pop -q", "stash drop -q", "pack-refs --all", "status", "rm -rq --cached a", "merge -q b{small}",
]  # fmt: skip


def operations(rng, count, git):
    def path():
        return "/".join(rng.choices("abcd", k=rng.choice((1, 1, 1, 2, 2, 3))))

    weights, forms = zip(*FILES)
    for form in rng.choices(forms, weights, k=count):
        if git and rng.random() < 0.12:
            form = f"git({rng.choice(git)!r})"
        mode = rng.choice((0o644, 0o755, 0o700, 0o600, 0o555, 0o444))
        yield form.format(path(), path(), text=b"%d\n" % rng.getrandbits(20), small=rng.randrange(4), mode=mode) + "\n"


def same(found, expected, said):
    paths = [path for path in {*found[0], *expected[0]} if found[0].get(path) != expected[0].get(path)]
    assert not paths, said + "".join(f"{path}: {side[0].get(path)!r:.200}\n" for path in paths for side in (found, expected))
    assert found[1] == expected[1], said


def play(host, seed, git):
    rng = random.Random(seed)
    checked(host.call("python3", "-c", WORKER, input="".join(operations(rng, 60, git))))
    moments = []
    for run in range(2):
        worker = host.spawn(WSFS, "run", "--", "python3", "-uc", WORKER)
        for _ in range(3):
            checked(host.wsfs("checkpoint", f"m{len(moments)}"))
            moments.append(state(host))
            worker.stdin.write("".join(operations(rng, 30, git)) + "print()\n")
            worker.stdin.flush()
            assert worker.stdout.readline() == "\n", worker.stderr.read()
        if run == 0 or rng.random() < 0.5:
            worker.stdin.close()
            assert worker.wait() == 0

    trail = [state(host)]
    for target in rng.choices(range(len(moments)), k=4):
        said = undo(host, "--to", f"m{target}")
        trail.append(state(host))
        same(trail[-1], moments[target], said)
    for expected in reversed(trail[:-1]):
        said = checked(host.wsfs("redo")).stdout
        same(state(host), expected, said)
    for target in (3, 0):
        said = undo(host)
        same(state(host), moments[target], said)
    host.sh("git fsck")


FIRST = int(os.environ.get("WSFS_TEST_SEED", "1"))


@pytest.mark.parametrize("seed", range(FIRST, FIRST + int(os.environ.get("WSFS_TEST_ROUNDS", "2"))))
def test_undo_reaches_any_moment_and_redo_comes_back(host, seed):
    play(host, seed, GIT if seed % 2 else None)


def test_the_same_with_a_reftable(host):
    need_git(host, 2, 45)
    host.sh("rm -rf .git; git init -q --ref-format=reftable; git add .; git commit -qm first")
    play(host, FIRST, [command for command in GIT if "stash" not in command])
