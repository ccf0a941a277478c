"""A task from start to merge: new, list and rm."""

import json
import os
import stat

import pytest

from git_helpers import need_git
from harness import TIMEOUT, WSFS, checked, eventually, refused
from plan_support import write
from task_support import listing, new, tree


def state(host):
    """All that a task adds to the machine."""
    return host.sh(
        "git for-each-ref --format='%(refname)'; find .git/worktrees 2>/dev/null || :\n"
        "find ~/*.worktrees ~/tasks ~/wsfs-links/* ~/.local/share/wsfs/links/* ~/.local/share/wsfs/state/*/* 2>/dev/null || :"
    )


def test_three_tasks_at_once(host):
    before = state(host)
    names = ["fix-login", "fix-cart", "docs"]
    work = 'echo $WSFS_WORKSPACE >$WSFS_WORKSPACE; git add .; git commit -qm work; touch draft; echo; read -r _; rm draft'
    agents = [host.spawn(WSFS, "new", name, "--", "sh", "-ec", work) for name in names]
    for agent in agents:
        assert agent.stdout.readline() == "\n", agent.stderr.read()

    rows = listing(host)
    for name in names:
        row = rows[name]
        assert (row["state"], row["branch"], row["project"]) == ("running", name, str(tree(host, name)))
        assert (row["ahead"], row["uncommitted"]) == (1, 1) and row["size"] > 0
        refused(host.wsfs("rm", "--force", name), "running")
    assert host.sh(f"{WSFS} list | awk '$1 == \"docs\" {{print $2, $5, $7, $8}}'") == "running docs 1 1\n"

    for name, agent in zip(names, agents):
        assert agent.communicate("\n")[1] == "" and agent.returncode == 0
        assert name in checked(host.wsfs("review", "-w", name)).stdout.split("\n", 1)[1]
        refused(host.wsfs("rm", name), "1 unmerged commit")
        host.sh(f"git merge -q --no-edit {name}")
        assert checked(host.wsfs("rm", name)).stderr == ""
    assert host.sh("cat fix-login fix-cart docs; git fsck --no-dangling").split() == names
    assert state(host) == before
    assert new(host, "docs") == f"{host.home}/wsfs-links/docs\n"


def test_where_a_task_starts(host):
    host.sh("git branch old; git commit -q --allow-empty -m second; git clone -q --bare . ../shop.git")
    subject = "--", "git", "log", "-1", "--format=%s"
    assert new(host, "old", *subject) == "first\n"
    assert new(host, "inner", *subject, cwd=tree(host, "old")) == "first\n" and tree(host, "inner").is_dir()
    assert new(host, "from", "--from", "main", *subject, cwd=tree(host, "old")) == "second\n"
    assert new(host, "bare", *subject, cwd=host.home / "shop.git") == "second\n"
    assert new(host, "next", "-C", host.home / "shop.worktrees/bare", *subject) == "second\n"
    write(host.home / ".config/wsfs/policy", "worktree-dir ~/tasks")
    assert json.loads(new(host, "moved", "--json"))["project"] == f"{host.home}/tasks/moved"
    assert host.wsfs("new", "fails", "--", "sh", "-c", "exit 7").returncode == 7

    for name in listing(host):
        checked(host.wsfs("rm", name))
    assert host.sh("git branch --format='%(refname:short)'; git -C ../shop.git worktree list | wc -l") == "main\nold\n1\n"


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["a", "--from", "nowhere"], "names no commit"),
        (["main", "--from", "HEAD"], "leave out --from"),
        (["main"], "project"),
        (["a.lock"], "not a valid branch name"),
        (["../a"], "not a valid branch name"),
        (["@{-1}"], "not a valid branch name"),
        (["a", "--policy", "absent"], "absent"),
        (["a", "--hide", "."], "hides the workspace"),
        (["a", "--copy", "/etc/passwd"], "pattern"),
        (["a", "-C", "/usr/share"], "no git repository"),
        (["taken"], "something is there"),
        (["a", "--json", "--", "true"], "--json"),
        ([], "BRANCH is missing"),
    ],
)
def test_a_start_that_fails_leaves_nothing(host, arguments, words):
    write(host.home / "wsfs-links/taken")
    before = state(host)
    refused(host.wsfs("new", *arguments), words)
    assert state(host) == before


def test_a_start_that_is_interrupted_leaves_nothing(host):
    host.sh("echo 'README filter=stop' >.gitattributes; git add .; git commit -qm filter")
    host.sh("git config --global filter.stop.smudge 'kill -INT 0'")
    before = state(host)
    assert host.spawn("setsid", WSFS, "new", "a").wait(TIMEOUT) != 0
    assert state(host) == before


def test_copy_brings_untracked_files_but_no_hidden_one(host):
    for path in (".env", ".env.secret", "api/.env", "config/local.yml", "api/config/local.yml", "keys/a", "other"):
        write(host.project / path, path, 0o600)
    (host.project / ".env.link").symlink_to(write(host.home / "outside", "outside"))
    write(host.home / ".config/wsfs/policy", "copy .env*\ncopy keys/\nhide .env.secret\nhide ~/project/keys")
    new(host, "a", "--copy", "./config/*.yml")
    top = tree(host, "a")
    assert host.sh("git ls-files -o", cwd=top).split() == [".env", ".env.link", "api/.env", "config/local.yml"]
    assert (top / ".env").read_text() == ".env" and stat.S_IMODE((top / ".env").stat().st_mode) == 0o600
    assert (top / ".env.link").is_symlink()

    assert listing(host)["a"]["uncommitted"] == 0
    write(top / "api/.env", "edited")
    refused(host.wsfs("rm", "a"), "1 uncommitted file (api/.env)")


