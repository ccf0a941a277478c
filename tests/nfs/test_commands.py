"""The commands, with the project, the links and the private homes on NFS."""

import json

import pytest

from harness import checked, eventually

STORE = ".local/share/wsfs"


def states(client):
    return [workspace["state"] for workspace in json.loads(client.sh("wsfs list --json"))["workspaces"]]


@pytest.mark.short
def test_a_workspace_from_creation_to_archive(guest, home, client):
    assert "Permission denied" in client.root(f"ls {home.path}").stdout
    modes = f"cd {home.on_server}; stat -c '%n %a %U' . project project/README project/.git project/.git/config"
    before = guest.sh(modes)

    link = client.sh("git worktree add -q ../one; git worktree add -q ../two; wsfs create -C ../one one")
    assert link == f"{home.path}/wsfs-links/one\n"
    inside = client.start("-w one")
    assert inside.sh("pwd -P") == link
    work = "echo kept >~/note; echo all: >Makefile; git add .; git commit -qm inside; git worktree prune; git gc -q"
    assert inside.sh(f"{work}; echo same sandbox >/tmp/mark") == ""
    assert client.sh("wsfs enter one -- cat /tmp/mark") == "same sandbox\n"
    inside.stop()

    assert "Makefile" in client.sh("wsfs review -w one")
    assert client.run("cat ~/note", "-w one") == "kept\n"
    client.sh("wsfs archive one")
    assert client.attempt("wsfs run -w one -- true").returncode == 125
    assert client.sh("git fsck; git -C ../two status --porcelain; git log -1 --format=%s one") == "inside\n"
    assert guest.sh(modes) == before
    assert guest.sh(f"stat -c %a {home.on_server}/{STORE}") == "700\n"
    assert guest.sh(f"find {home.on_server} ! -type l -perm /022 -o ! -user user -o -name '.nfs*'") == ""


def test_git_changes_its_config_and_a_program_in_it_is_held(client):
    client.run("git switch -qc topic --track main; git branch -m renamed; git config core.pager evil")
    assert client.sh("git config branch.renamed.merge; ls .git | grep lock || true") == "refs/heads/main\n"
    assert "evil" not in client.sh("cat .git/config")
    assert client.run("git config core.pager") == "evil\n"
    assert "core.pager" in client.sh("wsfs review || true")


def test_two_machines_agree_on_what_is_running(guest, home, client, other):
    client.sh("wsfs create shared")
    client.start("-w shared")
    assert states(other) == ["running"]
    assert other.attempt("wsfs archive shared").returncode == 125
    refused = other.attempt("wsfs enter shared -- echo entered")
    assert refused.returncode == 125 and "entered" not in refused.stdout
    assert other.run("cat README", "-w shared") == "hello\n"
    assert states(client) == ["running"]
    assert guest.sh(f"find {home.on_server} -type s") == ""
    assert client.sh("find $XDG_RUNTIME_DIR -type s") != ""

    client.crash()
    other.shell("for n in $(seq 40); do sleep 100 & done; sh")  # these take the dead run's pids
    eventually(lambda: states(other) == ["idle"], seconds=20)
    other.sh("wsfs archive shared")


def test_first_runs_on_two_machines_at_once_share_one_workspace(client, other):
    shells = [client.shell(), other.shell()]
    for shell in shells:
        shell.begin("wsfs run -- pwd")
    first, second = (checked(shell.finish()).stdout for shell in shells)
    assert first == second
    assert states(client) == ["idle"]


def test_the_store_can_move_to_local_disk(guest, home, client):
    client.env["WSFS_HOME"] = f"/tmp/store-{client.name}"
    assert client.run("pwd -P; touch ~/note made").startswith(client.env["WSFS_HOME"] + "/links/")
    assert guest.sh(f"cd {home.on_server}; find . -name wsfs -o -name note -o -name made") == "./project/made\n"


def test_the_home_may_be_reached_through_a_symlink(guest, home, client):
    client.env["HOME"] = f"/mnt/{client.name}"
    guest.sh(f"ln -s {home.path} {client.env['HOME']}")
    client.run("echo kept >~/note; git commit -q --allow-empty -m inside")
    assert client.run("cat ~/note; git log -1 --format='%s by %an'") == "kept\ninside by Test\n"


