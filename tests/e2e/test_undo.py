"""`wsfs undo`, `redo`, `history` and `checkpoint`: what comes back, and what is left alone."""

import os
import signal
import tempfile
from pathlib import Path

import pytest

from harness import TIMEOUT, WSFS, checked, eventually, need, need_program, refused
from undo_support import as_printed, report, state, steps, store, stored_bytes, tree, troubles, undo

LARGE = "head -c 200000 /dev/urandom"


def test_undo_goes_back_run_by_run_and_redo_forward(host):
    host.sh("mkdir d; echo x >d/x; ln -s d/x s; mkfifo f; echo secret >.env; chmod 600 .env; touch -d 2001-01-01 .env README")
    trail = [tree(host.project)]
    for script in ("rm -r d s .env; echo new >README", "mkdir -p p/__pycache__; touch p/m.py p/__pycache__/m.pyc", "rm f; mv p q"):
        host.run(script)
        host.run("git status; touch README")
        trail.append(tree(host.project))
    assert "Would take back" in undo(host, "--dry-run") and tree(host.project) == trail[-1]
    for expected in reversed(trail[:-1]):
        undo(host)
        assert tree(host.project) == expected
    refused(host.wsfs("undo"), "no changes to take back")
    # Make must see that README has changed.
    assert (host.project / ".env").stat().st_mtime < 1e9 < (host.project / "README").stat().st_mtime
    for expected in trail[1:]:
        checked(host.wsfs("redo"))
        assert tree(host.project) == expected
    refused(host.wsfs("redo"), "no undo to reverse")
    undo(host)
    assert tree(host.project) == trail[-2]


def test_what_someone_else_has_changed_is_merged_or_else_kept_and_named(host):
    host.sh("for f in edited between carried clash moved gone plain; do echo old >$f; done")
    box = host.start()
    box.sh("for f in edited between plain made; do echo run >>$f; done; mv moved there; rm gone; mkdir dir; sed -i s/old/one/ carried clash")
    host.sh("echo user >>between; echo user >>carried")
    box.sh("echo run >>between; sed -i s/one/two/ carried")
    box.stop()
    host.sh("for f in edited made there gone dir/mine; do echo user >>$f; done; echo user >clash")
    said = host.wsfs("undo", "--dry-run").stdout
    assert "merged    edited" in said and "`wsfs undo --force --step 1` puts back" in said
    rows = {row["path"]: row for row in report(host, "undo", status=1)["changes"]}
    assert {path: row["outcome"] for path, row in rows.items() if "reason" in row} == {
        "clash": "kept", "made": "kept", "gone": "kept", "dir": "failed"}
    assert host.sh("test ! -e there; cat edited between carried moved plain") == "old\nuser\n" * 4 + "old\n"
    assert [as_printed(host, version["command"]) for version in rows["clash"]["versions"]] == ["old\n"]
    merged = tree(host.project)
    assert troubles(host, "--force") == {"dir": "failed"}
    assert host.sh("test ! -e made; cat clash gone edited") == "old\n" * 3 + "user\n"
    checked(host.wsfs("redo"))
    assert tree(host.project) == merged


def test_an_edit_after_one_undo_does_not_trouble_the_next(host):
    host.run("echo one >first")
    host.run("echo two >>README")
    undo(host)
    host.sh("echo mine >>README")
    undo(host)
    assert host.sh("cat README; ls") == "hello\nmine\nREADME\n"


def test_paths_limit_what_is_taken_back(host):
    host.sh("mkdir -p d/e; echo a >d/e/a; echo b >d/e/b; echo m >m")
    before = state(host)
    host.run("rm -r d; mv m n; echo >>README; git commit -qam more")
    undo(host, "d/e/a", "n")
    assert host.sh("find d m -type f; git log --format=%s -1; wc -l <README") == "d/e/a\nm\nmore\n2\n"
    undo(host, "b", cwd=host.project / "d/e")
    assert host.sh("cat d/e/b") == "b\n"
    undo(host)
    assert state(host) == before


