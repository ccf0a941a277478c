"""The agent profiles, with a shell standing in for the agent."""

import json
import os
import shlex
import shutil

import pytest

from harness import WSFS, checked, need_program
from plan_support import plan_of, write

LOGINS = {"claude": ".claude/.credentials.json", "codex": ".codex/auth.json"}
MORE_LOGINS = {"gemini": ".gemini/oauth_creds.json", "opencode": ".local/share/opencode/auth.json", "pi": ".pi/agent/auth.json"}
PROFILES = ["claude", "codex", "copilot", "gemini", "opencode", "pi"]
USER_SETTINGS = {"claude": ".claude/settings.json", "codex": ".codex/rules/default.rules", "copilot": ".copilot/mcp-config.json",
                 "gemini": ".gemini/settings.json", "opencode": ".config/opencode/opencode.json", "pi": ".pi/agent/mcp.json"}
PROJECT_SETTINGS = """
    .mcp.json a/.mcp.json .agents/skills/s/run .claude/settings.json a/.claude/settings.local.json .claude/hooks/h
    .claude/workflows/w.js .claude/scheduled_tasks.json .claude/launch.json .codex/config.toml .gemini/settings.json
    .gemini/.env .env .opencode/plugins/p.js opencode.json tui.json a/tui.jsonc .github/hooks/h.json .github/copilot/settings.json .pi/extensions/e.ts
    .cursor/hooks.json .cursor/mcp.json .vscode/tasks.json .zed/tasks.json
""".split()


def as_agent(host, name, script, *options, **more):
    program = write(host.home / ".local/bin" / name, '#!/bin/sh\nexec sh -ec "$1"\n', 0o755)
    env = {"PATH": f"{program.parent}:{host.env['PATH']}", **more.pop("env", {})}
    return checked(host.wsfs("run", *options, name, script, env=env, **more)).stdout


@pytest.mark.parametrize("options", [[], ["--ro", "~"]])
@pytest.mark.parametrize("name", LOGINS | MORE_LOGINS)
def test_login_is_shared_and_state_is_private(host, name, options):
    login = write(host.home / (LOGINS | MORE_LOGINS)[name], "old\n", 0o600)
    write(login.with_name("history.jsonl"), "the host's\n")
    script = f"""
        cat {login}; echo new >{login}.tmp.1.2; mv {login}.tmp.1.2 {login}; cd {login.parent}
        test ! -e history.jsonl; mkdir sessions; echo own >state.tmp; mv state.tmp history.jsonl
    """
    assert as_agent(host, name, script, *options) == "old\n"
    assert login.read_text() == "new\n"
    assert sorted(os.listdir(login.parent)) == sorted([login.name, "history.jsonl"])
    assert as_agent(host, name, f"cat {login.parent}/history.jsonl", *options) == "own\n"


@pytest.mark.parametrize("name", LOGINS)
def test_only_the_profile_shows_the_login(host, name):
    login = write(host.home / LOGINS[name], "token\n")
    script = f"cat {login} 2>/dev/null || :"
    assert host.run(script) == as_agent(host, name, script, "--profile", "none") == ""
    assert host.run(script, "--profile", name) == "token\n"


@pytest.mark.parametrize("name", PROFILES)
def test_every_agents_settings_change_inside_and_not_on_the_host(host, name):
    own = write(host.home / USER_SETTINGS[name], "kept\n")
    paths = " ".join([str(own), *PROJECT_SETTINGS])
    as_agent(host, name, f"for f in {paths}; do mkdir -p $(dirname $f); echo $f >$f; done")
    assert as_agent(host, name, f"cat {paths}").split() == paths.split()
    assert own.read_text() == "kept\n"
    assert host.sh("git status --short --ignored") == ""


def test_the_list_of_settings_can_be_named_and_lifted(host):
    script = "mkdir -p .claude/worktrees/w .github/workflows; touch .mcp.json .claude/settings.json .claude/worktrees/w/f .github/workflows/ci"
    host.run(script, "--include", "agent-settings", "--rw", ".claude/settings.json")
    assert host.sh("git ls-files -o").split() == [".claude/settings.json", ".claude/worktrees/w/f", ".github/workflows/ci"]
    host.sh(f"{WSFS} create plain")
    host.run(script, "-w", "plain")
    assert (host.project / ".mcp.json").exists()


