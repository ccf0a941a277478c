"""What goes wrong inside, and would not outside, is in the log with its cause."""

import json
import re
import shutil

import pytest

from fs_support import with_mounts
from harness import WSFS, checked, eventually
from plan_support import on_terminal, write
from undo_support import as_printed


def logged(host):
    return json.loads(checked(host.wsfs("log", "--json")).stdout)["refusals"]


def test_a_miss_on_a_path_that_the_host_has_is_logged_with_its_grant(host):
    host.sh("mkdir -p 'my notes' .config/tool .npm/_cacache; touch .bashrc .npmrc; echo hi >'my notes/n'", cwd=host.home)
    script = """
        mkdir -p ~/.config ~/.npm; bash -lic true 2>/dev/null
        for name in 'my notes/n' nothing/n .npmrc .config/tool/rc .npm/_cacache; do cat ~/"$name" 2>&1 || :; done; ls -A ~
    """
    with_notes = host.run(script)
    assert {entry["path"]: entry["remedy"] for entry in logged(host)} == {
        f"{host.home}/my notes": f"--ro '{host.home}/my notes'",
        f"{host.home}/.npmrc": None,
        f"{host.home}/.config/tool": f"--ro {host.home}/.config/tool",
    }
    assert host.run("cat ~/'my notes/n'", "--ro", host.home / "my notes") == "hi\n"
    host.sh("rm -r 'my notes' .npmrc", cwd=host.home)
    assert host.run(script) == with_notes


def test_a_miss_is_in_the_log_while_the_run_is_live(host):
    (host.home / "notes").mkdir()
    assert host.start().attempt("ls ~/notes").returncode != 0
    eventually(lambda: [entry["rule"] for entry in logged(host)] == ["guard not-granted"])


def test_a_miss_beside_a_grant_outside_the_home_is_logged(host):
    setup = "mount -t tmpfs mnt /mnt; mkdir /mnt/granted /mnt/other"
    script = "ls /mnt; ! ls /mnt/other 2>/dev/null; touch /mnt/granted/f; ! touch /mnt/f 2>/dev/null"
    (host.home / ".config/wsfs").mkdir(parents=True)
    (host.home / ".config/wsfs/policy").write_text("rw /mnt/granted\n")
    assert with_mounts(host, setup, script) == "granted\n"
    assert "--ro /mnt/other" in [entry["remedy"] for entry in logged(host)]


def test_a_mapped_write_that_is_lost_is_told_to_the_user(host):
    (host.project / "map.py").write_text(
        "import mmap\n"
        "with open('small/f', 'w+b') as file:\n"
        "    file.truncate(4 << 20); pages = mmap.mmap(file.fileno(), 0)\n"
        "pages[:] = b'x' * (4 << 20)\n"
    )
    setup = "mkdir small; mount -t tmpfs -o size=1m small small; exec 2>&1"
    assert "mapped file is lost: No space left on device" in with_mounts(host, setup, "python3 map.py")
    assert [(entry["path"], entry["rule"]) for entry in logged(host)] == [(f"{host.project}/small/f", "failed")]


@pytest.mark.slow
def test_running_out_of_the_servers_descriptors_is_logged(host):
    hold = "import os, time\nos.fork() or os.fork()\nfiles = [open('README') for _ in range(100)]\ntime.sleep(0.5)"
    result = host.call("sh", "-c", 'ulimit -n 128; exec "$@"', "sh", WSFS, "run", "--", "python3", "-c", hold)
    assert "Too many open files" in result.stderr
    assert any("ulimit -Hn" in entry["detail"] for entry in logged(host))


@pytest.mark.parametrize("command", ["history", "review", "diff", "diff --stat", "undo --dry-run"])
def test_reports_have_colour_only_on_a_terminal_that_wants_it(host, command):
    def shown(**env):
        line = f"{WSFS} {command}"
        return checked(host.call("script", "-qec", line, "/dev/null", env={"TERM": "xterm", "GIT_PAGER": "cat", **env})).stdout

    host.run("echo more >>README")
    assert "\033[3" in shown()
    assert "\033[3" not in shown(NO_COLOR="1") + checked(host.wsfs(*command.split(), env={"TERM": "xterm"})).stdout


def test_work_that_takes_over_a_second_shows_on_a_terminal(host):
    host.run("true")
    assert on_terminal(host, "list") == (0, "")
    write(host.home / "slow/git", f'#!/bin/sh\ncase $1 in status) sleep 1.3;; esac; exec {shutil.which("git")} "$@"\n', 0o755)
    host.env["PATH"] = f"{host.home}/slow:{host.env['PATH']}"
    status, said = on_terminal(host, "list")
    assert status == 0 and "wsfs: asking git: 1 s" in said and said.endswith("\r\033[K")


SUGGESTING = {
    "review": ["review", "-w", "t"],
    "review --all": ["review", "t", "--all"],
    "history": ["history", "t"],
    "history of a path": ["history", "-w", "t", "../project.worktrees/t/clash"],
    "undo": ["undo", "-w", "t"],
    "a wrong step": ["undo", "-w", "t", "--step", "9.9"],
    "a step for a path": ["undo", "-w", "t", "1.1"],
    "accept": ["accept", "-w", "t"],
    "log": ["log", "t"],
    "the end of a run": ["run", "-w", "t", "--hold", "conf", "touch", "conf", "more"],
}


@pytest.mark.parametrize("case", SUGGESTING)
def test_every_suggested_command_works_as_printed_and_means_the_same_workspace(host, case):
    host.sh("mkdir ~/data; echo old >clash; git add .; git commit -qm more")
    host.run("echo >elsewhere")
    checked(host.wsfs("new", "t", "--", "sh", "-c", "echo >first"))
    host.attempt("echo run >clash; echo >new; echo >conf; cat ~/data/x; ls ~/data", "-w", "t", "--hold", "conf")
    write(host.home / "project.worktrees/t/clash", "user\n")

    if case == "the end of a run":
        said = on_terminal(host, *SUGGESTING[case])[1]
    else:
        result = host.wsfs(*SUGGESTING[case])
        said = result.stdout + result.stderr
    commands = [one or other for one, other in re.findall(r"`(wsfs [^`]*)`|: (wsfs allow .*)", said)]
    assert commands, said
    for command in commands:
        assert " -w t" in command, said
        as_printed(host, command.replace("wsfs allow", "wsfs allow --save"))
