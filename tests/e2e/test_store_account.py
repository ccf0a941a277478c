"""The account of a run: `wsfs log` and `wsfs review`."""

import json
import os
import pty
import random
import subprocess

import pytest

from harness import TIMEOUT, WSFS, checked, eventually, need_program


def report(host, command, *options, **more):
    result = json.loads(checked(host.wsfs(command, "--json", *options, **more)).stdout)
    assert result["version"] == 1
    return result


def changes(host, *options, **more):
    """{path: "created", "changed", "deleted" or "from OLD"}"""
    rows = report(host, "review", *options, **more)["changes"]
    return {row["path"]: f"from {row['from']}" if "from" in row else row["change"] for row in rows}


def flagged(host, *options):
    rows = report(host, "review", *options)["changes"]
    return {row["path"]: row["runs_outside"] for row in rows if "runs_outside" in row}


def journals(host):
    return sorted((host.home / ".local/share/wsfs/state").glob("workspaces/*/runs/*[0-9]"))


EXCHANGE = "python3 -c 'import ctypes; assert ctypes.CDLL(None).renameat2(-100, b\"a\", -100, b\"b\", 2) == 0'"

EFFECTS = [
    ("echo >n; echo >>a; rm b; mv d/x y", {"n": "created", "a": "changed", "b": "deleted", "y": "from d/x"}),
    ("mkdir t; echo >t/n; rm -r t; touch a; chmod +x b; chmod -x b; mv d e; mv e d; echo >~/n; echo >/tmp/n", {}),
    ("echo new >a.tmp; mv a.tmp a; mv b b~; echo new >b; rm b~", {"a": "changed", "b": "changed"}),
    ("echo >d/n; echo >>d/x; mv d e", {"e": "from d", "e/n": "created", "e/x": "changed"}),
    ("mv d e; sed -i s/x/y/ e/x", {"e": "from d", "e/x": "changed"}),
    ("rm -r d; mkdir d; echo >d/n", {"d/x": "deleted", "d/n": "created"}),
    ("mv a t; mv b a; mv t b", {"a": "from b", "b": "from a"}),
    (EXCHANGE, {"a": "from b", "b": "from a"}),
    ("mv a t; rm t; chmod 600 b", {"a": "deleted", "b": "changed"}),
    ("ln a t; echo >>t; rm t", {"a": "changed"}),
    ("echo >>a; mv a c; mv b a; echo >>a; mv a b; mv c a", {"a": "changed", "b": "changed"}),
    ("exec 3>>a; mv a c; echo >&3", {"c": "from a"}),
    ("echo >ignored", {"ignored": "created"}),
    ("exec 3>t; rm t; echo >&3; chmod +x /proc/self/fd/3", {}),
    ("exec 3>>a; rm a; echo >&3", {"a": "deleted"}),
    ("ln a .git/t; exec 3>>.git/t; rm .git/t; echo >.git/t; echo >&3", {"a": "changed"}),
    ("ln a .git/logs/index; echo >>.git/logs/index", {"a": "changed"}),
    ("mv d/x d/index; mv d/index .git/logs/index", {"d/x": "deleted"}),
    ("rm -r d; mkdir -m 700 d", {"d": "changed", "d/x": "deleted"}),
]


@pytest.mark.parametrize("script, expected", EFFECTS)
def test_review_gives_the_net_effect(host, script, expected):
    host.sh("mkdir d; echo a >a; echo b >b; echo x >d/x; echo ignored >.gitignore")
    host.run(script)
    assert changes(host) == expected


def snapshot(top):
    paths = [path for path in top.rglob("*") if ".git" not in path.parts]
    return {str(path.relative_to(top)): None if path.is_dir() else path.read_text() for path in paths}


def random_script(rng, label, steps):
    def path():
        return "/".join(rng.choices("abc", k=rng.choice((1, 1, 2, 2, 3))))

    forms = ["mkdir -p {0}", "echo {2} >>{0}", "echo {2} >{0}", "mv -T {0} {1}", "mv -T {0} {1}", "rm -r {0}"]
    lines = [rng.choice(forms).format(path(), path(), f"{label}{i}") for i in range(steps)]
    return "set +e; exec 2>/dev/null; " + "; ".join(lines) + "; true"


