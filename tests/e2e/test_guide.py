"""The README's example and the guide, run as they are written, in a closed network.

In a `console` block, each line of output that the page shows must appear. The agent, the package index and `gh` are stand-ins.
"""

import io
import json
import re
import sys
import zipfile
from pathlib import Path

import pytest

import closed_network
from harness import WSFS, checked, eventually, need_program
from netkit import read_all, read_head
from plan_support import write

machine = closed_network.machine_fixture

PAGES = Path(__file__).resolve().parents[1] / "pages"
VARYING = r"\b[0-9a-f]{7}\b|\d{4}-\d\d-\d\d|\d\d:\d\d(?::\d\d)?|\b2\d{4}\b"  # ids, dates, times and spare ports

WORK = {
    "shop": ["sed -i s/price/cost/ src/cart.py", "git clean -fd", "git commit -am Rename"],
    "fix-login": [
        "echo all: >Makefile",
        "sed -i /assert/d tests/test_cart.py",
        "printf 'def test_login():\\n    pass\\n' >/tmp/new_test",
        "cat /tmp/new_test >>tests/test_cart.py",
        ".venv/bin/python -c 'import shoplib' && test -e .env && ! test -e .env.production",
    ],
    "fix-login --continue": [
        "cat ~/notes/plan && bash -c ': </dev/tcp/127.0.0.1/5432'",
        "git add . && git commit -m 'Keep the cart across a login'",
    ],
    "feat-search": ["echo search >src/search.py", "git add . && git commit -m Search", "git push -u origin HEAD"],
}

AGENT = f"""#!{sys.executable} -IS
import os, subprocess, sys
name = os.environ["WSFS_WORKSPACE"]
for command in {WORK!r}[" ".join(["shop" if name.startswith("shop") else name, *sys.argv[1:]])]:
    subprocess.run(["bash", "-c", command], check=True)
"""

GH = """#!/bin/sh -e
case $2 in
create) git -C ~/origin.git --git-dir=. rev-parse --verify "refs/heads/$4" ;;
merge) git clone ~/origin.git ~/forge; cd ~/forge; git merge --squash "origin/$3"; git commit -m "$3"; git push ;;
esac
"""

DEV_SERVER = """#!/usr/bin/env node
require("net").createServer(peer => peer.end(process.env.WSFS_WORKSPACE)).listen(3000, "127.0.0.1")
"""

TESTS = "def test_total():\n    print(1)\n    assert total([2, 3]) == 5\n\n\n"


def commands(page):
    """Each command of the page, with the lines that it shows."""
    text = "".join(re.findall(r"^```console\n(.*?)^```", (PAGES / page).read_text(), re.M | re.S))
    found = [part.splitlines() for part in re.split(r"^\$ ", text, flags=re.M)[1:]]
    return [(lines[0], lines[1:]) for lines in found]


def missing(shown, output):
    def plain(line):
        return re.sub(VARYING, "*", line).split()

    lines = [plain(line) for line in output.splitlines()]
    return [line for line in shown if plain(line) not in lines]


def follow(host, machine, command, shown):
    shop = host.home / "shop"
    shell = [*machine.under(shop), "bash", "-ec"]
    if command.startswith("cat "):
        write(shop / command.split()[1], "\n".join(shown) + "\n")
    if command.endswith("&"):
        return host.spawn(*shell, "exec " + command.removesuffix("&"), cwd=shop)
    output = checked(host.call(*shell, command, cwd=shop)).stdout
    assert not missing(shown, output), f"$ {command}\n{output}"


@pytest.fixture(name="shop")
def shop_fixture(host):
    shop = host.home / "shop"
    for name, text in (("claude", AGENT), ("gh", GH)):
        write(host.home / "tools/bin" / name, text).chmod(0o755)
    host.env["PATH"] = f"{host.home}/tools/bin:{Path(WSFS).parent}:{host.env['PATH']}"
    write(shop / "src/cart.py", "price = 1\n")
    write(shop / "tests/test_cart.py", TESTS)
    write(shop / "package.json", '{"scripts": {"dev": "serve"}}')
    write(shop / "node_modules/.bin/serve", DEV_SERVER).chmod(0o755)
    write(host.home / "notes/plan", "")
    host.sh("""
        echo '{}' >package-lock.json; echo shoplib >requirements.txt; touch .env .env.production
        printf '%s\\n' node_modules .venv '.env*' >.gitignore; git init -q; git add .; git commit -qm first
        git init -q --bare ~/origin.git; git remote add origin ~/origin.git; git push -qu origin main""", cwd=shop)
    return shop


def serve_index(peer):
    """A package index with one wheel."""
    body, kind = b'<a href="/shoplib-1-py3-none-any.whl">shoplib</a>', "text/html"
    if ".whl" in read_head(peer):
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w") as wheel:
            wheel.writestr("shoplib.py", "")
            wheel.writestr("shoplib-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: shoplib\nVersion: 1\n")
            wheel.writestr("shoplib-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr("shoplib-1.dist-info/RECORD", "")
        body, kind = data.getvalue(), "application/zip"
    peer.sendall(f"HTTP/1.0 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)


def test_the_readmes_example(host, machine, shop):
    write(shop / "notes.txt", "mine\n")
    for command, shown in commands("README.md"):
        follow(host, machine, command, shown)
    assert host.sh("cat notes.txt src/cart.py; git log -1 --format=%s", cwd=shop) == "mine\ncost = 1\nRename\n"


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_the_guides_day(host, machine, shop):
    def ports():
        rows = json.loads(checked(machine.wsfs("list", "--json")).stdout)["workspaces"]
        return {row["name"]: port["host"] for row in rows for port in row["ports"]}

    need_program("npm")
    host.env["PIP_INDEX_URL"] = f"http://{machine.serve(serve_index).name}/simple"
    machine.serve(lambda peer: None, port=5432)
    servers = []
    for command, shown in commands("guide.md"):
        if server := follow(host, machine, command, shown):
            servers.append(server)
            eventually(lambda: server.poll() is not None or len(ports()) == len(servers), 15)
            assert server.poll() is None, server.stderr.read()
            for name, port in ports().items():
                assert read_all(machine.connect(port)) == name.encode()

    assert len(servers) == 2
    assert host.sh("git branch --format='%(refname:short)'; git status -s; wsfs list --names", cwd=shop) == "main\n"
    assert host.sh("cat src/search.py tests/test_cart.py", cwd=shop) == f"search\n{TESTS}def test_login():\n    pass\n"
