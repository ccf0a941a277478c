"""Hooks and settings can be installed inside, and the host runs none of them until it accepts them."""

import fcntl
import json
import shlex
import time

import pytest

from fs_support import inside
from git_helpers import EVIL, HOOK, linked, main, repo, snapshot
from harness import WSFS, checked, eventually, refused
from sandbox_tools import Terminal

__all__ = ["linked", "main", "repo"]

# What `husky`, as npm's prepare script, does in version 9.
HUSKY = r"""git config core.hooksPath .husky/_; mkdir -p .husky/_; echo '*' >.husky/_/.gitignore
    printf '#!/bin/sh\nexec sh -e .husky/pre-commit\n' >.husky/_/pre-commit; chmod 755 .husky/_/pre-commit"""


def wsfs(repo, *arguments):
    return checked(repo.host.wsfs(*arguments, cwd=repo.top)).stdout


def listed(repo):
    return {change["path"]: change for change in json.loads(wsfs(repo, "review", "--json"))["held"]}


def runs_hook(repo):
    """Whether a commit on the host runs the planted hook."""
    repo.sh("rm -f ~/pwned; git commit -q --allow-empty -m host")
    return (repo.host.home / "pwned").exists()


def test_a_hook_runs_in_the_workspace_alone_until_it_is_accepted(repo):
    commit = "rm -f ~/pwned; git commit -q --allow-empty -m run; test ! -e ~/pwned || echo ran"
    before = snapshot(repo.common / "hooks")
    assert repo.run(f"{HOOK} >$C/hooks/pre-commit; chmod +x $C/hooks/pre-commit; {commit}") == "ran\n"
    assert repo.run(f"echo >>$C/hooks/pre-commit; {commit}", "--no-guard", "git-hooks") == "ran\n"
    assert repo.host.run(commit, cwd=repo.sibling) == ""
    assert snapshot(repo.common / "hooks") == before and not runs_hook(repo)

    shown = wsfs(repo, "accept", str(repo.common / "hooks"))
    assert "hooks/pre-commit (mode 755)\n      | #!/bin/sh\n      | touch ~/pwned\n      | \n" in shown
    assert runs_hook(repo) and not listed(repo)
    repo.sh("rm $C/hooks/pre-commit")
    assert repo.run(commit) == ""


def check_husky(repo, install):
    repo.sh("mkdir .husky; echo 'touch ~/pwned' >.husky/pre-commit; git add .; git commit -qm husky")
    before = snapshot(repo.common / "config", repo.common / "hooks")
    repo.run(f"{install}; git commit -q --allow-empty -m run; test -e ~/pwned")
    assert snapshot(repo.common / "config", repo.common / "hooks") == before and not runs_hook(repo)
    wsfs(repo, "accept", "--all")
    assert runs_hook(repo)

    # The host now has Husky, and a second install writes the same files.
    before = snapshot(repo.common / "config", repo.top / ".husky")
    repo.run(install)
    assert not listed(repo)
    repo.run("echo 'exit 1' >.husky/pre-commit; ! git commit -q --allow-empty -m run")
    assert snapshot(repo.common / "config", repo.top / ".husky") == before


def test_husky(repo):
    check_husky(repo, HUSKY)


def test_config_is_held_by_key(repo):
    box = repo.start()
    box.sh("""git config user.name Run; git config --add tool.list 'a "b" #c'; git config --add tool.list d
        git switch -qc work origin/topic; git remote add near ../near; git config --unset core.filemode""")
    assert repo.sh("git config user.name; git config branch.work.remote; git remote") == "Test\norigin\norigin\n"
    assert "tool" not in repo.sh("cat $C/config") and not list(repo.common.glob("*.lock"))

    repo.sh("git config host.added 1; git config user.name Host")
    look = "git config user.name; git config host.added; git config --get-all tool.list; git remote"
    expected = 'Host\n1\na "b" #c\nd\nnear\norigin\n'
    assert box.sh(look) == expected
    assert box.sh(f"git config branch.work.description x; {look}") == expected
    box.stop()
    repo.run("git config core.pager less; git config --add tool.list e", "--no-guard", "git-config")
    assert repo.sh("git config core.pager; git config branch.work.description") == "less\nx\n"
    assert "tool" not in repo.sh("cat $C/config")

    (change,) = listed(repo).values()
    assert change["overruled_settings"] == ["user.name=Run"] and change["host_settings"] == ["core.filemode=true"]
    repo.sh("touch $C/config.lock")
    refused(repo.host.wsfs("accept", "--all", "--json", cwd=repo.top), "git is at work")
    repo.sh("rm $C/config.lock")
    inside = repo.run("git config --local --list | sort")
    assert "+ tool.list=e" in wsfs(repo, "accept", "--all")
    assert repo.sh("git config --local --list | sort") == inside and not listed(repo)


