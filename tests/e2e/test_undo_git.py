"""Undo and git: refs by value, the index by its entries, and the other worktrees."""

import pytest

from git_helpers import need_git, repo
from harness import checked
from undo_support import report, state, steps, tree, troubles, undo

__all__ = ["repo"]

WORK = "echo work >>README; echo staged >staged; git add staged; echo notes >notes; echo secret >.env"
MISTAKES = [
    "rm -rf $C $TOP/.git 2>/dev/null || true",
    "git clean -qfdx; git reset -q --hard",
    "git checkout -qB sibling HEAD~ 2>/dev/null || true; git branch -qD old; git reset -q --hard HEAD~",
    "git stash -qu; git stash clear",
    "git rebase -q --autostash -x false HEAD~ >/dev/null 2>&1 || true",
    "git gc -q --prune=now; git tag -d v1; git branch -m old new",
]


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda script: script.split(";")[0][:16])
def test_one_undo_brings_the_workspace_back(repo, mistake):
    host = repo.host
    repo.sh(f"git commit -q --allow-empty -m second; git branch old; git tag -am one v1; echo s >s; git stash -qu; {WORK}")
    host.sh("git commit -q --allow-empty -m theirs; echo theirs >>README; git stash -q; echo more >>README", cwd=repo.sibling)
    before, sibling = state(host, repo.top), tree(repo.sibling)
    repo.run(mistake)
    host.sh("git fsck; git log -1 --format=%s | grep theirs; git stash list | grep sibling", cwd=repo.sibling)
    said = undo(host, cwd=repo.top)
    assert state(host, repo.top) == before and tree(repo.sibling) == sibling, said
    repo.sh("git fsck; git reflog old | grep Created")


@pytest.mark.old_formats
def test_the_directory_of_the_branches_gets_its_mode_back(host):
    before = state(host)
    host.run("git commit -q --allow-empty -m more; chmod a-w .git/refs/heads", "--no-guard", "git-objects", "--no-guard", "git-refs")
    undo(host)
    assert state(host) == before and host.sh("stat -c %A .git/refs/heads").startswith("drwx")


def test_a_migration_of_the_refs_loses_nothing(host):
    need_git(host, 2, 46)
    before = state(host)
    host.run("git refs migrate --ref-format=reftable || true; git branch new")
    undo(host)
    assert state(host) == before and host.sh("git fsck") == ""


@pytest.mark.parametrize("storage", ["loose", "packed", "reftable"])
def test_only_the_refs_that_the_run_moved_go_back(host, storage):
    if storage == "reftable":
        need_git(host, 2, 45)
        host.sh("rm -rf .git; git init -q --ref-format=reftable; git add .; git commit -qm first")
    pack = "git pack-refs --all" if storage != "loose" else "true"
    host.sh(f"git branch gone; git branch a/b; git branch shared; git branch taken; {pack}")
    box = host.start()
    box.sh(f"git commit -q --allow-empty -m run; git branch -qD gone a/b; git branch a; git branch -f shared; git branch -f taken; {pack}")
    host.sh(f"git branch theirs; git branch -f shared $(git commit-tree -m host -p HEAD HEAD^{{tree}}); git worktree add -q ../w taken; {pack}")
    box.sh("git checkout -qb new; echo >>README; git stash -q")
    box.stop()
    assert troubles(host) == {"refs/heads/shared": "kept", "refs/heads/taken": "failed"}
    refs = "git for-each-ref --format='%(HEAD)%(refname:short) %(subject)'"
    assert host.sh(refs).split("\n")[:-1] == [" a/b first", " gone first", "*main first", " shared host", " taken run", " theirs run"]
    assert host.sh("git reflog -2 --format=%s main") == "first\nrun\n"


@pytest.mark.old_formats
def test_an_odd_ref_does_not_make_undo_change_another(host):
    host.sh("git branch keep; echo >>README; git stash -q; git worktree add -q ../w")
    before, top = state(host), host.home / "w"
    script = f"""C={host.project}/.git; id=$(git rev-parse HEAD)
        put() {{ mkdir -p "${{1%/*}}"; echo "$2" >"$1.lock"; mv "$1.lock" "$1" || rm "$1.lock"; }}
        put "$C/refs/heads/x\ndelete refs/heads/keep" $id
        put "$C/refs/stash {host.sh('git rev-parse stash').strip()}" $id
        put $C/worktrees/w/refs/heads/keep $id
        put $C/packed-refs "$id main-worktree/HEAD"
        put $C/refs/heads/y "$id\ndelete refs/heads/keep"
        put $C/refs/heads/w junk"""
    host.run(script, "--protect-ref", "refs/heads/keep", cwd=top)
    host.wsfs("undo", cwd=top)
    host.sh("rm -f .git/packed-refs")
    assert state(host) == before
    host.wsfs("redo", cwd=top)
    assert host.sh("git branch --list keep") == "  keep\n"


