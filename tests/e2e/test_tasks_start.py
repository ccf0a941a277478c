"""What a new task has: its name, its branch, dependencies, submodules and set-up."""

import json
import os

import pytest

from harness import WSFS, checked, refused
from plan_support import write
from task_support import listing, new, small_project, three_tasks, tree


def test_three_tasks_from_nothing_to_gone(host):
    three_tasks(host, small_project(host))
    assert (host.home / ".cache/tool/part").read_text() == "cached\n"


def test_any_branch_names_a_task(host):
    branches = ["feat/login", "feat+login", "修复", "功能", "x/" + "long" * 30]
    for branch in branches:
        assert new(host, branch, "--", "git", "branch", "--show-current") == f"{branch}\n"
    assert listing(host)["feat-login"]["project"] == str(tree(host, "feat-login"))
    for branch in branches:
        assert host.run("git branch --show-current", "-w", branch) == f"{branch}\n"
        refused(host.wsfs("new", branch), "exists already")
    assert host.run("git branch --show-current", "-w", "feat/login", cwd=host.tmp) == "feat/login\n"
    checked(host.wsfs("archive", "feat/login"))
    checked(host.wsfs("rm", *branches))
    assert listing(host) == {} and host.sh("git branch") == "* main\n"


def test_one_name_in_two_repositories(host):
    other = host.home / "other"
    host.sh(f"git clone -q . {other}; echo other >{other}/README; git -C {other} commit -qam other")
    new(host, "fix")
    new(host, "fix", cwd=other)
    assert host.run("cat README", "-w", "fix") == "hello\n"
    assert host.run("cat README", "-w", "fix", cwd=other) == host.run("cat README", "-w", "fix", "-C", other) == "other\n"
    checked(host.wsfs("rm", "fix"))
    assert host.run("cat README", "-w", "fix", cwd=other) == "other\n"
    refused(host.wsfs("new", "fix", cwd=other), "exists already")


def test_a_remote_branch_is_followed(host):
    host.sh("git clone -q . ../up; cd ../up; git commit -q --allow-empty -m theirs; git branch topic; git branch both")
    host.sh("git remote add -f origin ../up; git remote add -f -t both fork ../up")
    where = "--", "sh", "-c", "git log -1 --format=%s; git rev-parse --abbrev-ref @{upstream}"
    assert new(host, "topic", *where) == "theirs\norigin/topic\n"
    refused(host.wsfs("new", "both"), "several remotes", "--from refs/remotes/fork/both")
    host.sh("git config checkout.defaultRemote origin")
    assert new(host, "both", *where) == "theirs\norigin/both\n"


def test_installed_trees_are_copied_where_the_lock_file_is_the_same(host):
    outside = write(host.home / "outside/file", "outside")
    host.sh(f"""
        echo 1 >package-lock.json; mkdir -p packages/a packages/b; touch packages/a/index.js; printf 'node_modules\\n.venv\\n' >.gitignore
        git add .; git commit -qm one; git branch old; echo 2 >package-lock.json; git commit -qam two
        mkdir -p node_modules/x/env packages/a/node_modules packages/b/node_modules .venv
        echo x >node_modules/x/run; chmod 750 node_modules/x/run; touch node_modules/x/secret packages/a/node_modules/y packages/b/node_modules/z
        touch node_modules/x/env/pyvenv.cfg .venv/pyvenv.cfg; mkfifo node_modules/fifo
        ln -s ../packages/a node_modules/a; ln -s {outside.parent} node_modules/out""")
    new(host, "a", "--hide", "./node_modules/x/secret")
    top = tree(host, "a")
    assert host.sh("git ls-files -o; ls -A . packages", cwd=top).split() == [
        "node_modules/a", "node_modules/out", "node_modules/x/run", "packages/a/node_modules/y",
        ".:", ".git", ".gitignore", "README", "node_modules", "package-lock.json", "packages", "packages:", "a"]
    copy, original = (place / "node_modules/x/run" for place in (top, host.project))
    assert (copy.read_text(), copy.stat().st_mode, copy.stat().st_nlink) == ("x\n", original.stat().st_mode, 1)
    assert (top / "node_modules/a").resolve() == top / "packages/a" and (top / "node_modules/out").is_symlink()
    new(host, "old")
    assert host.sh("git ls-files -o", cwd=tree(host, "old")) == ""


def test_worktreeinclude_brings_nothing_hidden_and_nothing_from_outside(host):
    write(host.home / "outside/file")
    new(host, "a", "--hide", "key")
    top = tree(host, "a")
    for name in (".env", "key", "other", "unlisted"):
        write(top / name)
    host.run("printf '%s\\n' .env key other '../../outside/*' 'out/*' >.worktreeinclude; ln -s ~/outside out", "-w", "a")
    new(host, "b", "--hide", "other", cwd=top)
    assert host.sh("git ls-files -o", cwd=tree(host, "b")) == ".env\n"
    checked(host.wsfs("rm", "b"))


