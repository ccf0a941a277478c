"""--sign and --git-remote: keys and logins stay on the host, and no request gives more than the rule."""

import base64
import json
import os
import re
import shlex
import ssl
import subprocess

import pytest

import netkit
from git_helpers import HOOK, need_git
from harness import TIMEOUT, checked, need, need_program, refused
from plan_support import plan_of, write

net = netkit.net_fixture
SSHD = "/usr/sbin/sshd"
TOKEN = "token-8c1f0e"
COMMIT = "git commit -q --allow-empty -m"
TREE = "tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904\n"
USER = "Test <test@example.invalid> 1700000000 +0000"

# Sends its arguments as a request and its input to the handler, as no client of wsfs's would.
ASK = """if True:
    import os, socket, sys
    peer = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    peer.connect("/.wsfs.d/socket")
    peer.send("".join(word + "\\0" for word in ["wsfs request 1", "merged", "/", "", *sys.argv[2:]]).encode())
    _, pipes, _, _ = socket.recv_fds(peer, 65536, 3)
    try:
        os.write(pipes[0], sys.argv[1].encode())
    except BrokenPipeError:
        pass
    os.close(pipes[0])
    print(open(pipes[1]).read(), peer.recv(65536))"""


def ask(box, *words, input=""):
    return box.sh(shlex.join(["python3", "-c", ASK, input, *words]))


def log(host):
    report = json.loads(checked(host.wsfs("log", "--json")).stdout)
    return [(entry["operation"], entry["path"]) for entry in report["granted"]], report["refusals"]


def no_secret_inside(box):
    """Leaves out where `./dev` puts a current git, whose libraries name the formats of keys."""
    found = box.sh(f"""env; find /tmp /run ~ /.wsfs.d -type s 2>/dev/null | grep -v '^/.wsfs.d/socket$' | sed 's/^/SOCKET /'
        grep -rlE --exclude-dir='wsfs-latest-*' 'PRIVATE KEY|private-key|{TOKEN[:5]}.{TOKEN[6:]}' \\
            /tmp /run ~ /proc/[0-9]*/environ 2>/dev/null | sed 's/^/SECRET /'""")
    assert not any(word in found for word in ("SOCKET ", "SECRET ", "SSH_AUTH_SOCK", TOKEN)), found


def use_ssh_key(host, kind="file"):
    need_program("ssh-keygen")
    host.sh("""mkdir -m 700 ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/work; git config --global gpg.format ssh
        echo "test@example.invalid $(cat ~/.ssh/work.pub)" >~/signers; git config --global gpg.ssh.allowedSignersFile ~/signers""")
    if kind == "file":
        host.sh("git config --global user.signingKey '~/.ssh/work'")
        return
    host.env["SSH_AUTH_SOCK"] = str(host.tmp / "agent")
    host.spawn("ssh-agent", "-D", "-a", host.env["SSH_AUTH_SOCK"]).stdout.readline()
    setting = 'user.signingKey "key::$(cat ~/.ssh/work.pub)"' if kind == "agent" else "gpg.ssh.defaultKeyCommand 'ssh-add -L'"
    host.sh(f"ssh-add -q ~/.ssh/work; rm ~/.ssh/work; git config --global {setting}")


@pytest.mark.parametrize("kind", ["file", "agent", "command", "openpgp"])
def test_commits_and_tags_are_signed(host, request, kind):
    if kind == "openpgp":
        need_program("gpg-agent")
        host.env["GNUPGHOME"] = str(host.runtime / "gnupg")
        host.sh("mkdir -m 700 $GNUPGHOME; gpg -q --batch --passphrase '' --quick-gen-key 'Test <test@example.invalid>' ed25519 2>&1")
        request.addfinalizer(lambda: host.call("gpgconf", "--kill", "gpg-agent"))
    else:
        use_ssh_key(host, kind)
    box = host.start("--sign", "--net", "none")
    box.sh(f"{COMMIT} two -S --author 'Other <o@example.invalid>'; git tag -sm one v1")
    no_secret_inside(box)
    host.sh("git verify-commit HEAD 2>&1; git verify-tag v1 2>&1")
    assert log(host)[0] == [("signed", 'commit "two"'), ("signed", 'tag "v1"')]


