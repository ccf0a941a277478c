"""What is saved for undo, for how long, and under which command."""

import os
import shlex
import shutil
import time

import pytest

from fs_support import inside
from harness import WSFS, checked, need_program
from undo_support import report, steps, store, tree, undo

LIMIT = ("--undo-limit", "1M")


def read(host, name):
    return (host.project / name).read_text()


def saved_versions(host, name):
    """The content that each step found at the path, where it is saved."""
    ids = [step["old_version"] for step in steps(host, name) if "old_version" in step]
    return [checked(host.wsfs("show", id)).stdout for id in ids]


def commands(host):
    return [(step["command"], *step["paths"]) for step in steps(host)]


# Others write in between.


def test_the_users_edit_between_two_changes_of_one_command_is_saved(host):
    run = host.spawn(WSFS, "run", "--", "python3", "-uc", "import os\n"
                     "open('README', 'a').write('agent\\n'); os.statvfs('.'); print(); input()\n"
                     "open('README', 'w').write('hello\\n')")
    run.stdout.readline()
    host.sh("echo mine >>README")
    run.communicate("\n")
    host.wsfs("undo")
    assert "mine\n" in read(host, "README")


def test_the_users_edit_under_an_open_descriptor_is_saved(host):
    run = host.spawn(WSFS, "run", "--", "python3", "-uc", "import os\n"
                     "fd = os.open('f', os.O_WRONLY | os.O_CREAT); os.write(fd, b'one\\n'); print(); input()\n"
                     "os.pwrite(fd, b'agent again\\n', 0)")
    run.stdout.readline()
    host.sh("echo mine >f")
    run.communicate("\n")
    host.wsfs("undo")
    assert read(host, "f") == "mine\n"


def test_the_users_file_in_a_directory_that_a_run_made_and_cleaned_away(host):
    box = host.start()
    box.sh("mkdir d; echo built >d/out")
    host.sh("echo mine >d/mine")
    box.sh("rm -r d")
    box.stop()
    host.wsfs("undo")
    assert os.listdir(host.project / "d") == ["mine"] and read(host, "d/mine") == "mine\n"


def test_a_second_undo_keeps_the_users_file(host):
    host.run("mkdir d")
    host.sh("echo mine >d/mine")
    host.run("rm -r d")
    undo(host)
    host.wsfs("undo")
    assert read(host, "d/mine") == "mine\n"


def test_the_users_commit_between_two_changes_of_a_run(host):
    box = host.start()
    box.sh("git commit -q --allow-empty -m agent")
    mine = host.sh("git commit -q --allow-empty -m mine; git rev-parse HEAD")
    box.sh("git reset -q --hard HEAD~2")
    box.stop()
    host.wsfs("undo")
    assert host.sh("git rev-parse HEAD") == mine


def test_two_runs_that_overwrite_the_same_files_at_once(host):
    host.sh("mkdir d; for i in $(seq 160); do echo old $i >d/$i; done")
    before = tree(host.project)
    script = "import sys\nprint(); input()\nfor i in range(1, 161): open(f'd/{i}', 'w').write(sys.argv[1])"
    runs = [host.spawn(WSFS, "run", "--", "python3", "-uc", script, text) for text in ("one", "another")]
    for run in runs:
        run.stdout.readline()
    for run in runs:
        print(file=run.stdin, flush=True)
    for run in runs:
        run.communicate()
    host.wsfs("undo", "--force", "--to", "1")
    assert tree(host.project) == before


def test_a_reflog_that_was_expired_comes_back(host):
    host.sh("git commit -q --allow-empty -m lost; git reset -q --hard HEAD~")
    before = host.sh("git log -g --format='%H %gs' main").splitlines()
    host.run("git reflog expire --expire=now --all")
    assert host.sh("git log -g main") == ""
    undo(host)
    assert host.sh("git log -g --format='%H %gs' main").splitlines()[-len(before):] == before


