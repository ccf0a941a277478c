"""What installers leave in the home, laid out as they do: the programs are found, and no token is."""

import ctypes
import socket

import pytest

from harness import checked
from plan_support import plan_of, program, write

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
PNPM = ".local/share/pnpm"

# Each kit's directories on PATH, then what a run must find, must not find, and must be able to make.
KITS = {
    "bun": (".bun/bin", ".bun/install/global/node_modules/t/cli.js", ".bunfig.toml", ".bun/install/cache/p"),
    "deno": (".deno/bin", ".deno/bin/.t/deno.json", ".npmrc", ".cache/deno/npm"),
    "yarn": (".yarn/bin", ".config/yarn/global/node_modules/t/cli.js", ".config/yarn/global/.npmrc", ".cache/yarn"),
    "pnpm": (
        f"{PNPM} {PNPM}/bin",
        f"{PNPM}/global/v11/a/package.json {PNPM}/store/v11/links/@/t/1/cli.js",
        f".config/pnpm/auth.ini {PNPM}/store/v11/index.db",
        f"{PNPM}/store/v11/files/00",
    ),
    "nvm": ("", ".nvm/versions/node/v22.1.0/lib/a", ".nvm/versions/node/v22.1.0/etc/npmrc", ".npm"),
    "corepack": ("", ".cache/node/corepack/v1/pnpm/9.1.0/package.json", "", ".cache/node/corepack/v1/pnpm/10.0.0"),
    "browsers": (
        "",
        ".cache/ms-playwright/chromium_headless_shell-1200/INSTALLATION_COMPLETE .cache/puppeteer/chrome/linux-131/a",
        ".cache/ms-playwright/mcp-chromium-1a2b/Default/Cookies",
        ".cache/ms-playwright/chromium-1300 .cache/ms-playwright/__dirlock",
    ),
    "conda": (
        "miniforge3/condabin",
        "miniforge3/bin/python miniforge3/lib/a miniforge3/ssl/cacert.pem miniforge3/go/api/go1.txt",
        "miniforge3/.condarc miniforge3/etc/conda/activate.d/keys.sh",
        "miniforge3/pkgs",
    ),
    "pixi": (".pixi/bin", ".pixi/envs/t/bin/t", ".pixi/config.toml .rattler/credentials.json", ".cache/rattler"),
    "go": ("go/bin", "sdk/go1.22.0/src/io.go", "sdk/other/key .config/go/env", "go/pkg/mod"),
    "maven": (
        "maven/bin",
        "maven/boot/a.jar maven/conf/logging/a .jdks/21/conf/a .m2/toolchains.xml",
        "maven/conf/settings.xml .m2/settings.xml .sdkman/candidates/maven/3.9.9/conf/settings.xml",
        ".m2/repository",
    ),
    "ruby": (
        ".gem/ruby/3.3.0/bin",
        ".gem/ruby/3.3.0/gems/t-1/a.rb .gem/ruby/3.3.0/specifications/t-1.gemspec",
        ".gem/credentials .bundle/config .gem/ruby/3.3.0/bundler/gems/t/.git/config",
        ".bundle/cache",
    ),
    "dotnet": (
        ".dotnet .dotnet/tools",
        ".dotnet/sdk/9.0.100/dotnet.dll .dotnet/shared/App/a.dll .dotnet/tools/.store/t/a.dll",
        ".dotnet/corefx/cryptography/x509stores/my/a.pfx .nuget/NuGet/NuGet.Config",
        ".dotnet/9.0.100.dotnetFirstUseSentinel .nuget/packages",
    ),
    "jj": ("", ".config/jj/config.toml .config/jj/conf.d/a.toml", ".config/jj/repos/a/config.toml", ".config/jj/repos/b"),
}


def test_installed_programs_are_found_and_no_token_is(host):
    dirs, shown, hidden, free = (" ".join(column) for column in zip(*KITS.values()))
    names = [program(host.home / path / f"tool{number}", "").name for number, path in enumerate(dirs.split())]
    for path in shown.split() + hidden.split():
        write(host.home / path)
    script = f"""
        cd; {"; ".join(names)}
        for path in {shown}; do test -r $path -a ! -w $path || echo lacks $path; done
        for path in {hidden}; do test ! -e $path || echo shows $path; done
        mkdir -p {free}"""
    path = ":".join(str(host.home / path) for path in dirs.split())
    assert host.run(script, env={"PATH": f"{path}:{SYSTEM_PATH}"}).strip() == ""