@pytest.mark.parametrize("options", [[], ["--ro", "~"]])
def test_the_advice_for_a_missing_key_is_never_its_store(host, options):
    use_ssh_key(host)
    host.sh("mkdir ~/.gnupg ~/.aws; touch ~/.git-credentials")
    script = f"! {COMMIT} x -S; ! ls ~/.gnupg; ! ls ~/.aws; echo url=https://h | git credential-store get"
    host.run(script, *options)
    advice = {entry["path"].removeprefix(f"{host.home}/"): entry["remedy"] for entry in log(host)[1]}
    assert advice.items() >= {
        ".ssh": "--sign, --git-remote fetch or --ssh", ".gnupg": "--sign", ".git-credentials": "--git-remote fetch", ".aws": None
    }.items()


def test_only_the_users_commits_and_tags_are_signed(host):
    use_ssh_key(host)
    good = f"{TREE}author {USER}\ncommitter {USER}\n\ntitle\n"
    assert "without --sign" in ask(host.start(), "sign", "~/.ssh/work", input=good)
    box = host.start("--sign")
    assert "SSH SIGNATURE" in ask(box, "sign", "~/.ssh/work", input=good)
    for payload in (
        "any text\n",
        f"certificate version 0.1\npusher {USER}\n\n",
        good.replace("committer Test", "committer Other"),
        good.replace("\n\n", f"\ncommitter Other{USER}\n\n"),
        good.replace("committer Test <test@example.invalid>", "committer Test <test@example.invalid> <o@example.invalid>"),
        good.replace("\n\ntitle", ""),
    ):
        assert "SIGNATURE" not in ask(box, "sign", "~/.ssh/work", input=payload)
    box.fails(f"{COMMIT} x -S/etc/other", "only the key", "failed to sign")
    box.fails(f"git -c user.email=o@example.invalid {COMMIT[4:]} x -S", "not in the name of Test", "failed to sign")
    box.fails("head -c 2000000 /dev/zero | wsfs-sign --status-fd=2 -bsau x", "larger than 1024 KiB")
    granted, refusals = log(host)
    assert len(granted) == 1 and {entry["rule"] for entry in refusals if entry["operation"] == "sign"} == {"sign"}


@pytest.mark.parametrize("rule", ["--sign", "--git-remote=fetch"])
def test_the_run_must_not_choose_the_hosts_programs(host, rule):
    (host.home / ".ssh").mkdir()
    refused(host.attempt("true", rule, "--no-guard", "git-config"), "no-guard git-config")
    refused(host.attempt("true", rule, "--rw", "~/.ssh"), ".ssh/config")
    refused(host.attempt("true", rule, "--rw", "~/.gitconfig"), ".gitconfig is writable")


@pytest.mark.parametrize("setting, use", [("gpg.program ~/project/tool", f"{COMMIT} x -S"), ("core.sshCommand 'sh ~/project/tool'", "git fetch")])
def test_a_program_that_the_run_can_write_is_not_started(host, setting, use):
    host.sh(f"git config --global {setting}; git config --global ssh.variant simple; git remote add origin me@forge.invalid:r")
    script = f"{HOOK} >tool; chmod +x tool; {use}"
    result = host.attempt(script, "--sign", "--git-remote=fetch", "--net", "none")
    assert "tool is writable" in result.stderr + str(log(host)) and not (host.home / "pwned").exists()


def test_the_signer_is_not_one_that_the_run_has_made(host):
    """By a config in a project that has no repository, or by a symlink on PATH that leads to the private home."""
    plain = host.home / "plain"
    plain.mkdir()
    host.sh("git config --global gpg.program signer")
    box = host.start("--sign", cwd=plain, env={"PATH": f"{host.env['PATH']}:{plain}/bin"})
    private_home = json.loads(host.wsfs("explain", "--json", cwd=plain).stdout)["private_home"]
    box.sh(f"""{HOOK} >~/signer; chmod +x ~/signer; ln -s {private_home} bin
        mkdir objects refs; echo 'ref: refs/heads/main' >HEAD; git config -f config gpg.program {private_home}/signer""")
    answer = ask(box, "sign", "Test <test@example.invalid>", input=f"{TREE}author {USER}\ncommitter {USER}\n\ntitle\n")
    assert not (host.home / "pwned").exists() and "No such file" in answer


