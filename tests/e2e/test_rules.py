"""Rules and rule files, through the real program and a real mount."""

import os
import stat

import pytest

from harness import IS_ROOT, WSFS, checked, need, need_program, refused
from plan_support import write

EROFS = "Read-only file system"
EACCES = "Permission denied"
ENOENT = "No such file or directory"


def rule_file(host, content):
    path = host.tmp / "rules"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return "--policy", str(path)


def failure(host, *options):
    """The one line of a run that must not start."""
    line = refused(host.attempt("touch started", *options))
    assert not (host.project / "started").exists()
    return line


def test_patterns_cover_future_files_and_leave_nothing(host):
    box = host.start(*rule_file(host, "hide .env*\nrw .env.example\nro *.lock\nro ./ci/jobs\n"))
    assert host.sh("ls -A") == ".git\nREADME\n"
    assert box.sh("git status --porcelain") == ""

    host.sh("mkdir a; echo secret >a/.env; echo pinned >a/x.lock")
    assert box.sh("ls -A a; cat a/x.lock") == "x.lock\npinned\n"
    box.fails("cat a/.env", ENOENT)
    box.fails("echo x >.env.local", EACCES)
    box.fails("echo x >a/x.lock", EROFS)
    box.fails("chmod 777 a/x.lock", EROFS)
    box.fails("mkdir -p ci/jobs", EROFS)
    box.sh("echo x >.env.example; git add -A; git commit -qm more")
    assert host.sh("git ls-files") == ".env.example\nREADME\na/x.lock\n"


def test_renames_and_links_weaken_nothing(host):
    host.sh("mkdir -p ci/jobs a conf ../out; echo job >ci/jobs/main; touch a/.env conf/x.key x.lock")
    rules = "ro ./ci/jobs\nro ./new/jobs\nhide .env\nro *.lock\nhide conf*/*.key\nrw ~/out\n"
    box = host.start(*rule_file(host, rules))
    box.sh("mkdir -p made/jobs; echo evil >made/jobs/main; touch made/y.key")
    for script in ("mv x.lock y", "ln x.lock y", "ln README y.lock", "mv README ci/jobs/main",
                   "mv ci other", "mv made new", "ln -s made new"):
        box.fails(script, EROFS)
    for script in ("mv README .env", "mv conf other", "mv made conf2"):
        box.fails(script, EACCES)
    box.sh("mv a b; mv made other")
    box.fails("cat b/.env", ENOENT)
    assert host.sh("cat ci/jobs/main; ls -A b conf") == "job\nb:\n.env\n\nconf:\nx.key\n"


def test_a_list_of_bare_paths_is_a_rule_file(host):
    host.sh("mkdir ~/cache ../../data")
    policy = rule_file(host, f"# caches\n~/cache   # ccache\n\n{host.tmp}/data/\n~/missing\n")
    host.run(f"echo 1 >~/cache/a; echo 2 >{host.tmp}/data/b", *policy)
    assert host.sh("cat ~/cache/a ../../data/b") == "1\n2\n"
    assert f"{policy[1]}:5: rw ~/missing: skipped" in checked(host.wsfs("explain", *policy)).stderr
    assert not (host.home / "missing").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_people_save_them(host, encoding):
    host.sh("mkdir ~/'my data'; echo shown >~/'my data'/a; touch 'clé privée'")
    text = "RO\t~/my data/ \t# why\r\n\r\n  Hide  clé privée"
    assert host.run("cat ~/'my data'/a; ls", *rule_file(host, text.encode(encoding))) == "shown\nREADME\n"


@pytest.mark.parametrize(
    "text, message",
    [
        ("ro .\nhdie .env\n", 'rules:2: unknown rule "hdie"; the rules are ro, rw, hide, '),
        ("\nforward http\n", "rules:2: forward http: the port is not"),
        ("ro /proc\n", "rules:1: ro /proc: the sandbox has"),
        ("hide a\n" * 10001, "rules:10001: more than 10000 rules"),
        ("#" * (1 << 20) + "\n", "larger than 1 MiB"),
    ],
    ids=["typo", "value", "proc", "count", "size"],
)
def test_a_wrong_file_stops_the_start(host, text, message):
    assert message in failure(host, *rule_file(host, text))


def test_order_of_config_files_and_options(host):
    host.sh("mkdir -p ~/.config/wsfs; printf 'hide a\\nhide b\\nhide c\\n' >~/.config/wsfs/policy; touch a b c")
    assert host.run("ls", "--rw", "c", *rule_file(host, "rw b\nhide c\n")) == "README\nb\nc\n"


