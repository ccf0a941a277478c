"""Bulk transfers on the loopback, directly and through wsfs-proxy."""

import socket
import subprocess
import threading

from bench import MIB, WSFS, row

MEBIBYTES = 1024

# It reads in large blocks and does nothing else, so the proxy's cost is not hidden behind its own.
CLIENT = f"""
import os, socket, sys, time
port, request = int(sys.argv[1]), sys.argv[2].encode()
port = int(os.environ.get("http_proxy", f":{{port}}").rsplit(":")[-1])
block, total, start = bytearray({MIB}), 0, time.perf_counter()
with socket.create_connection(("127.0.0.1", port)) as peer:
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
        argv = [WSFS, "run", *options, "--", "/usr/bin/python3", "-ISc", CLIENT, port, request]
        return lambda: float(subprocess.check_output(argv, cwd=workspace, env=bench.env))

    contenders = {
        "direct": download(get, "--net", "host"),
        "CONNECT": download(f"CONNECT {name} HTTP/1.1\r\n\r\n{get}", "--allow-host", name),
        "plain HTTP": download(get, "--allow-host", name),
        "--forward": download(get, "--net", "none", "--forward", port),
    }
    bench.compare("The proxy", f"download {MEBIBYTES:,} MiB on the loopback", contenders, goal="2.0")
