"""ssh, gpg and X clients against servers that the test starts, and devices."""

import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

import netkit
from harness import TIMEOUT, checked, need, need_program, refused
from plan_support import on_other_machine, plan_of, write

net = netkit.net_fixture
SSHD = "/usr/sbin/sshd"


@pytest.fixture(name="agent")
def agent_fixture(host):
    """An agent with the key ~/.ssh/work. Returns the environment that names it."""
    need_program("ssh-agent")
    env = {"SSH_AUTH_SOCK": str(host.tmp / "agent.sock")}
    host.spawn("ssh-agent", "-D", "-a", env["SSH_AUTH_SOCK"]).stdout.readline()
    host.sh("mkdir -m 700 ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/work; ssh-add -q ~/.ssh/work", env=env)
    return env


def test_ssh_brings_public_files_and_no_private_key(host, agent):
    write(host.home / ".ssh/config", 'Include conf.d/* "~/dots/ssh more"\nIdentityFile=%d/keys/old\nInclude config')
    write(host.home / "dots/ssh more", f"  UserKnownHostsFile ~/dots/hosts\nInclude {host.project}/planted\n")
    write(host.project / "planted", "Include ~/diary\n")
    host.sh(
        """mkdir keys .ssh/conf.d; touch diary dots/hosts keys/old.pub; cp .ssh/work keys/old; cd .ssh
        touch known_hosts authorized_keys conf.d/a; cp work conf.d/key; cp work wrong.pub; ln -s work link.pub""",
        cwd=host.home,
    )
    script = "ssh-add -l >/dev/null; echo >>planted; cd; find .ssh dots keys diary -type f 2>/dev/null | sort"
    public = ".ssh/conf.d/a\n.ssh/config\n.ssh/known_hosts\n.ssh/work.pub\ndots/hosts\ndots/ssh more\nkeys/old.pub\n"
    assert host.run(script, "--ssh", env=agent) == public
    assert host.run(script, "--socket", agent["SSH_AUTH_SOCK"], "--env=SSH_AUTH_SOCK", env=agent) == public
    host.run("test ! -e ~/.ssh/work.pub; test ! -s ~/.ssh/config", env=agent)
    host.run("test ! -e ~/.ssh/config", "--ssh", "--hide=~/.ssh/config", env=agent)
    host.run("test ! -e ~/.ssh/config -a ! -e ~/.ssh/work.pub", "--ssh", "--hide=~/.ssh", env=agent)
    host.run("test -r ~/.ssh/work.pub -a ! -w ~/.ssh/known_hosts -a ! -e ~/.ssh/work", "--ssh", "--rw=~", env=agent)

    assert "names no agent" in str(plan_of(host, "--ssh")["warnings"])
    write(host.home / ".ssh/config", f"IdentityAgent {agent['SSH_AUTH_SOCK']}\n")
    host.run(f"SSH_AUTH_SOCK={agent['SSH_AUTH_SOCK']} ssh-add -l", "--ssh")


def account(host):
    """The script for on_other_machine() that gives its user this home: ssh ignores $HOME."""
    write(host.tmp / "passwd", f"me:x:4242:4343::{host.home}:/bin/sh\n")
    return f"mount --bind {host.tmp}/passwd /etc/passwd"