def make_origin(host):
    """Origin has main, topic and theirs, and is out of sight. The checkout is on topic."""
    origin = host.tmp / "forge/origin.git"
    host.sh(f"""git branch theirs; git branch topic; git clone -q --bare . {origin}; git branch -qD theirs
        git -C {origin} config http.receivepack true; git remote add origin {origin}; git switch -q topic""")
    return origin


def branches(host, origin):
    return host.sh(f"git -C {origin} for-each-ref --format='%(refname:short):%(subject)'").split()


def advance(host, origin, branch, title):
    host.sh(f"cd {origin}; git update-ref refs/heads/{branch} $(git commit-tree -p {branch} -m {title} {branch}^{{tree}})")


def serve_ssh(host, net, origin):
    need(os.path.exists(SSHD), "sshd is not installed")
    host.sh(f"ssh-keygen -qt ed25519 -N '' -f {host.tmp}/host")
    passwd = write(host.tmp / "passwd", f"me:x:4242:4343::{host.home}:/bin/sh\n")
    settings = f"HostKey {host.tmp}/host\nAuthorizedKeysFile .ssh/work.pub\nStrictModes no\nKexAlgorithms curve25519-sha256\n"
    sshd = f"""mount --bind {passwd} /etc/passwd
        exec unshare --map-user=4242 --map-group=4343 {SSHD} -if {write(host.tmp / 'sshd', settings)}"""
    server = net.serve(lambda peer: subprocess.run(["unshare", "-rm", "sh", "-ec", sshd], stdin=peer, stdout=peer, timeout=TIMEOUT))
    known = write(host.home / ".ssh/known_hosts", f"[127.0.0.1]:{server.port} {(host.tmp / 'host.pub').read_text()}")
    host.sh(f"git config --global core.sshCommand 'ssh -F /dev/null -o UserKnownHostsFile={known}'")
    return f"ssh://me@127.0.0.1:{server.port}{origin}"


def serve_https(host, net, origin):
    need_program("openssl")
    host.sh(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert"
        " -subj /CN=forge -addext subjectAltName=IP:127.0.0.1 2>&1",
        cwd=origin.parent,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(origin.parent / "cert", origin.parent / "key")

    def answer(peer):
        with context.wrap_socket(peer, server_side=True) as tls, tls.makefile("rwb") as stream:
            method, target, _ = stream.readline().decode().split()
            fields = dict(line.decode().strip().split(": ", 1) for line in iter(stream.readline, b"\r\n"))
            body = stream.read(int(fields.get("Content-Length", 0)))
            if fields.get("Authorization") != "Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode():
                stream.write(b"HTTP/1.0 401 Who\r\nContent-Length: 0\r\nWWW-Authenticate: Basic realm=forge\r\n\r\n")
                return
            path, _, query = target.partition("?")
            env = {"GIT_PROJECT_ROOT": origin.parent, "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": path, "QUERY_STRING": query}
            env |= {"REQUEST_METHOD": method, "CONTENT_TYPE": fields.get("Content-Type", ""), **host.env}
            env |= {"GIT_PROTOCOL": fields.get("Git-Protocol", "")}
            result = subprocess.run(["git", "http-backend"], input=body, env=env, stdout=subprocess.PIPE, timeout=TIMEOUT)
            length = len(result.stdout.partition(b"\r\n\r\n")[2])
            stream.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n" % length + result.stdout)

    address = f"127.0.0.1:{net.serve(answer).port}"
    write(host.home / ".git-credentials", f"https://me:{TOKEN}@{address}\n")
    host.sh(f"git config --global credential.helper store; git config --global http.sslCAInfo {origin.parent}/cert")
    return f"https://{address}/origin.git"


@pytest.mark.parametrize("serve", [pytest.param(serve_ssh, marks=pytest.mark.mounts), serve_https])
def test_a_signed_commit_is_pushed_with_no_secret_inside(host, net, serve):
    origin = make_origin(host)
    use_ssh_key(host, "agent")
    url = serve(host, net, origin)
    host.sh(f"git remote set-url origin {url}")
    advance(host, origin, "main", "news")
    box = host.start("--sign", "--git-remote", "push", "--net", "none")
    box.sh(f"git pull -q --ff-only origin main; git switch -qc fix; {COMMIT} signed -S; git push -qu origin HEAD")
    assert box.sh("git remote get-url origin; git rev-parse --abbrev-ref @{u}") == f"{url}\norigin/fix\n"
    no_secret_inside(box)
    assert branches(host, origin) == ["fix:signed", "main:news", "theirs:first", "topic:first"]
    host.sh(f"git -C {origin} verify-commit fix 2>&1")
    assert log(host)[0] == [("signed", 'commit "signed"'), ("pushed", "origin refs/heads/fix")]


@pytest.mark.parametrize("place", ["url", "header"])
def test_a_token_in_the_config_is_used_outside_only(host, net, place):
    origin = make_origin(host)
    url = serve_https(host, net, origin)
    login = base64.b64encode(f"me:{TOKEN}".encode()).decode()
    host.sh(f"rm ~/.git-credentials; git config --global --unset credential.helper; git remote set-url origin {url}")
    host.sh(f"git remote set-url origin {url.replace('//', f'//me:{TOKEN}@')}" if place == "url" else f"git config http.extraHeader 'Authorization: Basic {login}'")
    seen = host.run("git fetch 2>&1; git push origin HEAD:refs/heads/new 2>&1; grep -ar . .git; wsfs log", "--git-remote=push")
    assert TOKEN not in seen and login not in seen and "new:first" in branches(host, origin)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["main", "linked", "new-git"])