def test_relative_paths_in_options(host):
    host.sh("mkdir sub ~/other; touch x sub/x y sub/y ~/other/z")
    options = "--hide", "./x", "--hide", "y", "--ro", "../../other"
    assert host.run("ls . .. ~/other", *options, cwd=host.project / "sub") == (
        f".:\nx\n\n..:\nREADME\nsub\n\n{host.home}/other:\nz\n"
    )


@pytest.mark.parametrize("place", ["home/state.json", "home/app/state.json", "srv/state.json"])
def test_a_single_file_survives_save_by_rename(host, place):
    file = host.tmp / place
    host.sh(f"mkdir -p {file.parent}; cd {file.parent}; echo 0 >state.json; echo old >state.json.bak; echo old >state.json.1")
    box = host.start("--rw", str(file))
    for number, name in enumerate(["state.json.tmp.7", ".state.json.swp", "$(mktemp state.json.XXXXXX)"]):
        box.sh(f'cd {file.parent}; t={name}; echo {number} >"$t"; mv "$t" state.json')
        assert file.read_text() == f"{number}\n"
    box.sh(f"mkdir {file}.lock; rmdir {file}.lock")
    for name in ("bak", "1"):
        box.fails(f"cat {file}.{name}", ENOENT)
        box.attempt(f"echo new >{file}.{name}")
        box.attempt(f"echo new >{file}.tmp; mv {file}.tmp {file}.{name}; rm -f {file}.tmp")
        assert host.sh(f"cat {file}.{name}") == "old\n"
    box.fails(f"ln -s /etc {file}.new", EACCES)


def test_rules_cannot_rewrite_themselves(host):
    host.sh("mkdir -p ~/.config ~/dots/wsfs etc; echo '# none' | tee ~/dots/wsfs/policy >etc/rules\n"
            "ln -s ../dots/wsfs ~/.config/wsfs")
    box = host.start("--policy", "etc/rules", "--rw", str(host.home), "--rw", "~/dots/wsfs", "--rw", "./etc/rules")
    box.sh("touch ~/.config/other etc/other")
    for script in ("echo 'rw /srv' >>~/.config/wsfs/policy", "mkdir ~/dots/wsfs/profiles", "rm ~/.config/wsfs",
                   "mv ~/dots ~/moved", "echo 'rw /srv' >>etc/rules", "mv etc moved",
                   "mv etc/other etc/rules", "touch ~/.local/share/wsfs/new"):
        box.fails(script, EROFS)
    for parent_of_hidden in (".config", ".local"):
        box.fails(f"mv ~/{parent_of_hidden} ~/moved", EACCES)
    assert not (host.home / "moved").exists()


@pytest.mark.parametrize("link", ["ln -s $PWD/dots $dir", "mkdir $dir; ln -s $PWD/dots/mine $dir"])
def test_a_profile_is_protected_from_runs_that_do_not_use_it(host, link):
    host.sh(f"dir=~/.config/wsfs/profiles; mkdir -p ~/.config/wsfs dots; touch dots/mine; {link}")
    box = host.start()
    for script in ("echo 'rw /srv' >dots/mine", "mv dots moved"):
        box.fails(script, EROFS)


def test_the_usual_store_is_protected_from_a_run_that_uses_another(host):
    host.run("touch ~/login")
    env = {"XDG_CONFIG_HOME": str(host.tmp / "config"), "WSFS_HOME": str(host.tmp / "store")}
    box = host.start("--rw", "~", env=env)
    for script in ("mkdir -p ~/.config/wsfs", "touch ~/.local/share/wsfs/new"):
        box.fails(script, EROFS)
    assert box.sh("find ~ -name login") == ""


@pytest.mark.skipif(IS_ROOT, reason="no directory is closed to root")
@pytest.mark.parametrize(
    "setup, options",
    [
        ("mkdir ~/.config/wsfs; echo 'hide ~/vault' >~/.config/wsfs/policy", ()),
        ("ln -s ../vault ~/.config/link", ("--hide", "~/.config/link")),
        ("ln -s ../vault ~/.config/gh", ()),
    ],
    ids=["rule file", "rule", "credential store"],
)
def test_closing_a_directory_lifts_no_rule(host, setup, options):
    env = {} if "policy" in setup else {"XDG_CONFIG_HOME": str(host.tmp / "config")}
    host.sh(f"mkdir ~/.config ~/vault; touch ~/vault/key; {setup}")
    host.run("test ! -e ~/vault/key; chmod 0 ~/.config", "--rw", "~", *options, env=env)
    result = host.attempt("ls ~/vault", "--ro", "~", *options, env=env)
    assert (result.returncode, result.stdout) == (125, "")
    assert f"{host.home}/.config" in result.stderr and EACCES in result.stderr


