"""What makes a check stale or unverified, and what does not."""

import fcntl
import mmap
import os
import resource
import shlex
import time

import pytest

from checking import Check
from harness import eventually, TIMEOUT, WSFS, need_program

TREE = "mkdir -p src/deep hollow; echo one >src/a; echo two >src/b; echo three >src/deep/c; ln -s a src/link"
SAME_SIZE_AND_MTIME = "touch -r src/a ../was; echo ONE >src/a; touch -r ../was src/a"


@pytest.fixture(autouse=True)
def tree(host):
    host.sh(TREE)


@pytest.mark.parametrize(
    "command, change, changed",
    [
        ("cat src/a", SAME_SIZE_AND_MTIME, "src/a"),
        ("cat src/a", "cp -p src/a new; mv new src/a", "src/a"),
        ("cat src/a", "touch src/a", "src/a"),
        ("cat src/a", "ln src/a alias; echo ONE >alias; rm alias", "src/a"),
        ("cat src/a", "rm src/a", "src/a"),
        ("cat src/deep/c", "mv src/deep moved; ln -s ../moved src/deep", "src/deep"),
        ("cat src/deep/c", "chmod 700 src/deep", "src/deep"),
        ("test ! -x src/a", "chmod +x src/a", "src/a"),
        ("test ! -e src/new", "touch src/new", "src/new"),
        ("test ! -e no/such/file", "mkdir no", "/no"),
        ("cat src/link", "ln -sfn b src/link", "src/link"),
        ("cat src/link", "echo ONE >src/a", "src/a"),
        ("echo src/*", "touch src/new", "/src"),
        ("echo src/*", "mv src/b src/B", "/src"),
        ("find src -maxdepth 1 -type f", "rm src/b; mkfifo src/b", "/src"),
        ("ls src >/dev/null; stat -c %s src/b", "echo more >>src/b", "src/b"),
        ("cat src/a >out", "rm out", "/out"),
        ("cat src/a >out", "echo ONE >out", "/out"),
        ("rmdir hollow; mkdir hollow", "touch hollow/new", "/hollow"),
        ("stat -c %i hollow", "mkdir other; mv -T other hollow", "/hollow"),
        ("echo x >scratch; rm scratch", "mkdir scratch", "/scratch"),
    ],
)
def test_a_changed_input_is_stale(host, command, change, changed):
    check = Check(host, command)
    check.record()
    host.sh(change)
    check.assert_stale(changed)


@pytest.mark.parametrize(
    "command, change",
    [
        ("cat src/deep/c", "echo 2 >src/b; touch new src/new src/deep/new; mkdir src/dir; rm src/a"),
        ("stat -c %F src src/deep", "touch src/new src/deep/new"),
        ("echo src/*", "echo TWO >new; mv new src/b; touch src/deep/new"),
        ("echo src/*", "mkdir src/__pycache__ src/.mypy_cache; touch src/x.tsbuildinfo"),
        ("cat README; ls -A; git log || true", "git commit -qm more --allow-empty; git gc -q"),
    ],
)
def test_what_was_not_read_does_not_count(host, command, change):
    check = Check(host, command)
    check.record()
    host.sh(change)
    check.assert_current()


def change_unstamped(host, check):
    """Changes src/a behind a recorded run. False if the machine was too slow, or wrote the page back, for that to be unstamped."""
    with open(host.project / "src/a", "r+b") as file, mmap.mmap(file.fileno(), 0) as shared:
        shared[0:1] = b"1"
        assert check.run("--force").stdout == "1ne\n"
        before = os.fstat(file.fileno())
        shared[0:1] = b"2"
        return time.time() - before.st_ctime < 3 and os.fstat(file.fileno()).st_ctime_ns == before.st_ctime_ns


def test_a_change_that_moves_no_timestamp_is_found_by_content(host):
    check = Check(host, "cat src/a")
    eventually(lambda: change_unstamped(host, check), 30)
    check.assert_stale("src/a")


def test_hidden_names_are_no_inputs_until_they_are_shown(host):
    host.sh("echo secret >src/.env")
    check = Check(host, "ls -A src; cat src/.env src/x.key src/build || true", *"--hide .env --hide *.key --hide build/".split())
    assert "secret" not in check.record().stdout
    host.sh("echo other >src/.env; touch src/x.key; mkdir src/build")
    check.assert_current()
    host.sh("rmdir src/build; touch src/build")
    check.assert_stale("/src")


