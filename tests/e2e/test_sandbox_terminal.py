"""Job control on a real terminal, for `wsfs run` and `wsfs enter` alike."""

import pytest

from harness import TIMEOUT, WSFS, eventually
from sandbox_tools import Terminal, descendants, has_ended, state_of, status_of, workspace_name

ECHO = """sh -c 'echo re""ady; while read line; do echo "got $line"; done'"""
SLEEP = """sh -c 'echo re""ady; exec sleep 1000'"""


@pytest.fixture
def terminal(host):
    with Terminal(host) as made:
        yield made


@pytest.fixture(params=["run", "enter"])
def launch(request, host):
    """The words in front of a command."""
    return "$WSFS run --" if request.param == "run" else f"$WSFS enter {workspace_name(host.start())} --"


def test_the_terminal_has_a_name_and_a_size(terminal, launch):
    terminal.type(f"{launch} sh -c 'test -c $(tty) && stty size </dev/tty'\n")
    terminal.expect("24 80")
    assert terminal.status() == 0


def test_resize(terminal, launch):
    terminal.type(f"""{launch} sh -c 'trap "stty size; kill \\$!; exit" WINCH; sleep 1000 & echo re""ady; wait'\n""")
    terminal.expect("ready")
    terminal.resize(50, 132)
    terminal.expect("50 132")


def test_ctrl_c(terminal, launch):
    terminal.type(f"{launch} {SLEEP}\n")
    terminal.expect("ready")
    terminal.type("\x03")
    assert terminal.status() == 130


def test_ctrl_c_that_is_handled_leaves_the_view_working(terminal, launch):
    script = """trap "echo saved >note; cat note; exit 3" INT; echo re""ady; while :; do sleep 0.05; done"""
    terminal.type(f"{launch} sh -c '{script}'\n")
    terminal.expect("ready")
    terminal.type("\x03")
    terminal.expect("saved")
    assert terminal.status() == 3


def test_ctrl_z_and_fg(terminal, launch):
    terminal.type(f"{launch} {ECHO}\n")
    terminal.expect("ready")
    for word in ("one", "two"):
        terminal.type("\x1a")
        terminal.expect("Stopped")
        assert terminal.status() == 148
        terminal.type(f"fg\n{word}\n")
        terminal.expect(f"got {word}")
    terminal.type("\x04")
    assert terminal.status() == 0


def test_interactive_shell_has_job_control_and_leaves_quietly(terminal, launch):
    terminal.type(f"{launch} env PS1='in''side> ' sh -i\n")
    assert "job control" not in terminal.expect("inside> ")
    terminal.type(f"{SLEEP}\n")
    terminal.expect("ready")
    terminal.type("\x1a")
    terminal.expect("Stopped.*\\s+inside> ")
    terminal.type("kill %1; fg\n")
    terminal.expect("inside> ")
    terminal.type("exit 5\n")
    assert terminal.status() == 5


def test_hang_up(host, terminal, launch):
    script = """trap "echo gone >note; exit" HUP; echo re""ady; while :; do sleep 0.05; done"""
    terminal.type(f"{launch} sh -c '{script}'\n")
    terminal.expect("ready")
    terminal.hang_up()
    note = host.project / "note"
    eventually(lambda: note.exists() and note.read_text() == "gone\n")


def test_terminal_modes_are_as_before(terminal, launch):
    terminal.type(f'before=$(stty -g); {launch} true; test "$before" = "$(stty -g)"\n')
    assert terminal.status() == 0


def test_background_job_stops_for_input_until_fg(terminal, launch):
    terminal.type(f"{launch} {ECHO} &\n")
    terminal.expect("Stopped")
    terminal.type("fg\nlate\n")
    terminal.expect("got late")


def test_bg_lets_a_stopped_run_go_on(host, terminal):
    # The loop starts no program: a shell whose vfork child is stopped cannot stop.
    terminal.type("""$WSFS run -- sh -c 'echo re""ady; until [ -e go ]; do :; done; echo fin""ished'\n""")
    terminal.expect("ready")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    (host.project / "go").touch()
    terminal.type("bg\n")
    terminal.expect("finished")


def test_pipeline_shares_the_terminal(terminal):
    """The command asks for a password, and then a pager reads its keys."""
    pager = """sh -c 'read line; echo "paging $line"; read key </dev/tty; echo "key $key"'"""
    terminal.type(f"$WSFS run -- sh -c 'read line; echo $line; exec sleep 1000' | {pager}\nsecret\n")
    terminal.expect("paging secret")
    terminal.type("q\n")
    terminal.expect("key q")
    terminal.type("\x03")
    terminal.expect(terminal.PROMPT)


def test_ctrl_z_stops_a_pipeline(terminal):
    terminal.type(f"$WSFS run -- {SLEEP} | cat\n")
    terminal.expect("ready")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    states = {status_of(pid)["Name"]: state_of(pid) for pid in descendants(terminal.process.pid)}
    assert {name for name, state in states.items() if state != "T"} == {"view-server", "view-drain", "wsfs-init", "wsfs-proxy"}


@pytest.mark.parametrize("redirection", ["", "</dev/null"])
@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_script_gets_ctrl_c_too(terminal, launch, shell, redirection):
    terminal.type(f"""{shell} -c '"$@"; exit 7' sh {launch} {SLEEP} {redirection}\n""")
    terminal.expect("ready")
    terminal.type("\x03")
    assert terminal.status() == 130


def test_ctrl_c_ends_a_loop_at_the_prompt(terminal, launch):
    terminal.type(f"for _ in 1 2; do {launch} {SLEEP}; done\n")
    terminal.expect("ready")
    terminal.type("\x03")
    assert terminal.status() == 130


def test_script_gets_the_terminal_back(terminal):
    terminal.type("""sh -c '$WSFS run -- true; echo re""ady; read line; echo "got $line"'\n""")
    terminal.expect("ready")
    terminal.type("more\n")
    terminal.expect("got more")


def test_without_a_shell_ctrl_z_does_nothing_and_hang_up_ends_the_run(host):
    script = "echo ready; read line; echo got $line; exec sleep 1000"
    with Terminal(host, WSFS, "run", "--", "sh", "-c", script) as terminal:
        terminal.expect("ready")
        family = descendants(terminal.process.pid)[:3]
        terminal.type("\x1a")
        terminal.type("still\n")
        terminal.expect("got still")
    assert terminal.process.wait(TIMEOUT) == 129
    eventually(lambda: all(map(has_ended, family)))