def test_a_live_run_sees_the_undo_and_goes_on(host):
    box = host.start()
    box.sh("echo one >>README; wsfs checkpoint 'first turn'; echo two >README; echo x >x")
    undo(host, "--to", "first turn")
    eventually(lambda: box.sh("cat README; ls") == "hello\none\nREADME\n")
    box.sh("echo three >README")
    listed = [(step["id"], step["label"], step["files"], step["undone"]) for step in steps(host)]
    assert listed == [("1.1", None, 1, False), ("1.2", "first turn", 2, True), ("1.3", None, 1, False), ("2.1", None, 2, False)]
    undo(host, "--to", "1.3")
    assert host.sh("cat README") == "hello\none\n"
    undo(host)
    assert host.sh("cat README") == "hello\n"
    assert checked(host.wsfs("history", "--names")).stdout.split() == ["1.1", "1.2", "2.1", "1.3", "3.1", "4.1"]
    refused(host.wsfs("undo", "--to", "never"), "never", "wsfs history")
    refused(host.wsfs("checkpoint", "1.2"), "id")


def test_runs_that_worked_together_are_taken_back_together(host):
    before = tree(host.project)
    first, second = host.start(), host.start()
    first.sh("exec 3>>README; echo one >&3; sleep 9 >/dev/null 2>&1 &")
    second.sh("echo two >>README")
    first.sh("touch one")
    first.stop()
    assert len(report(host, "undo")["runs"]) == 2 and tree(host.project) == before


def test_undo_loses_nothing_of_a_run_that_is_busy(host):
    host.sh("mkdir d; cd d; seq 1000 | xargs touch")
    before = tree(host.project)
    script = "import os, select\nfor n in range(1, 1001):\n os.unlink(f'd/{n}'); print(n)\n if select.select([0], [], [], 0.0005)[0]: break"
    run = host.spawn(WSFS, "run", "--", "python3", "-uc", script)
    run.stdout.readline()
    undo(host)
    run.communicate()
    host.wsfs("undo")  # there is nothing left if the run was done before the first
    assert tree(host.project) == before


def test_no_descriptor_or_link_alters_a_saved_version(host):
    host.sh(f"for f in inside reader host linked plain; do {LARGE} >$f; done; ln linked ../other")
    before = tree(host.project)
    with open(host.project / "host", "r+b", buffering=0) as file:
        host.run("exec 3<>inside 4<reader; rm inside reader host linked plain; echo x >&3; echo x >/proc/self/fd/4")
        file.write(b"x")
    host.sh("echo x >../other")
    undo(host)
    assert tree(host.project) == before


def test_a_large_file_is_moved_to_the_store_and_an_append_copies_nothing(host):
    host.sh(f"truncate -s 1G log; {LARGE} >gone")
    inode = (host.project / "gone").stat().st_ino
    host.run("echo line >>log; rm gone")
    assert inode in [path.stat().st_ino for path in store(host).rglob("*")] and stored_bytes(host) < 210000
    undo(host, "gone")
    undo(host, "--dry-run")
    assert host.sh("stat -c %s log gone") == f"{2**30 + 5}\n200000\n"
    undo(host)
    assert host.sh("stat -c %s log") == f"{2**30}\n" and stored_bytes(host) < 220000
    checked(host.wsfs("redo"))
    assert host.sh("stat -c %s log; tail -c 5 log") == f"{2**30 + 5}\nline\n" and stored_bytes(host) < 230000


