"""--allow-host, byte by byte. Names below .localhost resolve without a DNS server."""

import base64
import fcntl
import random
import re
import resource
import socket
import struct
import termios
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import netkit
from harness import TIMEOUT, eventually
from netkit import echo, fill, need_ipv6, pass_on, read_all, read_exactly, read_head

net = netkit.net_fixture


def allowing(net, server, **more):
    return net.sandbox("--allow-host", server.name, **more)


def test_a_direct_connection_fails(net):
    server = net.serve()
    inside = allowing(net, server)
    with pytest.raises(ConnectionRefusedError):
        inside.connect(server.port)
    assert server.is_untouched()


def test_a_refusal_names_host_and_option_and_is_logged(host, net):
    listed, other = net.serve(), net.serve()
    inside = allowing(net, listed)
    for line in (f"CONNECT {other.name}", f"GET http://{other.name}/"):
        peer = inside.ask(f"{line} HTTP/1.1\r\nHost: {listed.name}\r\n\r\n")
        message = f"wsfs: {other.name}: not an allowed host; allow it with --allow-host {other.name}"
        assert read_head(peer).startswith(f"HTTP/1.1 403 Forbidden ({message})\r\n")
        assert read_all(peer).decode() == message + "\n"
    assert listed.is_untouched() and other.is_untouched()
    assert f"--allow-host {other.name}" in host.wsfs("log").stdout

    for _ in range(19):
        inside.answer(f"CONNECT {other.name}")
    assert inside.stop() == 0
    assert '"count":21' in host.wsfs("log", "--json").stdout.replace(" ", "")


def test_a_name_for_the_loopback_needs_its_address_listed(net):
    half, whole = net.serve(), net.serve(echo)
    names = [f"--allow-host=*.api.localhost:{server.port}" for server in (half, whole)]
    inside = net.sandbox(*names, "--allow-host", whole.name)

    refusal = inside.answer(f"CONNECT a.api.localhost:{half.port}")
    assert f"resolves to the loopback address 127.0.0.1; allow it with --allow-host {half.name}" in refusal
    assert half.is_untouched()
    inside.tunnel(f"A.Api.Localhost.:{whole.port}")
    inside.tunnel(f"[::ffff:127.0.0.1]:{whole.port}")
    for name in ("api.localhost", "notapi.localhost"):
        assert "not an allowed host" in inside.answer(f"CONNECT {name}:{whole.port}")
    assert " 400 " in inside.answer(f"CONNECT 127.1:{whole.port}")