def test_symlinked_settings(host):
    write(host.home / LOGINS["claude"])
    (host.home / ".claude/settings.json").symlink_to(write(host.home / "dotfiles/claude.json", "{}\n"))
    assert as_agent(host, "claude", "cat ~/.claude/settings.json") == "{}\n"


def test_symlinked_agent_directory(host):
    login = write(host.home / "dotfiles/codex/auth.json")
    write(login.with_name("config.toml"), "model = 'a'\n")
    (host.home / ".codex").symlink_to("dotfiles/codex")
    script = "cd ~/.codex; echo new >auth.json.tmp; mv auth.json.tmp auth.json; cat config.toml"
    assert as_agent(host, "codex", script) == "model = 'a'\n"
    assert login.read_text() == "new\n"


def test_claude_starts_with_the_account_but_not_the_history(host):
    account = {"oauthAccount": {"emailAddress": "a@example.invalid"}, "hasCompletedOnboarding": True}
    text = json.dumps({**account, "projects": {"/other": {}}})
    state = write(host.home / ".claude.json", text)
    script = "cd; cat .claude.json; echo {} >.claude.json.tmp; mv .claude.json.tmp .claude.json"
    assert json.loads(as_agent(host, "claude", script)) == account
    assert as_agent(host, "claude", "cat ~/.claude.json") == "{}\n"
    assert state.read_text() == text


def test_codex_settings_are_a_copy_that_follows_the_host(host):
    config = write(host.home / ".codex/config.toml", "one\n")
    as_agent(host, "codex", "echo trusted >>~/.codex/config.toml")
    assert as_agent(host, "codex", "cat ~/.codex/config.toml") == "one\ntrusted\n"
    assert config.read_text() == "one\n"
    host.sh(f"echo two >{config}; touch -d '1 minute' {config}")
    assert as_agent(host, "codex", "cat ~/.codex/config.toml") == "two\n"


def test_copy_follows_no_symlink_in_the_private_home(host):
    write(host.home / ".codex/config.toml")
    (host.home / "elsewhere").mkdir()
    host.run("ln -s ~/elsewhere ~/.codex")
    as_agent(host, "codex", "true")
    assert os.listdir(host.home / "elsewhere") == []


def test_copy_is_made_in_a_home_that_a_run_has_closed(host):
    write(host.home / ".codex/config.toml", "model\n")
    host.run("mkdir ~/.codex; chmod 500 ~/.codex ~")
    assert as_agent(host, "codex", "cat ~/.codex/config.toml") == "model\n"


@pytest.mark.parametrize("grant", ["--ro", "--rw"])
def test_a_grant_of_the_home_leaves_the_copy_in_place(host, grant):
    state = write(host.home / ".claude.json", '{"theme": "dark", "projects": {}}')
    assert json.loads(as_agent(host, "claude", "cat ~/.claude.json; echo {} >~/.claude.json", grant, "~")) == {"theme": "dark"}
    assert "projects" in state.read_text()


@pytest.mark.parametrize("grant, words", [("--ro", "cannot save"), ("--rw", "the host's agent starts")])
def test_grant_that_displaces_the_copy_is_warned_of(host, grant, words):
    write(host.home / ".claude.json", "{}")
    (warning,) = plan_of(host, "--profile", "claude", grant, "~/.claude.json")["warnings"]
    assert ".claude.json" in warning and words in warning


def test_a_grant_of_the_home_shows_no_login_or_history(host):
    secrets = [*(LOGINS | MORE_LOGINS).values(), *""".claude.json .copilot/config.json .gemini/.env .gemini/gemini-credentials.json
        .codex/config.toml moved/auth.json .bash_history .zsh_history .local/share/fish/fish_history .config/mozilla/firefox/p/key4.db
        snap/firefox/common/.mozilla/key4.db .var/app/org.mozilla.firefox/key4.db .npmrc .config/pip/pip.conf""".split()]
    for name in [*secrets, "notes"]:
        write(host.home / name, "token")
    script = f"cd; grep -ls token notes {' '.join(secrets)} || :; ls -lA >/dev/null"
    assert host.run(script, "--ro", "~", env={"PI_CODING_AGENT_DIR": f"{host.home}/moved"}) == "notes\n"


