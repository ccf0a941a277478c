"""A task from start to merge: new, list and rm."""

import json
import os
import stat

import pytest

from git_helpers import need_git
from harness import WSFS, checked, refused
from plan_support import write


def new(host, *arguments, **more):
    return checked(host.wsfs("new", *arguments, **more)).stdout


def listing(host):
    return {row["name"]: row for row in json.loads(checked(host.wsfs("list", "--json")).stdout)["workspaces"]}


def tree(host, name):
    return host.home / "project.worktrees" / name


def state(host):
    """All that a task adds to the machine."""
    return host.sh(
        "git for-each-ref --format='%(refname)'; find .git/worktrees 2>/dev/null || :\n"
        "find ~/*.worktrees ~/tasks ~/wsfs-links/* ~/.local/share/wsfs/links/* ~/.local/share/wsfs/state/*/* 2>/dev/null || :"
    )


def test_three_tasks_at_once(host):
    before = state(host)
    names = ["fix-login", "fix-cart", "docs"]
    work = 'echo $WSFS_WORKSPACE >$WSFS_WORKSPACE; git add .; git commit -qm work; touch draft; echo; read -r _; rm draft'
    agents = [host.spawn(WSFS, "new", name, "--", "sh", "-ec", work) for name in names]
    for agent in agents:
        assert agent.stdout.readline() == "\n", agent.stderr.read()

    rows = listing(host)
    for name in names:
        row = rows[name]
        assert (row["state"], row["branch"], row["project"]) == ("running", name, str(tree(host, name)))
        assert (row["ahead"], row["uncommitted"]) == (1, 1) and row["size"] > 0
        refused(host.wsfs("rm", "--force", name), "running")
    assert host.sh(f"{WSFS} list | awk '$1 == \"docs\" {{print $2, $5, $7, $8}}'") == "running docs 1 1\n"

    for name, agent in zip(names, agents):
        assert agent.communicate("\n")[1] == "" and agent.returncode == 0
        assert name in checked(host.wsfs("review", "-w", name)).stdout.split("\n", 1)[1]
        refused(host.wsfs("rm", name), "1 unmerged commit")
        host.sh(f"git merge -q --no-edit {name}")
        assert checked(host.wsfs("rm", name)).stderr == ""
    assert host.sh("cat fix-login fix-cart docs; git fsck --no-dangling").split() == names
    assert state(host) == before
    assert new(host, "docs") == f"{host.home}/wsfs-links/docs\n"


def test_where_a_task_starts(host):
    host.sh("git branch old; git commit -q --allow-empty -m second; git clone -q --bare . ../shop.git")
    subject = "--", "git", "log", "-1", "--format=%s"
    assert new(host, "old", *subject) == "first\n"
    assert new(host, "inner", *subject, cwd=tree(host, "old")) == "first\n" and tree(host, "inner").is_dir()
    assert new(host, "from", "--from", "main", *subject, cwd=tree(host, "old")) == "second\n"
    assert new(host, "bare", *subject, cwd=host.home / "shop.git") == "second\n"
    assert new(host, "next", "-C", host.home / "shop.worktrees/bare", *subject) == "second\n"
    write(host.home / ".config/wsfs/policy", "worktree-dir ~/tasks")
    assert json.loads(new(host, "moved", "--json"))["project"] == f"{host.home}/tasks/moved"
    assert host.wsfs("new", "fails", "--", "sh", "-c", "exit 7").returncode == 7

    for name in listing(host):
        checked(host.wsfs("rm", name))
    assert host.sh("git branch --format='%(refname:short)'; git -C ../shop.git worktree list | wc -l") == "main\nold\n1\n"


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["a", "--from", "nowhere"], "names no commit"),
        (["main", "--from", "HEAD"], "leave out --from"),
        (["main"], "project"),
        (["a.lock"], "not a valid branch name"),
        (["../a"], "workspace name"),
        (["a", "--policy", "absent"], "absent"),
        (["a", "--hide", "."], "hides the workspace"),
        (["a", "--copy", "/etc/passwd"], "pattern"),
        (["a", "-C", "/usr/share"], "no git repository"),
        (["taken"], "something is there"),
        (["a", "--json", "--", "true"], "--json"),
        ([], "NAME is missing"),
    ],
)
def test_a_start_that_fails_leaves_nothing(host, arguments, words):
    write(host.home / "wsfs-links/taken")
    before = state(host)
    refused(host.wsfs("new", *arguments), words)
    assert state(host) == before