def test_after_kill_9_of_wsfs_and_its_server(host):
    host.sh("mkdir d; for i in $(seq 100); do echo $i >d/$i; done")
    before = tree(host.project)
    script = "exec 3>>README; echo open >&3; while :; do for i in $(seq 100); do echo x >d/$i; mv d e; rm e/$i; mv e d; done; done"
    run = host.spawn(WSFS, "run", "--", "sh", "-c", script)
    eventually(lambda: not any((host.project / name).exists() for name in ("d/9", "e/9")))
    for pid in [run.pid, *map(int, Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split())]:
        os.kill(pid, signal.SIGKILL)
    run.wait()
    eventually(lambda: "killed" in host.wsfs("history").stdout)
    undo(host)
    assert tree(host.project) == before


def test_a_log_that_names_paths_beyond_the_runs_grants_gives_undo_no_more_rights(host):
    host.sh("mkdir ~/data; echo old >~/data/changed; echo old >~/data/gone")
    host.run("echo new >~/data/changed; rm ~/data/gone; echo new >~/data/made; echo >new", "--rw", "~/data")
    before = tree(host.home / "data")
    # As if the run had had no such grant, and its server had written that log all the same.
    (grants,) = host.home.glob("**/*.grants")
    grants.write_bytes(b"wsfs grants 1\0")
    assert host.wsfs("undo", "--force").returncode == 1
    assert tree(host.home / "data") == before and not (host.project / "new").exists()


def test_the_grants_of_undos_do_not_pile_up(host):
    host.run("echo >new", "--hold", "conf")
    for _ in range(4):
        undo(host, "--to", "1")
        checked(host.wsfs("redo"))
    assert {path.read_bytes().count(b"conf\0") for path in host.home.glob("**/*.grants")} == {1}


@pytest.mark.slow
@pytest.mark.parametrize("call", ["pwrite64", "renameat,renameat2", "unlinkat", "copy_file_range"])
def test_an_undo_that_is_killed_can_be_run_again(host, call):
    need_program("strace")
    host.env["ASAN_OPTIONS"] += ":detect_leaks=0"  # the leak check cannot run under ptrace
    host.sh("mkdir -p d/e; for f in a b c r d/x d/e/y; do echo $f >$f; done; git add .; git commit -qm more")
    before = state(host)
    host.run("mv a t; mv b a; mv t b; echo new >c; sed -i s/r/replaced/ r; mv d/e e; mv d e/d; rm e/y; echo >n; git add -A; git commit -qm x; git branch new; echo >>n; git stash -q")
    after = state(host)
    for when in range(1, 200, 5 if call == "pwrite64" else 1):
        killed = host.call("strace", "-fb", "execve", "-o", "/dev/null", "-e", f"inject={call}:signal=KILL:when={when}",
                           WSFS, "undo", "--to", "1")
        if killed.returncode == 0:
            break
        host.sh("rm -f .git/refs/stash.lock")  # as after a git that was killed
        said = undo(host) if when % 2 and not steps(host)[0]["undone"] else undo(host, "--to", "1")
        assert state(host) == before, (when, said)
        said += checked(host.wsfs("redo")).stdout
        # The first may have been killed when it had finished.
        if "Nothing had to change" in said and state(host) != after:
            said += checked(host.wsfs("redo")).stdout
        assert state(host) == after, (when, said)
    assert when > 1 and state(host) == before


def test_the_store_on_another_filesystem(host):
    need(os.stat("/dev/shm").st_dev != host.project.stat().st_dev, "/dev/shm is no other filesystem")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        host.env["XDG_DATA_HOME"] = other
        host.sh(f"{LARGE} >gone; {LARGE} >written; echo secret >closed; chmod 0 closed")
        before = state(host)
        host.run("rm -f gone closed README; echo >written; git commit -qam gone")
        undo(host)
        assert state(host) == before and list(Path(other).rglob("history/*/log"))


def test_hidden_files_are_not_copied_and_no_run_sees_the_store(host):
    host.sh("mkdir d; echo SECRET >d/.env; echo shown >d/file")
    before = tree(host.project)
    host.run("mv d e; ! rm -rf e 2>/dev/null; ! echo x >e/.env", "--hide", ".env")
    saved = b"".join(path.read_bytes() for path in store(host).rglob("*") if path.is_file())
    assert b"shown" in saved and b"SECRET" not in saved
    assert all(path.stat().st_mode & 0o077 == 0 for path in (store(host), *store(host).glob("*")))
    host.run(f"! ls {store(host)}", "--rw", host.home)
    undo(host)
    assert tree(host.project) == before


