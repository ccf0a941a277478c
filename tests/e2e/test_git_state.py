"""The rest of a git directory, and the settings that name files."""

import os
import socket

import pytest

from git_helpers import URL, blocked, held, linked, main, need_git, repo
from harness import checked
from plan_support import plan_of

__all__ = ["linked", "main", "repo"]

CONFLICT = """git switch -qc side; echo side >README; git commit -qam side; git switch -q -; echo own >README
    git commit -qam own; git merge side >/dev/null 2>&1 || true"""


@pytest.mark.parametrize("bare", ["", "--bare"])
def test_a_clone_that_borrows_by_way_of_another_directory(host, bare):
    host.sh(f"mkdir ~/a ~/b; cd ~/a; git clone -q {bare} --shared ../project ../one; cd ~/b; git clone -q --shared ../one ../two")
    assert host.run("git log --format=%s 2>&1", cwd=host.home / "two") == "first\n"


def test_rerere_works_and_names_no_file_outside(repo):
    repo.sh("git config --global rerere.enabled true")
    box = repo.start()
    box.sh(f"{CONFLICT}; echo both >README; git commit -qam merged; git reset -q --hard HEAD^; git merge side || true")
    assert (repo.top / "README").read_text() == "both\n"
    for record in ("\\t../x", "\\t/x", "\\t.git/config", ".999999999\\tx"):
        make = f"printf '{'1' * 40}{record}\\0'"
        blocked(box, f"{make} >$G/x; mv $G/x $G/MERGE_RR", f"rm -f $G/MERGE_RR.lock; {make} >$G/MERGE_RR.lock; mv $G/MERGE_RR.lock $G/MERGE_RR")
        assert repo.sh("cat $G/MERGE_RR.lock") == ""
    held(repo, box, "$G/gitweb $G/pid $C/git-daemon-export-ok", "mkdir $G/gitweb", "touch $G/pid", "touch $C/git-daemon-export-ok")


def test_files_that_settings_name(host):
    keys = "diff.orderFile blame.ignoreRevsFile mailmap.file format.signatureFile fetch.fsck.skipList"
    host.sh(f"for key in {keys} http.https://a.invalid/.sslCAInfo; do touch ~/${{key##*.}}; git config --global $key '~/'${{key##*.}}; done")
    host.sh("touch ~/secret ~/own; git config --global http.sslKey '~/secret'; git config commit.template '~/own'")
    host.run("echo x >>README; git diff; git blame README; test -e ~/sslCAInfo; test -e ~/skipList; test ! -e ~/secret")
    (warning,) = plan_of(host)["warnings"]
    assert f"{host.home}/own;" in warning


def test_hooks_in_config(repo):
    repo.sh("""mkdir tools; git config hook.a.command './tools/lint --all tools/free'
        git config --global hook.b.command 'sh check'; git config hook.c.command 'eslint tools/'""")
    box = repo.start()
    held(repo, box, "tools check $C/config", "touch tools/lint", "touch check", "git config hook.d.command x")
    box.sh("touch tools/free")


def test_an_include_for_the_worktree(repo):
    need_git(repo.host, 2, 56)
    repo.sh("git config -f ~/work user.name Work; git config --global includeIf.worktree:$TOP.path '~/work'")
    assert repo.run("git config user.name; git init -q new; git -C new config user.name") == "Work\nTest\n"


def test_submodules_with_their_git_directories_in_config(repo):
    need_git(repo.host, 2, 54)
    repo.publish("lib")
    repo.sh("""git config --global init.defaultSubmodulePathConfig true
        git config core.repositoryFormatVersion 1; git config extensions.submodulePathConfig true""")
    box = repo.start()
    box.sh(f"git submodule -q add {URL}lib; git init -q new; git -C new submodule -q add {URL}lib")
    held(repo, box, "$C/config", *(f"git config submodule.x.gitdir {to}" for to in ("x", ".git/modules/../x", "$G/x", "/x/.git/modules/x")))
    assert repo.sh("git submodule -q foreach ls; git -C new submodule -q foreach ls") == "dir\ndir\n"


