"""Building the root over whatever earlier runs left in the private home."""

import pytest

from harness import WSFS, checked, refused

LEFTOVERS = {
    "symlink": "ln -s {outside} ~/tools",
    "relative symlink": "ln -s ../../../../../../../../../..{outside} ~/tools",
    "file": "echo precious >~/tools",
    "fifo": "mkfifo ~/tools",
    "closed directory": "mkdir ~/tools; chmod 0 ~/tools ~",
    "swapped kinds": "mkdir -p ~/tools/settings; echo precious >~/tools/settings/x; ln -s {outside} ~/tools/bin",
}


@pytest.mark.parametrize("leftover", LEFTOVERS)
def test_leftovers_neither_mislead_nor_stop_a_start(host, leftover):
    outside = host.tmp / "outside"
    outside.mkdir()
    host.sh("mkdir -p ~/tools/bin; echo one >~/tools/bin/tool; echo two >~/tools/settings")
    host.run(LEFTOVERS[leftover].format(outside=outside))

    options = ("--ro", "~/tools/bin", "--ro", "~/tools/settings")
    assert host.run("cat ~/tools/bin/tool ~/tools/settings", *options) == "one\ntwo\n"
    assert not list(outside.iterdir())
    if "precious" in LEFTOVERS[leftover]:
        assert host.run("find ~/tools* -type f -exec cat {} +") == "precious\n"


def test_mount_points_do_not_outlast_their_grants(host):
    host.sh("cd; echo {} >settings.json; mkdir data; ln -s data link")
    host.run("touch ~/own", "--ro", "~/settings.json", "--ro", "~/link")
    assert host.run("ls ~") == "own\nproject\nwsfs-links\n"


def test_mount_points_of_a_live_run_stay(host):
    host.sh("echo kept >~/settings")
    sandbox = host.start("--ro", "~/settings")
    host.run("true")
    assert sandbox.sh("cat ~/settings") == "kept\n"
    host.run("echo own >~/settings")
    sandbox.stop()
    assert host.run("cat ~/settings") == "own\n"


def test_mount_point_is_not_removed_through_a_symlink(host):
    host.sh("mkdir ~/tools; touch ~/tools/settings")
    host.run("true")
    (store,) = host.home.glob(".local/share/wsfs/state/workspaces/*")
    (store / "mount-points").write_text("tools/settings\0")
    (store / "home/tools").symlink_to(host.home / "tools")
    host.run("true")
    assert (host.home / "tools/settings").exists()


def test_symlink_of_the_host_replaces_an_old_mount_point(host):
    host.sh("mkdir ~/data; echo old >~/data/file")
    assert host.run("cat ~/data/file", "--ro", "~/data") == "old\n"
    host.sh("mv ~/data ~/moved; ln -s moved ~/data")
    assert host.run("cat ~/data/file", "--ro", "~/data") == "old\n"


def test_native_path_is_made_and_is_a_plain_bind(host):
    kind = host.run("echo built >out/deep/file; stat -f -c %T out/deep", "--native", "./out/deep")
    assert kind == host.sh("stat -f -c %T .")
    assert (host.project / "out/deep/file").read_text() == "built\n"


def test_native_path_is_not_led_away_by_a_symlink(host):
    outside = host.tmp / "outside"
    outside.mkdir()
    host.run(f"ln -s {outside} out")
    refused(host.attempt("touch out/deep/file", "--native", "./out/deep"), "out")
    assert not list(outside.iterdir())


def test_strict_umask_does_not_spoil_the_root(host):
    assert host.sh(f"umask 077; {WSFS} run -- stat -c %a /tmp /dev/shm") == "1777\n1777\n"


def test_setup_makes_nothing_in_the_users_directories(host):
    listing = "find . -path ./.local -prune -o -path ./wsfs-links -prune -o -print | sort"
    before = host.sh(listing, cwd=host.home)
    checked(host.wsfs("run", "--", "true"))
    assert host.sh(listing, cwd=host.home) == before
