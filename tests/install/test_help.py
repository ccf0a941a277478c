"""The reference, the man pages and the completions agree with --help."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import Host, checked, eventually, need_program

TOP = Path(__file__).resolve().parents[2]

# Each shell's command line, and what makes it find the installed completion.
SHELLS = {
    "bash": ("bash --norc", "XDG_DATA_DIRS={share}; . /usr/share/bash-completion/bash_completion"),
    "zsh": ("zsh -f", "fpath+=({share}/zsh/site-functions); autoload compinit; compinit -uD; unsetopt automenu"),
    "fish": (
        "fish --private",
        "set -p fish_complete_path {share}/fish/vendor_completions.d; set fish_autosuggestion_enabled 0",
    ),
}


@pytest.fixture(scope="module")
def host(prefix):
    machine = Host()
    machine.env["PATH"] = f"{prefix}/bin:{machine.env['PATH']}"
    # Without this directory, fish starts to read every man page in the background.
    machine.sh("mkdir -p ~/.local/share/fish/generated_completions ~/.config/wsfs/profiles")
    machine.sh("wsfs create alpha; mkdir subdirectory; touch ~/.config/wsfs/profiles/personal")
    yield machine
    machine.close()


@pytest.fixture(scope="module")
def options(host):
    """The long options of each subcommand."""
    subcommands = re.findall(r"^  ([a-z]+) +[A-Z][a-z]", host.sh("wsfs --help"), re.M)
    found = {name: re.findall(r"^  (?:-., |    )(--[a-z-]+)", host.sh(f"wsfs {name} --help"), re.M) for name in subcommands}
    assert "--hide" in found["run"] and "--trace" in found["mount"] and "checkpoint" in found
    return found


def man_page(host, path):
    need_program("mandoc")
    checked(host.call("mandoc", "-Tlint", "-Werror", path))
    return re.sub(".\b", "", checked(host.call("mandoc", "-Tascii", "-Owidth=1000", path)).stdout)


def test_the_committed_reference_is_current(prefix, tmp_path):
    page = shutil.copy(TOP / "docs/reference.md", tmp_path)
    subprocess.run([TOP / "packaging/make-reference", prefix / "bin/wsfs", page], check=True)
    remedy = "run packaging/make-reference BUILD_DIR/launcher/wsfs docs/reference.md"
    assert Path(page).read_text() == (TOP / "docs/reference.md").read_text(), remedy


def test_the_man_pages_have_every_subcommand_option_and_rule(host, prefix, options):
    page = man_page(host, prefix / "share/man/man1/wsfs.1")
    assert re.findall(r"^ {3}([a-z]+)$", page, re.M) == list(options)
    assert {name.lstrip("-") for names in options.values() for name in names} <= set(re.findall(r"\w[\w-]*", page))
    assert "hide" in man_page(host, prefix / "share/man/man5/wsfs-rules.5")


def test_help_lists_the_rules_that_a_subcommand_honours(options, host):
    assert "--setup" in options["new"] and "--setup" not in options["run"]
    assert "--net" in options["check"] and "--net" not in options["mount"] and "--sign" not in options["check"]
    assert "--seed" not in options["run"] and "\n  seed " in host.sh("wsfs help rules")
    assert host.sh("wsfs help run") == host.sh("wsfs run -w nobody -h")


@pytest.fixture(scope="module", params=SHELLS)
def offers(request, host, prefix):
    """offers(line, *words) types the line and Tab in a real shell, and waits for those words."""
    need_program(request.param)
    need_program("tmux")
    command, setup = SHELLS[request.param]

    def tmux(*arguments):
        return checked(host.call("tmux", "-S", host.runtime / request.param, "-f", "/dev/null", *arguments)).stdout

    def wait_for(words):
        def missing():
            return set(words) - set(re.findall(r"[\w-]+", tmux("capture-pane", "-p")))

        try:
            eventually(lambda: not missing())
        except AssertionError:
            pytest.fail(f"{missing()} not in:\n{tmux('capture-pane', '-p').strip()}")

    def run(line):
        tmux("send-keys", "C-u", f"{line}; clear; expr 1000 + 234", "Enter")
        wait_for(["1234"])

    def offers(line, *words):
        tmux("send-keys", "C-u", "clear", "Enter")
        eventually(lambda: len(tmux("capture-pane", "-p").strip().splitlines()) == 1)
        tmux("send-keys", line, *["Tab"] * (3 if request.param == "bash" and len(words) > 1 else 1))
        wait_for(words)

    tmux("new-session", "-d", "-x", "200", "-y", "60", command)
    run(setup.format(share=shlex.quote(str(prefix / "share"))))
    yield offers
    tmux("kill-server")


def test_every_subcommand_and_option_is_completed(offers, options):
    offers("wsfs ", *options)
    for subcommand, names in options.items():
        offers(f"wsfs {subcommand} --", *names)


@pytest.mark.parametrize(
    "line, word",
    [
        ("wsfs run -w al", "alpha"),
        ("wsfs review --workspace=al", "alpha"),
        ("wsfs archive al", "alpha"),
        ("wsfs rm al", "alpha"),
        ("wsfs review al", "alpha"),
        ("wsfs help checkp", "checkpoint"),
        ("wsfs run --policy=REA", "README"),
        ("wsfs run --profile cod", "codex"),
        ("wsfs enter -w alpha sha256su", "sha256sum"),
        ("wsfs new task --from ma", "main"),
        ("wsfs new task -- sha256su", "sha256sum"),
        ("wsfs enter al", "alpha"),
        ("wsfs run -C sub", "subdirectory"),
        ("wsfs run --hide REA", "README"),
        ("wsfs run --net no", "none"),
        ("wsfs run --no-guard git-h", "git-hooks"),
        ("wsfs run --profile pers", "personal"),
        ("wsfs run --env XDG_RUNTIME_D", "XDG_RUNTIME_DIR"),
        ("wsfs explain REA", "README"),
        ("wsfs mount -f sub", "subdirectory"),
        ("wsfs run --nested sha256su", "sha256sum"),
        ("wsfs run --net=none -- sha256su", "sha256sum"),
        ("wsfs enter alpha sha256su", "sha256sum"),
        ("wsfs check --ro README ls --recurs", "--recursive"),
    ],
)
def test_values_and_commands_are_completed(offers, line, word):
    offers(line, word)
