"""`wsfs check`: the seal, replaying, the records and the command line."""

import os
import signal
import socket
import subprocess

import pytest

from checking import REPLAYED, Check, own_stderr, records
from harness import TIMEOUT, WSFS, checked

RANDOM = "cat /proc/sys/kernel/random/uuid"
LIMIT = 16 * 1024 * 1024


def test_a_result_is_replayed_with_its_streams_and_status(host):
    check = Check(host, f"{RANDOM}; printf 'a\\0\\377' >&2; cat README; exit 3")
    check.assert_unverified("no run")
    first = check.run()
    again = check.replay()
    assert (first.returncode, first.stderr) == (3, "a\0\udcff")
    assert (again.returncode, again.stdout, own_stderr(again)) == (3, first.stdout, first.stderr)
    assert check.run("--force").stdout != first.stdout


def test_status_runs_nothing_and_reports_in_both_forms(host):
    check = Check(host, "cat README >copy; exit 4")
    assert check.call("--status").stdout.startswith("UNVERIFIED: ")
    assert not (host.project / "copy").exists()
    check.run()
    assert check.call("--status").stdout.startswith("CURRENT: ")
    report = check.status()
    assert report.pop("time") == pytest.approx((host.project / "copy").stat().st_mtime, abs=TIMEOUT)
    assert report.pop("inputs") >= 2
    assert report == {"version": 1, "state": "CURRENT", "reason": None, "changed": None, "status": 4}
    host.sh("echo more >>README")
    assert check.call("--status").stdout == f"STALE: {host.project}/README changed\n"
    assert (host.project / "copy").read_text() == "hello\n"


def test_the_run_is_sealed(host):
    host.run("touch ~/from-a-run")
    script = """
        test -z "$(cat)$EDITOR" && test ! -e /tmp/left && test ! -e ~/from-a-run && ! git rev-parse 2>/dev/null &&
        test "$(grep -c : /proc/net/dev)" = 1 && touch /tmp/left && echo run >>~/kept && cat ~/kept"""
    check = Check(host, script, input="typed", env={"EDITOR": "ed"})
    assert checked(check.run()).stdout == "run\n"
    assert checked(check.run("--force")).stdout == "run\nrun\n"


def test_streams_that_meet_keep_their_exact_order(host):
    script = "for n in $(seq 200); do echo out $n; echo err $n >&2; done"
    expected = "".join(f"out {n}\nerr {n}\n" for n in range(1, 201))

    def merged():
        return host.spawn(WSFS, "check", "sh", "-c", script, stderr=subprocess.STDOUT).stdout.read()

    assert merged() == expected
    notice, replayed = merged().split("\n", 1)
    assert notice.startswith(REPLAYED) and replayed == expected
    apart = Check(host, script).run()
    assert "err" not in apart.stdout and "out" not in apart.stderr
    assert merged().startswith(REPLAYED)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_output_is_live_and_a_killed_run_is_unverified(host, number):
    script = "trap 'echo bye; exit 0' TERM; echo ready; test -e ~/wait && { sleep 100 & wait; }; touch ~/wait"
    check = Check(host, script)
    check.record()
    process = host.spawn(WSFS, "check", "--force", "sh", "-c", script)
    assert process.stdout.readline() == "ready\n"
    process.send_signal(number)
    assert process.stdout.read() == ("bye\n" if number == signal.SIGTERM else "")
    process.wait(TIMEOUT)
    check.assert_unverified("killed" if number == signal.SIGTERM else "no run")


@pytest.mark.parametrize("script", ["kill -9 $$", "sh -c 'kill -9 $$'; exit $?"])
def test_a_command_that_dies_is_unverified(host, script):
    check = Check(host, script)
    assert check.run().returncode == 137
    check.assert_unverified("killed")


def test_a_command_that_timed_out_is_unverified(host):
    check = Check(host, "timeout 0.01 sleep 100".split())
    assert check.run().returncode == 124
    check.assert_unverified("timed out")


@pytest.mark.parametrize(
    "options, reason",
    [
        ("--native ./target", "native path"),
        ("--net host", "network"),
        ("--allow-host example.invalid", "network"),
        ("--socket {}/s", "socket"),
    ],
)
def test_a_way_around_the_view_is_unverified(host, options, reason):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{host.runtime}/s")
        check = Check(host, "true", *options.format(host.runtime).split())
        for _ in range(2):
            assert reason in checked(check.run()).stderr
        check.assert_unverified(reason)


def test_a_sealed_result_does_not_stand_for_a_run_with_the_network(host):
    check = Check(host, "true")
    check.record()
    assert check.status("--net", "host")["state"] == "UNVERIFIED"


def test_output_up_to_the_limit_is_kept_and_beyond_it_passed_on(host):
    within = Check(host, f"head -c {LIMIT} /dev/zero")
    within.run()
    assert len(within.replay().stdout) == LIMIT
    beyond = Check(host, f"head -c {LIMIT + 1} /dev/zero")
    assert len(beyond.run().stdout) == LIMIT + 1
    beyond.assert_unverified("larger than 16 MiB")


