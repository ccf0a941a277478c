"""Real toolchains install, build and test inside with no options, and so do real projects."""

import json
import os
import re
import zipfile

import pytest

from harness import need_program
from plan_support import write


def test_c(host):
    need_program("make")
    write(host.project / "sum.c", "int sum(int a, int b) { return a + b; }\n")
    write(host.project / "main.c", "int sum(int, int);\nint main(void) { return sum(2, 2) != 4; }\n")
    write(
        host.project / "Makefile",
        "main: main.o libsum.a\nlibsum.a: sum.o\n\tar rcs $@ $^\n"
        "install: main\n\tinstall -D main $(HOME)/.local/bin/main\n",
    )
    host.run("make -j2 install; ~/.local/bin/main; make -q main")
    host.sh("./main; make -q main")


@pytest.mark.slow
def test_python(host):
    info = "adder-1.0.dist-info"
    with zipfile.ZipFile(host.project / "adder-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("adder.py", "def add(a, b): return a + b\ndef main(): print(add(2, 3))\n")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: adder\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/entry_points.txt", "[console_scripts]\nadder = adder:main\n")
        wheel.writestr(f"{info}/RECORD", "")
    write(
        host.project / "app/test_app.py",
        "import adder, unittest\nclass T(unittest.TestCase):\n"
        "    def test(self): self.assertEqual(adder.add(1, 1), 2)\n",
    )
    script = """
        /usr/bin/python3 -m venv .venv; . .venv/bin/activate; pip install -q --no-index -f . adder
        python -m unittest discover -s app; python -m zipapp app -m unittest:main; adder
    """
    assert host.run(script) == "5\n"
    assert host.sh(".venv/bin/adder; test -s app.pyz") == "5\n"


@pytest.mark.slow
def test_node(host):
    need_program("npm")
    library = {"name": "adder", "version": "1.0.0", "bin": {"adder": "index.js"}}
    write(host.tmp / "package/package.json", json.dumps(library))
    write(host.tmp / "package/index.js", "#!/usr/bin/env node\nconsole.log('module.exports = 5')\n", 0o755)
    host.sh(f"tar czf adder.tgz -C {host.tmp} package")
    scripts = {"pretest": "adder >built.js", "test": "node -p \"require('./built')\""}
    write(host.project / "package.json", json.dumps({"dependencies": {"adder": "file:adder.tgz"}, "scripts": scripts}))
    script = """
        export npm_config_offline=true npm_config_update_notifier=false
        npm install -s --no-audit; npm test -s
    """
    assert host.run(script) == "5\n"
    assert not (host.home / ".npm").exists()


DEBIAN_SOURCE = """
    apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Component: main' | sed q >~/sources.list
    mkdir -p ~/lists/partial
    apt="apt-get -qq -o Dir::Etc::SourceList=$HOME/sources.list -o Dir::Etc::SourceParts=/dev/null"
    apt="$apt -o Dir::State::Lists=$HOME/lists -o Dir::Cache=$HOME/cache"
    $apt update; cd; $apt source --download-only {}; tar xf *.orig.tar.* --strip-components=1 -C project"""

# How to fetch each, how to run its own tests, and the line that a pass prints.
PROJECTS = {
    "node-resolve": (
        """npm pack -s resolve@1.22.8; tar xf resolve-*.tgz --strip-components=1
        npm pkg delete devDependencies; npm install -s --no-audit --ignore-scripts tape@5 array.prototype.map \\
            copy-dir@1 mkdirp@0.5 mv@2 object-keys rimraf@2 semver@6 tap@0.4.13 tmp@0.0.31""",
        "for file in test/*.js; do node $file; done",
        r"^ok ",
    ),
    "perl-path-tiny": (DEBIAN_SOURCE.format("libpath-tiny-perl"), "prove -lv t", r"^ *ok \d+(?! # skip)\b"),
    "python-simplejson": (
        "cd; apt-get -qq download python3-simplejson; dpkg -x *.deb deb; cp -R deb/usr/lib/python3/dist-packages/* project",
        "python3 -m unittest discover -v -s simplejson/tests -t .",
        r" ok$",
    ),
}


@pytest.mark.projects
@pytest.mark.parametrize("name", PROJECTS)
def test_a_real_project_passes_as_many_of_its_own_tests(host, name):
    fetch, suite, passed = PROJECTS[name]
    certificates = {key: value for key, value in os.environ.items() if key == "NODE_EXTRA_CA_CERTS"}
    host.sh(f"({fetch}) 2>&1", env=certificates)
    inside, outside = (len(re.findall(passed, run(f"{suite} 2>&1 || true"), re.M)) for run in (host.run, host.sh))
    print(f"{name}: {inside} inside, {outside} outside")
    assert inside == outside > 100
