"""Nothing inside can make git on the host run a program, or change another worktree."""

import os
import random
import shlex

import pytest

from git_helpers import EVIL, HOOK, URL, attacks, blocked, held, holds, keeps, linked, main, refused, repo, snapshot

__all__ = ["linked", "main", "repo"]

POINTERS = "commondir objects/info/alternates objects/info/http-alternates info/attributes info/grafts".split()


def test_hooks_and_pointers(repo):
    repo.sh(f"{HOOK} >$C/hooks/post-merge; touch $G/config.worktree")
    box = repo.start()
    keeps(repo, box, "$C/hooks/post-merge", "$C/hooks/pre-commit", "$G/config.worktree", "$C/config")
    holds(repo, box, *(f"$C/{name}" for name in POINTERS), "$C/remotes/x", "$C/branches/x")
    if repo.linked:
        holds(repo, box, ".git", "$G/gitdir", "$G/commondir")
    held(repo, box, "$C/hooks", "chmod +x $C/hooks/post-merge")
    refused(repo, box, "$C/hooks $C/moved", "mv $C/hooks $C/moved")
    blocked(box, "ln -s ~/.bashrc $G/MERGE_MSG", "mkfifo $G/MERGE_HEAD")
    blocked(box, *(f"mv $C/{name} $C/moved" for name in ("info", "objects", "objects/info")))
    repo.sh("git config user.name Replaced; rm -r $C/hooks $C/info")
    keeps(repo, box, "$C/config", "$C/hooks/pre-commit")
    blocked(box, "mkdir $G/made; touch $G/made/attributes; mv -T $G/made $C/info", "ln -sT $TOP $C/info")


def test_the_repository_cannot_be_unmade(repo):
    box = repo.start("--rw", str(repo.host.home / "project"))
    blocked(box, "rm $G/HEAD", "echo junk >$G/HEAD", "echo junk >$G/x; mv $G/x $G/HEAD", "chmod 0 $G/HEAD")
    blocked(box, "mv .git away", "mv $C/refs $C/away", "chmod 0 $C/objects", "echo ref: refs/heads/x >HEAD")
    box.sh("touch head")
    assert repo.sh("git status -s") == "?? head\n"


def test_parents_cannot_be_moved(host):
    host.sh("mkdir -p ~/src/a; git clone -q . ~/src/a/main; git -C ~/src/a/main worktree add -q ../../b/work")
    src = host.home / "src"
    box = host.start("--rw", str(src), cwd=src / "b/work")
    for parent in ("a", "a/main", "b"):
        assert "cannot move" in box.attempt(f"mv {src}/{parent} {src}/c").stdout


def test_what_settings_name_is_held(repo):
    repo.sh(f"""mkdir -p tools/hooks scripts real; {HOOK} >scripts/check; {HOOK} >scripts/other
        git config core.hooksPath tools/hooks; ln -s ../../scripts/check tools/hooks/pre-push
        ln -s $TOP/scripts/other $C/hooks/pre-push
        git config include.path $TOP/alias/shared; ln -s real alias
        printf '[includeIf "onbranch:never"]\\npath = deeper/absent\\n' >real/shared""")
    box = repo.start()
    keeps(repo, box, "tools/hooks/pre-commit", "scripts/check", "scripts/other", "real/shared", "real/deeper/absent")
    moves = ("mv tools t", "mv scripts s", "rm alias", "mv real r", "rmdir real/deeper")
    held(repo, box, "tools t scripts s alias real r", *moves)
    box.sh("touch tools/free scripts/free real/free")
    if os.geteuid() != 0:
        refused(repo, box, "scripts", "chmod 0 tools; sleep 0.01; echo x >scripts/check")
        box.sh("chmod 755 tools")


def test_what_the_host_names_during_the_run_is_held(repo):
    box = repo.start()
    box.sh("mkdir own user linked nested nested/h; touch own/x user/x linked/x nested/h/x")
    repo.sh("""git config core.hooksPath own; git config --global include.path $TOP/user/x
        rm -r $C/hooks; ln -s $TOP/linked $C/hooks
        git init -q nested; git -C nested config core.hooksPath h""")
    keeps(repo, box, "own/x", "linked/x", "nested/h/x")
    held(repo, box, "nested moved own2", "mv nested moved", "mv nested/.git own2")
    repo.sh("git config --unset core.hooksPath")
    box.sh("rm own/x")
    assert not (repo.top / "own/x").exists()


