"""Workspaces: names, links, routing, archiving and the store on disk."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import WSFS, checked, eventually, need_program, refused


def data_dir(host):
    return host.home / ".local/share/wsfs"


def record(host, name):
    return data_dir(host) / "state/workspaces" / name / "record"


def create(host, *arguments, **more):
    return Path(checked(host.wsfs("create", *arguments, **more)).stdout[:-1])


def listing(host, **more):
    report = json.loads(checked(host.wsfs("list", "--json", **more)).stdout)
    assert report["version"] == 1
    return {row["name"]: row for row in report["workspaces"]}


def where(host, *options, **more):
    return Path(host.run("pwd -P", *options, **more)[:-1])


def run_refused(host, words, *options, **more):
    refused(host.wsfs("run", *options, "--", "echo", "started", **more), words)


def test_first_use_gives_a_stable_readable_name(host):
    (host.project / "src").mkdir()
    link = where(host)
    assert link.parent == host.home / "wsfs-links" and re.fullmatch("project-[0-9a-f]{6}", link.name)
    assert link.readlink() == host.project
    assert where(host, cwd=host.project / "src") == link / "src"
    assert list(listing(host)) == [link.name]


def test_projects_with_one_base_name_differ(host):
    other = host.home / "elsewhere/project"
    other.mkdir(parents=True)
    assert where(host) != where(host, cwd=other)


def test_an_automatic_name_that_is_taken_is_passed_over(host):
    link = where(host)
    name = link.name
    shutil.rmtree(data_dir(host))
    assert where(host) == link
    shutil.rmtree(data_dir(host))
    link.unlink()
    (host.home / "other").mkdir()
    create(host, "-C", host.home / "other", name)
    assert where(host).name == f"{name}-2"


def test_paths_hold_any_bytes(host):
    project = host.home / " a,b:[c]\n%41\\=\x1b\udcff "
    project.mkdir()
    assert re.fullmatch("a-b-c-41-[0-9a-f]{6}", where(host, cwd=project).name)
    link = create(host, "--link", host.home / "l \udcfe\n;", "odd", cwd=project)
    assert link.readlink() == project and where(host, cwd=link) == link
    assert "\x1b" not in host.wsfs("list").stdout
    assert listing(host)["odd"]["project"].endswith(r"\x0a%41\\=\x1b\xff ")


def test_workspaces_share_a_project_but_not_a_home(host):
    one, two = create(host, "one"), create(host, "two")
    host.run("echo one >~/mine; echo shared >file", "-w", "one")
    assert host.run("pwd -P; cat file; test ! -e ~/mine", "-w", "two") == f"{two}\nshared\n"
    assert host.run("cat ~/mine", cwd=one) == "one\n"


def test_list_shows_project_branch_state_and_last_use(host):
    assert listing(host) == {} and not data_dir(host).exists()
    link = create(host, "one")
    row = listing(host)["one"]
    assert (row["project"], row["link"], row["branch"]) == (str(host.project), str(link), "main")
    assert (row["state"], row["last_use"]) == ("idle", None)
    sandbox = host.start("-w", "one")
    assert re.search(rf"one +running +\d+-\d+-\d+ \d+:\d+ +main +{host.project}", host.wsfs("list").stdout)
    sandbox.process.kill()
    eventually(lambda: listing(host)["one"]["state"] == "idle")
    assert listing(host)["one"]["last_use"] > 0


def test_bad_names_and_arguments_are_refused(host):
    for name in ("", ".", "..", "../x", "a/b", ".new", "a b", "é", "x" * 65, "-x"):
        refused(host.wsfs("create", "--", name), "workspace name")
    run_refused(host, "workspace name", "-w", "../links")
    run_refused(host, "none of that name", "-w", "absent")
    refused(host.wsfs("archive", "absent"), "none of that name")
    refused(host.wsfs("create"), "NAME is missing")
    refused(host.wsfs("list", "extra"), "extra")
    refused(host.wsfs("create", "-C", "absent", "x"), "absent", "No such file")
    refused(host.wsfs("create", "-C", "README", "x"), "Not a directory")
    refused(host.wsfs("create", "--link", "", "x"), "empty")
    refused(host.wsfs("review"), "it has none")
    assert not data_dir(host).exists()
    create(host, "x")
    refused(host.wsfs("create", "x"), "exists already")


@pytest.mark.parametrize("options", [(), ("--link", "../managed/deep/ws/")])
def test_a_directory_in_a_link_routes_to_its_workspace(host, options):
    (host.project / "src").mkdir()
    link = create(host, *options, "one")
    assert not options or link == host.home / "managed/deep/ws"
    assert where(host, cwd=link / "src") == link / "src"
    assert where(host, "-C", link / "src", cwd="/") == link / "src"
    assert where(host, "-C", "src", cwd=link) == link / "src"
    assert where(host, "-C", link.name, cwd=link.parent) == link
    assert list(listing(host)) == ["one"]


def test_a_symlink_to_a_link_routes_to_its_workspace(host):
    (host.project / "src").mkdir()
    link = create(host, "one")
    (host.home / "current").symlink_to(link.relative_to(host.home))
    (host.home / "code").symlink_to(host.home / "current/src")
    assert where(host, cwd=host.home / "current/src") == link / "src"
    assert where(host, "-C", host.home / "code") == link / "src"
    checked(host.wsfs("archive", "one"))
    run_refused(host, "archived", cwd=host.project, env={"PWD": str(host.home / "current")})


def test_a_stale_pwd_is_not_trusted(host):
    link = create(host, "one")
    (host.home / "other").mkdir()
    assert where(host, cwd=host.home / "other", env={"PWD": str(link)}).name.startswith("other-")


def test_a_home_reached_through_a_symlink(host):
    (host.tmp / "alias").symlink_to(host.home)
    env = {"HOME": str(host.tmp / "alias")}
    link = create(host, "one", env=env)
    assert where(host, cwd=host.tmp / "alias/.local/share/wsfs/links/one", env=env) == link
    run_refused(host, "whole home", cwd=host.home, env=env)


def test_a_link_replaces_nothing(host):
    host.sh("echo mine >file; mkdir dir; ln -s project same; ln -s nowhere dangling", cwd=host.home)
    for name in ("file", "dir", "same", "dangling"):
        refused(host.wsfs("create", "--link", host.home / name, "x"), "something is there")
    for place in (host.project / "inside", data_dir(host) / "links/other", "/"):
        refused(host.wsfs("create", "--link", place, "x"), "overlaps")
    assert (host.home / "file").read_text() == "mine\n" and listing(host) == {}
    create(host, "--link", host.home / "ws", "x").unlink()
    refused(host.wsfs("create", "--link", host.home / "ws", "y"), "belongs to workspace x")


def test_a_removed_link_comes_back_and_a_repointed_one_is_left(host):
    link = create(host, "one")
    link.unlink()
    assert where(host, env={"PWD": str(link)}) == link and link.readlink() == host.project
    link.unlink()
    (host.home / "other").mkdir()
    link.symlink_to(host.home / "other")
    run_refused(host, "is not a link to", "-w", "one")
    run_refused(host, "is not a link to", cwd=link)
    checked(host.wsfs("archive", "one"))
    assert link.readlink() == host.home / "other"


def test_a_project_that_moved(host):
    link = create(host, "one")
    moved = host.project.rename(host.home / "moved")
    run_refused(host, "put it back", "-w", "one", cwd=moved)
    assert listing(host, cwd=moved)["one"]["state"] == "missing"
    host.project.symlink_to(moved)
    run_refused(host, "now leads to", "-w", "one")
    checked(host.wsfs("archive", "one"))
    assert not link.is_symlink()


def test_archive_waits_for_every_run_and_removes_only_the_link(host):
    link = create(host, "one")
    first, second = host.start("-w", "one"), host.start("-w", "one")
    first.sh("touch made")
    first.stop()
    refused(host.wsfs("archive", "one"), "running")
    assert link.is_symlink()
    second.stop()
    checked(host.wsfs("archive", "one"))
    checked(host.wsfs("archive", "one"))
    assert not link.is_symlink() and (host.project / "README").exists()
    assert listing(host)["one"]["state"] == "archived"
    assert "created  made" in checked(host.wsfs("review", "-w", "one")).stdout


@pytest.mark.parametrize("options", [(), ("--link", "../ws")])
def test_a_run_in_an_archived_workspace_is_refused(host, options):
    (host.project / "src").mkdir()
    link = create(host, *options, "one")
    checked(host.wsfs("archive", "one"))
    run_refused(host, "archived", "-w", "one")
    run_refused(host, "archived", "-C", link)
    run_refused(host, "archived", cwd=host.project / "src", env={"PWD": f"{link}/src"})
    refused(host.wsfs("create", "one"), "archived")
    assert not link.is_symlink() and list(listing(host)) == ["one"]


def test_an_archived_workspace_gives_up_its_link_path(host):
    link = create(host, "--link", "../ws", "one")
    checked(host.wsfs("archive", "one"))
    create(host, "--link", "../ws", "two")
    checked(host.wsfs("archive", "one"))
    assert link.is_symlink() and where(host, cwd=link) == link


def test_the_project_of_an_archived_workspace_starts_afresh(host):
    name = Path(host.run("touch ~/old made; pwd -P").strip()).name
    checked(host.wsfs("archive", name))
    assert "created  made" in host.wsfs("review").stdout
    assert host.run("test ! -e ~/old; basename $(pwd -P)") == f"{name}-2\n"


def test_deleting_an_archived_workspace_leaves_its_successor_in_use(host):
    name = where(host).name
    checked(host.wsfs("archive", name))
    successor = where(host)
    shutil.rmtree(record(host, name).parent)
    assert where(host) == successor


def test_a_name_that_is_used_again_has_left_its_old_project(host):
    create(host, "one")
    checked(host.wsfs("archive", "one"))
    shutil.rmtree(record(host, "one").parent)
    (host.home / "other").mkdir()
    create(host, "-C", host.home / "other", "one")
    refused(host.wsfs("review"), "it has none")


def test_a_workspace_that_would_expose_too_much_is_refused(host):
    create(host, "one")
    for directory, reason in [
        ("/", "whole filesystem"),
        (host.home, "whole home"),
        (host.tmp, "whole home"),
        (host.home / ".local", "store"),
        (data_dir(host) / "state/workspaces/one", "store"),
        (host.runtime, "sockets"),
        ("/proc/sys", "processes"),
    ]:
        run_refused(host, reason, cwd=directory)
        refused(host.wsfs("create", "-C", directory, "x"), reason)
    run_refused(host, "whole home", "-w", "one", env={"HOME": str(host.project), "WSFS_HOME": str(data_dir(host))})


def test_a_dotfiles_repository_does_not_claim_a_plain_project(host):
    host.sh("git init -q; mkdir notes; echo secret >.token", cwd=host.home)
    host.run(f"test ! -e {host.home}/.token; test ! -e {host.home}/.git; touch new", cwd=host.home / "notes")
    assert [row["project"] for row in listing(host).values()] == [str(host.home / "notes")]


def test_a_repository_that_a_run_left_does_not_shed_the_rules(host):
    host.sh("mkdir -p sub/keys; echo secret >sub/keys/a")
    link = where(host)
    host.run("git init -q sub")
    assert host.run("pwd -P; test ! -e keys/a", "--hide", "sub/keys/a", cwd=host.project / "sub") == f"{link}/sub\n"
    create(host, "-C", "sub", "inner")
    assert where(host, cwd=host.project / "sub").name == "inner"


def test_a_nested_worktree_is_its_own_workspace(host):
    where(host)
    host.sh("git worktree add -q trees/side")
    assert where(host, cwd=host.project / "trees/side").name.startswith("side-")


def test_losing_its_git_directory_does_not_widen_a_workspace(host):
    host.sh("git init -q inner")
    link = where(host, cwd=host.project / "inner")
    shutil.rmtree(host.project / "inner/.git")
    assert host.run(f"pwd -P; test ! -e {host.project}/README", cwd=host.project / "inner") == f"{link}\n"


def test_the_store_is_private_and_can_be_moved(host):
    env = {"WSFS_HOME": str(host.tmp / "disk/store")}
    assert host.run("touch a; pwd -P", env=env, umask=0).startswith(f"{host.tmp}/disk/store/links/")
    assert not data_dir(host).exists()
    made = [path for path in (host.tmp / "disk").rglob("*") if not path.is_symlink() and "home" not in path.parts]
    assert made and not [path for path in made if path.stat().st_mode & 0o077]
    (host.tmp / "disk/store/state").chmod(0o755)
    run_refused(host, "chmod 700", env=env)
    run_refused(host, "absolute", env={"WSFS_HOME": "store"})


@pytest.mark.mounts
def test_the_runtime_directory_has_a_checked_fallback(host):
    """On a /tmp of its own, which the test's files are bound into."""
    need_program("bwrap")
    own_tmp = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/tmp"]
    for path in (host.tmp, host.runtime, Path(shutil.which(WSFS)).parent):
        own_tmp += ["--bind", path, path]
    fallback = f"/tmp/wsfs-{os.geteuid()}"
    for plant in (f"mkdir -m 777 {fallback}", f"ln -s {host.runtime} {fallback}"):
        for variable in ("", "/usr"):
            script = f"{plant}; XDG_RUNTIME_DIR={variable} {WSFS} run echo started"
            refused(host.call(*own_tmp, "sh", "-ec", script), fallback, "mode 700")
    script = f"XDG_RUNTIME_DIR= {WSFS} run true || true; stat -c %a {fallback}"
    assert checked(host.call(*own_tmp, "sh", "-ec", script)).stdout == "700\n"


