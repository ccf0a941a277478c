"""With --worktrees a run makes worktrees of its own, and still changes nobody else's."""

import pytest

from git_helpers import HOOK, blocked, linked, main, need_git, repo, snapshot

__all__ = ["linked", "main", "repo"]

ON = "--worktrees"


def entries(repo):
    return sorted(path.name for path in (repo.common / "worktrees").iterdir())


@pytest.mark.parametrize("start", ["link", "real"])
def test_a_worktree_lives_across_runs_and_works_on_the_host(repo, start):
    options = (ON, "--start", start)
    repo.run("git worktree add -q trees/one; cd trees/one; echo x >new; git add new; git commit -qm inside", *options)
    tree = repo.top / "trees/one"
    assert f"{tree} " in repo.sh("git worktree list") and "wsfs-links" not in (tree / ".git").read_text()
    assert repo.sh("cd trees/one; git commit -q --allow-empty -m host; git log -2 --format=%s") == "host\ninside\n"
    blocked(repo.start(), "touch trees/one/x", "touch $C/worktrees/one/x")
    repo.run(
        """git -C trees/one commit -q --allow-empty -m later; git worktree lock trees/one
        git worktree remove trees/one 2>/dev/null && exit 1; git worktree unlock $PWD/trees/one
        git worktree move $PWD/trees/one two; git -C two status -s; git worktree add -q gone; rm -r gone""",
        *options,
    )
    assert repo.sh("git -C two log -1 --format=%s; git worktree repair 2>&1") == "later\n"
    repo.run("git worktree prune; git worktree remove $PWD/two; git branch -qD one", *options)
    assert entries(repo) == ["linked", "sibling"]
    assert repo.host.wsfs("log", cwd=repo.top).stdout.count("guard git-") == 2


def test_with_current_git_and_reftable(host):
    need_git(host, 2, 48)
    host.sh("git clone -q --ref-format=reftable . ../work")
    script = "git worktree add -q w; git -C w commit -q --allow-empty -m x; git worktree move w v; git worktree remove v"
    assert host.run(f"exec 2>&1; {script}; git log -1 --format=%s w", ON, cwd=host.home / "work") == "x\n"
    assert not (host.home / "work/.git/worktrees").exists()


def test_a_worktree_that_the_host_does_not_have(repo):
    box = repo.start(ON)
    box.sh("""git worktree add -q /tmp/brief; git worktree add -q ~/lasting; git worktree prune
        git -C /tmp/brief commit -q --allow-empty -m kept""")
    assert "/dev/null/wsfs/tmp/brief" in repo.sh("git worktree list")
    box.stop()
    assert entries(repo) == ["lasting", "linked", "sibling"]
    assert repo.sh("git log -1 --format=%s brief") == "kept\n"
    repo.run("git -C ~/lasting status -s; git worktree remove ~/lasting", ON)


def test_the_worktrees_of_others_stay_read_only(main):
    main.sh("git worktree add -q trees/hosts")
    main.host.run("git worktree add -q theirs", ON, cwd=main.sibling)
    box = main.start(ON)
    box.sh("git worktree add -q mine; git worktree add -q again")
    main.sh("git worktree remove again; git worktree add -q again")
    others = [main.common / "worktrees" / name for name in ("hosts", "theirs", "again", "sibling")]
    before = snapshot(*others, main.top / "trees", main.top / "again")
    for entry in others:
        blocked(box, f"touch {entry}/x", f"rm -r {entry}", f"mv {entry} {entry}2", f"chmod 0 {entry}")
        box.fails(f"echo 1 $TOP >{entry}/wsfs-owner", "Permission denied", "Read-only")
    blocked(box, "sleep 0.01; touch again/x", "mv $C/worktrees/mine $C/worktrees/x", "mkdir d; mv $TOP/d $C/worktrees")
    box.attempt("git worktree remove -ff trees/hosts; git worktree prune")
    box.fails("git -C mine switch -q --ignore-other-worktrees hosts; git -C mine commit --allow-empty -m x", "ref")
    assert snapshot(*others, main.top / "trees", main.top / "again") == before


def test_its_pointers_lead_nowhere_else(main):
    main.sh("git init -q nested; git worktree add -q trees/hosts")
    entry = main.common / "worktrees/mine"
    box = main.start(ON)
    box.sh("git worktree add -q mine; ln -s ~ alias")
    before = snapshot(entry / "gitdir", entry / "commondir", main.top / "mine/.git")
    for tree in ("$TOP", "$TOP/nested", "$TOP/trees/hosts", "$TOP/trees/hosts/below", "$TOP/alias", "$C/x"):
        blocked(box, f"echo {tree}/.git | cat >{entry}/gitdir")
    blocked(box, f"echo $TOP/nested/.git | cat >{entry}/commondir", f"mkdir {entry}/objects")
    box.attempt("echo gitdir: $C/worktrees/sibling >mine/.git")
    assert snapshot(entry / "gitdir", entry / "commondir", main.top / "mine/.git") == before
    box.sh(f"echo {main.sibling}/.git >{entry}/gitdir")
    assert (entry / "gitdir").read_text() == f"/dev/null/wsfs{main.sibling}/.git\n"


def test_the_guards_hold_in_it(main):
    main.sh("git config core.hooksPath checks; git config extensions.worktreeConfig true")
    entry = main.common / "worktrees/mine"
    box = main.start(ON)
    box.sh("git worktree add -q mine; git worktree add -q other")
    for script in (
        *(f"mkdir -p {top}/checks; {HOOK} >{top}/checks/pre-commit" for top in ("mine", entry)),
        f"rm {entry}/commondir; sleep 0.01; mkdir -p mine/checks; {HOOK} >mine/checks/pre-push",
        f"echo ../.. >{entry}/commondir; git -C mine config --worktree core.fsmonitor evil",
        f"echo junk >{entry}/x; mv {entry}/x {entry}/index",
        f"rm other/.git; mkdir other/checks; {HOOK} >other/checks/pre-commit; echo gitdir: $C/worktrees/other >other/.git",
    ):
        box.attempt(script)
    assert not (main.top / "mine/checks/pre-commit").exists() and not (main.top / "mine/checks/pre-push").exists()
    assert not (entry / "checks/pre-commit").exists()
    assert main.sh("git -C mine status -s; git -C mine config core.fsmonitor || true; cat other/.git || true") == ""


def test_a_nested_repository_has_worktrees_too(main):
    main.run("""git init -q --object-format=sha256 new; cd new; touch x; git add x; git commit -qm one
        git worktree add -q inner; git -C inner commit -q --allow-empty -m two; git worktree add -q /tmp/brief""", ON)
    assert main.sh("git -C new/inner log -1 --format=%s; ls new/.git/worktrees") == "two\ninner\n"
    main.start(ON).attempt("git -C new worktree add -q ../beside")
    assert "gitdir" not in main.sh("cat beside/.git || true")
    main.run("git -C new worktree remove inner", ON)


def test_the_refusal_names_the_option(repo):
    blocked(repo.start(), "git worktree add -q --detach new")
    assert "allow it with --worktrees" in repo.host.wsfs("log", cwd=repo.top).stdout