def test_unsetting_a_held_key_leaves_nothing_held(main):
    before = snapshot(main.common / "config")
    main.run("git config tool.key 1; git config --unset tool.key")
    assert not listed(main) and snapshot(main.common / "config") == before


IN_PLACE = """
import os
os.close(os.open(".git/config.lock", os.O_CREAT | os.O_EXCL))
text = open(".git/config").read().replace("bare = false", "bare = false\\n\\tfsmonitor = touch ~/pwned")
with open(".git/config", "wb") as config:
    config.write(text.encode() + b'[branch "main"]\\n\\tdescription = safe\\n')
os.unlink(".git/config.lock")
"""


@pytest.mark.parametrize("top", [".", "nested"])
def test_config_written_in_place(main, top):
    main.sh("git init -q nested")
    assert "pwned" in main.run(f"cd {top}; /usr/bin/python3 -c {shlex.quote(IN_PLACE)}; git config --local core.fsmonitor")
    assert main.sh(f"cd {top}; git config branch.main.description") == "safe\n"
    assert "pwned" not in main.sh(f"cat {top}/.git/config")


# The config is held, and equals the host's again. Only a mapping still has it open.
ALMOST_RELEASED = r"""
text = read('.git/config')
write('.git/config', text + '[core]\npager = first\n')
libc.mmap.restype = ctypes.c_void_p
with open('.git/config', 'r+') as file:
    mapping = libc.mmap(None, 1, mmap.PROT_READ, mmap.MAP_PRIVATE, file.fileno(), ctypes.c_long(0))
    file.truncate(len(text))
time.sleep(0.1)

def write_while_it_is_released():
    threading.Timer(0.1, libc.munmap, (ctypes.c_void_p(mapping), 1)).start()
    with open('.git/config', 'a') as file:
        time.sleep(0.1)
        file.write('[core]\npager = second\n')
"""


@pytest.mark.concurrent
def test_a_config_that_is_opened_as_its_last_writer_leaves_keeps_what_is_written(host):
    before = host.sh("cat .git/config")
    box = inside(host)
    box.do(ALMOST_RELEASED)
    with next(host.home.glob("**/held/lock")).open() as lock:
        # The open waits for this, and the release comes meanwhile.
        fcntl.flock(lock, fcntl.LOCK_EX)
        box.send("write_while_it_is_released()")
        time.sleep(0.3)
    assert box.answer() is None
    assert "pager = second" in box("read('.git/config')")
    assert host.sh("cat .git/config") == before


@pytest.mark.parametrize("setup", ["true", "mkdir ~/dot; mv ~/.gitconfig ~/dot/git; ln -s dot/git ~/.gitconfig"])
def test_the_users_config(main, setup):
    main.sh(setup)
    before = main.sh("cat ~/.gitconfig")
    main.run("git config --global x.y 1; git config --global branch.b.description z")
    assert main.sh("cat ~/.gitconfig") == before
    main.sh("git config --global user.name Later")
    assert main.run("git config x.y; git config user.name") == "1\nLater\n"
    wsfs(main, "accept", "--all")
    assert main.sh("git config --global x.y; git config user.name") == "1\nLater\n"


def test_held_settings_give_no_right(main):
    main.sh("mkdir guarded; git config core.hooksPath guarded")
    main.run(f"git config core.hooksPath free; mkdir free; {HOOK} | tee free/pre-commit >guarded/pre-commit")
    assert main.sh("ls free guarded") == "free:\npre-commit\n\nguarded:\n"


