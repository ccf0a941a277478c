"""Whole tasks on real projects, each in one sandbox, as an agent would do them."""

import functools
import time

from bench import MIB, WSFS, row

# An agent takes a while to start, and then waits on its model.
PAUSE = 2
RESTORE = "git reset -q --hard first; git clean -qfd; rm -rf {}; sleep 0.1; git update-index -q --refresh; sync"
COMMIT = "echo >>{}; git add -A; git commit -qm edit; git status --porcelain"
SEARCH = "for word in function import return export TODO; do rg -c $word src | wc -l; done"

JAVASCRIPT = [
    ("first `git status`", "git status --porcelain", "2.0"),
    ("`npm ci --offline`", "npm ci --offline --no-audit --no-fund --silent", "1.35"),
    ("five `rg -c` over the sources", SEARCH, "3.0"),
    ("`tsc`", "node_modules/.bin/tsc", "1.05"),
    ("`vite build`", "node_modules/.bin/vite build --logLevel error", "1.1"),
    ("add, commit, status", COMMIT.format("src/main.js"), "1.5"),
    ("two `git switch` across 650 files", "git switch -q other; git switch -q main", "2.0"),
    ("`rm -rf node_modules dist`", "rm -rf node_modules dist", "2.0"),
]

# Natively uv makes hard links from its cache. On any FUSE mount it has to copy.
PYTHON = [
    ("first `git status`", "git status --porcelain", ""),
    ("`uv sync`", ".wheels/uv sync -q --offline --python /usr/bin/python3", ""),
    ("pytest", ".venv/bin/python -m pytest -q toolz -k 'not inspect and not version' | grep -o '[0-9]* passed'", ""),
    ("add, commit, status", COMMIT.format("toolz/utils.py"), ""),
    ("`rm -rf .venv`", "rm -rf .venv", ""),
]

BUILD = "ninja -C build --quiet policy/libpolicy.a"
C = [
    ("first `git status`", "git status --porcelain", ""),
    ("`meson setup`", "CC=cc meson setup build -Dtests=false -Doptimization=0 >/dev/null", ""),
    ("compile a library", BUILD, ""),
    ("edit and compile again", f"echo >>policy/decide.c; {BUILD}", ""),
    ("add, commit, status", COMMIT.format("policy/decide.c"), ""),
]


def touch_memory():
    """A virtual machine pays dearly for the first use of a page, which would fall to one side."""
    return len(b"x" * 1024 * MIB)


def compare_task(bench, title, tree, steps, leftovers, goal="", fill_cache="true"):
    """Each side has its package cache in its home, where `fill_cache` puts it."""
    outputs = {}

    def measure(side):
        seconds = []
        with bench.session(side, tree) as session:
            touch_memory()
            time.sleep(PAUSE)
            for step, script, _ in steps:
                start = time.perf_counter()
                output = session.sh(script)
                seconds.append(time.perf_counter() - start)
                if outputs.setdefault(step, output) != output:
                    raise SystemExit(f"bench: {step}: {side} printed something else:\n{output}")
        bench.sh(RESTORE.format(leftovers), tree)
        return [*seconds, sum(seconds)]

    sides = [side for side in bench.options.sides if side != "wsfs-native"]
    for side in {"native", "wsfs"}:
        with bench.session(side, tree) as session:
            session.sh(fill_cache)
        bench.sh(RESTORE.format(leftovers), tree)
    measure("native")
    samples = bench.interleave({side: functools.partial(measure, side) for side in sides})
    for number, (step, _, step_goal) in enumerate([*steps, ("the whole task", "", goal)]):
        bench.report_times(title, step, {side: [times[number] for times in samples[side]] for side in sides}, step_goal)


@row("task-js")
def javascript(bench):
    "Install, search, type-check, bundle, commit and clean up in a JavaScript project."
    tree = bench.project("js")
    change = "git switch -qc other; sed -i '$a // changed' src/lodash-es/*.js; git commit -qam other; git switch -q main"
    bench.sh(f"git rev-parse -q --verify other || {{ {change}; }}", tree)
    compare_task(bench, "A JavaScript task", tree, JAVASCRIPT, "node_modules dist", "1.15", "cp -RuT .npm ~/.npm")


@row("task-python")
def python(bench):
    "Make a venv with uv, run the tests and commit in a Python project."
    leftovers = ".venv uv.lock .pytest_cache $(find . -name __pycache__)"
    compare_task(bench, "A Python task", bench.project("python"), PYTHON, leftovers, "1.3", PYTHON[1][1])


@row("task-c")
def c(bench):
    "Configure, compile, edit and commit in a C project: wsfs itself."
    compare_task(bench, "A C task", bench.project("c"), C, "build")


@row("task-new")
def new_task(bench):
    "From nothing to the end of a first short build in a new worktree, and `wsfs list` of 20 tasks."
    tree = bench.project("js")
    install = f"npm ci --offline --cache {tree}/.npm --no-audit --no-fund --silent"
    build = "node_modules/.bin/esbuild src/main.js --bundle --outfile=dist/main.js --log-level=error"

    def measure(script, removal):
        bench.sh("sync", tree)
        seconds = bench.time("sh", "-ec", script, cwd=tree)
        bench.sh(removal, tree)
        return seconds

    bench.sh(install, tree)
    bench.compare("A new task", "to the end of a first build", goal="0.4", contenders={
        "native": lambda: measure(f"git worktree add -q ../new; cd ../new; {install}; {build}",
                                  "git worktree remove -f ../new; git branch -D new"),
        "wsfs": lambda: measure(f"{WSFS} new new -- {build}", f"{WSFS} rm new"),
    })
    bench.sh("rm -rf node_modules", tree)

    # Each has a commit and an uncommitted change, and all conflict.
    tree = bench.tree(400)
    work = "echo $WSFS_WORKSPACE >shared; git add shared; git commit -qm work; echo >draft"
    bench.sh(f"for n in $(seq 20); do {WSFS} new task-$n -- sh -ec '{work}'; done", tree)
    bench.compare("A new task", "`wsfs list` of 20", {"wsfs": lambda: bench.time(WSFS, "list", cwd=tree)}, goal="500 ms")
    bench.sh(f"{WSFS} rm --force $(seq -f task-%g 20)", tree)
