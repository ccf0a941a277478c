"""What the worktrees of a repository share: objects, refs and the stash."""

import pytest

from git_helpers import blocked, make_checkout, need_git, snapshot
from harness import GIT3, need

REFS = "git for-each-ref --format='%(refname) %(objectname)'"
FSCK = "git fsck --no-dangling --no-progress 2>&1"


def checkout(host, kind, storage):
    """The sibling has a commit of its own, and there are loose and packed objects and refs."""
    if storage != "files":
        need_git(host, 2, 48)
    if storage == "reftable":
        host.sh("git rev-parse --show-ref-format | grep -q reftable || git refs migrate --ref-format=reftable")
    repo = make_checkout(host, kind)
    repo.sh(f"""git branch packed; git tag -am v1 v1; git gc -q; git branch loose
        cd {repo.sibling}; echo work >work; git add work; git commit -qm work""")
    return repo


@pytest.fixture(params=["main-files", "linked-files", "main-new", "linked-reftable"])
def shared(request, host):
    return checkout(host, *request.param.split("-"))


def objects(git_dir):
    store = git_dir / "objects"
    files = [*store.glob("??/*"), *store.glob("pack/*.pack"), *store.glob("pack/*.idx")]
    return {path: path.read_bytes() for path in files}


def log(repo):
    return repo.host.wsfs("log", cwd=repo.top).stdout


def test_removing_the_repository_loses_no_history(shared):
    before = objects(shared.common), shared.sh(f"{REFS}; git reflog sibling")
    box = shared.start()
    box.fails("rm -rf $C", "Read-only file system")
    box.sh("find $C/objects $C/refs -type f -exec sh -c 'chmod u+w $0; true >$0' {} ';' 2>/dev/null")
    assert (objects(shared.common), shared.sh(f"{REFS}; git reflog sibling")) == before
    assert shared.sh(f"cd {shared.sibling}; {FSCK}; git status --short; git log -1 --format=%s") == "work\n"


def test_an_object_stays_as_it_is(host):
    main = make_checkout(host, "main")
    main.sh("git repack -qd; echo new | git hash-object -w --stdin")
    before = objects(main.common)
    box = main.start()
    for path in before:
        if path.suffix != ".idx":
            blocked(box, f"chmod u+w {path}; echo >>{path}", f"truncate -s0 {path}", f"mv {path} $C/x")
            blocked(box, f"mv {path.parent} $C/x")
            box.fails(f"ln {path} $C/x", "cross-device")
            box.sh(f"rm -f {path}; echo other >$C/x; mv -f $C/x {path}; test ! -e $C/x")
            assert box.sh(f"wc -c <{path}") == f"{len(before[path])}\n"
    box.sh(f"git clone -q . copy; cd copy; {FSCK}; cd ..; rm -rf copy")
    box.sh("""cd $C/objects; mkdir -p 00 tmp_objdir-incoming-x/00
        touch 00/tmp_obj_x pack/tmp_pack_x pack/.tmp-1-pack-0.pack tmp_objdir-incoming-x/00/00
        git prune --expire=now; rm pack/.tmp-1-pack-0.pack; ! find . -name '*tmp*' | grep .""")
    assert objects(main.common) == before
    main.run("git prune --expire=now", "--no-guard", "git-objects")
    assert len(objects(main.common)) == len(before) - 1


@pytest.mark.slow
def test_upkeep_is_quiet_and_makes_no_copies(shared):
    shared.sh("echo garbage | git hash-object -w --stdin; git config repack.writeBitmaps false")
    upkeep = """git gc -q --prune=now; git repack -adq; git repack -Adq; git repack -dq --geometric=2
        git prune --expire=now; git prune-packed; git maintenance run --quiet
        git maintenance run --quiet --task=incremental-repack --task=pack-refs --task=commit-graph"""
    before = objects(shared.common), shared.sh(REFS)
    shared.run(f"{upkeep}; git gc -q")
    after = objects(shared.common)
    shared.run(f"{upkeep}; git gc -q --aggressive")
    assert objects(shared.common) == after and before[0].items() <= after.items()
    packed = shared.sh("for i in $C/objects/pack/*.idx; do git show-index <$i | cut -d' ' -f2; done").split()
    assert len(packed) == len(set(packed))
    assert shared.sh(f"{FSCK}; {REFS}; find $C -name '*.keep'") == before[1]
    assert "guard" not in log(shared)