@pytest.mark.mounts
def test_names_go_through_the_systems_resolver(host, net):
    (host.tmp / "hosts").write_text("127.0.0.1 good.example\n127.0.0.2 rebound.example\n")
    (host.tmp / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    script = 'for name in hosts nsswitch.conf; do mount --bind "$0/$name" /etc/$name; done; exec "$@"'
    under = ("unshare", "--map-root-user", "--mount", "sh", "-ec", script, host.tmp)
    server = net.serve(echo, port=net.reserve_port())
    port = server.port
    hidden = net.serve(address="127.0.0.2", port=port)
    inside = net.sandbox(f"--allow-host=*.example:{port}", "--allow-host", server.name, under=under)

    inside.tunnel(f"good.example:{port}")
    assert "resolves to the loopback address 127.0.0.2" in inside.answer(f"CONNECT rebound.example:{port}")
    failure = inside.answer(f"CONNECT absent.example:{port}")
    assert failure.startswith("HTTP/1.1 502 ") and failure.isascii() and "\\" not in failure
    assert hidden.is_untouched()


def test_only_the_listed_one_of_a_names_addresses_is_tried(net):
    need_ipv6()
    unlisted = net.serve(address="::1", port=net.reserve_port())
    port = unlisted.port
    inside = net.sandbox("--allow-host", f"localhost:{port}", "--allow-host", f"127.0.0.1:{port}")
    assert inside.answer(f"CONNECT localhost:{port}").startswith("HTTP/1.1 502 ")
    assert unlisted.is_untouched()

    allowing(net, unlisted).tunnel(unlisted.name)
    assert not unlisted.is_untouched()


def test_a_tunnel_passes_early_data_and_half_close_both_ways(net):
    server = net.serve()
    inside = allowing(net, server)
    for client_first in (True, False):
        client = inside.ask(f"CONNECT {server.name} HTTP/1.1\r\n\r\nearly")
        read_head(client)
        peer = server.accept()
        assert read_exactly(peer, 5) == b"early"
        first, second = (client, peer) if client_first else (peer, client)
        first.shutdown(socket.SHUT_WR)
        assert read_all(second) == b""
        second.sendall(b"late")
        second.close()
        assert read_all(first) == b"late"


def test_a_reset_does_not_pass_for_the_end(net):
    server = net.serve()
    client = allowing(net, server).tunnel(server.name)
    with server.accept() as peer:
        peer.sendall(b"half")
        assert read_exactly(client, 4) == b"half"
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with pytest.raises(ConnectionResetError):
        client.recv(1)


@pytest.mark.parametrize("leaver", ["client", "server"])
def test_a_blocked_writer_is_freed_when_its_peer_has_gone(net, leaver):
    server = net.serve()
    client = allowing(net, server).tunnel(server.name)
    with server.accept() as peer:
        gone, left = (client, peer) if leaver == "client" else (peer, client)
        fill(gone)
        fill(left)
        gone.close()
        with pytest.raises(ConnectionError):
            left.sendall(bytes(1_000_000))
            read_all(left)


def test_a_reset_that_a_write_meets_first_does_not_pass_for_the_end(net):
    server = net.serve()
    client = allowing(net, server).tunnel(server.name)
    with server.accept() as peer:
        fill(peer)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.sendall(b"more")
    time.sleep(0.1)
    with pytest.raises(ConnectionResetError):
        read_all(client)


@pytest.mark.slow
def test_a_writer_that_never_reads_learns_that_its_peer_has_gone(net):
    server = net.serve()
    client = allowing(net, server).tunnel(server.name)
    with server.accept() as peer:
        fill(peer)
        fill(client)
    with pytest.raises(ConnectionError):
        for _ in range(int(TIMEOUT * 100)):
            client.sendall(bytes(65536))
            time.sleep(0.01)


def test_an_early_answer_arrives_whole_while_the_client_still_sends(net):
    server = net.serve()
    client = allowing(net, server).tunnel(server.name)
    with server.accept() as peer:
        peer.sendall(bytes(1_000_000))
        eventually(lambda: fcntl.ioctl(peer, termios.TIOCOUTQ, bytes(4)) == bytes(4))
    for _ in range(4):
        client.sendall(bytes(100_000))
        time.sleep(0.05)
    read_exactly(client, 1_000_000)


END = "Via: 1.1 wsfs\r\nConnection: close\r\n\r\n"
BULK = "x" * 3_000_000
BODIES = {
    "none": ("", "", ""),
    "sized": ("Content-Length: 2\r\n", "hi", "hi"),
    "bulk": (f"Content-Length: {len(BULK)}\r\n", BULK, BULK),
    "chunked": ("Transfer-Encoding: chunked\r\n", "02;a=b\r\nhi\r\n0\r\nA: b\r\nHost: c\r\n\r\n", "2\r\nhi\r\n0\r\nA: b\r\n\r\n"),
}


@pytest.mark.parametrize("kind", BODIES)
def test_one_request_passes_and_its_host_is_the_judged_one(net, kind):
    field, body, passed = BODIES[kind]
    server = net.serve(lambda peer: peer.sendall(b"HTTP/1.1 200 OK\r\nConnection: keep-alive\r\n\r\n" + read_all(peer)))
    first = f"POST http://{server.name}/a HTTP/1.1\r\nHost: b.localhost\r\nConnection: keep-alive\r\n{field}\r\n"
    client = allowing(net, server).ask(f"{first}{body}GET http://b.localhost/ HTTP/1.1\r\n\r\n")
    client.shutdown(socket.SHUT_WR)
    assert re.fullmatch(rf"HTTP/1.1 200 OK\r\nDate: \w{{3}}, \d\d \w{{3}} \d{{4}} [\d:]{{8}} GMT\r\n{END}", read_head(client))
    assert read_head(client) == f"POST /a HTTP/1.1\r\nHost: {server.name}\r\n{field}{END}"
    assert read_all(client) == passed.encode()


def test_an_answer_ends_with_its_framing_and_suits_the_clients_version(net):
    server = net.serve()
    inside = allowing(net, server)
    ok, chunked = "HTTP/1.1 200 OK\r\nDate: d\r\n", "Transfer-Encoding: chunked\r\n"
    chunks = f"{ok}Connection: hop\r\n{chunked}\r\n2;x\r\nhi\r\n0\r\nHop: 1\r\nSum: 2\r\n\r\nmore"
    sized = f"{ok}Content-Length: 2\r\n"

    def ask(method, version, answer):
        client = inside.ask(f"{method} http://{server.name}/ HTTP/{version}\r\n\r\n")
        peer = net.cleanup.enter_context(server.accept())
        assert read_head(peer).startswith(f"{method} / HTTP/1.1\r\n")
        peer.sendall(answer.encode())
        return client, peer

    for method, version, answer, passed in [
        ("GET", "1.1", chunks, f"{ok}{chunked}{END}2\r\nhi\r\n0\r\nSum: 2\r\n\r\n"),
        ("GET", "1.0", f"HTTP/1.1 103 Hints\r\n\r\n{chunks}", f"{ok}{END}hi"),
        ("GET", "1.1", f"{sized}\r\nhimore", f"{sized}{END}hi"),
        ("HEAD", "1.1", f"{sized}\r\nhi", f"{sized}{END}"),
    ]:
        assert read_all(ask(method, version, answer)[0]).decode() == passed
    assert read_all(inside.ask("HEAD http://a.localhost/ HTTP/1.1\r\n\r\n")).endswith(b"close\r\n\r\n")

    client, peer = ask("GET", "1.0", f"{ok}{chunked}\r\n2\r\nhi\r\n")
    peer.close()
    with pytest.raises(ConnectionResetError):
        read_all(client)


def test_a_chunk_that_overruns_breaks_the_request_off(net):
    server = net.serve()
    client = allowing(net, server).ask(f"PUT http://{server.name}/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi")
    with server.accept() as peer:
        read_head(peer)
        assert read_exactly(peer, 5) == b"2\r\nhi"
        client.sendall(b"GET / HTTP/1.1\r\n\r\n")
        with pytest.raises(ConnectionResetError):
            peer.recv(1)
    assert read_head(client).startswith("HTTP/1.1 400 ")


def test_continue_and_a_streamed_answer_arrive_as_they_are_sent(net):
    server = net.serve()
    fields = "Expect: 100-continue\r\nContent-Length: 2\r\n"
    client = allowing(net, server).ask(f"PUT http://{server.name}/ HTTP/1.1\r\n{fields}\r\n")
    with server.accept() as peer:
        assert fields in read_head(peer)
        peer.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        assert read_head(client) == "HTTP/1.1 100 Continue\r\nVia: 1.1 wsfs\r\n\r\n"
        client.sendall(b"hi")
        assert read_exactly(peer, 2) == b"hi"
        peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        read_head(client)
        for event in (b"one\n", b"two\n"):
            peer.sendall(event)
            assert read_exactly(client, 4) == event
    assert read_all(client) == b""


def test_bad_requests_disturb_no_other(net):
    server = net.serve(echo)
    inside = allowing(net, server)
    tunnel = inside.tunnel(server.name)
    for _ in range(20):
        inside.ask("CONNECT 127.")
    for text, status in {
        "\x16\x03\x01\0\r\n\r\n": 400,
        "GET / HTTP/1.1\r\n\r\n": 400,
        "\r\n" * 100: 400,
        f"\r\n\nCONNECT {server.name} HTTP/1.1\r\n\r\n": 200,
        f"OPTIONS http://{server.name}/ HTTP/1.1\r\nMax-Forwards: 0\r\n\r\n": 200,
        f"GET http://{server.name}/{BULK}": 414,
        f"CONNECT {server.name} HTTP/1.1\r\nA: {BULK}": 431,
        f"CONNECT {server.name} HTTP/1.1\r\n" + "A: b\r\n" * 12000: 431,
        f"GET http://{server.name}/ HTTP/1.1\r\n\r\n": 502,
    }.items():
        assert read_head(inside.ask(text)).startswith(f"HTTP/1.1 {status} ")
    for peer in (tunnel, inside.tunnel(server.name)):
        peer.sendall(b"ping")
        assert read_exactly(peer, 4) == b"ping"


@pytest.mark.slow
def test_a_trickled_head_has_a_deadline_and_a_quiet_tunnel_has_none(net):
    server = net.serve(echo)
    inside = allowing(net, server)
    tunnel, silent, slow = inside.tunnel(server.name), inside.ask(""), inside.ask("GET ")
    slow.settimeout(0.5)
    for _ in range(100):
        try:
            assert slow.recv(12) == b"HTTP/1.1 408"
            break
        except socket.timeout:
            slow.sendall(b"x")
    else:
        pytest.fail("the request was never dropped")
    assert read_all(silent) == b""
    tunnel.sendall(b"ping")
    assert read_exactly(tunnel, 4) == b"ping"


def descriptor_limit(count):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))}


