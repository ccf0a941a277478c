"""--forward and --publish."""

import json
import time

import pytest

import netkit
from harness import checked, refused
from netkit import echo, fill, need_ipv6, read_all, read_exactly, round_trip

net = netkit.net_fixture


@pytest.mark.parametrize("mode", ["--net=none", "--allow-host=a.localhost"])
def test_only_the_named_ports_cross_and_only_their_way(net, mode):
    database, other = net.serve(echo), net.serve()
    published, private = net.reserve_port(), net.reserve_port()
    inside = net.sandbox(mode, f"--forward={database.port}", f"--publish={published}")
    inside.serve(echo, port=published)
    inside.serve(echo, port=private)

    assert round_trip(inside.connect(database.port))
    assert round_trip(net.connect(published))
    with pytest.raises(ConnectionRefusedError):
        inside.connect(other.port)
    with pytest.raises(ConnectionRefusedError):
        net.connect(private)

    # Another loopback address stands in for the host's other interfaces.
    with pytest.raises(ConnectionRefusedError):
        net.connect(published, "127.0.0.2")


def test_either_loopback_address_works_on_either_side(net):
    need_ipv6()
    forwarded, published = net.reserve_port(), net.reserve_port()
    inside = net.sandbox("--net=none", f"--forward={forwarded}", f"--publish={published}")
    net.serve(echo, "::1", forwarded)
    inside.serve(echo, "::1", published)
    for address in ("127.0.0.1", "::1"):
        assert round_trip(inside.connect(forwarded, address))
        assert round_trip(net.connect(published, address))


def test_a_published_port_resets_until_its_server_is_up(net):
    port = net.reserve_port()
    inside = net.sandbox("--net=none", f"--publish={port}")
    with pytest.raises(ConnectionResetError):
        net.connect(port).recv(1)
    inside.serve(echo, port=port)
    assert round_trip(net.connect(port))


@pytest.mark.slow
def test_a_server_with_a_full_backlog_is_waited_for(net):
    server = net.serve()
    inside = net.sandbox("--net=none", f"--forward={server.port}")
    server.listener.listen(0)
    net.connect(server.port)
    client = inside.connect(server.port)

    # Longer than the proxy gives an address while it has another to try.
    time.sleep(4)
    client.sendall(b"ping")
    server.accept().close()
    with server.accept() as peer:
        assert read_exactly(peer, 4) == b"ping"


def connect_out(net, server, way):
    if way == "forward":
        inside = net.sandbox("--net=none", f"--forward={server.port}")
        return inside, inside.connect(server.port)
    inside = net.sandbox("--allow-host", server.name)
    return inside, inside.tunnel(server.name)


@pytest.mark.parametrize("way", ["forward", "tunnel"])
def test_what_a_command_sent_last_is_delivered(net, way):
    server = net.serve()
    inside, client = connect_out(net, server, way)
    with server.accept() as peer:
        # The command ends with every buffer on the way full, before anything is read here.
        sent = fill(client)
        client.close()
        inside.maker.close()
        time.sleep(0.1)
        assert len(read_all(peer)) == sent
    assert inside.stop() == 0


@pytest.mark.parametrize("way", ["forward", "tunnel"])
def test_what_the_end_of_a_run_cuts_short_does_not_pass_for_whole(net, way):
    server = net.serve()
    inside, client = connect_out(net, server, way)
    with server.accept() as peer:
        fill(client)
        client.close()
        assert inside.stop() == 0
        with pytest.raises(ConnectionResetError):
            read_all(peer)


def test_what_the_kernel_has_taken_is_delivered_after_the_run(net):
    server = net.serve()
    inside, client = connect_out(net, server, "forward")
    with server.accept() as peer:
        client.sendall(bytes(500_000))
        client.close()
        assert inside.stop() == 0
        assert len(read_all(peer)) == 500_000


def test_a_server_that_never_hangs_up_does_not_keep_the_run(net):
    server = net.serve()
    inside = net.sandbox("--net=none", f"--forward={server.port}")
    inside.connect(server.port)
    with server.accept():
        assert inside.stop() == 0
    assert inside.process.stderr.read() == ""


def test_a_busy_port_stops_the_start(host, net):
    port = net.serve().port
    result = host.attempt("touch started", "--net=none", f"--publish={port}")
    assert result.returncode == 125 and not (host.project / "started").exists()
    assert result.stderr.startswith(f"wsfs: set up the network: --publish {port}: the port is in use on the host;")
    assert result.stderr.count("\n") == 1


def test_on_the_hosts_network_the_ports_are_shared_already(net):
    server, published = net.serve(echo), net.reserve_port()
    inside = net.sandbox("--net=host", f"--forward={server.port}", f"--publish={published}")
    assert round_trip(inside.connect(server.port))
    assert inside.proxies() == []


def test_allow_forwards_a_port_into_a_run_that_has_no_network(host, net):
    server = net.serve(echo)
    inside = net.sandbox("--net=none")
    for _ in range(2):
        checked(host.wsfs("allow", f"--forward={server.port}"))
        assert round_trip(inside.connect(server.port))
    refused(host.wsfs("allow", "--forward=10.1.2.3:80"), "only --net public")


def test_an_allow_that_fails_grants_nothing(host, net):
    server, taken = net.serve(echo), net.reserve_port()
    (host.home / "more").mkdir()
    (host.home / "more/file").write_text("secret")
    inside = net.sandbox("--allow-host=a.localhost")
    inside.serve(port=taken)
    read = ["enter", json.loads(host.wsfs("explain", "--json").stdout)["workspace"], "--", "cat", host.home / "more/file"]
    grants = ["--ro", host.home / "more", "--allow-host", server.name, f"--forward={server.port}"]
    refused(host.wsfs("allow", *grants, f"--forward={taken}"), "in use")

    # What was prepared is not put in force by the next one either.
    checked(host.wsfs("allow", "--allow-host=b.localhost"))
    assert "No such file" in host.wsfs(*read).stderr
    assert inside.answer(f"CONNECT {server.name}").startswith("HTTP/1.1 403 ")
    with pytest.raises(ConnectionRefusedError):
        inside.connect(server.port)

    checked(host.wsfs("allow", *grants))
    assert host.wsfs(*read).stdout == "secret"
    assert round_trip(inside.connect(server.port)) and round_trip(inside.tunnel(server.name))
