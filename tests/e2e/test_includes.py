"""`include NAME` and `${VAR}` in rules."""

import pytest

from harness import refused
from plan_support import plan_of, write


def profile(host, name, text):
    write(host.home / ".config/wsfs/profiles" / name, text)


def test_a_profile_extends_the_built_in_one_of_its_name(host):
    write(host.home / ".codex/auth.json", "login\n")
    write(host.home / "notes", "notes\n")
    profile(host, "shared", "env A=shared\nenv B=shared\nro ~/notes\nro ~/missing\n")
    profile(host, "codex", "env A=early\ninclude codex\nINCLUDE shared\nenv B=late\n")
    assert host.run("cat ~/.codex/auth.json ~/notes; echo $A $B", "--profile", "codex") == "login\nnotes\nshared late\n"

    rules = write(host.tmp / "rules", "include shared\ninclude shared\n")
    for options in (["--policy", rules], ["--include", "shared"]):
        plan = plan_of(host, *options)
        assert (plan["environment"]["A"], plan["profile"], plan["warnings"]) == ("shared", None, [])


@pytest.mark.parametrize("text, words", [
    ("include b", ["profiles/b:1", "includes itself"]),
    ("include a", ["profiles/a:1", "includes itself"]),
    ("include absent", ["profiles/a:1", "there is none", "codex"]),
    ("include ../policy", ["profiles/a:1", "not a name"]),
    ("include wide\n" * 200, ["more than 10000 rules"]),
], ids=["circle", "self", "absent", "path", "too-many"])
def test_a_wrong_include_stops_the_start(host, text, words):
    profile(host, "a", text)
    profile(host, "b", "include a")
    profile(host, "wide", "env A\n" * 200)
    refused(host.attempt("echo started", "--profile", "a"), *words)


def test_variables_begin_paths(host):
    for name in ("data #1/file", "data #1/secret", "home/usual/file", "home/project/$x", "home/project/a${X}"):
        write(host.tmp / name, name + "\n")
    rules = write(host.tmp / "rules", """
        ${DATA}
        hide "${DATA}/secret"
        ro ${EMPTY:-~/usual}/file
        ro ${DATA:-/nowhere}/file
        hide $x
        hide a${X}
        rw ${UNSET}/etc
        socket ${EMPTY}
        rw ${RELATIVE}/x
    """)
    env = {"DATA": f"{host.tmp}/data #1", "EMPTY": "", "RELATIVE": "..", "X": "/x", "x": "/x"}
    script = f"cat ~/usual/file; ls; cd '{env['DATA']}'; touch new; ls; ! touch file 2>/dev/null"
    result = host.attempt(script, "--policy", rules, env=env)
    assert (result.returncode, result.stdout) == (0, "home/usual/file\nREADME\nfile\nnew\n"), result.stderr
    assert plan_of(host, "--policy", rules, "--ro", "${UNSET}", env=env)["warnings"] == [
        f"{rules}:8: rw ${{UNSET}}/etc: skipped: $UNSET is not set",
        f"{rules}:9: socket ${{EMPTY}}: skipped: $EMPTY is not set",
        f"{rules}:10: rw ${{RELATIVE}}/x: skipped: $RELATIVE is not an absolute path",
        "option: ro ${UNSET}: skipped: $UNSET is not set",
    ]
    assert host.attempt("false", "--policy", rules, env=env).stderr == ""


@pytest.mark.parametrize("value", ["${", "${}/a", "${A/a", "${A-b}", "${A:-b}/c", "${A:-${B}}", "${1}"])
def test_a_malformed_variable_is_an_error(host, value):
    refused(host.attempt("echo started", "--ro", value), "${NAME}")