@pytest.mark.mounts
@pytest.mark.parametrize("proxy", [False, True], ids=["direct", "proxy"])
def test_git_over_ssh(host, net, agent, proxy):
    need(os.path.exists(SSHD), "sshd is not installed")
    host.sh(f"git clone -q --bare . {host.tmp}/origin.git; ssh-keygen -qt ed25519 -N '' -f {host.tmp}/host")
    settings = f"HostKey {host.tmp}/host\nAuthorizedKeysFile .ssh/work.pub\nStrictModes no\nKexAlgorithms curve25519-sha256\n"
    sshd = f"{account(host)}; exec unshare --map-user=4242 --map-group=4343 {SSHD} -if {write(host.tmp / 'sshd', settings)}"
    server = net.serve(lambda peer: subprocess.run(["unshare", "-rm", "sh", "-ec", sshd], stdin=peer, stdout=peer, timeout=TIMEOUT))
    write(host.home / ".ssh/known_hosts", f"[127.0.0.1]:{server.port} {(host.tmp / 'host.pub').read_text()}")
    write(
        host.home / ".ssh/config",
        f"Host forge\nHostName 127.0.0.1\nPort {server.port}\nIdentityFile ~/.ssh/work\nIdentitiesOnly yes\n"
        "ControlMaster auto\nControlPath ~/.ssh/sockets/%C\n",
    )
    script = f"""
        head -c 300000 /dev/urandom >large; git add large; git commit -qm large
        git push -q forge:{host.tmp}/origin.git main
        ssh -o HostKeyAlias=new -o StrictHostKeyChecking=accept-new -q forge echo there; wc -l <~/.ssh/known_hosts.wsfs"""
    if proxy:
        script += "; ssh a.localhost 2>&1 | grep -o 'with --allow-host a.localhost:22'"
    options = ["--allow-host", server.name] if proxy else [f"--forward={server.port}"]
    result = checked(on_other_machine(host, account(host), "run", "--ssh", *options, "sh", "-ec", script, env=agent))
    assert (result.stdout, result.stderr) == ("there\n1\n" + "with --allow-host a.localhost:22\n" * proxy, "")
    assert host.sh(f"git -C {host.tmp}/origin.git cat-file -s main:large") == "300000\n"


FETCH = """class Fetch { public static void main(String[] urls) throws Exception {
    System.out.println(new String(new java.net.URL(urls[0]).openStream().readAllBytes()) + System.getProperty("a"));
    System.out.println(java.net.ProxySelector.getDefault().select(new java.net.URI(urls[1])).get(0).type());
} }"""


@pytest.mark.slow
def test_java_finds_the_proxy(host, net):
    need_program("javac")
    server = net.serve(lambda peer: netkit.read_head(peer) and peer.sendall(b"HTTP/1.1 200 OK\r\n\r\npage"))
    write(host.project / "Fetch.java", FETCH)
    script = f"java Fetch.java http://{server.name}/ https://a.localhost/"
    assert host.run(script, "--allow-host", server.name, "--env=JAVA_TOOL_OPTIONS=-Da=b") == "pageb\nHTTP\n"


def test_directories_of_a_socket_have_the_hosts_modes(host):
    paths = [base / "a/b/socket" for base in (host.tmp, host.home)]
    for path in paths:
        host.sh(f"mkdir -m 751 {path.parents[1]}; mkdir -m 700 {path.parent}")
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(str(path))
    script = f"stat -c %a {host.tmp}/a {host.tmp}/a/b ~/a ~/a/b"
    assert host.run(script, *(f"--socket={path}" for path in paths)) == host.sh(script)


@pytest.mark.mounts
@pytest.mark.parametrize("runtime", ["mkdir -pm 700 /run/user/4242", ":"], ids=["in /run", "in the home"])
def test_gpg_signs_with_the_hosts_agent(host, runtime):
    need_program("gpg-agent")
    script = """
        trap 'gpgconf --kill gpg-agent' EXIT
        gpg -q --batch --passphrase '' --quick-generate-key me@example.invalid ed25519 2>/dev/null
        "$@" run --socket "$(gpgconf --list-dirs agent-socket)" --ro ~/.gnupg/pubring.kbx -- sh -ec '
            test ! -e ~/.gnupg/private-keys-v1.d; gpg -q --no-autostart --detach-sign README'
        gpg -q --verify README.sig README 2>/dev/null"""
    setup = f"""mount -t tmpfs run /run; {runtime}; set -- sh -ec "$SCRIPT" sh "$@" """
    result = checked(on_other_machine(host, setup, env={"SCRIPT": script}))
    assert "unsafe" not in result.stderr