@pytest.mark.parametrize("ignored", ["", ".env"])
@pytest.mark.parametrize("setup", ["true", "echo port >>.env"])
def test_a_copy_is_a_loss_once_its_original_has_gone(host, ignored, setup):
    write(host.project / ".git/info/exclude", f"dist\n{ignored}\n")
    host.sh("echo key >.env; mkdir dist; echo built >dist/a")
    new(host, "a", "--copy", ".env", "--copy", "dist", "--setup", setup)
    host.sh("git clean -qxdf")
    refused(host.wsfs("rm", "a"), "1 uncommitted file (.env)")
    assert "key" not in checked(host.wsfs("diff", "--all", "-w", "a")).stdout
    write(host.project / ".env", "another key\n")
    checked(host.wsfs("rm", "a"))


def test_a_copy_from_another_task_is_a_loss_only_if_no_checkout_has_it(host):
    write(host.project / "shared", "shared\n")
    new(host, "a", "--copy", "shared")
    write(tree(host, "a") / "own", "own\n")
    for name in "bc":
        new(host, name, "--copy", "shared", "--copy", "own", cwd=tree(host, "a"))
    assert (tree(host, "b") / "own").exists()
    checked(host.wsfs("rm", "b"))
    checked(host.wsfs("rm", "--force", "a"))
    refused(host.wsfs("rm", "c"), "1 uncommitted file (own)")


SUBMODULE = "git -c protocol.file.allow=always submodule -q add ~/project sub; git commit -qm sub; git branch kept"
IGNORE = "echo >>~/project/.git/info/exclude"
SQUASH = "echo a >work; git add .; git commit -qm work; (cd ~/project; git merge -q --squash a; git commit -qm squashed)"


@pytest.mark.parametrize(
    "work, words",
    [
        ("echo more >>README; touch a b c d", "5 uncommitted files (README, a, b, ...)"),
        ("git switch -q --detach; git commit -q --allow-empty -m lost", "1 unmerged commit (on a detached HEAD)"),
        ("git commit -q --allow-empty -m lost; git worktree remove .", "1 unmerged commit (a)"),
        ("git worktree lock .", "locked"),
        (f"{IGNORE} plans; mkdir plans; echo next >plans/next.md", "1 uncommitted file (plans/next.md)"),
        (f"{IGNORE} .env; mkdir -p src/build; touch src/build/.env", "(src/build/.env)"),
        (f"{IGNORE} build; git clone -q . build/x; git -C build/x commit -q --allow-empty -m x", "unpushed commit (build/x)"),
        (f"{IGNORE} lib; git clone -q . lib; cd lib; echo >>README; git stash -q", "unpushed commits (lib)"),
        (f"{IGNORE} lib; git init -q lib; touch lib/draft", "(lib/draft)"),
        (f"{SQUASH}; echo ' ' >>work; git commit -qam space", "2 unmerged commits (a)"),
        ("echo in >>~/project/.git/info/exclude; git worktree add -q in; touch in/draft", "(in/draft)"),
        (f"{SUBMODULE}; touch sub/draft", "(sub/draft)"),
        (f"{SUBMODULE}; cd sub; git commit -q --allow-empty -m lost; git switch -q --detach HEAD~", "unpushed commit (sub)"),
        (f"{SUBMODULE}; git -C sub commit -q --allow-empty -m lost; git submodule -q deinit -f sub", "unpushed commit (.git/modules/sub)"),
        (f"{SUBMODULE}; git -C sub commit -q --allow-empty -m lost; git rm -qf sub; git commit -qm gone; git tag x", "unpushed commit (.git/"),
        (f"{SUBMODULE}; git submodule -q deinit -f sub; touch sub/draft", "(sub/draft)"),
        (f"{IGNORE} lib; git clone -q . lib; cd lib; git switch -qd; git commit -q --allow-empty -m x; git tag v1", "unpushed commit (lib)"),
        (f"{IGNORE} build; git init -q --bare build/x; git push -q build/x $(git commit-tree -m x HEAD:):refs/heads/x", "commit (build/x)"),
        (f"{IGNORE} lib; git clone -q . lib; git -C lib config core.worktree ~/project; touch lib/draft", "(lib/draft)"),
        (f"{IGNORE} plans; mkdir -p plans/build; touch plans/build/steps.md", "(plans/build/steps.md)"),
        ("git update-index --assume-unchanged README; echo more >>README", "1 uncommitted file (README)"),
        ("git update-index --skip-worktree README; echo more >>README", "1 uncommitted file (README)"),
        ("echo more >>README; GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi --autostash HEAD", "unfinished git command (rebase)"),
        ("git update-ref refs/worktree/x $(git commit-tree -m x HEAD:)", "1 unmerged commit (refs/worktree/x)"),
        ("echo damaged >$(git rev-parse --git-path index)", "cannot be checked"),
    ],
)
def test_rm_names_what_would_be_lost(host, work, words):
    new(host, "a")
    host.sh(work, cwd=tree(host, "a"))
    refused(host.wsfs("rm", "a"), words, "--force")
    assert listing(host)["a"]["state"] != "archived"
    checked(host.wsfs("rm", "--force", "a"))
    assert listing(host) == {} and not tree(host, "a").exists()
    assert host.sh("git branch --list a; git worktree list | wc -l") == "1\n"


