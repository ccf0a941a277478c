"""What a task and a repository remember: options, the command, trusted rules, and agents' trust."""

import json
import os
import re
import tomllib

import pytest

from harness import WSFS, checked, refused
from plan_support import write
from task_support import new, tree


def test_options_hold_for_every_run_and_later_ones_come_after(host):
    rules = write(host.project / "rules", "env FROM_FILE=1")
    write(host.home / "beside/file", "beside\n")
    host.sh("echo secret >key; git add key; git commit -qm key")
    show = 'cat key 2>/dev/null || :; echo "$FROM_FILE $A $(sed 1,2d /proc/net/dev | wc -l)" "$@"; cat ~/beside/file'
    first = new(host, "t", "--net", "none", "--hide", "key", "--policy", rules, "--env", "A=a;%\udcff", "--ro", "../beside",
                "--", "sh", "-c", show, "sh", "one two")
    assert first == "1 a;%\udcff 1 one two\nbeside\n"

    host.run("echo 'rw ./key' >rules")
    assert checked(host.wsfs("resume", "t", cwd=host.tmp)).stdout == first
    assert host.run(show, cwd=tree(host, "t")) == "1 a;%\udcff 1\nbeside\n"
    assert host.wsfs("check", "-w", "t", "--", "cat", "key").returncode == 1
    later = checked(host.wsfs("resume", "t", "--ro", "./key", "--env", "A=b", "--", "more")).stdout
    assert later == "secret\n1 b 1 one two more\nbeside\n"
    refused(host.wsfs("resume"), "it is no task")


@pytest.mark.parametrize("damage", ["0 hid=", "0 hide "])
def test_a_task_whose_record_is_damaged_does_not_run_without_its_rules(host, damage):
    new(host, "t", "--hide", "README")
    record = host.home / ".local/share/wsfs/state/workspaces/t/task"
    record.write_text(record.read_text().replace("0 hide=", damage))
    refused(host.attempt("cat README", "-w", "t"), "damaged")


def test_trusted_rules_hold_in_the_whole_repository_and_no_run_widens_them(host):
    host.sh("printf 'hide README # why\\r\\nenv TEAM=1\\r\\n' >rules; git add .; git commit -qm rules; git clone -q . ../other")
    show = "cat README 2>/dev/null; echo $TEAM; exit 1"
    assert host.attempt(f"set +e; {show}").stdout == "hello\n\n"
    assert checked(host.wsfs("trust", "rules")).stdout == "hide README\nenv TEAM=1\n"
    result = host.wsfs("new", "t", "--", "sh", "-c", show)
    assert result.stdout == "1\n" and "changed" not in result.stderr
    assert host.run("cat README", cwd=host.home / "other") == "hello\n"

    store = host.home / ".local/share/wsfs/state/trusted"
    host.run(f"echo 'env TEAM=2' >rules; ! ls {store}", "--rw", host.home / ".local")
    result = host.wsfs("run", "--", "sh", "-c", show)
    assert result.stdout == "1\n" and "has changed since you trusted it" in result.stderr
    host.sh(re.search("`(.*)`", result.stderr)[1].replace("wsfs", WSFS, 1))
    assert host.run("cat README; echo $TEAM", "-w", "t") == "hello\n2\n"
    checked(host.wsfs("trust", "--forget"))
    assert host.run("echo $TEAM") == "\n"


def test_trust_asks_on_a_terminal_and_refuses_what_cannot_run(host):
    write(host.project / "rules", "env TEAM=1")
    ours, theirs = os.openpty()
    os.write(ours, b"n\n")
    assert host.spawn(WSFS, "trust", "rules", stdin=theirs).wait() == 1
    os.close(ours)
    os.close(theirs)
    for text, words in (("hid x", "unknown rule"), ("hide .", "hides the workspace"), ("links ~/x", "all of wsfs")):
        refused(host.wsfs("trust", write(host.project / "bad", text)), words)
    refused(host.wsfs("trust", "absent"), "No such file")
    assert host.run("echo $TEAM") == "\n"
    assert json.loads(checked(host.wsfs("trust", "--json", "rules")).stdout)["rules"] == ["env TEAM=1"]


def test_agents_trust_a_task_as_they_trust_the_main_checkout(host):
    main, link = str(host.project), f"{host.home}/wsfs-links/t"
    claude = {"projects": {main: {"hasTrustDialogAccepted": True, "history": ["private"]}, "/else": {"hasTrustDialogAccepted": True}}}
    write(host.home / ".claude.json", json.dumps(claude))
    write(host.home / ".codex/config.toml", f'[projects."{main}"]\ntrust_level = "trusted"\n')
    write(host.home / ".gemini/trustedFolders.json", json.dumps({str(host.home): "TRUST_FOLDER"}))
    write(host.home / ".copilot/config.json", json.dumps({"last": main, "trustedFolders": ["/else", main]}, indent=2))
    write(host.home / ".pi/agent/trust.json", json.dumps({main: False, str(host.home): True}))
    new(host, "t")

    def read(profile, path, name="t"):
        return host.run(f"cat ~/{path}", "-w", name, "--profile", profile)

    trusted = {"hasTrustDialogAccepted": True}
    assert json.loads(read("claude", ".claude.json"))["projects"] == {main: trusted, link: trusted, str(tree(host, "t")): trusted}
    assert tomllib.loads(read("codex", ".codex/config.toml"))["projects"][link] == {"trust_level": "trusted"}
    assert json.loads(read("gemini", ".gemini/trustedFolders.json"))[link] == "TRUST_FOLDER"
    assert json.loads(read("copilot", ".copilot/config.json")) == {"last": main, "trustedFolders": ["/else", link, main]}
    assert json.loads(read("pi", ".pi/agent/trust.json"))[link] is False

    host.sh("git clone -q . ../other")
    new(host, "u", cwd=host.home / "other")
    assert "projects" not in json.loads(read("claude", ".claude.json", "u"))


def test_a_task_has_the_projects_memory_and_holds_what_it_adds(host):
    def memory(top):
        return host.home / ".claude/projects" / re.sub("[^a-zA-Z0-9]", "-", str(top)) / "memory"

    notes = write(memory(host.project) / "MEMORY.md", "known\n")
    transcript = write(notes.parents[1] / "session.jsonl")
    inside = memory(host.home / "wsfs-links/t") / "MEMORY.md"
    script = f"echo learnt >>{inside}; cat {notes}; test ! -e {transcript}"
    assert new(host, "t", "--profile", "claude", "--", "sh", "-ec", script) == "known\nlearnt\n"
    assert notes.read_text() == "known\n"
    refused(host.wsfs("rm", "t"), "1 held change", "MEMORY.md")
    checked(host.wsfs("accept", "-w", "t", "--all"))
    assert notes.read_text() == "known\nlearnt\n"
