"""Three tasks on real projects: from nothing to passing tests, and from merged to gone."""

import os

import pytest

from harness import checked, need_program
from plan_support import write
from task_support import three_tasks

pytestmark = [pytest.mark.projects, pytest.mark.timeout(900)]

JAVASCRIPT = """
    npm pack -s resolve@1.22.8 is-core-module@2.13.1; tar xf resolve-*.tgz --strip-components=1
    git init -q ../core; tar xf is-core-module-*.tgz --strip-components=1 -C ../core; rm *.tgz
    (cd ../core; git add .; git commit -qm core); git -c protocol.file.allow=always submodule -q add ../core lib/core-module
    npm pkg delete devDependencies scripts
    npm pkg set scripts.prepare=husky scripts.test='tape test/core.js test/dotdot.js test/node_path.js'
    npm install -s --no-audit --omit-lockfile-registry-resolved=false tape@5 husky@9 object-keys semver@6; npm run -s prepare
    echo 'echo $PWD >~/hook-ran' >.husky/pre-commit; echo /node_modules >.gitignore
    git add .; git commit -qm project; rm -rf ../core"""


@pytest.mark.parametrize("rules", ["", "cache ~/.npm\nsetup npm ci --offline --no-audit --silent\n"], ids=["copied", "installed"])
def test_a_javascript_project_with_husky_and_a_submodule(host, rules):
    need_program("npm")
    certificates = {key: value for key, value in os.environ.items() if key == "NODE_EXTRA_CA_CERTS"}
    host.sh(f"({JAVASCRIPT}) 2>&1", env=certificates)
    checked(host.wsfs("trust", write(host.home / "rules", f"net none\n{rules}")))
    three_tasks(host, """
        npm test -s >/tmp/out; grep -E '^# pass +[0-9]{3}' /tmp/out; node -e 'require("./lib/core-module")("fs")'
        git commit -q --allow-empty -m hook; cat ~/hook-ran""")


def test_a_python_project_with_one_setup_line(host):
    host.sh("""
        (cd; apt-get -qq download python3-simplejson; dpkg -x *.deb deb; cp -R deb/usr/lib/python3/dist-packages/simplejson project)
        rm -f simplejson/*.so; printf '.venv\\n__pycache__\\n' >.gitignore; git add .; git commit -qm project""")
    install = "pip install -q --no-index -f /usr/share/python-wheels --upgrade setuptools"
    checked(host.wsfs("trust", write(host.home / "rules", f"net none\nsetup /usr/bin/python3 -m venv .venv && .venv/bin/{install}\n")))
    three_tasks(host, ".venv/bin/python -m unittest discover -s simplejson/tests -t . 2>/tmp/out; grep -E '^Ran [0-9]{3} ' /tmp/out")
