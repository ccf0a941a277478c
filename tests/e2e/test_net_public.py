"""The default network: the internet, but not this machine. Every host here is a stand-in."""

import json
import os
import re
import shlex
import signal
import socket
from pathlib import Path

import pytest

import closed_network
from closed_network import (LINK_LOCAL, NEIGHBOUR6, OWN, OWN6, OWN_PRIVATE, PRIVATE, PRIVATE6, PUBLIC, PUBLIC6,
                            serve_datagrams, serve_dns)
from harness import TIMEOUT, WSFS, checked, eventually, refused
from netkit import echo, family_of, has_ended, read_all
from plan_support import write

machine = closed_network.machine_fixture

BY_NAME = """
import socket, sys
for family in (socket.AF_INET, socket.AF_INET6):
    for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
        peer = socket.socket(family, kind)
        peer.connect(("public.test", 7))
        peer.send(b"x")
        print(peer.recv(1).decode(), end="")
"""


def python(machine, script, *options, **more):
    return checked(machine.wsfs("run", *options, "--", "/usr/bin/python3", "-ISc", script, **more)).stdout


def remedies(host):
    return {entry["path"]: entry["remedy"] for entry in json.loads(checked(host.wsfs("log", "--json")).stdout)["refusals"]
            if entry["operation"] == "connect"}


def assert_closed(inside, server, address=None):
    with pytest.raises(ConnectionRefusedError):
        inside.connect(server.port, address or server.address)


def reaches(side, port, address="127.0.0.1"):
    """Without a half-close, which Debian 12's pasta mishandles."""
    try:
        with side.connect(port, address) as peer:
            peer.send(b"x")
            return peer.recv(1) == b"x"
    except ConnectionError:
        return False


@pytest.mark.parametrize("resolver", ["127.0.0.53", "::1", PRIVATE, PRIVATE6, PUBLIC])
def test_a_public_host_is_reached_by_name_wherever_the_resolver_is(machine, resolver):
    if resolver != PRIVATE:
        serve_dns(machine if resolver in ("127.0.0.53", "::1") else machine.world, resolver)
    for address in (PUBLIC, PUBLIC6):
        machine.world.serve(echo, address, 7)
        serve_datagrams(machine.world, address, 7, bytes)
    for transport in ("", "options use-vc\n"):
        machine.resolv_conf.write_text(f"nameserver {resolver}\n{transport}")
        assert python(machine, BY_NAME) == "xxxx"
    assert remedies(machine.host) == {}


def test_the_machine_and_its_networks_are_closed_and_the_log_has_the_grant(host, machine):
    servers = [machine.serve(echo, address) for address in ("127.0.0.1", "::1", OWN, OWN6, OWN_PRIVATE)]
    servers += [machine.world.serve(echo, address) for address in (PRIVATE, PRIVATE6, NEIGHBOUR6, LINK_LOCAL)]
    inside = machine.sandbox()
    for server in servers:
        assert reaches(machine, server.port, server.address)
        assert_closed(inside, server)
    eventually(lambda: len(remedies(host)) == len(servers))

    found = remedies(host)
    assert found[servers[0].name] == f"--forward {servers[0].port}"
    assert re.search(rf"wsfs allow -w \S+ --forward {servers[0].port}\n", host.wsfs("log").stdout)
    for server in servers:
        checked(host.wsfs("allow", *shlex.split(found[server.name])))
        assert reaches(inside, server.port, server.address)
    assert_closed(inside, machine.world.serve(echo, PRIVATE))


def test_a_refusal_at_the_very_end_is_logged_but_a_port_without_a_server_is_none(host, machine):
    machine.serve(port=5432)
    machine.serve(port=3000)
    python(machine, f"""
import errno, socket
own = socket.create_server(("127.0.0.1", 3000))
assert socket.socket(socket.AF_INET6).connect_ex(("::1", 3000))
for target in [("127.0.0.1", 5433), ("{OWN}", 5433), ("{PUBLIC}", 5433), ("{PUBLIC6}", 5433), ("127.0.0.1", 5432)]:
    assert socket.socket(socket.AF_INET6 if ":" in target[0] else socket.AF_INET).connect_ex(target) == errno.ECONNREFUSED
""")
    assert remedies(host) == {"127.0.0.1:5432": "--forward 5432"}


def test_binding_to_the_device_does_not_get_around_the_routes(machine):
    def send(address, port):
        peer = machine.cleanup.enter_context(inside.new_socket(family_of(address), socket.SOCK_DGRAM))
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"wsfs0")
        peer.settimeout(TIMEOUT)
        try:
            peer.sendto(b"x", (address, port))
        except OSError:
            assert address not in (PUBLIC, PUBLIC6)
        return peer

    inside, heard = machine.sandbox(), []
    for side, addresses in (machine, ["127.0.0.1", OWN, OWN6]), (machine.world, [PRIVATE, PRIVATE6, NEIGHBOUR6, LINK_LOCAL]):
        for address in addresses:
            send(address, serve_datagrams(side, address, 0, lambda data, at=address: heard.append(at) or data))
    # These follow the others through pasta.
    for address in (PUBLIC, PUBLIC6):
        assert send(address, serve_datagrams(machine.world, address, 0, bytes)).recv(1) == b"x"
    assert heard == []