@pytest.mark.parametrize("script", ["rm a b", "rm a", "echo new >a; rm b", "rm -r d", "mv a c; rm b c"])
def test_hard_links_come_back_as_links(host, script):
    host.sh("mkdir d; echo one >a; ln a b; head -c 300000 /dev/urandom >d/large; ln d/large d/same")
    before = tree(host.project)
    host.run(script)
    undo(host)
    assert tree(host.project) == before


@pytest.mark.parametrize("scripts", [
    ["ln README .git/logs/x; echo >.git/logs/x; rm .git/logs/x"],
    ["ln README .git/index.x", "echo >.git/index.x"],
    ["ln README .git/index.x", "chmod +x .git/index.x"],
    ["mkdir dist; ln README dist/x; echo >dist/x"],
])
def test_a_link_where_nothing_is_saved_does_not_keep_a_file_from_being_saved(host, scripts):
    before = tree(host.project)["README"][:2]
    for script in scripts:
        host.run(script, "--no-undo", "dist/")
    assert tree(host.project)["README"][:2] != before
    undo(host)
    assert tree(host.project)["README"][:2] == before


# Originals, and the limit.


def test_originals_are_saved_whatever_the_limit_and_a_deletion_copies_nothing(host):
    host.sh("mkdir data; for i in 1 2 3; do head -c 1M /dev/urandom >data/$i; done; head -c 2M /dev/urandom >db")
    before, inodes = tree(host.project), {path.stat().st_ino for path in (host.project / "data").iterdir()}
    host.run("rm -rf data; echo >db", *LIMIT)
    assert inodes < {path.stat().st_ino for path in store(host).glob("1/original/*")}
    undo(host)
    assert tree(host.project) == before


def test_rebuilds_push_out_each_other_and_not_a_deleted_file(host):
    host.run("rm README", *LIMIT)
    for _ in range(8):
        host.run("head -c 400K /dev/urandom >out", *LIMIT)
    assert 0 < report(host, "history")["size"]["versions"] <= 1 << 20
    undo(host, "--step", "1")
    assert read(host, "README") == "hello\n"
    assert "damaged" not in (result := host.wsfs("undo", "--to", "3")).stdout and result.returncode == 1


def test_an_original_outlives_any_number_of_runs_but_not_its_seven_days(host):
    host.run("rm README")
    host.run("touch made")
    journals = store(host).with_name("runs")
    for number in range(3, 204):
        shutil.copy(journals / "00000002", journals / f"{number:08}")
    host.run("touch last")
    assert sorted(path.name for path in store(host).glob("[0-9]*")) == ["1", "204"]
    assert saved_versions(host, "README") == ["hello\n"]

    os.utime(store(host) / "1/log", (time.time() - 7 * 86400 - 60,) * 2)
    host.run("touch later")
    assert not (store(host) / "1").exists() and not (journals / "00000001").exists()


@pytest.mark.parametrize("prepare", [
    "mkdir backend; echo mine >backend/f; git add .; git commit -qm more; touch backend/pyvenv.cfg",
    "mkdir backend; echo mine >backend/f; touch backend/CACHEDIR.TAG",
    "mkdir -p .venv/src/x; touch .venv/pyvenv.cfg; git init -q .venv/src/x; echo mine >.venv/src/x/f",
    "mkdir -p node_modules/patched; echo mine >node_modules/patched/f",
])
def test_looking_like_a_cache_does_not_keep_a_file_from_being_saved(host, prepare):
    host.sh(prepare)
    before = tree(host.project)
    host.run("for f in $(find . -name f -type f); do echo agent >$f; done", *LIMIT)
    assert tree(host.project) != before
    undo(host)
    assert tree(host.project) == before


def test_only_untracked_files_outside_repositories_count_as_made_again(host):
    host.sh("""mkdir -p backend/lib .venv/src/x; touch backend/f; git add .; git commit -qm more
        touch backend/pyvenv.cfg .venv/pyvenv.cfg; git init -q .venv/src/x""")
    names = "backend/f backend/lib/f .venv/f .venv/src/x/f"
    host.run(f"for f in {names}; do echo $f >$f; done")
    host.run(f"rm {names}")
    assert {kind: b"".join(path.read_bytes() for path in sorted(store(host).glob(f"2/{kind}/*"))).decode().split()
            for kind in ("made", "rebuilt")} == {"made": ["backend/f", ".venv/src/x/f"], "rebuilt": ["backend/lib/f", ".venv/f"]}