def test_undo_follows_no_symlink_and_has_the_grants_of_the_run(host):
    host.sh("mkdir d ../cache ../outside; echo x >d/x; echo old >../cache/entry; echo mine >../outside/x")
    before = tree(host.project)
    host.run(f"rm -r d; ln -s {host.home}/outside d; echo new >../cache/entry", "--rw", "../cache")
    undo(host, cwd=host.project)
    assert tree(host.project) == before and host.sh("cat ../cache/entry ../outside/x") == "old\nmine\n"
    host.run("echo new >d/x")
    host.sh("rm -r d; ln -s ../outside d")
    assert troubles(host, "--force") and host.sh("cat ../outside/x") == "mine\n"


def test_what_a_rule_excludes_is_left_and_named(host):
    dirs = "node_modules/a dist dist/patched src"
    host.sh(f"for d in {dirs}; do mkdir -p $d; echo old >$d/f; done")
    host.run(f"for d in {dirs}; do echo new >$d/f; done", "--no-undo", "dist/", "--undo", "dist/patched")
    assert report(host, "undo")["not_saved"] == ["dist"]
    assert host.sh(f"for d in {dirs}; do cat $d/f; done").split() == "old new old old".split()
    host.run("touch earlier")
    host.run("rm -r node_modules")
    undo(host)
    assert host.sh("cat earlier node_modules/a/f") == "old\n"


def test_a_directory_stays_saved_when_the_run_makes_it_look_like_a_tools(host):
    host.sh("for d in lib tagged other; do mkdir $d; echo work >$d/f; done")
    before = tree(host.project)
    host.run("mkdir node_modules; mv lib node_modules; touch tagged/pyvenv.cfg; mv other moved; rm -r node_modules tagged")
    undo(host)
    assert tree(host.project) == before


@pytest.mark.parametrize("name", ["log", "steps"])
def test_a_damaged_run_is_told_and_not_passed_over(host, name):
    host.run("touch first")
    host.run("rm README; echo new >new")
    damaged = store(host) / "2" / name
    damaged.write_bytes(damaged.read_bytes()[:-9] + b"x" * 9)
    assert "run 2" in report(host, "undo", status=1)["incomplete"][0]
    assert host.sh("cat README first") == "hello\n"
    host.wsfs("undo")
    assert not (host.project / "first").exists()


def test_a_run_with_nothing_saved_is_not_passed_over(host):
    host.run("touch first")
    host.run("touch second; echo new >README; git tag v1", "--undo-limit", "0")
    assert "README is left out: its old version was not saved" in host.wsfs("diff").stderr
    assert troubles(host) == {"README": "failed"}
    assert host.sh("ls; git tag") == "README\nfirst\n"
    refused(host.wsfs("run", "--undo-limit", "1.5G", "true"), "undo-limit 1.5G", "K, M, G or T")


def test_a_run_that_left_only_bytecode_goes_with_the_one_before(host):
    host.run("mkdir p; touch p/m.py")
    host.run("mkdir p/__pycache__; touch p/__pycache__/m.pyc; git pack-refs --all")
    undo(host)
    assert host.sh("ls") == "README\n"


def test_a_run_cannot_take_over_the_users_label(host):
    checked(host.wsfs("checkpoint", "safe"))
    host.run("touch a; wsfs checkpoint turn; touch b; wsfs checkpoint safe; wsfs checkpoint turn; touch c")
    assert [row["inside"] for row in report(host, "history")["checkpoints"]] == [False, True, True, True]
    undo(host, "--to", "turn")
    assert host.sh("ls") == "README\na\nb\n"
    undo(host, "--to", "safe")
    assert host.sh("ls") == "README\n"