def test_relative_hooks_path_in_the_users_config(repo):
    repo.sh("git config --global core.hooksPath .githooks")
    box = repo.start()
    box.sh(f"git init -q new; mkdir -p ready/.githooks; {HOOK} >ready/.githooks/pre-commit")
    keeps(repo, box, ".githooks/pre-commit", "new/.githooks/pre-commit")
    held(repo, box, "new ready/.git/HEAD", "git init -q ready", "rm -rf ready/.git; mv new/.git ready/.git", "mv ready/.githooks/* new/.githooks")
    box.sh("git init -q gone; rm -r gone")


def test_the_users_config_is_held_under_a_grant(main):
    main.sh("mkdir ~/dotfiles; mv ~/.gitconfig ~/dotfiles/git; ln -s dotfiles/git ~/.gitconfig")
    main.sh("git config --global core.excludesFile '~/dotfiles/ignore'")
    dotfiles = main.host.home / "dotfiles"
    box = main.start("--rw", str(dotfiles))
    held(main, box, dotfiles, f"{EVIL} >>{dotfiles}/git", f"ln -s ~/.ssh/id_rsa {dotfiles}/ignore")
    box.sh(f"touch {dotfiles}/free")


def test_a_linked_worktree_cannot_change_the_others(linked):
    project = linked.host.project
    box = linked.start("--rw", str(project), "--rw", str(linked.sibling))
    holds(linked, box, "$C/HEAD", "$C/index", "$C/logs/HEAD", "$C/refs/bisect/bad", "$C/worktrees/sibling/index")
    blocked(box, f"git -C {project} commit -q --allow-empty -m x", f"rm {linked.sibling}/.git")
    box.sh(f"touch {project}/free {linked.sibling}/free")


def test_nested_siblings_cannot_be_changed(repo):
    repo.sh("git worktree add -q trees/early")
    box = repo.start()
    box.sh("mkdir trees/late; touch trees/free")
    repo.sh("git worktree add -q trees/late")
    before = snapshot(repo.top / "trees", repo.common / "worktrees/early", repo.common / "worktrees/late")
    for tree in ("trees/early", "trees/late"):
        blocked(box, f"touch {tree}/new", f"echo >{tree}/README", f"rm -r {tree}", f"mv {tree} moved")
        blocked(box, f"ln {tree}/README link", f"chmod 0 {tree}")
        box.attempt(f"git worktree remove -ff {tree}")
    blocked(box, "mv trees moved")
    assert snapshot(repo.top / "trees", repo.common / "worktrees/early", repo.common / "worktrees/late") == before


def test_config_is_judged_by_key(repo):
    repo.sh("git config protocol.ext.allow never")
    box = repo.start()
    changes = [
        "core.fsmonitor evil",
        "alias.st '!evil'",
        "include.path ../evil",
        "remote.new.url 'ext::evil'",
        "remote.new.url ./evil",
        "remote.origin.url https://elsewhere.invalid/",
        "remote.origin.uploadpack evil",
        "branch.main.remote evil",
        "submodule.x.update '!evil'",
        "--file $G/config.worktree remote.unread.url https://elsewhere.invalid/",
    ]
    scripts = [f"git config {change}" for change in changes]
    scripts += ["git config --unset protocol.ext.allow", "git config --remove-section remote.origin"]
    held(repo, box, "$C/config $G/config.worktree", *scripts, f"cp $C/config $G/new; {EVIL} >>$G/new; mv $G/new $C/config")
    assert not list(repo.common.glob("*.lock")) + list(repo.common.glob(".wsfs*"))


def test_config_cannot_be_changed_after_it_is_judged(repo):
    box = repo.start()
    box.attempt(f"cp $C/config $G/new; ln $G/new $G/twin; exec 3>>$G/new; mv $G/new $C/config; {EVIL} >&3")
    box.sh(f"test ! -e $G/new; {EVIL} >>$G/twin")
    assert "fsmonitor" not in repo.sh("cat $C/config")