@pytest.mark.parametrize("content", [b"", b"\0\xff garbage", b"[workspace]\nproject=/ho", b"[workspace]\nproject=x\nversion=1\n"])
def test_a_damaged_record_harms_no_other(host, content):
    bad, good = create(host, "bad"), create(host, "good")
    record(host, "bad").write_bytes(content)
    run_refused(host, f"{record(host, 'bad')} is damaged", "-w", "bad")
    run_refused(host, "is damaged", cwd=bad)
    assert where(host, cwd=good) == good
    assert {name: row["state"] for name, row in listing(host).items()} == {"bad": "damaged", "good": "idle"}
    checked(host.wsfs("archive", "bad"))
    assert not bad.is_symlink()
    run_refused(host, "it is archived", "-w", "bad")


def test_a_newer_format_is_refused(host):
    create(host, "one")
    record(host, "one").write_text("[workspace]\nversion=2\n")
    run_refused(host, "newer wsfs", "-w", "one")
    refused(host.wsfs("archive", "one"), "newer wsfs")
    (data_dir(host) / "state/format").write_text("wsfs store 2\n")
    for arguments in (["list"], ["create", "two"], ["run", "true"], ["log"]):
        refused(host.wsfs(*arguments), "newer wsfs")


def test_concurrent_first_starts_agree(host):
    runs = [host.spawn(WSFS, "run", "--", "sh", "-c", f"touch {i}; pwd -P") for i in range(6)]
    creates = [host.spawn(WSFS, "create", "same") for _ in range(4)]
    assert len({process.stdout.read() for process in runs}) == 1
    assert [process.wait() for process in runs] == [0] * 6
    assert sorted(process.wait() for process in creates) == [0, 125, 125, 125]
    assert len(listing(host)) == 2
    assert len(json.loads(host.wsfs("review", "--all", "--json").stdout)["changes"]) == 6


