"""The host changes a name, and the sandbox uses it before any event has arrived."""

import os
import random

import pytest

from fs_support import inside
from harness import eventually

ROUNDS = int(os.environ.get("WSFS_TEST_ROUNDS", "6")) * 1000

pytestmark = [pytest.mark.concurrent, pytest.mark.slow]


@pytest.mark.parametrize("unlink", [True, False])
def test_a_file_that_the_host_has_rewritten_reads_as_it_is(host, unlink):
    side = inside(host)
    path = host.project / "f"
    sizes = random.Random(1)
    path.touch()
    assert side("read('f')") == ""
    wrong = []
    for number in range(ROUNDS):
        text = f"{number}," * sizes.randrange(1, 30)
        if unlink:
            path.unlink()
        path.write_text(text)
        if (seen := side("read('f')")) != text:
            wrong.append(seen)
    assert wrong == []


def test_a_symlink_that_the_host_keeps_swapping_always_leads_somewhere(host):
    host.sh("echo 1 >one; echo 2 >two; ln -s one link")
    swap = "import os\nwhile True:\n for to in 'two', 'one': os.symlink(to, 'new'); os.rename('new', 'link')"
    side = inside(host)
    side.do("def attempt():\n try: return read('link')\n except OSError as error: return error.strerror")
    swapper = host.spawn("python3", "-c", swap)
    seen = side(f"sorted(set(attempt() for _ in range({ROUNDS})))")
    swapper.kill()
    swapper.wait()
    assert seen == ["1\n", "2\n"]
    host.sh("ln -sfn README link")
    eventually(lambda: side("attempt()") == "hello\n")
