"""Ways in which a run could change or endanger what lies outside its grants."""

import stat

import pytest

from harness import IS_ROOT


def mode(path):
    return stat.S_IMODE(path.lstat().st_mode)


def test_a_write_clears_set_uid(host):
    host.sh("touch a; chmod 4755 a")
    assert host.run("stat -c %a a; echo x >>a; stat -c %a a") == "4755\n755\n"


SET_UID = """
import os
for attempt in (lambda: os.chmod("a", 0o4755), lambda: os.fchmod(os.open("a", os.O_RDONLY), 0o4755),
                lambda: os.open("b", os.O_CREAT, 0o4755), lambda: os.mknod("c", 0o104755)):
    try:
        attempt()
    except PermissionError:
        pass
os.open("a", os.O_RDONLY, 0o4755)
"""


@pytest.mark.parametrize("options", [(), ("--native", "./out"), ("--native", "./out", "--nested")], ids=str)
def test_only_an_ordinary_user_can_leave_a_set_uid_file(host, options):
    host.sh("mkdir out; touch out/a")
    host.run("cd out; python3", *options, input=SET_UID)
    set_uid = sorted(path.name for path in (host.project / "out").iterdir() if mode(path) & stat.S_ISUID)
    assert set_uid == ([] if IS_ROOT else ["a", "b", "c"])
