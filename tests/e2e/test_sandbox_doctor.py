"""wsfs doctor on a machine that works. The lifecycle tests have those that do not."""

import json
import re

from harness import checked, refused
from plan_support import program
from sandbox_tools import need_landlock


def checks(host, **more):
    report = json.loads(checked(host.wsfs("doctor", "--json", **more)).stdout)
    assert (report["version"], report["usable"]) == (1, True)
    return {check["name"]: check for check in report["checks"]}


def test_every_probe_reports(host):
    found = checks(host)
    assert {"fuse", "user-namespaces", "sandbox", "network", "landlock", "watches", "nfs", "path"} <= set(found)
    assert all((check["status"] == "ok") == (check["fix"] is None) for check in found.values())
    lines = [line.split() for line in checked(host.wsfs("doctor")).stdout.splitlines()]
    assert [line[:2] for line in lines if line[0] != "fix:"] == [[c["status"], n] for n, c in found.items()]
    assert not (host.home / ".local").exists()


def test_landlock_with_scopes_is_enough(host):
    need_landlock(host, 6)
    assert checks(host)["landlock"]["status"] == "ok"


def test_workspace_directory_early_in_path(host):
    venv = host.project / ".venv" / "bin"
    early = checks(host, env={"PATH": f"{venv}:/usr/bin"})["path"]
    assert early["status"] == "warning" and str(venv) in early["detail"]
    assert checks(host, env={"PATH": f"/usr/bin:{venv}"})["path"]["status"] == "ok"


def test_landlock_names_the_sockets_that_it_cannot_hold(host):
    need_landlock(host, 6)
    detail = checks(host)["landlock"]["detail"]
    assert ("socket files" in detail) == (int(re.match(r"ABI (\d+)", detail)[1]) < 9)


def test_fusermount_is_looked_for_where_mount_takes_it(host):
    program(host.project / "bin/fusermount3", "")
    assert checks(host, env={"PATH": f"{host.project}/bin"})["fusermount3"] == checks(host)["fusermount3"]


def test_argument_is_refused(host):
    refused(host.wsfs("doctor", "now"), "now")
