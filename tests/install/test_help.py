"""The man pages and the completions agree with --help."""

import re
import shlex

import pytest

from harness import Host, checked, eventually, need_program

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
    found = {name: re.findall(r"^  (?:-., )?(--[a-z-]+)", host.sh(f"wsfs {name} --help"), re.M) for name in subcommands}
    assert "--hide" in found["run"] and "--trace" in found["mount"] and "checkpoint" in found
    return found


def man_page(host, path):
    need_program("mandoc")
    checked(host.call("mandoc", "-Tlint", "-Wwarning", path))
    return re.sub(".\b", "", checked(host.call("mandoc", "-Tascii", "-Owidth=1000", path)).stdout)


def test_the_man_page_has_every_subcommand_and_option_and_no_other(host, prefix, options):
    page = man_page(host, prefix / "share/man/man1/wsfs.1")
    assert re.findall(r"^ {7}([a-z]+)\b", page.split("SUBCOMMANDS")[1].split("OPTIONS")[0], re.M) == list(options)
    assert set(re.findall(r"--[a-z][a-z-]*", page)) == {"--version"}.union(*options.values())


def test_the_rules_page_has_every_verb(host, prefix, options):
    verbs = man_page(host, prefix / "share/man/man5/wsfs-rules.5").split("Verbs")[1].split("EXAMPLES")[0]
    settings = {"--links", "--worktree-dir"}
    others = {"--help", "--directory", "--workspace", "--policy", "--profile", "--json"}
    assert {f"--{verb}" for verb in re.findall(r"^ {7}([a-z-]+)", verbs, re.M)} - settings == set(options["run"]) - others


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