def test_review_accounts_for_every_difference_in_random_trees(host):
    first = int(os.environ.get("WSFS_TEST_SEED", "1"))
    for seed in range(first, first + int(os.environ.get("WSFS_TEST_ROUNDS", "6"))):
        rng, top = random.Random(seed), host.home / f"tree{seed}"
        top.mkdir()
        host.sh(random_script(rng, "old", 40), cwd=top)
        before = snapshot(top)
        host.run(random_script(rng, "new", 40), cwd=top)
        after = snapshot(top)
        rows = report(host, "review", cwd=top)["changes"]

        def nearest(path, key, among):
            above = [row for row in among if f"{path}/".startswith(f"{row[key]}/")]
            return max(above, key=lambda row: len(row[key]), default=None)

        renames = [row for row in rows if row["change"] == "renamed"]
        fresh = {row["path"] for row in rows if row["change"] in ("created", "changed") or row.get("changed")}
        deleted = {row["path"] for row in rows if row["change"] == "deleted"}
        assert fresh <= set(after) and deleted <= set(before), seed
        for path in set(after) - fresh:
            move = nearest(path, "path", renames)
            source = move["from"] + path[len(move["path"]):] if move else path
            assert before.get(source, "absent") == after[path], (seed, path)
        for path in set(before) - deleted:
            move = nearest(path, "from", renames)
            assert (move["path"] + path[len(move["from"]):] if move else path) in after, (seed, path)


@pytest.mark.parametrize("script", ["echo >>t", "chmod +x t", "echo >>t; rm t", "ln t u; echo >>u; rm u"])
def test_a_change_through_an_older_hard_link_is_announced(host, script):
    host.sh("echo >Makefile; ln Makefile t")
    host.run(script)
    (sentence,) = report(host, "review")["incomplete"]
    assert "has other hard links" in sentence


def test_a_hard_link_from_a_covered_run_is_followed(host):
    host.run("ln README .git/t")
    host.run("echo >>.git/t")
    assert "other hard links" in host.wsfs("review").stdout
    assert changes(host, "--all") == {"README": "changed"}
    assert report(host, "review", "--all")["incomplete"] == []


def test_the_private_home_hides_no_change_of_a_grant(host):
    host.sh("mkdir d; echo a >d/a; echo >rc", cwd=host.home)
    host.run("cd; mv d/a a", "--rw", host.home / "d", "--rw", host.home / "rc")
    assert changes(host) == {f"{host.home}/d/a": "deleted"}


@pytest.mark.slow
def test_a_write_is_on_record_before_the_rename_that_follows_it(host):
    """The journal is written after the answer. strace holds some of the answering threads up in between."""
    need_program("strace")
    host.sh("mkdir d; cd d; seq 20 | xargs touch")
    delay = ["strace", "-fo", "/dev/null", "-e", "trace=writev", "-e", "inject=writev:delay_exit=20000:when=1+4"]
    script = """
import os, time
for file in [os.open(f"d/{name}", os.O_WRONLY) for name in os.listdir("d")]:
    os.write(file, b"x")
    os.rename("d", "e")
    time.sleep(0.03)
    os.rename("e", "d")
"""
    checked(host.call(*delay, WSFS, "run", "--", "python3", "-c", script))
    assert changes(host, "--full") == {f"d/{number}": "changed" for number in range(1, 21)}


def test_overlapping_runs_are_replayed_as_they_happened(host):
    host.run("touch earlier")
    agent = host.start()
    host.run("echo >Makefile; rm Makefile; echo >note")
    agent.sh("echo >Makefile; mv note kept")
    agent.stop()
    assert changes(host) == {"Makefile": "created", "kept": "created"}
    assert [run["run"] for run in report(host, "review")["runs"]] == [2, 3]
    assert changes(host, "--all") == {"Makefile": "created", "kept": "created", "earlier": "created"}
    assert "review --all" in host.wsfs("review").stdout and "review --all" not in host.wsfs("review", "--all").stdout


def test_what_enter_changes_is_part_of_the_run(host):
    checked(host.wsfs("create", "one"))
    host.start("-w", "one").sh("touch first")
    checked(host.wsfs("enter", "one", "touch", "second"))
    assert changes(host) == {"first": "created", "second": "created"}


def test_host_edits_are_left_out_and_grants_are_in(host):
    (host.home / "cache").mkdir()
    sandbox = host.start("--rw", host.home / "cache")
    host.sh("echo >by-host; echo >>README")
    sandbox.sh(f"cat by-host README; touch inside {host.home}/cache/entry")
    assert changes(host) == {"inside": "created", f"{host.home}/cache/entry": "created"}
    assert report(host, "review")["runs"][0]["running"]