def test_200_busy_connections_within_1024_descriptors(net):
    server = net.serve(echo)
    inside = allowing(net, server, **descriptor_limit(1024))
    tunnels = [inside.tunnel(server.name) for _ in range(200)]

    def exchange(number):
        data = random.Random(number).randbytes(300_000)
        tunnels[number].sendall(data)
        return read_exactly(tunnels[number], len(data)) == data

    with ThreadPoolExecutor(len(tunnels)) as pool:
        assert all(pool.map(exchange, range(len(tunnels))))
    inside.tunnel(server.name)


def test_connections_past_the_limit_wait_their_turn(net):
    server = net.serve(echo)
    inside = allowing(net, server, **descriptor_limit(256))
    clients = [inside.ask(f"CONNECT {server.name} HTTP/1.1\r\n\r\n") for _ in range(300)]
    for client in clients:
        assert read_head(client).startswith("HTTP/1.1 200 ")
        client.close()


def test_an_upstream_proxy_gets_the_credentials_and_only_listed_hosts(net):
    upstream = net.serve()
    url = f"http://me:p%40ss@{upstream.name}/"
    inside = net.sandbox("--allow-host=a.invalid:81", env={"http_proxy": url, "HTTPS_PROXY": url})
    credentials = f"Proxy-Authorization: Basic {base64.b64encode(b'me:p@ss').decode()}\r\n"

    for line in ("CONNECT a.invalid:81 ", "GET http://a.invalid:81/ "):
        client = inside.ask(f"{line}HTTP/1.1\r\nProxy-Authorization: mine\r\n\r\n")
        with upstream.accept() as peer:
            head = read_head(peer)
            assert head.startswith(line) and credentials in head and "mine" not in head
            peer.sendall(b"HTTP/1.1 200 OK\r\n\r\nhello")
        assert read_head(client).startswith("HTTP/1.1 200 ")
        assert read_all(client) == b"hello"

    client = inside.ask("CONNECT a.invalid:81 HTTP/1.1\r\n\r\n")
    with upstream.accept() as peer:
        read_head(peer)
        peer.sendall(b"HTTP/1.1 407 No\r\n\r\n")
    assert "upstream proxy: HTTP proxy authentication failed" in read_head(client)

    assert " 403 " in inside.answer("CONNECT a.localhost:81")
    assert upstream.is_untouched()