@pytest.mark.slow
@pytest.mark.parametrize("calls", ["/^mkdir", "fsync", "/^symlink", "/^rename"])
def test_a_kill_at_any_step_leaves_a_usable_store(host, calls):
    need_program("strace")
    for step in range(1, 100):
        env = {"WSFS_HOME": str(host.tmp / f"store{step}"), "ASAN_OPTIONS": "detect_leaks=0"}
        command = [WSFS, "create", "--link", host.tmp / f"link{step}", "one"]
        inject = f"inject={calls}:signal=KILL:when={step}"
        if host.call("strace", "-o", "/dev/null", "-e", inject, *command, env=env).returncode == 0:
            break
        assert listing(host, env=env) == {}
        checked(host.call(*command, env=env))
        assert listing(host, env=env)["one"]["state"] == "idle"
    assert 1 < step < 99


def test_a_start_reads_one_record_and_syncs_nothing(host):
    need_program("strace")
    name = where(host).name
    create(host, "other")
    trace = host.tmp / "trace"
    checked(host.call("strace", "-o", trace, WSFS, "run", "true", env={"ASAN_OPTIONS": "detect_leaks=0"}))
    calls = trace.read_text()
    assert f"workspaces/{name}/record" in calls
    assert "workspaces/other" not in calls and "sync(" not in calls