@pytest.mark.parametrize(
    "work",
    [
        SQUASH,
        f"{SQUASH}; cd ~/project; echo later >work; git commit -qam later",
        "for n in 1 2; do echo $n >$n; git add .; git commit -qm $n; done; cd ~/project; "
        "git commit -q --allow-empty -m other; git cherry-pick a~ a",
        f"{IGNORE} '[a-z]*'; mkdir -p node_modules/a dist src/__pycache__; cp /bin/true main; "
        "touch node_modules/a/x dist/x src/__pycache__/x src/a.o",
        "mkdir -p env/lib; echo '*' >env/.gitignore; touch env/pyvenv.cfg env/lib/x.py",
        f"{IGNORE} lib; git clone -q . lib",
        f"{IGNORE} lib; git tag v1 $(git commit-tree -m x HEAD:); git clone -q -b v1 . lib",
        "git update-index --assume-unchanged README; touch README",
        "git sparse-checkout set --no-cone nothing",
    ],
)
def test_rm_needs_no_force_when_nothing_is_lost(host, work):
    new(host, "a")
    host.sh(work, cwd=tree(host, "a"))
    checked(host.wsfs("rm", "a"))
    assert host.sh("git branch --list a") == "" and not tree(host, "a").exists()


def test_rm_goes_past_held_changes_that_are_committed_or_made_by_tools(host):
    write(host.project / ".claude/settings.json", "{}")
    host.sh("echo node_modules >.gitignore; git add .; git commit -qm settings")
    husky = "git config core.hooksPath .husky/_; mkdir -p .husky/_; echo '*' >.husky/_/.gitignore; echo : >.husky/_/h"
    package = "mkdir -p node_modules/a/.claude; echo {} >node_modules/a/.claude/settings.json"
    new(host, "a", "--profile", "claude", "--", "sh", "-ec", f"{husky}; {package}; echo '{{ }}' >.claude/settings.json")
    refused(host.wsfs("rm", "a"), "lose 1 held change (.claude/settings.json);")
    host.run("git commit -qam settings", "-w", "a")
    host.sh("git merge -q --squash a; git commit -qm squashed")
    assert listing(host)["a"]["held"] >= 2
    checked(host.wsfs("rm", "a"))


def test_rm_takes_several_names_or_all_that_are_merged(host):
    for name in ("merged", "feat/squashed", "pushed", "dirty", "open"):
        new(host, name, "--", "sh", "-ec", "echo >$WSFS_WORKSPACE; git add .; git commit -qm work")
    new(host, "fresh")
    write(tree(host, "dirty") / "draft")
    host.sh("git update-ref refs/remotes/origin/pushed pushed; git merge -q merged dirty")
    host.sh("git merge -q --squash feat/squashed; git commit -qm squashed")
    host.sh("git clone -q . ../other")
    new(host, "elsewhere", "--", "git", "commit", "-q", "--allow-empty", "-m", "x", cwd=host.home / "other")
    host.sh("git merge -q elsewhere", cwd=host.home / "other")

    result = host.wsfs("rm", "--merged")
    assert (result.returncode, result.stdout) == (125, "Removed feat-squashed\nRemoved merged\n") and "(draft)" in result.stderr
    result = host.wsfs("rm", "--json", "open", "fresh", "-w", "pushed")
    assert [row["name"] for row in json.loads(result.stdout)["removed"]] == ["fresh", "pushed"]
    assert result.returncode == 125 and set(listing(host)) == {"dirty", "elsewhere", "open"}
    refused(host.wsfs("rm", "--merged", "open"), "not both")
    refused(host.wsfs("rm"), "NAME is missing")


def test_a_task_is_measured_against_the_branch_that_it_started_from(host):
    host.sh("git switch -qc develop; git commit -q --allow-empty -m develop; git switch -q main")
    new(host, "a", "--from", "develop", "--", "sh", "-ec", "touch work; git add .; git commit -qm work")
    assert listing(host)["a"]["ahead"] == 1 and checked(host.wsfs("rm", "--merged")).stdout == ""
    host.sh("git switch -q develop; git merge -q --squash a; git commit -qm squashed; git switch -q main")
    assert checked(host.wsfs("rm", "--merged")).stdout == "Removed a\n"


def test_transcripts_and_documents_outlive_the_task(host):
    precious = write(host.home / "precious/sessions/file")
    script = f"mkdir -p ~/.claude/projects/p; echo said >~/.claude/projects/p/1.jsonl; ln -s {precious.parents[1]} ~/.codex"
    new(host, "a", "--", "sh", "-ec", f"{script}; cd; mkdir go .cache; echo | tee report.md go/x .cache/x")
    kept = checked(host.wsfs("rm", "a")).stdout.split()[-1]
    assert host.sh("find . -type f | sort; cat .claude/projects/p/1.jsonl", cwd=kept) == "./.claude/projects/p/1.jsonl\n./report.md\nsaid\n"
    assert precious.exists()


def task_with_notes(host, *ignored):
    """Makes the task t, in which the user has written d/notes."""
    write(host.project / ".gitignore", "".join(f"{pattern}\n" for pattern in ignored))
    host.sh("git add .; git commit -qm ignore")
    new(host, "t")
    write(tree(host, "t") / "d/notes", "mine\n")