@pytest.mark.old_formats
def test_a_locked_ref_or_index_is_left_and_named(host):
    before = state(host)
    host.run("echo >>README; git commit -qam more")
    host.sh("touch .git/index.lock .git/refs/heads/main.lock")
    assert troubles(host) == {".git/index": "failed", "refs/heads/main": "failed"}
    assert "`wsfs undo --step 1` tries again" in host.wsfs("undo", "--step", "1").stdout
    host.sh("rm .git/index.lock .git/refs/heads/main.lock")
    undo(host, "--step", "1")
    assert state(host) == before


def test_the_index_is_compared_by_its_entries(host):
    before = state(host)
    host.run("git rm -q --cached README")
    host.run("git status")
    assert len(steps(host)) == 1
    undo(host)
    assert state(host) == before
    host.run("echo >new; git add new")
    host.sh("touch -d 2001-01-01 README; git status")
    undo(host)
    assert state(host) == before
    host.run("echo >new; git add new")
    host.sh("echo >mine; git add mine")
    assert troubles(host) == {".git/index": "kept"}


def test_stash_entries_come_and_go_among_those_of_others(host):
    stash = "echo {0} >>README; git stash push -qm {0}"
    host.sh("git worktree add -q ../other")
    host.run("; ".join(map(stash.format, ("one", "two"))))
    host.run(stash.format("theirs"), cwd=host.home / "other")
    before = state(host)
    host.run(f"git stash drop -q stash@{{1}}; {stash.format('three')}")
    undo(host)
    assert state(host) == before and host.run("git stash list --format=%s") == "On main: two\nOn main: one\n"
    undo(host)
    assert host.sh("git stash list --format=%s") == "On other: theirs\n"


def test_other_repositories_come_back_and_go_whole(host):
    host.sh("git init -q --template= old; cd old; echo x >x; git add x; git commit -qm old")
    before = tree(host.project)
    host.run("rm -rf old; git init -q new; cd new; echo y >y; git add y; git commit -qm new")
    after = tree(host.project)
    undo(host)
    assert tree(host.project) == before
    checked(host.wsfs("redo"))
    assert tree(host.project) == after
    host.sh("cd new; git commit -q --allow-empty -m mine")
    assert "new/.git" in troubles(host)
    assert host.sh("git -C new fsck; git -C new log --format=%s") == "mine\nnew\n"


def test_commits_in_a_submodule_and_a_granted_repository_are_taken_back(host):
    host.sh("""git clone -q . ../lib; git -c protocol.file.allow=always submodule add -q ../lib lib; git commit -qm lib
        git -C lib branch old; git -C ../lib branch old""")
    tops = host.project / "lib", host.home / "lib"
    before = [state(host, top) for top in tops]
    work = "git checkout -qb a/new; echo >>README; git commit -qam work; git branch -f main; git branch -qD old; git tag t; git pack-refs"
    host.run(f"(cd lib; {work}); cd {tops[1]}; {work}", "--rw", "../lib")
    undo(host)
    assert [state(host, top) for top in tops] == before
    assert all("work" in host.sh("git fsck; git reflog", cwd=top) for top in tops)


def test_a_push_to_a_granted_bare_repository_is_taken_back_and_its_objects_stay(host):
    host.sh("git clone -q --bare . ../remote; git -C ../remote branch loose; git commit -q --allow-empty -m pushed")
    refs = "git -C ../remote for-each-ref"
    before = host.sh(refs)
    host.run("git push -q ../remote main main:loose main:new", "--rw", "../remote")
    assert "objects" not in undo(host) and host.sh(refs) == before
    host.sh("git -C ../remote cat-file -e $(git rev-parse HEAD)")


def test_a_worktree_removed_inside_comes_back(host):
    host.run("git worktree add -q one; echo work >one/notes", "--worktrees")
    before = state(host), host.sh("git worktree list; cat .git/worktrees/one/gitdir")
    host.run("git worktree remove -f one; git branch -qD one", "--worktrees")
    undo(host)
    assert (state(host), host.sh("git worktree list; cat .git/worktrees/one/gitdir")) == before
    assert host.sh("git -C one status -s") == "?? notes\n"


def test_a_first_submodule_goes(host):
    before = state(host)
    host.run("git -c protocol.file.allow=always submodule -q add $PWD/.git inner; git commit -qm inner")
    undo(host)
    assert state(host) == before and host.sh("ls -A .git/modules") == ""


def test_a_worktree_made_inside_goes(host):
    before = state(host)
    host.run("git worktree add -q trees/one", "--worktrees")
    undo(host)
    assert state(host) == before and host.sh("git worktree list").count("\n") == 1


def test_undo_and_diff_run_nothing_of_the_workspace(host):
    program = f"touch {host.home}/ran"
    host.sh(f"""mkdir bin; printf '#!/bin/sh\\n{program}\\n' >bin/git; chmod +x bin/git; cp bin/git .git/hooks/reference-transaction
        for key in diff.external diff.x.textconv core.pager core.fsmonitor; do git config $key '{program}'; done
        echo '* diff=x -diff' >.gitattributes""")
    host.run("echo more >>README; git branch new")
    host.env["PATH"] = f"{host.project}/bin:{host.env['PATH']}"
    assert "+more\n" in checked(host.wsfs("diff")).stdout
    checked(host.wsfs("review"))
    assert len(report(host, "undo")["changes"]) == 2 and not (host.home / "ran").exists()


