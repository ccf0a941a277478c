"""POSIX behaviour: each case gives the stated answer natively, and must give the same inside."""

import os

import pytest

from fs_support import inside, outside, with_mounts
from harness import IS_ROOT, WSFS, need, need_program

CASES = {
    "unlinked while open": (
        "f = open('a', 'w+'); f.write('one'); f.flush(); os.unlink('a'); f.write('two'); f.flush()\n"
        "os.fchmod(f.fileno(), 0o600); os.ftruncate(f.fileno(), 5); st = os.fstat(f.fileno())",
        "st.st_nlink, st.st_size, st.st_mode & 0o777, read(f'/proc/self/fd/{f.fileno()}'), os.listdir()",
        (0, 5, 0o600, "onetw", []),
    ),
    "replaced while open": (
        "write('a', 'old'); f = open('a'); write('b', 'newer'); os.rename('b', 'a')",
        "f.read(), os.fstat(f.fileno()).st_size, read('a')",
        ("old", 3, "newer"),
    ),
    "removed directory": (
        "os.mkdir('d'); fd = os.open('d', os.O_RDONLY); os.rmdir('d')",
        "os.fstat(fd).st_nlink, os.listdir(fd)",
        (0, []),
    ),
    "hard links": (
        "write('a', 'one'); read('a'); os.link('a', 'b'); read('b'); write('b', 'two', 'a'); os.chmod('b', 0o600)\n"
        "st = os.stat('a'); os.rename('a', 'b'); time.sleep(0.1); names = sorted(os.listdir()); os.unlink('b')",
        "st.st_nlink, st.st_size, st.st_mode & 0o777, names, read('a'), os.stat('a').st_nlink",
        (2, 6, 0o600, ["a", "b"], "onetwo", 1),
    ),
    "symlinks": (
        "os.symlink('x' * 4000, 'long'); os.symlink('t', 'l'); write('l', 'through')\n"
        "os.utime('l', ns=(1, 2), follow_symlinks=False)",
        "len(os.readlink('long')), read('t'), os.lstat('l').st_mtime_ns",
        (4000, "through", 2),
    ),
    "exchange": (
        "write('a', '1'); os.mkdir('b'); write('b/c', '2'); rename2('a', 'b', 2)",
        "read('a/c'), read('b')",
        ("2", "1"),
    ),
    "no replace": ("write('a', '1'); write('b', '2')", "rename2('a', 'b', 1)", "EEXIST"),
    "mmap": (
        "write('a', '.' * 9000); f = open('a', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[4095:4097] = b'xy'\n"
        "os.pwrite(f.fileno(), b'z', 0); first = m[:1]; m.close(); f.close()",
        "first, read('a')[4094:4098]",
        (b"z", ".xy."),
    ),
    "a lock or an open leaves a mapping's changes alone": (
        "fd = os.open('a', os.O_RDWR | os.O_CREAT); os.ftruncate(fd, 8); m = mmap.mmap(fd, 8); m[:] = b'ABCDEFGH'\n"
        "fcntl.flock(fd, fcntl.LOCK_EX); m[7:] = b'I'; open('a', 'r+').close(); m.close()",
        "read('a')",
        "ABCDEFGI",
    ),
    "a descriptor stays with its file": (
        "write('a', ''); os.link('a', 'b'); fd = os.open('a', os.O_RDONLY); os.unlink('a'); write('a', '')\n"
        "os.chmod('a', 0o644); os.fchmod(fd, 0o600)",
        "[os.stat(name).st_mode & 0o777 for name in 'ab']",
        [0o644, 0o600],
    ),
    "truncated after its path has gone": (
        "os.mkdir('d'); fd = os.open('d/a', os.O_RDWR | os.O_CREAT); os.unlink('d/a'); os.rmdir('d')\n"
        "write('d', ''); time.sleep(0.05); os.ftruncate(fd, 3)",
        "os.fstat(fd).st_size",
        3,
    ),
    "an unlinked fifo": (
        "os.mkfifo('p'); fd = os.open('p', os.O_RDWR); os.unlink('p')",
        "stat.S_ISFIFO(os.fstat(fd).st_mode)",
        True,
    ),
    "a reader sees a writer": (
        "write('a', 'old'); r = os.open('a', os.O_RDONLY); os.read(r, 9); os.write(os.open('a', os.O_WRONLY), b'new')",
        "os.pread(r, 9, 0)",
        b"new",
    ),
    "a reader follows an appender": (
        "w = os.open('a', os.O_WRONLY | os.O_CREAT | os.O_APPEND); r = os.open('a', os.O_RDONLY); got = b''\n"
        "t = threading.Thread(target=lambda: [os.write(w, b'x') for _ in range(2000)]); t.start()\n"
        "while len(got) < 2000: got += os.read(r, 99)",
        "set(got)",
        {ord("x")},
    ),
    "build and execute": (
        "write('a.c', 'int main(void) { return 7; }'); one = os.system('cc a.c && ./a.out')\n"
        "write('a.c', 'int main(void) { return 8; }'); two = os.system('cc a.c && ./a.out')",
        "one >> 8, two >> 8",
        (7, 8),
    ),
    "socket": (
        "s = socket.socket(socket.AF_UNIX); s.bind('s'); s.listen(); time.sleep(0.05)\n"
        "k = socket.socket(socket.AF_UNIX); k.connect('s'); k.send(b'hi')",
        "s.accept()[0].recv(9), stat.S_ISSOCK(os.stat('s').st_mode)",
        (b"hi", True),
    ),
    "fifo": (
        "os.mkfifo('p'); r = os.open('p', os.O_RDONLY | os.O_NONBLOCK); write('p', 'hi')",
        "os.read(r, 9)",
        b"hi",
    ),
    "umask": (
        "os.umask(0o027); write('a', ''); os.mkdir('d'); os.umask(0); write('b', ''); os.mkfifo('p')",
        "[os.stat(name).st_mode & 0o777 for name in 'adbp']",
        [0o640, 0o750, 0o666, 0o666],
    ),
    "read-only from its creation": (
        "fd = os.open('a', os.O_RDWR | os.O_CREAT, 0o444); os.write(fd, b'text'); os.ftruncate(fd, 3)\n"
        "fcntl.lockf(fd, fcntl.LOCK_EX); os.close(fd)",
        "read('a'), os.access('a', os.W_OK), os.access('a', os.R_OK)",
        ("tex", False, True),
    ),
    "an unreadable file": ("write('a', 'x'); read('a'); os.chmod('a', 0)", "read('a')", "EACCES"),
    "an unreadable directory": ("os.mkdir('d'); os.listdir('d'); os.chmod('d', 0o300)", "os.listdir('d')", "EACCES"),
    "a closed directory": (
        "os.mkdir('d'); write('d/a', ''); os.stat('d/a'); os.chmod('d', 0o600); time.sleep(0.2)",
        "os.stat('d/a').st_size",
        "EACCES",
    ),
    "nanosecond times": (
        "write('a', ''); os.utime('a', ns=(1_000_000_001, 2**33 * 10**9 + 999_999_999))",
        "os.stat('a').st_atime_ns, os.stat('a').st_mtime_ns",
        (1_000_000_001, 2**33 * 10**9 + 999_999_999),
    ),
    "xattrs": (
        "write('a', ''); os.setxattr('a', 'user.one', b'1' * 900); os.setxattr('a', 'user.two', b'')\n"
        "os.setxattr('a', 'user.gone', b'3'); os.removexattr('a', 'user.gone')",
        "sorted(n for n in os.listxattr('a') if n.startswith('user')), len(os.getxattr('a', 'user.one'))",
        (["user.one", "user.two"], 900),
    ),
    "fallocate and holes": (
        "fd = os.open('a', os.O_RDWR | os.O_CREAT); os.posix_fallocate(fd, 0, 1 << 20); full = os.fstat(fd).st_blocks\n"
        "os.pwrite(fd, b'x' * 8192, 0); os.pwrite(fd, b'y', 1 << 33); size = ctypes.c_long\n"
        "c(libc.fallocate(fd, 3, size(4096), size(1 << 21)))",
        "full >= 2048, os.fstat(fd).st_blocks < 200, os.pread(fd, 2, 4095), os.lseek(fd, 0, os.SEEK_HOLE),"
        "os.lseek(fd, 4096, os.SEEK_DATA)",
        (True, True, b"x\0", 4096, 1 << 33),
    ),
    "copy_file_range": (
        "write('a', 'abcdef'); w = os.open('b', os.O_WRONLY | os.O_CREAT)",
        "os.copy_file_range(os.open('a', os.O_RDONLY), w, 99, 2), read('b')",
        (4, "cdef"),
    ),
    "fsync": (
        "f = open('a', 'w'); f.write('x'); f.flush()",
        "os.fsync(f), os.fdatasync(f), os.fsync(os.open('.', os.O_RDONLY))",
        (None, None, None),
    ),
    "deeper than PATH_MAX": (
        "top = os.open('.', os.O_RDONLY)\n"
        "for _ in range(60): os.mkdir('d' * 200); os.chdir('d' * 200)\n"
        "write('a', 'deep'); os.rename('a', 'b'); found = read('b'), os.listdir(); os.chdir(top)",
        "found, os.system('rm -r d*'), os.listdir()",
        (("deep", ["b"]), 0, []),
    ),
    "long and odd names": (
        "names = [b'n' * 255, b'\\xff\\n \\\\']; [write(name, '') for name in names]",
        "sorted(os.listdir(b'.')) == names",
        True,
    ),
    "a name that is too long": ("", "write('n' * 256, '')", "ENAMETOOLONG"),
    "removing while listing": (
        "[write(str(n), '') for n in range(3000)]",
        "len([os.unlink(entry) for entry in os.scandir()]), os.listdir()",
        (3000, []),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_behaves_as_natively(host, case):
    setup, probe, expected = CASES[case]
    for name, start in ("native", outside), ("view", inside):
        (host.project / name).mkdir()
        side = start(host, cwd=host.project / name)
        # As in the sandbox, root has no capabilities.
        side.do("c(libc.capset(struct.pack('II', 0x20080522, 0), bytes(24)))\n" + setup)
        assert side(probe) == expected, name


def test_stat_and_statfs_are_the_hosts(host):
    probe = "stat -c '%i %u %g %a %h %s %b %x %y %z' README . .git/HEAD; stat -fc '%S %b %l' ."
    assert host.run(probe) == host.sh(probe)


@pytest.mark.root
def test_a_setgid_directory_of_a_supplementary_group(host):
    groups = [4242] if IS_ROOT else sorted(set(os.getgroups()) - {os.getgid()})
    need(groups, "the user has no supplementary group")
    host.sh(f"mkdir team; echo old >team/old; chgrp -R {groups[0]} team; chmod 2770 team")
    host.run("echo more >>team/old; echo >team/new; mkdir team/sub; cp -p team/old team/copy; mv team/new team/sub")
    assert host.sh("stat -c %g team/old team/copy team/sub team/sub/new").split() == [str(groups[0])] * 4
    assert (host.project / "team/sub").stat().st_mode & 0o2000
    assert (host.project / "team/old").read_text() == "old\nmore\n"


def test_a_default_acl_overrides_the_umask(host):
    host.sh("mkdir shared; setfacl -d -m g::rwx,o::- shared")
    assert host.run("umask 077; touch shared/a; stat -c %a shared/a") == "660\n"


def test_other_filesystems_in_the_workspace(host):
    setup = "mkdir a b; mount -t tmpfs a a; mount -t tmpfs b b; echo one >a/f; echo two >b/f"
    script = "stat -c %i a b a/f b/f | sort -u | wc -l; cp a/f b/f; mv b/f moved; cat moved; ls b; stat -fc %b a"
    output = with_mounts(host, setup + "; stat -fc %b a", script).split()
    assert output[1:] == ["4", "one", output[0]]


def test_a_full_disk_is_reported(host):
    script = "! head -c 2M /dev/zero 2>&1 >small/f; ! fallocate -l 2M small/g 2>&1; rm small/f; echo room >small/h"
    output = with_mounts(host, "mkdir small; mount -t tmpfs -o size=1m small small", script)
    assert output.count("No space left on device") == 2


def test_an_exceeded_quota_is_reported(host):
    # Few kernels let a test set up quotas, so strace gives the server that answer.
    need_program("strace")
    inject = ["strace", "-fo", "/dev/null", "-e", "trace=pwritev2", "-e", "inject=pwritev2:error=EDQUOT"]
    host.env["ASAN_OPTIONS"] += ":detect_leaks=0"  # the leak check cannot run under ptrace
    result = host.call(*inject, WSFS, "run", "--", "sh", "-c", "head README >copy")
    assert result.returncode == 1 and "Disk quota exceeded" in result.stderr


def test_a_copied_index_keeps_its_mode_and_time(host):
    host.sh("git clone -q . one; chmod 664 one/.git/index; touch -d 2020-01-01 one/.git/index")
    host.run("cp -a one two; mkdir three; tar -cC one . | tar -xpC three --no-same-owner")
    for top in ("two", "three"):
        assert host.sh(f"stat -c '%a %Y' {top}/.git/index") == host.sh("stat -c '%a %Y' one/.git/index")
        assert host.sh(f"git -C {top} ls-files") == "README\n"


@pytest.mark.parametrize(
    "steps, kept",
    [
        ("os.write(fd, index); os.close(fd)", True),
        ("os.write(fd, index[:30]); os.close(os.dup(fd)); os.write(fd, index[30:]); os.close(fd)", True),
        ("os.write(fd, index); os.unlink('one/.git/index'); os.close(fd)", False),
        ("os.unlink('one/.git/index'); os.write(fd, index); os.close(fd)", False),
    ],
)
def test_a_copied_index_is_in_place_once_it_is_closed(host, steps, kept):
    host.sh("git init -q one")
    box = inside(host)
    box.do("index = open('.git/index', 'rb').read()")
    box.do(f"fd = os.open('one/.git/index', os.O_WRONLY | os.O_CREAT | os.O_EXCL); {steps}")
    assert host.sh("git -C one ls-files") == "README\n" * kept