def test_a_dangling_profile_does_not_give_way_to_the_shipped_one(host):
    host.sh("mkdir -p ~/.config/wsfs/profiles; ln -s /gone ~/.config/wsfs/profiles/claude")
    assert "profiles/claude" in failure(host, "--profile", "claude")


def test_a_broad_grant(host):
    host.sh("mkdir -p ~/.ssh ~/.cargo/bin ~/dots/aws; ln -s dots/aws ~/.aws\n"
            "echo key | tee ~/.ssh/id ~/.cargo/credentials.toml ~/dots/aws/credentials >~/notes")
    checked(host.wsfs("create", "other"))
    box = host.start("--ro", str(host.home))
    box.sh("cat ~/notes; echo more >>README; git commit -qam more")
    box.fails("touch ~/notes", EROFS)
    for path in (".ssh/id", ".cargo/credentials.toml", ".aws/credentials", "dots/aws/credentials"):
        box.fails(f"cat ~/{path}", ENOENT)
    link = box.sh("pwd -P").strip()
    assert box.sh("ls ~/.local/share/wsfs/links") == os.path.basename(link) + "\n"
    assert host.run("cat ~/.ssh/id ~/.aws/credentials", "--ro", "~/.ssh", "--ro", "~/.aws", "--ro", "~") == "key\nkey\n"


def test_a_read_only_workspace_with_exceptions(host):
    box = host.start("--ro", ".", "--rw", "./out", "--rw", "*.log")
    box.fails("touch README", EROFS)
    box.fails("git tag v1", EROFS)
    box.sh("mkdir out; echo 1 >out/a; echo 2 >build.log")
    assert host.sh("cat out/a build.log") == "1\n2\n"


def test_a_symlink_left_by_a_run_grants_nothing(host):
    host.sh("mkdir ~/secret ~/cache; echo key >~/secret/key")
    host.run("ln -s ~/secret target; ln -s ~/secret ~/cache/sub", "--rw", "~/cache")
    options = "--rw", "~/cache", "--rw", "~/cache/sub", "--rw", "./target", "--ro", f"{host.project}/target"
    assert host.run("cat target/key ~/cache/sub/key ~/secret/key || echo unseen", *options) == "unseen\n"
    assert "a symlink that a run could have made" in failure(host, "--native", "./target")


def test_hiding_a_system_file(host):
    script = "test -e /etc/shells || echo hidden; id -un >/dev/null; test -r /etc/passwd"
    assert host.run(script) == ""
    assert host.run(script, "--hide", "/etc/shells") == "hidden\n"
    assert "/etc" in failure(host, "--hide", "/etc")


@pytest.mark.parametrize(
    "options, conflict",
    [
        (("--native", "./target", "--hide", "./target/key"), "hide ./target/key"),
        (("--native", "./.git"), "guard"),
        (("--native", "."), "whole workspace"),
    ],
)
def test_native_covers_no_rule(host, options, conflict):
    assert conflict in failure(host, *options)
    assert not (host.project / "target").exists()


def test_commands_cannot_be_planted_in_the_callers_path(host):
    host.sh("mkdir -p .venv/bin")
    env = {"PATH": f"{host.project}/.venv/bin:{host.env['PATH']}"}
    box = host.start(env=env)
    for script in ("touch .venv/bin/git", "ln -s x .venv/bin/wsfs", "touch .venv/bin/sh", "mv .venv old"):
        box.fails(script, EROFS)
    box.sh("touch .venv/bin/tool")
    host.run("touch .venv/bin/git", "--no-guard", "path", env=env)


@pytest.mark.parametrize("grant", [("--ro", "~"), ("--rw", "~/.gitconfig")])
def test_private_directories_around_grants(host, grant):
    host.sh("mkdir ~/.claude; cd ~/.claude; touch .credentials.json settings.json history")
    script = "cd ~/.claude; mkdir todos; echo new >.credentials.json; ls"
    assert host.run(script, "--profile", "claude", *grant) == "settings.json\ntodos\n"
    assert host.sh("cd ~/.claude; ls; cat .credentials.json") == "history\nsettings.json\nnew\n"


@pytest.mark.parametrize(
    "script",
    [
        "ln d/file kept",
        "ln d/file d/alias; mv d/alias kept",
        "echo old >kept; ln -f kept d/file",
        "echo old >kept; ln kept alias; mv alias d/file",
        "mkdir d/box; ln d/file d/box/alias; mv d/box box; ln box/alias kept",
    ],
)
def test_the_private_home_keeps_no_way_to_write_an_earlier_grant(host, script):
    host.sh("mkdir d; echo old >d/file; echo >rc", cwd=host.home)
    host.attempt(f"cd; {script}", "--rw", host.home / "d", "--rw", host.home / "rc")
    host.run("echo new >~/kept", "--ro", host.home / "d")
    assert (host.home / "d/file").read_text() == "old\n"