def test_which_branches_a_push_may_move(host, layout):
    if layout == "new-git":
        need_git(host, 2, 48)
    origin = make_origin(host)
    where = {"cwd": host.home / "linked" if layout == "linked" else host.project}
    if layout == "linked":
        host.sh("git switch -q main; git worktree add -q ../linked topic; git remote set-url origin ../../forge/origin.git")
    box = host.start("--git-remote", "push=origin:topic", "--protect-ref", "release/*", **where)
    box.sh(f"PATH=/usr/bin $(command -v git) fetch -q; {COMMIT} one; git push -q origin topic HEAD:refs/heads/made")
    box.sh("git commit -q --amend --allow-empty -m two; git push -qn origin HEAD:refs/heads/dry; git tag v1")
    box.fails("git push origin topic", "non-fast-forward")
    box.sh("git push -q --force-with-lease origin topic; git push -qf origin HEAD:made")
    for refspec, why in {
        "+HEAD:main": "default branch",
        "HEAD:theirs": "did not make it",
        ":theirs": "did not make it",
        ":topic": "did not make it",
        "v1": "only branches",
        "HEAD:refs/heads/release/1": "protect-ref",
        "--atomic HEAD:refs/heads/other HEAD:theirs": "did not make it",
        "-o merge HEAD:refs/heads/other": "push-option",
    }.items():
        box.fails(f"git push origin {refspec}", why)
    assert branches(host, origin) == ["made:two", "main:first", "theirs:first", "topic:two"]
    advance(host, origin, "topic", "colleague")
    box.fails("git push --force-with-lease origin topic", "stale info")
    box.sh("git switch -q theirs; git pull -q; git switch -q --detach")
    assert box.stop() == 0
    host.run("git push -q origin :made", "--git-remote=push", **where)
    host.sh(f"git -C {origin} branch made main")
    assert "did not make it" in host.attempt("git push origin HEAD:topic :made", "--git-remote=push", **where).stderr
    assert branches(host, origin) == ["made:first", "main:first", "theirs:first", "topic:colleague"]


@pytest.mark.parametrize("switch", ["git switch -q theirs", "echo ref: refs/heads/theirs >.git/HEAD"])
def test_a_run_does_not_choose_the_branch_that_the_next_may_push(host, switch):
    origin = make_origin(host)
    host.sh(f"git branch theirs; {COMMIT} mine")
    host.run(switch)
    result = host.attempt("git push origin topic:theirs", "--git-remote=push", "--git-remote=push=origin:top*")
    assert branches(host, origin) == ["main:first", "theirs:first", "topic:first"]
    advice = re.search(r"start the run with (.*)\)", result.stderr)[1]
    host.run("git push -q origin topic:theirs", *shlex.split(advice))
    assert branches(host, origin) == ["main:first", "theirs:mine", "topic:first"]


