"""Git's layouts work inside, and nothing that a run leaves makes a later one mount more."""

import pytest

from git_helpers import blocked, linked, main, need_git, repo, snapshot
from harness import WSFS, checked, need_program

__all__ = ["linked", "main", "repo"]

COMMIT = "echo work >>README; git commit -qam inside; git status -s; git log -1 --format=%an/%ae/%s"
COMMITTED = "Test/test@example.invalid/inside\n"

LAYOUTS = {
    "main": "git clone -q project work",
    "linked": "git -C project worktree add -q ../work",
    "bare": "git clone -q --bare project bare.git; git -C bare.git worktree add -q ../work",
    "in-bare": """git clone -q --bare project bare.git; git -C bare.git worktree add -q tree
                  ln -s bare.git/tree work""",
    "dot-bare": """mkdir work; git clone -q --bare project work/.bare; cd work
                   echo gitdir: ./.bare >.git; echo .bare >.bare/info/exclude
                   git config core.bare false; git reset -q --hard""",
    "separate": "git clone -q --separate-git-dir store project work",
    "in-main": "git -C project worktree add -q trees/work; ln -s project/trees/work work",
    "alternates": "git clone -q --shared project middle; git clone -q --shared middle work",
    "relative-alternates": """git clone -q --shared project work
                              echo ../../../project/.git/objects >work/.git/objects/info/alternates""",
    "through-symlink": """git -C project worktree add -q ../work; ln -s project alias
                          echo gitdir: $PWD/alias/.git/worktrees/work >work/.git""",
    "submodule": """git init -q super; git -C super -c protocol.file.allow=always submodule -q add ../project
                    ln -s super/project work""",
}
NEW_LAYOUTS = {
    "relative-paths": "git -C project worktree add -q --relative-paths ../work",
    "reftable": "git clone -q --ref-format=reftable project work; git -C work worktree add -q ../other",
    "reftable-linked": "git clone -q --ref-format=reftable project other; git -C other worktree add -q ../work",
}


@pytest.mark.parametrize("layout", [*LAYOUTS, *NEW_LAYOUTS])
def test_layout_works_and_is_guarded(host, layout):
    if layout in NEW_LAYOUTS:
        need_git(host, 2, 48)
    host.sh({**LAYOUTS, **NEW_LAYOUTS}[layout], cwd=host.home)
    work = (host.home / "work").resolve()
    box = host.start(cwd=work)
    assert box.sh(COMMIT) == COMMITTED
    assert box.sh("mkdir dir; cd dir; touch new; git add new; git rev-parse --show-prefix") == "dir/\n"
    assert box.sh("git switch -qc side; git branch -qt next; git worktree prune; git gc -q") == ""
    box.sh("touch $(git rev-parse --git-path hooks)/pre-commit; git config core.pager evil")
    host.sh("test ! -e $(git rev-parse --git-path hooks)/pre-commit; ! git config core.pager", cwd=work)
    assert host.sh("git log -1 --format=%s; git status -s; git fsck", cwd=work) == "inside\nA  dir/new\n"
    assert "wsfs" not in host.sh("cat $(git rev-parse --git-path config)", cwd=work).replace(str(host.tmp), "")


def test_plain_directory_can_become_a_guarded_repository(host):
    plain = host.home / "plain"
    plain.mkdir()
    box = host.start(cwd=plain)
    box.sh(f"echo gitdir: {host.project}/.git >.git")
    assert (plain / ".git").read_text() == ""
    assert box.sh(f"rm .git; git init -q; touch README; git add .; {COMMIT}") == COMMITTED
    box.sh(f"touch .git/hooks/pre-commit; echo {host.project}/.git/objects >.git/objects/info/alternates")
    host.sh("test ! -e .git/hooks/pre-commit; test ! -s .git/objects/info/alternates", cwd=plain)
    box.stop()
    assert host.run(f"test ! -e {host.project}; git log --format=%s 2>/dev/null", cwd=plain) == "inside\n"


def test_identity_comes_through_includes_and_symlinks(host):
    host.sh("""mkdir -p ~/dotfiles ~/.config/git; mv ~/.gitconfig ~/dotfiles/identity
        printf '[include]\\npath = dotfiles/identity\\n' >~/dotfiles/gitconfig
        ln -s dotfiles/gitconfig ~/.gitconfig; echo '*.tmp' >~/.config/git/ignore""")
    assert host.run(f"touch junk.tmp; {COMMIT}") == COMMITTED


def test_prune_and_gc_keep_siblings_and_what_only_they_reach(repo):
    kept = repo.host.sh(
        """git switch -q --detach; git commit -q --allow-empty -m in-reflog; git rev-parse HEAD
        git reset -q --hard HEAD^; git commit -q --allow-empty -m at-head; git rev-parse HEAD
        echo staged >staged; git add staged; git rev-parse :staged""",
        cwd=repo.sibling,
    ).split()
    entry = snapshot(repo.common / "worktrees/sibling")
    repo.run("git worktree prune; git gc -q --prune=now; git maintenance run --quiet")
    assert repo.run("git worktree list").count("\n") == 3
    assert snapshot(repo.common / "worktrees/sibling") == entry
    for name in kept:
        repo.sh(f"git cat-file -e {name}")
    assert "locked" not in repo.sh("git worktree list")
    repo.sh("for tree in project linked sibling; do git -C ../$tree commit -q --allow-empty -m host; done")