def test_repositories_in_grants(host):
    grant = host.tmp / "grant"
    host.sh(f"git clone -q --no-local . {grant}/old; git clone -q --no-local --bare . {grant}/bare")
    stores = (grant / "old/.git", grant / "bare")
    box = host.start("--rw", str(grant))
    box.sh(f"""cd {grant}/old; git commit -q --allow-empty -m two; git push -q ../bare main main:b
        git gc -q; git --git-dir ../bare repack -adq; git --git-dir ../bare branch -qD b; cd ..
        git clone -q old new; git clone -q --bare old new.git; git -C new gc -q; mv new moved
        rm -rf moved new.git; mv old old2; mv old2 old""")
    before = [objects(store) for store in stores], host.sh(f"git ls-remote {grant}/bare")
    assert [len(list(store.glob("objects/pack/*.pack"))) for store in stores] == [2, 2]
    for name in ("old", "bare"):
        box.fails(f"rm -rf {grant}/{name}", "Directory not empty")
    assert ([objects(store) for store in stores], host.sh(f"git ls-remote {grant}/bare")) == before
    assert (grant / "old/.git" / ("reftable/tables.list" if GIT3 else "packed-refs")).exists()
    host.run(f"rm -rf {grant}/old {grant}/bare", "--rw", str(grant), "--no-guard", "nested-repos")


def test_objects_and_refs_do_not_move_to_another_repository(host):
    host.sh("git repack -qad; git init -q ../other; git clone -q --no-local . ../third")
    box = host.start("--rw", str(host.tmp))
    for name in ("objects/pack", "reftable" if GIT3 else "refs/heads"):
        blocked(box, *(f"mv -T {host.home}/{top}/.git/{name} {host.home}/other/.git/{name}" for top in ("project", "third")))


def test_objects_stay_where_a_clone_of_the_hosts_links_to_them(host):
    host.sh("git repack -q; git clone -q . copy; git clone -q --bare . bare")
    before = objects(host.project / ".git")
    box = host.start()
    for path in before:
        for clone in ("copy/.git", "bare"):
            other = f"{clone}/{path.relative_to(host.project / '.git')}"
            box.attempt(f"ln {other} x; chmod u+w x; echo >>x")
            box.sh(f"rm -f x; chmod u+w {other}; echo >>{other}; truncate -s0 {other}")
    loose = next(path for path in before if not path.suffix)
    host.sh("rm -rf copy bare; git clone -q . copy; git clone -q --bare . bare")
    box.sh(f"""mv copy moved; git clone -q --local moved again; git -C again gc -q
        mv moved/.git/objects/pack packs; mv bare/objects/{loose.parent.name}/* packs
        for file in packs/*; do chmod u+w $file; echo >>$file; done; rm -rf moved again packs bare/objects/??""")
    assert objects(host.project / ".git") == before
    host.sh("git fsck")


@pytest.mark.old_formats
def test_a_new_ref_has_a_name_that_git_accepts(host):
    host.sh("git pack-refs --all; git rev-parse HEAD | tee .git/id >'.git/refs/heads/old one'")
    box = host.start()
    for name in ("refs/heads/a\x1bb", "refs/heads/a b", "refs/heads/a..b", "refs/a.lock/b"):
        blocked(box, f"cd .git; mkdir -p refs/a.lock; cat id >'{name}'", f"cd .git; cp id x; mv x '{name}'")
    for name in ("main-worktree/HEAD", "MERGE_HEAD", "refs/../x", "refs/a\x1bb", "refs//a"):
        blocked(box, f"cd .git; (sed 1d packed-refs; echo $(cat id) '{name}') >packed-refs.lock; mv packed-refs.lock packed-refs")
    box.sh("""rm .git/packed-refs.lock; rmdir .git/refs/a.lock; git branch -D 'old one'
        git branch 'é/a.b@c{d}'; git pack-refs --all; git fsck""")


def test_a_complete_history_does_not_become_shallow(host):
    host.sh("git commit -q --allow-empty -m two; git init -q ../empty")
    box = host.start()
    blocked(box, "git fetch --depth=1 . main", "git rev-parse HEAD >.git/x; mv .git/x .git/shallow")
    assert host.sh("git rev-list --count HEAD") == "2\n"
    script = f"for depth in 1 2; do git fetch -q --depth=$depth {host.project} main; git rev-list --count FETCH_HEAD; done"
    assert host.run(script, "--ro", str(host.project), cwd=host.home / "empty") == "1\n2\n"


