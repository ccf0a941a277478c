"""Bulk transfers on the loopback: directly, through wsfs-proxy, and through the default network."""

import socket
import subprocess
import sys
import threading

from bench import MIB, WSFS, row

MEBIBYTES = 1024

# A network with no way out, whose loopback answers for a public address that is not its own.
STAND_IN = "93.184.216.34"
CLOSED_NETWORK = f"""
    ip link set lo up; ip route add local {STAND_IN} dev lo
    ip link add out type veth peer name in; ip link set out up; ip link set in up
    ip address add 10.1.2.2/24 dev out; ip route add default via 10.1.2.3
    exec "$@"
"""

# It reads in large blocks and does nothing else, so the proxy's cost is not hidden behind its own.
CLIENT = f"""
import os, socket, sys, time
address, port, request = sys.argv[1], int(sys.argv[2]), sys.argv[3].encode()
port = int(os.environ.get("http_proxy", f":{{port}}").rsplit(":")[-1])
block, total, start = bytearray({MIB}), 0, time.perf_counter()
with socket.create_connection((address, port)) as peer:
    peer.sendall(request)
    while count := peer.recv_into(block):
        total += count
assert total >= {MEBIBYTES * MIB}
print(time.perf_counter() - start)
"""


def serve(listener):
    block = b"x" * MIB
    while True:
        with listener.accept()[0] as peer:
            peer.recv(4096)
            peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            for _ in range(MEBIBYTES):
                peer.sendall(block)


@row("proxy")
def proxy(bench):
    "A download through --allow-host and --forward against a direct connection."
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve, args=(listener,), daemon=True).start()
    port = str(listener.getsockname()[1])
    name = f"127.0.0.1:{port}"
    get = f"GET http://{name}/ HTTP/1.1\r\n\r\n"
    workspace = bench.generated("empty", lambda path: None)

    def download(request, *options):
        argv = [WSFS, "run", *options, "--", "/usr/bin/python3", "-ISc", CLIENT, "127.0.0.1", port, request]
        return lambda: float(subprocess.check_output(argv, cwd=workspace, env=bench.env))

    contenders = {
        "direct": download(get, "--net", "host"),
        "CONNECT": download(f"CONNECT {name} HTTP/1.1\r\n\r\n{get}", "--allow-host", name),
        "plain HTTP": download(get, "--allow-host", name),
        "--forward": download(get, "--net", "none", "--forward", port),
    }
    bench.compare("The proxy", f"download {MEBIBYTES:,} MiB on the loopback", contenders, goal="2.0")


@row("download")
def download_from_the_internet(bench):
    "A download from a stand-in for a public host, through the default network."
    workspace = bench.generated("empty", lambda path: None)
    closing = ["unshare", "--map-root-user", "--net", "sh", "-ec", CLOSED_NETWORK, "sh", sys.executable, "-B", __file__]

    with subprocess.Popen(closing, stdout=subprocess.PIPE, env={"PATH": "/usr/sbin:/usr/bin", "WSFS": WSFS}) as server:
        def download(*options):
            entering = ["nsenter", "--target", str(server.pid), "--user", "--preserve-credentials", "--net"]
            argv = [*entering, WSFS, "run", *options, "--", "/usr/bin/python3", "-ISc", CLIENT, STAND_IN, "80", "GET"]
            return lambda: float(subprocess.check_output(argv, cwd=workspace, env=bench.env))

        try:
            if not server.stdout.readline():
                raise SystemExit("bench: download: the closed network could not be made")
            contenders = {"direct": download("--net", "host"), "default network": download()}
            bench.compare("The default network", f"download {MEBIBYTES:,} MiB", contenders, goal="2.0")
        finally:
            server.kill()


if __name__ == "__main__":
    listening = socket.create_server((STAND_IN, 80))
    print("ready", flush=True)
    serve(listening)
