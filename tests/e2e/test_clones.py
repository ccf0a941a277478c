"""Where the filesystem can clone, what wsfs saves or copies takes no space."""

import os
import re

import pytest

from harness import checked

pytestmark = pytest.mark.skipif(not os.environ.get("WSFS_TEST_CLONES"), reason="runs with ./dev test --filesystems")

SIZE = 16 * 1024 * 1024


def make_large(host, name):
    host.sh(f"mkdir -p $(dirname {name}); head -c {SIZE} /dev/urandom >{name}; sync {name}")
    return (host.project / name).read_bytes()


def assert_clones(host, at_least):
    """The home has that many large files, and all but a few blocks of each are shared."""
    large = host.sh("find ~ -type f -size +4M").splitlines()
    assert len(large) >= at_least, large
    for path in large:
        extents = checked(host.call("/usr/sbin/filefrag", "-vs", "-b1", path)).stdout
        shared = sum(map(int, re.findall(r"^ *\d+:[^:]+:[^:]+: *(\d+):.*shared", extents, re.M)))
        assert shared > 0.95 * SIZE, extents


def test_a_saved_version_and_a_restored_file_are_clones(host):
    original = make_large(host, "data")
    host.run("printf changed | dd of=data conv=notrunc")
    assert_clones(host, 2)
    checked(host.wsfs("undo"))
    assert (host.project / "data").read_bytes() == original
    assert_clones(host, 2)


def test_what_a_task_brings_along_is_a_clone(host):
    make_large(host, "assets/data")
    checked(host.wsfs("new", "task", "--copy", "assets/"))
    assert_clones(host, 2)


def test_a_copy_made_inside_is_a_clone(host):
    make_large(host, "data")
    host.run("cp data copy")
    assert_clones(host, 2)