def test_a_task_pushes_its_own_branch(host):
    origin = make_origin(host)
    host.sh("git branch theirs")
    checked(host.wsfs("new", "theirs", "--git-remote=push", "--", "sh", "-ec", f"{COMMIT} mine; git push -q origin HEAD"))
    assert "did not make it" in host.attempt(f"{COMMIT} x; git push origin HEAD:topic", "-w", "theirs", "--git-remote=push").stderr
    assert branches(host, origin) == ["main:first", "theirs:mine", "topic:first"]


@pytest.mark.parametrize("branch", ["topic", "made"])
def test_a_push_drops_no_commit_of_a_colleagues(host, branch):
    origin = make_origin(host)
    box = host.start("--git-remote=push=origin:topic")
    push = f"git push -qf origin HEAD:refs/heads/{branch}"
    box.sh(f"{COMMIT} one; {push}; git branch before")
    advance(host, origin, branch, "colleague")
    box.fails(f"{COMMIT} two; {push}", "fetch first")
    box.fails(f"git fetch -q; {push}", "someone else pushed")
    box.fails(f"git push --force-with-lease origin HEAD:{branch}", "someone else pushed")
    box.fails(f"git push origin :{branch}", "someone else pushed", "did not make it")
    assert f"{branch}:colleague" in branches(host, origin)
    # To push a commit on top of theirs does not make it the workspace's own.
    box.sh(f"git reset -q origin/{branch}; {COMMIT} three; {push}; {COMMIT} four --amend; {push}")
    box.fails(f"git reset -q before; {push}", "someone else pushed")
    assert f"{branch}:four" in branches(host, origin)


def test_a_push_may_rewrite_what_the_local_branch_had(host):
    origin = make_origin(host)
    host.sh(f"{COMMIT} users; git push -q origin topic")
    host.run(f"{COMMIT} reworded --amend; git push -qf origin topic", "--git-remote=push=origin:topic")
    host.run(f"git reset -q HEAD^; {COMMIT} again; git push -qf origin topic", "--git-remote=push=origin:topic")
    assert "topic:again" in branches(host, origin)


def test_what_an_earlier_version_recorded_still_counts(host):
    origin = make_origin(host)
    host.run("touch file")
    journal = next(host.home.rglob("runs/00000001"))
    write(journal.parents[1] / "branches", f"wsfs branches 1\n+refs/heads/theirs {origin}\n")
    write(journal, "\x1eB\t1\t5\n\x1eR\t6\t1\tpushed\torigin refs/heads/theirs\tgranted\t\t[new branch]\n\x1eE\t0\t7\n")
    assert log(host) == ([("pushed", "origin refs/heads/theirs")], [])
    host.run(f"{COMMIT} mine; git push -q origin HEAD:theirs", "--git-remote=push")
    assert "theirs:mine" in branches(host, origin)


def test_a_run_does_not_choose_the_url_that_the_next_may_reach(host):
    host.sh("""git remote add fork me@forge.invalid:fork; git remote add kept me@forge.invalid:kept
        git config --global core.sshCommand 'echo "$@" >>~/reached; false'; git config --global ssh.variant simple""")
    before = host.sh("git config --local --list")
    host.run("""git remote add origin me@forge.invalid:planted; git config branch.main.pushRemote me@forge.invalid:planted
        git remote remove fork; git remote add fork me@forge.invalid:replaced""")
    assert host.sh("git config --local --list") == before
    rules = ("--git-remote=fetch", "--git-remote=push=fork", "--git-remote=fetch=kept", "--net", "none")
    assert "only the first URL" in host.attempt("git push fork HEAD:x || git fetch origin || git fetch kept", *rules).stderr
    checked(host.wsfs("accept", "--all"))
    host.attempt("git fetch origin", *rules)
    assert re.findall("'(.*)'", (host.home / "reached").read_text()) == ["kept", "planted"]


def test_a_fetch_does_not_make_the_repository_shallow(host):
    origin = make_origin(host)
    advance(host, origin, "main", "news")
    assert "cut the history short" in host.attempt("git fetch --depth=1", "--git-remote=fetch").stderr
    assert host.sh("git rev-parse --is-shallow-repository") == "false\n"
    host.sh(f"git init -q ../empty; git -C ../empty remote add origin {origin}")
    assert host.run("git fetch -q --depth=1; git rev-list --count origin/main", "--git-remote=fetch", cwd=host.home / "empty") == "1\n"


