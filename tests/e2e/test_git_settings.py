"""Git's settings on both sides: what wsfs adds, and what it must work under."""

import re

from harness import checked, need_program


def test_wsfs_works_where_bare_repositories_must_be_named(host):
    host.sh("git clone -q --bare . ../bare.git; git config --global safe.bareRepository explicit")
    for name, where in (("one", host.project), ("two", host.home / "bare.git")):
        checked(host.wsfs("new", name, cwd=where))
        assert host.run("git branch --show-current", "-w", name) == f"{name}\n"
        checked(host.wsfs("rm", name))
    assert host.sh("git branch --list one; git --git-dir ../bare.git branch --list two") == ""


def test_git_survives_a_filter_for_secret_variables(host):
    """As Codex applies to the commands that it runs."""
    script = "unset $(env | cut -d= -f1 | grep -iE 'key|secret|token'); git config gc.reflogExpire"
    assert host.run(script) == "never\n"


def test_objects_are_synced_whatever_the_method(host):
    need_program("strace")
    host.sh("git config core.fsync loose-object; git config core.fsyncMethod batch; echo 1 >a; echo 2 >b; echo 3 >c")
    calls = host.run("strace -fy -e trace=fsync,sync_file_range git add a b c 2>&1")
    assert len(re.findall(r"fsync\(\d+<.*/tmp_obj_", calls)) == 3, calls
