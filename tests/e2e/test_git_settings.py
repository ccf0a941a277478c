"""Git's settings on both sides: what wsfs adds, and what it must work under."""

from harness import checked


def test_wsfs_works_where_bare_repositories_must_be_named(host):
    host.sh("git clone -q --bare . ../bare.git; git config --global safe.bareRepository explicit")
    for name, where in (("one", host.project), ("two", host.home / "bare.git")):
        checked(host.wsfs("new", name, cwd=where))
        assert host.run("git branch --show-current", "-w", name) == f"{name}\n"
        checked(host.wsfs("rm", name))
    assert host.sh("git branch --list one; git --git-dir ../bare.git branch --list two") == ""