def test_worktrees_made_after_the_start_are_read_only(host):
    box = host.start()
    blocked(box, "mkdir .git/worktrees", "git worktree add -q --detach new", "mkdir x; mv x .git/worktrees")
    host.sh("git worktree add -q ../late")
    before = snapshot(host.project / ".git/worktrees")
    blocked(box, "echo x >.git/worktrees/late/HEAD", "rm -r .git/worktrees/late", "mv .git/worktrees .git/w")
    assert box.sh("git worktree prune; git gc -q") == ""
    assert snapshot(host.project / ".git/worktrees") == before


FORGED = {
    "garbage": ("echo nonsense >.git", "gitdir: PATH"),
    "fifo": ("mkfifo .git", "not a git directory"),
    "dangling": ("echo gitdir: /nonexistent >.git", "not a git directory"),
    "any-directory": ("echo gitdir: $HOME >.git", "not a git directory"),
    "other-checkout": ("echo gitdir: $HOME/project/.git >.git", "does not name this checkout"),
    "symlink": ("ln -s ~/project/.git .git", "does not name this checkout"),
    "bare": ("git init -q --bare ~/b; echo gitdir: $HOME/b >.git", "does not name this checkout"),
    "other-worktree": (
        "git -C ~/project worktree add -q ../w; cp ~/w/.git .git",
        "belongs to another worktree",
    ),
    "commondir": (
        "git init -q; echo ~/project/.git >.git/commondir; echo $PWD/.git >.git/gitdir",
        "does not hold this worktree",
    ),
    "alternates": ("git init -q; echo ~ >.git/objects/info/alternates", "not an object directory"),
    "no-head": ("git init -q; rm .git/HEAD", "not a git directory"),
}


@pytest.mark.parametrize("case", FORGED)
def test_untrustworthy_pointer_stops_the_start(host, case):
    script, cause = FORGED[case]
    work = host.home / "work"
    (work / "below").mkdir(parents=True)
    host.sh(script, cwd=work)
    result = host.attempt("echo started", cwd=work / "below")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (125, "", 1)
    assert cause in result.stderr


def test_a_run_cannot_leave_a_way_to_another_repository(repo):
    secret = repo.host.home / "secret"
    repo.sh(f"git init -q {secret}; git init -q --separate-git-dir {secret}.store {secret}2")
    box = repo.start()
    box.sh("mkdir sub; git init -q nested")
    blocked(box, f"echo {secret}/.git/objects >$C/objects/info/alternates")
    box.sh(f"""echo gitdir: {secret}.store >sub/.git; rm sub/.git; ln -s {secret}.store sub/.git
        echo {secret}/.git/objects >nested/.git/objects/info/alternates; echo {secret}/.git >nested/.git/commondir
        rm -rf nested/.git/objects; ln -s {secret}/.git/objects nested/.git/objects""")
    assert repo.sh("find sub nested -type l; grep -r secret sub nested || true") == ""
    box.stop()
    assert repo.host.run(f"ls -d {secret}* 2>/dev/null || echo none", cwd=repo.top / "sub") == "none\n"


def test_check_finds_no_repository(repo):
    script = f"test ! -e .git; test ! -e {repo.common}/HEAD; git rev-parse 2>/dev/null || echo none"
    assert checked(repo.host.wsfs("check", "--", "sh", "-ec", script, cwd=repo.top)).stdout == "none\n"


def test_checkouts_that_a_run_makes_in_a_plain_directory_stay_its_own(host):
    plain = host.home / "plain"
    plain.mkdir()
    script = """git init -q m; git -C m commit -q --allow-empty -m one
        git -C m worktree add -q ../o; git clone -q --separate-git-dir apart m c
        for tree in o c; do echo x >$tree/f; git -C $tree add f; git -C $tree commit -qm two; done
        rm -rf o c apart m"""
    host.run(script, "--worktrees", cwd=plain)
    assert list(plain.iterdir()) == []


@pytest.mark.root(reason="only root can mount NTFS")
@pytest.mark.mounts
def test_guards_fold_case_where_the_filesystem_does(host):
    """Windows takes a dotless i for an i, and a long s for an s."""
    need_program("lowntfs-3g")
    setup = """
        mkdir ~/disk; truncate -s 8M ~/image; /usr/sbin/mkntfs -FQq ~/image 2>/dev/null
        lowntfs-3g -o ignore_case ~/image ~/disk; trap 'cd; umount -l ~/disk' EXIT; cd ~/disk
        git init -q --template= work; cd work; mkdir .git/hooks tools écrous
        git config core.hooksPath écrous; git config include.path ../tools/config
        "$@" || true; find . -type f | xargs grep -ls planted || true
    """
    names = "ÉCROUS/pre-commit TOOLS/Config .git/hookſ/pre-commit .gıt/hooks/update .git/confıg.worktree TOOLS/other"
    script = f"for name in {names}; do echo planted >$name; done"
    result = host.call("unshare", "--mount", "sh", "-ec", setup, "sh", WSFS, "run", "sh", "-c", script)
    assert result.stdout.lower() == "./tools/other\n", result
