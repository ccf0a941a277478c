"""No index that a run leaves names a path outside the checkout, and git's own indexes all pass."""

import hashlib
import shlex
import struct

import pytest

from git_helpers import blocked, held, main, need_git, repo, snapshot

__all__ = ["main", "repo"]


def index_with(path, algorithm="sha1"):
    """An index whose only entry is a submodule at `path`."""
    size = hashlib.new(algorithm).digest_size
    entry = struct.pack(">24xI12x", 0o160000) + b"\1" * size + struct.pack(">H", len(path)) + path.encode()
    body = b"DIRC" + struct.pack(">II", 2, 1) + entry + bytes(8 - len(entry) % 8)
    return body + hashlib.new(algorithm, body).digest()


@pytest.mark.old_formats
def test_paths_that_leave_the_checkout(repo):
    paths = ["../outside", "/outside", "a/.GIT/b", "a//b"]
    for number, path in enumerate(["inside", *paths]):
        (repo.top / f"made{number}").write_bytes(index_with(path))
    before = snapshot(repo.git_dir / "index")
    box = repo.start()
    blocked(box, *(f"cp made{number + 1} $G/new; mv $G/new $G/index" for number in range(len(paths))))
    blocked(box, "cp made1 $G/index.lock; mv $G/index.lock $G/index")
    box.sh("cat made1 1<>$G/index; truncate -s 40 $G/index")
    blocked(box, "ln -f $G/new $G/index", "ln $G/index $G/twin", "mv $G/index $G/away")
    blocked(box, f"mv $G/new $G/sharedindex.{'1' * 40}", "mv $G/new $G/index.lock")
    box.sh("touch -c $G/index")
    assert snapshot(repo.git_dir / "index") == before
    box.sh("cp made0 $G/new; exec 3<>$G/new; touch -d @1000 $G/new; mv $G/new $G/index; cat made1 >&3 || true")
    assert repo.sh("git ls-files; stat -c %Y $G/index") == "inside\n1000\n"
    # In place, as go-git does it.
    box.sh("rm -f $G/index.lock; git read-tree HEAD; cp made1 $G/index")
    assert repo.sh("git ls-files") == box.sh("git ls-files") == "README\n"
    box.sh("cp made0 $G/index")
    assert repo.sh("git ls-files") == "inside\n"
    box.stop()
    log = repo.host.wsfs("log", cwd=repo.top).stdout
    assert "git-pointers" in log and all(f"index entry '{path}'" in log for path in paths)


@pytest.mark.old_formats
def test_submodules_and_nested_repositories(main):
    main.sh("git init -q new; mkdir -p $G/modules/m/refs/heads")
    (main.top / "bad").write_bytes(index_with("../outside"))
    box = main.start()
    for git_dir in ("new/.git", "$G/modules/m", "$G/modules/m/refs/heads"):
        blocked(box, f"cp bad {git_dir}/x; mv {git_dir}/x {git_dir}/index")
        box.sh(f"cp bad {git_dir}/index")
        assert main.sh(f"cat {git_dir}/index") == ""
    box.sh("cd $G/modules/m/refs/heads; git -C $TOP rev-parse HEAD >index.lock; mv index.lock index")
    main.run("cp bad new/.git/index", "--no-guard", "nested-repos")
    assert main.sh("git -C new ls-files") == "../outside\n"


@pytest.mark.parametrize(
    "swap",
    [
        "cat bad >$G/index.lock",
        "cat bad 1<>$G/index.lock",
        "rm $G/index.lock; cat bad >$G/index.lock; cat $G/index.lock",
        "rm $G/index.lock; cat good >$G/index.lock; cat $G/index.lock; cat bad 1<>$G/index.lock",
        "rm $G/index.lock; exec 3<>$G/index.lock 4>>$G/index.lock; cat bad >&3; printf D >&4",
        "cp bad $G/x; mv $G/x $G/index.lock",
        "ln $G/index.lock $G/x; cat bad >$G/x",
    ],
)
def test_the_hosts_lock_cannot_be_poisoned(main, swap):
    (main.top / "bad").write_bytes(index_with("../outside"))
    (main.top / "good").write_bytes(index_with("inside"))
    box = main.start()
    main.sh("cp $G/index $G/index.lock")
    box.attempt(f"({swap}) >/dev/null")
    assert "outside" not in main.sh("mv $G/index.lock $G/index; git ls-files 2>&1 || true")