def remove_task(host):
    """Removes the task t. Returns the directory with what was kept."""
    return checked(host.wsfs("rm", "t")).stdout.split()[-1]


def test_the_users_work_that_only_the_history_has_outlives_the_task(host):
    host.sh("echo tracked >tracked; git add .; git commit -qm more")
    new(host, "t")
    host.sh("git commit -q --allow-empty -m mine; mkdir d; echo notes >d/notes; echo edit >>README", cwd=tree(host, "t"))
    host.run("echo own >tracked; echo own >own; git clean -qfd; git reset -q --hard HEAD~", "-w", "t")
    found = host.sh("cd saved-by-undo; find . -type f | sort; cat README d/notes; cut -d' ' -f2 dropped-commits.txt", cwd=remove_task(host))
    assert found == "./README\n./d/notes\n./dropped-commits.txt\nhello\nedit\nnotes\nmine\n"


EXCHANGE = "python3 -c 'import ctypes, sys; sys.exit(ctypes.CDLL(None).renameat2(-100, sys.argv[1].encode(), -100, sys.argv[2].encode(), 2))'"


@pytest.mark.parametrize("script", [
    "git add -A; git reset -q --hard",
    "git add -A; git commit -qm all; git reset -q --hard HEAD~",
    "mkdir .cache; mv d .cache; mv .cache .turbo; rm -r .turbo",
    "mv d/notes notes.o; rm notes.o",
    "mkdir build; mv d/notes build/",
    "mv d/notes notes.log",
    "mkdir .cache; mv d .cache",
    "mv d/notes notes.o; mkdir e; mv notes.o e; mv e build",
    "touch d/CACHEDIR.TAG; echo '*' >d/.gitignore",
    "python3 -m venv --without-pip d; rm -r d",
    "echo >t; mv t d/CACHEDIR.TAG; rm -r d",
    """python3 -c "from os import *; rename('d', 'bak'); mkdir('d'); rmdir('d'); rename('bak', 'd'); rename('d', 'build')" """,
    """python3 -c "from os import *; rename('d', 'bak'); mkdir('d'); rename('d', 'e'); rename('bak', 'd'); rename('d', 'build')" """,
    "git init -q s; mv d s/.git/; rm -rf s",
    f"echo >x.o; {EXCHANGE} d/notes x.o; rm -r x.o d",
    f"echo >x.o; {EXCHANGE} x.o d/notes; rm -r d",
    "mkdir .cache .turbo; echo >.turbo/a; mv .turbo/a .cache/notes; rm -r .cache .turbo; mv d .cache; rm -r .cache",
])
def test_the_users_file_outlives_the_task_whichever_way_it_went(host, script):
    task_with_notes(host, "build/", "*.log", "*.o", ".cache")
    host.run(script, "-w", "t")
    assert host.sh("grep -r '' saved-by-undo", cwd=remove_task(host)) == "saved-by-undo/d/notes:mine\n"


@pytest.mark.parametrize("script", ["rm -r d", "mv d/notes notes.o; rm notes.o", "mv d/notes notes.o", "mv d .cache"])
def test_the_users_file_outlives_the_task_although_a_run_has_added_to_it(host, script):
    task_with_notes(host, "*.o", ".cache")
    host.run("echo more >>d/notes", "-w", "t")
    host.run(script, "-w", "t")
    assert host.sh("head -1 saved-by-undo/d/notes", cwd=remove_task(host)) == "mine\n"


@pytest.mark.parametrize("move", ["mv d/notes notes.o", "mv d .cache"])
def test_the_users_file_that_a_run_added_to_and_moved_is_kept_as_it_is(host, move):
    """The version from before the addition lasts only seven days."""
    task_with_notes(host, "*.o", ".cache")
    host.run(f"echo more >>d/notes; {move}", "-w", "t")
    assert host.sh("cat saved-by-undo/d/notes*", cwd=remove_task(host)) == "mine\nmine\nmore\n"


@pytest.mark.parametrize("script", ["rm -r .cache", "mv .cache build"])
def test_the_users_file_outlives_the_task_when_runs_overlap(host, script):
    host.sh("printf '%s\\n' build .cache >.gitignore; git add .; git commit -qm ignore")
    new(host, "t")
    top = tree(host, "t")
    write(top / "notes", "mine\n")
    first = host.spawn(WSFS, "run", "-w", "t", "--", "sh", "-c", f"mkdir .cache; until test -e .cache/go; do sleep 0.01; done; {script}")
    eventually((top / ".cache").exists)
    host.run("mv notes .cache", "-w", "t")
    write(top / ".cache/go")
    assert first.wait() == 0
    assert host.sh("cat saved-by-undo/notes", cwd=remove_task(host)) == "mine\n"


def test_the_users_file_outlives_more_runs_than_the_limit_of_open_files(host):
    new(host, "t")
    write(tree(host, "t") / "notes", "mine\n")
    host.run("rm notes", "-w", "t")
    for _ in range(40):
        host.run("touch a; rm a", "-w", "t")
    kept = host.sh(f"ulimit -n 32; {WSFS} rm t").split()[-1]
    assert host.sh("cat saved-by-undo/notes", cwd=kept) == "mine\n"


