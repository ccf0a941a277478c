"""Under a machine's limits, wsfs works or names the cause."""

import json
import socket

import pytest

from harness import WSFS, checked, need_program, refused
from plan_support import write


def test_too_few_descriptors_are_named(host):
    host.run("true")
    for limit in range(12, 22):
        result = host.call("sh", "-c", f"ulimit -n {limit}; exec {WSFS} run -- true")
        assert result.returncode == 0 or "too many open files" in refused(result).lower(), limit
    refused(host.call("sh", "-c", f"ulimit -n 12; exec {WSFS} run -- true"), "ulimit -n")


def test_doctor_warns_of_a_low_hard_limit(host):
    report = json.loads(host.sh(f"ulimit -n 1024; {WSFS} doctor --json"))
    (check,) = [check for check in report["checks"] if check["name"] == "open-files"]
    assert check["status"] == "warning" and "1024" in check["detail"]


@pytest.mark.mounts
def test_a_run_that_ends_in_a_full_store_was_not_killed(host):
    script = f"""
        mkdir ~/store; mount -t tmpfs -o size=256k,mode=700 store ~/store; export WSFS_HOME=~/store
        {WSFS} run -- sh -c 'cat /dev/zero >~/fill; seq 300 | xargs touch; exit 3' || :
        {WSFS} review
    """
    output = checked(host.call("unshare", "-Urm", "sh", "-ec", script)).stdout
    assert "exit 3" in output and "disk was full" in output and "killed" not in output


def test_fakeroot_unpacks_files_of_other_owners(host):
    need_program("fakeroot")
    host.sh("tar -cf a.tar --owner=1234 README")
    assert host.run("mkdir out; fakeroot sh -ec 'tar -xf a.tar -C out; stat -c %u out/README'") == "1234\n"


def test_a_check_drops_the_sockets_of_the_users_rule_file(host):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path := f"{host.runtime}/s")
        write(host.home / ".config/wsfs/policy", f"socket {path}\n")
        host.run(f"test -S {path}")
        checked(host.wsfs("check", "--", "test", "!", "-e", path))
        checked(host.wsfs("check", "--status", "--", "test", "!", "-e", path))
