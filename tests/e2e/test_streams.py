"""Standard streams that are files."""

import pytest

from harness import WSFS, checked, eventually


@pytest.fixture(params=["run", "run --nested", "enter"])
def inside(request, host):
    """The start of a command line that runs the rest in a sandbox."""
    if request.param != "enter":
        return f"{WSFS} {request.param} --"
    checked(host.wsfs("create", "w"))
    host.start("-w", "w")
    return f"{WSFS} enter w --"


def test_input_is_read_only_and_keeps_its_offset(host, inside):
    script = "echo x >/proc/self/fd/0; chmod 0 /proc/self/fd/0; test -f /dev/stdin && head -1"
    output = host.sh(f"seq 3 >~/p; {{ read first; {inside} sh -c '{script}'; echo -; cat; }} <~/p")
    assert (output, host.sh("cat ~/p; test -w ~/p")) == ("2\n-\n3\n", "1\n2\n3\n")


@pytest.mark.parametrize("redirection", [">>", ">"])
def test_output_is_only_added_to_and_keeps_its_order(host, inside, redirection):
    script = "echo 1 >/dev/stdout; echo 2 >&2; truncate -s0 /dev/stderr 2>/dev/null; seq 3 50000; echo end >&2"
    host.sh(f"{{ echo before; {inside} sh -c '{script}'; echo after; }} {redirection}~/log 2>&1")
    assert (host.home / "log").read_text().split() == ["before", *map(str, range(1, 50001)), "end", "after"]


def test_output_that_cannot_be_written_is_an_error(host):
    result = host.call("sh", "-c", f"truncate -s 9M ~/log; ulimit -f 8000; {WSFS} run echo lost >>~/log")
    assert result.returncode == 125 and "File too large" in result.stderr


def test_what_enter_leaves_running_still_reaches_the_file(host):
    checked(host.wsfs("create", "w"))
    box = host.start("-w", "w")
    host.sh(f"{WSFS} enter w sh -c 'mkfifo /tmp/go; cat /tmp/go &' >>~/log 2>&1")
    box.sh("echo late >/tmp/go")
    eventually(lambda: (host.home / "log").read_text() == "late\n")