def test_the_users_file_outlives_the_task_although_the_clock_was_lost(host):
    new(host, "t")
    write(tree(host, "t") / "notes", "mine\n")
    host.run("touch a; rm a; mkdir .cache; mv notes .cache", "-w", "t")
    (clock,) = host.home.glob(".local/share/wsfs/**/history/clock")
    clock.write_text("")
    host.run("rm -r .cache", "-w", "t")
    assert host.sh("cat saved-by-undo/notes", cwd=remove_task(host)) == "mine\n"


def test_rm_refuses_if_a_damaged_log_could_hide_the_users_file(host):
    task_with_notes(host, "build")
    write(tree(host, "t") / "README", "mine\n")
    host.run("mv d build", "-w", "t")
    (log,) = host.home.glob(".local/share/wsfs/**/history/1/log")
    log.write_text("")
    host.run("git checkout -q README", "-w", "t")
    refused(host.wsfs("rm", "t"), "history is damaged", "--force")
    assert (tree(host, "t") / "build/notes").read_text() == "mine\n"
    kept = checked(host.wsfs("rm", "--force", "t")).stdout.split()[-1]
    assert host.sh("cat saved-by-undo/README", cwd=kept) == "mine\n"


def test_rm_keeps_no_file_of_a_tool_that_has_the_inode_of_an_edited_one(host):
    host.sh("echo '*.o' >.gitignore; git add .; git commit -qm ignore")
    new(host, "t")
    host.run("echo more >>README; git checkout -q README; echo o >t; mv t x.o", "-w", "t")
    host.run("echo more >>README; rm README; echo o >t; mv t y.o; git checkout -q README", "-w", "t")
    assert checked(host.wsfs("rm", "t")).stdout == ""


def test_the_users_directory_is_not_taken_for_an_earlier_venv_of_its_name(host):
    host.sh("echo d >.gitignore; git add .; git commit -qm ignore")
    new(host, "t", "--", "sh", "-c", "python3 -m venv --without-pip d; rm -r d")
    write(tree(host, "t") / "d/notes", "mine\n")
    host.run("python3 -m venv --without-pip d", "-w", "t")
    assert host.sh("grep -r '' saved-by-undo", cwd=remove_task(host)) == "saved-by-undo/d/notes:mine\n"


def test_rm_keeps_nothing_of_what_runs_and_tools_have_made_and_moved(host):
    host.sh("mkdir src; echo a >src/a; printf '%s\\n' node_modules .venv __pycache__ build >.gitignore; git add .; git commit -qm src")
    new(host, "t")
    for path in ("node_modules/p/i.js", "src/__pycache__/a.pyc"):
        write(tree(host, "t") / path, "installed\n")
    host.run("""
        git mv src lib; git commit -qm move; mv node_modules/p node_modules/q; python3 -m venv --without-pip .venv
        mkdir tmp; echo made >tmp/out; mv tmp build""", "-w", "t")
    write(tree(host, "t") / ".venv/lib/p.py", "installed\n")
    host.sh("git merge -q t")
    assert checked(host.wsfs("rm", "t")).stdout == ""


def test_the_users_file_in_a_directory_that_a_run_made_outlives_the_task(host):
    host.sh("echo d >.gitignore; git add .; git commit -qm ignore")
    new(host, "t", "--", "mkdir", "d")
    write(tree(host, "t") / "d/notes", "mine\n")
    host.run("python3 -m venv --without-pip d", "-w", "t")
    assert host.sh("grep -r '' saved-by-undo", cwd=remove_task(host)) == "saved-by-undo/d/notes:mine\n"


AS_CARGO_DOES = """python3 -c "import os; os.mkdir('t1'); open('t1/CACHEDIR.TAG', 'w'); os.rename('t1', 'target')" """


@pytest.mark.parametrize("before, script, after", [
    ("", AS_CARGO_DOES, "target/debug/a"),
    ("pkg/.venv/pyvenv.cfg pkg/.venv/a pkg/dist/a", "git mv pkg moved; git commit -qm move", ""),
    ("pkg/.venv/pyvenv.cfg pkg/.venv/a", "mv pkg moved; rm -r moved/.venv; mv moved pkg", ""),
    (".venv/pyvenv.cfg .venv/a", "rm .venv/pyvenv.cfg; python3 -m venv --without-pip .venv", ""),
    ("out/meson-private/a out/x/a", "rm -r out/x", ""),
])
def test_rm_keeps_nothing_that_tools_have_built_on_the_host(host, before, script, after):
    host.sh("mkdir pkg; echo a >pkg/a; printf '%s\\n' target .venv dist out >.gitignore; git add .; git commit -qm pkg")
    new(host, "t")
    for path in before.split():
        write(tree(host, "t") / path, "built\n")
    host.run(script, "-w", "t")
    for path in after.split():
        write(tree(host, "t") / path, "built\n")
    host.sh("git merge -q t")
    assert checked(host.wsfs("rm", "t")).stdout == ""


def test_the_users_edit_of_a_tracked_file_outlives_the_task_whatever_its_path(host):
    host.sh("mkdir -p .yarn/patches; echo a >.yarn/patches/p; git add .; git commit -qm patch")
    new(host, "t")
    write(tree(host, "t") / ".yarn/patches/p", "mine\n")
    host.run("git reset -q --hard", "-w", "t")
    assert host.sh("cat saved-by-undo/.yarn/patches/p", cwd=remove_task(host)) == "mine\n"


