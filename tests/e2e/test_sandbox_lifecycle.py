"""Starting and ending a run: statuses, streams, signals, and what is left afterwards."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import TIMEOUT, WSFS, checked, eventually, refused
from sandbox_tools import child_named, descendants, has_ended, state_of


@pytest.mark.parametrize(
    "command, status",
    [
        (["true"], 0),
        (["sh", "-c", "exit 42"], 42),
        (["sh", "-c", "kill -KILL $$"], 137),
        (["no-such-program"], 127),
        (["./README"], 126),
    ],
)
def test_exit_status(host, command, status):
    result = host.wsfs("run", "--", *command)
    assert result.returncode == status
    assert (command[0] in result.stderr) if status in (126, 127) else not result.stderr


def test_missing_interpreter_is_told_from_a_missing_program(host):
    host.sh("echo '#!/no/such/python' >script; chmod +x script")
    result = host.wsfs("run", "--", "./script")
    assert result.returncode == 127 and "its interpreter" in result.stderr
    assert "interpreter" not in host.wsfs("run", "--", "./absent").stderr


def test_streams_pass_through(host):
    data = "line\n" * 100_000
    result = host.attempt("cat; echo problem >&2", input=data)
    assert (result.returncode, result.stdout, result.stderr) == (0, data, "problem\n")


def test_closed_reader_gives_the_command_sigpipe(host):
    assert host.sh(f"{{ {WSFS} run -- yes || echo $? >status; }} | head -1; cat status") == "y\n141\n"


def test_caller_settings_reach_the_command(host):
    show = "umask; ulimit -Sn; grep -E 'SigIgn|SigBlk' /proc/self/status"
    prepare = "umask 027; ulimit -Sn 333; trap '' HUP"
    assert host.sh(f'{prepare}; {WSFS} run -- sh -c "{show}"') == host.sh(f'{prepare}; sh -c "{show}"')


def test_ignored_sigchld_does_not_lose_the_status(host):
    def ignore():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    assert host.attempt("exit 7", preexec_fn=ignore).returncode == 7


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "WINCH"])
def test_signal_to_wsfs_reaches_the_command_once(host, name):
    program = f"""
import signal
wanted = {{signal.SIG{name}, signal.SIGALRM}}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
while True:
    print("ready", flush=True)
    if signal.sigwait(wanted) == signal.SIGALRM:
        exit(9 + len(signal.sigpending()))