@pytest.mark.old_formats
def test_a_checked_out_branch_cannot_be_reached_by_another_name(host):
    main = make_checkout(host, "main")
    main.sh(f"""git -C {main.sibling} switch -qc tickets/1; git branch real
        git symbolic-ref refs/heads/linked refs/heads/real; git pack-refs --all; git commit -q --allow-empty -m own""")
    box = main.start()
    box.sh("git rev-parse HEAD >$C/id; sed '1s/:.*/:sorted /;1q' $C/packed-refs >$C/x; sed 1d $C/packed-refs | tac >>$C/x")
    blocked(
        box,
        "chmod 0 $C/refs/heads",
        "ln -s testing $C/refs/heads/tickets",
        "cat $C/id >$C/refs/heads/tickets",
        "mkdir $C/refs/heads/real; cat $C/id >$C/refs/heads/real/x",
        "cat $C/id >$C/refs/heads/real.lock",
        "cd $C; cat x >packed-refs.lock; mv packed-refs.lock packed-refs",
    )
    box.sh("git -c core.sharedRepository=group branch tickets/2/a; git branch really")


def test_other_worktrees_branches_keep_their_values(shared):
    shared.sh("git commit -q --allow-empty -m own")
    kept = ["sibling", "main" if shared.linked else "linked", "release/1"]
    shared.sh("git branch release/1 v1; git branch -f loose")
    state = f"git rev-parse {' '.join(kept)} v1; git reflog sibling; git -C {shared.host.project} symbolic-ref HEAD"
    before = shared.sh(state)
    box = shared.start("--protect-ref", "release/*", "--protect-ref", "refs/tags/v*")
    for _ in ("loose", "packed"):
        for ref in [f"refs/heads/{name}" for name in kept] + ["refs/tags/v1"]:
            for command in (f"update-ref {ref} HEAD", f"update-ref -d {ref}", f"symbolic-ref {ref} refs/heads/loose"):
                assert box.attempt(f"git {command}").returncode != 0, command
        for command in ("branch -m sibling x", "branch -M loose release/1", "tag v2", "checkout -qB sibling"):
            assert box.attempt(f"git {command}").returncode != 0, command
        if shared.linked:
            assert box.attempt("git symbolic-ref main-worktree/HEAD refs/heads/x").returncode != 0
        assert shared.sh(state) == before
        box.sh("git branch -f loose; git pack-refs --all")
    box.sh("""git branch -f packed HEAD; git branch -m loose a/b; git branch -c a/b c; git branch -qD a/b packed
        git tag t; git tag -d t; git commit -q --allow-empty -m more""")
    # The guard follows the host.
    shared.sh(f"git -C {shared.sibling} switch -q c")
    assert box.attempt("git update-ref refs/heads/c HEAD").returncode != 0
    box.sh("git update-ref refs/heads/sibling HEAD")
    assert box.stop() == 0 and shared.sh(f"{FSCK}; find $C -name '*.lock'") == ""
    assert "another worktree has it checked out" in log(shared) and "--no-guard git-refs" in log(shared)
    shared.run("git update-ref refs/heads/c HEAD", "--no-guard", "git-refs")


def test_a_branch_that_is_being_rebased_is_checked_out(host):
    main = make_checkout(host, "main")
    main.sh(f"cd {main.sibling}; git commit -q --allow-empty -m a; ! git rebase -q -x false HEAD~ 2>&1")
    assert main.start().attempt("git update-ref refs/heads/sibling main").returncode != 0


