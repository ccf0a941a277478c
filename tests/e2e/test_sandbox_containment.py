"""What the command and the server can no longer do. Every target is the test's own."""

import errno
import os
import platform
import socket
from pathlib import Path

import pytest

from harness import IS_ROOT, WSFS, checked, eventually, need_program
from sandbox_tools import Terminal, child_named, need_landlock, parse_status, python_inside, status_of

NESTING = pytest.mark.parametrize("options", [(), ("--nested",)], ids=["plain", "nested"])
CAPABILITY_SETS = ("CapInh", "CapPrm", "CapEff", "CapAmb")

# Each call has arguments that the kernel rejects, or that do nothing, so only its errno tells.
CALLS = r"""
#define _GNU_SOURCE
#include <errno.h>
#include <linux/kd.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
#define TRY(name, ...) printf("%s %d\n", name, syscall(__VA_ARGS__) < 0 ? errno : 0)
int main(void)
{
    TRY("tiocsti", SYS_ioctl, -1, TIOCSTI, 0);
    TRY("tiocsti-wide", SYS_ioctl, -1, TIOCSTI | 1UL << 32, 0);
    TRY("tioclinux", SYS_ioctl, -1, TIOCLINUX, 0);
    TRY("tiocsetd", SYS_ioctl, -1, TIOCSETD, 0);
    TRY("kdskbent", SYS_ioctl, -1, KDSKBENT, 0);
    TRY("kdskbsent", SYS_ioctl, -1, KDSKBSENT, 0);
    TRY("userfaultfd", SYS_userfaultfd, -1);
    TRY("vsock", SYS_socket, AF_VSOCK, -1, 0);
    TRY("keyctl", SYS_keyctl, -1, 0, 0, 0, 0);
    TRY("add_key", SYS_add_key, 0, 0, 0, 0, 0);
    TRY("bpf", SYS_bpf, -1, 0, 0);
    TRY("perf", SYS_perf_event_open, 0, 0, 0, 0, -1L);
    TRY("io_uring", SYS_io_uring_setup, 0, 0);
    TRY("mount", SYS_mount, 0, 0, 0, 0, 0);
    TRY("umount", SYS_umount2, 0, -1);
    TRY("setns", SYS_setns, -1, 0);
    TRY("clone", SYS_clone, CLONE_NEWUSER | CLONE_FS, 0, 0, 0, 0);
    TRY("clone3", SYS_clone3, 0, 0);
    TRY("unshare", SYS_unshare, CLONE_NEWUSER | 1);
}
"""
NAMESPACE_CALLS = {"mount", "umount", "setns", "clone", "clone3", "unshare"}


def compile_c(host, source, *flags):
    need_program("cc")
    checked(host.call("cc", "-g", *flags, "-x", "c", "-o", "probe", "-", input=source))


@NESTING
def test_no_privileges_in_the_command_or_init(host, options):
    for pid in ("self", "1"):
        status = parse_status(host.run(f"cat /proc/{pid}/status", *options))
        assert {int(status[name], 16) for name in (*CAPABILITY_SETS, "CapBnd")} == {0}
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def test_ids_are_the_callers(host):
    assert host.run("id -u; id -g") == f"{os.getuid()}\n{os.getgid()}\n"


def test_namespaces_are_new(host):
    show = "cd /proc/$$/ns; readlink user mnt pid ipc uts"
    assert not set(host.run(show).split()) & set(host.sh(show).split())


def test_only_the_standard_streams_are_inherited(host):
    assert host.sh(f"{WSFS} run -- sh -c 'ls /proc/$$/fd' 3<README 9<.").split() == ["0", "1", "2"]


@NESTING
def test_filtered_calls(host, options):
    compile_c(host, CALLS)
    outside = dict(line.split() for line in host.sh("./probe").splitlines())
    inside = dict(line.split() for line in host.run("./probe", *options).splitlines())
    expected = {name: str(errno.ENOSYS if name in ("io_uring", "clone3") else errno.EPERM) for name in outside}
    expected["vsock"] = str(errno.EAFNOSUPPORT)
    if options:
        expected.update({name: outside[name] for name in NAMESPACE_CALLS})
    assert inside == expected
    assert outside["tiocsti"] == str(errno.EBADF)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the probe is x86-64 code")
