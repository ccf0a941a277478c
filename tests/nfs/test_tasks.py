"""Three tasks on real projects, which are downloaded out here and then unpacked on NFS."""

from pathlib import Path
from shlex import quote

import pytest

from harness import Host
from real_projects import PYTHON_SETUP, make_javascript, make_python

STAGE = Path(__file__).parents[1]


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("home", ["4.2"], indirect=True)
@pytest.mark.parametrize("make, rules", [(make_javascript, ""), (make_python, PYTHON_SETUP)], ids=["javascript", "python"])
def test_three_tasks_on_a_real_project(guest, home, client, make, rules):
    host = Host()
    test = make(host)
    host.sh(f"tar cf {STAGE}/{make.__name__}.tar -C ~ project")
    host.close()
    guest.sh(f"cd {home.on_server}; rm -r project; tar xf /stage/{make.__name__}.tar; chown -hR user:user project")

    client.seconds = 600
    client.sh(f"echo {quote(rules)} >~/rules; wsfs trust ~/rules")
    work = quote(f"{test}; echo done >$WSFS_WORKSPACE.txt; git add .; git commit -qm work")
    for branch in ("feat/login", "fix/cart", "docs"):
        client.sh(f"wsfs new {branch} -- sh -ec {work}")
    client.sh("git merge -q --no-edit docs; for name in feat/login fix/cart; do git merge -q --squash $name; git commit -qm squashed; done")
    client.sh("wsfs rm --merged")
    assert client.sh("cat docs.txt feat-login.txt fix-cart.txt; git branch; wsfs list --names") == "done\n" * 3 + "* main\n"
    assert guest.sh(f"find {home.on_server} -name '.nfs*' -o -name '*.worktrees'") == ""
