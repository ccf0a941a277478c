import collections
import itertools
import os

import pytest

from harness import GIT3, Host


@pytest.fixture
def host(request):
    latest = os.environ.get("WSFS_TEST_LATEST") and request.module.__name__.startswith("test_git")
    machine = Host(os.environ["WSFS_TEST_NEW_GIT"] if latest or GIT3 else None)
    yield machine
    machine.close()


def pytest_addoption(parser):
    parser.addoption("--every", type=int, default=1, metavar="N", help="of each test's cases, run only every Nth")


def pytest_collection_modifyitems(config, items):
    seen = collections.defaultdict(itertools.count)
    items[:] = [item for item in items if next(seen[item.function]) % config.getoption("every") == 0]