def test_nested_gives_no_rights_over_the_network(machine):
    script = "PATH=$PATH:/usr/sbin; ip route show table local | grep -c 'local 10.0.0.0/8'; unshare -r ip link delete wsfs0"
    result = machine.wsfs("run", "--nested", "--", "sh", "-c", script)
    assert result.stdout == "1\n" and "RTNETLINK answers: Operation not permitted" in result.stderr


def test_an_address_that_the_machine_gets_later_is_closed_too(machine):
    inside = machine.sandbox()
    machine.configure("ip address add 93.184.217.9/32 dev out")
    server = machine.serve(echo, "93.184.217.9")
    eventually(lambda: not reaches(inside, server.port, server.address))
    assert reaches(inside, machine.world.serve(echo, PUBLIC).port, PUBLIC)


def test_lan_opens_private_networks_but_not_the_machine(machine):
    inside = machine.sandbox("--net=lan")
    for address in (PRIVATE, PRIVATE6, NEIGHBOUR6, PUBLIC):
        assert reaches(inside, machine.world.serve(echo, address).port, address)
    for address in ("127.0.0.1", OWN, OWN6, OWN_PRIVATE):
        assert_closed(inside, machine.serve(echo, address))
    assert_closed(inside, machine.world.serve(echo, LINK_LOCAL))


def test_a_forwarded_name_opens_its_address_unless_that_is_link_local(machine):
    private, link_local = machine.world.serve(echo, PRIVATE), machine.world.serve(echo, LINK_LOCAL)
    inside = machine.sandbox("--forward=unknown.test:1")
    checked(machine.wsfs("allow", f"--forward=private.test:{private.port}", f"--forward=link-local.test:{link_local.port}"))
    assert reaches(inside, private.port, PRIVATE)
    assert_closed(inside, link_local)


def test_what_the_users_settings_name_needs_no_rule(host, machine):
    proxy, base, configured, old, database, planted = (machine.serve(echo) for _ in range(6))
    mirror = machine.world.serve(echo, PRIVATE)
    write(host.home / ".codex/config.toml", f'base_url = "http://{configured.name}/v1"\n# base_url = "http://{old.name}"\n'
          f'env = {{ SEARCH_URL = "http://{database.name}" }}\nnote = "url=http://{database.name}"\n')
    write(host.home / ".codex/auth.json", json.dumps({"url": f"http://{planted.name}"}))
    write(host.project / ".codex/config.toml", f'base_url = "http://{planted.name}"\n')
    (host.home / ".codex/planted.config.toml").symlink_to(host.project / ".codex/config.toml")
    # A run in the user's dotfiles could have written this one.
    write(host.home / "dotfiles/cargo", f'[registries.a]\nindex = "http://{planted.name}"\n')
    host.run("true", cwd=host.home / "dotfiles")
    (host.home / ".cargo").mkdir()
    (host.home / ".cargo/config.toml").symlink_to(host.home / "dotfiles/cargo")
    inside = machine.sandbox("--profile=codex", "--env=DATABASE_URL", env={
        "HTTPS_PROXY": f"me:secret@localhost:{proxy.port}",
        "OPENAI_BASE_URL": f"http://{base.name}/v1",
        "PIP_INDEX_URL": f"http://private.test:{mirror.port}/simple",
        "DATABASE_URL": f"http://{database.name}",
    })
    for server in (proxy, base, configured):
        assert reaches(inside, server.port)
    for server in (old, database, planted):
        assert_closed(inside, server)
    eventually(lambda: reaches(inside, mirror.port, PRIVATE))


def listening(machine):
    rows = (row.split() for row in Path(f"/proc/{machine.process.pid}/net/tcp").read_text().splitlines()[1:])
    return {(row[1][:8], int(row[1][9:], 16)) for row in rows if row[3] == "0A"}


def test_three_tasks_serve_one_port_and_the_host_reaches_each(host, machine):
    def serve(name):
        before = listening(machine)
        inside = machine.sandbox("-w", name)
        server = inside.serve(lambda peer: peer.sendall(name.encode()), "0.0.0.0", 3000)
        ((address, port),) = eventually(lambda: listening(machine) - before)
        assert socket.inet_ntoa(int(address, 16).to_bytes(4, "little")) == "127.0.0.1"
        return inside, server, port

    tasks = {}
    for name in ("one", "two", "three"):
        checked(host.wsfs("new", name))
        tasks[name] = serve(name)
    for name, (_, _, port) in tasks.items():
        assert read_all(machine.connect(port)) == name.encode()
    assert tasks["one"][2] == 3000
    assert f"localhost:{tasks['two'][2]} (3000 inside)" in checked(machine.wsfs("list")).stdout

    # A workspace gets the same port again, and a port goes with its server.
    assert tasks["two"][0].stop() == 0
    assert serve("two")[2] == tasks["two"][2]
    tasks["one"][1].close()
    eventually(lambda: 3000 not in {port for _, port in listening(machine)})


