"""Each package manager's choice of registry comes inside, and its login does not."""

import tomllib
from xml.etree import ElementTree

import pytest

from harness import need_program
from plan_support import write

URL = "https://mirror.invalid/r"
LOGIN_URL = "https://me:SECRET@mirror.invalid/r"

# The host's file, and the copy.
FILES = {
    ".npmrc": (
        f"\ufeffregistry={LOGIN_URL}\r\n@a:registry = {URL} # SECRET\r\n//mirror.invalid/:_authToken=SECRET\r\n;registry=SECRET",
        f"registry={URL}\n@a:registry = {URL}\n"),
    ".yarnrc": (f'registry "{URL}"\n"//m/:_authToken" SECRET\n', f'registry "{URL}"\n'),
    ".yarnrc.yml": (
        f"npmAuthToken: SECRET\nnpmScopes:\n  a:\n    npmAuthToken: SECRET\n    npmRegistryServer: {URL}\n  b:\n    npmAuthToken: SECRET\n",
        f"npmScopes:\n  a:\n    npmRegistryServer: {URL}\n"),
    ".bunfig.toml": (
        f'[install.scopes]\na = {{ token = "SECRET", url = "{URL}" }}\n[define]\nb = "https://SECRET"\n',
        f'[install.scopes]\na = {{  url = "{URL}" }}\n'),
    ".config/pip/pip.conf": (
        f"[global]\nproxy = SECRET\nindex-url = {LOGIN_URL}\nextra-index-url =\n    {URL}?token=SECRET\n",
        f"[global]\nindex-url = {URL}\nextra-index-url =\n    {URL}\n"),
    ".config/uv/uv.toml": (
        f'publish-url = "SECRET"\nextra-index-url = [\n  "{LOGIN_URL}",\n]\n[[index]]\nurl = "{LOGIN_URL}"\ndefault = true\n',
        f'extra-index-url = [\n  "{URL}",\n]\n[[index]]\nurl = "{URL}"\ndefault = true\n'),
    ".condarc": (f"channels:\n  - {URL}/t/SECRET-0123456789ab/c\nanaconda_token: SECRET\n", f"channels:\n  - {URL}/c\n"),
    ".config/go/env": (f"GOAUTH=SECRET\nGOPROXY={URL},{LOGIN_URL}|direct\n", f"GOPROXY={URL},{URL}|direct\n"),
    ".cargo/config.toml": (
        f'[env]\nindex = "SECRET"\n[source.crates-io]\nreplace-with = "m"\n[registries.m]\nindex = "sparse+{URL}"\ntoken = "SECRET"\n',
        f'[source.crates-io]\nreplace-with = "m"\n[registries.m]\nindex = "sparse+{URL}"\n'),
    ".gemrc": (f"---\n:sources:\n- {LOGIN_URL}\n:api_key: SECRET\n", f":sources:\n- {URL}\n"),
    ".bundle/config": (f'---\nBUNDLE_M__INVALID: "SECRET"\nBUNDLE_MIRROR__ALL: "{URL}"\n', f'BUNDLE_MIRROR__ALL: "{URL}"\n'),
    ".m2/settings.xml": (
        f"""<?xml version="1.0"?><settings xmlns="x"><!-- <mirrors>SECRET</mirrors> --><servers><server>SECRET</server></servers>
        <proxies>SECRET</proxies><mirrors><mirror><url>{LOGIN_URL}</url></mirror></mirrors>
        <profiles><profile><properties><a>SECRET</a></properties></profile></profiles></settings>""",
        f"""<settings xmlns="x">\n<mirrors><mirror><url>{URL}</url></mirror></mirrors>\n<profiles><profile></profile></profiles>\n</settings>\n"""),
    ".gradle/init.d/a.gradle": (f"repositories {{ maven {{ url '{URL}' }} }}", f"repositories {{ maven {{ url '{URL}' }} }}\n"),
    ".gradle/init.d/b.gradle": ("repositories { maven { credentials { password = 'SECRET' } } }", ""),
    ".nuget/NuGet/NuGet.Config": (
        f'<configuration><packageSources><add value="{URL}"/></packageSources><apikeys>SECRET</apikeys></configuration>',
        f'<configuration>\n<packageSources><add value="{URL}"/></packageSources>\n</configuration>\n'),
}