def test_fetching(host):
    origin = make_origin(host)
    for title in ("a", "b", "c"):
        advance(host, origin, "main", title)
    host.sh(f"git -C {origin} tag -am v1 v1 main~; git clone -q --depth=1 file://{origin} ../shallow; git config --global fetch.prune true")
    host.sh(f"git -C {origin} config uploadpack.allowFilter true; git clone -qn --filter=blob:none file://{origin} ../partial")
    script = "git fetch -q; git remote set-head origin -a >/dev/null; git describe origin; git ls-remote -h origin | wc -l"
    assert host.run(script, "--git-remote=fetch") == host.sh("git describe origin") + "3\n"
    script = "for option in --deepen=1 --depth=3 --unshallow; do git fetch -q --no-tags $option; git rev-list --count HEAD; done"
    assert host.run(script, "--git-remote=fetch", cwd=host.home / "shallow") == "2\n3\n4\n"
    assert host.run("git checkout -q main; cat README", "--git-remote=fetch", cwd=host.home / "partial") == "hello\n"
    # Other repositories keep their own origin.
    host.run("git clone -q . sub; git -C sub fetch -q", "--git-remote=fetch")
    assert "no remote upstream" in str(plan_of(host, "--git-remote=fetch=upstream")["warnings"])
    refused(host.attempt("true", "--git-remote=pull"), "expected fetch or push")


def test_no_request_reaches_further(host):
    origin = make_origin(host)
    other = host.tmp / "forge/other.git"
    host.sh(f"""git clone -q --bare . {other}; git remote add other {other}; git remote add upstream {origin}
        git config remote.origin.mirror true; git config push.followTags true; git tag -am v1 v1; {COMMIT} one
        for hook in pre-push reference-transaction; do {HOOK} >.git/hooks/$hook; chmod +x .git/hooks/$hook; done""")
    own, before = host.sh("git rev-parse HEAD").strip(), (branches(host, origin), host.sh("git for-each-ref"))
    assert "without --git-remote" in ask(host.start(), "git-list", "origin", str(origin))
    (host.project / "bin").mkdir()
    path = {"PATH": f"{host.project}/bin:{host.env['PATH']}"}
    box = host.start("--git-remote=push", "--git-remote=fetch=upstream", "--no-guard=path", env=path)
    box.sh(f"for name in git git-upload-pack git-receive-pack; do {HOOK} >bin/$name; chmod +x bin/$name; done")
    for words in (["git-list", "other", other], ["git-push", "upstream", origin, f":{own}:refs/heads/x"]):
        assert "without --git-remote" in ask(box, *map(str, words))
    assert "only the first URL" in ask(box, "git-list", "origin", str(other))
    for word in ("--mirror", "--receive-pack=touch ~/pwned", ":", f":{own}:main", ":HEAD:refs/heads/x", f":{own}:refs/*"):
        assert "malformed" in ask(box, "git-push", "origin", str(origin), word)
    for words, ids in (([], "+refs/heads/main:refs/heads/topic\n"), ([], ""), (["--upload-pack=touch ~/pwned"], f"{own}\n")):
        assert "malformed" in ask(box, "git-fetch", "origin", str(origin), *words, input=ids)
    ask(box, "git-push", "origin", str(origin), "--atomic")
    assert (branches(host, origin), host.sh("git for-each-ref")) == before
    assert "[new branch]" in ask(box, "git-push", "origin", str(origin), f":{own}:refs/heads/x")
    assert branches(host, origin) == [*before[0], "x:one"] and not (host.home / "pwned").exists()
    checked(host.wsfs("allow", "--rw", str(origin)))
    assert "can now write it" in ask(box, "git-list", "origin", str(origin))


def test_a_remote_that_the_run_can_write_is_left_to_git_inside(host):
    host.sh("git clone -q --bare . inner; git remote add origin inner")
    box = host.start("--git-remote=push")
    box.sh(f"{HOOK} >inner/hooks/update; chmod +x inner/hooks/update; git push -q origin main:x; test -e ~/pwned")
    assert "without --git-remote" in ask(box, "git-list", "origin", "inner") and not (host.home / "pwned").exists()
    host.sh("git worktree add -q ../linked; git remote set-url origin ../project")
    assert "without --git-remote" in ask(host.start("--git-remote=push", cwd=host.home / "linked"), "git-list", "origin", "../project")
