"""What a command finds inside: variables, PATH, the user's tools, name service, sockets."""

import os
import socket

import pytest

from harness import checked, need, need_program
from plan_support import link_of, on_other_machine, plan_of, program, write

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


def variables(host, *options, **more):
    output = checked(host.wsfs("run", *options, "/usr/bin/env", "-0", **more)).stdout
    return dict(entry.split("=", 1) for entry in output.split("\0")[:-1])


def test_allow_list(host):
    passed = {"TERM": "xterm", "LC_TIME": "C", "GIT_AUTHOR_NAME": "A", "https_proxy": "http://p.invalid"}
    dropped = dict.fromkeys(["AWS_SECRET_ACCESS_KEY", "SSH_AUTH_SOCK", "TERMINATOR", "GIT_DIR", "TMPDIR"], "/x")
    inside = variables(host, env=passed | dropped)
    assert passed.items() <= inside.items() and not dropped.keys() & inside.keys()


def test_env_option(host):
    options = [f"--env={value}" for value in ("TOKEN", "APP_*", "UNSET", "A=1", "A=b=\udcff", "TERM=")]
    inside = variables(host, *options, env={"TOKEN": "t", "TOKEN2": "u", "APP_ID": "7", "TERM": "xterm"})
    assert [inside.get(name) for name in ("TOKEN", "TOKEN2", "APP_ID", "UNSET", "A", "TERM")] == [
        "t", None, "7", None, "b=\udcff", ""
    ]


def test_git_settings_add_to_those_given(host):
    options = ["--env=GIT_CONFIG_COUNT=1", "--env=GIT_CONFIG_KEY_0=a.b", "--env=GIT_CONFIG_VALUE_0=c"]
    assert host.run("git config a.b; git config gc.reflogExpire", *options) == "c\nnever\n"


def test_xdg_directories_elsewhere(host):
    write(host.tmp / "config/git/config", "[a]\nb = c\n")
    write(host.tmp / "config/other")
    env = {f"XDG_{name.upper()}_HOME": str(host.tmp / name) for name in ("config", "cache", "data")}
    script = """
        git config a.b; ls $XDG_CONFIG_HOME; pwd -P; stat -c %a $XDG_RUNTIME_DIR
        mkdir -p $XDG_CONFIG_HOME/app ${XDG_CACHE_HOME:-~/.cache}/app ${XDG_DATA_HOME:-~/.local/share}/app
    """
    assert host.run(script, env=env) == f"c\ngit\n{host.home}/wsfs-links/{link_of(host, env=env).name}\n700\n"


@pytest.mark.parametrize(
    "condition, holds",
    [("gitdir:~/project/", True), ("gitdir/i:PROJECT/.git", True), ("gitdir:./p*/", True), ("gitdir:~/other/", False)],
)
def test_conditional_git_identity_holds_at_the_link(host, condition, holds):
    write(host.home / ".gitconfig-work", "[user]\nemail = work@example.invalid\n")
    with open(host.home / ".gitconfig", "a") as config:
        config.write(f'[includeIf "{condition}"]\n\tpath = .gitconfig-work\n[a]\nb = c\n')
    script = f"git config user.email; git -C {host.project} config user.email; git config --global a.b"
    assert host.run(script) == host.sh(script)
    assert ("work@" in host.sh(script)) == holds
    host.sh("git config user.email local@example.invalid")
    assert host.run("git config user.email") == "local@example.invalid\n"


def test_writable_path_entries_go_last(host):
    program(host.project / ".venv/bin/ls", "shadowed")
    program(host.project / ".venv/bin/only-here", "found")
    program(host.home / "bin/tool", "tool")
    (host.home / "venv").symlink_to("project/.venv")
    writable = f"{host.project}/.venv/bin:{host.home}/venv/bin:.:/tmp/bin:{host.home}/absent/bin"
    env = {"PATH": f"{writable}:{host.home}/bin:/usr/bin:/bin"}
    assert variables(host, env=env)["PATH"] == f"{host.home}/bin:/usr/bin:/bin:{writable}:/.wsfs.d/bin"
    assert host.run("ls README; only-here; touch .venv/bin/new", env=env) == "README\nfound\n"
    assert variables(host, "--rw", "~/bin", env=env)["PATH"].startswith("/usr/bin:/bin:")


def test_the_start_says_that_a_venv_goes_last(host):
    venv = program(host.project / ".venv/bin/python3", "").parent
    env = {"PATH": f"{venv}:{SYSTEM_PATH}"}
    assert plan_of(host, env=env)["warnings"] == []
    (warning,) = plan_of(host, env={**env, "VIRTUAL_ENV": str(venv.parent)})["warnings"]
    assert f"{venv} goes last" in warning