def test_the_users_commit_that_a_squash_leaves_out_is_listed(host):
    new(host, "t")
    host.sh("echo mine >notes; git add .; git commit -qm mine", cwd=tree(host, "t"))
    host.run("git rm -q notes; echo >work; git add .; git commit -qm work", "-w", "t")
    host.sh("git merge -q --squash t; git commit -qm squash")
    kept = checked(host.wsfs("rm", "t")).stdout.split()[-1]
    assert host.sh(f"git show $(cut -d' ' -f1 {kept}/saved-by-undo/dropped-commits.txt):notes") == "mine\n"


@pytest.mark.parametrize("script", ["echo mine >README; git add README; echo hello >README", "chmod +x README"])
def test_a_tracked_file_is_a_loss_although_the_main_checkout_has_its_content(host, script):
    new(host, "t")
    host.sh(script, cwd=tree(host, "t"))
    assert "(README)" in host.wsfs("rm", "t").stderr


@pytest.mark.parametrize("script, lines", [
    ("mkdir tmp; echo new >tmp/a; mv tmp out", "+new"),
    ("git update-index --assume-unchanged src/a; mv src s; echo new >s/a; mv s src", "-old +new"),
    ("git update-index --assume-unchanged src/a; ln src/a x; echo new >x; rm x", "-old +new"),
    ("git update-index --assume-unchanged src/a; rm src/a", "-old"),
    ("git update-index --skip-worktree src/a; echo new >src/a", "-old +new"),
    ("rm -r src; mkdir -p out; echo new >out/a; ln -s out src", "+new +out -old"),
    ("sed -i s/one/1/ crlf", "-one +1"),
])
def test_the_diff_of_a_task_has_exactly_the_lines_that_changed(host, script, lines):
    host.sh("""
        mkdir src; echo old >src/a; echo out/ >.gitignore; printf 'one\\r\\ntwo\\r\\n' >crlf; git add .; git commit -qm files
        echo '* text=auto' >.gitattributes; git add .gitattributes; git commit -qm attributes""")
    new(host, "t", "--", "sh", "-ec", script)
    patch = checked(host.wsfs("diff", "-w", "t", "--all")).stdout
    assert [line.removesuffix("\\x0d") for line in patch.splitlines() if line[0] in "+-" and line[1] != line[0]] == lines.split()


def test_an_edit_in_a_submodule_is_work_although_a_pattern_above_ignores_it(host):
    host.sh("""
        git init -q lib; echo >lib/a.txt; git -C lib add .; git -C lib commit -qm a
        git submodule -q add ./lib; echo '*.txt' >.gitignore; git add .; git commit -qm lib""")
    host.run("echo more >>README")
    host.run("echo more >>lib/a.txt")
    assert "README" not in checked(host.wsfs("diff")).stdout


def test_the_users_dropped_commit_is_listed_although_a_run_gave_it_a_name(host):
    new(host, "t")
    host.sh("git commit -q --allow-empty -m mine", cwd=tree(host, "t"))
    host.run("git branch spare; git reset -q --hard HEAD~; git branch -qD spare", "-w", "t")
    assert host.sh("cut -d' ' -f2 saved-by-undo/dropped-commits.txt", cwd=remove_task(host)) == "mine\n"


def test_the_diff_of_a_task_has_what_is_on_the_disk_and_none_of_the_users_ignored_files(host):
    host.sh("echo '*.pem' >.gitignore; git add .; git commit -qm ignore")
    new(host, "t")
    write(tree(host, "t") / "key.pem", "secret\n")
    host.run("""
        git update-index --assume-unchanged README; echo more >>README; echo made >own.pem; git init -q empty; echo >empty/f
        echo x=1 >a; git add a; git commit -qm a; echo x=2 >a""", "-w", "t")
    patch = checked(host.wsfs("diff", "-w", "t", "--all")).stdout
    assert [line for line in patch.splitlines() if line[0] == "+" != line[1]] == ["+more", "+x=2", "+made"]


def test_undo_and_review_say_that_a_repair_is_not_committed(host):
    new(host, "t", "--", "sh", "-c", "echo bad >README")
    assert "commit" not in checked(host.wsfs("undo", "-w", "t")).stdout
    checked(host.wsfs("redo", "-w", "t"))
    host.run("git commit -qam work; echo >more; git add more; git commit -qm more", "-w", "t")
    assert "not committed" not in checked(host.wsfs("review", "-w", "t", "--all")).stdout
    assert "commit this too" in checked(host.wsfs("undo", "-w", "t", "--step", "1")).stdout
    assert "would not be merged: 1." in checked(host.wsfs("review", "-w", "t", "--all")).stdout


def test_a_file_that_the_main_checkout_has_too_is_no_loss(host):
    write(host.project / "plan", "one\n")
    new(host, "t")
    write(tree(host, "t") / "plan", "two\n")
    assert "(plan)" in host.wsfs("rm", "t").stderr
    write(tree(host, "t") / "plan", "one\n")
    checked(host.wsfs("rm", "t"))


def test_a_tracked_file_is_work_although_a_pattern_ignores_it(host):
    host.sh("echo '*.txt' >.gitignore; echo >a.txt; git add -f .; git commit -qm ignore")
    host.run("echo more >>README")
    host.run("echo more >>a.txt")
    assert "README" not in checked(host.wsfs("diff")).stdout


