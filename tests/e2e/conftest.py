import os
import zlib

import pytest

from harness import GIT3, IS_ROOT, Host


@pytest.fixture
def host(request):
    latest = os.environ.get("WSFS_TEST_LATEST") and request.module.__name__.startswith("test_git")
    machine = Host(os.environ["WSFS_TEST_NEW_GIT"] if latest or GIT3 else None)
    yield machine
    machine.close()


def pytest_addoption(parser):
    parser.addoption("--every", type=int, default=1, metavar="N", help="run every Nth test, and all that differ for root")


def pytest_collection_modifyitems(config, items):
    def is_chosen(item):
        # By its name, so that a new test does not change the choice of others.
        is_drawn = zlib.crc32(item.nodeid.encode()) % config.getoption("every") == 0
        return is_drawn or item.get_closest_marker("root") or item.get_closest_marker("mounts")

    items[:] = filter(is_chosen, items)


def pytest_runtest_setup(item):
    for marker in item.iter_markers("root"):
        if "reason" in marker.kwargs and not IS_ROOT:
            pytest.skip(marker.kwargs["reason"])