def test_x_clients_reach_the_granted_display_alone(host):
    for name in ("Xvfb", "xauth", "xdpyinfo"):
        need_program(name)
    key = "MIT-MAGIC-COOKIE-1 " + os.urandom(16).hex()
    host.sh(f"xauth -f {host.tmp}/keys add :0 {key} 2>/dev/null")
    server = host.spawn("Xvfb", "-displayfd", "1", "-auth", host.tmp / "keys", "-noreset", "-screen", "0", "64x48x8", "-extension", "GLX")
    try:
        number = server.stdout.readline().strip()
        assert number, server.stderr.read()
        host.sh(f"xauth add :999 . {'0' * 32} 2>/dev/null; xauth add :{number} {key}")
        env = {"DISPLAY": f":{number}.0"}
        granted = ["--socket", f"/tmp/.X11-unix/X{number}", "--env=DISPLAY"]
        for network in ("--net=host", "--net=none"):
            assert "64x48 pixels" in host.run("xdpyinfo", *granted, "--ro=~/.Xauthority", network, env=env)
        assert "Authorization required" in host.attempt("xdpyinfo", *granted, env=env).stderr
        assert host.attempt("xdpyinfo", "--env=DISPLAY", "--ro=~/.Xauthority", "--net=none", env=env).returncode == 1
    finally:
        server.terminate()
        server.wait(TIMEOUT)


# A machine with a graphics card, whose node is really /dev/zero.
CARD = """
    mount -t tmpfs dev {0}; cd {0}; mkdir dri net shm pts; ln -s /proc/self/fd fd
    for name in null zero full random urandom tty fuse net/tun; do touch $name; mount --bind /dev/$name $name; done
    for name in dri/renderD128 dri/card0; do touch $name; mount --bind /dev/zero $name; done
    ln -s dri/renderD128 gpu; mount --rbind {0} /dev
    mount -t tmpfs sys /sys; cd /sys; card=devices/pci0/0:02.0; node=$card/drm/renderD128
    mkdir -p $node devices/pci0/0:03.0 dev/char class/drm bus/pci/devices; echo 0x8086 >$card/vendor
    for link in dev/char/1:5 class/drm/renderD128; do ln -s ../../$node $link; done
    ln -s ../../../$card bus/pci/devices; ln -s ../../../bus/pci $card/subsystem
    ln -s ../../../0:02.0 $node/device; ln -s ../../../../../class/drm $node/subsystem; cd {1}
"""


@pytest.mark.mounts
def test_device(host):
    (host.tmp / "dev").mkdir()
    setup = CARD.format(host.tmp / "dev", host.project)
    script = """
        head -c 3 /dev/gpu | wc -c; echo >/dev/dri/renderD128; ls /dev/dri; cd /sys; ls devices/pci0
        cat dev/char/1:5/device/vendor class/drm/renderD128/device/vendor bus/pci/devices/*/vendor
        test ! -w dev/char/1:5/device/vendor"""
    result = on_other_machine(host, setup, "run", "--device=/dev/gpu", "--device=/dev/null", "sh", "-ec", script)
    assert checked(result).stdout == "3\nrenderD128\n0:02.0\n" + "0x8086\n" * 3
    result = on_other_machine(host, setup, "explain", "--json", "--device=/dev/gpu", "/dev/gpu", "/dev/dri/card0")
    assert [path["verdict"] for path in json.loads(checked(result).stdout)["paths"]] == ["device", "fresh"]


def test_what_is_no_device_is_refused(host):
    disks = [str(path) for path in Path("/dev").iterdir() if path.is_block_device()][:1]
    faults = {"README": "a path in /dev", "/dev/../etc/passwd": "not among", "/dev/shm": "not among", "/dev": "a directory"}
    for path, cause in {**faults, **dict.fromkeys(disks, "a disk")}.items():
        refused(host.wsfs("explain", "--device", path), path, cause)
    assert "device /dev/absent: skipped" in str(plan_of(host, "--device=/dev/absent")["warnings"])