@pytest.mark.parametrize("mode", ["public", "none", "host"])
def test_publish_chooses_the_hosts_port_in_every_mode(machine, mode):
    machine.sandbox(f"--net={mode}", "--publish=3001:3000").serve(echo, port=3000)
    assert reaches(machine, 3001)


def test_an_offline_machine_starts_runs_and_they_get_the_network_when_it_does(machine):
    machine.configure("ip link set out down")
    inside = machine.sandbox("--forward=5432")
    inside.serve(echo, port=3000)
    machine.serve(echo, port=5432)
    server = machine.world.serve(echo, PUBLIC)
    assert reaches(inside, 5432) and not reaches(inside, server.port, PUBLIC)
    eventually(lambda: reaches(machine, 3000))
    assert machine.wsfs("run", "--", "timeout", "4", "getent", "hosts", "public.test").returncode == 2
    machine.configure(f"ip link set out up; ip route add default via {PRIVATE}")
    assert reaches(inside, server.port, PUBLIC)


def test_what_a_command_sent_last_is_delivered(machine):
    server = machine.world.serve(None, PUBLIC)
    inside = machine.sandbox()
    client = inside.connect(server.port, PUBLIC)
    with server.accept() as peer:
        client.setblocking(False)
        sent = client.send(bytes(8 << 20))
        client.close()
        inside.maker.close()
        assert len(read_all(peer)) == sent


def pasta_and_its_child(machine, inside):
    assert inside.children("pas") == []
    assert reaches(inside, machine.world.serve(echo, PUBLIC).port, PUBLIC)
    (pasta,) = inside.children("pas")
    return [pasta, *inside.children("", int(pasta.name))]


@pytest.mark.parametrize("killed", [False, True])
def test_pasta_starts_with_the_first_packet_and_goes_with_the_run(machine, killed):
    inside = machine.sandbox()
    processes = pasta_and_its_child(machine, inside)
    if killed:
        inside.process.kill()
    else:
        assert inside.stop() == 0 and inside.process.stderr.read() == ""
    eventually(lambda: all(map(has_ended, processes)))


def test_pastas_death_is_reported_and_connections_then_fail_at_once(machine):
    inside = machine.sandbox()
    os.kill(int(pasta_and_its_child(machine, inside)[0].name), signal.SIGKILL)
    assert "has lost the internet" in inside.process.stderr.readline()
    with pytest.raises(OSError, match="unreachable"):
        inside.connect(7, PUBLIC)
    assert inside.stop() == 0


def test_a_pasta_that_a_run_can_write_is_not_started(host, machine):
    write(host.project / "bin/pasta", "#!/bin/sh\nexit 1\n", 0o755)
    inside = machine.sandbox(env={"PATH": f"{host.project}/bin:{host.env['PATH']}"})
    assert reaches(inside, machine.world.serve(echo, PUBLIC).port, PUBLIC)


@pytest.mark.parametrize("removal", ["mount -t tmpfs none /dev/net", "mount --bind $1 $(command -v pasta)"])
def test_without_pasta_or_the_device_no_run_starts_and_doctor_says_so(host, machine, removal):
    def network_check():
        return next(check for check in json.loads(machine.wsfs("doctor", "--json").stdout)["checks"] if check["name"] == "network")

    assert network_check()["fix"] is None, network_check()
    machine.configure(removal, write(host.tmp / "not-a-program", ""))
    refused(machine.wsfs("run", "--", "echo", "ran"), "passt", "--net host")
    assert network_check()["status"] == "failed"
    checked(machine.wsfs("run", "--net=host", "--", "true"))


def test_bwrap_has_the_hosts_network_and_a_check_has_none(host, machine):
    server = machine.serve()
    connect = ["/usr/bin/python3", "-ISc", f"import socket; print(socket.socket().connect_ex(('127.0.0.1', {server.port})))"]
    assert machine.wsfs("bwrap", "--ro-bind", "/", "/", "--bind", host.project, host.project, "--", *connect).stdout == "0\n"
    write(host.home / ".config/wsfs/policy", f"net host\nforward {server.port}\n")
    assert machine.wsfs("run", "--", *connect).stdout == "0\n"
    assert machine.wsfs("check", "--", *connect).stdout == "111\n"
    assert host.call(*machine.under(), WSFS, "check", "--", "grep", "-c", ":", "/proc/net/dev").stdout == "1\n"