def test_the_last_run_is_the_last_that_changed_something(host):
    host.run("touch first gone")
    host.attempt("touch second; rm gone; exit 3")
    host.run("git status; cat README")
    host.run("git gc -q; touch README")
    assert changes(host) == {"second": "created", "gone": "deleted"}
    assert [run["status"] for run in report(host, "review")["runs"]] == [3]
    assert changes(host, "--all") == {"first": "created", "second": "created"}


def test_runs_that_only_read_are_not_kept(host):
    host.run("git status; cat README")
    assert journals(host) == []
    assert "No changes" in checked(host.wsfs("review")).stdout
    assert "No refusals" in checked(host.wsfs("log")).stdout


@pytest.mark.parametrize("layout", ["main", "bare"])
def test_git_bookkeeping_is_one_line(host, layout):
    host.sh("git clone -q --bare . ../bare.git; git -C ../bare.git worktree add -q ../bare")
    top = host.project if layout == "main" else host.home / "bare"
    host.run("echo >>README; git commit -qam more; git branch config; git gc -q", cwd=top)
    assert changes(host, cwd=top) == {"README": "changed"}
    assert host.wsfs("review", cwd=top).stdout.count("Git's objects") == 1


def test_what_would_run_outside_comes_first(host):
    planted = {
        ".venv/lib/python3/site-packages/x.pth": "python-startup",
        ".venv/bin/pytest": "entry-point",
        "sub/Makefile": "build",
        "package.json": "package",
        ".vscode/tasks.json": "editor",
        ".envrc": "shell",
        ".github/workflows/ci.yml": "ci",
        ".pre-commit-config.yaml": "pre-commit",
        ".git/rebase-merge/git-rebase-todo": "rebase-todo",
        "layout/HEAD": "repository",
    }
    host.run(
        f"for f in {' '.join(planted)} aaa; do mkdir -p $(dirname $f); echo >$f; done; chmod +x README; git init -q inner;"
        "mkdir t; echo >t/x.yml; mv t .circleci; ln -s aaa GNUmakefile"
    )
    more = {"README": "executable", "inner/.git": "repository", ".circleci/x.yml": "ci", "GNUmakefile": "build"}
    found = flagged(host)
    assert found.items() >= {**planted, **more}.items() and "aaa" not in found
    first, rest = host.wsfs("review").stdout.split("Could run outside")[1].split("Other changes:")
    assert all(path in first for path in planted) and "created  aaa" in rest and ".sample" not in first


def test_a_new_remote_is_named(host):
    url = "https://example.invalid/x.git"
    host.run(f"git config submodule.evil.url {url}; git remote add odd {url}; git config branch.main.description later")
    assert [row["path"] for row in report(host, "review")["held"]] == [".git/config"]
    held, outside = host.wsfs("review").stdout.split("Could run outside")
    assert "remote.odd.url" in held and "submodule.evil.url" in outside


def test_a_remote_that_is_appended_is_named(host):
    host.run("git init -q inner; cd inner; echo '# note' >>.git/config; printf '[remote \"evil\"]\\nurl = https://example.invalid/x\\n' >>.git/config")
    assert "remote.evil.url" in host.wsfs("review").stdout


def test_git_bookkeeping_hides_no_hook_or_todo(host):
    host.sh("echo >.git/hooks/pre-push; echo >.git/hooks/update; git init -q refs/heads/r; mkdir .git/hooks/lib")
    todo = "refs/heads/r/.git/rebase-merge/git-rebase-todo"
    script = f"mkdir $(dirname {todo}); echo >{todo}; cd .git; rm hooks/pre-push; mv hooks/update off; echo >hooks/lib/x"
    host.run(script, "--no-guard", "git-hooks")
    assert flagged(host).items() >= {todo: "rebase-todo", ".git/hooks/lib/x": "git-settings"}.items()
    assert changes(host).items() >= {".git/hooks/pre-push": "deleted", ".git/off": "from .git/hooks/update"}.items()


def test_a_prepared_environment_that_is_put_in_place_comes_first(host):
    host.sh("mkdir -p t/bin u/.bin")
    host.run("mv t .venv; ln -s u node_modules")
    assert flagged(host) == {".venv": "entry-point", "node_modules": "entry-point"}


def test_large_directories_fold(host):
    host.run("mkdir -p big/a big/b; for i in $(seq 20); do : >big/a/$i; : >big/b/$i; done; touch big/a/Makefile big.txt")
    text = host.wsfs("review").stdout
    assert "big/ (43 created)" in text and "big/a/Makefile" in text and "big.txt" in text and "big/b/7" not in text
    assert "big/b/7" in host.wsfs("review", "--full").stdout and len(changes(host)) == 45


