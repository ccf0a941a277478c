"""Everyday git is quiet and succeeds inside, from a main checkout and from a linked worktree."""

import pytest

from git_helpers import URL, linked, main, need_git, repo
from harness import GIT3, checked, need_program
from plan_support import plan_of

__all__ = ["linked", "main", "repo"]


def test_history(repo):
    repo.run("""
        commit() { echo $1 >$1; git add $1; git commit -qm $1; }
        start=$(git branch --show-current)
        commit a; git switch -qc side; commit b; git switch -q $start; commit c
        git rebase -q $start side; git switch -q $start; git merge -q --no-ff -m merged side
        echo dirty >>a; git stash -q; git stash pop -q; git commit -qam dirty
        git tag light; git tag -am note heavy; git tag -d light
        git bisect start HEAD HEAD~3; git bisect run test ! -e c; git bisect reset 2>&1""")
    assert repo.sh("git log -2 --format=%s heavy; git status -s; git fsck --no-dangling") == "dirty\nmerged\n"


def test_routine_work_leaves_the_log_empty(repo):
    repo.run("""touch new; echo more >>README; git stash -qu; git stash pop -q; git commit -qam more
        GIT_SEQUENCE_EDITOR=true git rebase -qi HEAD^; git gc -q; git worktree prune; git maintenance run --quiet
        git clone -qc advice.detachedHead=false . copy; git -C copy config pull.rebase true; rm -rf copy""")
    assert "guard" not in checked(repo.host.wsfs("log", cwd=repo.top)).stdout


def test_branches_and_remotes(repo):
    repo.run(f"""
        git switch -q topic; git commit -q --allow-empty -m pushed; git push -q
        git switch -qc config; git push -qu origin config; git branch -m hooks/renamed
        git branch -qt doomed origin/main; git branch -qD doomed
        git branch -q copy; git branch -qu topic copy; git branch --unset-upstream copy
        git remote add fork {URL}origin; git fetch -q fork; git pull -q --ff-only fork topic
        git remote add gone git@example.invalid:a/b.git; git remote remove gone""")
    assert repo.sh("git config --get-regexp '^branch|^remote.*url'").splitlines() == [
        f"remote.origin.url {URL}origin",
        "branch.topic.remote origin",
        "branch.topic.merge refs/heads/topic",
        "branch.hooks/renamed.remote origin",
        "branch.hooks/renamed.merge refs/heads/config",
    ]
    assert repo.sh(f"git -C {repo.remotes}/origin log -1 --format=%s config") == "pushed\n"


def test_config_with_odd_syntax_can_still_be_changed(repo):
    odd = (
        b'[alias]\r\n\tlong = "!f() { \\\r\n echo \\"a;b\\"; \\\n }; f" ; note\n\tbare = log \\\n  -1\n'
        b'[Branch.Old] Remote=origin # \xff\n[a "b\\"c"]flag\n[include]\npath=absent'
    )
    config = repo.common / "config"
    config.write_bytes(b"\xef\xbb\xbf" + config.read_bytes() + odd)
    repo.run("git switch -q topic; git branch -m other; git switch -q --detach; git branch -qD other")
    assert odd in config.read_bytes()
    assert repo.sh("git long") == "a;b\n"


def test_sparse_checkout(repo):
    repo.run("mkdir a b; touch a/x b/x; git add .; git commit -qm two; git sparse-checkout set a")
    assert repo.sh("ls; git sparse-checkout list") == "README\na\na\n"
    repo.run("git sparse-checkout disable; test -e b/x")


def test_sparse_checkout_in_a_worktree_of_a_bare_clone(host):
    host.sh("git clone -q --bare . ../bare.git; git -C ../bare.git worktree add -q ../work")
    assert host.run("git sparse-checkout set a 2>&1; git status -s", cwd=host.home / "work") == ""
    assert host.sh("git -C ../bare.git rev-parse --is-bare-repository") == "true\n"


def test_lfs(repo):
    need_program("git-lfs")
    repo.sh("git lfs install --skip-repo")
    repo.run("git lfs track '*.bin'; echo large >a.bin; git add .; git commit -qm lfs; rm a.bin; git checkout -q .")
    assert repo.sh("git cat-file -p :a.bin").startswith("version https://git-lfs")
    assert repo.sh("cat a.bin; ls $C/hooks | grep -v sample || true") == "large\n"


def test_init_clone_and_delete(repo):
    output = repo.run(f"""
        git init -q new; cd new; git config user.name Other; ln -s x link; git add .; git commit -qm one
        git config core.symlinks || git config core.filemode; git init -q; cd ..
        git clone -q new local; git clone -q . self; git clone -q --shared . shared
        git clone -q {URL}origin far; git -C far switch -q topic
        git clone -q --bare new bare.git; git -C local push -q ../bare.git HEAD:other
        mkdir deep; mv local deep/moved; {"git clone -q" if GIT3 else "cp -r"} far copy; git init -q""")
    assert output == "true\n"
    assert repo.sh("for r in deep/moved self shared copy; do git -C $r log --format=%an; done").split() == [
        "Other",
        *["Test"] * 3,
    ]
    repo.run("rm -rf new deep self shared far bare.git copy")
    assert repo.sh("git status -s") == ""