def test_a_name_that_is_hidden_only_as_a_directory_counts(host):
    check = Check(host, "! cat build", "--hide", "build/")
    check.record()
    host.sh("touch build")
    check.assert_stale("/build")


def test_extended_attributes_count(host):
    need_program("getfattr")
    check = Check(host, "getfattr -d src/deep")
    check.record()
    os.setxattr(host.project / "src/deep", "user.note", b"1")
    check.assert_stale("src/deep")


def test_a_denied_directory_counts(host):
    host.sh("chmod 0 src/deep")
    check = Check(host, "! cat src/deep/c")
    check.record()
    host.sh("chmod 755 src/deep")
    check.assert_stale("src/deep")


def test_grants_outside_the_workspace_count(host):
    host.sh("mkdir ../data; echo 1 >../data/used; echo 1 >../data/unused")
    check = Check(host, f"cat {host.home}/data/used; ls -A {host.home}/data", "--ro", "~/data")
    check.record()
    host.sh("echo 2 >../data/unused")
    check.assert_current()
    host.sh("echo 2 >../data/used")
    check.assert_stale("data/used")


def test_listings_that_the_rules_alter_can_be_current(host):
    check = Check(host, "find ~/ -name a", "--ro", "~")
    check.run()
    check.assert_current()


def test_a_workspace_within_a_cache_directory_is_no_cache(host):
    place = host.home / "__pycache__/project"
    host.sh(f"mkdir -p {place}; echo 1 >{place}/a")
    check = Check(host, "cat a", cwd=place)
    check.record()
    (place / "a").write_text("2\n")
    check.assert_stale("project/a")


def test_names_may_hold_any_bytes(host):
    name = "a \n\x1b[1m\udcff"
    (host.project / name).write_text("1")
    check = Check(host, ["cat", name])
    check.record()
    (host.project / name).write_text("2")
    check.assert_stale("a \\x0a\\x1b[1m\\xff")
    assert "\x1b" not in check.call("--status").stdout


@pytest.mark.parametrize(
    "command",
    [
        "cat src/a >out; cat out",
        "echo new >src/b; cat src/b",
        "echo new >tmp; perl -e 'rename q(tmp), q(src/b)'",
        "unlink src/b; echo new >src/b",
        "echo x >out; test ! -x out",
        "ls >listing",
        "ls; t=$(mktemp -p .); echo x >$t; ls >/dev/null; cat $t; rm $t",
        "mkdir t; echo x >t/f; mv t u; cat u/f; ls u; rm -r u",
        "exec 3>gone; rm gone; echo x >&3; cat /dev/fd/3",
        "ls src; mkdir src/__pycache__; echo x >>src/__pycache__/n; cat src/__pycache__/n",
        "echo x >>~/count; echo x >/tmp/x",
    ],
)
def test_outputs_and_temporary_files_are_not_inputs(host, command):
    Check(host, command).record()


@pytest.mark.parametrize(
    "command, reason",
    [
        ("cat src/a; echo one >src/a", "changed its input .*/src/a"),
        ("sed -i s/x/y/ src/a", "changed its input .*/src/a"),
        ("echo more >>src/a", "changed its input .*/src/a"),
        ("printf O | dd of=src/a conv=notrunc", "changed its input .*/src/a"),
        ("chmod +x src/a", "changed its input .*/src/a"),
        ("touch src/empty", "changed its input .*/src/empty"),
        ("echo x >src/b; chmod +x src/b", "type or mode of .*/src/b"),
        ("mv src/a src/z", "changed its input .*/src/a"),
        ("mv src moved; mv moved src", "changed its input .*/src"),
        ("ln src/a alias; cat alias; rm alias", "changed its input .*/src/a"),
        ("readlink src/link; ln -sfn b src/link", "changed its input .*/src/link"),
        ("rm src/a", "removed its input .*/src/a"),
        ("if test -e done; then echo again; else : >done; fi", "made .*/done;"),
        ("mkdir made", "made .*/made;"),
        ("set -C; echo x >made", "made .*/made;"),
        ("echo x >tmp; mv -nT tmp made", "made .*/made;"),
        ("mkdir tmp; perl -e 'rename q(tmp), q(made)'", "made .*/made;"),
        ("echo x >>log", "made .*/log;"),
        ("umask 222; echo x >made", "made .*/made;"),
        ("echo x >made; chmod a-w made", "made .*/made;"),
        ("ls src; echo x >src/new", "/src lists other names"),
        ("ls src; echo x >src/new; ls src", "/src changed between two listings"),
        ("rmdir src/deep", "Directory not empty"),
    ],
)
def test_a_run_that_a_second_would_not_repeat_is_unverified(host, command, reason):
    host.sh("touch src/empty")
    check = Check(host, command)
    assert "wsfs: UNVERIFIED: " in check.run().stderr
    check.assert_unverified(reason)