def test_variables_move_an_installation(host):
    for path in ("c/ms-playwright/firefox-1/a", "dn/sdk/a", "conf/jj/config.toml"):
        write(host.home / path)
    env = {name: str(host.home / path) for name, path in dict(XDG_CACHE_HOME="c", DOTNET_ROOT="dn", XDG_CONFIG_HOME="conf").items()}
    host.run("ls $XDG_CACHE_HOME/ms-playwright/firefox-1/a $DOTNET_ROOT/sdk/a $XDG_CONFIG_HOME/jj/config.toml", env=env)


@pytest.mark.parametrize("link, target", [("ms-playwright/chromium-1", "papers/linux"), ("puppeteer", ".")])
def test_a_link_that_a_run_left_in_a_cache_shows_nothing(host, link, target):
    write(host.home / "papers/linux/tax")
    write(host.home / ".cache/ms-playwright/firefox-1/a")
    host.run(f"rm ~/.cache/ms-playwright/firefox-1/a; ln -s ~/{target} ~/.cache/{link}", "--rw=~/.cache")
    host.run("test ! -e ~/papers")


def test_pnpm_is_told_the_hosts_store(host):
    script = "echo $pnpm_config_store_dir ${npm_config_store_dir:-none}; mkdir -p $pnpm_config_store_dir"
    assert host.run(script) == f"{host.home}/{PNPM}/store none\n"
    write(host.project / "pnpm-lock.yaml")
    assert host.run(script, env={"PNPM_HOME": f"{host.home}/pn"}) == f"{host.home}/pn/store {host.home}/pn/store\n"


def test_rustup_is_told_not_to_install(host):
    assert host.run("echo $RUSTUP_AUTO_INSTALL", env={"RUSTUP_AUTO_INSTALL": "0"}) == "0\n"


def landlock_abi():
    return ctypes.CDLL(None).syscall(444, None, 0, 1)


def filesystems(host, paths, *options):
    return ["view" if kind.startswith("fuse") else "bind" for kind in host.run(f"cd; stat -fc %T {paths}", *options).split()]


def test_a_cache_is_a_plain_bind_unless_a_rule_reaches_into_it(host):
    write(host.project / "package.json")
    write(host.home / ".npm/kept/a")
    write(host.home / "notes")
    assert filesystems(host, ".npm .") == ["bind", "view"]
    host.run("echo cached >~/.npm/a; test ! -e ~/.npm/kept -a ! -e ~/notes")
    assert "notes" in host.wsfs("log").stdout
    assert host.run("cat ~/.npm/a; ls ~/.npm/kept", "--ro", "~/.npm/kept") == "cached\na\n"
    assert host.run("ls ~/.npm", "--hide", "~/.npm/a") == ""


def test_a_grant_can_be_added_in_a_bound_cache(host):
    write(host.project / "package.json")
    write(host.home / ".npm/kept/a")
    box = host.start()
    checked(host.wsfs("allow", "--ro", "~/.npm/kept"))
    assert box.sh("ls ~/.npm/kept") == "a\n"


def test_a_link_that_a_run_left_for_a_cache_is_not_bound(host):
    write(host.home / "papers/tax")
    host.run("ln -s ~/papers ~/.npm")
    write(host.project / "package.json")
    host.run("test -L ~/.npm -a ! -e ~/.npm/tax -a ! -e ~/papers")


@pytest.mark.parametrize("options", [[], ["--nested"]])
def test_a_toolchain_shows_no_socket_or_hidden_file(host, options):
    write(host.home / ".nvm/versions/node/v1/etc/npmrc")
    write(host.home / ".rustup/settings.toml")
    connect = f"""/usr/bin/python3 -Sc 'import socket; socket.socket(socket.AF_UNIX).connect("{host.home}/.rustup/s")'"""
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(host.home / ".rustup/s"))
        server.listen()
        assert host.attempt(connect, *options).returncode == 1
    host.run("test ! -e ~/.nvm/versions/node/v1/etc/npmrc -a ! -w ~/.rustup/settings.toml", *options)
    planned = any(mount["target"] == f"{host.home}/.rustup" for mount in plan_of(host, *options)["mounts"])
    assert planned == (not options and landlock_abi() >= 9)
    assert filesystems(host, ".rustup .nvm", *options) == ["bind" if planned else "view", "view"]
