"""A throwaway user's machine, and the real wsfs on it."""

import os
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

WSFS = os.environ.get("WSFS", "wsfs")
TIMEOUT = 50 * float(os.environ.get("WSFS_TEST_SLOWDOWN", "1"))
IS_ROOT = os.geteuid() == 0
TEXT = {"encoding": "utf-8", "errors": "surrogateescape"}

# With WSFS_TEST_GIT3, every test has the current git and the defaults that git 3.0 announces.
GIT3 = bool(os.environ.get("WSFS_TEST_GIT3"))
GIT3_CONFIG = "\tdefaultRefFormat = reftable\n\tdefaultObjectFormat = sha256\n[safe]\n\tbareRepository = explicit\n"


def need(condition, reason):
    """Skips for a thing that CI installs or sets up: there, its absence is a failure."""
    if not condition:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def need_program(name):
    need(shutil.which(name), f"{name} is not installed")


def eventually(probe, seconds=5):
    """Waits until probe() is true, and returns its value."""
    deadline = time.monotonic() + seconds * TIMEOUT / 50
    while not (value := probe()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def checked(result):
    assert result.returncode == 0, f"{result.args}: {result.returncode}\n{result.stdout}{result.stderr}"
    return result


def refused(result, *words):
    """wsfs itself failed: status 125, no output, and one line with these words, which is returned."""
    assert (result.returncode, result.stdout) == (125, ""), result
    assert result.stderr.startswith("wsfs: ") and result.stderr.count("\n") == 1, result.stderr
    for word in words:
        assert str(word) in result.stderr
    return result.stderr


class Host:
    """`home` holds `project`, a repository on branch main with README committed."""

    def __init__(self, programs=None):
        self.tmp = Path(tempfile.mkdtemp(prefix="wsfs-", dir=os.environ.get("WSFS_TEST_DIR"))).resolve()
        self.runtime = Path(tempfile.mkdtemp(prefix="wsfs-run-"))
        self.home = self.tmp / "home"
        self.project = self.home / "project"
        self.project.mkdir(parents=True)
        self.processes = []
        self.env = {
            "HOME": str(self.home),
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "XDG_RUNTIME_DIR": str(self.runtime),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/sh",
        }
        for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
            self.env[name] = f"{os.environ.get(name, '')}:log_path={self.runtime}/sanitizer"
        for name in ("G_SLICE", "LD_LIBRARY_PATH"):
            if name in os.environ:
                self.env[name] = os.environ[name]
        (self.home / ".gitconfig").write_text(
            "[user]\n\tname = Test\n\temail = test@example.invalid\n[init]\n\tdefaultBranch = main\n" + GIT3_CONFIG * GIT3
        )
        if programs:
            self.use_programs(programs)
        self.sh("git init -q && echo hello >README && git add . && git commit -qm first")

    def use_programs(self, directory):
        """Puts PREFIX/bin first on PATH, and grants PREFIX to every sandbox."""
        self.env["PATH"] = f"{directory}:{self.env['PATH']}"
        policy = self.home / ".config/wsfs/policy"
        policy.parent.mkdir(parents=True, exist_ok=True)
        policy.write_text(f"ro {Path(directory).parent}\n")

    def _settings(self, cwd, env):
        cwd = str(cwd or self.project)
        return {"cwd": cwd, "env": {**self.env, "PWD": cwd, **(env or {})}, **TEXT}

    def call(self, *argv, cwd=None, env=None, input="", timeout=TIMEOUT, **more):
        """Any program on the host. Returns the CompletedProcess, unchecked."""
        settings = self._settings(cwd, env)
        return subprocess.run(argv, input=input, capture_output=True, timeout=timeout, **settings, **more)

    def spawn(self, *argv, cwd=None, env=None, **more):
        """The same in the background, with pipes. It is killed when the test ends."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(argv, **{**pipes, **self._settings(cwd, env), **more})
        self.processes.append(process)
        return process

    def sh(self, script, **more):
        """A script on the host that must succeed. Returns its output."""
        allowing = """export GIT_CONFIG_PARAMETERS="'safe.bareRepository=all'"; """  # for `git -C BARE`
        return checked(self.call("sh", "-ec", allowing * GIT3 + script, **more)).stdout

    def wsfs(self, *arguments, **more):
        """Returns the CompletedProcess, unchecked."""
        return self.call(WSFS, *arguments, **more)

    def attempt(self, script, *options, **more):
        """A script in a sandbox. Returns the CompletedProcess, unchecked."""
        return self.wsfs("run", *options, "--", "sh", "-ec", script, **more)

    def run(self, script, *options, **more):
        """A script in a sandbox that must succeed. Returns its output."""
        return checked(self.attempt(script, *options, **more)).stdout

    def start(self, *options, **more):
        return Sandbox(self.spawn(WSFS, "run", *options, "--", "sh", **more))

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
            for pipe in filter(None, (process.stdout, process.stderr)):
                pipe.close()
        reports = "".join(path.read_text() for path in self.runtime.glob("sanitizer*"))
        subprocess.run(["chmod", "-R", "u+rwX", self.tmp], stderr=subprocess.DEVNULL)
        subprocess.run(["rm", "-rf", self.tmp, self.runtime])
        assert not reports, reports


class Sandbox:
    """A running sandbox that takes scripts one after another, so its caches stay warm."""

    END = "--end-of-script--"

    def __init__(self, process):
        self.process = process
        self.sh("true")

    def attempt(self, script):
        """Returns a CompletedProcess, unchecked, with stderr merged into stdout."""
        self.process.stdin.write(f"sh -ec {shlex.quote(script)} </dev/null 2>&1; echo {self.END}$?\n")
        self.process.stdin.flush()
        output = ""
        while self.END not in (line := self.process.stdout.readline()):
            assert line, f"the sandbox ended: {output}{self.process.stderr.read()}"
            output += line
        rest, status = line.split(self.END)
        return subprocess.CompletedProcess(script, int(status), output + rest, "")

    def sh(self, script):
        return checked(self.attempt(script)).stdout

    def fails(self, script, *causes):
        """A script that must fail, and say one of these."""
        result = self.attempt(script)
        assert result.returncode != 0 and any(cause in result.stdout for cause in causes), f"{script}: {result.stdout}"

    def stop(self):
        """Ends the shell and returns wsfs's exit status."""
        self.process.stdin.close()
        return self.process.wait(TIMEOUT)