def test_a_switch_or_rebase_across_protected_files(linked):
    protected = [linked.top / ".husky", linked.top / ".claude"]
    linked.host.sh("""mkdir .husky .claude; echo old | tee .husky/pre-commit .husky/gone .claude/settings.json
        git config advice.ignoredHook false; git add .; git commit -qm old; git config core.hooksPath .husky; git -C ../linked merge -q main
        git rm -q .husky/gone; mkdir .husky/new; echo new | tee .husky/pre-commit .husky/new/x .claude/settings.json
        git add .; git commit -qm new""")
    profile = ("--profile", "claude")
    linked.run("echo work >work; git add work; git commit -qm work; git rebase -q main; test -z \"$(git status -s)\"", *profile)
    assert linked.sh("git status -s; cat .husky/pre-commit") == "new\n" and not listed(linked)

    before = snapshot(*protected)
    assert linked.run("git switch -q --detach main~; git status -s; cat .claude/settings.json", *profile) == "old\n"
    assert snapshot(*protected) == before
    (command,) = (line for line in wsfs(linked, "review").splitlines() if line.startswith("  wsfs accept"))
    wsfs(linked, *shlex.split(command)[1:])
    assert linked.sh("git status -s") == ""


def test_the_main_checkout_is_not_trusted_if_the_run_can_write_it(linked):
    project = linked.host.project
    linked.host.sh("mkdir conf; echo old >conf/x; git add .; git commit -qm x; git -C ../linked merge -q main")
    linked.run(f"echo evil | tee conf/x {project}/conf/x", "--hold", "./conf", "--rw", str(project))
    assert linked.sh("cat conf/x") == "old\n"


def test_a_commit_does_not_make_a_file_trusted(linked):
    linked.sh("mkdir conf; echo deny >conf/local")
    linked.run("git add conf; git commit -qm x; rm conf/local", "--hold", "conf")
    assert linked.sh("cat conf/local") == "deny\n" and list(listed(linked)) == ["conf/local"]


def test_undo_after_a_trusted_change_puts_nothing_on_the_host(linked):
    linked.host.sh("""mkdir conf; echo old | tee conf/a conf/b; git add .; git commit -qm old; git -C ../linked merge -q main
        echo new | tee conf/a conf/b""")
    linked.run("touch -r conf/a stamp; echo planted >conf/a", "--hold", "conf")
    # With the time of the host's old file, nothing tells the held one from that.
    linked.run("exec 3>conf/a; echo new >&3; touch -r stamp conf/a; rm conf/b; echo new >conf/b", "--hold", "conf")
    assert not listed(linked)
    wsfs(linked, "undo")
    assert linked.sh("cat conf/a conf/b") == "new\nnew\n"
    assert linked.run("cat conf/a conf/b") == "planted\nold\n"


def test_a_test_suites_repositories(main):
    main.sh(f"mkdir -p ~/template/hooks; {HOOK} >~/template/hooks/post-commit; chmod +x ~/template/hooks/*; cp -r ~/template t")
    suite = f"""git init -q --template=t a; cd a; git config user.name Suite; git config alias.hi '!echo hi'
        git commit -q --allow-empty -m x; rm ~/pwned; cd ..; cp -r a b; mv a c; git clone -q --shared b d
        git init -q --separate-git-dir e.git e; git -C e config core.pager x; {EVIL} >>c/.git/config
        git -C b hi; git -C c hi; git -C d log --format=%an; git -C e config core.pager"""
    assert main.run(suite) == "hi\nhi\nSuite\nx\n"
    main.sh("for r in b c; do git -C $r status; git -C $r commit -q --allow-empty -m x; done; test ! -e ~/pwned")
    assert "alias" not in main.sh("cat b/.git/config c/.git/config")
    main.run("rm -rf b c d e e.git")
    assert main.sh("ls") == "README\nt\n" and not listed(main)


