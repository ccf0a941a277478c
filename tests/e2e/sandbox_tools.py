"""What the launcher's tests share: a terminal, the process table and small probes."""

import fcntl
import os
import re
import select
import struct
import termios
import time
from pathlib import Path

import pytest

from harness import TIMEOUT, WSFS, checked


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def descendants(pid):
    return [each for child in children(pid) for each in [child, *descendants(child)]]


def status_of(pid):
    """The fields of /proc/PID/status; none for a process that has gone."""
    try:
        return parse_status(Path(f"/proc/{pid}/status").read_text())
    except (FileNotFoundError, ProcessLookupError):
        return {}


def parse_status(text):
    return {key: value.strip() for key, _, value in (line.partition(":") for line in text.splitlines())}


def state_of(pid):
    return status_of(pid).get("State", "X")[0]


def has_ended(pid):
    return state_of(pid) in "XZ"


def child_named(pid, name):
    (child,) = [child for child in children(pid) if status_of(child)["Name"] == name]
    return child


def workspace_name(sandbox):
    return sandbox.sh("printenv WSFS_WORKSPACE").strip()


def python_inside(host, program, *options, **more):
    return checked(host.wsfs("run", *options, "--", "/usr/bin/python3", "-c", program, **more)).stdout


def need_landlock(host, abi):
    probe = "import ctypes; print(ctypes.CDLL(None).syscall(444, 0, 0, 1))"
    if int(checked(host.call("/usr/bin/python3", "-c", probe)).stdout) < abi:
        pytest.skip(f"the kernel lacks Landlock ABI {abi}")


class Terminal:
    """A pseudo-terminal with a program on it: an interactive bash, unless another is given."""

    PROMPT = "host> "

    def __init__(self, host, *argv):
        self.master, slave = os.openpty()
        self.unread = ""
        self.resize(24, 80)
        self.process = host.spawn(
            "setsid", "--ctty", *(argv or ("bash", "--norc", "--noediting", "-i", "-b")),
            stdin=slave, stdout=slave, stderr=slave,
            env={"PS1": self.PROMPT, "TERM": "dumb", "WSFS": WSFS},
        )
        os.close(slave)
        if not argv:
            self.expect(self.PROMPT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()

    def hang_up(self):
        if self.master is not None:
            os.close(self.master)
        self.master = None

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, pattern):
        """Reads up to the pattern, and returns all that was shown until its end."""
        deadline = time.monotonic() + TIMEOUT / 5
        while not (match := re.search(pattern, self.unread)):
            ready = select.select([self.master], [], [], max(0, deadline - time.monotonic()))[0]
            assert ready, f"no {pattern!r} in {self.unread!r}"
            self.unread += os.read(self.master, 65536).decode(errors="replace")
        shown, self.unread = self.unread[: match.end()], self.unread[match.end() :]
        return shown

    def status(self):
        """Waits for the host's prompt, and returns the last command's exit status."""
        self.expect(self.PROMPT)
        self.type("echo status=$?\n")
        return int(re.search(r"status=(\d+)", self.expect(r"status=\d+\s+" + self.PROMPT))[1])