def test_foreign_abi_is_killed(host):
    compile_c(host, "#include <unistd.h>\nint main(void) { syscall(0x40000000 | 39); /* x32 getpid */ }")
    assert host.call("./probe").returncode == 0
    assert host.wsfs("run", "--", "./probe").returncode == 128 + 31


# Without a C library, so that no 32-bit one is needed. It prints each call's errno as a byte.
CALLS_32 = r"""
static int call(int number, int a, int b, int c)
{
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(c) : "memory");
    return number;
}
void _start(void)
{
    int vsock[] = {40, -1, 0};
    char seen[] = {
        -call(54, -1, 0x5412, 0),         /* ioctl TIOCSTI */
        -call(54, -1, 0x5401, 0),         /* ioctl TCGETS */
        -call(288, -1, 0, 0),             /* keyctl */
        -call(310, 0x10000001, 0, 0),     /* unshare CLONE_NEWUSER */
        -call(359, 40, -1, 0),            /* socket AF_VSOCK */
        -call(102, 1, (int)vsock, 0),     /* the same through socketcall */
        -call(359, 1, -1, 0),             /* socket AF_UNIX */
    };
    call(4, 1, (int)seen, sizeof seen);
    call(1, 0, 0, 0);
}
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the probe is i386 code")
def test_a_32_bit_program_runs_under_the_same_filter(host):
    compile_c(host, CALLS_32, "-m32", "-static", "-nostdlib", "-fno-pie", "-fno-stack-protector")
    if host.call("sh", "-c", "./probe").returncode != 0:
        pytest.skip("this kernel runs no 32-bit programs")
    inside = [errno.errorcode[ord(byte)] for byte in host.run("./probe")]
    assert inside == ["EPERM", "EBADF", "EPERM", "EPERM", "EAFNOSUPPORT", "EAFNOSUPPORT", "EINVAL"]


def test_a_refused_user_namespace_names_the_option(host):
    assert "--nested" in host.attempt("unshare -U true").stderr
    assert host.attempt("unshare -U true 2>/dev/null || :").stderr == host.attempt("false").stderr == ""
    assert checked(host.wsfs("log")).stdout.count("allow it with --nested") == 2


def test_no_typing_into_the_terminal(host):
    program = "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b'x')"
    with Terminal(host, WSFS, "run", "--", "/usr/bin/python3", "-c", program) as terminal:
        terminal.expect("Operation not permitted")


def test_strace_and_gdb_work(host):
    need_program("strace")
    need_program("gdb")
    compile_c(host, "int answer = 42; int main(void) { return 0; }")
    assert "exit_group(0)" in host.run("strace -f ./probe 2>&1")
    assert "$1 = 42" in host.run("gdb -nx -batch -ex 'break main' -ex run -ex 'print answer' ./probe")


# Root in a user namespace that calls it something else is still root to the kernel.
RENAMING = pytest.mark.parametrize(
    "caller", [(), ("unshare", "--map-user=4242", "--map-group=4343")], ids=["own-id", "renamed"]
)


@RENAMING
def test_password_hashes_cannot_be_read(host, caller):
    checked(host.call(*caller, WSFS, "run", "sh", "-c", "! test -r /etc/shadow || ! test -s /etc/shadow"))


@RENAMING
@NESTING
def test_kernel_interfaces_are_closed(host, options, caller):
    script = r"find /proc /sys -path '/proc/[0-9]*' -prune -o -type f -writable -print 2>/dev/null || :"
    # These have mode 666: a write asks to be told of a threshold, or needs a capability.
    harmless = ("/proc/pressure/", "/proc/sys/kernel/ns_last_pid")
    writable = checked(host.call(*caller, WSFS, "run", *options, "sh", "-c", script)).stdout.split()
    assert [path for path in writable if not path.startswith(harmless)] == []


def test_only_the_private_places_are_writable_mounts(host):
    mounts = [line.split() for line in host.run("cat /proc/self/mountinfo").splitlines()]
    assert all("nosuid" in mount[5] for mount in mounts)
    for mount in mounts:
        kind = mount[mount.index("-") + 1]
        if mount[5].startswith("rw") and mount[4] != str(host.home):
            assert kind in ("tmpfs", "proc", "devpts", "fuse.wsfs"), mount
        assert (kind, mount[3]) != ("fuse.wsfs", "/"), "the whole view is still mounted"
    assert host.attempt("mkdir /new").returncode != 0


def test_submounts_of_system_directories_are_read_only(host):
    inside = "test -e /usr/share/mark && ! test -w /usr/share/mark"
    script = f"mount -t tmpfs none /usr/share; touch /usr/share/mark; {WSFS} run -- sh -c '{inside}'"
    checked(host.call("unshare", "-Urm", "sh", "-ec", script))


def test_what_the_host_mounts_later_does_not_appear(host):
    inside = "touch started; until test -e mounted; do sleep 0.02; done; test ! -e /usr/share/later/mark"
    script = f"""
        mount -t tmpfs none /usr/share; mount --make-shared /usr/share; mkdir /usr/share/later
        {WSFS} run -- sh -c '{inside}' &
        until test -e started; do kill -0 $!; sleep 0.02; done
        mount -t tmpfs none /usr/share/later; touch /usr/share/later/mark mounted
        wait $!"""
    checked(host.call("unshare", "-Urm", "sh", "-ec", script))


def test_dev_is_minimal_and_works(host):
    names = "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero"
    assert host.run("ls /dev").split() == names.split()
    assert host.run("echo x >/dev/null; head -c3 /dev/zero >/dev/shm/f; wc -c </dev/shm/f") == "3\n"
    assert python_inside(host, "import os; print(os.ttyname(os.openpty()[1]))") == "/dev/pts/0\n"


@NESTING
def test_proc_shows_nothing_of_the_caller(host, options):
    script = "cat /proc/*/environ /proc/*/cmdline /proc/1/task/1/environ 2>/dev/null || :"
    shown = host.run(script, *options, "--hide", "secret-option", env={"TOKEN": "secret-value"})
    assert "wsfs-init" in shown and "HOME=" in shown
    assert "secret" not in shown
    for name in ("environ", "mem", "maps", "fd/0", "root/etc/passwd"):
        assert "Permission denied" in host.attempt(f": </proc/1/{name}", *options).stderr
    assert host.run("exec cat /proc/[0-9]*/comm", *options).split() == ["wsfs-init", "cat"]


def test_server_is_confined(host):
    sandbox = host.start()
    server = child_named(sandbox.process.pid, "view-server")
    status = status_of(server)
    assert {int(status[name], 16) for name in CAPABILITY_SETS} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")

    held = {os.readlink(f"/proc/{server}/fd/{fd}") for fd in (0, 1)}
    assert held == {"/dev/null"}
    # By number: the path of a device changes when the mount that it was opened on is detached.
    fuse = os.stat("/dev/fuse").st_rdev
    devices = [path.stat().st_rdev for path in Path(f"/proc/{sandbox.process.pid}/fd").iterdir()]
    assert fuse not in devices, "the supervisor cannot read requests"
    drain = status_of(child_named(server, "view-drain"))
    assert (drain["NoNewPrivs"], drain["Seccomp"]) == ("1", "2")
    limits = next(line for line in Path(f"/proc/{server}/limits").read_text().splitlines() if "open files" in line)
    assert limits.split()[3] == limits.split()[4]


def test_server_is_held_to_the_trees_it_started_with(host):
    """Landlock's rule is on the granted directory itself, and not on another put in its place."""
    need_landlock(host, 2)
    granted = host.tmp / "outer" / "granted"
    granted.mkdir(parents=True)
    sandbox = host.start("--ro", str(granted.parent), "--rw", str(granted))
    sandbox.sh(f"touch {granted}/first")
    granted.rename(granted.with_name("moved"))
    granted.mkdir()
    eventually(lambda: "Permission denied" in sandbox.attempt(f"touch {granted}/second").stdout)
    assert not list(granted.iterdir())


