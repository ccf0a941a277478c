"""Locks, appends and SQLite across the host and sandboxes."""

import select

import pytest

from fs_support import inside, outside
from harness import eventually

pytestmark = pytest.mark.concurrent

LOCK = {"flock": "fcntl.flock(fd, {})", "posix": "fcntl.lockf(fd, {})"}
OPEN = "fd = os.open('README', os.O_RDWR)"
TRY, WAIT, SHARE = "fcntl.LOCK_EX | fcntl.LOCK_NB", "fcntl.LOCK_EX", "fcntl.LOCK_SH | fcntl.LOCK_NB"
both_kinds = pytest.mark.parametrize("lock", [LOCK[kind].format for kind in LOCK], ids=LOCK)


def opened(side):
    side.do(OPEN)
    return side


def has_answered(side):
    return bool(select.select([side.process.stdout], [], [], 0.2)[0])


@both_kinds
@pytest.mark.parametrize("first, second", [(inside, outside), (outside, inside), (inside, inside)])
def test_locks_exclude_and_a_wait_ends_with_the_close(host, lock, first, second):
    holder, other = opened(first(host)), opened(second(host))
    assert holder(lock(SHARE)) is None and other(lock(SHARE)) is None
    assert other(lock("fcntl.LOCK_UN")) is None
    assert holder(lock(TRY)) is None
    assert other(lock(TRY)) == other(lock(SHARE)) == "EAGAIN"
    other.send(lock(WAIT))
    assert not has_answered(other)
    holder.do("os.close(fd)")
    assert other.answer() is None


@both_kinds
def test_processes_in_one_sandbox_exclude_each_other(host, lock):
    box = opened(inside(host))
    box.do(
        "def child_gets_it():\n"
        " if os.fork() == 0:\n"
        f"  try: {OPEN}; {lock(TRY)}; os._exit(0)\n"
        "  finally: os._exit(1)\n"
        " return os.wait()[1] == 0"
    )
    assert box("child_gets_it()")
    box.do(lock(TRY))
    assert not box("child_gets_it()")
    assert box("os.close(fd) or child_gets_it()")


def test_posix_locks_have_ranges_and_end_with_any_close(host):
    box, other = opened(inside(host)), opened(outside(host))
    box.do("fcntl.lockf(fd, fcntl.LOCK_EX, 10, 0)")
    assert other(f"fcntl.lockf(fd, {TRY}, 1, 10)") is None
    assert other(f"fcntl.lockf(fd, {TRY}, 1, 9)") == "EAGAIN"
    ask = "struct.unpack('hhqqi4x', fcntl.fcntl(fd, fcntl.F_GETLK, struct.pack('hhqqi4x', fcntl.F_WRLCK, 0, 0, 0, 0)))"
    assert box(ask)[:4] == (1, 0, 10, 1)
    box.do("open('README').close()")
    assert other(f"fcntl.lockf(fd, {TRY}, 1, 9)") is None


@both_kinds
def test_a_lock_on_a_read_only_descriptor_ends_with_its_process(host, lock):
    box, other = inside(host), opened(outside(host))
    box.do(f"fd = os.open('README', os.O_RDONLY); {lock(SHARE)}")
    assert other(lock(TRY)) == "EAGAIN"
    box.do("os.close(fd)")
    eventually(lambda: other(lock(TRY)) is None)


@both_kinds
def test_blocked_waits_starve_nothing_and_can_be_interrupted(host, lock):
    holder, box = opened(outside(host)), inside(host)
    holder.do(lock(TRY))
    box.do(
        "children = []\n"
        "for _ in range(150):\n"
        " children.append(os.fork())\n"
        f" if not children[-1]: {OPEN}; {lock(WAIT)}; os._exit(0)"
    )
    waiting = "sum(open(f'/proc/{pid}/stat').read().split()[2] != 'R' for pid in children)"
    eventually(lambda: box(waiting) == 150)
    assert box("write('new', 'x') or read('new')") == "x"
    box.do("for pid in children: os.kill(pid, signal.SIGTERM)")
    assert box("{os.waitpid(pid, 0)[1] for pid in children}") == {15}
    box.do(f"{OPEN}; signal.signal(signal.SIGALRM, lambda *_: 1 / 0); signal.setitimer(signal.ITIMER_REAL, 0.1)")
    assert box(lock(WAIT)).startswith("ZeroDivisionError")
    holder.do("os.close(fd)")
    assert box(lock(WAIT)) is None


def on_all(sides, code):
    for side in sides:
        side.send(code)
    return [side.answer() for side in sides]