@pytest.mark.parametrize(
    "command",
    [
        "echo new >tmp; mv -f tmp src/b",
        "rm src/b; echo new >src/b",
        "echo x >tmp; chmod +x tmp; mv -f tmp src/b; chmod -x src/b",
        "rm -r src/deep; mkdir src/deep; echo new >src/deep/c",
        "cp src/a src/b",
    ],
)
def test_a_command_that_examines_what_it_rewrites_is_recorded_when_it_does_so_again(host, command):
    check = Check(host, f"cat src/a; {command}")
    for _ in range(2):
        check.run()
        check.assert_unverified("examined and then rewrote .*/src/")
        check.record()
        host.sh("echo more >>src/a")


def test_bringing_a_file_up_to_date_is_not_replayed(host):
    check = Check(host, "if test src/b -ot src/a; then echo new >src/b; exit 1; fi")
    for _ in range(2):
        host.sh("touch -d 2020-01-01 src/b")
        assert check.run().returncode == 1
        check.assert_unverified("/src/b;")
        check.record()


def test_bringing_one_file_up_to_date_in_each_run_is_not_replayed(host):
    step = "if test src/{0} -ot src/{1}; then echo new >src/{0}; exit 1; fi; "
    check = Check(host, "test -e src/deep/c; " + step.format("b", "a") + step.format("deep/c", "b"))
    host.sh("touch -d 2020-01-01 src/b src/deep/c")
    for rewritten in ("b", "deep/c"):
        assert check.run().returncode == 1
        check.assert_unverified(f"/src/{rewritten};")
    check.record()


def test_a_file_that_is_brought_up_to_date_twice_is_not_replayed(host):
    step = "if test src/{0} -ot src/{1}; then sleep 0.02; echo new >src/{0}; status=1; fi; "
    check = Check(host, step.format("deep/c", "b") + step.format("b", "a") + "exit ${status-0}")
    host.sh("touch -d 2020-01-01 src/deep/c; touch -d 2021-01-01 src/b")
    for _ in range(2):
        assert check.run().returncode == 1
        check.assert_unverified("examined and then rewrote")
    check.record()


@pytest.mark.parametrize("edit", ["touch -d tomorrow src/a", "touch -d 2020-01-01 src/b"])
def test_a_file_that_is_outdated_anew_as_the_second_run_starts_is_not_replayed(host, edit):
    wait = "if test -e ~/ran; then echo started; until test -e ~/go; do sleep 0.01; done; fi; : >~/ran; "
    check = Check(host, wait + "if test src/b -ot src/a; then echo new >src/b; exit 1; fi")
    host.sh("touch -d 2020-01-01 src/b")
    assert check.run().returncode == 1
    second = host.spawn(WSFS, "check", *check.words)
    assert second.stdout.readline() == "started\n"
    host.sh(edit)
    (ran,) = (host.home / ".local/share/wsfs").rglob("ran")
    ran.with_name("go").touch()
    assert second.wait(TIMEOUT) == 1
    check.assert_unverified("/src/b;")


def test_a_command_that_makes_a_new_name_each_time_is_never_recorded(host):
    check = Check(host, "n=0; until mkdir out$n 2>/dev/null; do n=$((n + 1)); done")
    for number in range(3):
        check.run()
        check.assert_unverified(f"made .*/out{number};")


def test_no_repository_can_be_made_where_none_is_shown(host):
    check = Check(host, "mkdir src/.git")
    assert "guard no-repository" in check.run().stderr
    assert not (host.project / "src/.git").exists()


def test_a_failed_read_is_unverified(host):
    need_program("strace")
    host.env["ASAN_OPTIONS"] += ":detect_leaks=0"  # the leak check cannot run under ptrace
    inject = ["strace", "-fo", "/dev/null", "-P", host.project / "src/a", "-e", "inject=pread64:error=EIO"]
    assert "Input/output error" in host.call(*inject, WSFS, "check", "cat", "src/a").stderr
    Check(host, ["cat", "src/a"]).assert_unverified("read of .*/src/a failed")


