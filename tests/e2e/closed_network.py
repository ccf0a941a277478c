"""A stand-in machine and a stand-in internet: two network namespaces, joined, with no way out."""

import contextlib
import json
import os
import socket
import struct
import threading

import pytest

from harness import IS_ROOT, WSFS, checked, need_program
from netkit import Inside, Remote, family_of, need_ipv6, read_exactly

# The machine's addresses, and those of the hosts around it.
OWN, OWN6, OWN_PRIVATE = "93.184.215.2", "2606:2800:1::2", "10.1.2.2"
PUBLIC, PUBLIC6 = "93.184.216.34", "2606:2800:2::34"
PRIVATE, PRIVATE6, NEIGHBOUR6, LINK_LOCAL = "10.1.2.3", "fd12::3", "2606:2800:1::3", "169.254.77.77"

NAMES = {
    "public.test": [PUBLIC, PUBLIC6],
    "private.test": [PRIVATE],
    "link-local.test": [LINK_LOCAL],
}

MACHINE = f"""
ip -batch - <<END
link set lo up
link add out type veth peer name in netns $1
link set out up
address add {OWN}/24 dev out
address add {OWN_PRIVATE}/24 dev out
address add {OWN6}/64 dev out nodad
address add fe80::2/64 dev out nodad
route add default via {PRIVATE}
route add default via {NEIGHBOUR6}
END
mount --bind $2 /etc/resolv.conf
"""
WORLD = "ip -batch - <<END\nlink set lo up\nlink set in up\n{}route add default dev in\nEND\n".format(
    "".join(f"address add {address}/24 dev in\n" for address in (PUBLIC, PRIVATE, LINK_LOCAL))
    + "".join(f"address add {address}/64 dev in nodad\n" for address in (PUBLIC6, PRIVATE6, NEIGHBOUR6, "fe80::3"))
)


def dns_answer(query):
    labels, at = [], 12
    while query[at]:
        labels.append(query[at + 1:at + 1 + query[at]].decode())
        at += 1 + query[at]
    kind = query[at + 1:at + 3]
    family = socket.AF_INET if kind == b"\0\1" else socket.AF_INET6
    known = NAMES.get(".".join(labels), [])
    found = [socket.inet_pton(family, address) for address in known if family_of(address) == family]
    head = query[:2] + struct.pack(">5H", 0x8180 if known else 0x8183, 1, len(found), 0, 0)
    return head + query[12:at + 5] + b"".join(
        b"\xc0\x0c" + kind + struct.pack(">HIH", 1, 0, len(data)) + data for data in found)


def serve_datagrams(side, address, port, answer):
    """Returns the port."""
    server = side.cleanup.enter_context(side.new_socket(family_of(address), socket.SOCK_DGRAM))
    server.bind((address, port))

    def serve():
        with contextlib.suppress(OSError):
            while (received := server.recvfrom(4096))[1]:
                server.sendto(answer(received[0]), received[1])

    def wake_and_end():
        with contextlib.suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)

    side.cleanup.callback(wake_and_end)
    threading.Thread(target=serve, daemon=True).start()
    return server.getsockname()[1]


def serve_dns(side, address):
    def serve_stream(peer):
        while size := peer.recv(2):
            answer = dns_answer(read_exactly(peer, int.from_bytes(size, "big")))
            peer.sendall(len(answer).to_bytes(2, "big") + answer)

    serve_datagrams(side, address, 53, dns_answer)
    side.serve(serve_stream, address, 53)


class Machine(Remote):
    """`world` has the other hosts. wsfs runs here as the test's own user, with no capabilities unless that is root."""

    def __init__(self, cleanup, host):
        super().__init__(cleanup, host, "unshare", *([] if IS_ROOT else ["--map-root-user"]), "--net", "--mount")
        self.host = host
        self.world = Remote(cleanup, host, *self.entering(self), "unshare", "--net")
        self.resolv_conf = host.tmp / "resolv.conf"
        self.resolv_conf.write_text(f"nameserver {PRIVATE}\n")
        self.configure(MACHINE, str(self.world.process.pid), self.resolv_conf)
        checked(host.call(*self.entering(self.world), "sh", "-ec", WORLD, env={"PATH": "/usr/sbin:/usr/bin"}))
        serve_dns(self.world, PRIVATE)
        self.assert_no_way_out()

    def assert_no_way_out(self):
        """Each namespace is new, and has only its loopback and its end of the cable to the other."""
        namespaces = {os.readlink(f"/proc/{pid}/ns/net") for pid in (os.getpid(), self.process.pid, self.world.process.pid)}
        assert len(namespaces) == 3
        for side, end in (self, "out"), (self.world, "in"):
            listing = checked(self.host.call(*self.entering(side), "/usr/sbin/ip", "-json", "link", "show", "up")).stdout
            assert {link["ifname"] for link in json.loads(listing) if link} == {"lo", end}

    @staticmethod
    def entering(side):
        user = [] if IS_ROOT else ["--user", "--preserve-credentials"]
        return ["nsenter", "--target", str(side.process.pid), *user, "--net", "--mount"]

    def configure(self, script, *arguments):
        """A script with root's rights over the machine."""
        checked(self.host.call(*self.entering(self), "sh", "-ec", script, "sh", *arguments, env={"PATH": "/usr/sbin:/usr/bin"}))

    def under(self, cwd=None):
        user = [] if IS_ROOT else ["unshare", f"--map-user={os.getuid()}", f"--map-group={os.getgid()}"]
        return [*self.entering(self), *user, "env", "-C", cwd or self.host.project]

    def wsfs(self, *arguments, **more):
        return self.host.call(*self.under(), WSFS, *arguments, **more)

    def sandbox(self, *options, cwd=None, **more):
        return Inside(self.cleanup, self.host, *options, under=self.under(cwd), cwd=cwd, **more)


@pytest.fixture(name="machine")
def machine_fixture(host):
    need_ipv6()
    need_program("/usr/sbin/ip")
    with contextlib.ExitStack() as cleanup:
        yield Machine(cleanup, host)
