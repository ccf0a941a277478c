"""`wsfs explain`, and the order and protection of rule sources."""

import os

import pytest

from harness import checked
from plan_support import link_of, plan_of, write


def verdict(host, path, *options):
    (entry,) = plan_of(host, *options, path)["paths"]
    return entry["verdict"], entry["rule"], entry["origin"]


def test_path_names_verdict_rule_and_line(host):
    rules = write(host.home / "rules", "# secrets\nhide .env\n")
    result = checked(host.wsfs("explain", "--policy", rules, "src/.env"))
    assert result.stdout == f"{host.project}/src/.env: hidden\n  hide .env  ({rules}:2)\n"


def test_verdicts(host):
    write(host.tmp / "data/file")
    expected = {
        "README": "rw",
        "not/yet": "rw",
        ".git/hooks/pre-commit": "held",
        ".git/worktrees": "ro",
        ".git/config": "judged",
        ".git/index": "judged",
        "out/a.o": "native",
        "~/.cache/x": "private",
        "~/.gitconfig": "held",
        "/usr/bin/env": "ro",
        "/tmp/x": "fresh",
        "/srv/x": "hidden",
        f"{host.tmp}/data/file": "ro",
        f"{link_of(host)}/README": "rw",
    }
    paths = plan_of(host, "--native", "./out", "--ro", host.tmp / "data", *expected)["paths"]
    assert dict(zip(expected, (entry["verdict"] for entry in paths))) == expected


def test_verdicts_are_what_a_run_meets(host):
    options = ["--ro", "*.lock", "--hide", "secret*", "--rw", "./open.lock"]
    names = ["README", "a.lock", "open.lock", "secret.txt", ".git/hooks/x", ".git/description"]
    for name in names:
        write(host.project / name, "old")
    probe = 'if ! test -e "$f"; then echo hidden; elif (echo >>"$f") 2>/dev/null; then echo rw; else echo ro; fi'
    met = host.run(f"for f in {' '.join(names)}; do {probe}; done", *options).split()
    met = ["held" if verdict == "rw" and not (host.project / name).read_text().endswith("\n") else verdict for name, verdict in zip(names, met)]
    assert met == [entry["verdict"] for entry in plan_of(host, *options, *names)["paths"]]
    assert set(met) == {"rw", "ro", "hidden", "held"}


def test_later_sources_win(host):
    config = host.home / ".config/wsfs"
    write(config / "profiles/mine", "ro a\nro b\nro c\nro d\nro e\n")
    write(config / "policy", "hide b\nhide c\nhide d\nhide e\n")
    first, second = write(host.home / "1", "ro c\nro d\nro e\n"), write(host.home / "2", "hide d\nhide e\n")
    options = ["--rw", "e", "--policy", first, "--policy", second, "--profile", "mine"]
    origins = [verdict(host, name, *options)[2] for name in "abcde"]
    assert "mine" in origins[0]
    assert origins[1:] == [f"{config}/policy:1", f"{first}:1", f"{second}:1", "option"]


@pytest.mark.parametrize(
    "script",
    [
        "echo >>~/.config/wsfs/policy",
        "echo >>~/dotfiles/policy",
        "mkdir ~/.config/wsfs/profiles",
        "mv ~/.config ~/moved",
        "echo >>rules/extra",
        "mv rules moved",
        "ls ~/.local/share/wsfs/*/*/home",
    ],
)
def test_rule_files_and_state_are_out_of_reach(host, script):
    (host.home / ".config/wsfs").mkdir(parents=True)
    (host.home / ".config/wsfs/policy").symlink_to(write(host.home / "dotfiles/policy"))
    write(host.project / "rules/extra")
    host.run(f"touch ~/allowed; ! ({script})", "--rw", "~", "--policy", "rules/extra")


@pytest.mark.parametrize("name", [".config", ".local"])
def test_symlinks_to_config_and_store_are_frozen(host, name):
    (host.home / "elsewhere").mkdir()
    (host.home / name).symlink_to("elsewhere")
    assert host.attempt(f"rm ~/{name}", "--rw", "~").returncode == 1
    assert (host.home / name).is_symlink()


def test_whole_plan(host):
    options = ["--hide", ".env", "--env", "A=b", "--allow-host", "example.org", "--forward", "5432"]
    plan = plan_of(host, *options)
    assert (plan["version"], plan["project"], plan["environment"]["A"]) == (1, str(host.project), "b")
    assert plan["network"] == {"mode": "proxy", "hosts": ["example.org"], "forward": [5432], "publish": []}
    assert {"rule": "hide .env", "origin": "option", "reason": None} in plan["rules"]
    text = checked(host.wsfs("explain", *options)).stdout
    for line in (f"view    {plan['link']} = {host.project}", "hide .env  (option)", "A=b", "Network: proxy", "5432"):
        assert line in text


def test_plan_is_what_a_run_gets(host):
    plan = plan_of(host)
    environment = checked(host.wsfs("run", "env")).stdout.splitlines()
    assert dict(line.split("=", 1) for line in environment) == plan["environment"]
    mounted = set(host.run("cut -d' ' -f5 /proc/self/mountinfo").split())
    planned = {mount["target"] for mount in plan["mounts"] if mount["kind"] != "symlink"}
    assert planned <= mounted
    assert {path for path in mounted - planned if not path.startswith(tuple(planned))} == {"/"}


def test_explain_stores_nothing(host):
    before = host.sh("find .. | sort")
    plan_of(host, "--native", "./out", "--profile", "claude")
    assert host.sh("find .. | sort") == before and os.listdir(host.runtime) == []


def test_warns_of_tracked_files(host):
    host.sh("touch a.key b.key untracked.pem; git add *.key")
    options = ["--hide", "*.key", "--ro", "README", "--hide", "*.pem"]
    hidden, read_only = plan_of(host, *options)["warnings"]
    assert "hide *.key covers the tracked file a.key and 1 more" in hidden
    assert "ro README covers the tracked file README;" in read_only
    assert hidden in host.wsfs("explain", *options, "README").stderr


def test_git_is_not_taken_from_a_writable_directory(host):
    write(host.project / "bin/git", "#!/bin/sh\ntouch ran\n", 0o755)
    plan = plan_of(host, "--ro", "README", env={"PATH": f"{host.project}/bin:/usr/bin:/bin"})
    assert "tracked" in plan["warnings"][0] and not (host.project / "ran").exists()


def test_names_stay_text(host):
    assert plan_of(host, "a\x1b[2J\udcff")["paths"][0]["path"].endswith(r"/a\x1b[2J\xff")
    assert r"a\x1b[2J" in checked(host.wsfs("explain", "a\x1b[2J")).stdout