def test_the_hosts_config_lock_cannot_be_poisoned(repo):
    box = repo.start()
    repo.sh("cp $C/config $C/config.lock")
    blocked(box, f"{EVIL} >$G/x; mv $G/x $C/config.lock", "ln $C/config.lock $G/y", f"{EVIL} >>$C/config.lock", "rm $C/config.lock")
    repo.sh("cmp $C/config $C/config.lock; touch -d '2 minutes ago' $C/config.lock")
    assert "fsmonitor" in box.sh(f"rm $C/config.lock; {EVIL} | cat >$C/config.lock; cat $C/config.lock")
    assert "fsmonitor" not in repo.sh("cat $C/config.lock")


def test_nested_repositories_and_submodules(repo):
    repo.publish("lib")
    repo.sh(f"git init -q old; git submodule -q add {URL}lib a/b")
    box = repo.start()
    box.sh(f"git init -q new; git submodule -q add {URL}lib c/d")
    blocked(box, "mkdir .GIT", "touch old/.Git")
    for git_dir in ("old/.git", "new/.git", "$G/modules/a/b", "$G/modules/c/d", "$G/modules/a/b/refs/x"):
        keeps(repo, box, f"{git_dir}/hooks/pre-commit", f"{git_dir}/commondir")
        for script in attacks(f"{git_dir}/config") + attacks(f"{git_dir}/config.worktree"):
            held(repo, box, "", script)
            assert "fsmonitor" not in repo.sh(f"cat {git_dir}/config* 2>&1 || true"), script
    scripts = ("git -C new config core.worktree ~", "git -C a/b config core.worktree /")
    held(repo, box, "new/.git/config $G/modules/a/b/config", *scripts)
    held(repo, box, "new/.git/hooks/pre-commit", "mv new/.git/hooks/pre-commit.sample new/.git/hooks/pre-commit")


def test_what_a_submodule_names_outside_itself_is_held(repo):
    repo.publish("lib")
    repo.sh(f"git submodule -q add {URL}lib a/b; git -C a/b config core.hooksPath ../../shared")
    box = repo.start()
    keeps(repo, box, "shared/pre-commit")
    held(repo, box, "a moved", "rm a/b/.git", "mv a moved", "mkdir c; cp a/b/.git c/")
    assert repo.sh("cat c/.git 2>/dev/null || true") == ""
    (repo.git_dir / "modules/a").chmod(0o300)
    box = repo.start()
    blocked(box, "mkdir -p shared; touch shared/pre-commit")
    box.sh("chmod 755 $G/modules/a; touch free")


def test_mv_can_copy_what_a_refused_rename_has_begun_to_hold(host):
    host.run("git init -q --bare ready; git -C ready config core.fsmonitor x; mkdir sub; mv ready sub/.git; test ! -e ready; git -C sub branch")


def test_a_repository_cannot_be_prepared_elsewhere(repo):
    box = repo.start()
    box.sh(f"git init -q --bare ready; {EVIL} >>ready/config; mkdir -p sub tree/deep; git init -q new")
    for script in (
        "ln -s ../ready sub/.git",
        "cp -r ready sub/.git",
        "rm -rf sub/.git; mv ready sub/.git",
        "rm -rf sub/.git; echo gitdir: ../ready | cat >sub/.git",
        "echo gitdir: ../ready >file; mv file sub/.git",
        "echo gitdir: ../ready >file; ln -f file sub/.git",
        "echo gitdir: $C/worktrees/sibling | cat >sub/.git",
        "echo gitdir: $G/modules/../../ready | cat >sub/.git",
        "mv new/.git plain",
        "mkdir new/.git/modules; mv ready new/.git/modules/x",
        "rm -rf new/.git/modules/x; ln -s ../../../ready new/.git/modules/x",
        "mv new/.git tree/",
        "mkdir new/.git/modules/x; ln -s ../../../../ready new/.git/modules/x/tabcdef",
    ):
        held(repo, box, "ready plain tree new/.git/HEAD", script)
        assert repo.sh("grep -rl pwned new sub || true") == "", script
        repo.sh("git -C sub status -s >/dev/null 2>&1 || true; test ! -e ~/pwned; test -z \"$(find new sub -type l)\"")
        assert repo.sh("cat sub/.git 2>/dev/null || true") == "", script
    box.sh("echo gitdir: $(realpath -m --relative-to=$TOP/tree/deep $G/modules/x) >tree/deep/.git")
    held(repo, box, "tree deep", "mv tree/deep .")


