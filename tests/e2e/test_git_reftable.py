"""Refs, reflogs and the stash mean the same to the guards and to undo, whatever stores them."""

import json

import pytest

from git_helpers import blocked, make_checkout, need_git
from harness import checked

FSCK = "git fsck --no-dangling --no-progress 2>&1"


def checkout(host, kind, storage="reftable"):
    need_git(host, 2, 48)
    host.sh(f"git refs migrate --ref-format={storage} 2>&1 || true")
    return make_checkout(host, kind)


@pytest.fixture(params=["files", "reftable"])
def storage(request):
    return request.param


def test_protected_reflogs_stay(host, storage):
    repo = checkout(host, "linked", storage)
    repo.sh("git branch release; git branch other; git commit -q --allow-empty -m own")
    kept = "git reflog release; git reflog sibling; git reflog main; git reflog main-worktree/HEAD"
    before = repo.sh(kept)
    box = repo.start("--protect-ref", "release")
    for command in ("expire --expire=now --all", "delete 'release@{0}'", "drop sibling"):
        assert box.attempt(f"git reflog {command}").returncode != 0, command
    assert repo.sh(kept) == before and repo.sh("git reflog other; git reflog linked") == ""


def test_no_head_is_deleted_and_the_main_checkouts_refs_stay(host, storage):
    repo = checkout(host, "linked", storage)
    host.sh("git update-ref refs/bisect/bad HEAD")
    box = repo.start()
    for ref in ("HEAD", "main-worktree/HEAD", "main-worktree/refs/bisect/bad"):
        assert box.attempt(f"git update-ref --no-deref -d {ref}").returncode != 0, ref
    assert host.attempt("git update-ref --no-deref -d HEAD").returncode != 0
    assert host.sh("git branch --show-current; git -C ../linked branch --show-current; git rev-parse -q refs/bisect/bad >/dev/null") == "main\nlinked\n"


def test_list_shows_the_branch(host):
    repo = checkout(host, "linked")
    repo.run("git switch -qc elsewhere")
    assert '"branch": "elsewhere"' in json.dumps(json.loads(checked(host.wsfs("list", "--json")).stdout))


def test_a_replacement_cannot_rewrite_a_protected_branch(host, storage):
    need_git(host, 2, 48)
    host.sh(f"git refs migrate --ref-format={storage} 2>&1 || true; git commit -q --allow-empty -m two")
    assert host.attempt("git replace --graft main", "--protect-ref", "main").returncode != 0
    host.run("git replace --graft main; git replace -d main")
    host.sh("git worktree add -q ../other")
    assert host.attempt("git replace --graft other").returncode != 0
    assert host.sh("git rev-list --count main") == "2\n"


def test_branches_that_another_worktrees_rebase_will_move_stay(host, storage):
    repo = checkout(host, "main", storage)
    repo.sh(f"""cd {repo.sibling}; git commit -q --allow-empty -m a; git branch part; git commit -q --allow-empty -m b
        ! git rebase -q --update-refs -x false main 2>&1""")
    box = repo.start()
    assert box.attempt("git update-ref refs/heads/part main").returncode != 0
    repo.sh(f"git -C {repo.sibling} rebase --abort")
    box.sh("git update-ref refs/heads/part main")


def test_tables_with_indexes_are_searched_as_git_does(host):
    """Small blocks give the refs and the logs an index of several levels."""
    repo = checkout(host, "main")
    repo.sh("""git config reftable.blockSize 400; git config reftable.restartInterval 2
        seq 2100 | sed 's|.*|create refs/heads/b& HEAD|' | git update-ref --stdin; git pack-refs
        git commit -q --allow-empty -m two""")
    box = repo.start("--protect-ref", "b*7")
    for name in ("b7", "b1007", "b2097", "b997"):
        assert box.attempt(f"git branch -D {name}").returncode != 0
        assert box.attempt(f"git reflog expire --expire=now {name}").returncode != 0
    box.sh("git branch -f b1 main; git branch -qD b999; git pack-refs; git branch -m b2 c")
    box.sh("seq 2100 | sed 's|.*|create refs/tags/t& HEAD|' | git update-ref --stdin")
    assert repo.sh(f"{FSCK}; git for-each-ref refs/heads/b*7 | wc -l") == "210\n"


def test_a_hidden_stash_survives_other_work(host):
    """Git compacts the table that hides it into the others, as the host changes the stack."""
    repo = checkout(host, "linked")
    host.sh("echo theirs >README; git stash -qm theirs")
    before = host.sh("git stash list --format='%H %gn %gs'")
    box = repo.start()
    box.sh("""for i in 1 2 3; do git commit -q --allow-empty -m $i; done; git pack-refs; git gc -q
        git stash clear; git reflog expire --expire=now --single-worktree --all 2>/dev/null || true
        git update-ref -d refs/stash; test -z "$(git stash list)" """)
    assert host.sh(f"{FSCK}; git stash list --format='%H %gn %gs'; git show stash:README") == before + "theirs\n"


def test_a_long_lived_git_sees_what_the_host_has_changed(host):
    """It takes a tables.list with the same inode number for the same, as long as it has one open."""
    repo = checkout(host, "linked")
    host.sh("echo theirs >README; git stash -q")
    box = repo.start()
    box.sh("mkfifo /tmp/in /tmp/out; git cat-file --batch-check 0<>/tmp/in 1<>/tmp/out 2>&1 &")
    for number in range(8):
        host.sh(f"git branch new{number}" + f"; git tag new{number}-tag" * (number % 2))
        assert "commit" in box.sh(f"echo new{number} >/tmp/in; read -r line </tmp/out; echo $line")


def test_git_annex_can_make_its_symlinks(host):
    box = host.start()
    box.sh("mkdir -p .git/annex/othertmp/x; cd .git/annex; ln -s .git/annex/objects/k othertmp/x/f; mv othertmp/x/f ../../f")
    box.sh("cd .git/annex/othertmp; ln -s /etc x/hooks")
    blocked(box, "ln -s /etc .git/annex/journal", "mv .git/annex/othertmp/x .git/rr-cache")
    assert (host.project / "f").is_symlink()