def test_a_reader_that_leaves_costs_neither_the_status_nor_the_record(host):
    script = "seq 100000; exit 3"
    for _ in ("run", "replay"):
        process = host.spawn(WSFS, "check", "sh", "-c", script)
        assert process.stdout.readline() == "1\n"
        process.stdout.close()
        assert process.wait(TIMEOUT) == 3
    assert Check(host, script).replay().stdout.endswith("\n100000\n")

    endless = host.spawn(WSFS, "check", "yes")
    endless.stdout.close()
    assert endless.wait(TIMEOUT) == 128 + signal.SIGPIPE


def test_output_that_cannot_be_written_is_an_error(host):
    check = Check(host, ["echo", "text"])
    for _ in ("run", "replay"):
        with open("/dev/full", "w") as full:
            process = host.spawn(WSFS, "check", "echo", "text", stdout=full)
        assert process.wait(TIMEOUT) == 125 and "No space left" in process.stderr.read()
        assert check.call().stdout == "text\n"


def test_a_failure_names_the_refusal_that_it_met(host):
    check = Check(host, "echo x >README", "--ro", "README")
    for result in (check.run(), check.replay()):
        assert result.returncode != 0
        assert any("README" in line and "ro README" in line for line in result.stderr.splitlines())
    assert "wsfs:" not in Check(host, "echo x >README; true", "--ro", "README").run().stderr


def test_concurrent_checks_leave_one_whole_record(host):
    script = f"{RANDOM}; seq 5000"
    processes = [host.spawn(WSFS, "check", "--force", "sh", "-c", script) for _ in range(4)]
    outputs = [process.stdout.read() for process in processes]
    assert [process.wait(TIMEOUT) for process in processes] == [0] * 4
    assert Check(host, script).replay().stdout in outputs
    assert len(records(host)) == 1


def test_a_damaged_or_newer_record_means_a_fresh_run(host):
    check = Check(host, "cat README")
    check.record()
    (record,) = records(host)
    whole = record.read_bytes()
    for content, reason in [
        (b"", "damaged"),
        (whole[:-1], "damaged"),
        (whole.replace(b"hello", b"jello"), "damaged"),
        (whole[:12] + b"\2\0\0\0" + whole[16:], "another version"),
    ]:
        record.write_bytes(content)
        check.assert_unverified(reason)
        assert check.record().stdout == "hello\n"


def test_records_are_private_and_out_of_reach(host):
    Check(host, "true", "--env", "TOKEN=hunter2").record()
    (record,) = records(host)
    assert record.stat().st_mode & 0o077 == 0 and b"hunter2" not in record.read_bytes()
    reach = f"cat {record} || echo x >{record} || echo x >{record.parent}/new"
    assert Check(host, reach, "--rw", "~").run().returncode != 0
    assert host.attempt(reach, "--rw", "~").returncode not in (0, 125)


def test_the_least_recently_used_records_are_dropped(host):
    used = Check(host, "echo used")
    used.record()
    (record,) = records(host)
    os.utime(record, (1, 1))
    for number in range(300):
        (record.parent / f"old{number}").touch()
        os.utime(record.parent / f"old{number}", (100 + number, 100 + number))
    used.replay()
    Check(host, "echo new").record()
    kept = os.listdir(record.parent)
    assert len(kept) == 256 and record.name in kept and "old299" in kept and "old0" not in kept

    os.truncate(record.parent / "old299", 256 * 1024 * 1024)
    os.utime(record.parent / "old299", (999, 999))
    Check(host, "echo newer").record()
    assert len(os.listdir(record.parent)) == 3


def test_trial_runs_on_the_host_only_on_request(host):
    mark = host.home / "mark"
    check = Check(host, f"touch {mark}; pwd -P; echo done in 0.$(date +%N)s; mktemp -u")
    check.record()
    assert not mark.exists()
    result = checked(check.call("--trial"))
    assert "trial: SAME" in result.stderr and len(result.stdout.splitlines()) == 3
    assert mark.exists()


def test_a_killed_run_gets_no_trial(host):
    result = Check(host, "touch ~/mark; kill -9 $$").run("--trial")
    assert result.returncode == 137 and not (host.home / "mark").exists()


def test_trial_shows_what_the_seal_changes(host):
    result = Check(host, "echo same; git log --format=%s").call("--trial")
    assert result.returncode == 128
    for text in ("status 128 sealed, 0 on the host", "line 2 of stdout", "on the host: first"):
        assert text in result.stderr


def test_a_missing_program_is_a_result_too(host):
    check = Check(host, ["./lint"])
    assert check.run().returncode == check.replay().returncode == 127
    host.sh("touch lint")
    check.assert_stale("/lint")


@pytest.mark.parametrize("words", ["", "--status", "--status --force true", "--status --trial true", "--json true"])
def test_bad_usage_is_one_line(host, words):
    result = host.wsfs("check", *words.split())
    assert result.returncode == 125 and result.stderr.startswith("wsfs: check: ")
    assert len(result.stderr.splitlines()) == 1
