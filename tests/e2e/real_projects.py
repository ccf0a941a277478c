"""Real projects for the tests of tasks. Each function downloads one into the host's repository."""

import os

from harness import need_program

JAVASCRIPT = """
    npm pack -s resolve@1.22.8 is-core-module@2.13.1; tar xf resolve-*.tgz --strip-components=1
    git init -q ../core; tar xf is-core-module-*.tgz --strip-components=1 -C ../core; rm *.tgz
    (cd ../core; git add .; git commit -qm core); git -c protocol.file.allow=always submodule -q add ../core lib/core-module
    npm pkg delete devDependencies scripts
    npm pkg set scripts.prepare=husky scripts.test='tape test/core.js test/dotdot.js test/nonstring.js test/precedence.js'
    npm install -s --no-audit --omit-lockfile-registry-resolved=false tape@5 husky@9 object-keys semver@6; npm run -s prepare
    echo 'echo $PWD >~/hook-ran' >.husky/pre-commit; echo /node_modules >.gitignore
    npm test -s; git add .; git commit -qm project; rm -rf ../core"""
JAVASCRIPT_TEST = """
    npm test -s >/tmp/out; grep -E '^# pass +[0-9]{3}' /tmp/out; node -e 'require("./lib/core-module")("fs")'
    git commit -q --allow-empty -m hook; cat ~/hook-ran"""

PYTHON = """
    (cd; apt-get -qq download python3-simplejson; dpkg -x *.deb deb; cp -R deb/usr/lib/python3/dist-packages/simplejson project)
    rm -f simplejson/*.so; printf '.venv\\n__pycache__\\n' >.gitignore; git add .; git commit -qm project"""
PYTHON_SETUP = "setup /usr/bin/python3 -m venv .venv && .venv/bin/pip install -q --no-index -f /usr/share/python-wheels -U setuptools"
PYTHON_TEST = ".venv/bin/python -m unittest discover -s simplejson/tests -t . 2>/tmp/out; grep -E '^Ran [0-9]{3} ' /tmp/out"


def make_javascript(host):
    """It has Husky's hooks and a submodule. Returns its test."""
    need_program("npm")
    certificates = {key: value for key, value in os.environ.items() if key == "NODE_EXTRA_CA_CERTS"}
    host.sh(f"({JAVASCRIPT}) 2>&1", env=certificates)
    return JAVASCRIPT_TEST


def make_python(host):
    """It needs PYTHON_SETUP. Returns its test."""
    host.sh(PYTHON)
    return PYTHON_TEST