def test_undo_makes_no_change_that_it_cannot_save(host):
    host.run(f"{LARGE} >>README")
    after = tree(host.project)
    result = host.call("sh", "-c", f"ulimit -f 50; exec {WSFS} undo")
    assert result.returncode == 1 and "README: File too large" in result.stdout and tree(host.project) == after


def test_held_changes_of_every_kind_go_back_and_forth(host):
    host.sh("mkdir conf; for f in conf/edited conf/mode conf/replaced other linked; do echo $f >$f; done")
    before = tree(host.project)
    look = "stat -c '%n %a' * conf/*; cat conf/*; git config tool.key || true"
    first = host.run(look)
    script = """echo more >>conf/edited; chmod +x conf/mode; mv README conf/moved; mv other conf/replaced
        ln linked conf/link; sed -i s/hello/bye/ conf/moved; git config tool.key 1"""
    last = host.run(f"{script}; {look}", "--hold", "conf")
    after = tree(host.project)
    for _ in range(2):
        undo(host)
        assert tree(host.project) == before and host.run(look) == first
        checked(host.wsfs("redo"))
        assert tree(host.project) == after and host.run(look) == last


def test_a_held_change_is_undone_and_stays_held(host):
    host.sh("echo host >settings")
    hold = ("--hold", "settings", "--hold", "new")
    host.run("echo one >settings; echo one >new", *hold)
    host.run("rm new; echo two >settings")
    undo(host)
    assert host.run("cat settings new") == "one\none\n"
    assert host.sh("cat settings; ls") == "host\nREADME\nsettings\n"
    undo(host)
    assert host.run("cat settings; ls") == "host\nREADME\nsettings\n"


def test_a_run_on_a_terminal_ends_with_one_line(host):
    def stderr_of(script, *options):
        master, terminal = os.openpty()
        host.spawn(WSFS, "run", *options, "--", "sh", "-c", script, stderr=terminal).wait(TIMEOUT)
        os.write(terminal, b"end")
        text = b""
        while not text.endswith(b"end"):
            text += os.read(master, 65536)
        os.close(master)
        os.close(terminal)
        return text.decode()[:-3]

    line = stderr_of("mkdir d; touch d/a; echo >>README; git commit -qam more")
    assert line == "wsfs: 2 files and 1 ref changed; see `wsfs diff`, or take it back with `wsfs undo`\r\n"
    assert stderr_of("git status; touch t; rm t") == ""
    host.sh(f"{LARGE} >large")
    assert "2 files changed, of which 1 could not be saved (large);" in stderr_of("rm large; touch z", "--undo-limit", "0")
    checked(host.wsfs("create", "one"))
    assert "`wsfs undo -w one`" in stderr_of("touch x", "-w", "one")
    assert host.attempt("touch y", "-w", "one").stderr == ""


@pytest.mark.parametrize("earlier", ["true", "echo more >>conf/x/deep/a"])
def test_a_held_directory_is_moved_back_with_what_is_in_it(host, earlier):
    def seen():
        return host.run("find conf | sort; cat conf/*/deep/a", "--hold", "conf")

    host.sh("mkdir -p conf/x/deep; echo one >conf/x/deep/a")
    host.run(earlier, "--hold", "conf")
    before, held = seen(), report(host, "review")["held"]
    host.run("mv conf/x conf/y", "--hold", "conf")
    after = seen()
    undo(host)
    assert (seen(), report(host, "review")["held"]) == (before, held)
    checked(host.wsfs("redo"))
    assert seen() == after


def test_undo_takes_back_more_runs_than_the_soft_limit_of_open_files(host):
    for number in range(40):
        host.run(f"echo >f{number}")
    assert host.sh(f"ulimit -Sn 32; {WSFS} undo --to 1 >/dev/null; ls") == "README\n"