def test_tools_outside_the_home(host):
    kit = host.tmp / "kit"
    write(kit / "bin/git", f"#!/bin/sh\ncat {kit}/share/version\n", 0o755)
    write(kit / "share/version", "the other git\n")
    write(kit / "notes")
    script = f"git; test ! -w {kit}/bin -a ! -e {kit}/notes; touch /tmp/fresh"
    assert host.run(script, env={"PATH": f"{kit}/bin:/tmp:/var:{SYSTEM_PATH}"}) == "the other git\n"


@pytest.mark.parametrize("entry", ["{project}/.venv/bin", "{link}/.venv/bin", ".venv/bin"])
def test_path_guard(host, entry):
    host.run("true")
    entry = entry.format(project=host.project, link=link_of(host))
    script = "mkdir -p .venv/bin; cd .venv/bin; for name in wsfs git sh other; do touch $name || :; done; ls; rm *"
    early, late = {"PATH": f"{entry}:{SYSTEM_PATH}"}, {"PATH": f"{SYSTEM_PATH}:{entry}"}
    before_own_tools = {"PATH": f"{SYSTEM_PATH}:{entry}:{host.home}/.local/bin"}
    assert host.run(script, env=early) == host.run(script, env=before_own_tools) == "other\n"
    assert host.run(script, env=late) == host.run(script, "--no-guard", "path", env=early) == "git\nother\nsh\nwsfs\n"


def test_tools_under_the_home(host):
    home = host.home
    tools = {
        ".cargo/bin/cargo": ".rustup/toolchains/stable/data",
        ".nvm/versions/node/v22/bin/nvm-node": ".nvm/versions/node/v22/lib/data",
        ".pyenv/shims/pyenv-python": ".pyenv/versions/3.13/data",
        ".npm-global/bin/npm-tool": ".npm-global/lib/node_modules/data",
        ".local/bin/pip-tool": ".local/lib/python3/data",
        ".local/share/uv/tools/t/bin/uv-tool": ".local/share/uv/python/3.13/data",
        "apps/editor/bin/editor-tool": "apps/editor/share/data",
        "src/scripts/lone-tool": "src/scripts/lone-tool",
    }
    names = [os.path.basename(tool) for tool in tools]
    for tool, data in tools.items():
        write(home / data)
        write(home / tool, f"#!/bin/sh\ntest -e ~/{data} && basename $0\n", 0o755)
    for tool in list(tools)[5:]:
        (home / ".local/bin" / os.path.basename(tool)).symlink_to(f"../../{tool}")
    write(home / ".local/share/uv/tools/t/pyvenv.cfg")
    private = [".cargo/credentials.toml", ".local/share/notes", "apps/editor/.env", "src/scripts/.env"]
    for name in private:
        write(home / name)
    path = ":".join(str((home / tool).parent) for tool in list(tools)[:5])
    script = f"""
        {"; ".join(names)}; cd
        for name in {" ".join(tools)}; do if (echo >>$name) 2>/dev/null; then echo wrote $name; fi; done
        for name in {" ".join(private)}; do if test -e $name; then echo saw $name; fi; done
        mkdir -p .cargo/registry .cache/uv .npm .local/share/app .local/share/uv/tools/new .local/share/uv/python/new
    """
    assert host.run(script, env={"PATH": f"{path}:{SYSTEM_PATH}"}).split() == names


@pytest.mark.parametrize("found_by", ["PATH", "link", "variable"])
@pytest.mark.parametrize(
    "variable, mark, needed",
    [("JAVA_HOME", "legal/java.base/LICENSE", "conf/net.properties"), ("GOROOT", "api/go1.txt", "src/io.go")],
)
def test_toolkit_under_the_home_is_whole(host, variable, mark, needed, found_by):
    kit = host.home / "sdk/kit"
    write(kit / mark)
    write(kit / needed, "there\n")
    program(kit / "bin/tool", "")
    host.sh(f"mkdir ~/bin; ln -s {kit}/bin/tool ~/bin")
    env = {
        "PATH": {"PATH": f"{kit}/bin:{SYSTEM_PATH}"},
        "link": {"PATH": f"{host.home}/bin:{SYSTEM_PATH}"},
        "variable": {variable: str(kit)},
    }[found_by]
    assert host.run(f"test ! -w {kit}; cat {kit}/{needed}", env=env) == "there\n"