@both_kinds
def test_a_counter_under_a_lock_loses_no_increment(host, lock):
    (host.project / "README").write_text("00000")
    sides = [opened(side(host)) for side in (outside, inside, inside)]
    count = "os.pwrite(fd, b'%05d' % (int(os.pread(fd, 5, 0)) + 1), 0)"
    assert on_all(sides, f"for _ in range(300): {lock(WAIT)}; {count}; {lock('fcntl.LOCK_UN')}") == [None] * 3
    assert (host.project / "README").read_text() == "00900"


@pytest.mark.parametrize("mode", ["O_WRONLY", "O_RDWR"])
def test_appends_from_both_sides_lose_no_line(host, mode):
    sides = [side(host) for side in (outside, inside, inside)]
    for number, side in enumerate(sides):
        side.do(f"me = {number}; fd = os.open('log', os.{mode} | os.O_APPEND | os.O_CREAT)")
    code = "for n in range(1500): os.write(fd, f'{me} {n} {n * 7:0100}\\n'.encode()); time.sleep(0)"
    assert on_all(sides, code) == [None] * 3
    expected = [f"{me} {n} {n * 7:0100}" for me in range(3) for n in range(1500)]
    assert sorted((host.project / "log").read_text().splitlines()) == sorted(expected)


INSERT = """
def insert(count, keep_open):
    done, db = 0, None
    while done < count:
        try:
            db = db or sqlite3.connect("db", timeout=0.02, isolation_level=None)
            db.execute("pragma synchronous = off")
            db.execute("insert into t values (?)", (os.urandom(200),))
            done += 1
        except sqlite3.OperationalError as error:
            assert "database is locked" in str(error), error
        if not keep_open:
            db = db.close()
        time.sleep(0.001)
    db and db.close()
    return done
"""


def make_database(host, mode):
    host.sh(f"sqlite3 db 'pragma journal_mode = {mode}; create table t (x)'")


@pytest.mark.parametrize("mode", ["delete", "truncate", "wal"])
@pytest.mark.parametrize("keep_open", [False, True])
def test_sqlite_written_from_both_sides_loses_no_row(host, mode, keep_open):
    make_database(host, mode)
    sides = [side(host) for side in (outside, inside, inside)]
    assert on_all(sides, INSERT) == [None] * 3
    assert on_all(sides, f"insert(60, {keep_open})") == [60] * 3
    assert host.sh("sqlite3 db 'pragma integrity_check; select count(*) from t'") == "ok\n180\n"


@pytest.mark.parametrize("first, second", [(inside, outside), (outside, inside)])
def test_a_wal_database_belongs_to_one_side_at_a_time(host, first, second):
    make_database(host, "wal")
    holder, other = first(host), second(host)
    holder.do("db = sqlite3.connect('db'); db.execute('insert into t values (1)'); db.commit()")
    query = "sqlite3.connect('db', timeout=0).execute('select * from t').fetchall()"
    assert other(query) == "OperationalError: database is locked"
    holder.do("db.close()")
    eventually(lambda: other(query) == [(1,)])


def test_wal_is_shared_between_processes_inside(host):
    box = inside(host)
    box.do(INSERT)
    box.do(
        "db = sqlite3.connect('db'); db.execute('pragma journal_mode = wal'); db.execute('create table t (x)')\n"
        "db.close()\n"
        "for _ in range(3):\n"
        " if os.fork() == 0: os._exit(insert(80, True))\n"
        "db = sqlite3.connect('db'); db.execute('select count(*) from t').fetchall()"
    )
    assert box("[os.wait()[1] >> 8 for _ in range(3)]") == [80] * 3
    assert box("db.execute('select count(*) from t').fetchall()") == [(240,)]
    box.do("db.close()")
    eventually(lambda: host.call("sqlite3", "db", "pragma integrity_check; select count(*) from t").stdout == "ok\n240\n")


def test_a_read_lock_leaves_a_program_startable(host):
    host.sh("cp /bin/true program")
    inside(host).do("fd = os.open('program', os.O_RDONLY); fcntl.lockf(fd, fcntl.LOCK_SH)")
    assert host.call("./program").returncode == 0


@pytest.mark.parametrize("flags", ["os.O_RDWR | os.O_CREAT | os.O_EXCL", "os.O_WRONLY | os.O_TRUNC"])
def test_a_lock_ends_with_the_close_although_a_child_has_the_descriptor(host, flags):
    (host.project / "locker.py").write_text(f"""if True:
        import fcntl, os
        os.mkdir('d')
        if not ({flags}) & os.O_CREAT:
            open('d/lock', 'w').close()
        fd = os.open('d/lock', {flags})
        fcntl.lockf(fd, fcntl.LOCK_EX)
        closed, closing = os.pipe()
        if os.fork():
            os.close(fd)
            os.write(closing, b'x')
            os.wait()
        else:
            os.read(closed, 1)
            fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            print('locked')""")
    assert host.run("python3 locker.py") == "locked\n"