def test_copy_brings_untracked_files_but_no_hidden_one(host):
    for path in (".env", ".env.secret", "api/.env", "config/local.yml", "api/config/local.yml", "keys/a", "other"):
        write(host.project / path, path, 0o600)
    (host.project / ".env.link").symlink_to(write(host.home / "outside", "outside"))
    write(host.home / ".config/wsfs/policy", "copy .env*\ncopy keys/\nhide .env.secret\nhide ~/project/keys")
    new(host, "a", "--copy", "./config/*.yml")
    top = tree(host, "a")
    assert host.sh("git ls-files -o", cwd=top).split() == [".env", ".env.link", "api/.env", "config/local.yml"]
    assert (top / ".env").read_text() == ".env" and stat.S_IMODE((top / ".env").stat().st_mode) == 0o600
    assert (top / ".env.link").is_symlink()

    assert listing(host)["a"]["uncommitted"] == 0
    write(top / "api/.env", "edited")
    refused(host.wsfs("rm", "a"), "1 uncommitted file (api/.env)")


SUBMODULE = "git -c protocol.file.allow=always submodule -q add ~/project sub; git commit -qm sub; git branch kept"


@pytest.mark.parametrize(
    "work, words",
    [
        ("echo more >>README; touch a b c d", "5 uncommitted files (README, a, b, ...)"),
        ("git switch -q --detach; git commit -q --allow-empty -m lost", "1 unmerged commit (on a detached HEAD)"),
        ("git commit -q --allow-empty -m lost; git worktree remove .", "1 unmerged commit (a)"),
        ("git worktree lock .", "locked"),
        ("echo in >>~/project/.git/info/exclude; git worktree add -q in; touch in/draft", "(in/draft)"),
        (f"{SUBMODULE}; touch sub/draft", "(sub/draft)"),
        (f"{SUBMODULE}; cd sub; git commit -q --allow-empty -m lost; git switch -q --detach HEAD~", "unpushed commit (sub)"),
        ("echo damaged >$(git rev-parse --git-path index)", "cannot be checked"),
    ],
)
def test_rm_names_what_would_be_lost(host, work, words):
    new(host, "a")
    host.sh(work, cwd=tree(host, "a"))
    refused(host.wsfs("rm", "a"), words, "--force")
    assert listing(host)["a"]["state"] != "archived"
    checked(host.wsfs("rm", "--force", "a"))
    assert listing(host) == {} and not tree(host, "a").exists()
    assert host.sh("git branch --list a; git worktree list | wc -l") == "1\n"


def test_held_changes_are_listed_and_not_lost(host):
    checked(host.wsfs("create", "plain"))
    new(host, "a")
    for name in ("plain", "a"):
        assert listing(host)[name]["held"] == 0
        host.run("git config alias.x y", "-w", name)
        assert listing(host)[name]["held"] == 1
        refused(host.wsfs("rm", name), "1 held change (", ".git/config)", "--force")
    checked(host.wsfs("discard", "-w", "a", "--all"))
    checked(host.wsfs("rm", "a"))
    checked(host.wsfs("rm", "--force", "plain"))


def test_a_task_stays_one_whatever_a_run_deletes(host):
    new(host, "a", "--", "sh", "-c", "rm -f $(git rev-parse --git-dir)/wsfs-*; true")
    checked(host.wsfs("rm", "a"))
    assert not tree(host, "a").exists()


def test_rm_deletes_only_what_new_made(host):
    checked(host.wsfs("create", "plain"))
    host.run("touch ~/note made")
    checked(host.wsfs("rm", "plain"))
    assert (host.project / "made").exists() and listing(host) == {}

    new(host, "a")
    host.sh(f"git worktree remove {tree(host, 'a')}; git worktree add -q {tree(host, 'a')} a")
    assert "stays" in checked(host.wsfs("rm", "--force", "a")).stderr
    assert host.sh("git branch --show-current; cat README", cwd=tree(host, "a")) == "a\nhello\n"
    refused(host.wsfs("rm", "a"), "none of that name")