@pytest.mark.parametrize("options", [[], ["--rw", "~/.gitconfig"]], ids=["bound home", "served home"])
def test_variable_of_a_tool_is_passed_only_if_the_tool_is_there(host, options):
    write(host.home / "other/notes")
    program(host.home / "conda/bin/tool", "")
    env = {"JAVA_HOME": f"{host.home}/other", "CONDA_PREFIX": f"{host.home}/conda", "GOROOT": "/usr"}
    inside = variables(host, *options, env={**env, "PATH": f"{host.home}/conda/bin:{SYSTEM_PATH}"})
    assert env.keys() & inside.keys() == {"CONDA_PREFIX", "GOROOT"}


def test_symlinks_on_path_lead_only_to_programs(host):
    write(host.home / "papers/tax")
    (host.home / ".local/bin").mkdir(parents=True)
    (host.home / ".local/bin/file").symlink_to(host.home / "papers/tax")
    (host.home / ".local/bin/dir").symlink_to(host.home / "papers")
    (host.home / ".local/lib").symlink_to(host.home / "papers")
    (host.home / ".local/bin/own").symlink_to(program(host.project / "bin/own", "own"))
    (host.home / "venv").mkdir()
    (host.home / "venv/bin").symlink_to(host.home / "papers")
    env = {"PATH": f"{host.home}:{host.home}/.local/bin:{host.home}/venv/bin:{SYSTEM_PATH}"}
    assert host.run("own; echo >>bin/own; ls ~", env=env) == "own\nproject\nwsfs-links\n"


@pytest.mark.parametrize(
    "grant, planting",
    [
        ("--rw=~/tools", "ln -s ~/shop/bin ~/tools/bin"),
        ("--rw=~/bin", "ln -s ~/shop/bin/rails ~/bin/rails"),
        ("--native=../cache", "ln -s ~/shop/bin/rails ~/cache/tool"),
        ("--rw=~/go/pkg", "mkdir ~/go/pkg/tool"),
    ],
)
def test_run_cannot_have_the_next_one_find_more_tools(host, grant, planting):
    program(host.home / "shop/bin/rails", "")
    host.sh("mkdir -p tools bin cache shop/lib go/bin go/pkg go/src; ln -s ../cache/tool bin", cwd=host.home)
    env = {"PATH": f"{SYSTEM_PATH}:{host.home}/go/bin:{host.home}/bin:{host.home}/tools/bin"}
    host.run(planting, grant, env=env)
    host.run("test ! -e ~/shop; test ! -e ~/go/src", grant, env=env)


@pytest.mark.parametrize("secret", [".ssh/id", ".netrc"])
def test_symlink_on_path_shows_no_credential_store(host, secret):
    write(host.home / secret, "key", 0o700)
    host.sh(f"mkdir -p ~/.local/bin; ln -s ~/{secret} ~/.local/bin/tool")
    env = {"PATH": f"{host.home}/.local/bin:{SYSTEM_PATH}"}
    for options in ((), ("--ro", "~")):
        host.run(f"test -L ~/.local/bin/tool; test ! -e ~/{secret}", *options, env=env)
    assert host.run(f"cat ~/{secret}", "--ro", f"~/{secret.split('/')[0]}", env=env) == "key"


def test_symlinked_and_dangling_dotfiles(host):
    host.sh("mkdir dotfiles; mv .gitconfig dotfiles/git; ln -s dotfiles/git .gitconfig", cwd=host.home)
    host.sh("ln -s nowhere .inputrc; ln -s .nvm .nvm; ln -s /no/where .config; touch dotfiles/other", cwd=host.home)
    assert host.run("git config user.name; ls ~/dotfiles") == "Test\ngit\n"
    host.sh("rm .gitconfig; mv dotfiles/git .gitconfig", cwd=host.home)
    assert host.run("git config user.name") == "Test\n"


def test_names_and_certificates(host):
    script = "id -un; id -gn; getent hosts localhost; cat /etc/resolv.conf; ls /etc/ssl/certs/"
    assert host.run(script) == host.sh(script)
    bundle = write(host.home / "company/ca.pem", "certificate\n")
    assert host.run("cat $SSL_CERT_FILE", env={"SSL_CERT_FILE": str(bundle)}) == "certificate\n"


def copy_of_etc(host):
    """A small /etc for on_other_machine(), and the script that puts it in place."""
    etc = host.tmp / "etc"
    host.sh(f"mkdir {etc}; cd /etc; cp passwd group ld.so.cache {etc}")
    return etc, f"mount --bind {etc} /etc"