def test_variables_and_hosts(host):
    env = {"ANTHROPIC_API_KEY": "a", "OPENAI_API_KEY": "o"}
    more = dict.fromkeys(["DO_NOT_TRACK", "MCP_TIMEOUT", "API_TIMEOUT_MS", "AWS_BEARER_TOKEN_BEDROCK"], "1")
    assert more.items() <= plan_of(host, "--profile", "claude", env=more)["environment"].items()
    script = "echo $ANTHROPIC_API_KEY-$OPENAI_API_KEY"
    assert [as_agent(host, name, script, env=env) for name in LOGINS] == ["a-\n", "-o\n"]
    assert plan_of(host, "--profile", "claude")["network"]["mode"] == "public"
    plan = plan_of(host, "--profile", "codex", "--net", "profile", env=env)
    assert "api.openai.com:443" in plan["network"]["hosts"]


def test_copy_follows_no_symlink_that_a_run_could_have_made(host):
    write(host.home / "diary", "private\n")
    (host.home / ".codex").mkdir()
    (host.home / ".codex/config.toml").symlink_to(write(host.project / "codex.toml", "model\n"))
    script = "cat ~/.codex/config.toml; rm ~/.codex/config.toml; ln -sf ~/diary codex.toml"
    assert as_agent(host, "codex", script) == "model\n"
    for options in ([], ["--ro", "."]):
        as_agent(host, "codex", "test ! -e ~/.codex/config.toml", *options)


@pytest.mark.parametrize("hidden", ["~/.codex", "~/.codex/config.toml", "~/dotfiles"])
def test_hidden_settings_are_not_copied(host, hidden):
    (host.home / ".codex").mkdir()
    (host.home / ".codex/config.toml").symlink_to(write(host.home / "dotfiles/codex.toml", "token\n"))
    as_agent(host, "codex", "test ! -e ~/.codex/config.toml", "--hide", hidden)
    assert as_agent(host, "codex", "cat ~/.codex/config.toml") == "token\n"


def test_claudes_locks_exclude_the_host_and_other_workspaces(host):
    write(host.home / LOGINS["claude"])
    lock = host.home / ".claude/.oauth_refresh.lock"
    host.sh(f"{WSFS} create other")
    first, second = host.start("--profile", "claude"), host.start("--profile", "claude", "-w", "other")
    first.sh(f"mkdir {lock}; touch {lock}; echo 1 >{lock}.owner")
    assert lock.is_dir() and lock.with_suffix(".lock.owner").read_text() == "1\n"
    second.fails(f"mkdir {lock}", "File exists")
    first.sh(f"rm {lock}.owner; rmdir {lock}")
    lock.mkdir()
    second.sh(f"! mkdir {lock}; rmdir {lock}; mkdir {lock}")
    second.sh(f"! touch {lock}/file; rmdir {lock}; ! ln -s /etc {lock}; touch {lock}.other")
    assert os.listdir(lock.parent) == [".credentials.json"]


def test_a_lock_without_a_login_is_private(host):
    (host.home / ".claude").mkdir()
    as_agent(host, "claude", "mkdir -p ~/.claude/.oauth_refresh.lock")
    assert os.listdir(host.home / ".claude") == []


@pytest.mark.parametrize("name, variable, login, copy", [
    ("claude", "CLAUDE_CONFIG_DIR", ".credentials.json", ".claude.json"),
    ("codex", "CODEX_HOME", "auth.json", "work.config.toml"),
    ("gemini", "GEMINI_CLI_HOME", ".gemini/oauth_creds.json", ".gemini/trustedFolders.json"),
    ("pi", "PI_CODING_AGENT_DIR", "auth.json", "settings.json"),
])
def test_a_variable_moves_the_agents_directory(host, name, variable, login, copy):
    script = f"cd ${variable}; grep -o dark {copy}; echo new >{login}; echo inside >{copy}"
    for moved in (host.home / "work/agent", host.tmp / "agent"):
        write(moved / login, "old\n")
        write(moved / copy, '{"theme": "dark"}')
    moved = host.home / "work/agent"
    assert as_agent(host, name, script, env={variable: str(moved)}) == "dark\n"
    assert (moved / login).read_text() == "new\n" and "dark" in (moved / copy).read_text()
    (warning,) = plan_of(host, "--profile", name, env={variable: str(host.tmp / "agent")})["warnings"]
    assert "outside the home" in warning


