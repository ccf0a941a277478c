"""inotify inside the view hears of the host's changes."""

import pytest

from fs_support import inside
from harness import eventually

WATCH = r"""
NAMES = {2: "modify", 4: "attrib", 8: "close_write", 0x40: "moved_from", 0x80: "moved_to",
         0x100: "create", 0x200: "delete", 0x400: "delete_self"}
notify = c(libc.inotify_init1(os.O_NONBLOCK))
seen = []

def watch(path):
    c(libc.inotify_add_watch(notify, path.encode(), sum(NAMES)))

def events():
    data = os.read(notify, 1 << 20) if select.select([notify], [], [], 0)[0] else b""
    while data:
        _, mask, _, length = struct.unpack_from("iIII", data)
        seen.append(f"{NAMES.get(mask & 0xfff)} {data[16:16 + length].rstrip(bytes(1)).decode()}".strip())
        data = data[16 + length:]
    return seen
"""


def watching(host, path, *options):
    host.sh("mkdir -p d/sub && echo one >d/f")
    box = inside(host, *options)
    box.do(WATCH + f"watch({path!r})")
    return box


def all_events(host, box):
    """Everything up to now: the host's changes are passed on in order."""
    host.sh("mkfifo d/last")
    return eventually(lambda: "create last" in (events := box("events()")) and events)[:-1]


@pytest.mark.parametrize(
    "change, expected",
    [
        ("echo two >>d/f", {"modify f", "close_write f"}),
        ("chmod 600 d/f", {"attrib f"}),
        ("echo new >d/g", {"create g", "modify g", "close_write g"}),
        ("mkdir d/dir", {"create dir"}),
        ("ln -s f d/link", {"create link"}),
        ("rm d/f", {"delete f"}),
        ("rmdir d/sub", {"delete sub"}),
        ("mv d/f d/g", {"moved_from f", "moved_to g"}),
        ("mv d/sub d/dir", {"moved_from sub", "moved_to dir"}),
        ("echo two >d/tmp; mv d/tmp d/f", {"moved_to f"}),
        ("echo two >../tmp; mv ../tmp d/f", {"moved_to f"}),
        ("mv d/f ../away", {"delete f"}),
        ("rm d/f; echo two >d/f", {"delete f", "modify f"}),
    ],
)
@pytest.mark.parametrize("cached", [False, True])
def test_a_directory_watch_hears(host, change, expected, cached):
    box = watching(host, "d")
    if cached:
        # Listed first, or the server would do that in the background, and might find a new directory early.
        box.do("os.listdir('d'); read('d/f'); os.listdir('d/sub'); os.path.exists('d/g')")
    host.sh(change)
    before = host.sh("ls -liR --full-time d/*; cat d/f d/g 2>&1 || true")
    assert expected <= set(all_events(host, box))
    host.sh("rm d/last")
    assert host.sh("ls -liR --full-time d/*; cat d/f d/g 2>&1 || true") == before


@pytest.mark.parametrize(
    "change, expected",
    [("echo two >>d/f", "modify"), ("rm d/f", "delete_self"), ("echo two >d/t; mv d/t d/f", "delete_self")],
)
def test_a_file_watch_hears(host, change, expected):
    box = watching(host, "d/f")
    host.sh(change)
    eventually(lambda: expected in box("events()"))


def test_a_change_made_inside_is_heard_once(host):
    box = watching(host, "d")
    box.do("write('d/g', 'x'); os.rename('d/g', 'd/h'); os.unlink('d/f'); os.mkdir('d/e')")
    assert all_events(host, box) == [
        "create g", "modify g", "close_write g", "moved_from g", "moved_to h", "delete f", "create e",
    ]


def test_a_rename_to_a_held_name_is_heard_once(host):
    box = watching(host, "d", "--hold", "./kept")
    box.do("os.rename('d/f', 'kept')")
    assert all_events(host, box) == ["moved_from f"]


def test_the_host_is_heard_after_a_rename_that_validation_has_held(host):
    box = watching(host, "d")
    box.do("write('d/new', '[core]\\npager = x\\n'); os.rename('d/new', '.git/config')")
    host.sh("! grep pager .git/config; touch d/new")
    eventually(lambda: box("events()").count("create new") == 2)
    host.sh("rm d/new")
    assert all_events(host, box).count("delete new") == 1


def test_a_hidden_name_is_not_heard_of(host):
    box = watching(host, "d", "--hide", "secret")
    host.sh("echo x >d/secret; rm d/secret; echo x >d/secret; mv d/secret d/public")
    events = all_events(host, box)
    assert "moved_to public" in events
    assert not [event for event in events if "secret" in event]


def test_a_mapped_file_survives_its_deletion_by_the_host(host):
    box = watching(host, "d")
    box.do("mapped = mmap.mmap(os.open('d/f', os.O_RDONLY), 0, prot=mmap.PROT_READ)")
    host.sh("rm d/f")
    assert "delete f" in all_events(host, box)
    assert box("mapped[:]") == b"one\n"