@pytest.mark.mounts
def test_resolv_conf_linked_into_run(host):
    etc, setup = copy_of_etc(host)
    (etc / "resolv.conf").symlink_to("../run/resolve/current")
    setup += "; mount -t tmpfs run /run; mkdir /run/resolve; cd /run/resolve; touch other"
    setup += "; echo nameserver 127.0.0.53 >stub; ln -s stub current; cd $OLDPWD"
    result = on_other_machine(host, setup, "run", "sh", "-c", "cat /etc/resolv.conf; ls /run/resolve")
    assert checked(result).stdout == "nameserver 127.0.0.53\ncurrent\nstub\n"


DIRECTORY_SERVICE = """
#include <grp.h>
#include <nss.h>
#include <pwd.h>
enum nss_status _nss_remote_getpwuid_r(uid_t id, struct passwd *user) {
    *user = (struct passwd){"far", "*", id, 4343, "Far Away", "/home/far", "/bin/sh"};
    return NSS_STATUS_SUCCESS;
}
enum nss_status _nss_remote_getgrgid_r(gid_t id, struct group *group) {
    static char *none[1];
    *group = (struct group){"staff-far", "*", id, none};
    return NSS_STATUS_SUCCESS;
}
"""


@pytest.mark.mounts
def test_user_from_a_directory_service(host):
    need_program("cc")
    etc, setup = copy_of_etc(host)
    write(etc / "nsswitch.conf", "passwd: files remote\ngroup: files remote\n")
    host.sh(f"cc -shared -fPIC -xc -o {host.tmp}/libnss_remote.so.2 -", input=DIRECTORY_SERVICE)
    env = {"LD_LIBRARY_PATH": f"{host.tmp}:{host.env.get('LD_LIBRARY_PATH', '')}"}
    result = on_other_machine(host, setup, "run", "sh", "-c", "id -gn; getent passwd $(id -un)", env=env)
    assert checked(result).stdout == f"staff-far\nfar:x:4242:4343:Far Away:{host.home}:/bin/sh\n"


@pytest.mark.mounts
def test_ssh_accepts_included_files_of_another_owner(host):
    need_program("ssh")
    need(os.path.isdir("/etc/ssh/ssh_config.d"), "ssh has no ssh_config.d")
    # A file of the real root's that is valid for ssh because it holds nothing but comments.
    comments = next(p for p in ("/etc/pam.conf", "/etc/security/limits.conf") if os.path.exists(p))
    setup = f"mount -t tmpfs ssh /etc/ssh/ssh_config.d; ln -s {comments} /etc/ssh/ssh_config.d/root.conf"
    setup += "; echo Port 2222 >/etc/ssh/ssh_config.d/site.conf"
    result = on_other_machine(host, setup, "run", "ssh", "-G", "example.invalid")
    assert "port 2222\n" in checked(result).stdout


@pytest.mark.mounts
def test_home_store_and_workspace_in_a_system_directory(host):
    setup = """
        mount -t tmpfs opt /opt; mkdir -p /opt/home /opt/src/app /opt/store
        touch /opt/home/diary /opt/secret /opt/shared; export HOME=/opt/home WSFS_HOME=/opt/store; cd /opt/src/app
    """
    script = "touch made /opt/src/app/too ~/note; test ! -w /opt/src; ls . ~ /opt/store; echo /opt/s[eh]*"
    seen = ".:\nmade\ntoo\n\n/opt/home:\nnote\n\n/opt/store:\nlinks\n{}/opt/shared\n"
    for options, secret in ([], "/opt/secret "), (["--hide", "/opt/secret"], ""):
        result = on_other_machine(host, setup, "run", *options, "sh", "-ec", script)
        assert checked(result).stdout == seen.format(secret)


@pytest.mark.parametrize("where", ["agent.sock", "home/agent.sock", "home/project/agent.sock"])
def test_socket(host, where):
    path = host.tmp / where
    connect = f"""/usr/bin/python3 -c 'import socket; s = socket.socket(socket.AF_UNIX); s.connect("{path}"); s.send(b"hi")'"""
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        server.listen()
        assert host.attempt(connect, "--ro", "~").returncode == 1
        for options in ([], ["--ro", "~"]):
            host.run(connect, "--socket", path, *options)
            with server.accept()[0] as connection:
                assert connection.recv(9) == b"hi"


def test_a_family_of_variables_leaves_what_wsfs_sets(host):
    env = {"PATH": f"{host.project}/bin:/usr/bin:/bin", "PORT": "80"}
    assert host.run("echo $PORT $PATH", "--env", "P*", env=env) == "80 " + host.run("echo $PATH", env=env)
