"""What the completions offer from a workspace's history and refs."""

import pytest

from harness import Host, need_program

BASH = """. /usr/share/bash-completion/bash_completion; . {prefix}/share/bash-completion/completions/wsfs
    COMP_LINE='{line}' COMP_POINT=${{#COMP_LINE}} COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
    _wsfs; printf '%s\\n' "${{COMPREPLY[@]}}" """
FISH = "source {prefix}/share/fish/vendor_completions.d/wsfs.fish; complete -C '{line}'"


@pytest.mark.parametrize("shell, script", [("bash", BASH), ("fish", FISH)], ids=["bash", "fish"])
def test_steps_and_refs_are_offered_and_never_run(prefix, shell, script):
    need_program(shell)
    host = Host()
    host.env["PATH"] = f"{prefix}/bin:{host.env['PATH']}"
    lines = {
        "wsfs checkp": "checkpoint",
        "wsfs undo -w task --to la": "label",
        "wsfs accept REA": "README",
        "wsfs new other --from ma": "main",
    }
    try:
        host.sh("mkdir -p ~/.local/share/fish/generated_completions")
        host.sh("wsfs new task; wsfs checkpoint -w task label; git branch 'x$(touch${IFS}ran)'")
        for line, word in lines.items():
            assert word in host.call(shell, "-c", script.format(prefix=prefix, line=line)).stdout.split(), line
        assert not (host.project / "ran").exists()
    finally:
        host.close()