@pytest.mark.parametrize("repository", [True, False])
def test_git_applies_the_diff(host, repository):
    host.sh(f"""{"true" if repository else "rm -rf .git"}; git config --global diff.noprefix true; mkdir -p d/e; seq 50 >d/e/moved
        for f in gone written appended mode same 'd/q"\tü' kind; do echo "$f" >"$f"; done; head -c 99 /dev/zero >binary; cp -a . ../copy""")
    host.run("""rm gone kind; echo new >written; echo more >>appended; chmod +x mode; echo same >same; mv d n; echo 51 >>n/e/moved
        ln -s written link; mkdir kind; echo >kind/f; head -c 99 /dev/urandom >>binary""")
    patch = checked(host.wsfs("diff")).stdout
    checked(host.call("git", "apply", input=patch, cwd=host.home / "copy"))
    assert tree(host.home / "copy") == tree(host.project) and "same" not in patch and "rename to n/e/moved" in patch
    assert checked(host.wsfs("diff", "--stat", "written")).stdout.split()[:3] == ["written", "|", "2"]
    assert {"path": "n/e/moved", "from": "d/e/moved", "added": 1, "removed": 0} in report(host, "diff")["files"]
    undo(host)
    assert checked(host.wsfs("diff")).stdout == ""


def test_diff_goes_on_past_a_file_that_git_refuses_and_prints_names_as_text(host):
    need_git(host, 2, 48)
    host.run(r"""ln -s x .gitmodules; echo more >>README; name=$(printf 'a\033[2J\377\302\233'); echo >"$name"; wsfs checkpoint "$name" """)
    shown = checked(host.wsfs("diff"))
    assert "+more\n" in shown.stdout and ".gitmodules is left out" in shown.stderr
    for text in (shown.stdout, *(checked(host.wsfs(command)).stdout for command in ("review", "history", "undo"))):
        assert "[2J" in text and text.replace("\n", "").isprintable()


def test_review_leads_with_the_work(host):
    host.sh("git branch old; git init -q --bare ../remote; git remote add origin ../remote")
    host.run("touch earlier")
    script = """git checkout -qb fix; seq 3 >Makefile; git add Makefile; git commit -qm 'Add a Makefile'; git branch -qD old
        git push -qu origin fix; mkdir -p __pycache__ ~/docs ~/.cache; touch __pycache__/m.pyc ~/docs/plan.md ~/.cache/x"""
    host.run(script, "--rw", "../remote")
    found = report(host, "review")
    assert [commit["subject"] for commit in found["commits"]] == ["Add a Makefile"]
    refs = {"refs/heads/fix": "created", "HEAD": "moved", "refs/heads/old": "deleted", "refs/remotes/origin/fix": "created"}
    assert {ref["ref"]: ref["change"] for ref in found["refs"]} == refs
    assert found["lines"] == [{"path": "Makefile", "added": 3, "removed": 0}] and found["private_home"] == ["~/docs/plan.md"]
    assert [row["path"] for row in found["changes"] if not row["path"].startswith("/")] == ["Makefile"]
    text = host.wsfs("review").stdout
    places = [text.index(part) for part in ("Add a Makefile", "refs/heads/old", "+3 -0", "Could run outside", "~/docs/plan.md")]
    assert places == sorted(places)

    host.run("git commit -q --allow-empty -m 'Only a commit'")
    assert "Only a commit" in host.wsfs("review").stdout
    undo(host)
    assert report(host, "review")["commits"] == found["commits"]


def test_review_notices_what_changes_the_meaning_of_a_later_git_command(host):
    host.sh("git commit -q --allow-empty -m second")
    host.run("git replace HEAD HEAD~; mkdir .git/sequencer .git/rebase-apply; touch .git/sequencer/opts .git/rebase-apply/apply-opt")
    rows = report(host, "review")["changes"]
    assert sorted(row["runs_outside"] for row in rows) == ["rebase-todo", "rebase-todo", "replace"]
    host.run("git replace -d $(git replace -l); git replace HEAD~ HEAD; git pack-refs --all")
    assert "in place of that object" in host.wsfs("review").stdout
    host.run("git config core.pager evil", "--no-guard", "git-config")
    assert report(host, "review")["changes"][0]["runs_outside"] == "git-settings"


@pytest.mark.parametrize("script", ["git status -s", "git update-index --no-split-index; rm .git/sharedindex.*"])
def test_a_split_index_comes_back_with_its_base(host, script):
    host.sh("git config core.splitIndex true; git update-index --split-index")
    before = state(host)
    host.run(f"echo a >a; git add a; {script}")
    after = state(host)
    undo(host)
    assert state(host) == before
    checked(host.wsfs("redo"))
    assert state(host) == after


@pytest.mark.old_formats
def test_a_reflog_that_was_overwritten_comes_back(host):
    before = host.sh("git reflog main")
    host.run("echo junk >.git/logs/refs/heads/main")
    undo(host)
    assert host.sh("git reflog main") == before