def test_what_the_user_writes_while_setup_runs_is_work(host):
    starting = host.spawn(WSFS, "new", "t", "--setup", "touch made; until test -e plan.md; do sleep 0.01; done")
    eventually((tree(host, "t") / "made").exists)
    write(tree(host, "t") / "plan.md", "mine\n")
    assert starting.wait() == 0
    refused(host.wsfs("rm", "t"), "1 uncommitted file (plan.md)")


def test_a_new_task_gets_no_venv_and_no_hidden_key(host):
    write(host.project / ".venv/pyvenv.cfg")
    write(host.project / ".venv/bin/pip")
    write(host.project / ".git/git-crypt/keys/default")
    new(host, "t", "--copy", ".venv", "--hide", str(host.project / ".git/git-crypt"))
    assert not (tree(host, "t") / ".venv").exists() and not list(host.project.glob(".git/worktrees/t/git-crypt/*"))


def test_list_shows_what_stands_between_tasks_and_their_merge(host):
    host.sh("seq 20 >lines; git add .; git commit -qm lines")
    edits = {"top": "sed -i 1s/$/a/ lines; git commit -qam top", "draft": "sed -i 1s/$/b/ lines", "end": "sed -i 20d lines",
             "new-1": "echo 1 >new", "new-2": "echo 2 >new; git add new", "idle": ":"}
    for name, edit in edits.items():
        new(host, name)
        host.sh(edit, cwd=tree(host, name))
    before = host.sh("find .git -type f | sort | xargs cksum")
    assert {name: row["conflicts"] for name, row in listing(host).items()} == {
        "top": ["draft"], "draft": ["top"], "end": [], "new-1": ["new-2"], "new-2": ["new-1"], "idle": []}
    assert host.sh("find .git -type f | sort | xargs cksum") == before

    host.sh("sed -i 1s/$/c/ lines; git commit -qam main")
    assert [listing(host)["top"][key] for key in ("ahead", "behind", "operation")] == [1, 1, None]
    host.sh("! git rebase main", cwd=tree(host, "top"))
    assert [listing(host)["top"][key] for key in ("branch", "operation")] == ["top", "rebase"]
    assert "rebase under way  conflicts with draft" in checked(host.wsfs("list")).stdout


@pytest.mark.parametrize("script", [":", "trap '' TERM HUP"])
def test_stop_ends_the_runs_of_one_task(host, script):
    new(host, "feat/a")
    other = host.start()
    runs = [host.spawn(WSFS, "run", "-w", "feat/a", "--", "sh", "-c", f"{script}; echo; exec sleep 600") for _ in range(2)]
    for run in runs:
        assert run.stdout.readline() == "\n"
    refused(host.wsfs("rm", "feat/a"), "wsfs stop feat-a")
    checked(host.wsfs("stop", "feat/a"))
    assert all(run.wait(TIMEOUT) != 0 for run in runs) and other.sh("echo alive") == "alive\n"
    checked(host.wsfs("stop", "-w", "feat-a"))
    checked(host.wsfs("rm", "feat/a"))


def test_held_changes_are_listed_and_not_lost(host):
    checked(host.wsfs("create", "plain"))
    new(host, "a")
    for name in ("plain", "a"):
        assert listing(host)[name]["held"] == 0
        host.run("git config alias.x y", "-w", name)
        assert listing(host)[name]["held"] == 1
        refused(host.wsfs("rm", name), "1 held change (", ".git/config)", "--force")
    checked(host.wsfs("discard", "-w", "a", "--all"))
    checked(host.wsfs("rm", "a"))
    checked(host.wsfs("rm", "--force", "plain"))


def test_a_task_stays_one_whatever_a_run_deletes(host):
    new(host, "a", "--", "sh", "-c", "rm -f $(git rev-parse --git-dir)/wsfs-*; true")
    checked(host.wsfs("rm", "a"))
    assert not tree(host, "a").exists()


def test_rm_deletes_only_what_new_made(host):
    checked(host.wsfs("create", "plain"))
    host.run("touch ~/note made")
    checked(host.wsfs("rm", "plain"))
    assert (host.project / "made").exists() and listing(host) == {}

    new(host, "a")
    host.sh(f"git worktree remove {tree(host, 'a')}; git worktree add -q {tree(host, 'a')} a")
    assert "stays" in checked(host.wsfs("rm", "--force", "a")).stderr
    assert host.sh("git branch --show-current; cat README", cwd=tree(host, "a")) == "a\nhello\n"
    refused(host.wsfs("rm", "a"), "none of that name")


def test_rm_waits_for_another_workspace_in_the_worktree(host):
    new(host, "a")
    checked(host.wsfs("create", "-C", tree(host, "a"), "b"))
    box = host.start("-w", "b")
    refused(host.wsfs("rm", "--force", "a"), "workspace b is running")
    box.stop()
    checked(host.wsfs("rm", "a"))


def test_rm_follows_no_symlink_and_minds_no_mode_or_depth(host):
    kept = write(host.home / "precious/file", "kept", 0o444)
    mess = f"ln -s {kept.parent} dir; ln -s {kept} file; mkdir -p closed/in; chmod 0 closed/in closed; mkdir -p {'d/' * 250}"
    new(host, "a", "--", "sh", "-ec", f"{mess}; cd; {mess}")
    checked(host.wsfs("rm", "--force", "a"))
    assert kept.read_text() == "kept" and stat.S_IMODE(kept.parent.stat().st_mode) != 0o700
    assert not tree(host, "a").parent.exists()
    assert os.listdir(host.home / ".local/share/wsfs/state/workspaces") == []


