import os

import pytest

from harness import GIT3, Host


@pytest.fixture
def host(request):
    latest = os.environ.get("WSFS_TEST_LATEST") and request.module.__name__.startswith("test_git")
    machine = Host(os.environ["WSFS_TEST_NEW_GIT"] if latest or GIT3 else None)
    yield machine
    machine.close()