@pytest.mark.old_formats
def test_refs_change_only_under_their_locks(host):
    repo = checkout(host, "main", "files")
    repo.sh("git commit -q --allow-empty -m own; touch $C/refs/heads/v.lock $C/shallow")
    paths = [repo.common / name for name in ("refs", "packed-refs", "logs/refs", "shallow")]
    before = snapshot(*paths)
    box = repo.start()
    box.sh("git rev-parse HEAD >$C/id")
    for name in ("refs/heads/loose", "refs/heads/sibling", "packed-refs", "shallow"):
        blocked(box, f"rm $C/{name}", f"mv $C/{name} $C/x", f"ln $C/{name} $C/x")
    for name in ("refs/heads/loose", "refs/heads/sibling", "refs/heads/packed", "packed-refs", "refs/heads/v.lock"):
        blocked(box, f"cat $C/id >$C/{name}", f"cp $C/id $C/x; mv $C/x $C/{name}")
    blocked(box, "mv $C/refs/heads $C/y", "rm $C/logs/refs/heads/loose", "mv $C/refs/heads/v.lock $C/refs/heads/v")
    blocked(box, "echo junk >$C/refs/heads/main")
    # A second value for a name, which git's search might find first; and a descriptor that was kept.
    box.sh("cd $C; cp packed-refs x; echo $(cat id) refs/heads/linked >>x")
    blocked(box, "cd $C; cat x >packed-refs.lock; mv packed-refs.lock packed-refs")
    box.sh("cd $C; exec 3>packed-refs.lock; cat packed-refs >&3; mv packed-refs.lock packed-refs; echo x >&3")
    assert snapshot(*paths) == before
    blocked(box, "chmod 0 $C/refs/heads/sibling")
    repo.sh("chmod 0 $C/refs/heads/sibling")
    blocked(box, "cd $C/refs/heads; git rev-parse v1^0 >../../x; cat ../../x >sibling.lock")
    blocked(box, "rm $C/refs/heads/v.lock", "touch -d yesterday $C/refs/heads/v.lock")
    repo.sh("touch -d '2 minutes ago' $C/refs/heads/v.lock")
    # Without a lock, as go-git does it.
    box.sh("cd $C/refs/heads; cat ../../id >main; cat ../../id >new; cat ../../id >new; rm new v.lock")


def test_listed_reftables_stay(host):
    repo = checkout(host, "linked", "reftable")
    repo.sh("""git config reftable.blockSize 256
        seq 500 | sed 's|.*|create refs/heads/b& HEAD|' | git update-ref --stdin; git pack-refs""")
    before = repo.sh(REFS)
    box = repo.start()
    table = "$C/reftable/$(head -1 $C/reftable/tables.list)"
    blocked(box, f"rm {table}", f"echo >>{table}", f"ln {table} $C/refs/x", "rm $C/reftable/tables.list")
    for names in ("true", "echo ../config", "cp *.ref x.ref; echo x.ref", "head -c99 0*.ref >y; mv y y.ref; echo y.ref"):
        blocked(box, f"cd $C/reftable; rm -f *.lock x.ref; ({names}) >tables.list.lock; mv tables.list.lock tables.list")
    box.sh("rm $C/reftable/*.lock; git branch -qD b1; git branch b1; git pack-refs")
    assert repo.sh(f"{FSCK}; {REFS}") == before


@pytest.mark.parametrize("formats", [("files", "reftable"), ("reftable", "files")])
def test_migrating_refs_fails_before_it_starts(host, formats):
    need_git(host, 2, 48)
    host.sh(f"git refs migrate --ref-format={formats[0]} 2>&1 || true; git clone -q --ref-format={formats[0]} . sub")
    before = host.sh(f"{REFS}; git -C sub show-ref")
    for where in (".", "sub"):
        assert host.attempt(f"git -C {where} refs migrate --ref-format={formats[1]}").returncode != 0
    assert host.sh(f"{FSCK}; {REFS}; git -C sub show-ref; find . -name 'ref_migration*'") == before


@pytest.mark.slow
@pytest.mark.parametrize("storage", ["files", "new", "reftable"])
def test_each_workspace_has_its_own_stash(host, storage):
    repo = checkout(host, "linked", storage)
    one, two = repo.start(), host.start(cwd=repo.sibling)
    push, names = "echo {0} >README; git stash -qm {0}".format, "git stash list --format=%gs | sed 's/.* //'"

    def stashes(*expected):
        assert [" ".join(side.sh(f"({names}; {FSCK}; {REFS} >/dev/null) 2>&1").split()) for side in (one, two, repo)] == [*expected]
        assert repo.sh("git rev-parse -q --verify refs/stash || true") == repo.sh("git stash list -1 --format=%H")
        assert "warning" not in repo.sh("git rev-parse 'stash@{1}' 'stash@{2}' 2>&1 || true")

    one.sh(push("a1"))
    two.fails("git stash pop", "No stash entries")
    two.sh(push("b1"))
    repo.sh(f"{push('mine')}; cd {host.project}; {push('other')}")
    one.sh(push("a2"))
    two.sh(push("b2"))
    stashes("a2 mine a1", "b2 b1", "b2 a2 other mine b1 a1")
    assert one.sh("git stash pop -q; cat README; git checkout -q .; git gc -q --prune=now") == "a2\n"
    stashes("mine a1", "b2 b1", "b2 other mine b1 a1")
    repo.sh("git gc -q")
    two.sh("git stash drop -q 1; git gc -q; git stash drop -q")
    stashes("mine a1", "", "other mine a1")
    repo.sh("git gc -q")
    assert two.attempt("git stash pop").returncode != 0
    two.sh("git stash clear")
    stashes("mine a1", "", "other mine a1")
    two.sh(push("b3"))
    one.sh("git stash clear")
    stashes("", "b3", "b3 other")
    assert repo.run(names, "--no-guard", "git-stash") == "b3\nother\n"
    repo.sh("git stash drop -q 1")
    assert host.run("git stash pop -q; cat README", cwd=repo.sibling) == "b3\n"
    stashes("", "", "")


