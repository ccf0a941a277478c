"""What the profiles give the real agents for one run: declared checks, and a step for each prompt."""

import json

import pytest

from checking import REPLAYED
from harness import checked
from model_api import DONE
from test_agents import AGENTS, api, machine, pytestmark, set_up, start

__all__ = ["api", "machine", "pytestmark"]

USUAL = "cksum README 2>&1 | tail -3"
FLAGS = {"copilot": ["--plugin-dir", "/.wsfs.d/files/copilot"], "pi": ["-e", "/.wsfs.d/files/pi/wsfs.js"]}
SETTINGS = "cd; find .claude .codex .gemini .config .copilot .pi -type f -exec cksum {} + 2>/dev/null || true"


@pytest.mark.parametrize("name", AGENTS)
def test_a_declared_check_is_replayed_for_the_agent(host, machine, api, name):
    run = set_up(host, api, name)
    tool, arguments = api.calls[-1]
    host.env["SHELL"] = "/bin/bash"
    # Codex takes the account's shell, which for the test's user is not bash.
    api.calls = [(tool, {"cmd": USUAL, "shell": "/bin/bash"} if name == "codex" else {**arguments, "command": USUAL})] * 2
    if name == "copilot":
        (host.home / ".copilot/settings.json").write_text('{"model": "m", "bashEnv": true}')
    settings = host.sh(SETTINGS)
    assert DONE in checked(start(machine, *run[:2], "--check", "cksum README", *run[2:], *FLAGS.get(name, []))).stdout
    assert REPLAYED in api.requests[-1][2]
    assert host.sh(SETTINGS) == settings
    checkpoints = json.loads(checked(host.wsfs("history", "--json")).stdout)["checkpoints"]
    assert len(checkpoints) == (name in ("claude", "opencode", *FLAGS))