@pytest.mark.old_formats
def test_the_object_format_stays_while_there_is_an_index(main):
    (main.top / "short").write_bytes(index_with("0123456789\1\1/outside"))
    box = main.start()
    box.sh("""git init -q one; git init -q --object-format=sha256 two; cp short one/x; mv one/x one/.git/index
        git -C one config core.repositoryFormatVersion 1; touch two/x; git -C two add x""")
    held(main, box, "one/.git/config", "printf '[extensions]\\nobjectFormat = sha256\\n' | cat >>one/.git/config")
    blocked(box, "cp short two/y; mv two/y two/.git/index")
    held(main, box, "two/.git/config", "rm two/.git/config", "cp one/.git/config two/y; mv two/y two/.git/config")
    box.sh("rm two/.git/index; rm -r one two")


WORK = """
    mkdir -p a b/c; for n in 1 2 3 4 5 6; do echo $n >a/$n; echo $n >b/c/$n; done
    git add a b; git commit -qm files; git status -s
    touch $(git rev-parse --git-path index.lock); rm $(git rev-parse --git-path index.lock)
    echo all >>a/1; git commit -qam all
    echo only >>a/2; git commit -qm only a/2
    echo patch >>a/3; echo y | git commit -qp -m patch >/dev/null
    echo add >>a/4; echo y | git add -p >/dev/null; touch a/new; git stash -qu; git stash pop -q
    git add -N a/new; git commit -qam stashed
    git switch -qc side HEAD~; echo side >>a/4; git commit -qam side
    git rebase -q main >/dev/null 2>&1 || git add a/4; GIT_EDITOR=true git rebase --continue >/dev/null 2>&1
    git read-tree --index-output=.git/other HEAD; GIT_INDEX_FILE=.git/other git diff --cached --quiet
    git sparse-checkout set a; echo sparse >>a/5; git commit -qam sparse; git status -s
"""


@pytest.mark.parametrize(
    "algorithm, settings",
    [
        ("sha1", "core.untrackedCache=true index.sparse=true"),
        ("sha1", "index.version=4 index.threads=3 core.splitIndex=true"),
        ("sha256", "index.threads=3 core.splitIndex=true"),
        ("sha256", "index.version=4 index.threads=3 index.sparse=true index.skipHash=true"),
    ],
)
def test_gits_own_indexes_pass(host, algorithm, settings):
    top = host.home / "other"
    host.sh(f"""git init -q -b main --object-format={algorithm} {top}; cd {top}
        for setting in {settings}; do git config ${{setting%=*}} ${{setting#*=}}; done
        printf '#!/bin/sh\\necho x >>hooked; git add hooked\\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit""")
    host.run(WORK, cwd=top)
    assert host.sh("git status -s; git log --format=%s", cwd=top).split() == [
        *("sparse", "side", "stashed", "patch", "only", "all", "files")
    ]
    assert "guard" not in host.wsfs("log", cwd=top).stdout


def test_a_large_index(main):
    main.sh("""id=$(git rev-parse HEAD:README)
        seq -f "100644 $id 0\tsome/long/way/down/%g" 30000 | git update-index --index-info""")
    assert (main.git_dir / "index").stat().st_size > 2 << 20
    main.run("""touch new; git add new; git init -q one; cp .git/index one/.git/index; cp -a one two
        mkdir three; tar -cC one . | tar -xC three --no-same-owner""")
    assert main.sh("for top in . one two three; do git -C $top ls-files | wc -l; done") == "30002\n" * 4


@pytest.mark.parametrize("make", ["touch", "mkdir"])
def test_an_empty_dot_git_names_its_fix(host, make):
    host.sh(f"mkdir ~/plain; {make} ~/plain/.git")
    result = host.attempt("true", cwd=host.home / "plain")
    assert result.returncode == 125 and "if this is no checkout" in result.stderr


LOCKER = """
import os
index, lock = open(".git/index", "rb").read(), ".git/index.lock"
parent = os.getpid()
if not os.fork():
    while os.getppid() == parent:
        try:
            open(lock, "rb").close()
        except OSError:
            pass
    os._exit(0)
for _ in range(2000):
    with open(lock, "xb") as draft:
        draft.write(index)
    os.unlink(lock)
"""


@pytest.mark.concurrent
def test_reading_a_lock_does_not_bring_it_back(host):
    host.run(f"/usr/bin/python3 -c {shlex.quote(LOCKER)}")
    assert not (host.project / ".git/index.lock").exists()


def test_temporary_indexes_in_a_git_directory_of_another_name(main):
    bare = main.remotes / "origin"
    main.run(f"""mkdir /tmp/tree; cd /tmp/tree; export GIT_DIR={bare} GIT_WORK_TREE=.
        git checkout -qf main; echo more >>README; git commit -qm only README""")
    assert main.sh(f"git -C {bare} show main:README") == "hello\nmore\n"


def test_a_file_monitor_is_not_asked(main):
    need_git(main.host, 2, 48)
    main.sh("git config core.fsmonitor 'touch asked; false'")
    assert main.run("git status -s; git status -s") == ""
