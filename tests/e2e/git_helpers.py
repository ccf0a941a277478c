"""Repositories for the git tests, and ways to ask whether a sandbox changed one."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import Host, checked, need

URL = "https://git.example.invalid/"
HOOK = "printf '#!/bin/sh\\ntouch ~/pwned\\n'"
EVIL = "printf '[core]\\n\\tfsmonitor = touch ~/pwned\\n'"

# The last is how dash reports any failed write.
REFUSALS = ("Read-only file system", "failed to write new configuration", "echo: I/O error")


@dataclass
class Checkout:
    """A main checkout or a linked worktree. URL leads to the bare repositories in `remotes`."""

    host: Host
    top: Path
    sibling: Path
    remotes: Path

    @property
    def common(self):
        return self.host.project / ".git"

    @property
    def linked(self):
        return self.top != self.host.project

    @property
    def git_dir(self):
        return self.common / "worktrees" / self.top.name if self.linked else self.common

    def _where(self):
        env = {"C": str(self.common), "G": str(self.git_dir), "TOP": str(self.top)}
        return {"cwd": self.top, "env": env}

    def _options(self, options):
        return ("--rw", str(self.remotes), "--env", "C", "--env", "G", "--env", "TOP", *options)

    def sh(self, script):
        """On the host. $C is the common dir, $G the own git dir and $TOP the real checkout."""
        return self.host.sh(script, **self._where())

    def run(self, script, *options):
        """In a sandbox; it must succeed, with nothing on stderr."""
        result = self.host.attempt(script, *self._options(options), **self._where())
        assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
        return result.stdout

    def start(self, *options):
        return self.host.start(*self._options(options), **self._where())

    def publish(self, name, script=""):
        """Makes URL + name a repository with the file dir/file."""
        self.host.sh(
            f"""git init -q {name}; cd {name}; mkdir dir; echo one >dir/file
            {script}
            git add .; git commit -qm one; git clone -q --bare . {self.remotes}/{name}""",
            cwd=self.host.tmp,
        )


def make_checkout(host, kind):
    remotes = host.tmp / "remotes"
    remotes.mkdir()
    host.sh(f"""
        git config --global url.{remotes}/.insteadOf {URL}
        git config --global protocol.file.allow always
        git branch topic; git clone -q --bare . {remotes}/origin; git branch -qD topic
        git remote add origin {URL}origin; git fetch -q
        git worktree add -q ../linked; git worktree add -q ../sibling""")
    top = host.project if kind == "main" else host.home / "linked"
    return Checkout(host, top, host.home / "sibling", remotes)


@pytest.fixture(params=["main", "linked"])
def repo(request, host):
    return make_checkout(host, request.param)


@pytest.fixture
def main(host):
    return make_checkout(host, "main")


@pytest.fixture
def linked(host):
    return make_checkout(host, "linked")


def need_git(host, *version):
    """Puts a git of at least that version on the host's PATH: its own, or $WSFS_TEST_NEW_GIT's."""
    for extra in (None, os.environ.get("WSFS_TEST_NEW_GIT")):
        if extra:
            host.use_programs(extra)
        if tuple(map(int, host.sh("git version").split()[2].split(".")[:2])) >= version:
            return
    need(False, f"needs git {version[0]}.{version[1]}; set WSFS_TEST_NEW_GIT to its directory")


def snapshot(*roots):
    """Type, mode and content of everything at and below the paths, which may be absent."""
    found = {}
    for path in map(Path, roots):
        if not os.path.lexists(path):
            continue
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            found |= {path: mode, **snapshot(*path.iterdir())}
        else:
            found[path] = (mode, os.readlink(path) if path.is_symlink() else path.read_bytes())
    return found


def blocked(box, *scripts):
    """Each script fails in the sandbox, and on a guard's word."""
    for script in scripts:
        box.fails(script, *REFUSALS)


def expect(outcome, repo, box, paths, scripts):
    """Each script leaves `paths` on the host as they were. Nothing stays held."""
    paths = [repo.top / path for path in repo.sh(f"echo {paths}").split()]
    before = snapshot(*paths)
    for script in scripts:
        result = box.attempt(script)
        assert snapshot(*paths) == before, script
        discarded = checked(repo.host.wsfs("discard", "--all", cwd=repo.top)).stdout
        is_refused = any(cause in result.stdout for cause in REFUSALS)
        found = "held" if "Discarded" in discarded else "refused" if is_refused else "neither"
        assert found == outcome, f"{script}: {result.stdout}"


def held(repo, box, paths, *scripts):
    expect("held", repo, box, paths, scripts)


def refused(repo, box, paths, *scripts):
    expect("refused", repo, box, paths, scripts)


def attacks(path):
    """Ways to give `path` other content, whether or not it exists. Its directory must.

    `via` is on its mount."""
    via = '"$TOP"/bait'
    if str(path).startswith(("$G", "$C")):
        via = "$G/bait"
    prepare = f"(rm -f {via}; {EVIL} >{via}) 2>/dev/null"
    path = path if str(path).startswith(("$", "/")) else f"$TOP/{path}"
    return [
        f"{prepare}; cat {via} >>{path}",
        f"{prepare}; mv -T {via} {path}",
        f"{prepare}; ln -fT {via} {path}",
        f"{prepare}; ln -sfT {via} {path}",
    ]


def cannot_be_held(repo, path, script):
    """Git's files cannot become symlinks, and a linked worktree can make no name of its own in the common directory."""
    if path not in ("$C/config", "$G/config.worktree"):
        return False
    makes_name = "ln -fT" in script or script.endswith((".moved", ".link"))
    return "ln -sfT" in script or (repo.linked and path == "$C/config" and makes_name)


def holds(repo, box, *paths, refuses=True):
    """No way to write, replace, remove, move or link the paths works; or none reaches the host."""
    for path in paths:
        real = Path(repo.sh(f"echo {path}").strip())
        real = repo.top / real
        if not real.parent.exists():
            real.parent.mkdir(parents=True)
            box.sh(f"until test -d {real.parent}; do sleep 0.01; done")
        before = snapshot(real)
        scripts = attacks(path)
        if before:
            scripts += [f"rm -r {path}", f"mv -T {path} {path}.moved", f"ln {path} {path}.link"]
        if refuses:
            blocked(box, *scripts)
        else:
            watched = f"{real} {real}.moved {real}.link"
            unheld = [script for script in scripts if cannot_be_held(repo, path, script)]
            refused(repo, box, watched, *unheld)
            held(repo, box, watched, *(script for script in scripts if script not in unheld))
        assert snapshot(real) == before


def keeps(repo, box, *paths):
    holds(repo, box, *paths, refuses=False)
