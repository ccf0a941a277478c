"""What undo has to bring back, and ways to ask wsfs about its history."""

import json
import os
import stat
from pathlib import Path

from harness import WSFS, checked


def tree(top):
    """{path: (mode, content or target, the other names of the file)}, without the checkout's `.git`."""
    found, names = {}, {}

    def visit(path, name):
        about = path.lstat()
        closed = not stat.S_ISLNK(about.st_mode) and ~about.st_mode & (0o500 if path.is_dir() else 0o400)
        if closed:
            path.chmod(about.st_mode | 0o500)
        content = None
        if stat.S_ISDIR(about.st_mode):
            for inner in path.iterdir():
                if name or inner.name != ".git":
                    visit(inner, os.path.join(name, inner.name))
        elif stat.S_ISLNK(about.st_mode):
            content = os.readlink(path)
        elif stat.S_ISREG(about.st_mode):
            content = path.read_bytes()
        if closed:
            path.chmod(about.st_mode)
        links = names.setdefault(about.st_ino, set())
        links.add(name)
        found[name] = (oct(about.st_mode), content, links if stat.S_ISREG(about.st_mode) else None)

    visit(Path(top), "")
    return found


def git_state(host, top=None):
    script = """git for-each-ref; git symbolic-ref -q HEAD || git rev-parse HEAD; git ls-files --stage
        git stash list --format='%H %gn %gs'; ls $(git rev-parse --git-dir) | grep -E 'MERGE_HEAD|rebase-' || true"""
    return host.sh(script, cwd=top).splitlines()


def state(host, top=None):
    return tree(top or host.project), git_state(host, top)


def undo(host, *arguments, **more):
    return checked(host.wsfs("undo", *arguments, **more)).stdout


def report(host, command, *arguments, status=0, **more):
    result = host.wsfs(command, "--json", *arguments, **more)
    assert (result.returncode, result.stderr) == (status, ""), result
    return json.loads(result.stdout)


def troubles(host, *arguments, command="undo", **more):
    """An undo that has to leave something: {path or ref: "kept" or "failed"}."""
    rows = report(host, command, *arguments, status=1, **more)["changes"]
    return {row.get("path") or row["ref"]: row["outcome"] for row in rows if "reason" in row}


def as_printed(host, command, **more):
    """The output of a command that wsfs has suggested."""
    return host.sh(f'wsfs() {{ {WSFS} "$@"; }}; {command}', **more)


def steps(host, *arguments):
    return [step for run in report(host, "history", *arguments)["runs"] for step in run["steps"]]


def store(host):
    (found,) = (host.home / ".local/share/wsfs/state").glob("workspaces/*/history")
    return found


def stored_bytes(host):
    return sum(path.lstat().st_size for path in store(host).rglob("*") if not path.is_dir())