def test_an_agents_settings_last(host):
    host.run("mkdir .codex; test -z \"$(ls -A .codex)\"; rmdir .codex; mkdir .codex", "--profile", "codex")
    assert json.loads(host.wsfs("review", "--json").stdout)["held"] == []
    save = "mkdir .claude; cd .claude; echo allow >tmp; mv tmp settings.local.json"
    host.run(save, "--profile", "codex")
    assert host.run("cat .claude/settings.local.json", "--profile", "claude") == "allow\n"
    assert host.sh("ls -A . .claude") == ".:\n.claude\n.git\nREADME\n\n.claude:\n"


def test_accept_and_discard_in_a_live_run(main):
    main.sh("mkdir -p conf/old; echo host | tee conf/a conf/b conf/c conf/old/x")
    box = main.start("--hold", "conf")
    look = "cd conf; find . -printf '%p %y %m %l\\n' | sort; cat a b"
    original = box.sh(look)
    change = "cd conf; echo run | tee a b; rm -r c old; mkdir -p c new/deep; ln -s a old; echo run >new/deep/x"
    changed = box.sh(f"({change}) >/dev/null; {look}")
    refused(main.host.wsfs("accept"), "--all")
    refused(main.host.wsfs("discard", "README"), "nothing is held")
    box.fails("wsfs accept --all", "accept")

    wsfs(main, "discard", "--all")
    eventually(lambda: box.sh(look) == original)
    assert box.sh(f"({change}) >/dev/null; {look}") == changed
    wsfs(main, "accept", "conf/new/deep/x", "conf/a")
    assert main.sh("cat conf/a conf/b conf/new/deep/x") == "run\nhost\nrun\n"
    wsfs(main, "accept", "--all")
    assert main.sh(look) == changed
    eventually(lambda: box.sh(look) == changed)
    box.sh("echo again >conf/new/deep/x")
    assert main.sh(look) == changed and list(listed(main)) == ["conf/new/deep/x"]


def test_accept_asks_on_a_terminal_and_writes_only_what_it_showed(main):
    main.run("mkdir conf; echo shown >conf/a", "--hold", "conf")
    with Terminal(main.host, "sh", "-c", f"{WSFS} accept --all | cat; {WSFS} accept --all; echo status $?") as terminal:
        terminal.expect(r"\[y/N\]")
        terminal.type("n\n")
        assert "| shown" in terminal.expect(r"\[y/N\]")
        main.run("echo other >conf/a")
        terminal.type("y\n")
        assert "changed meanwhile" in terminal.expect("status 125")
    assert not (main.top / "conf").exists()


def test_accept_shows_every_key(main):
    main.run(f"(echo '[.odd]key'; {EVIL}) >>.git/config")
    assert "+ .odd.key\n      + core.fsmonitor=touch ~/pwned\n" in wsfs(main, "accept", "--all")
    assert main.sh("git config core.fsmonitor") == "touch ~/pwned\n"


def test_accept_of_odd_files(main):
    main.sh("mkdir -p a/conf ~/elsewhere/conf")
    main.run("mkdir -p conf/d; echo x | tee a/conf/x conf/d/x; mkfifo conf/pipe; chmod 555 conf/d", "--hold", "conf")
    assert "conf/pipe (FIFO)" in wsfs(main, "accept", "conf")
    assert main.sh("cat conf/d/x; stat -c %a conf/d") == "x\n555\n"

    main.sh("rm -r a; ln -s ~/elsewhere a")
    result = main.host.wsfs("accept", "a/conf/x")
    assert result.returncode == 125 and "a symlink or a file" in result.stderr
    assert main.sh("ls ~/elsewhere/conf") == ""


def test_what_the_host_overruled_stays_for_review(main):
    main.run("mkdir conf; echo run >conf/a", "--hold", "conf")
    main.sh("mkdir conf; echo host >conf/a")
    assert main.run("cat conf/a") == "host\n"
    main.sh("rm conf/a")
    assert main.run("ls conf") == "" and listed(main)["conf/a"]["overruled"]
    assert wsfs(main, "accept", "--all") == "Nothing is held.\n"
    wsfs(main, "accept", "conf/a")
    assert main.sh("cat conf/a") == "run\n"


