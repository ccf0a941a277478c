"""Real clients through the proxy, configured by nothing but the sandbox's variables."""

import http.server
import json
import ssl
import subprocess

import pytest

import netkit
from harness import need_program
from netkit import read_head

net = netkit.net_fixture


def page(text, kind="text/plain"):
    def handle(peer):
        read_head(peer)
        peer.sendall(f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode())

    return handle


def git_server(host):
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def body(self):
            if not self.headers["Transfer-Encoding"]:
                return self.rfile.read(int(self.headers.get("Content-Length", 0)))
            chunks = iter(lambda: self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2], b"")
            return b"".join(chunks)

        def do_POST(self):
            path, _, query = self.path.partition("?")
            request = {"REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query}
            site = {"GIT_PROJECT_ROOT": str(host.tmp), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "test"}
            env = {**host.env, **request, **site, "CONTENT_TYPE": self.headers.get("Content-Type", "")}
            output = subprocess.check_output(["git", "http-backend"], input=self.body(), env=env)
            size = len(output.partition(b"\r\n\r\n")[2])
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n%s" % (size, output))

        do_GET = do_POST

    return lambda peer: Handler(peer, peer.getpeername(), None)


def test_git_clones_and_pushes_over_http(host, net):
    host.sh("git clone -q --bare . ../../origin.git")
    server = net.serve(git_server(host))
    script = f"""
        git clone -q http://{server.name}/origin.git /tmp/clone; cd /tmp/clone; cat README
        head -c 3000000 /dev/urandom >large; git add large; git commit -qm large; git push -q"""
    assert host.run(script, "--allow-host", server.name) == "hello\n"
    assert host.sh("git -C ../../origin.git cat-file -s main:large") == "3000000\n"

    refused = host.attempt(f"git ls-remote http://{server.name}/origin.git", "--allow-host=127.0.0.1")
    assert refused.returncode == 128 and f"allow it with --allow-host {server.name}" in refused.stderr


def test_curl_over_tls_sees_the_servers_own_certificate(host, net):
    need_program("curl")
    need_program("openssl")
    host.sh(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout ../key -out cert"
        " -subj /CN=api.localhost -addext subjectAltName=DNS:api.localhost"
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(host.project / "cert", host.home / "key")
    server = net.serve(lambda peer: page("secure")(context.wrap_socket(peer, server_side=True)))
    name = f"api.localhost:{server.port}"
    script = f"""
        curl -sS --cacert cert https://{name}/
        curl -s --cacert cert --noproxy '*' https://{name}/ || echo " $?"
        cut -s -d: -f1 /proc/net/dev | tr -d ' '"""
    assert host.run(script, "--allow-host", name, "--allow-host", server.name) == "secure 7\nlo\n"


@pytest.mark.slow
def test_npm_and_pip(host, net):
    need_program("npm")
    package = {"name": "demo", "dist-tags": {"latest": "1.2.3"}, "versions": {"1.2.3": {"version": "1.2.3"}}}
    registry = net.serve(page(json.dumps(package), "application/json"))
    index = net.serve(page('<!DOCTYPE html><a href="demo-4.5.6-py3-none-any.whl">demo</a>', "text/html"))
    script = f"""
        npm view --no-update-notifier --registry http://{registry.name} demo version
        /usr/bin/python3 -m pip index versions --disable-pip-version-check -i http://{index.name} demo"""
    output = host.run(script, "--allow-host", registry.name, "--allow-host", index.name)
    assert output.startswith("1.2.3\ndemo (4.5.6)\n")


def test_the_sandboxs_own_servers_are_reached_directly(host):
    need_program("curl")
    script = """
        /usr/bin/python3 -m http.server --bind 127.0.0.1 8000 >/dev/null 2>&1 &
        for name in 127.0.0.1 localhost; do curl -sf --retry 9 --retry-connrefused http://$name:8000/README; done"""
    assert host.run(script, "--allow-host=api.example") == "hello\nhello\n"


def test_the_callers_proxy_stays_outside(host, net):
    url = f"http://me:secret@{net.serve().name}"
    variables = dict.fromkeys(("http_proxy", "HTTPS_PROXY", "all_proxy"), url)
    for mode in ("--net=none", "--allow-host=a.localhost"):
        assert "secret" not in host.run("env", mode, env=variables)
    assert host.run("echo $no_proxy", "--allow-host=a.localhost", "--env=no_proxy=mine") == "mine\n"


def test_hosts_from_a_rule_file_and_from_a_profile(host, net):
    ruled, profiled = net.serve(netkit.echo), net.serve(netkit.echo)
    config = host.home / ".config" / "wsfs"
    (config / "profiles").mkdir(parents=True)
    (config / "profiles" / "agent").write_text(f"allow-host {profiled.name}\n")
    inside = net.sandbox("--profile=agent")
    assert inside.proxy_port == 0
    with pytest.raises(ConnectionRefusedError):
        inside.connect(profiled.port)

    (config / "policy").write_text(f"allow-host {ruled.name}  # the tests' server\n")
    inside = net.sandbox("--profile=agent")
    inside.tunnel(ruled.name)
    assert " 403 " in inside.answer(f"CONNECT {profiled.name}")

    inside = net.sandbox("--profile=agent", "--net=profile")
    inside.tunnel(ruled.name)
    inside.tunnel(profiled.name)


@pytest.mark.parametrize("profile, name", [("claude", "api.anthropic.com"), ("codex", "api.openai.com")])
def test_the_shipped_profiles_list_their_api(host, profile, name):
    plan = json.loads(host.wsfs("explain", "--json", "--profile", profile, "--net=profile").stdout)
    assert name in json.dumps(plan["network"])
