"""`wsfs check` from inside a sandbox, declared checks and suggestions."""

import json

from checking import REPLAYED, Check
from harness import checked, refused


def test_a_run_uses_the_hosts_records_also_under_a_profile(host):
    host.sh("mkdir sub; echo one >sub/input")
    box = host.start("--profile", "claude", "--allow-host", "a.invalid", "--check", "true")
    on_host = Check(host, ["cat", "input"], cwd=host.project / "sub")
    assert box.sh("cd sub; wsfs check cat input 2>/tmp/err; cat /tmp/err") == "one\n"
    assert box.sh("cd sub; wsfs check cat input").startswith(REPLAYED)

    box.sh("echo two >sub/input")
    box.fails("wsfs check -C sub --status cat input", f"STALE: {host.project}/sub/input")
    on_host.record()
    assert box.sh(f"cd {host.project}/sub; wsfs check cat input").startswith(REPLAYED)
    assert box.attempt("wsfs check sh -c 'echo a; echo b >&2; echo c; exit 7'").returncode == 7
    assert box.attempt("wsfs check sh -c 'echo a; echo b >&2; echo c; exit 7'").stdout.endswith("\na\nb\nc\n")
    box.fails("cd /tmp; wsfs check true", "not in the workspace")

    box.sh("wsfs check touch made")
    assert box.stop() == 0
    assert "made" in checked(host.wsfs("review")).stdout


def test_the_host_trusts_no_record_that_a_run_made(host):
    """What is in a check's home is no input, so a run can make any test pass there."""
    host.run("wsfs check sh -c 'touch ~/forged'; wsfs check sh -c 'test -e ~/forged'")
    assert Check(host, "test -e ~/forged").run().returncode == 1


def test_a_check_from_inside_gets_no_more_than_its_run(host):
    host.sh("echo secret >.env; mkdir -p ~/data early .claude; echo private >~/data/file")
    Check(host, "cat .env ~/data/file", "--ro", "~/data").record()
    env = {"TOKEN": "the-token", "PATH": f"{host.project}/early:{host.env['PATH']}"}
    box = host.start("--hide", ".env", "--ro", "./README", "--ro", "~/later", "--profile", "claude", env=env)
    host.sh("mkdir ~/later ~/.rustup; echo private >~/later/file; echo private >~/.rustup/file")
    host.sh("mkdir -p ~/.config/wsfs; echo 'ro ~/data' >~/.config/wsfs/policy")

    output = box.attempt(f"""
        wsfs check --status --json sh -c 'cat .env ~/data/file' || true
        wsfs check sh -c 'cat .env ~/data/file' || true
        wsfs check --env TOKEN --env 'TOK*' sh -c 'env; cat ~/later/file ~/.rustup/file; echo x >README' || true
        wsfs check sh -c 'echo x >.claude/settings.json; echo x >early/sh; echo x >.git/HEAD; /.wsfs.d/bin/wsfs log' || true
        wsfs check --trial sh -c 'cat .env ~/data/file /proc/1/environ; env; touch ~/escaped {host.tmp}/escaped' || true
    """).stdout
    assert '"UNVERIFIED"' in output and "in this sandbox" in output
    assert not any(word in output for word in ("secret", "private", "the-token", "wsfs: refused")), output
    assert host.sh(f"git status --short; ls early .claude; ls ~ {host.tmp} | grep escaped || true") == "?? .env\n.claude:\n\nearly:\n"
    for option in ("--ro ~/data", "--net host", "--policy /dev/null", "--no-guard path", "--ro '${TOKEN}'"):
        box.fails(f"wsfs check {option} true", "the rules are those of its run")
    assert box.sh("MINE=1 wsfs check --env MINE printenv MINE") == "1\n"
    assert "SAME" in box.sh("wsfs check --trial cat README")


