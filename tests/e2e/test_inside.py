"""wsfs inside a sandbox: what it answers, and that it tells and widens nothing."""

import json
import re
import time

from harness import WSFS, checked, eventually

SOCKET = "/.wsfs.d/socket"


def test_log_and_explain_name_the_rule_and_the_rest_is_for_the_host(host):
    host.attempt("touch earlier", "--ro", "earlier")
    box = host.start("--ro", "./README")
    assert box.sh("command -v wsfs; wsfs --version").splitlines()[1] == checked(host.wsfs("--version")).stdout.strip()
    box.fails("echo x >README", "Read-only")

    refusals = json.loads(box.sh("wsfs log --json >log.json; cat log.json"))["refusals"]
    assert [(each["path"], each["rule"], each["remedy"]) for each in refusals] == [
        (f"{host.project}/README", "ro ./README", "--rw ./README")]
    assert "ro ./README" in box.sh("wsfs log -f | grep -m1 README")
    assert box.sh("mkdir d; cd d; ln -s ../README link; wsfs explain link").startswith(
        f"{host.project}/README: ro\n  ro ./README  (option)\n")

    listed = re.findall(r"^  ([a-z]+)  ", checked(host.wsfs("--help")).stdout, re.M)
    assert "run" in listed
    for name in set(listed) - {"log", "explain", "check", "checkpoint", "connect"}:
        result = box.attempt(f"wsfs {name}")
        assert result.returncode == 125 and "use a terminal on the host" in result.stdout
    box.fails("wsfs explain", "name a path")
    box.fails("wsfs log -w other", "only about its own workspace")
    for option in ("--policy /etc/passwd", "--profile claude", "--rw /srv", "--no-guard path"):
        box.fails(f"wsfs explain {option} README", "the rules are those of its run")
    box.fails("rm /.wsfs.d/socket", "Read-only")
    box.fails("chmod 777 /.wsfs.d/bin/wsfs", "Read-only")


def test_the_answers_are_the_same_whether_or_not_hidden_files_exist(host):
    script = f"""
        for path in .env keys keys/a link ~/.ssh/id ~/notes ~/link/x {host.tmp}/other {host.tmp}/other/new; do
            cat $path || true
            wsfs explain $path
        done 2>/dev/null
        mkdir {host.tmp}/other 2>/dev/null || true
        wsfs log --json
    """

    def answers():
        explained, _, log = host.run(script, "--hide", ".env", "--hide", "keys/", "--hide", "link").rpartition('{"version')
        return explained, [{**each, "run": 0, "time": 0, "count": 0} for each in json.loads('{"version' + log)["refusals"]]

    host.run("true")
    without = answers()
    assert any(each["rule"] == "hide .env" for each in without[1])
    host.sh(f"""mkdir -p keys ~/.ssh {host.tmp}/other; touch .env keys/a ~/.ssh/id ~/notes
                ln -s /etc/passwd link; ln -s /usr ~/link""")
    assert answers() == without
    assert f"{host.home}/notes" in checked(host.wsfs("log")).stdout


ASK = f"""
import socket, sys
def ask(packet):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as s:
        s.connect("{SOCKET}")
        s.send(packet)
        while len(reply := s.recv(9000)) == 8:
            pass
        return reply[8:].decode()
def request(*words, directory="/"):
    return b"".join(word.encode() + b"\\0" for word in ("wsfs request 1", "apart", directory, "", *words))
"""


def test_a_bad_request_gets_its_reason_and_a_flood_waits(host):
    (host.project / "ask.py").write_text(ASK + """
for packet in (b"hello", request("log")[:-1], request("log", directory="/a/../b"), request(), request("log", *"x" * 9000),
               request("log", "x" * 140000), request("run", "true"), request("allow", "--rw", "/"), request("log", "--nope")):
    print(ask(packet))
""")
    box = host.start()
    reasons = ["another version", "cut short", "malformed", "malformed", "more than 8192 words", "larger than 128 KiB",
               "on the host", "on the host", "unknown option"]
    lines = box.sh("python3 ask.py").splitlines()
    assert [reason in line for reason, line in zip(reasons, lines)] == [True] * len(reasons), lines

    (host.project / "flood.py").write_text(ASK + "[ask(b'x') for _ in range(110)]")
    began = time.monotonic()
    box.sh("python3 flood.py")
    assert time.monotonic() - began > 0.4


def handlers(host, supervisor):
    return host.call("pgrep", "-x", "-P", str(supervisor.pid), "wsfs-request").stdout.split()


def test_only_so_many_requests_are_answered_at_once_and_none_outlives_its_asker(host):
    run = host.spawn(WSFS, "run", "--", "sh", "-c", "for i in $(seq 20); do wsfs log -f & done; read _; kill -- $!; read _")
    eventually(lambda: len(handlers(host, run)) == 16)
    time.sleep(0.2)
    pids = handlers(host, run)
    assert len(pids) == 16
    run.communicate("\n\n")
    assert host.call("ps", "-p", ",".join(pids)).returncode == 1

    box = host.start()
    box.attempt("timeout 0.2 wsfs log -f")
    eventually(lambda: not handlers(host, box.process))


def test_wsfs_brings_a_library_that_is_not_the_systems(host):
    system = host.sh(f"ldd {WSFS} | awk '/libjson-c/ {{print $3}}'").strip()
    host.sh(f"mkdir ~/lib; cp {system} ~/lib")
    found = host.run("LD_LIBRARY_PATH=/.wsfs.d/lib ldd /.wsfs.d/bin/wsfs", env={"LD_LIBRARY_PATH": f"{host.home}/lib"})
    assert "=> /.wsfs.d/lib/libjson-c" in found