def test_submodules_come_from_the_checkout(host):
    host.sh("""
        git config --global protocol.file.allow always
        git clone -q . ../inner; git clone -q . ../outer; git -C ../outer submodule -q add ~/inner inner; git -C ../outer commit -qm inner
        git submodule -q add --name named ../outer lib/outer; git submodule -q add ../inner unused; git submodule -q update --init --recursive
        git commit -qm submodules; git branch old; git submodule -q deinit unused
        echo local >lib/outer/README; git -C lib/outer commit -qam unpushed; git commit -qam bump
        git config --global --unset protocol.file.allow; rm -rf ../inner ../outer""")
    show = "--", "sh", "-ec", "cat lib/outer/README lib/outer/inner/README; ls unused; git status -s; git -C lib/outer remote get-url origin"
    assert new(host, "a", *show) == f"local\nhello\n{host.home}/outer\n"
    assert new(host, "old", *show) == f"hello\nhello\n{host.home}/outer\n"
    assert host.sh("git status -s; git -C lib/outer status -s; find .git/worktrees -type f -links +1") == ""
    host.run("git -C lib/outer/inner commit -q --allow-empty -m work; git -C lib/outer/inner branch work; git submodule -q update --recursive", "-w", "a")
    refused(host.wsfs("rm", "a"), "lose 1 unpushed commit (lib/outer/inner);")
    host.sh(f"git -C lib/outer/inner fetch -q {tree(host, 'a')}/lib/outer/inner work:work")
    checked(host.wsfs("rm", "a", "old"))


def test_filters_and_the_checkout_hook_run_inside(host):
    write(host.project / ".git/hooks/post-checkout", '#!/bin/sh\necho "$WSFS_WORKSPACE $(cat a.rot) $3" >~/hook', 0o755)
    host.sh("""
        git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'touch ~/filter; tr a-z n-za-m'
        echo '*.rot filter=rot' >.gitattributes; echo plain >a.rot; git add .; git commit -qm rot""")
    assert new(host, "a", "--", "cat", "a.rot", host.home / "hook") == "plain\na plain 1\n"
    assert not (host.home / "hook").exists() and not (host.home / "filter").exists()
    checked(host.wsfs("rm", "a"))

    host.sh("git config filter.rot.smudge false; git config filter.rot.required true")
    result = checked(host.wsfs("new", "b", "--", "cat", "a.rot"))
    assert result.stdout == "cynva\n" and "files are as git stores them" in result.stderr


def test_setup_runs_once_inside_and_what_it_makes_is_no_loss(host):
    result = checked(host.wsfs("new", "a", "--setup", "echo noise; echo $WSFS_WORKSPACE >>made", "--setup", "cp made ~/made"))
    assert (result.stdout, result.stderr) == (f"{host.home}/wsfs-links/a\n", "")
    assert checked(host.wsfs("resume", "a", "--", "cat", "made", host.home / "made")).stdout == "a\na\n"
    assert not (host.home / "made").exists()
    checked(host.wsfs("rm", "a"))


def test_work_that_setup_rewrites_is_still_work(host):
    assert host.wsfs("new", "a", "--setup", "date >>made; grep -q fixed README && echo more >>README").returncode == 125
    write(tree(host, "a") / "README", "fixed\n")
    checked(host.wsfs("resume", "a"))
    refused(host.wsfs("rm", "a"), "lose 1 uncommitted file (README);")


def test_setup_shows_its_progress_on_a_terminal(host):
    ours, theirs = os.openpty()
    process = host.spawn(WSFS, "new", "a", "--setup", "echo noise", stderr=theirs)
    assert process.communicate()[0] == f"{host.home}/wsfs-links/a\n"
    assert os.read(ours, 4096).split(b"\r\n")[:2] == [b"wsfs: setting up: echo noise", b"noise"]
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("way", [[], ["--no-setup"]])
def test_a_task_stays_when_its_setup_fails(host, way):
    result = host.wsfs("new", "feat/a", "--setup", "cat needed", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert "No such file" in result.stderr and f"`{' '.join(['wsfs resume feat-a', *way])}`" in result.stderr
    assert host.wsfs("resume", "feat-a").returncode == 125
    host.run("touch notes" if way else "touch needed", "-w", "feat-a")
    assert checked(host.wsfs("resume", "feat-a", *way)).stdout == checked(host.wsfs("resume", "feat/a")).stdout == "ran\n"


def test_a_cache_is_read_from_the_host_and_written_in_the_workspace(host):
    cache = write(host.home / ".npm/index", "host\n").parent
    write(cache / "token")
    write(cache / "old/part")
    before = host.sh("find . | sort; cat index", cwd=cache)
    new(host, "a", "--cache", "~/.npm", "--hide", "~/.npm/token", "--cache", "~/.absent")
    first, second = host.start("-w", "a"), host.start("-w", "a")
    assert first.sh("cd ~/.npm; echo one >>index; rm -r old; mkdir new ~/.absent; ls; cat index") == "index\nnew\nhost\none\n"
    assert second.sh("cd ~/.npm; echo two >second; cat second") == "two\n"
    assert first.stop() == second.stop() == 0
    assert host.sh("find . | sort; cat index", cwd=cache) == before and not (host.home / ".absent").exists()

    host.run("touch made", "-w", "a")
    checked(host.wsfs("undo", "-w", "a"))
    write(cache / "later", "later\n")
    assert host.run("cat ~/.npm/index ~/.npm/later", "-w", "a") == "host\none\nlater\n"
    assert host.run("cat ~/.npm/index", "--cache", "~/.npm") == "host\n"
    assert host.wsfs("check", "-w", "a", "--", "test", "!", "-e", cache / "index").returncode == 0
    assert json.loads(checked(host.wsfs("explain", "-w", "a", "--json", cache)).stdout)["paths"][0]["verdict"] == "private"
    refused(host.attempt("true", "--cache", host.project), "outside the workspace")
    checked(host.wsfs("rm", "a"))