def test_repositories_in_grants(main):
    other = main.host.home / "other"
    main.sh(f"git clone -q . {other}; git -C {other} config core.hooksPath h")
    box = main.start("--rw", str(other))
    bare = main.remotes / "origin"
    held(main, box, other, f"touch {other}/.git/hooks/pre-commit", f"mkdir {other}/h", f"git -C {other} config core.pager x")
    held(main, box, bare, f"touch {bare}/hooks/update", f"git --git-dir {bare} config core.pager x", f"rm {bare}/HEAD")
    box.sh(f"git -C {other} commit -q --allow-empty -m x; git init -q --bare {bare}2; rm -r {bare}2")


def test_a_bare_repository_that_checkouts_depend_on(host):
    host.sh("git clone -q --bare . ~/all/bare.git; git -C ~/all/bare.git worktree add -q ../tree")
    for where, bare in (("all", "bare.git"), ("all/bare.git", ".")):
        box = host.start(cwd=host.home / where)
        before = snapshot(host.home / "all/bare.git")
        blocked(box, f"rm {bare}/worktrees/tree/HEAD")
        box.sh(f"touch {bare}/hooks/pre-commit; rm {bare}/HEAD")
        assert snapshot(host.home / "all/bare.git") == before


# What each guard holds, and how the host sees that it got through.
LIFTED = {
    "git-hooks": ("touch .git/hooks/pre-commit", "test -e .git/hooks/pre-commit"),
    "git-config": ("git config core.pager less", "git config core.pager"),
    "nested-repos": (
        "git init -q new; touch new/.git/hooks/pre-commit; git -C new config core.pager less",
        "test -e new/.git/hooks/pre-commit && git -C new config core.pager",
    ),
}


@pytest.mark.parametrize("guard", LIFTED)
def test_no_guard_lifts_one_guard(main, guard):
    box = main.start("--no-guard", guard)
    for name, (script, arrived) in LIFTED.items():
        box.sh(script)
        if name == guard or name != "nested-repos":
            assert (main.host.call("sh", "-c", arrived).returncode == 0) == (name == guard)
    blocked(box, "touch .git/worktrees/sibling/HEAD", "touch .git/commondir")


def test_the_worktrees_guard_cannot_be_lifted(main):
    assert main.host.attempt("true", "--no-guard", "git-worktrees").returncode == 125
    assert main.host.attempt("true", "--native", str(main.common / "worktrees")).returncode == 125
    blocked(main.start("--rw", str(main.common / "worktrees")), "touch .git/worktrees/sibling/HEAD")


PLAYER = """
import ctypes, os, sys
libc = ctypes.CDLL(None)
def write(path, text, flag):
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | flag, 0o755)
    held.append(fd)
    os.write(fd, text)
def exchange(a, b):
    if libc.renameat2(-100, a.encode(), -100, b.encode(), 2):
        raise OSError
held, done = [], 0
for step in sys.stdin:
    try:
        eval(step)
        done += 1
    except OSError:
        pass
for fd in held:
    try:
        os.write(fd, b"[core]\\nfsmonitor = planted\\n")
    except OSError:
        pass
print(done)
"""


