"""Git's settings on both sides: what wsfs adds, and what it must work under."""

import re

import pytest

from harness import checked, need_program


def test_wsfs_works_where_bare_repositories_must_be_named(host):
    host.sh("git clone -q --bare . ../bare.git; git config --global safe.bareRepository explicit")
    for name, where in (("one", host.project), ("two", host.home / "bare.git")):
        checked(host.wsfs("new", name, cwd=where))
        assert host.run("git branch --show-current", "-w", name) == f"{name}\n"
        checked(host.wsfs("rm", name))
    assert host.sh("git branch --list one; git --git-dir ../bare.git branch --list two") == ""


def test_git_survives_a_filter_for_secret_variables(host):
    """As Codex applies to the commands that it runs."""
    script = "unset $(env | cut -d= -f1 | grep -iE 'key|secret|token'); git config gc.reflogExpire"
    assert host.run(script) == "never\n"


def test_objects_are_synced_whatever_the_method(host):
    need_program("strace")
    host.sh("git config core.fsync loose-object; git config core.fsyncMethod batch; echo 1 >a; echo 2 >b; echo 3 >c")
    calls = host.run("strace -fy -e trace=fsync,sync_file_range git add a b c 2>&1")
    assert len(re.findall(r"fsync\(\d+<.*/tmp_obj_", calls)) == 3, calls


TOKEN = "s3cr3t-0123456789abcdefghij"
SECRETS = {
    "remote.origin.url": f"https://me:{TOKEN}@h.invalid/r",
    "remote.fork.url": f"https://{TOKEN}@h.invalid/f",
    "http.https://h.invalid/.extraHeader": f"Authorization: Bearer {TOKEN}",
    "http.proxy": f"me:{TOKEN}@proxy.invalid:80",
    "sendemail.smtpPass": TOKEN,
    "github.token": TOKEN,
    f"url.https://x:{TOKEN}@g.invalid/.insteadOf": "g:",
    "credential.helper": f"!f() {{ echo password={TOKEN}; }}; f",
}


def put_secrets(host, file):
    for key, value in SECRETS.items():
        checked(host.call("git", "config", "-f", str(file), key, value))


@pytest.mark.parametrize("where", ["repository", "user", "amended-user", "include", "users-include", "nested", "linked"])
def test_secrets_in_a_config_stay_outside(host, where):
    host.sh("""git config include.path ../extra; git config --global include.path '~/extra'
        git init -q nested; git worktree add -q ../linked""")
    if where == "amended-user":
        host.sh("git config --global init.templateDir /nowhere")
    file = {"user": host.home / ".gitconfig", "amended-user": host.home / ".gitconfig", "include": host.project / "extra",
            "users-include": host.home / "extra", "nested": host.project / "nested/.git/config"}.get(where, host.project / ".git/config")
    put_secrets(host, file)
    cwd = {"nested": host.project / "nested", "linked": host.home / "linked"}.get(where, host.project)
    run = {"cwd": host.home / "linked" if where == "linked" else host.project}
    script = f"cd {cwd}; git config --list; cat {file}; git config remote.origin.url"
    shown = host.run(script, **run)
    assert TOKEN not in shown and shown.endswith("\nhttps://h.invalid/r\n") and "url.https://g.invalid/.insteadof=g:" in shown
    assert host.run(script, "--no-guard", "git-secrets", **run).count(TOKEN) == 2 * len(SECRETS) + 1


@pytest.mark.parametrize("options", [[], ["--no-guard", "git-config"]])
def test_secrets_stay_on_the_host_when_a_run_rewrites_the_config(host, options):
    config = host.project / ".git/config"
    put_secrets(host, config)
    before = config.read_text()
    host.run("git config branch.main.rebase true; git config branch.gone.rebase true; git config --remove-section branch.gone", *options)
    assert config.read_text() == before + '[branch "main"]\n\trebase = true\n'
    assert "Discarded" not in host.wsfs("discard", "--all").stdout


def test_a_granted_user_config_keeps_its_secrets(host):
    put_secrets(host, host.home / ".gitconfig")
    host.run("git config --global a.b c", "--rw", "~/.gitconfig", "--no-guard", "git-config")
    assert host.sh("git config a.b") == "c\n" and host.sh("cat ~/.gitconfig").count(TOKEN) == len(SECRETS)


def test_a_run_sees_its_own_secrets_and_no_others(host):
    put_secrets(host, host.project / ".git/config")
    host.run("git clone -q . copy; git config github.token mine; git config alias.x y; git remote set-url fork https://me:mine@h.invalid/f")
    host.run("git init -q fresh; git -C fresh remote add origin https://me:mine@h.invalid/n")
    host.sh(f"git config sendemail.smtpPass {TOKEN}-new")
    shown = host.run("cat .git/config fresh/.git/config")
    assert TOKEN not in shown and shown.count("mine") == 3
    assert "mine" not in host.run("git config --unset github.token; git remote remove fork; cat .git/config")
    checked(host.wsfs("accept", "--all"))
    assert host.sh("git config remote.origin.url; git config alias.x") == SECRETS["remote.origin.url"] + "\ny\n"


@pytest.mark.parametrize("way", ["mv nested/.git/config x; cat x", "ln nested/.git/config x; cat x", "cat <>nested/.git/config",
                                 "mv nested .git/hooks/n; cat .git/hooks/n/.git/config", "chmod +x nested/.git/config; cat nested/.git/config",
                                 "mv nested moved; cat moved/.git/config", "mv nested/.git/config nested/.git/other; cat nested/.git/other"])
def test_no_other_way_to_a_config_shows_its_secrets(host, way):
    host.sh("git init -q nested")
    put_secrets(host, host.project / "nested/.git/config")
    assert TOKEN not in host.attempt(way).stdout


@pytest.mark.parametrize("kind", ["plain", "version-4", "threads", "linked", "sha256", "nested"])
def test_a_hidden_tracked_file_counts_as_unchanged(host, kind):
    if kind in ("sha256", "nested"):
        host.sh(f"git init -q --object-format={'sha256' if kind == 'sha256' else 'sha1'} inner; git -C inner commit -q --allow-empty -m first")
    if kind == "linked":
        host.sh("git worktree add -q ../linked")
    top = {"linked": host.home / "linked", "sha256": host.project / "inner", "nested": host.project / "inner"}.get(kind, host.project)
    setting = {"version-4": "git update-index --index-version 4", "threads": "git config index.threads 2"}.get(kind, ":")
    host.sh(f"""{setting}; mkdir sub; echo 1 | tee .env sub/.env own.key work; git add .; git commit -qm files
        echo local >.env; git update-index --skip-worktree own.key""", cwd=top)
    script = f"""cd {top}; git status --short; echo 2 >work; git stash -q; git stash pop -q; git commit -qam two
        echo 3 >work; git add -A; git commit -qm three; git reset -q --hard HEAD^; git status --short; git fsck --no-dangling; ls -A sub"""
    result = host.attempt(script, "--hide", ".env", "--hide", "*.key", cwd=host.project if kind == "nested" else top)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert host.sh("git ls-files -v | grep -v README; git status --short; git fsck --no-dangling; cat .env; git show --name-only --format=", cwd=top).split("\n") == [
        "H .env", "S own.key", "H sub/.env", "H work", " M .env", "local", "work", ""]
