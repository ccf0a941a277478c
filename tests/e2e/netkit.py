"""Servers on the loopback, and sockets of a sandbox's network for a test to use from outside."""

import contextlib
import os
import select
import socket
import threading
from pathlib import Path

import pytest

from harness import TIMEOUT, WSFS

# Runs inside: for each family and type on stdin, sends back a new socket.
SOCKET_MAKER = """
import os, signal, socket
signal.signal(signal.SIGINT, signal.SIG_IGN)
test = socket.socket(fileno=0)
test.send(os.environ.get("http_proxy", ":0").rsplit(":")[-1].encode())
while order := test.recv(2):
    with socket.socket(*order) as made:
        socket.send_fds(test, [b"s"], [made.fileno()])
"""


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def need_ipv6():
    if "lo" not in Path("/proc/net/if_inet6").read_text().split():
        pytest.skip("the loopback has no IPv6 address")


def read_all(peer):
    return b"".join(iter(lambda: peer.recv(1 << 20), b""))


def read_exactly(peer, size):
    data = bytearray()
    while len(data) < size:
        part = peer.recv(size - len(data))
        assert part, f"the stream ended after {len(data)} of {size} bytes"
        data += part
    return bytes(data)


def read_head(peer):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += read_exactly(peer, 1)
    return head.decode()


def fill(peer):
    """Sends until every buffer on the way is full, and returns the number of bytes."""
    sent = 0
    while select.select([], [peer], [], 0.2)[1]:
        sent += peer.send(bytes(65536))
        assert sent < 1 << 30, "something reads it all"
    return sent


def round_trip(peer):
    peer.sendall(b"ping")
    peer.shutdown(socket.SHUT_WR)
    return read_all(peer) == b"ping"


def has_ended(process):
    """`process` is its directory in /proc."""
    with contextlib.suppress(OSError):
        return "\nState:\tZ" in (process / "status").read_text()
    return True


def echo(peer):
    while data := peer.recv(1 << 20):
        peer.sendall(data)


def pass_on(peer, port):
    """Joins `peer` to a server of the same test, both ways."""

    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    with socket.create_connection(("127.0.0.1", port)) as server:
        threading.Thread(target=copy, args=(peer, server), daemon=True).start()
        copy(server, peer)


class Server:
    """With `handle`, each connection gets a thread that calls it. Without, the test accepts."""

    def __init__(self, listener, handle):
        self.listener = listener
        self.address, self.port = listener.getsockname()[:2]
        self.name = f"[{self.address}]:{self.port}" if ":" in self.address else f"{self.address}:{self.port}"
        listener.listen(1024)
        if handle:
            threading.Thread(target=self._serve, args=(handle,), daemon=True).start()

    def _serve(self, handle):
        def one(peer):
            with peer, contextlib.suppress(ConnectionError):
                handle(peer)

        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=one, args=(self.listener.accept()[0],), daemon=True).start()

    def accept(self):
        self.listener.settimeout(TIMEOUT)
        peer = self.listener.accept()[0]
        peer.settimeout(TIMEOUT)
        return peer

    def is_untouched(self):
        self.listener.setblocking(False)
        try:
            self.listener.accept()[0].close()
        except BlockingIOError:
            return True
        return False

    def close(self):
        with contextlib.suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


class Side:
    """The host's network. Whatever is opened through it is closed when the test ends."""

    def __init__(self, cleanup):
        self.cleanup = cleanup

    def new_socket(self, family):
        return socket.socket(family)

    def serve(self, handle=None, address="127.0.0.1", port=0):
        listener = self.new_socket(family_of(address))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address, port))
        return self.cleanup.enter_context(contextlib.closing(Server(listener, handle)))

    def connect(self, port, address="127.0.0.1"):
        peer = self.cleanup.enter_context(self.new_socket(family_of(address)))
        peer.settimeout(TIMEOUT)
        peer.connect((address, port))
        return peer

    def reserve_port(self):
        """A port that no other test is given, and that a server can still listen on."""
        holder = self.cleanup.enter_context(self.new_socket(socket.AF_INET))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]


class Remote(Side):
    """The network of another process. `under` is a command that ends by executing its arguments there."""

    def __init__(self, cleanup, host, *under, **more):
        super().__init__(cleanup)
        self.maker, theirs = socket.socketpair()
        cleanup.enter_context(self.maker).settimeout(TIMEOUT)
        with theirs:
            self.process = host.spawn(*under, "/usr/bin/python3", "-ISc", SOCKET_MAKER, stdin=theirs, **more)
        greeting = self.maker.recv(16)
        assert greeting, self.process.stderr.read()
        self.proxy_port = int(greeting)

    def new_socket(self, family, kind=socket.SOCK_STREAM):
        self.maker.send(bytes([family, kind]))
        return socket.socket(fileno=socket.recv_fds(self.maker, 1, 1)[1][0])


class Inside(Remote):
    """The network of a running sandbox. `under` is a command that ends by executing wsfs."""

    def __init__(self, cleanup, host, *options, under=(), **more):
        super().__init__(cleanup, host, *under, WSFS, "run", *options, "--", **more)

    def ask(self, text):
        """A new connection to the proxy, with `text` sent."""
        peer = self.connect(self.proxy_port)
        peer.sendall(text.encode())
        return peer

    def answer(self, line):
        """The head of the proxy's answer to a request line."""
        return read_head(self.ask(f"{line} HTTP/1.1\r\n\r\n"))

    def tunnel(self, name):
        peer = self.ask(f"CONNECT {name} HTTP/1.1\r\n\r\n")
        assert read_head(peer).startswith("HTTP/1.1 200 ")
        return peer

    def children(self, name, parent=None):
        """The /proc directories of the children of wsfs, or of `parent`, whose names start so."""

        def is_child(status):
            with contextlib.suppress(OSError):
                text = status.read_text()
                return text.startswith(f"Name:\t{name}") and f"\nPPid:\t{parent or self.process.pid}\n" in text

        return [Path("/proc", pid) for pid in os.listdir("/proc") if pid.isdigit() and is_child(Path("/proc", pid, "status"))]

    def proxies(self):
        return self.children("wsfs-proxy")

    def stop(self):
        """Ends the command, and returns wsfs's exit status."""
        self.maker.close()
        return self.process.wait(TIMEOUT)


class Network(Side):
    """The host's side, which also starts sandboxes."""

    def __init__(self, cleanup, host):
        super().__init__(cleanup)
        self.host = host

    def sandbox(self, *options, **more):
        return Inside(self.cleanup, self.host, *options, **more)


@pytest.fixture(name="net")
def net_fixture(host):
    with contextlib.ExitStack() as cleanup:
        yield Network(cleanup, host)