def test_a_lock_that_was_found_held_is_unverified(host):
    probe = "import fcntl; fcntl.fcntl(open('src/a'), fcntl.F_GETLK, bytes(32))"
    check = Check(host, ["python3", "-c", probe])
    with open(host.project / "src/a", "r+") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        check.run()
        check.assert_unverified("getlk of .*/src/a failed")
    check.record()


def test_a_path_too_long_to_verify_is_unverified(host):
    descend = "for _ in $(seq 20); do {} cd -P " + "d" * 250 + "; done"
    host.sh(descend.format("mkdir " + "d" * 250 + ";") + "; echo deep >file")
    check = Check(host, descend.format("") + "; cat file")
    assert check.run().stdout == "deep\n"
    check.assert_unverified("be examined")


def test_a_lock_that_was_held_is_unverified(host):
    check = Check(host, "flock --nonblock src/a true")
    with open(host.project / "src/a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert check.run().returncode == 1
    check.assert_unverified("src/a failed")
    check.record()


def test_a_failed_write_is_unverified(host):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))

    check = Check(host, "ulimit -S -f unlimited; head -c 200000 /dev/zero >out", preexec_fn=limit)
    assert check.run().returncode == 1
    check.assert_unverified("/out failed")


def test_the_second_run_of_a_command_that_makes_directories_is_recorded(host):
    check = Check(host, "mkdir -p out/sub && cp src/a out/sub/a && ls out/sub")
    check.run()
    check.record()
    host.sh("rm out/sub/a")
    check.assert_stale("out/sub")


@pytest.mark.parametrize(
    "before, meanwhile, after, afterwards",
    [
        ("cat src/a", "echo ONE >src/a", "true", "true"),
        ("cat src/a", SAME_SIZE_AND_MTIME, "cat src/a", SAME_SIZE_AND_MTIME.replace("ONE", "one")),
        ("test -e new", "touch new", "test -e new", "rm new"),
        ("ls src", "touch src/new", "true", "true"),
        ("ls src", "chmod 700 src", "true", "true"),
        ("true", "touch src/new", "ls src", "rm src/new"),
        ("true", "mv src/a away", "test -e src/a", "mv away src/a"),
        ("echo x >out", "echo y >out", "true", "true"),
        ("echo x >out", "echo other >out", "cat out; echo x >out", "true"),
        ("echo x >tmp", "echo other >tmp", "stat -c %s tmp; rm tmp", "true"),
        ("echo x >out", "rm out", "cat out; echo x >out", "true"),
        ("true", "ln -s src current", "true", "true"),
        ("echo x >tmp", "echo other >tmp", "mv -f tmp src/b", "true"),
    ],
)
def test_an_input_that_changes_during_the_run_is_unverified(host, before, meanwhile, after, afterwards):
    # The steps are paced through a tool cache, which is no input.
    pause = "echo paused; until test -e .ruff_cache/{}; do sleep 0.01; done"
    script = "; ".join([before, pause.format(1), after, pause.format(2)])
    host.sh("mkdir .ruff_cache")
    process = host.spawn(WSFS, "check", "--hide", "./current", "--", "sh", "-c", script)
    for step, change in enumerate([meanwhile, afterwards], 1):
        assert "paused\n" in iter(process.stdout.readline, "")
        host.sh(f"{change}; touch .ruff_cache/{step}")
    assert process.wait(TIMEOUT) == 0
    Check(host, script, "--hide", "./current").assert_unverified("while the command ran|by the end of the run")


def test_the_environment_and_the_rules_count(host):
    check = Check(host, "echo $LEVEL", "--env", "LEVEL", env={"LEVEL": "secret-1"})
    check.record()
    assert check.status(env={"LEVEL": "secret-1", "EDITOR": "ed", "LANG": "C"})["state"] == "CURRENT"
    check.assert_stale("the variable LEVEL", env={"LEVEL": "secret-2"})
    check.assert_stale("the variable LEVEL", env={})
    check.assert_stale("the rules", "--hide", "src")
    host.sh("mkdir -p ~/.config/wsfs; echo 'hide src' >~/.config/wsfs/policy")
    check.assert_stale("the rules")


def test_what_a_rule_says_counts(host):
    Check(host, "true", "--hide", "*.key").record()
    Check(host, "true", "--hide", "*.pem").assert_stale("the rules")


def test_a_grant_that_appears_counts(host):
    check = Check(host, "! ls ~/data", "--ro", "~/data")
    check.record()
    host.sh("mkdir ~/data")
    check.assert_stale("the rules")