"""
    process = host.spawn(WSFS, "run", "--", "/usr/bin/python3", "-c", program, start_new_session=True)
    assert process.stdout.readline() == "ready\n"
    os.killpg(process.pid, getattr(signal, "SIG" + name))
    assert process.stdout.readline() == "ready\n"
    process.send_signal(signal.SIGALRM)
    assert (process.wait(TIMEOUT), process.stdout.read()) == (9, "")


def test_stop_inside_does_not_stop_wsfs(host):
    script = "(until grep -q stopped /proc/$$/status; do :; done; kill -CONT $$) & kill -STOP $$; echo on"
    assert host.run(script) == "on\n"


def test_signal_to_own_group_stays_inside(host):
    script = f"{WSFS} run -- sh -c 'kill -TERM 0' || echo $?"
    assert host.sh(script, start_new_session=True) == "143\n"


def test_leftovers_get_sigterm_and_can_still_write(host):
    host.run("""
        setsid sh -c 'trap "echo bye >farewell; exit" TERM; touch ready; sleep 1000 & wait' &
        until [ -e ready ]; do sleep 0.01; done""")
    assert (host.project / "farewell").read_text() == "bye\n"


def test_stubborn_leftovers_are_killed(host):
    sandbox = host.start()
    sandbox.sh("trap '' TERM; setsid sleep 1000 >/dev/null 2>&1 &")
    family = descendants(child_named(sandbox.process.pid, "wsfs-init"))
    assert len(family) == 2
    assert sandbox.stop() == 0
    assert all(map(has_ended, family))


def test_locks_are_free_when_wsfs_returns(host):
    script = f"for i in 1 2 3 4 5 6 7 8; do {WSFS} run -- flock -n README true; flock -n README echo free; done"
    assert host.sh(script) == "free\n" * 8


def test_kill_9_leaves_nothing(host):
    mounts = Path("/proc/self/mountinfo").read_text()
    sandbox = host.start()
    sandbox.sh("echo kept >note; setsid sleep 1000 <note >/dev/null 2>&1 &")
    family = descendants(sandbox.process.pid)
    assert len(family) >= 4
    sandbox.process.kill()
    sandbox.process.wait()

    eventually(lambda: all(map(has_ended, family)))
    now = Path("/proc/self/mountinfo").read_text()
    assert [line for line in now.splitlines() if str(host.tmp) in line and line not in mounts] == []
    assert host.sh("git status --porcelain --ignored") == "?? note\n"
    assert host.run("cat note") == "kept\n"
    assert not [path for path in host.runtime.rglob("*") if path.is_socket()]


def test_kill_9_by_name_spares_the_server_which_then_leaves(host):
    sandbox = host.start()
    family = [sandbox.process.pid, *descendants(sandbox.process.pid)]
    server = child_named(sandbox.process.pid, "view-server")
    named = [pid for pid in family if "wsfs" in Path(f"/proc/{pid}/comm").read_text()]
    assert len(named) == 3 and server not in named
    for pid in reversed(named):
        os.kill(pid, signal.SIGKILL)
    sandbox.process.wait()
    eventually(lambda: all(map(has_ended, family)))


@pytest.mark.parametrize("victim, words", [("view-server", "file server"), ("wsfs-init", "init")])
def test_death_of_a_part_stops_the_command(host, victim, words):
    sandbox = host.start()
    sandbox.sh("echo returned >note; (while :; do echo more >>busy; done) >/dev/null 2>&1 &")
    family = descendants(sandbox.process.pid)
    os.kill(child_named(sandbox.process.pid, victim), signal.SIGKILL)

    assert sandbox.process.wait(TIMEOUT) == 125
    (line,) = sandbox.process.stderr.read().splitlines()
    assert line.startswith("wsfs: ") and f"{words} was killed by signal 9" in line
    eventually(lambda: all(map(has_ended, family)))
    assert (host.project / "note").read_text() == "returned\n"


def test_crash_of_the_confined_server_is_reported(host):
    """Also by a sanitizer, whose reports fail any other test."""
    sandbox = host.start()
    server = child_named(sandbox.process.pid, "view-server")
    sanitized = b"__asan_init" in Path(f"/proc/{server}/exe").read_bytes()
    os.kill(server, signal.SIGSEGV)
    assert sandbox.process.wait(TIMEOUT) == 125
    assert "file server" in sandbox.process.stderr.read()

    report = host.runtime / f"sanitizer.{server}"
    assert not sanitized or "SEGV" in report.read_text()
    report.unlink(missing_ok=True)


def test_server_outlives_signals_meant_for_the_job(host):
    sandbox = host.start()
    server = child_named(sandbox.process.pid, "view-server")
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTSTP, signal.SIGTERM):
        os.kill(server, number)
    assert sandbox.sh("echo new >note; cat note") == "new\n"
    assert state_of(server) != "T"
    assert os.getpgid(server) != os.getpgid(sandbox.process.pid)


def on_altered_machine(host, alteration, *arguments):
    """Runs wsfs in namespaces of the test's own, where `alteration` has taken something away."""
    return host.call("unshare", "-Urm", "sh", "-ec", f'{alteration}; exec "$@"', "sh", WSFS, *arguments)


NO_FUSE = "mkdir dev; mount -t tmpfs none dev; touch dev/null; mount -B /dev/null dev/null; mount -nM dev /dev"
MASKED_PROC = "mount -B /dev/null /proc/uptime"
# The limit belongs to the user namespace that the test has just made.
NO_NAMESPACES = "echo 0 >/proc/sys/user/max_user_namespaces"


@pytest.mark.parametrize(
    "alteration, step, check, fix",
    [
        (NO_FUSE, "/dev/fuse", "fuse", "modprobe fuse"),
        (NO_NAMESPACES, "user namespace", "user-namespaces", "user.max_user_namespaces"),
        (MASKED_PROC, "/proc", "sandbox", "unmasked"),
    ],
    ids=["fuse", "namespaces", "proc"],
)
def test_unfit_machine_is_refused_and_diagnosed(host, alteration, step, check, fix):
    refused(on_altered_machine(host, alteration, "run", "--", "touch", "ran"), step, "wsfs doctor")
    assert not (host.project / "ran").exists()

    doctor = on_altered_machine(host, "rmdir dev 2>/dev/null || :; " + alteration, "doctor")
    assert doctor.returncode == 1
    lines = doctor.stdout.splitlines()
    at = [line.split()[:2] for line in lines].index(["failed", check])
    assert fix in lines[at + 1]


def test_directory_as_a_stream_is_refused(host):
    directory = os.open(host.home, os.O_RDONLY)
    process = host.spawn(WSFS, "run", "--", "echo", "ran", stdin=directory)
    os.close(directory)
    output = process.communicate(timeout=TIMEOUT)
    refused(subprocess.CompletedProcess([], process.returncode, *output), "directory")


def test_many_runs_start_at_once(host):
    runs = [host.spawn(WSFS, "run", "--", "cat", "README") for _ in range(8)]
    assert [run.communicate(timeout=TIMEOUT) for run in runs] == [("hello\n", "")] * 8
    assert checked(host.wsfs("run", "--", "true")).stderr == ""
