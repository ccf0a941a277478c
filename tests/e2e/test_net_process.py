"""The proxy as a process: when it runs, what it holds, and how it ends."""

import os
import shutil
import signal
from pathlib import Path

import pytest

import netkit
from harness import IS_ROOT, WSFS, eventually
from netkit import echo, has_ended

net = netkit.net_fixture


def test_other_runs_have_no_proxy_and_no_gio(host, net):
    assert net.sandbox("--net=none").proxies() == []
    assert "libgio" not in host.call("ldd", WSFS).stdout


def test_no_thread_has_privileges_and_the_sandbox_sees_none(host, net):
    server = net.serve(echo)
    inside = net.sandbox("--allow-host", server.name)
    inside.tunnel(server.name)
    (proxy,) = inside.proxies()
    threads = [path.read_text() for path in proxy.glob("task/*/status")]
    assert len(threads) >= 3
    for status in threads:
        assert "NoNewPrivs:\t1" in status and "Seccomp:\t2" in status
        assert all(f"Cap{kind}:\t{0:016}" in status for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb"))
    assert "wsfs-proxy" not in host.run("cat /proc/[0-9]*/comm", "--allow-host", server.name)


@pytest.mark.root
def test_it_holds_nothing_of_the_callers(net):
    variables = {"SECRET": "x", "GIO_EXTRA_MODULES": "/x", "no_proxy": "kept"}
    (proxy,) = net.sandbox("--allow-host=a.localhost", env=variables).proxies()
    if not IS_ROOT:
        with pytest.raises(PermissionError):
            (proxy / "environ").read_text()
        return
    names = {entry.split("=")[0] for entry in (proxy / "environ").read_text().split("\0")}
    assert names & {*variables, "HOME", "PATH"} == {"no_proxy"}
    assert os.readlink(proxy / "cwd") == "/"
    assert not [path for path in proxy.glob("fd/*") if os.readlink(path).startswith(("pipe:", "net:", "user:"))]


def test_the_terminals_signals_do_not_reach_it(net):
    server = net.serve(echo)
    inside = net.sandbox("--allow-host", server.name, start_new_session=True)
    (proxy,) = inside.proxies()
    assert os.getsid(int(proxy.name)) == int(proxy.name)
    os.killpg(inside.process.pid, signal.SIGINT)
    inside.tunnel(server.name)
    assert inside.stop() == 0 and not proxy.exists()


def test_kill_9_leaves_no_process_and_no_port(net):
    server, port = net.serve(), net.reserve_port()
    inside = net.sandbox("--net=none", f"--forward={server.port}", f"--publish={port}")
    (proxy,) = inside.proxies()
    inside.connect(server.port)
    with server.accept():
        inside.process.kill()
        eventually(lambda: has_ended(proxy) and len(list(proxy.glob("task/*"))) <= 1)
    assert net.sandbox("--net=none", f"--publish={port}").stop() == 0


def test_its_death_closes_the_network_and_is_reported(net):
    inside = net.sandbox("--allow-host=a.localhost")
    (proxy,) = inside.proxies()
    os.kill(int(proxy.name), signal.SIGKILL)
    eventually(lambda: has_ended(proxy) and len(list(proxy.glob("task/*"))) <= 1)
    with pytest.raises(ConnectionRefusedError):
        inside.connect(inside.proxy_port)
    assert inside.stop() == 0
    assert "wsfs-proxy died (Killed)" in inside.process.stderr.read()


def test_it_is_found_from_wsfs_and_never_through_path(host):
    built = Path(shutil.which(WSFS))
    moved = host.tmp / "prefix" / "bin" / "wsfs"
    moved.parent.mkdir(parents=True)
    shutil.copy(built, moved)
    (host.tmp / "link").symlink_to(moved)

    def start():
        path = {"PATH": f"{built.parent}:{host.env['PATH']}"}
        return host.call(host.tmp / "link", "run", "--allow-host=a.localhost", "--", "echo", "ran", env=path)

    result = start()
    assert (result.returncode, result.stdout) == (125, "")
    expected = Path(result.stderr.split("network: ")[1].split(" is missing")[0])
    assert expected.is_relative_to(host.tmp)
    expected.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(built.with_name("wsfs-proxy"), expected)
    assert start().stdout == "ran\n"


@pytest.mark.parametrize(
    "options, variables, message",
    [
        ("--net=host --allow-host=a.localhost", {}, "--net host reaches every host"),
        ("--net=profile", {}, "no profile in use lists a host"),
        ("--allow-host=127.1", {}, "four decimal numbers"),
        ("--net=none --forward=8080 --publish=8080", {}, "both forwarded and published"),
        ("--allow-host=a.localhost", {"https_proxy": "ftp://me:secret@localhost"}, "ftp:// proxies are not"),
    ],
)
def test_bad_input_stops_the_start(host, options, variables, message):
    result = host.attempt("echo ran", *options.split(), env=variables)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (125, "", 1)
    assert message in result.stderr and "secret" not in result.stderr
