"""projects.py DIR UV: makes the real projects of the benchmark in DIR, once.

This is the only part that uses the package registries. Each project holds its package cache or its
wheels in an ignored directory, so that every side installs the same files with no network.
"""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

NPM = {
    "typescript": "5.6.3",
    "eslint": "9.14.0",
    "vite": "5.4.11",
    "react": "18.3.1",
    "react-dom": "18.3.1",
    "rxjs": "7.8.1",
    "date-fns": "4.1.0",
    "lodash-es": "4.17.21",
    "zod": "3.23.8",
}

JS_FILES = {
    ".gitignore": "/node_modules\n/dist\n/.npm\n",
    "index.html": '<div id="root"></div><script type="module" src="/src/main.js"></script>\n',
    "src/main.js": """import {createRoot} from "react-dom/client";
import {z} from "zod";
import * as rx from "rxjs";
import * as dates from "./date-fns/index.js";
import * as lodash from "./lodash-es/lodash.js";
createRoot(document.getElementById("root")).render(String([z, rx, dates, lodash].map(Object.keys)));
""",
    "eslint.config.mjs": 'export default [{rules: {"no-dupe-keys": "error", "no-unreachable": "error"}}];\n',
    "tsconfig.json": json.dumps(
        {
            "compilerOptions": {"noEmit": True, "strict": True, "target": "es2020", "moduleResolution": "node", "types": []},
            "files": ["src/rxjs/index.ts", "src/rxjs/operators/index.ts", "src/globals.d.ts"],
        }
    ),
    "src/globals.d.ts": "declare namespace NodeJS { interface Timeout {} }\n",
}

# The distribution's packages, as wheels: name to top-level modules.
DIST_PACKAGES = Path("/usr/lib/python3/dist-packages")
WHEELS = {
    "pytest": ["pytest", "_pytest", "py.py"],
    "pluggy": ["pluggy"],
    "iniconfig": ["iniconfig"],
    "packaging": ["packaging"],
    "attrs": ["attr", "attrs"],
    "pygments": ["pygments"],
    "networkx": ["networkx"],
}


def run(*argv, cwd):
    subprocess.run(argv, cwd=cwd, check=True, stdin=subprocess.DEVNULL, stdout=sys.stderr)


def write(top, files):
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)


def javascript(top):
    write(top, {**JS_FILES, "package.json": json.dumps({"name": "app", "private": True, "dependencies": NPM})})
    whole_lockfile = "--omit-lockfile-registry-resolved=false"
    run("npm", "install", "--cache", ".npm", whole_lockfile, "--no-audit", "--no-fund", "--loglevel=error", cwd=top)
    for source, name in (("rxjs/src", "rxjs"), ("date-fns", "date-fns"), ("lodash-es", "lodash-es")):
        shutil.copytree(top / "node_modules" / source, top / "src" / name, ignore=shutil.ignore_patterns("tsconfig*"))
    shutil.rmtree(top / "node_modules")


def python(top):
    unwanted = shutil.ignore_patterns("__pycache__")
    for name in ("toolz", "tlz"):
        shutil.copytree(DIST_PACKAGES / name, top / name, ignore=unwanted)
    project = f'[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = {json.dumps(list(WHEELS))}\n'
    settings = '[tool.uv]\nno-index = true\nfind-links = [".wheels"]\n'
    write(top, {"pyproject.toml": project + settings, ".gitignore": "/.*\n!/.gitignore\n__pycache__\nuv.lock\n"})
    (top / ".wheels").mkdir()
    shutil.copy(sys.argv[2], top / ".wheels/uv")
    for name, modules in WHEELS.items():
        with zipfile.ZipFile(top / f".wheels/{name}-1-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
            for module in modules:
                for path in [DIST_PACKAGES / module, *(DIST_PACKAGES / module).rglob("*")]:
                    if path.is_file() and "__pycache__" not in path.parts:
                        wheel.write(path, path.relative_to(DIST_PACKAGES))
            wheel.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
            wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{name}-1.dist-info/RECORD", "")


def c(top):
    run("git", "checkout-index", "--all", f"--prefix={top}/", cwd=Path(__file__).parents[2])


for name, make in {"js": javascript, "python": python, "c": c}.items():
    done = Path(sys.argv[1]) / name
    if not done.exists():
        draft = done.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        make(draft)
        run("chmod", "-R", "a+rX", ".", cwd=draft)
        draft.rename(done)