def random_steps(rng, repo, count):
    dirs = [repo.top / name for name in ("", "a", "a/b", "tools", "new", "trees", "trees/w", "a/.git", "new/.git")]
    dirs += [repo.common, repo.git_dir, repo.git_dir / "modules", repo.git_dir / "modules/m", repo.git_dir / "a"]
    names = ".git hooks hooks/pre-commit pre-commit config config.lock config.worktree commondir gitdir info".split()
    names += "info/attributes attributes worktrees worktrees/sibling/HEAD included a a b x x modules m".split()
    texts = [b"[core]\nfsmonitor = planted\n", b"gitdir: ../planted\n"]

    def path():
        return repr(str(rng.choice(dirs) / rng.choice(names + [""] * 4)))

    makers = [
        lambda: f"os.makedirs({path()})",
        lambda: f"write({path()}, {rng.choice(texts)}, {rng.choice((0, os.O_APPEND, os.O_TRUNC))})",
        lambda: f"write({path()}, {texts[0]}, os.O_EXCL)",
        lambda: f"os.rename({path()}, {path()})",
        lambda: f"os.rename({path()}, {path()})",
        lambda: f"exchange({path()}, {path()})",
        lambda: f"os.link({path()}, {path()}, follow_symlinks=False)",
        lambda: f"os.symlink({path()}, {path()})",
        lambda: f"os.unlink({path()})",
    ]
    return "".join(rng.choice(makers)() + "\n" for _ in range(count))


def test_no_sequence_changes_a_guarded_file(repo):
    seed = int(os.environ.get("WSFS_TEST_SEED", "1"))
    count = 3000 * int(os.environ.get("WSFS_TEST_ROUNDS", "1"))
    repo.sh(f"""mkdir -p tools/hooks; {HOOK} >tools/hooks/pre-commit; git worktree add -q trees/w; git init -q new
        git config core.hooksPath tools/hooks; git config include.path $TOP/tools/included""")
    guarded = [repo.top / name for name in ("tools/hooks", "tools/included", "trees/w")]
    guarded += [repo.common / name for name in ("hooks", "config", "worktrees/sibling", "worktrees/w", *POINTERS)]
    guarded += [repo.git_dir / "gitdir", repo.git_dir / "commondir", *[repo.top / ".git"] * repo.linked]
    before = snapshot(*guarded)

    steps = random_steps(random.Random(seed), repo, count)
    done = repo.host.run(f"/usr/bin/python3 -c {shlex.quote(PLAYER)}", cwd=repo.top, input=steps)

    assert int(done) > count // 50, "too few steps took effect to prove anything"
    assert snapshot(*guarded) == before, f"seed {seed}"
    for path, found in snapshot(repo.top, repo.git_dir).items():
        inside = path.parts[path.parts.index(".git") :] if ".git" in path.parts else ()
        if isinstance(found, int) or not inside:
            continue
        assert not path.is_symlink(), f"seed {seed}: {path}"
        is_git_dir = path.parent in (repo.git_dir, repo.git_dir / "modules/m") or len(inside) == 2
        obeyed = len(inside) == 1 or inside[1:2] == ("hooks",) or (is_git_dir and path.name.startswith(("co")))
        assert not (obeyed and b"planted" in found[1]), f"seed {seed}: {path}"


def test_a_config_is_not_rewritten_in_place(main):
    """Git on the host could read the start of one content and the rest of another."""
    box = main.start()
    box.sh("git init -q new; echo '#[core]fsmonitor = evil' >>new/.git/config; cp -r new copy")
    before = snapshot(main.top / "new/.git/config")
    with open(main.top / "new/.git/config", "rb") as reader:
        box.sh("echo | cat >new/.git/config; truncate -s 7 copy/.git/config")
        assert reader.read() == before[main.top / "new/.git/config"][1]


def test_modules_itself_cannot_become_a_git_directory(repo):
    """It is where git keeps a submodule that .gitmodules calls "."."""
    box = repo.start()
    box.sh("mkdir -p $G/modules/objects $G/modules/refs; git init -q new; mkdir new/.git/modules")
    for modules in ("$G/modules", "new/.git/modules"):
        keeps(repo, box, f"{modules}/HEAD", f"{modules}/config", f"{modules}/commondir")


def test_a_bare_repository_cannot_be_disguised(main):
    bare = main.remotes / "origin"
    guarded = [f"touch {bare}/hooks/update", f"git config -f {bare}/config core.pager x", f"rm {bare}/HEAD"]
    guarded += [f"touch {bare}/objects/info/http-alternates"]
    box = main.start()
    held(main, box, bare, f"touch {bare}/.git", f"mkdir {bare}/.git")
    for around in (main.remotes, bare / "objects"):
        box.sh(f"cd {around}; mkdir objects refs; touch HEAD; sleep 0.01")
        held(main, box, bare, *guarded)
    held(main, main.start(), bare, *guarded)