@pytest.mark.parametrize("made", ["inside", "on the host"])
def test_submodules(repo, made):
    repo.publish("inner")
    repo.publish("lib", f"git submodule -q add {URL}inner")
    repo.sh(f"""git submodule -q add {URL}lib libs/config; git commit -qm submodule
        git submodule -q deinit --all; rm -rf $G/modules""")
    (repo.run if made == "inside" else repo.sh)("git submodule -q update --init --recursive")
    output = repo.run("""
        git submodule -q update --recursive
        cd libs/config/inner/dir; echo two >file; git commit -qm deep file
        cd ../../dir; git switch -qc config; git branch hooks/x; git rev-parse --show-prefix
        git commit -qam middle; git push -qu origin config; git branch -m renamed; git gc -q
        cd ../../..; git commit -qam outer; git status -s""")
    assert output == "dir/\n"
    assert "renamed" in (repo.git_dir / "modules/libs/config/info/refs").read_text()
    repo.sh("rm ~/wsfs-links/*")
    assert repo.sh("git status -s; git submodule -q foreach --recursive git log -1 --format=%s") == "middle\ndeep\n"


def test_submodule_add_move_and_remove(repo):
    repo.publish("lib")
    repo.run(f"git submodule -q add {URL}lib; git commit -qm add; mkdir to; git mv lib to/lib; git commit -qm move")
    assert repo.sh("git -C to/lib log --format=%s; git status -s") == "one\n"
    repo.run("git rm -q to/lib; rm -rf $G/modules/lib")


def test_a_submodule_of_the_hosts_can_be_set_up_again(repo):
    repo.publish("lib")
    repo.sh(f"git submodule -q add {URL}lib; git commit -qm add")
    repo.run("git submodule -q deinit -f lib 2>&1; git submodule -q update --init")
    assert repo.sh("git status -s; git -C lib rev-parse --show-toplevel") == f"{repo.top}/lib\n"


def test_reftable_clone(repo):
    need_git(repo.host, 2, 45)
    repo.run("git clone -q --ref-format=reftable . new; git -C new commit -q --allow-empty -m two")
    assert repo.sh("git -C new log -1 --format=%s") == "two\n"


def test_shared_repository(repo):
    repo.publish("lib")
    repo.sh("git config --global core.sharedRepository group")
    repo.run(f"""umask 022; git init -q new; git clone -q {URL}lib copy; rm -rf new copy
        git submodule -q add {URL}lib; git commit -qm add; git bisect start --no-checkout HEAD
        git sparse-checkout set --skip-checks lib""")
    assert repo.sh("stat -c %a $G/modules") == "2775\n"


@pytest.mark.parametrize("options", [(), ("--ro", "~")])
def test_the_users_template_is_passed_over(repo, options):
    repo.sh("mkdir -p ~/new/hooks; touch ~/new/hooks/pre-commit; git config --global init.templateDir '~/new'")
    repo.run("git init -q new; test -e new/.git/info/exclude; test ! -e new/.git/hooks/pre-commit", *options)


@pytest.mark.parametrize(
    "setup, unseen",
    [
        ("git config --global core.hooksPath '~/project/own'", "own"),
        ("ln -s ../../own/pre-commit $C/hooks", "own/pre-commit"),
        ("git config include.path ../own/settings", "own/settings"),
    ],
)
def test_hooks_and_settings_out_of_sight_are_named(linked, setup, unseen):
    def warnings(*options):
        return plan_of(linked.host, *options, cwd=linked.top)["warnings"]

    linked.sh("""mkdir ~/project/own ~/template; touch ~/project/own/pre-commit ~/project/own/settings
        git config --global init.templateDir ~/template; git config core.hooksPath /dev/null""")
    assert warnings() == []
    linked.sh(setup)
    path = linked.host.project / unseen
    (warning,) = warnings()
    assert f"hooks or settings in {path};" in warning
    assert warnings("--ro", path) == warnings("--hide", path) == []


def test_libgit2s_link_before_rename_is_refused_but_not_logged(main):
    main.run("git init -q new; cd new/.git; mv HEAD HEAD.lock; link HEAD.lock HEAD 2>&1 || mv HEAD.lock HEAD")
    assert main.sh("ls new/.git | grep HEAD") == "HEAD\n"
    assert "guard" not in checked(main.host.wsfs("log", cwd=main.top)).stdout