@pytest.mark.old_formats
def test_no_trick_drops_the_stash_of_another(host):
    repo = make_checkout(host, "linked")
    host.sh("echo theirs >README; git stash -q")
    box = repo.start()
    for trick in ("git switch -q --ignore-other-worktrees main", "echo x >README; git stash -q; ! chmod 0 $C/logs/refs/stash"):
        box.sh(f"{trick}; git stash clear")
        assert repo.sh("git show stash:README") == "theirs\n"


@pytest.mark.parametrize("kind", ["main", "linked"])
def test_a_lock_of_the_hosts_cannot_be_taken_from_it(host, kind):
    """The host's git would then rename the run's lock, which is empty there, over its config or index."""
    repo = make_checkout(host, kind)
    locks = ("$G/index.lock", "$G/HEAD.lock", "$C/config.lock")
    repo.sh(f"for lock in {' '.join(locks)}; do cp ${{lock%.lock}} $lock; done")
    box = repo.start()
    for lock in locks:
        blocked(box, f"rm {lock}", f"mv {lock} ${{G}}/x", f"cp $G/index $G/x; mv $G/x {lock}")
    repo.sh(f"touch -d '2 minutes ago' {' '.join(locks)}")
    box.sh(f"rm {' '.join(locks)}; touch {' '.join(locks)}; rm {' '.join(locks)}; git commit -q --allow-empty -m more")


@pytest.mark.old_formats
def test_libgit2(host):
    need(host.call("python3", "-c", "import pygit2").returncode == 0, "pygit2 is not installed")
    repo = checkout(host, "main", "files")
    repo.sh(f"cd {repo.sibling}; echo theirs >README; git stash -q")
    (repo.top / "use.py").write_text("""if True:
        import pygit2
        repo = pygit2.Repository(".")
        who, head = repo.default_signature, repo.head.peel()
        new = repo.create_commit("HEAD", who, who, "two", head.tree_id, [head.id])
        repo.branches["loose"].rename("renamed").set_target(new)
        repo.compress_references()
        repo.branches["packed"].delete()
        open("README", "w").write("mine")
        repo.stash(who)
        repo.stash_pop()
        try:
            repo.branches["sibling"].set_target(new)
        except (OSError, pygit2.GitError):
            print("refused", open("README").read())""")
    assert repo.run("python3 use.py") == "refused mine\n"
    state = f"{FSCK}; git branch --format='%(refname:short) %(subject)'; git show stash:README"
    assert repo.sh(state) == "linked first\nmain two\nrenamed two\nsibling work\ntheirs\n"


@pytest.mark.old_formats
def test_gitpython(host):
    """It writes the config in place, as jj does."""
    need(host.call("python3", "-c", "import git").returncode == 0, "GitPython is not installed")
    repo = checkout(host, "main", "files")
    (repo.top / "use.py").write_text("""if True:
        import git
        repo = git.Repo(".")
        repo.index.add(["use.py"])
        new = repo.index.commit("two")
        repo.create_head("made", new).set_tracking_branch(repo.remotes.origin.refs.topic)
        repo.heads.loose.commit = new
        with repo.config_writer() as config:
            config.set_value("core", "pager", "planted")
        try:
            repo.heads.sibling.commit = new
        except OSError:
            print("refused", repo.git.config("core.pager"))""")
    assert repo.run("python3 use.py") == "refused planted\n"
    state = f"{FSCK}; git status -s; git config --local core.pager || git branch --format='%(refname:short) %(subject)%(upstream)'"
    assert repo.sh(state) == "linked first\nloose two\nmade tworefs/remotes/origin/topic\nmain two\npacked first\nsibling work\n"
