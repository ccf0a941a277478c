"""The link: where it is, and what is around it inside."""

import os
from pathlib import Path

import pytest

from harness import checked, need_program, refused
from plan_support import link_of, write

ALIAS = ".local/share/wsfs/links"


def create(host, *arguments, **more):
    return Path(checked(host.wsfs("create", *arguments, **more)).stdout[:-1])


def test_where_new_links_go(host):
    assert create(host, "one") == host.home / "wsfs-links/one"
    write(host.home / ".config/wsfs/policy", "links ~/work\n")
    assert create(host, "two") == host.home / "work/two"
    assert create(host, "three", env={"WSFS_HOME": str(host.tmp / "store")}) == host.tmp / "store/links/three"
    assert host.run("pwd -P; test ! -e ~/work/two", "-w", "one", "--ro", "~") == f"{host.home}/wsfs-links/one\n"
    assert host.run("pwd -P; test ! -e ~/wsfs-links/one", "-w", "two", "--ro", "~") == f"{host.home}/work/two\n"


@pytest.mark.parametrize("line, words", [("links work", "absolute"), ("links ~", "links"), ("links ~/project/l", "links")])
def test_a_bad_place_for_links_makes_nothing(host, line, words):
    write(host.home / ".config/wsfs/policy", line)
    refused(host.wsfs("run", "true"), words)
    assert checked(host.wsfs("list")).stdout.count("\n") == 1


def test_only_the_users_file_moves_the_links(host):
    refused(host.wsfs("run", "--policy", write(host.home / "rules", "links ~/work"), "true"), "move the line")


@pytest.mark.parametrize("options", [(), ("--ro", "~"), ("--rw", "~/.local")])
def test_the_store_leads_to_every_workspace(host, options):
    for name, link in ("one", create(host, "one")), ("two", create(host, "--link", "../two", "two")):
        alias = host.home / ALIAS / name
        assert alias.resolve() == host.project
        script = f"pwd -P; cd {alias}; pwd -P; ls ~/{ALIAS}"
        assert host.run(script, *options, cwd=alias) == f"{link}\n{link}\n{name}\n"
        checked(host.wsfs("archive", name))
        assert not os.path.lexists(alias) and not os.path.lexists(link)


@pytest.mark.parametrize("parent", ["home/src", "elsewhere"])
def test_what_is_beside_the_project_is_beside_the_link(host, parent):
    top = host.tmp / parent
    for path in ("app/Makefile", "lib/rules.mk", "deep/inner/file", "secret/key"):
        write(top / path, path)

    def run(script, *options):
        return host.run(script, *options, cwd=top / "app").split()

    beside = 'ls -A .. | grep -v "$WSFS_WORKSPACE"'
    grants = "--rw", "../lib", "--ro", "../deep/inner"
    assert run(f"{beside}; cat ../lib/rules.mk; touch ../lib/new", *grants) == ["app", "deep", "lib", "lib/rules.mk"]
    assert (top / "lib/new").exists()
    assert run(beside) == ["app"]
    assert run(f"{beside}; ! mkdir ../new", "--rw", "..", "--hide", "../secret") == ["app", "deep", "lib"]
    assert run(f"{beside}; cat ../lib/rules.mk", "--ro", "~", "--ro", "../lib")[-1] == "lib/rules.mk"
    assert run("pwd -P; mkdir ../new", "--rw", "..", "--start", "real") == [str(top / "app")]
    assert (top / "new").is_dir()


@pytest.mark.slow
def test_npm_installs_a_package_from_beside_the_project(host):
    need_program("npm")
    write(host.home / "src/lib/package.json", '{"name": "lib", "version": "1.0.0"}')
    write(host.home / "src/lib/index.js", "console.log('lib')")
    app = write(host.home / "src/app/package.json", '{"dependencies": {"lib": "file:../lib"}}').parent
    use = "node -e 'require(\"lib\")'"
    assert host.run(f"npm install --offline --no-audit >&2; {use}", "--ro", "../lib", cwd=app) == "lib\n"
    assert host.sh(use, cwd=app) == "lib\n"


def test_enter_starts_where_the_run_did(host):
    create(host, "one")
    box = host.start("--start", "real")
    assert box.sh("git status -s; pwd") == checked(host.wsfs("enter", "one", "pwd")).stdout == f"{host.project}\n"
    refused(host.wsfs("run", "--start", "here", "true"), "link or real")


def test_archive_names_a_venv_that_it_breaks(host):
    create(host, "one")
    host.sh("/usr/bin/python3 -m venv --without-pip outside")
    host.run("/usr/bin/python3 -m venv --without-pip api/.venv")
    warning = checked(host.wsfs("archive", "one")).stderr
    assert f"{host.project}/api/.venv" in warning and "outside" not in warning


def test_a_plain_run_uses_the_projects_one_named_workspace(host):
    one = create(host, "one")
    assert host.run("pwd") == f"{one}\n"
    create(host, "two")
    automatic = host.run("pwd")
    assert Path(automatic).name.startswith("project-")
    checked(host.wsfs("archive", "two"))
    assert host.run("pwd") == automatic
    checked(host.wsfs("archive", link_of(host).name))
    assert host.run("pwd") == f"{one}\n"
