"""`wsfs allow`: wider rules for a sandbox that is running."""

import json

import netkit
from harness import checked, eventually, need_program, refused
from netkit import read_head

net = netkit.net_fixture


def allow(host, *options, **more):
    result = checked(host.wsfs("allow", *options, **more))
    assert result.stdout + result.stderr == ""


def greet(peer):
    read_head(peer)
    peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")


def test_one_shell_is_refused_a_path_and_a_host_is_granted_both_and_goes_on(host, net):
    need_program("curl")
    server = net.serve(greet)
    host.sh("mkdir ~/data; echo old >~/data/file")
    box = host.start("--allow-host", "other.invalid")
    fetch = f"curl -fsS --noproxy '' http://{server.name}/"
    box.fails("cat ~/data/file", "No such file")
    box.fails(fetch, "403")

    def advice():
        lines = checked(host.wsfs("log")).stdout.splitlines()
        commands = [line.partition("on the host with: wsfs ")[2] for line in lines if "wsfs allow" in line]
        return len(commands) == 2 and commands

    for command in eventually(advice):
        checked(host.wsfs(*command.split(), cwd="/"))
    assert box.sh(f"cat ~/data/file; {fetch}") == "old\nhi"
    assert f"ro {host.home}/data  (wsfs allow)" in box.sh("wsfs explain ~/data/file")
    box.fails("echo new >~/data/file", "Read-only")
    box.fails("curl -fsS http://third.invalid/", "403")
    allow(host, "--rw", "~/data")
    box.sh("echo new >~/data/file")
    assert box.stop() == 0 and (host.home / "data/file").read_text() == "new\n"
    assert "data/file" in checked(host.wsfs("review")).stdout
    assert host.attempt("test -e ~/data").returncode == 1


def test_every_kind_of_place_can_be_granted(host):
    host.sh(f"""echo secret >.env; mkdir docs {host.tmp}/far ~/real ~/.aws ~/tool ~/tool/bin ~/'a b#c'
                echo far >{host.tmp}/far/file; echo one >~/.toolrc; echo key >~/.aws/key; ln -s real ~/alias; touch ~/real/x""")
    box = host.start("--hide", ".env", "--ro", "docs", "--ro", "~/tool/bin", "--native", "./target")
    steps = [
        ("--ro", ".env", "cat .env"),
        ("--rw", "docs", "touch docs/new"),
        ("--rw", "../../far", f"cd {host.tmp}/far; mv file moved"),
        ("--ro", "~/.toolrc", "grep one ~/.toolrc"),
        ("--rw", "~/.toolrc", "echo two >~/.toolrc.tmp; mv ~/.toolrc.tmp ~/.toolrc"),
        ("--ro", "~/alias", "ls ~/alias/x ../real/x"),
        ("--ro", "~/a b#c", "ls ~/'a b#c'"),
        ("--rw", "~/tool/bin", "touch ~/tool/bin/new"),
        ("--ro", "/var/log", "ls /var/log"),
        ("--ro", "~", "ls ~/real/x && ls ~/project/README && test -r ~/.gitconfig && test -e ~/.profile"),
        ("--ro", "~/.aws", "cat ~/.aws/key"),
    ]
    host.sh("touch ~/.profile")
    for option, value, script in steps:
        assert box.attempt(script).returncode != 0, script
        allow(host, option, value)
        box.sh(script)
    assert host.sh(f"cat ~/.toolrc; ls {host.tmp}/far docs ~/tool/bin | grep -c 'new\\|moved'") == "two\n3\n"
    assert box.sh("touch target/x; git commit -qam none --allow-empty; stat -fc %T $PWD/target") != "fuseblk\n"
    assert box.stop() == 0


def test_a_late_grant_has_the_checks_and_guards_of_any_other(host):
    host.sh("git init -q ~/other; mkdir ~/.ssh; touch ~/.ssh/id; ln -s ~/.ssh planted")
    refused(host.wsfs("allow", "--ro", "/srv"), "not running", "--save")
    box = host.start("--net", "none")
    refused(host.wsfs("allow"), "give --ro")
    refused(host.wsfs("allow", "--hide", "x"), "unknown option")
    refused(host.wsfs("allow", "--rw", "~/other", "--ro", "~/missing"), "~/missing", "No such file")
    refused(host.wsfs("allow", "--ro", "/"), "no rule can cover all of /")
    refused(host.wsfs("allow", "--rw", "./planted"), "a run could have made")
    refused(host.wsfs("allow", "--allow-host", "example.invalid"), "no network to widen")
    refused(host.wsfs("allow", "--allow-host", "http://x/"), "http://x/")
    box.fails("ls ~/other", "No such file")

    allow(host, "--rw", "~")
    box.sh("touch ~/other/file")
    box.fails("ls ~/.ssh", "No such file")
    box.fails("ls ~/.local/share/wsfs/state", "No such file")
    box.attempt("echo x >~/other/.git/hooks/pre-commit; mkdir -p ~/.config/wsfs; echo 'rw /srv' >~/.config/wsfs/policy")
    assert host.sh("ls ~/other/file; ls ~/other/.git/hooks/pre-commit ~/.config/wsfs/policy || true") == f"{host.home}/other/file\n"
    box.fails("wsfs allow --ro ~/.ssh", "on the host")


def test_saved_rules_hold_for_that_workspace_alone(host):
    host.sh("mkdir ~/data ~/more ~/second; touch ~/data/file")
    refused(host.wsfs("allow", "--save", "--ro", "~/missing"), "No such file")
    for _ in range(2):
        allow(host, "--save", "--ro", "~/data", "--allow-host", "example.invalid")
    box = host.start()
    allow(host, "--save", "--rw", "~/more")
    box.sh("ls ~/data/file; touch ~/more/new")
    host.run("ls ~/more/new")
    assert host.attempt("ls ~/data", cwd=host.home / "second").returncode != 0

    plan = json.loads(checked(host.wsfs("explain", "--json")).stdout)
    saved = [each for each in plan["rules"] if each["origin"].startswith("wsfs allow --save")]
    assert [each["rule"] for each in saved] == ["ro ~/data", "allow-host example.invalid", "rw ~/more"]
    assert plan["network"]["mode"] == "public"
    narrow = json.loads(checked(host.wsfs("explain", "--json", "--allow-host", "a.invalid")).stdout)
    assert narrow["network"]["hosts"] == ["example.invalid", "a.invalid"]


def test_undo_takes_back_what_late_grants_and_checks_let_a_run_change(host):
    host.sh("mkdir ~/data; echo old >~/data/file; echo mine >notes")
    box = host.start("--ro", "./README", "--hold", "held")
    allow(host, "--rw", "~/data", "--rw", "./README", "--rw", "held")
    box.sh("wsfs checkpoint before; echo new | tee ~/data/file README held; wsfs check rm notes")
    assert box.stop() == 0 and host.sh("cat ~/data/file README held; test ! -e notes") == "new\n" * 3
    checked(host.wsfs("undo", "--to", "before"))
    assert host.sh("cat ~/data/file README notes; test ! -e held") == "old\nhello\nmine\n"