def test_a_check_from_inside_has_its_runs_guards_and_not_the_hosts_home(host):
    host.sh("mkdir sub bin ~/dotfiles; touch ~/dotfiles/git; git config --global include.path ~/dotfiles/git")
    Check(host, "echo secret >~/cache").record()
    box = host.start("--rw", "~/dotfiles", env={"PATH": f"bin:{host.env['PATH']}"})
    for path in ("../bin/git", "~/dotfiles/git"):
        box.fails(f"cd sub; wsfs check sh -c 'echo x >{path}'", "Read-only")
    box.fails("wsfs check sh -c 'touch ~/planted; cat ~/cache'", "No such file")
    box.sh("wsfs check sh -c 'test -e ~/planted'")
    Check(host, "test ! -e ~/planted").record()


def test_a_checks_state_does_not_tell_whether_a_hidden_directory_exists(host):
    box = host.start()
    script = f"""PATH=$PWD/link:$PATH; ln -sfn /absent link; wsfs check --force true
        ln -sfn ~/secret/{"../" * 20}usr/bin link; wsfs check --status true || true"""
    without = box.sh(script)
    (host.home / "secret").mkdir()
    assert box.sh(script) == without


def test_declared_checks_are_listed_and_go_through_wsfs_check(host):
    rules = host.home / "rules"
    rules.write_text("check cat README\ncheck sh -c 'wc -l <README'  # counts\ncheck cat README\n")
    box = host.start("--policy", rules, "--profile", "codex")
    usual = "bash -c 'cat README | tr a-z A-Z; cat README README; command -v wc; bash -c \"command -v cat\"'"
    assert box.sh(usual) == "HELLO\nhello\nhello\n/usr/bin/wc\n/usr/bin/cat\n"
    assert box.sh(f"{usual} 2>&1 >/dev/null").count(REPLAYED) == 1
    assert box.sh("cd /tmp; echo elsewhere >README; bash -c 'cat README'") == "elsewhere\n"
    assert box.sh("git worktree add -q made; cd made; bash -c 'cat README; cat README'") == "hello\nhello\n"
    box.fails("cd made; wsfs check true", "a worktree made inside")

    Check(host, ["cat", "README"], "--policy", rules).record()
    for report in (box.sh("wsfs check --list --json"), host.wsfs("check", "--list", "--json", "--policy", rules).stdout):
        assert [(each["command"], each["state"]) for each in json.loads(report)["checks"]] == [
            ("cat README", "CURRENT"), ("sh -c 'wc -l <README'", "UNVERIFIED")], report
    assert box.sh("echo >README; wsfs check --list").startswith(f"cat README: STALE: {host.project}/README")
    refused(host.wsfs("check", "--list", "--check", "a && b"), "one rule for each command")
    refused(host.wsfs("check", "--list", "true"), "takes no command")


def test_suggestions_come_from_the_projects_files_and_nothing_runs(host):
    scripts = {"lint": "eslint .", "lint:fix": "eslint . --fix", "types": "touch ran", "verify": "tsc --noEmit",
               "check-format": "prettier --write .", "test": "jest", "lint; touch ran": "x", "lint\n": "x"}
    files = {
        "package.json": "\ufeff" + json.dumps({"scripts": scripts}),
        "pnpm-lock.yaml": "",
        "pyproject.toml": "[tool.ruff.lint]\r\n[[tool.mypy.overrides]]\r\n[tool.typos]\r\n# [tool.pyright]\r\n",
        "Makefile": "$(shell touch ran)\nlint := no\ncheck: all\ntypecheck: a\n\ttouch ran\nlint-fix:\n",
        "justfile": "lint *args:\n  touch ran\ncheck file:\n  x\ntypes := 'x'\n",
    }
    for name, text in files.items():
        (host.project / name).write_text(text)
    lines = checked(host.wsfs("check", "--suggest")).stdout
    expected = ["pnpm run lint", "pnpm run types", "pnpm run verify", "mypy .", "ruff check", "make typecheck", "just lint"]
    (host.home / "rules").write_text(lines)
    listed = json.loads(checked(host.wsfs("check", "--list", "--json", "--policy", host.home / "rules")).stdout)
    assert [each["command"] for each in listed["checks"]] == expected
    inside = json.loads(host.run("wsfs check --suggest --json", "--hide", "justfile"))
    assert [each["command"] for each in inside["checks"]] == expected[:-1]
    assert not (host.project / "ran").exists()