def test_native_paths_are_named_as_not_recorded(host):
    host.run("touch target/unseen", "--native", "./target")
    assert report(host, "review")["native"] == ["target"]
    assert "Not recorded: changes below the native path target" in host.wsfs("review").stdout


def test_log_folds_refusals_and_names_rule_and_remedy(host):
    host.sh("echo secret >.env")
    host.attempt("for i in $(seq 40); do (echo >>README) || true; done; cat .env", "--ro", "README", "--hide", ".env")
    rows = {row["path"]: row for row in report(host, "log")["refusals"]}
    write, read = rows[f"{host.project}/README"], rows[f"{host.project}/.env"]
    assert (write["operation"], write["rule"], write["count"]) == ("open", "ro README", 40)
    assert write["remedy"].startswith("--rw") and (read["operation"], read["rule"]) == ("lookup", "hide .env")
    assert "README (40 times): ro README" in host.wsfs("log").stdout
    assert changes(host) == {}


@pytest.mark.parametrize("program, source, target", [("mv", "README", "x"), ("ln", "README", "x"), ("mv", "y", "README")])
def test_a_refused_move_names_both_paths(host, program, source, target):
    command = f"{program} {source} {target}"
    host.sh("touch y")
    assert host.attempt(command, "--ro", "README").returncode != 0
    (row,) = report(host, "log")["refusals"]
    assert (row["from"], row["path"]) == (f"{host.project}/{source}", f"{host.project}/{target}")
    assert f"{source} -> {target}: ro README" in host.wsfs("log").stdout
    host.run(command, "--ro", "README", *row["remedy"].split())


def test_a_failure_on_a_terminal_ends_with_its_refusals(host):
    def stderr_of(script):
        master, terminal = pty.openpty()
        host.spawn(WSFS, "run", "--ro", "*.md", "--", "sh", "-c", script, stderr=terminal).wait(TIMEOUT)
        os.write(terminal, b"end")
        text = b""
        while not text.endswith(b"end"):
            text += os.read(master, 65536)
        os.close(master)
        os.close(terminal)
        return text.decode()

    text = stderr_of("touch 1.md 2.md 3.md 4.md 5.md 6.md 7.md")
    assert "refused 7.md: ro *.md; allow it with --rw" in text and "and 2 more" in text
    assert "refused" not in stderr_of("touch 1.md; true")
    assert "refused" not in host.attempt("touch 1.md", "--ro", "*.md").stderr


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_log_follows_across_runs(host, options):
    output = host.tmp / "followed"
    with output.open("w") as stream:
        host.spawn(WSFS, "log", "-f", *options, stdout=stream, stderr=subprocess.STDOUT)
    sandbox = host.start("--ro", "*.md")
    sandbox.attempt("mkdir live.md")
    eventually(lambda: "live.md: ro" in output.read_text() or 'live.md","rule' in output.read_text())
    sandbox.stop()
    host.run("true")
    host.attempt("mkdir ne''xt.md", "--ro", "*.md")
    eventually(lambda: "next.md" in output.read_text())
    assert output.read_text().count("ro *.md") == 2


def test_the_account_survives_a_kill(host):
    sandbox = host.start("--ro", "README")
    sandbox.attempt("touch Makefile; rm README")
    sandbox.process.kill()
    eventually(lambda: "killed" in host.wsfs("review").stdout)
    assert flagged(host) == {"Makefile": "build"}
    assert [row["operation"] for row in report(host, "log")["refusals"]] == ["unlink"]


def test_the_account_is_out_of_reach(host):
    host.run("touch Makefile")
    (journal,) = journals(host)
    content = journal.read_bytes()
    host.run(f"! cat {journal} && ! rm {journal} && ! ls -l /proc/*/fd/ | grep /runs/", "--rw", host.home)
    assert journal.read_bytes() == content


def test_control_characters_are_escaped(host):
    name = "a\x1b[2J\n\u202e\udcff"
    host.attempt(f"touch '{name}' '{name}.md'", "--ro", "*.md")
    for arguments in (["review"], ["log"], ["review", "--json"], ["log", "--json"]):
        text = checked(host.wsfs(*arguments)).stdout
        assert text.isascii() and "\x1b" not in text and "x1b[2J" in text
    assert list(changes(host)) == [r"a\x1b[2J\x0a\xe2\x80\xae\xff"]