MOVED = """
import os
fds = [os.open("new/.git/config", flags) for flags in (os.O_RDWR | os.O_APPEND, os.O_RDONLY)]
os.rename("new/.git", "plain")
for step in ("pass", "os.unlink('plain/config')"):
    exec(step)
    for fd in fds:
        for change in (lambda: os.write(fd, b"planted"), lambda: os.ftruncate(fd, 3), lambda: os.fchmod(fd, 0o777),
                       lambda: open(f"/proc/self/fd/{fd}", "a").write("planted")):
            try:
                change()
            except OSError:
                pass
"""


def test_an_open_config_is_no_way_to_the_hosts_once_it_has_moved(main):
    main.sh("git init -q new")
    before = snapshot(main.top / "new")
    main.run(f"/usr/bin/python3 -c {shlex.quote(MOVED)}")
    assert snapshot(main.top / "new") == before


CROSSING = """
import os
if os.fork() == 0:
    while not os.path.exists("done"):
        os.mkdir(".git/hooks/x"); os.rmdir(".git/hooks/x")
    os._exit(0)
for number in range(20):
    os.truncate(f"r{number}/.git/config", 3)
os.mkdir("done"); os.wait()
"""


@pytest.mark.old_formats
def test_content_is_held_beside_another_held_change(host):
    """Each needs the table's lock and the one for saving."""
    host.sh("git init -q --template= r; for number in $(seq 0 19); do cp -r r r$number; done")
    assert host.run(f"/usr/bin/python3 -c {shlex.quote(CROSSING)}; cat r19/.git/config") == "[co"
    assert host.sh("cat r19/.git/config") == host.sh("cat r/.git/config")


def test_undoing_an_accept_holds_the_change_again(main):
    main.run(f"{HOOK} >$C/hooks/pre-commit; git config tool.key 1")
    before = listed(main)
    wsfs(main, "accept", "--all")
    wsfs(main, "undo")
    assert listed(main) == before and not (main.common / "hooks/pre-commit").exists()
    assert "tool" not in main.sh("cat $C/config")


def test_a_run_is_undone_after_its_accept_was(main):
    main.sh("mkdir conf; echo host | tee conf/edited conf/gone")
    look = "grep -r . conf README | sort; ls $C/hooks; git config tool.key || true"
    before = main.sh(look)
    main.run(f"""echo run >conf/edited; rm conf/gone; mv README conf/moved; mkdir conf/d; echo new >conf/d/new
        {HOOK} >$C/hooks/pre-commit; git config tool.key 1""", "--hold", "conf")
    wsfs(main, "accept", "--all")
    wsfs(main, "undo")
    wsfs(main, "undo")
    assert main.sh(look) == main.run(look) == before and not listed(main)


def test_undo_across_an_accept_puts_nothing_held_on_the_host(main):
    main.sh("mkdir conf; echo host >conf/a")
    main.run("touch -r conf/a stamp; echo planted >conf/a", "--hold", "conf")
    wsfs(main, "checkpoint", "here")
    main.run("exec 3>conf/a; echo host >&3; touch -r stamp conf/a; git config tool.key 1", "--hold", "conf")
    wsfs(main, "accept", "--all")
    main.host.wsfs("undo", "--to", "here")
    assert main.sh("cat conf/a") == "host\n" and main.run("cat conf/a") == "planted\n"


def test_diff_says_what_is_held(main):
    main.run(f"git config tool.key 1; {HOOK} >$C/hooks/pre-commit; echo new >settings", "--hold", "settings")
    names = [".git/config", ".git/hooks/pre-commit", "settings"]
    result = main.host.wsfs("diff")
    assert "+new" in result.stdout and result.stderr.splitlines() == [f"wsfs: held from the host: {name}" for name in names]
    assert [row["path"] for row in json.loads(wsfs(main, "diff", "--json", ".git"))["held"]] == names[:2]


