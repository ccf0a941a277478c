"""wsfs enter. Its terminal is tested together with that of wsfs run."""

import pytest

from harness import TIMEOUT, WSFS, checked, eventually, refused
from sandbox_tools import descendants, has_ended, workspace_name


@pytest.fixture
def sandbox(host):
    started = host.start("--hide", ".env", "--env", "GIVEN=to the run")
    started.name = workspace_name(started)
    return started


def enter(host, sandbox, script, **more):
    return host.wsfs("enter", sandbox.name, "--", "sh", "-ec", script, **more)


def test_same_confinement_and_environment(host, sandbox):
    script = """
        readlink /proc/self/ns/*; pwd -P; ls -A . /proc/self/fd/ | grep -v /proc; env | grep -v -e ^SHLVL= -e ^_= | sort
        grep -E '^(Cap|NoNewPrivs|Seccomp)' /proc/self/status"""
    (host.project / ".env").write_text("secret")
    seen = checked(enter(host, sandbox, script, env={"TOKEN": "secret"}, cwd=host.tmp)).stdout
    assert seen == sandbox.sh(script)
    assert "GIVEN=to the run" in seen and ".env" not in seen


def test_shares_tmp_and_processes(host, sandbox):
    pid = sandbox.sh("echo shared >/tmp/note; sleep 1000 >/dev/null 2>&1 & echo $!").strip()
    script = f"cat /tmp/note; readlink /proc/{pid}/cwd >/dev/null; kill {pid}"
    assert checked(enter(host, sandbox, script)).stdout == "shared\n"
    eventually(lambda: sandbox.attempt(f"kill -0 {pid}").returncode != 0)


def test_streams_arguments_and_status(host, sandbox):
    result = enter(host, sandbox, "cat; echo problem >&2; exit 3", input="typed")
    assert (result.returncode, result.stdout, result.stderr) == (3, "typed", "problem\n")
    arguments = ["", "a b", "\udcff", "--", *["x" * 100_000] * 5]
    assert host.wsfs("enter", sandbox.name, "printf", "%s\n", *arguments).stdout.split("\n")[:-1] == arguments
    assert host.wsfs("enter", sandbox.name, "no-such-program").returncode == 127
    assert host.wsfs("enter", sandbox.name, input="echo $0").stdout == "/bin/sh\n"


def start_guest(host, sandbox, script):
    guest = host.spawn(WSFS, "enter", sandbox.name, "--", "sh", "-c", f"{script}; echo ready; read line")
    assert guest.stdout.readline() == "ready\n"
    return guest


def test_signal_reaches_the_guest_alone(host, sandbox):
    guest = start_guest(host, sandbox, "trap 'exit 9' TERM")
    guest.terminate()
    assert guest.wait(TIMEOUT) == 9
    assert sandbox.sh("echo alive") == "alive\n"


def test_kill_9_of_the_guest_ends_its_command(host, sandbox):
    before = set(descendants(sandbox.process.pid))
    guest = start_guest(host, sandbox, ":")
    added = set(descendants(sandbox.process.pid)) - before
    guest.kill()
    assert added and eventually(lambda: all(map(has_ended, added)))


def test_guest_ends_with_the_run(host, sandbox):
    guest = start_guest(host, sandbox, ":")
    assert sandbox.stop() == 0
    assert guest.wait(TIMEOUT) == 143


def test_guest_is_told_when_the_run_is_killed(host, sandbox):
    guest = start_guest(host, sandbox, ":")
    sandbox.process.kill()
    assert guest.wait(TIMEOUT) == 125
    assert "has ended" in guest.stderr.read()


def test_several_runs(host, sandbox):
    newer = host.start("--env", "GIVEN=to the newer")
    result = checked(enter(host, sandbox, "echo $GIVEN"))
    assert result.stdout == "to the newer\n"
    assert f"process {newer.process.pid}" in result.stderr and str(sandbox.process.pid) in result.stderr

    result = host.wsfs("enter", "--pid", str(sandbox.process.pid), sandbox.name, "printenv", "GIVEN")
    assert (result.stdout, result.stderr) == ("to the run\n", "")
    refused(host.wsfs("enter", "--pid", "1", sandbox.name, "true"), "process 1")


def test_killed_run_is_not_entered_and_its_socket_goes(host, sandbox):
    family = descendants(sandbox.process.pid)
    sandbox.process.kill()
    sandbox.process.wait()
    eventually(lambda: all(map(has_ended, family)))
    refused(enter(host, sandbox, "echo ran"), "not running")
    assert not [path for path in host.runtime.rglob("*") if path.is_socket() and "-allow" not in str(path)]


def test_bad_names(host):
    refused(host.wsfs("enter"), "wsfs list")
    refused(host.wsfs("enter", "unknown", "--", "echo", "ran"), "unknown")