def test_a_symlink_on_the_way_to_a_grant_counts(host):
    host.sh("mkdir ~/data; ln -s data ~/link")
    check = Check(host, "readlink ~/link", "--ro", "~/link")
    check.record()
    host.sh("ln -sfn ./data ~/link")
    check.assert_stale("/link")


@pytest.mark.parametrize("rule", ["./current", "../project/current", "~/project/current"])
def test_where_a_rule_leads_counts(host, rule):
    host.sh("ln -s src current")
    check = Check(host, "! cat src/a", "--hide", rule)
    check.record()
    host.sh("ln -sfn src/deep current")
    check.assert_stale("the rules")


def test_resource_limits_count(host):
    check = Check(host, "ulimit -n")
    check.record()
    check.assert_stale("the resource limits", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (99, 99)))


def test_the_umask_counts(host):
    check = Check(host, "umask", umask=0o022)
    check.record()
    check.assert_stale("the umask", umask=0o077)


def test_the_kernel_counts(host):
    Check(host, ["uname", "-r"]).record()
    result = host.call("setarch", "--uname-2.6", WSFS, "check", "--status", "uname", "-r")
    assert result.stdout == "STALE: the kernel changed\n", result.stderr


@pytest.mark.root(reason="joining a group takes root")
def test_the_groups_count(host):
    check = Check(host, ["id"], extra_groups=[])
    check.record()
    check.assert_stale("the user's groups", extra_groups=[1])


def test_each_command_and_directory_has_its_own_result(host):
    Check(host, ["ls"]).record()
    Check(host, ["ls"], cwd=host.project / "src").assert_unverified("no run")
    Check(host, ["echo", "a b"]).record()
    Check(host, ["echo", "a", "b"]).assert_unverified("no run")


def test_programs_in_the_home_are_inputs_like_any_file(host):
    host.sh("mkdir ~/first ~/second; printf '#!/bin/sh\\necho 1\\n' >~/second/lint; chmod +x ~/second/lint")
    check = Check(host, ["lint"], env={"PATH": f"{host.home}/first:{host.home}/second:{host.env['PATH']}"})
    check.record()
    host.sh("touch ~/first/other")
    check.assert_current()
    host.sh("cp ~/second/lint ~/first/")
    check.assert_stale("first/lint")


@pytest.mark.mounts
@pytest.mark.root(reason="mounting over a system directory takes root")
@pytest.mark.parametrize(
    "change, changed",
    [
        ("echo >>tool/bin/lint", "the program /usr/local/bin/lint"),
        ("touch bin/other", "the PATH directory /usr/local/bin"),
        ("echo 2 >lint.conf", "the argument /usr/local/lint.conf"),
        ("echo 2 >more.conf", "the argument /usr/local/more.conf"),
        ("mkdir lib/node_modules/new", "the installed software in /usr/local/lib/node_modules"),
        ("mkdir lib/node_modules/@types/new", "the installed software in /usr/local/lib/node_modules/@types"),
        ("mkdir -p conda/lib/python3.12/site-packages", "the installed software in /usr/local/conda/"),
        ("mkdir -p tool/lib/python3.12/site-packages", "the installed software in /usr/local/tool/"),
        ("mount --bind lint.conf /etc/ld.so.cache", "the installed software in /etc/ld.so.cache"),
    ],
)
def test_system_programs_count(host, change, changed):
    check = f"{shlex.quote(WSFS)} check"
    command = "lint /usr/local/lint.conf --with=/usr/local/more.conf"
    script = f"""
        mount -t tmpfs -o mode=755 local /usr/local; PATH=$PATH:/usr/local/conda/bin
        (cd /usr/local; mkdir -p bin conda/bin tool/bin lib/node_modules/@types; touch lint.conf more.conf
         cp /bin/true tool/bin/lint; ln -s ../tool/bin/lint bin/)
        {check} {command}; {check} --status {command}
        (cd /usr/local; {change}); {check} --status {command}"""
    result = host.call("unshare", "--mount", "sh", "-ec", script)
    assert result.returncode == 1 and f"STALE: {changed}" in result.stdout, result.stdout + result.stderr


def test_a_choice_of_tests_by_their_last_results_is_not_replayed(host):
    host.sh("mkdir .pytest_cache; echo a >.pytest_cache/lastfailed")
    check = Check(host, ["sh", "-c", "cat .pytest_cache/lastfailed", "pytest", "--lf"])
    assert check.run().stdout == "a\n"
    host.sh("echo b >.pytest_cache/lastfailed")
    assert check.run().stdout == "b\n"