@pytest.mark.parametrize("options", [("--undo-limit", "0"), ("--no-undo", "README")])
def test_the_users_word_stands_and_the_change_is_still_on_record(host, options):
    host.run("echo other >README", *options)
    assert not list(store(host).glob("1/*/*"))
    assert [row["path"] for row in report(host, "review")["changes"]] == ["README"]


@pytest.mark.mounts
def test_a_change_whose_original_cannot_be_saved_fails_until_the_user_allows_it(host):
    host.sh("head -c 2M /dev/urandom >'big db'; cp 'big db' ../copy")
    script = f"""
        mkdir ~/store; mount -t tmpfs -o size=1m,mode=700 store ~/store; export WSFS_HOME=~/store
        mkfifo ../in ../out; {WSFS} run -- sh <../in >../out 2>&1 & exec 3>../in 4<../out
        ask() {{ echo "$1; echo done" >&3; while read -r line <&4 && [ "$line" != done ]; do echo "$line"; done; }}
        ask "true | tee 'big db'; rm 'big db'"; cmp 'big db' ../copy
        advice=$({WSFS} log | grep -o 'wsfs allow .*' | head -1); echo "$advice"
        eval "{WSFS} ${{advice#wsfs }}"
        ask "rm 'big db'"; exec 3>&-; wait
    """
    output = checked(host.call("unshare", "-Urm", "sh", "-ec", script)).stdout
    assert output.count("No space left on device") == 2 and "--no-undo" in output
    assert not (host.project / "big db").exists()


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("spoil", [flip, os.unlink, lambda path: os.truncate(path, path.stat().st_size - 1)])
@pytest.mark.parametrize("name", ["log", "steps", "original/pack*", "original/[0-9]*"])
def test_damage_to_the_store_shows_and_gives_no_wrong_bytes(host, name, spoil):
    host.sh("head -c 300000 /dev/urandom >large")
    before = tree(host.project)
    host.run("rm README large")
    spoil(*store(host).glob(f"1/{name}"))
    result = host.wsfs("undo")
    assert result.returncode != 0 and any(word in result.stdout + result.stderr for word in ("damaged", "missing"))
    assert all(before[path][1] == found[1] for path, found in tree(host.project).items())


def test_a_run_cannot_push_out_the_users_checkpoint(host):
    checked(host.wsfs("checkpoint", "safe"))
    box = host.start()
    box.sh("rm README; wsfs checkpoint safe")
    os.truncate(store(host) / "1/checkpoints", 300_000)
    box.fails("wsfs checkpoint safe", "as many as it may")
    box.stop()
    host.wsfs("undo", "--to", "safe")
    assert read(host, "README") == "hello\n"


# Steps are commands.

SCRIPT = "sed -i s/hello/bye/ README; mkdir -p a/b; cat README >copy; find . -name copy | xargs rm"
STEPS = [("sed -i s/hello/bye/ README", "README"), ("mkdir -p a/b", "a", "a/b"), ("cat README", "copy"), ("xargs rm", "copy")]


@pytest.mark.parametrize("shell", ["sh", "bash", "zsh"])
@pytest.mark.parametrize("way", ["-c", "script", "stdin", "nested"])
def test_each_command_of_a_shell_is_a_step(host, shell, way):
    need_program(shell)
    host.sh(f"echo {shlex.quote(SCRIPT)} >script")
    words = {"-c": [shell, "-c", SCRIPT], "script": [shell, "script"], "stdin": [shell], "nested": ["sh", "-c", f"{shell}; true"]}
    checked(host.wsfs("run", "--", *words[way], input=SCRIPT + "\n"))
    assert commands(host) == STEPS