def test_an_upstream_proxy_cannot_be_made_to_echo_the_credentials(net):
    upstream = net.serve(lambda peer: peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + read_head(peer).encode()))
    inside = net.sandbox("--allow-host=a.invalid", env={"http_proxy": f"http://me:secret@{upstream.name}"})
    answer = read_all(inside.ask("TRACE http://a.invalid/ HTTP/1.1\r\nMax-Forwards: 0\r\n\r\n"))
    assert answer.startswith(b"HTTP/1.1 501 ") and b"Proxy-Authorization" not in answer


def test_a_listed_loopback_address_is_the_hosts_and_not_the_upstreams(net):
    upstream, server = net.serve(read_head), net.serve()
    allowing(net, server, env={"all_proxy": upstream.name}).tunnel(server.name)
    server.accept().close()


def test_a_socks_upstream(net):
    server = net.serve(lambda peer: peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + read_head(peer).encode()))
    wish = b"\5\1\0\3\x09a.invalid\0\x50"
    asked = []

    def socks(peer):
        read_exactly(peer, read_exactly(peer, 2)[1])
        peer.sendall(b"\5\0")
        asked.append(read_exactly(peer, len(wish)))
        peer.sendall(b"\5\0\0\1" + bytes(6))
        pass_on(peer, server.port)

    inside = net.sandbox("--allow-host=a.invalid", env={"all_proxy": f"socks5://{net.serve(socks).name}"})
    client = inside.ask("GET http://a.invalid/a HTTP/1.1\r\n\r\n")
    read_head(client)
    assert read_head(client).startswith("GET /a HTTP/1.1\r\n")
    assert asked == [wish]
