"""Three tasks on real projects: from nothing to passing tests, and from merged to gone."""

import pytest

from harness import checked
from plan_support import write
from real_projects import PYTHON_SETUP, make_javascript, make_python
from task_support import three_tasks

pytestmark = [pytest.mark.projects, pytest.mark.timeout(900)]


@pytest.mark.parametrize("make, rules", [
    (make_javascript, ""),
    (make_javascript, "cache ~/.npm\nsetup npm ci --offline --no-audit --silent"),
    (make_python, PYTHON_SETUP),
], ids=["javascript, copied", "javascript, installed", "python"])
def test_three_tasks(host, make, rules):
    test = make(host)
    checked(host.wsfs("trust", write(host.home / "rules", f"net none\n{rules}\n")))
    three_tasks(host, test)