def test_what_a_command_starts_belongs_to_its_step(host):
    host.sh("printf 'all:\\n\\ttouch one\\n\\tsh -c \"touch two\"\\n' >Makefile")
    threads = "import threading as t; [t.Thread(target=open, args=(name, 'w')).start() for name in 'x']"
    host.run(f"make -s; python3 -c {shlex.quote(threads)}")
    assert [(command.split()[0], *paths) for command, *paths in commands(host)] == [("make", "one", "two"), ("python3", "x")]


def test_a_process_that_logs_is_one_step_beside_the_others(host):
    logger = "import sys\nlog = open('log', 'w', 1)\nfor line in sys.stdin: log.write(line); print(flush=True)"
    host.run(f"""mkfifo /tmp/in /tmp/out; python3 -c {shlex.quote(logger)} </tmp/in >/tmp/out & exec 3>/tmp/in 4</tmp/out
        for name in a b; do echo $name >&3; read -r _ <&4; touch $name; done; echo end >&3; exec 3>&-; wait""")
    assert [paths for _, *paths in commands(host)] == [["log"], ["a"], ["b"]]
    undo(host, "--to", "1.3")
    assert read(host, "log") == "a\nb\n" and host.sh("ls") == "README\na\nlog\n"


def test_an_agent_that_a_shell_starts_has_commands_and_bursts(host):
    agent = """import subprocess
open("one", "w").close(); open("two", "w").close()
subprocess.run(["sh", "-c", "touch a; touch b"])
open("three", "w").close()"""
    checked(host.wsfs("run", "--", "bash", "-c", '(exec -a claude python3 -c "$0"); true', agent))
    assert [(command.split()[0], *paths) for command, *paths in commands(host)] == [
        ("claude", "one", "two"), ("touch", "a", "b"), ("claude", "three")]
    assert commands(host)[1][0] == "touch a; touch b"


def test_commands_of_a_shell_that_has_entered(host):
    checked(host.wsfs("create", "one"))
    host.start("-w", "one")
    checked(host.wsfs("enter", "one", "--", "sh", "-c", "touch a; touch b"))
    assert commands(host) == [("touch a", "a"), ("touch b", "b")]


def test_a_command_line_stays_text(host):
    checked(host.wsfs("run", "--", "sh", "-c", 'touch "$0"', "\x1b[2Jx"))
    assert "\x1b" not in checked(host.wsfs("history")).stdout and "x1b[2Jx" in commands(host)[0][0]


@pytest.mark.parametrize("place", [".git/objects/tmp_dir", ".git/backup", ".git/backup.lock"])
def test_a_directory_is_not_lost_by_way_of_a_git_directory(host, place):
    host.sh("mkdir work; echo mine >work/notes; echo mine >work/Cargo.lock")
    before = tree(host.project)
    host.run(f"mv work {place}; rm -r {place}")
    undo(host)
    assert tree(host.project) == before


@pytest.mark.parametrize("moves", [False, True])
def test_the_users_edit_of_a_file_that_a_live_run_has_open_is_kept(host, moves):
    host.sh("mkdir d; seq 9 >d/f")
    box = inside(host)
    box.do("fd = os.open('d/f', os.O_WRONLY | os.O_APPEND); os.write(fd, b'agent\\n')" + "; os.rename('d', 'e')" * moves)
    path = host.project / ("e/f" if moves else "d/f")
    path.write_text("user\n" + path.read_text())
    assert host.wsfs("undo").returncode in (0, 1)
    assert host.sh("cat */f").startswith("user\n")


@pytest.mark.parametrize("then", ["time.sleep(0.3)", "os.close(fd)"])
def test_a_file_that_one_run_has_open_and_another_replaces(host, then):
    box = inside(host)
    box.do("import time; fd = os.open('README', os.O_WRONLY | os.O_APPEND); os.write(fd, b'agent\\n')")
    host.run("sed -i s/hello/replaced/ README")
    box.do(then)
    checked(host.wsfs("undo", "--to", "2"))
    assert (host.project / "README").read_text() == "hello\nagent\n"
