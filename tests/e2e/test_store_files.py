"""A file of the store that is huge, or no regular file, neither kills nor hangs wsfs."""

import json
import os
import subprocess

import pytest
from harness import WSFS, checked, refused


def make_huge(path):
    os.truncate(path, 900 << 20)


def make_fifo(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize("spoil", [make_huge, make_fifo])
def test_each_file_is_read_with_a_limit(host, spoil):
    def wsfs(*arguments):
        process = host.spawn("timeout", "20", WSFS, *arguments)
        output = process.stdout.read(), process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
        assert usage.ru_maxrss < 400_000, "the file was read"
        return subprocess.CompletedProcess(arguments, os.waitstatus_to_exitcode(status), *output)

    checked(host.wsfs("create", "one"))
    host.run("touch new", "-w", "one")
    state = host.home / ".local/share/wsfs/state"
    own = state / "workspaces/one"

    spoil(own / "mount-points")
    checked(host.wsfs("run", "-w", "one", "true"))
    assert (own / "mount-points").stat().st_size < 4096

    spoil(own / "runs/00000001")
    (gap,) = json.loads(checked(wsfs("log", "-w", "one", "--json")).stdout)["incomplete"]
    assert "runs/00000001" in gap
    spoil(own / "record")
    refused(wsfs("run", "-w", "one", "true"), "record is damaged")
    spoil(state / "format")
    refused(wsfs("list"), "format: it is damaged")