def test_copilots_login_is_a_copy_even_under_a_grant_of_the_home(host):
    config = write(host.home / ".copilot/config.json", "// managed\n{}\n")
    script = "cd ~/.copilot; cat config.json; echo inside >config.json; mkdir logs"
    assert as_agent(host, "copilot", script, "--ro", "~") == config.read_text() == "// managed\n{}\n"


def test_claude_finds_its_editor_and_plugins_and_keeps_their_data(host):
    for name in ("ide/1234.lock", "plugins/cache/p/hook", "plugins/installed_plugins.json"):
        write(host.home / ".claude" / name, "x")
    script = """cd ~/.claude; cat ide/1234.lock; cd plugins; cat cache/p/hook installed_plugins.json
        mkdir data store; ! touch cache/p/hook ../ide/1234.lock"""
    assert as_agent(host, "claude", script) == "xxx"
    assert not (host.home / ".claude/plugins/data").exists()


def test_the_programs_that_settings_start_are_there_and_their_data_is_not(host):
    shown = ["servers/js/dist/index.js", "servers/js/package.json", "servers/js/node_modules/m/index.js",
             "servers/py/.venv/pyvenv.cfg", "servers/py/.venv/bin/serve", "go/two words", "scripts/status.sh", ".claude/tools/a.js"]
    absent = [".claude/package.json", ".claude/projects/other", "servers/js/.env.local", "servers/js/.npmrc", "servers/py/.venv/pip.conf",
              "servers/js/.env", "notes/diary", "scripts/other.sh", "scripts/token", ".ssh/x.sh", "theirs/serve.sh"]
    for name in shown + absent:
        write(host.home / name, "", 0o755 if name.endswith(("serve", "words")) else 0o644)
    servers = {
        "js": {"command": "node", "args": [f"{host.home}/servers/js/dist/index.js", f"{host.home}/notes", 1, None]},
        "own": {"command": "node ~/.claude/tools/a.js"},
        "py": {"command": [f"{host.home}/servers/py/.venv/bin/serve"]},
        "go": {"command": f"{host.home}/go/two words", "args": ["~/.ssh/x.sh", "~/scripts/../theirs/serve.sh"]},
    }
    others = {"/other": {"mcpServers": {"x": {"command": "~/theirs/serve.sh"}}}}
    write(host.home / ".claude.json", json.dumps({"mcpServers": servers, "projects": others}))
    write(host.home / ".claude/settings.json", '{"statusLine": {"command": "sh \\"$HOME/scripts/status.sh\\" ~/scripts/token"}}')
    script = f"cd; for f in {shlex.join(shown + absent)}; do test ! -e \"$f\" || echo $f; done"
    assert as_agent(host, "claude", script).splitlines() == shown

    # Settings that a run can write grant nothing.
    write(host.project / "mcp.json", '{"command": "~/theirs/serve.sh"}')
    assert host.run(script, "--programs", host.project / "mcp.json") == ""
    assert host.run(script, "--programs", shutil.copy(host.project / "mcp.json", host.tmp)) == "theirs/serve.sh\n"


def test_an_agents_own_sandbox_can_cover_the_alternates_that_it_may_not_make(host):
    need_program("bwrap")
    path = ".git/objects/info/alternates"
    script = f"""bwrap --dev-bind / / --ro-bind /dev/null "$PWD/{path}" git commit -q --allow-empty -m inner
        git clone -q . copy; git gc -q; git fsck; ! echo /etc >{path}"""
    host.run(script, "--profile", "claude")
    assert not (host.project / path).exists()
    host.run(f"test ! -e {path}")