def test_rm_waits_for_another_workspace_in_the_worktree(host):
    new(host, "a")
    checked(host.wsfs("create", "-C", tree(host, "a"), "b"))
    box = host.start("-w", "b")
    refused(host.wsfs("rm", "--force", "a"), "workspace b is running")
    box.stop()
    checked(host.wsfs("rm", "a"))


def test_rm_follows_no_symlink_and_minds_no_mode_or_depth(host):
    kept = write(host.home / "precious/file", "kept", 0o444)
    mess = f"ln -s {kept.parent} dir; ln -s {kept} file; mkdir -p closed/in; chmod 0 closed/in closed; mkdir -p {'d/' * 250}"
    new(host, "a", "--", "sh", "-ec", f"{mess}; cd; {mess}")
    checked(host.wsfs("rm", "--force", "a"))
    assert kept.read_text() == "kept" and stat.S_IMODE(kept.parent.stat().st_mode) != 0o700
    assert not tree(host, "a").parent.exists()
    assert os.listdir(host.home / ".local/share/wsfs/state/workspaces") == []


def test_no_program_of_the_workspace_is_run(host):
    mark = host.home / "ran"
    write(host.project / "evil", f"#!/bin/sh\ntouch {mark}; cat", 0o755)
    write(host.project / ".gitattributes", "* filter=evil")
    for hook in ("post-checkout", "post-index-change", "reference-transaction"):
        write(host.project / "hooks" / hook, f"#!/bin/sh\ntouch {mark}", 0o755)
    host.sh("git add .; git commit -qm evil")
    host.sh("git config core.fsmonitor ./evil; git config filter.evil.clean ./evil; git config core.hooksPath hooks")
    new(host, "a", "--", "touch", "-d", "2001-01-01", "README")
    assert listing(host)["a"]["uncommitted"] == 0
    checked(host.wsfs("rm", "a"))
    assert not mark.exists()


def test_no_git_from_any_project_is_run(host):
    mark = host.home / "ran"
    new(host, "a")
    for top in (host.project, tree(host, "a")):
        write(top / "bin/git", f"#!/bin/sh\ntouch {mark}", 0o755)
    env = {"PATH": f"{tree(host, 'a')}/bin:{host.env['PATH']}"}
    new(host, "b", env=env)
    checked(host.wsfs("create", "main"))
    env["PATH"] = f"{host.project}/bin:{env['PATH']}"
    for command in (["list"], ["rm", "b"], ["rm", "--force", "a"]):
        checked(host.wsfs(*command, env=env))
    assert not mark.exists()


def test_no_hook_from_the_users_config_is_run(host):
    need_git(host, 2, 54)
    write(host.project / "check", f"#!/bin/sh\ntouch {host.home}/ran", 0o755)
    host.sh("git add .; git commit -qm check; git config --global hook.a.command ./check")
    host.sh("git config --global hook.a.event reference-transaction")
    new(host, "a")
    checked(host.wsfs("rm", "a"))
    assert not (host.home / "ran").exists()


def test_only_new_fetches_for_a_partial_clone(host):
    top, mark = host.home / "partial", host.home / "ran"
    host.sh(f"git config uploadpack.allowFilter true; git clone -qn --filter=tree:0 file://$PWD {top}")
    host.sh(f"git config remote.origin.uploadpack 'touch {mark}; git-upload-pack'", cwd=top)
    checked(host.wsfs("create", "main", cwd=top))
    listing(host)
    assert not mark.exists()
    assert new(host, "a", "--", "cat", "README", cwd=top) == "hello\n"


def test_the_size_follows_the_runs(host):
    new(host, "a")
    small = listing(host)["a"]["size"]
    host.run("head -c 1000000 /dev/urandom >~/big", "-w", "a")
    assert listing(host)["a"]["size"] > small + 900_000