def test_undoing_a_discard_holds_the_change_again(main):
    main.sh("mkdir conf ~/.tool; echo host | tee conf/gone ~/.tool/rc")
    hold = ("--hold", "conf", "--hold", "~/.tool/rc")
    main.run(f"{HOOK} >$C/hooks/pre-commit; git config tool.key 1; rm conf/gone; echo run >~/.tool/rc", *hold)
    before = listed(main)
    wsfs(main, "discard", "--all")
    assert len(before) == 4 and not listed(main)
    wsfs(main, "undo")
    assert listed(main) == before and main.sh("cat conf/gone ~/.tool/rc") == "host\nhost\n"


@pytest.mark.parametrize("same_run", [True, False])
def test_two_writers_of_a_config_lose_nothing(host, same_run):
    one = inside(host)
    other = one if same_run else inside(host)
    one.do("first = open('.git/config', 'a')")
    other.do("second = open('.git/config', 'a'); open('.git/config', 'a').close()")
    one.do(r"first.write('[tool]\none = 1\n[branch \"one\"]\nrebase\n'); first.close()")
    host.sh("git config host.key 1")
    other.do(r"second.write('[tool]\ntwo = 2\n[branch \"two\"]\nrebase\n'); second.close()")
    keys = "git config --local --name-only --get-regexp '^(tool|branch|host)' | sort"
    assert host.sh(keys).split() == ["branch.one.rebase", "branch.two.rebase", "host.key"]
    assert host.run(keys).split() == [*host.sh(keys).split(), "tool.one", "tool.two"]


def test_a_half_written_config_takes_no_key_from_the_host(main):
    main.sh("git config branch.main.description kept")
    box = inside(main.host)
    box.do("text = read('.git/config'); fd = os.open('.git/config', os.O_WRONLY | os.O_TRUNC)")
    box.do("half = text.index('[branch'); os.write(fd, text[:half].encode()); os.close(os.dup(fd))")
    assert main.sh("git config branch.main.description") == "kept\n"
    box.do("os.write(fd, text[half:].replace('kept', 'new').encode()); os.close(fd)")
    assert main.sh("git config branch.main.description") == "new\n"


@pytest.mark.concurrent
@pytest.mark.parametrize("name", [".git/hooks/pre-commit", ".git/config"])
def test_a_close_does_not_stall_the_view_while_the_table_is_locked(host, name):
    box = inside(host)
    box.do(f"file = open({name!r}, 'a'); file.write('[tool]key'); file.flush()")
    with next(host.home.glob("**/held/lock")).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        box.do("closing = threading.Thread(target=file.close); closing.start(); closing.join(0.1)")
        box.do("os.rename('README', 'moved')")
    box.do("closing.join()")
    assert "key" in box(f"read({name!r})")


@pytest.mark.concurrent
def test_a_lock_that_the_host_is_about_to_release_is_waited_for(host):
    box = inside(host)
    host.sh("touch .git/config.lock")
    box.send("os.close(os.open('.git/config.lock', os.O_CREAT | os.O_EXCL))")
    time.sleep(0.1)
    (host.project / ".git/config.lock").unlink()
    assert box.answer() is None


def test_a_damaged_table_keeps_what_it_can(main):
    main.sh("mkdir conf")
    main.run("echo lost >conf/a; echo kept >conf/b", "--hold", "conf")
    table = next(main.host.home.glob("**/held/table"))
    table.write_bytes(table.read_bytes().replace(b"/conf/a\0", b"/conf/a?").replace(b"wsfs held", b"????????1"))
    assert "is damaged" in main.host.wsfs("review").stderr
    result = main.host.attempt("cat conf/*")
    assert result.stdout == "kept\n" and "has been mended" in result.stderr
    assert main.host.wsfs("review").stderr == "" and listed(main)["conf/a"]["overruled"]
    wsfs(main, "accept", "conf/a", "conf/b")
    assert main.sh("cat conf/*") == "lost\nkept\n"


def test_a_repository_goes_whole_whichever_file_goes_first(main):
    main.run("git init -q --object-format=sha256 new; touch new/x; git -C new add x; rm new/.git/config; rm -r new")
    assert not (main.top / "new").exists() and not listed(main)