@pytest.mark.short
@pytest.mark.parametrize("options", ["", "--ro ~"], ids=["plain", "home-granted"])
def test_hung_and_automounted_filesystems_do_not_hold_up_the_start(home, client, options):
    client.sh("mkdir ~/hung ~/auto; chmod 711 ~")
    # The server's second address goes away, and nothing reads the automounter's pipe.
    checked(client.root(f"""
        mount -t tmpfs mnt /mnt; mkdir -p /mnt/hung /mnt/auto /opt/hung /opt/auto; mkfifo /mnt/pipe
        exec 5<>/mnt/pipe
        ip address add 192.0.2.1/32 dev lo
        nfs-tool mount.nfs 192.0.2.1:/srv/home /mnt/hung -n -o vers=3,nolock,noac,nosharecache
        for top in /opt {home.path}; do mount --bind /mnt/hung $top/hung; done
        for top in /mnt /opt {home.path}; do
            /busybox mount -t autofs -o fd=5,pgrp=1,minproto=5,maxproto=5,direct auto $top/auto
        done
        sleep 1000 >/dev/null 2>&1 &
        ip address del 192.0.2.1/32 dev lo"""))
    assert client.run("git status --porcelain; cat README", options) == "hello\n"
    for path in ("~/hung", "/opt/auto"):
        assert client.attempt(f"exec timeout --foreground -s KILL 1 ls {path}/").returncode == 137


def test_a_check_notices_another_clients_edit(client, other):
    assert client.sh("wsfs check -- cat README 2>/dev/null") == "hello\n"
    other.sh("cp -p README ../old; echo HELLO >README; touch -r ../old README")
    assert client.sh("wsfs check -- cat README 2>/dev/null") == "HELLO\n"


def test_doctor_names_nfs_and_what_the_older_kernel_lacks(guest, client):
    report = client.sh("wsfs doctor")
    assert "NFS" in report
    release = tuple(map(int, guest.sh("uname -r").split(".")[:2]))
    assert release >= (6, 12) or "abstract" in report


def test_three_tasks_from_start_to_merge(guest, home, client):
    work = "sh -ec 'echo work >$WSFS_WORKSPACE; git add .; git commit -qm work; echo kept >~/note'"
    client.sh(f"for name in a b c; do wsfs new $name -- {work} & jobs=\"${{jobs:-}} $!\"; done; for job in $jobs; do wait $job; done")
    rows = json.loads(client.sh("wsfs list --json"))["workspaces"]
    assert [(row["name"], row["ahead"], row["uncommitted"]) for row in rows] == [(name, 1, 0) for name in "abc"]
    client.sh("for name in a b c; do wsfs review -w $name; git merge -q --no-edit $name; wsfs rm $name; done")
    assert client.sh("cat a b c; git branch; wsfs list --names") == "work\nwork\nwork\n* main\n"
    assert guest.sh(f"find {home.on_server} -name '.nfs*' -o -name '*worktrees'") == ""
    assert client.sh(f"cat ~/{STORE}/state/transcripts/*/*/note") == "kept\n" * 3


@pytest.mark.parametrize("store", ["nfs", "local"])
def test_undo_from_another_machine_and_redo(guest, home, client, other, store):
    if store == "local":
        client.env["WSFS_HOME"] = other.env["WSFS_HOME"] = f"/tmp/store-{client.name}"
    state = f"""cd {home.on_server}/project; cat .git/refs/heads/main
        find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec md5sum {{}} + | sort"""
    client.sh("mkdir dir; echo secret >dir/.env; seq 30000 >large; cp large log; cp large open; ln -s large link")
    before = guest.sh(state)
    client.run("""
        echo changed >README; git commit -qam changed; echo more >>log; mv dir moved; chmod 600 moved/.env
        exec 5<>open; rm large open link; echo late >&5; exec 5>&-; mkdir new; echo new >new/file""")
    after = guest.sh(state)
    assert "+changed" in other.sh("wsfs diff")
    other.sh("wsfs undo")
    assert guest.sh(state) == before
    assert other.sh("git status --porcelain --untracked-files=no") == ""
    other.sh("wsfs redo")
    assert guest.sh(state) == after
    assert guest.sh(f"find {home.on_server} -name '.nfs*'") == ""