def test_a_damaged_or_newer_journal_is_announced(host):
    host.run("touch first")
    host.run("touch second third")
    old, new = journals(host)
    new.write_bytes(new.read_bytes()[:-3])
    assert changes(host, "--all") == dict.fromkeys(("first", "second", "third"), "created")
    old.write_bytes(b"\x1eB\t99\t0\n")
    for arguments in (["review", "--all"], ["log"]):
        text = checked(host.wsfs(*arguments)).stdout
        assert "INCOMPLETE: run 1: a newer wsfs" in text and "INCOMPLETE: run 2: part of its journal is damaged" in text


@pytest.mark.parametrize("records", [0, 2])
def test_a_journal_that_stops_between_records_is_announced(host, records):
    host.run("touch first")
    host.run("touch Makefile")
    journal = journals(host)[1]
    journal.write_bytes(b"".join(journal.read_bytes().splitlines(keepends=True)[:records]))
    text = checked(host.wsfs("review")).stdout
    assert "INCOMPLETE: run 2" in text and "created  Makefile" in text


def test_a_run_that_cannot_start_its_journal_is_refused_and_leaves_none(host):
    host.run("true")
    result = host.call("sh", "-c", f"trap '' XFSZ; ulimit -f 0; exec {WSFS} run touch made")
    assert result.returncode == 125 and "write a journal" in result.stderr
    assert journals(host) == [] and not (host.project / "made").exists()


def test_a_store_of_format_1_stays_readable(host):
    """Stores outlive releases, so these bytes never change. A field past the known ones is ignored."""
    state = host.home / ".local/share/wsfs/state"
    state.mkdir(mode=0o700, parents=True)
    (state / "workspaces/old/runs").mkdir(parents=True)
    (state / "format").write_text("wsfs store 1\n")
    (state / "workspaces/old/record").write_text("[workspace]\nproject=/a%20b\nlink=/l\nversion=1\n")
    records = [
        "B|1|1700000000",
        "A|make",
        "N|/a b/target",
        "c|100644|0|/a b/new\\tline|||1700000000000001|5|10|1|later",
        "c|100644|0|/a b/link|/a b/old||1700000000000002|5|11|2",
        "w|100644|0|/a b/link|||1700000000000003|5|11|2",
        "d|100644|0|/a b/link|||1700000000000004|5|11|2",
        "m|100755|100644|/a b/tool|||1700000000000005|5|12|1",
        "r|40755|0|/a b/to|/a b/from||1700000000000006|5|13|2",
        "x|100644|120777|/a b/x|/a b/y||1700000000000007|5|14|1",
        "R|1700000001|2|rename|/a b/p|ro p|option|why|--rw ./p|/a b/q",
        "G|refusals",
        "E|3|1700000002",
    ]
    (state / "workspaces/old/runs/00000007").write_text("".join(f"\x1e{record}\n" for record in records).replace("|", "\t"))
    assert report(host, "review", "-w", "old") == {
        "version": 1,
        "workspace": "old",
        "held": [],
        "project": "/a b",
        "runs": [{"run": 7, "command": ["make"], "started": 1700000000, "running": False, "status": 3}],
        "incomplete": [],
        "native": ["target"],
        "git_files": 0,
        "bytecode": 0,
        **dict.fromkeys(("pushes", "commits", "refs", "lines", "private_home"), []),
        "changes": [
            {"change": "created", "path": r"new\x09line", "type": "file"},
            {"change": "changed", "path": "old", "type": "file"},
            {"change": "renamed", "path": "to", "type": "directory", "from": "from", "changed": False},
            {"change": "changed", "path": "tool", "type": "file", "runs_outside": "executable"},
            {"change": "renamed", "path": "x", "type": "file", "from": "y", "changed": True},
            {"change": "renamed", "path": "y", "type": "symlink", "from": "x", "changed": True},
        ],
    }
    log = report(host, "log", "-w", "old")
    refusal = {"run": 7, "time": 1700000001, "count": 2, "operation": "rename", "path": "/a b/p", "from": "/a b/q"}
    assert log["refusals"] == [{**refusal, "rule": "ro p", "origin": "option", "detail": "why", "remedy": "--rw ./p"}]
    assert len(log["incomplete"]) == 1


def test_history_is_found_for_a_projects_only_named_workspace(host):
    checked(host.wsfs("create", "one"))
    host.run("touch made", "-w", "one")
    assert changes(host) == {"made": "created"}
    checked(host.wsfs("create", "two"))
    assert "it has several" in host.wsfs("review").stderr