def connect_script(*addresses):
    return f"""
import socket
for address in {addresses!r}:
    print(socket.socket(socket.AF_UNIX).connect_ex(address) == 0)
"""


def listen(address):
    server = socket.socket(socket.AF_UNIX)
    server.bind(address)
    server.listen()
    return server


@NESTING
def test_abstract_sockets_of_the_host_are_out_of_reach(host, options):
    need_landlock(host, 6)
    ours, theirs = f"\0{host.tmp}/host", f"\0{host.tmp}/inside"
    own = f"import socket; s = socket.socket(socket.AF_UNIX); s.bind({theirs!r}); s.listen()\n"
    with listen(ours):
        assert checked(host.call("/usr/bin/python3", "-c", connect_script(ours))).stdout == "True\n"
        assert python_inside(host, own + connect_script(ours, theirs), "--net=host", *options) == "False\nTrue\n"


def test_only_the_granted_socket_is_reachable(host):
    paths = [str(path) for path in (host.runtime / "agent", host.runtime / "other", host.project / "s")]
    with listen(paths[0]), listen(paths[1]), listen(paths[2]):
        reached = python_inside(host, connect_script(*paths), "--socket", paths[0])
    assert reached.split() == ["True", "False", "False"]


def test_a_socket_file_in_a_plain_bind_is_reachable_only_if_granted_or_own(host):
    need_landlock(host, 9)
    host.sh("mkdir out")
    granted, other, own = map(str, (host.runtime / "s", host.project / "out/other", host.project / "out/own"))
    program = f"import socket; s = socket.socket(socket.AF_UNIX); s.bind({own!r}); s.listen()\n"
    with listen(granted), listen(other):
        reached = python_inside(host, program + connect_script(granted, other, own), "--native", "./out", "--socket", granted)
    assert reached.split() == ["True", "False", "True"]


