"""What the tests of tasks share."""

import json

from harness import checked


def new(host, *arguments, **more):
    return checked(host.wsfs("new", *arguments, **more)).stdout


def listing(host):
    return {row["name"]: row for row in json.loads(checked(host.wsfs("list", "--json")).stdout)["workspaces"]}


def tree(host, name):
    return host.home / "project.worktrees" / name


def three_tasks(host, test):
    """From nothing to a passing `test` with one command each, and from merged to gone with one in all."""
    branches = ["feat/login", "fix/cart", "docs"]
    for branch in branches:
        new(host, branch, "--", "sh", "-ec", f"{test}; echo done >$WSFS_WORKSPACE.txt; git add .; git commit -qm work")
    host.sh("git merge -q --no-edit docs")
    for branch in branches[:2]:
        host.sh(f"git merge -q --squash {branch}; git commit -qm squashed")
    checked(host.wsfs("rm", "--merged"))
    assert listing(host) == {} and not tree(host, "").exists()
    assert host.sh("git branch --format='%(refname:short)'; cat docs.txt feat-login.txt fix-cart.txt") == "main\n" + "done\n" * 3


def small_project(host):
    """Has an installed tree, hooks as Husky makes them, a submodule, and a `setup` line. Returns its test."""
    host.sh("""
        git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library library
        mkdir -p node_modules/a node_modules/.bin .husky/_ ~/.cache/tool
        echo 'echo passed' >node_modules/a/cli; chmod +x node_modules/a/cli; ln -s ../a/cli node_modules/.bin/a
        echo '*' >.husky/_/.gitignore; echo 'date >~/hook-ran' >.husky/_/pre-commit; chmod +x .husky/_/pre-commit
        echo cached >~/.cache/tool/part; echo 1 >package-lock.json; printf 'node_modules\\ngenerated\\n' >.gitignore
        printf 'cache ~/.cache/tool\\nsetup echo more >>~/.cache/tool/part && cp ~/.cache/tool/part generated\\n' >rules
        git add .; git commit -qm project; git config core.hooksPath .husky/_; rm -rf ../library""")
    checked(host.wsfs("trust", "rules"))
    return "node_modules/.bin/a; grep hello library/README; grep cached generated; git commit -q --allow-empty -m x; cat ~/hook-ran"