@pytest.mark.parametrize("url, inside", [
    ("https://dl.invalid/kXq7TzPmW3bnSECR/acme/simple/", "https://dl.invalid/acme/simple/"),
    ("https://m.invalid/F/auth/0f8fad5b-d9cb-469f-a165-70867728950e/api", "https://m.invalid/F/auth/api"),
    ("https://m.invalid/simple?api-key=SECRET", "https://m.invalid/simple"),
    ("https://artifacts-2024-internal.invalid/MyCompanyPackages/npm-mirror-europe-2/",) * 2,
    ("https://m.invalid/acme/0f8fad5b-d9cb-469f-a165-70867728950e/_packaging/CompanySharedNpmFeed/npm/",) * 2,
    ("https://m.invalid/api/pypi/Team1-pypi-virtual/simple",) * 2,
])
def test_a_token_in_the_path_of_a_url_stays_outside(host, url, inside):
    assert host.run("echo $PIP_INDEX_URL", "--net", "host", env={"PIP_INDEX_URL": url}) == f"{inside}\n"


def test_cargos_variables_and_keys_stay_outside(host):
    write(host.home / ".cargo/config.toml", f'env = {{ index = "SECRET" }}\n[registries]\na = {{ index = "{URL}", secret-key = "SECRET" }}\n'
          '  [env]\n  git = "SECRET"\n')
    assert tomllib.loads(host.run("cat ~/.cargo/config.toml")) == {"registries": {"a": {"index": URL}}}


def test_the_login_of_a_proxy_needs_a_grant(host):
    env = {"https_proxy": "http://me:SECRET@proxy.invalid:8080", "ALL_PROXY": "me:SECRET@proxy.invalid"}
    assert host.run("echo $https_proxy $ALL_PROXY", "--net", "host", env=env) == "http://proxy.invalid:8080 proxy.invalid\n"
    assert "SECRET" in host.run("echo $https_proxy", "--net", "host", "--env", "https_proxy", env=env)


def test_a_choice_that_the_host_drops_ends_inside_unless_a_run_has_edited_it(host):
    paths = [write(host.home / name, FILES[name][0]) for name in (".npmrc", ".yarnrc")]
    host.run("echo own >>~/.yarnrc")
    for path in paths:
        path.unlink()
    assert host.run("cd; ls -d .npmrc .yarnrc || :") == ".yarnrc\n"


def test_a_copy_has_the_choice_alone(host):
    for name, (text, _) in FILES.items():
        write(host.home / name, text)
    copies = host.run(f"cd; for f in {' '.join(FILES)}; do cat $f || :; printf '\\0'; done").split("\0")
    assert dict(zip(FILES, copies)) == {name: copy for name, (_, copy) in FILES.items()}
    for name, copy in zip(FILES, copies):
        if name.endswith(".toml"):
            tomllib.loads(copy)
        elif copy.startswith("<"):
            ElementTree.fromstring(copy)


@pytest.mark.parametrize("options", [[], ["--ro", "~"]])
def test_npm_and_pip_ask_the_mirror(host, options):
    need_program("npm")
    write(host.home / ".npmrc", FILES[".npmrc"][0])
    env = {"PIP_CONFIG_FILE": str(write(host.tmp / "pip.ini", FILES[".config/pip/pip.conf"][0]))}
    script = "npm config get registry; /usr/bin/python3 -m pip config get global.index-url; echo fund=false >>~/.npmrc"
    assert host.run(script, *options, env=env).split() == [URL, URL]
    assert "fund" not in (host.home / ".npmrc").read_text()


def test_settings_outside_the_home(host):
    names = {"XDG_CONFIG_HOME": ".config/go/env", "CARGO_HOME": ".cargo/config.toml"}
    for variable, name in names.items():
        write(host.tmp / name, FILES[name][0])
    env = {variable: str(host.tmp / name.split("/")[0]) for variable, name in names.items()}
    script = "cat $XDG_CONFIG_HOME/go/env ${CARGO_HOME:-~/.cargo}/config.toml"
    assert host.run(script, env=env) == "".join(FILES[name][1] for name in names.values())


def test_a_rule_decides_on_the_hosts_file(host):
    write(host.home / ".npmrc", f"registry={LOGIN_URL}\n")
    host.run("test ! -e ~/.npmrc", "--hide", "~/.npmrc")
    host.run("test ! -e ~/.npmrc", "--hide", "~/.npmrc", "--ro", "~")
    assert "SECRET" in host.run("cat ~/.npmrc", "--ro", "~/.npmrc")


def test_variables_come_without_their_logins(host):
    names = "GOPROXY PIP_INDEX_URL UV_DEFAULT_INDEX npm_config_registry CARGO_REGISTRIES_M_INDEX".split()
    env = dict.fromkeys(names, LOGIN_URL) | dict.fromkeys(["CARGO_REGISTRIES_M_TOKEN", "UV_INDEX_M_PASSWORD"], "SECRET")
    inside = host.run("env", env=env)
    assert "SECRET" not in inside and all(f"{name}={URL}\n" in inside for name in names)
    assert host.run("echo $GOPROXY", "--env", "GOPROXY", env=env) == LOGIN_URL + "\n"