def test_refs_stored_elsewhere_need_a_grant(host):
    refs = host.home / "refs"
    host.sh(f"mkdir {refs}; git config extensions.refStorage files://{refs}")
    result = host.attempt("true")
    assert result.returncode == 125 and f"refStorage puts them in {refs}," in result.stderr
    assert checked(host.attempt("true", "--rw", str(refs))).stderr == ""


def test_read_only_credentials_are_used_quietly(host):
    host.sh("git config --global credential.helper store; echo https://me:word@a.invalid >~/.git-credentials")
    script = "echo url=https://a.invalid | git credential fill >/tmp/got; git credential approve </tmp/got 2>&1; cat /tmp/got"
    assert host.run(script, "--ro", "~/.git-credentials") == "protocol=https\nhost=a.invalid\nusername=me\npassword=word\n"


def test_automatic_upkeep_is_left_to_the_host(host):
    host.sh("git config gc.autoPackLimit 1; git config gc.autoDetach false; git repack -q")
    host.sh("git -c gc.auto=0 commit -q --allow-empty -m two; git repack -q")
    assert "maintenance" not in host.run("GIT_TRACE=1 git commit -q --allow-empty -m three 2>&1")


def test_gc_inside_and_outside_defer_to_each_other(repo):
    box = repo.start()
    pid_file = repo.common / "gc.pid"
    pid_file.write_text(f"{os.getpid()} {socket.gethostname()}")
    box.fails("git gc -q", "already running")
    pid_file.write_text(f"4194305 {socket.gethostname()}")
    box.sh("git gc -q; printf '4194305 %s' $(uname -n) >$C/gc.pid.lock; mv $C/gc.pid.lock $C/gc.pid")
    assert "already running" in repo.sh("git gc -q 2>&1 || true")


def test_a_config_that_is_too_large_is_named(host):
    box = host.start()
    os.truncate(host.project / ".git/config", 900 << 20)
    blocked(box, "sleep 0.01; touch z")
    box.stop()
    assert ".git/config: File too large" in host.wsfs("log").stdout


@pytest.mark.old_formats
def test_no_lock_outlives_the_run_that_made_it(repo):
    bare = repo.remotes / "origin"
    locks = f"$G/index.lock $G/MERGE_RR $C/gc.pid $C/gc.pid.lock $C/refs/heads/x.lock $C/packed-refs.new {bare}/HEAD.lock"
    repo.sh("touch $C/gc.log.lock")
    box = repo.start()
    box.sh(f"touch {locks} Cargo.lock $G/HEAD.lock; cat $G/index >$G/index.lock; cat $G/index.lock >/dev/null")
    repo.sh("touch $G/mine; mv $G/mine $G/HEAD.lock")
    box.stop()
    assert repo.sh(f"ls {locks} 2>/dev/null || true; rm Cargo.lock $G/HEAD.lock $C/gc.log.lock") == ""


def test_a_lock_can_be_linked_as_jgit_does(main):
    token = f"$G/index.lock.{'a' * 31}"
    box = main.start()
    box.sh(f"touch $G/index.lock; ln $G/index.lock {token}; test $(stat -c %h $G/index.lock) = 2")
    blocked(box, f"echo x >>{token}", f"mv {token} $G/x", f"ln {token} $G/x", f"ln $G/index $G/index.lock.{'b' * 32}")
    box.sh(f"cat $G/index >$G/index.lock; mv $G/index.lock $G/index; rm {token}; git status -s")


def test_no_fifo_takes_the_name_of_a_file_that_git_opens(host):
    box = host.start()
    box.sh("mkdir a; mkfifo fifo; ln -s README .gitattributes")
    blocked(box, "mkfifo a/.gitignore", "mv fifo a/.gitattributes", "ln fifo .gitmodules", "mkfifo .mailmap")


def test_the_main_checkouts_rerere_state_is_its_own(linked):
    blocked(linked.start(), "touch $C/MERGE_RR")


def test_a_split_index_with_a_hide_rule_is_named_with_its_cure(host):
    host.sh("git update-index --split-index")
    assert "git update-index --no-split-index" in host.attempt("false", "--hide", "README").stderr
    host.sh("git update-index --no-split-index")
    result = host.attempt("git commit -qa --allow-empty -m x; false", "--hide", "README")
    assert result.stderr == "" and host.sh("git ls-tree --name-only HEAD; git log -1 --format=%s") == "README\nx\n"
