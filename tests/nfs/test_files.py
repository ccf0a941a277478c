"""The view of a project on NFS."""

import time

import pytest

from harness import checked, eventually

# What docs/troubleshooting.md promises, on top of the NFS client's own attribute cache.
VIEW_SECONDS = 1


def leftovers(guest, home):
    return guest.sh(f"find {home.on_server} -name '.nfs*' -o -name '.wsfs-*'")


@pytest.mark.short
def test_trees_can_be_removed_inside_and_on_the_host(guest, home, client):
    fill = "mkdir -p {0}/a/b; for d in {0} {0}/a {0}/a/b; do echo x >$d/file; done; grep -rq x {0}; ls -lR {0}"
    inside = client.start()
    inside.sh(f"{fill.format('mine')}; rm -rf mine; {fill.format('theirs')}")
    client.sh("rm -rf theirs")
    assert guest.sh(f"ls {home.on_server}/project") == "README\n"
    assert leftovers(guest, home) == ""
    inside.stop()
    assert leftovers(guest, home) == ""


def test_close_unlink_and_rmdir_do_not_race(guest, home, client):
    script = """mkdir "d" or die; open F, ">d/f" or die; print F "x"; close F or die;
                open F, "<d/f" or die; <F>; close F; unlink "d/f" or die; rmdir "d" or die "rmdir: $!";"""
    client.run(f"perl -e 'for (1 .. 50) {{ {script} }}'")
    assert leftovers(guest, home) == ""


def test_a_file_removed_or_replaced_while_open_stays_readable_and_then_goes(guest, home, client):
    inside = client.start()
    inside.sh("echo removed >a; echo replaced >b; echo new >c")
    assert inside.sh("exec 5<a 6<b; rm a; mv c b; cat <&5; cat <&6; cat b") == "removed\nreplaced\nnew\n"
    eventually(lambda: leftovers(guest, home) == "")


@pytest.mark.short
def test_the_next_open_shows_what_another_client_wrote(client, other):
    inside = client.start()
    assert inside.sh("cat README") == "hello\n"
    for change, content in (("echo HELLO >README", "HELLO\n"), ("echo saved >new; mv new README", "saved\n")):
        other.sh(change)
        assert inside.sh("cat README") == content


@pytest.mark.mount_options("actimeo=1")
def test_another_clients_names_and_attributes_show_in_time(client, other):
    look = "ls . dir; stat -c '%n %s %a' README; test -e added && echo found; test -e dir/gone || echo gone"
    other.sh("mkdir dir; touch dir/gone")
    inside = client.start()
    before = inside.sh(look)
    after = other.sh(f"touch added; rm dir/gone; echo more >>README; chmod 600 README; {look}")
    assert before != after
    time.sleep(1 + VIEW_SECONDS)
    assert inside.sh(look) == after


def test_guards_hold_after_another_client_replaces_the_files(guest, home, client, other):
    other.sh("echo secret >.env")
    inside = client.start("--hide .env --ro ./README")
    inside.sh("cat .git/config README; ls .git/hooks")
    other.sh("""git config user.name Other; rmdir .git/hooks; mkdir .git/hooks
                for name in .env README; do echo replaced >new; mv new $name; done""")
    assert inside.sh("git config user.name") == "Other\n"
    inside.sh("git config core.fsmonitor evil; echo x >>.git/config; echo x >.git/hooks/pre-commit")  # held
    for attack in ("echo x >>README", "cat .env"):
        assert inside.attempt(attack).returncode != 0, attack
    stored = guest.sh(f"cd {home.on_server}/project; ls .git/hooks; cat README; tail -n 1 .git/config")
    assert stored == "replaced\n\tname = Other\n"