ODD_PATHS = ["absent", "absent/below", "file", "file/below", "dir", "dir/", "fifo", "socket", "link", "dangling", "loop"]


@pytest.mark.parametrize("top", [".", "~", "~/granted"])
@pytest.mark.parametrize("verb", ["ro", "rw", "hide", "native", "socket"])
def test_a_rule_on_any_kind_of_path_starts_or_is_refused_in_one_line(host, verb, top):
    place = host.project if top == "." else host.home / top[2:]
    (host.home / "granted").mkdir()
    host.sh("touch file; mkdir dir; mkfifo fifo; ln -s dir link; ln -s gone dangling; ln -s loop loop", cwd=place)
    os.mknod(place / "socket", stat.S_IFSOCK | 0o600)
    for path in ODD_PATHS:
        result = host.attempt("echo started", "--rw", "~/granted", f"--{verb}", f"{top}/{path}")
        if result.returncode == 125:
            assert result.stderr.startswith("wsfs: ") and result.stderr.count("\n") == 1, path
        else:
            assert (result.returncode, result.stdout) == (0, "started\n"), path


def test_hide_reads_an_ignore_files_lines(host):
    hidden = ".tool/key .env.local a/.env top.log keys/a deep/vault/a build/a ../out/a".split()
    shown = "a/.tool .env.example a/.env.example a/top.log keys/README a/keys/a".split()
    for name in hidden + shown:
        write(host.project / name, "text")
    lines = "/.tool .env* ./.env.example !.env.example /*.log /keys/** !/keys/README **/vault/** /build/ !build/a ~/out/**"
    policy = rule_file(host, "ro ~\nro a/.env.*\n" + "".join(f"hide {line}\n" for line in lines.split()))
    found = host.run(f"cd {host.project}; grep -ls text {' '.join(hidden + shown)} || :", *policy)
    assert found.split() == shown
    host.run("test -w .env.example -a ! -w a/.env.example", *policy)


def test_hiding_a_symlink_at_the_top_hides_its_target(host):
    host.sh("mkdir conf; echo key >conf/dev; ln -s conf/dev .env")
    assert host.run("ls -A conf", "--hide", ".env") == ""


@pytest.mark.parametrize("value", ["/etc/*.key", "/usr", "${KEYS}/a", "*.pem *.key"])
def test_a_hide_rule_that_cannot_hold_stops_the_start(host, value):
    refused(host.attempt("true", "--hide", value, env={"KEYS": "relative"}), value)


def test_hiding_by_suffix_leaves_installed_packages_whole(host):
    need(host.call("/usr/bin/python3", "-c", "import ensurepip").returncode == 0, "python3-venv is not installed")
    host.sh("mkdir -p node_modules/p; touch key.pem node_modules/p/.env")
    rules = ["--hide", "*.pem", "--hide", ".env"]
    host.run("/usr/bin/python3 -m venv v; touch node_modules/p/ca.pem", *rules)
    found = host.run("find . -name '*.pem' -o -name .env | sed 's,.*/,,' | sort", *rules)
    assert found == "ca.pem\ncacert.pem\n"


@pytest.mark.root(reason="only root can mount NTFS")
@pytest.mark.mounts
def test_rules_fold_case_where_the_filesystem_does(host):
    need_program("lowntfs-3g")
    setup = """
        mkdir ~/disk; truncate -s 4M ~/image; /usr/sbin/mkntfs -FQq ~/image 2>/dev/null
        lowntfs-3g -o ignore_case ~/image ~/disk; trap 'cd; umount -l ~/disk' EXIT; cd ~/disk; mkdir Work Notes; cd Work
        echo secret | tee .env Key.PEM élan ../Notes/diary >README; mkdir Docs
        "$@"
    """
    script = "grep -ls secret .ENV key.pem ÉLAN ~/disk/NOTES/Diary ~/disk/WORK/README readme; touch DOCS/a .MCP.json"
    rules = rule_file(host, "ro ~/disk\nhide ~/disk/notes/diary\nhide .env\nhide *.pem\nhide élan\nro ./docs\nro .mcp.json")
    result = host.call("unshare", "--mount", "sh", "-ec", setup, "sh", WSFS, "run", *rules, "sh", "-c", script)
    assert (result.stdout, result.stderr.count(EROFS)) == ("readme\n", 2), result
