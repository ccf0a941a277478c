"""What the tests of run, mount, explain and the environment share."""

import json
import os
import pty
from pathlib import Path

from harness import TIMEOUT, WSFS, checked


def write(path, text="", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def program(path, output):
    return write(path, f"#!/bin/sh\necho {output}\n", 0o755)


def plan_of(host, *arguments, **more):
    return json.loads(checked(host.wsfs("explain", "--json", *arguments, **more)).stdout)


def link_of(host, **more):
    return Path(plan_of(host, **more)["link"])


def on_terminal(host, *arguments):
    """Runs wsfs with a terminal for stderr. Returns its status and what appeared there."""
    master, slave = pty.openpty()
    process = host.spawn(WSFS, *arguments, stderr=slave)
    os.close(slave)
    output = b""
    try:
        while chunk := os.read(master, 4096):
            output += chunk
    except OSError:
        pass
    os.close(master)
    return process.wait(TIMEOUT), output.decode()


def on_other_machine(host, setup, *arguments, **more):
    """Runs wsfs as uid 4242, in a mount namespace of its own that the script `setup` has changed."""
    script = f'{setup}\nexec unshare --map-user=4242 --map-group=4343 "$@"'
    return host.call("unshare", "--map-root-user", "--mount", "sh", "-ec", script, "sh", WSFS, *arguments, **more)