def test_a_directory_replaced_by_another_client_is_not_stale(client, other):
    other.sh("mkdir -p dir/sub; echo 0 >dir/sub/file")
    inside = client.start()
    assert inside.sh("cat dir/sub/file") == "0\n"
    uses = {"cat dir/sub/file": "1\n", "echo x >dir/sub/made; cat dir/sub/made": "x\n", "mkdir dir/sub/new": ""}
    for use, output in uses.items():
        other.sh("rm -r dir; mkdir -p dir/sub; echo 1 >dir/sub/file")
        assert inside.sh(use) == output
    other.sh("rm -r dir; mkdir -p dir/sub; echo 2 >dir/sub/last")
    eventually(lambda: inside.sh("ls dir/sub") == "last\n")


def test_a_git_lock_that_another_client_has_removed_can_be_taken(client, other):
    other.sh("touch .git/index.lock new")
    inside = client.start()
    assert "index.lock" in inside.attempt("git add new").stdout
    other.sh("rm .git/index.lock")
    inside.sh("git add new")


# Each locks descriptor 5 without waiting, for as long as that stays open.
LOCKS = {
    "flock": "flock --nonblock 5",
    "fcntl": """perl -e 'open F, "+<&=5"; $lock = pack "ssx4qqix4", 1; exit !fcntl F, 37, $lock'""",
}


@pytest.mark.parametrize("lock", LOCKS.values(), ids=LOCKS)
def test_locks_exclude_another_client(client, other, lock):
    shells = [client.start(), other.shell()]
    for holder, rival in (shells, reversed(shells)):
        holder.tell(f"exec 5<>README; {lock}")
        refused = rival.attempt(f"exec 5<>README; {lock}")
        assert (refused.returncode, refused.stdout) == (1, "")
        holder.tell("exec 5>&-")
        eventually(lambda: rival.attempt(f"exec 5<>README; {lock}").returncode == 0)


def test_a_shared_lock_needs_only_a_readable_file(client, other):
    other.sh("chmod 444 README")
    inside = client.start()
    inside.tell("exec 5<README; flock --shared 5")
    assert other.attempt("chmod 644 README; exec 5<>README; flock --nonblock 5").returncode == 1


def test_clients_that_commit_at_once_lose_nothing(client, other):
    other.sh("git worktree add -q ../second")
    inside = client.start()
    inside.begin("for n in 1 2 3; do git commit -q --allow-empty -m $n; done")
    other.run("for n in 1 2 3; do git commit -q --allow-empty -m $n; done", "-C ../second")
    checked(inside.finish())
    assert other.sh("git fsck; git rev-list --count main; git rev-list --count second") == "4\n4\n"


@pytest.mark.parametrize("call, step", [("close F", "close"), ("F->sync", "fsync")], ids=["close", "fsync"])
def test_a_full_server_is_reported_when_nfs_reports_it(guest, client, call, step):
    def write(name):
        return f"""perl -MIO::Handle -e 'open F, "+<{name}" or die; syswrite F, "x" x 65536 or die "write: $!\\n";
                                         {call} or die "{step}: $!\\n"'"""

    client.sh("touch host inside")
    inside = client.start()
    guest.sh("fallocate -l 1G /srv/filler || true; cat /dev/zero >/srv/rest || true")
    try:
        outputs = client.attempt(write("host")).stdout, inside.attempt(write("inside")).stdout
    finally:
        guest.sh("rm /srv/filler /srv/rest")
    assert outputs == (f"{step}: No space left on device\n",) * 2


def test_a_server_restart_loses_no_write(guest, home, client):
    inside = client.start()
    inside.tell("exec 5>>held; echo before >&5; echo before >closed")
    guest.sh("nfs-tool rpc.nfsd 0")
    try:
        inside.begin("echo during >&5; echo during >>closed")
        time.sleep(1)
    finally:
        guest.sh("start-nfsd")
    checked(inside.finish())
    inside.sh("echo after >&5; echo after >>closed; git add .; git commit -qm restarted")
    inside.stop()
    assert guest.sh(f"cd {home.on_server}/project; cat held closed") == "before\nduring\nafter\n" * 2
    assert client.sh("git fsck; git status --porcelain") == ""
