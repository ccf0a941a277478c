"""`wsfs mount` and `wsfs umount`."""

import errno
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import TIMEOUT, WSFS, checked, eventually, need_program, refused
from plan_support import write

pytestmark = pytest.mark.mounts


def is_mounted(point):
    return str(point).replace(" ", r"\040") in Path("/proc/self/mounts").read_text()


@pytest.fixture
def point(host):
    need_program("fusermount3")
    path = host.tmp / "mount, point"
    path.mkdir()
    yield path
    subprocess.run(["fusermount3", "-uzq", path])


def in_foreground(host, point, *options):
    process = host.spawn(WSFS, "mount", "-f", *options, point)
    assert process.stdout.readline() == f"{point}{host.project}\n"
    return process


def test_mount_is_usable_on_return(host, point):
    write(host.project / ".env")
    view = Path(checked(host.wsfs("mount", "--hide", ".env", "--ro", "./README", point)).stdout[:-1])
    assert view == Path(f"{point}{host.project}")
    assert sorted(os.listdir(view)) == [".git", "README"]
    assert os.listdir(f"{point}{host.home}").count(".gitconfig") == 0
    with pytest.raises(OSError) as failure:
        (view / "README").write_text("")
    assert failure.value.errno == errno.EROFS
    host.sh("echo 1 >new; git add new; git commit -qm new", cwd=view)
    assert host.sh("git log -1 --format=%s") == "new\n"
    assert "README" in checked(host.wsfs("log")).stdout

    checked(host.wsfs("umount", f"{point.name}/", cwd=host.tmp))
    assert not is_mounted(point) and os.listdir(point) == []


def test_umount_returns_when_the_run_has_ended(host, point):
    checked(host.wsfs("create", "viewed"))
    keeper = in_foreground(host, point, "-w", "viewed")
    keeper.send_signal(signal.SIGSTOP)
    unmounting = host.spawn("sh", "-ec", '"$0" umount "$1"; "$0" archive viewed', WSFS, point)
    eventually(lambda: not is_mounted(point))
    assert "it is running" in refused(host.wsfs("archive", "viewed"))
    keeper.send_signal(signal.SIGCONT)
    assert unmounting.wait(TIMEOUT) == 0, unmounting.stderr.read()


def test_json(host, point):
    report = json.loads(checked(host.wsfs("mount", "--json", point)).stdout)
    assert report == {"version": 1, "mount": str(point), "workspace": f"{point}{host.project}"}


def test_trace(host, point):
    process = in_foreground(host, point, "--trace", "--ro", "./README")
    assert host.call("sh", "-c", "echo >README", cwd=f"{point}{host.project}").returncode != 0
    checked(host.wsfs("umount", point))
    assert process.wait(TIMEOUT) == 0
    lines = process.stderr.read().splitlines()
    assert any(line.startswith("open") and f"{host.project}/README" in line and "ro ./README" in line for line in lines)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_unmounts(host, point, number):
    process = in_foreground(host, point)
    process.send_signal(number)
    assert process.wait(TIMEOUT) == 0
    assert not is_mounted(point)


def test_dead_server_is_reported_and_unmounted(host, point):
    process = in_foreground(host, point)
    os.kill(int(host.sh(f"pgrep -P {process.pid}")), signal.SIGKILL)
    assert process.wait(TIMEOUT) == 125
    assert "server died" in process.stderr.read()
    assert not is_mounted(point)


def test_umount_clears_what_a_kill_left(host, point):
    in_foreground(host, point).kill()
    eventually(lambda: host.call("stat", "-f", point).returncode != 0)
    assert "wsfs umount" in refused(host.wsfs("mount", point))
    checked(host.wsfs("umount", point))
    assert not is_mounted(point)


def test_busy_mount_stays(host, point):
    in_foreground(host, point)
    host.spawn("cat", cwd=f"{point}{host.project}")
    assert "busy" in refused(host.wsfs("umount", point))
    assert is_mounted(point)


def test_bad_mount_points(host, point):
    (host.project / "inner").mkdir()
    assert "contain itself" in refused(host.wsfs("mount", "inner"))
    assert "contain itself" in refused(host.wsfs("mount", "--ro", host.tmp, point))
    assert "No such file" in refused(host.wsfs("mount", point / "absent"))
    assert "empty directory" in refused(host.wsfs("mount", host.home))
    assert "empty directory" in refused(host.wsfs("mount", host.home / ".gitconfig"))
    assert "no wsfs view" in refused(host.wsfs("umount", point))


def test_helper_is_not_taken_from_path(host, point):
    write(host.project / "bin/fusermount3", f"#!/bin/sh\ntouch {host.project}/ran\n", 0o755)
    env = {"PATH": f"{host.project}/bin:/usr/bin:/bin"}
    checked(host.wsfs("mount", point, env=env))
    checked(host.wsfs("umount", point, env=env))
    assert not (host.project / "ran").exists()
