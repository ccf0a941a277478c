"""The real agents, in a closed network that has only a stand-in for their API. `./dev test --agents` installs them."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import closed_network
from harness import WSFS, checked
from model_api import DONE, ModelApi
from netkit import pass_on
from plan_support import link_of, plan_of, write

PROGRAMS = os.environ.get("WSFS_TEST_AGENTS", "")
pytestmark = [pytest.mark.agents, pytest.mark.skipif(not PROGRAMS, reason="run ./dev test --agents")]

machine = closed_network.machine_fixture

TOKEN = "the-hosts-login"
COMMIT = "git add task.txt && git commit -qm task"
MCP_SERVER = """
require("readline").createInterface({input: process.stdin}).on("line", line => {
    const {id, method, params} = JSON.parse(line);
    const result = method == "initialize"
        ? {protocolVersion: params.protocolVersion, capabilities: {tools: {}}, serverInfo: {name: "one", version: "1"}}
        : {tools: [{name: "greet", inputSchema: {type: "object"}}]};
    if (id !== undefined)
        console.log(JSON.stringify({jsonrpc: "2.0", id, result}));
});
"""


@dataclass
class Agent:
    command: str
    files: dict  # in the host's home; @URL@ stands for the stand-in's
    calls: list  # FILE stands for the file to write
    instructions: str
    env: dict = field(default_factory=dict)


AGENTS = {
    "claude": Agent(
        "claude -p go --allowedTools Bash,Write",
        {".claude/.credentials.json": {"claudeAiOauth": {"accessToken": TOKEN, "refreshToken": "r", "expiresAt": 2**42,
                                                         "scopes": ["user:inference"]}},
         ".claude.json": {"hasCompletedOnboarding": True}},
        [("Write", {"file_path": "FILE", "content": "written\n"}), ("Bash", {"command": COMMIT})],
        ".claude/CLAUDE.md",
        {"ANTHROPIC_BASE_URL": "@URL@", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}),
    "codex": Agent(
        "codex exec -p mine go",
        {".codex/auth.json": {"OPENAI_API_KEY": TOKEN},
         ".codex/config.toml": '[model_providers.p]\nname = "p"\nbase_url = "@URL@/v1"\nrequires_openai_auth = true\n',
         ".codex/mine.config.toml": 'model = "m"\nmodel_provider = "p"\nsandbox_mode = "danger-full-access"\n'},
        [("exec_command", {"cmd": "apply_patch <<'E'\n*** Begin Patch\n*** Add File: task.txt\n+written\n*** End Patch\nE"}),
         ("exec_command", {"cmd": COMMIT})],
        ".codex/AGENTS.md"),
    "gemini": Agent(
        "gemini --yolo --skip-trust -m gemini-2.5-flash -p go",
        {".gemini/.env": f"GEMINI_API_KEY={TOKEN}\n",
         ".gemini/settings.json": {"security": {"auth": {"selectedType": "gemini-api-key"}},
                                   "privacy": {"usageStatisticsEnabled": False}}},
        [("write_file", {"file_path": "FILE", "content": "written\n"}), ("run_shell_command", {"command": COMMIT})],
        ".gemini/GEMINI.md",
        {"GOOGLE_GEMINI_BASE_URL": "@URL@"}),
    "opencode": Agent(
        "opencode run go",
        {".local/share/opencode/auth.json": {"p": {"type": "api", "key": TOKEN}},
         ".config/opencode/opencode.json": {"model": "p/m", "provider": {"p": {
             "npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "@URL@/v1"}, "models": {"m": {}}}}}},
        [("write", {"filePath": "FILE", "content": "written\n"}), ("bash", {"command": COMMIT, "description": "commit"})],
        ".config/opencode/AGENTS.md",
        {"OPENCODE_DISABLE_MODELS_FETCH": "1"}),
    "copilot": Agent(
        "copilot --allow-all-tools -p go",
        {".copilot/settings.json": {"model": "m"}},
        [("create", {"path": "FILE", "file_text": "written\n"}), ("bash", {"command": COMMIT, "description": "commit"})],
        ".copilot/copilot-instructions.md",
        {"COPILOT_OFFLINE": "true", "COPILOT_PROVIDER_BASE_URL": "@URL@/v1", "COPILOT_PROVIDER_API_KEY": TOKEN,
         "COPILOT_MODEL": "m"}),
    "pi": Agent(
        "pi -p go",
        {".pi/agent/auth.json": {"p": {"type": "api_key", "key": TOKEN}},
         ".pi/agent/settings.json": {"defaultProvider": "p", "defaultModel": "m"},
         ".pi/agent/models.json": {"providers": {"p": {"baseUrl": "@URL@/v1", "api": "openai-completions",
                                                       "models": [{"id": "m"}]}}}},
        [("write", {"path": "FILE", "content": "written\n"}), ("bash", {"command": COMMIT})],
        ".pi/agent/AGENTS.md",
        {"PI_OFFLINE": "1"}),
}


@pytest.fixture
def api(machine):
    server = ModelApi()
    machine.serve(lambda peer: pass_on(peer, server.server_port), port=server.server_port)
    yield server
    server.close()


def start(machine, *argv):
    """The only way to start an agent: they are on no other PATH, and it checks where they would run."""
    host = machine.host
    machine.assert_no_way_out()
    network = checked(host.call(*machine.under(), "readlink", "/proc/self/ns/net")).stdout.strip()
    assert network == os.readlink(f"/proc/{machine.process.pid}/ns/net")
    assert Path(host.env["HOME"]).is_relative_to(host.tmp)
    return host.call(*machine.under(), *argv, env={"PATH": f"{host.home}/bin:{PROGRAMS}:{host.env['PATH']}"})


def set_up(host, api, name):
    """Installs the agent as a user has it, and returns the words of its run."""
    agent = AGENTS[name]
    grants = [f"--ro={Path(directory).parent}" for directory in PROGRAMS.split(":")]
    for path, content in agent.files.items():
        write(host.home / path, (content if isinstance(content, str) else json.dumps(content)).replace("@URL@", api.url), 0o600)
    write(host.home / agent.instructions, "The user's own instructions.\n")
    host.env.update({variable: value.replace("@URL@", api.url) for variable, value in agent.env.items()})
    api.calls = json.loads(json.dumps(agent.calls).replace("FILE", f"{link_of(host)}/task.txt"))
    return [WSFS, "run", *grants, "--", *agent.command.split()]


def assert_task_done(host, api, result):
    assert DONE in checked(result).stdout, result.stderr
    assert host.call("git", "show", "HEAD:task.txt").stdout == "written\n", re.findall(r'tool_result.{0,600}', api.requests[-1][2])


@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_edits_and_commits_with_the_users_login_and_settings(host, machine, api, name):
    assert_task_done(host, api, start(machine, *set_up(host, api, name)))
    assert any(TOKEN in head and "The user's own instructions" in body for _, head, body in api.requests)
    assert host.sh("git status --short") == ""
    assert json.loads(checked(host.wsfs("log", "--json")).stdout)["refusals"] == []

    history = checked(host.wsfs("history")).stdout
    assert re.search(rf"^ +1\.\d+ .*{re.escape(COMMIT)}.*refs/heads/main", history, re.M), history


def test_claude_with_its_own_sandbox_a_plugin_and_a_server(host, machine, api):
    run = set_up(host, api, "claude")
    claude = host.home / ".claude"
    market = claude / "plugins/marketplaces/m"
    plugin = claude / "plugins/cache/m/p/1"
    hook = {"type": "command", "command": 'touch "$CLAUDE_PLUGIN_DATA/x" && echo the plugin spoke'}
    server = write(host.home / "servers/one/server.js", "require('./tools.js')")
    write(server.with_name("tools.js"), MCP_SERVER)
    for path, content in {
        server.with_name("package.json"): {},
        host.home / ".claude.json": {"mcpServers": {"one": {"command": "node", "args": [str(server)]}}},
        claude / "settings.json": {"sandbox": {"enabled": True, "allowUnsandboxedCommands": False, "failIfUnavailable": True},
                                   "enabledPlugins": {"p@m": True}},
        market / ".claude-plugin/marketplace.json": {"name": "m", "owner": {"name": "o"},
                                                     "plugins": [{"name": "p", "source": {"source": "github", "repo": "o/p"}}]},
        plugin / ".claude-plugin/plugin.json": {"name": "p", "version": "1"},
        plugin / "hooks/hooks.json": {"hooks": {"SessionStart": [{"hooks": [hook]}]}},
        claude / "plugins/known_marketplaces.json": {"m": {
            "source": {"source": "github", "repo": "o/m"}, "installLocation": str(market), "lastUpdated": "2026-01-01T00:00:00Z"}},
        claude / "plugins/installed_plugins.json": {"version": 2, "plugins": {"p@m": [
            {"scope": "user", "installPath": str(plugin), "version": "1"}]}},
    }.items():
        write(path, json.dumps(content))
    api.calls.append(["Bash", {"command": "echo its sandbox is $SANDBOX_RUNTIME"}])
    assert_task_done(host, api, start(machine, *run))
    for words in ("the plugin spoke", "mcp__one__greet", "its sandbox is 1"):
        assert words in api.requests[-1][2]
    assert host.sh("git status --short") == ""


def test_claude_renews_its_login_under_the_hosts_lock(host, machine, api):
    run = set_up(host, api, "claude")
    login = host.home / ".claude/.credentials.json"
    login.write_text(login.read_text().replace(str(2**42), "1"))
    trace = start(machine, *run[:run.index("--")], "--profile", "claude", "--", "strace", "-fqq", "-e", "mkdir,mkdirat",
                  *AGENTS["claude"].command.split()).stderr
    locks = set(re.findall(r'"([^"]*/\.claude/[^/"]*\.lock)"', trace))
    assert f"{login.parent}/.oauth_refresh.lock" in locks
    assert all(path["rule"].startswith("lock ") for path in plan_of(host, "--profile", "claude", *locks)["paths"])


def test_codex_on_the_host_takes_wsfs_for_bubblewrap(host, machine, api):
    set_up(host, api, "codex")
    (host.home / "bin").mkdir()
    (host.home / "bin/bwrap").symlink_to(WSFS)
    # Codex takes no bwrap from where its commands can write, as in /tmp.
    settings = ["-c", 'sandbox_mode="workspace-write"', "-c", "sandbox_workspace_write.exclude_slash_tmp=true"]
    script = "cat /.wsfs; git status --short; echo changed >README"
    result = start(machine, "codex", "sandbox", *settings, "--", "sh", "-ec", script)
    assert checked(result).stdout == plan_of(host)["workspace"] + "\n"
    checked(host.wsfs("undo"))
    assert host.sh("cat README") == "hello\n"


def test_git_survives_codexs_filter_on_variables(host, machine, api):
    run = set_up(host, api, "codex")
    with open(host.home / ".codex/config.toml", "a") as config:
        config.write("[shell_environment_policy]\nignore_default_excludes = false\n")
    host.sh("git worktree add -q ../sibling")
    api.calls.append(["exec_command", {"cmd": 'echo "[$SOME_KEY] $(git config gc.reflogExpire)" >seen'}])
    assert_task_done(host, api, start(machine, *run[:2], "--env=SOME_KEY=x", *run[2:]))
    assert host.sh("cat seen") == "[] never\n"


def test_codex_has_its_installed_plugins(host, machine, api):
    run = set_up(host, api, "codex")
    plugin = host.home / ".codex/plugins/cache/mine/hello/1.0.0"
    write(plugin / ".codex-plugin/plugin.json", '{"name": "hello", "version": "1.0.0"}')
    write(plugin / "skills/greet/SKILL.md", "---\nname: greet\ndescription: A skill from a plugin.\n---\n")
    with open(host.home / ".codex/config.toml", "a") as config:
        config.write('[plugins."hello@mine"]\nenabled = true\n')
    assert_task_done(host, api, start(machine, *run))
    assert any("skills/greet/SKILL.md" in body for _, _, body in api.requests)


def test_codex_with_its_own_sandbox_in_a_project_without_its_directory(host, machine, api):
    run = set_up(host, api, "codex")
    config = host.home / ".codex/mine.config.toml"
    config.write_text(config.read_text().replace("danger-full-access", "workspace-write"))
    # Its own sandbox keeps .git read-only.
    api.calls[1] = ["exec_command", {"cmd": "cp task.txt copy.txt"}]
    assert DONE in checked(start(machine, *run)).stdout
    assert host.sh("cat copy.txt; ls -A") == "written\n.git\nREADME\ncopy.txt\ntask.txt\n"