def test_socket_in_a_home_that_is_served(host):
    path = str(host.home / "sockets" / "agent")
    host.sh("mkdir ~/sockets; touch ~/state.json")
    with listen(path):
        assert python_inside(host, connect_script(path), "--rw", "~/state.json", "--socket", path) == "True\n"


def test_net_none_leaves_a_working_loopback(host):
    with socket.create_server(("127.0.0.1", 0)) as server:
        program = f"""
import socket
print([name for _, name in socket.if_nameindex()], socket.socket().connect_ex({server.getsockname()}) == 0)
own = socket.create_server(("127.0.0.1", 0))
socket.create_connection(own.getsockname())
"""
        assert python_inside(host, program, "--net", "none") == "['lo'] False\n"
        assert python_inside(host, program, "--net", "host").endswith(" True\n")


@pytest.mark.root
def test_nested_bubblewrap(host):
    need_program("bwrap")
    script = "bwrap --unshare-all --bind / / --dev /dev {} sh -c 'echo inner >note'"
    assert host.attempt(script.format("")).returncode != 0
    # The kernel lets root write to /proc/sys in any new /proc, so root must not get one.
    fresh_proc = host.attempt(script.format("--proc /proc"), "--nested")
    assert (fresh_proc.returncode != 0) == IS_ROOT, fresh_proc.stderr
    host.run(script.format(""), "--nested")
    assert (host.project / "note").read_text() == "inner\n"


def test_nested_loosens_no_rule(host):
    host.sh("echo secret >.env; mkdir ../data; echo kept >../data/file")
    script = f"""
        for attempt in 'umount -l {host.project}' 'umount -l {host.home}' 'mount -o remount,bind,rw /usr' \\
                'mount -o remount,bind,rw /' 'cat .env' 'touch {host.home}/data/file' 'ls /proc/fs/view'; do
            if $attempt >/dev/null 2>&1; then echo "$attempt"; fi
        done
        mount -t tmpfs none /tmp && echo mounted"""
    options = ("--nested", "--hide", ".env", "--ro", "~/data")
    result = host.wsfs("run", *options, "--", "unshare", "-Urm", "sh", "-c", script)
    assert checked(result).stdout == "mounted\n"