def test_no_program_of_the_workspace_is_run(host):
    mark = host.home / "ran"
    write(host.project / "evil", f"#!/bin/sh\ntouch {mark}; cat", 0o755)
    write(host.project / ".gitattributes", "* filter=evil")
    for hook in ("post-checkout", "post-index-change", "reference-transaction"):
        write(host.project / "hooks" / hook, f"#!/bin/sh\ntouch {mark}", 0o755)
    host.sh("git add .; git commit -qm evil")
    host.sh("git config core.fsmonitor ./evil; git config filter.evil.clean ./evil; git config core.hooksPath hooks")
    new(host, "a", "--", "touch", "-d", "2001-01-01", "README")
    assert listing(host)["a"]["uncommitted"] == 0
    checked(host.wsfs("rm", "a"))
    assert not mark.exists()


def test_no_git_from_any_project_is_run(host):
    mark = host.home / "ran"
    new(host, "a")
    for top in (host.project, tree(host, "a")):
        write(top / "bin/git", f"#!/bin/sh\ntouch {mark}", 0o755)
    env = {"PATH": f"{tree(host, 'a')}/bin:{host.env['PATH']}"}
    new(host, "b", env=env)
    checked(host.wsfs("create", "main"))
    env["PATH"] = f"{host.project}/bin:{env['PATH']}"
    for command in (["list"], ["rm", "b"], ["rm", "--force", "a"]):
        checked(host.wsfs(*command, env=env))
    assert not mark.exists()


def test_no_hook_from_the_users_config_is_run(host):
    need_git(host, 2, 54)
    write(host.project / "check", f"#!/bin/sh\ntouch {host.home}/ran", 0o755)
    host.sh("git add .; git commit -qm check; git config --global hook.a.command ./check")
    host.sh("git config --global hook.a.event reference-transaction")
    new(host, "a")
    checked(host.wsfs("rm", "a"))
    assert not (host.home / "ran").exists()


def test_only_new_fetches_for_a_partial_clone(host):
    top, mark = host.home / "partial", host.home / "ran"
    host.sh(f"git config uploadpack.allowFilter true; git clone -qn --filter=tree:0 file://$PWD {top}")
    host.sh(f"git config remote.origin.uploadpack 'touch {mark}; git-upload-pack'", cwd=top)
    checked(host.wsfs("create", "main", cwd=top))
    listing(host)
    assert not mark.exists()
    assert new(host, "a", "--", "cat", "README", cwd=top) == "hello\n"


def test_the_size_follows_the_runs(host):
    new(host, "a")
    small = listing(host)["a"]["size"]
    host.run("head -c 1000000 /dev/urandom >~/big", "-w", "a")
    assert listing(host)["a"]["size"] > small + 900_000


def test_review_and_diff_of_all_show_the_work_without_what_a_rebase_brought(host):
    host.sh("echo old >gone; echo ignored >.gitignore; git add .; git commit -qm more")
    new(host, "t", "--", "sh", "-ec", "echo '* -diff' >.gitattributes; echo all: >Makefile; git add .; git commit -qm work")
    host.sh("mkdir up; echo '{}' >up/package.json; echo more >>README; git rm -q gone; git add .; git commit -qm upstream")
    host.run("git rebase -q main; echo draft >draft; echo plan >ignored; mkdir node_modules; touch node_modules/a", "-w", "t")

    review = json.loads(checked(host.wsfs("review", "t", "--all", "--json")).stdout)
    assert [commit["subject"] for commit in review["commits"]] == ["work"]
    paths = [row["path"] for row in review["changes"] if not row["path"].startswith("node_modules")]
    assert paths == [".gitattributes", "Makefile", "draft", "ignored"] and not review["incomplete"]
    assert [row["path"] for row in review["changes"] if "runs_outside" in row] == ["Makefile", "node_modules"]
    patch = checked(host.wsfs("diff", "t", "--all")).stdout
    assert "+all:\n" in patch and "+draft\n" in patch and "+plan\n" in patch and "package.json" not in patch
    named = checked(host.wsfs("diff", "-w", "t", "--all", str(tree(host, "t") / "draft"))).stdout
    assert "+draft\n" in named and "Makefile" not in named

    # A run cannot hide its commits by saying that a remote has them.
    host.run("git update-ref refs/remotes/origin/main HEAD", "-w", "t")
    assert "only a remote's branch" in checked(host.wsfs("review", "t", "--all")).stdout


@pytest.mark.parametrize("leftovers", ["mkdir -p __pycache__ .pytest_cache/v; echo >__pycache__/a.pyc; echo >.pytest_cache/v/x",
                                       "mkdir coverage; echo >coverage/index.html; echo >.coverage; git status"])
def test_a_test_run_does_not_hide_the_agents_work_from_review(host, leftovers):
    host.sh("printf '%s\\n' coverage .coverage __pycache__ .pytest_cache >.gitignore; git add .; git commit -qm ignore")
    new(host, "t", "--", "sh", "-c", "echo work >feature.py")
    host.run(leftovers, "-w", "t")
    assert "feature.py" in checked(host.wsfs("review", "t")).stdout
    assert "+work" in checked(host.wsfs("diff", "t")).stdout