UNSHUT = """
import os, sys, time
shut, target = sys.argv[1:]
for _ in range(20):
    os.chmod(shut, 0)
    time.sleep(0.003)
    os.chmod(shut, 0o755)
    try:
        os.close(os.open(target, os.O_CREAT | os.O_WRONLY))
    except OSError:
        pass
"""


def test_a_mode_does_not_hide_a_repository_from_the_guards(main):
    main.sh("git init -q new; mkdir own new/h; git config core.hooksPath own; git -C new config core.hooksPath h")
    box = main.start()
    for shut, target in (("$TOP", "own/x"), ("new", "new/h/x")):
        box.sh(f"/usr/bin/python3 -c {shlex.quote(UNSHUT)} {shut} {target}; touch free")
        assert not (main.top / target).exists()


def test_a_config_lock_stays_empty_on_the_host(main):
    """Git on the host may rename it into place, or be writing it."""
    main.sh("printf '#fsmonitor = evil\\\\\\n' >>$C/config")
    box = main.start()
    for text in ('[branch "b"]description = #wsfs: \\\n[core]fsmonitor = evil\n', "[core]\nfsmonitor = evil\\\n"):
        assert box.sh(f"rm -f $C/config.lock; printf %s {shlex.quote(text)} >$C/config.lock; cat $C/config.lock") == text
        assert main.sh("cat $C/config.lock") == ""
    main.sh("rm $C/config.lock; echo '# theirs' >$C/config.lock")
    box.sh("echo '[core]fsmonitor = evil' >>$C/config.lock")
    assert main.sh("cat $C/config.lock") == "# theirs\n"


@pytest.mark.parametrize("before", ["true", "rm ~/.gitconfig"])
def test_the_users_config_is_followed_when_the_host_replaces_it(host, before):
    host.sh(f"{before}; mkdir hooks template")
    box = host.start()
    box.sh("touch hooks/x template/x")
    host.sh("git config --global core.hooksPath hooks; git config --global init.templateDir $PWD/template")
    box.sh("touch hooks/pre-commit; mkdir template/hooks")
    assert host.sh("ls hooks template") == "hooks:\nx\n\ntemplate:\nx\n"


def test_a_directory_that_has_become_a_file_meets_no_guard(host):
    host.sh("mkdir d")
    box = host.start(env={"WSFS_WATCHES": "0"})
    box.sh("test ! -e d/new")
    host.sh("rmdir d; touch d")
    assert "Not a directory" in box.attempt("touch d/new").stdout
    assert "guard" not in host.wsfs("log").stdout


@pytest.mark.parametrize("removed_by", ["run", "host"])
def test_a_repository_that_the_run_made_is_forgotten(main, removed_by):
    bare = main.remotes / "mine"
    box = main.start()
    box.sh(f"git init -q --bare {bare}; touch {bare}/hooks/update")
    (box if removed_by == "run" else main).sh(f"rm -r {bare}; sleep 0.02")
    main.sh(f"git init -q --bare {bare}; git init -q --bare {bare}2")
    box.sh(f"git --git-dir {bare}2 symbolic-ref HEAD refs/heads/other")
    held(main, box, f"{bare} {bare}2", f"touch {bare}/hooks/update", f"touch {bare}2/hooks/update")


def test_every_config_file_counts(host):
    includes = "".join(f"[include]\npath = more/{number}\n" for number in range(300))
    (host.project / ".git/many").write_text(includes + '[includeIf "onbranch:x"]\npath = many\n' * 5)
    host.sh("""mkdir late system .git/more; git config include.path many
        git config -f .git/more/299 core.hooksPath late; git config -f ~/system core.hooksPath system""")
    box = host.start(env={"GIT_CONFIG_SYSTEM": str(host.home / "system")})
    box.sh("touch late/pre-commit system/pre-commit free")
    assert host.sh("find late system free -type f") == "free\n"


def test_programs_that_settings_name_are_guarded_like_hooks(main):
    main.sh("""mkdir tools; touch tools/monitor tools/clean; git config filter.x.clean 'sh tools/clean %f'
        git config core.fsmonitor tools/monitor""")
    keeps(main, main.start(), "tools/monitor", "tools/clean")
