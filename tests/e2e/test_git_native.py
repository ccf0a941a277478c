"""A repository in a native path has no guard, so no index may list it as a submodule."""

import pytest

from git_helpers import EVIL, main, repo
from harness import GIT3

__all__ = ["main", "repo"]


def plant(path):
    return f"git init -q {path}; git -C {path} commit -q --allow-empty -m x; {EVIL} >>{path}/.git/config"


def listing(path):
    return f"git update-index --add --cacheinfo 160000,{'1' * (64 if GIT3 else 40)},{path}"


def unwritten(box, *scripts):
    for script in scripts:
        result = box.attempt(script)
        assert result.returncode != 0 and "nable to write new" in result.stdout, f"{script}: {result.stdout}"


def start_error(checkout, *options, cwd=None):
    result = checkout.host.attempt("true", *options, cwd=cwd or checkout.top)
    assert result.returncode == 125
    return result.stderr


def test_git_add_lists_no_repository_there(repo):
    box = repo.start("--native", "./out")
    box.sh(f"{plant('out/deep/r')}; touch out/file; git add out/file; {listing('outer')}; {listing('a/out')}")
    box.attempt("git add -A")
    repo.sh("git status")
    assert not (repo.host.home / "pwned").exists()
    unwritten(box, "git add out/deep/r", listing("OUT/r"), f"git rm -q --cached out/file; {listing('out')}")
    box.stop()
    log = repo.host.wsfs("log", cwd=repo.top).stdout
    assert "submodule 'out/deep/r' overlaps a native path" in log and "--no-guard nested-repos" in log
    repo.run("git add out/deep/r 2>/dev/null", "--native", "./out", "--no-guard", "nested-repos")


def test_any_repository_could_be_moved_above_it(main):
    box = main.start("--native", "./a/b/out")
    box.sh(f"git init -q a; git init -q elsewhere; cd a; {listing('a/b/out/r')}")
    unwritten(box, f"cd a; {listing('b/out/r')}", f"cd elsewhere; {listing('out/r')}")


def test_a_plain_workspace_can_become_a_checkout(host):
    (host.home / "plain").mkdir()
    box = host.start("--native", "./out", cwd=host.home / "plain")
    box.sh("git init -q; touch file; git add file")
    unwritten(box, listing("out/r"))


def test_a_listed_submodule_stops_the_start(repo):
    repo.sh(f"{listing('out/r')}; git init -q a; cd a; {listing('out/r')}")
    for native, top in (("./out", repo.top), ("./out/r", repo.top), ("./a/out", repo.top / "a")):
        assert f"index of {top}: submodule 'out/r'" in start_error(repo, "--native", native)
    assert "submodule 'out/r'" in start_error(repo, "--native", str(repo.top / "out"), cwd=repo.sibling)
    repo.run("true", "--native", "./out/r/build", "--native", "./out/other")


def test_an_index_that_cannot_be_checked_stops_the_start(main):
    main.sh("truncate -s 50 $G/index")
    assert "not valid as a git index" in start_error(main, "--native", "./out")
    main.sh("rm $G/index; mkdir $G/index")
    assert "read index" in start_error(main, "--native", "./out")


def test_a_split_index_could_change_the_mode_of_a_file(main):
    main.sh("mkdir out; touch out/r; git add out; git update-index --split-index; cp $G/index old")
    assert "split index entry 'out/r'" in start_error(main, "--native", "./out")
    main.sh("git update-index --no-split-index")
    box = main.start("--native", "./out")
    assert "Read-only" in box.attempt("cp old .git/new; mv .git/new .git/index").stdout
    assert box.attempt("git update-index --split-index").returncode != 0
    box.sh(f"git rm -q --cached out/r; git update-index --split-index; {listing('sub')}; git commit -qm sub")


@pytest.mark.parametrize("native", ["./a", "./a/out"])
def test_a_sparse_directory_could_hold_one(main, native):
    main.sh("mkdir a; touch a/f; git add a; git commit -qm file; git sparse-checkout set --sparse-index b")
    assert "sparse directory 'a/'" in start_error(main, "--native", native)
    main.sh("cp $G/index old; git sparse-checkout disable")
    assert "Read-only" in main.start("--native", native).attempt("cp old .git/new; mv .git/new .git/index").stdout
