"""What a row is written with. Every row_*.py in this directory is loaded:

    @row("example")
    def example(bench):
        "One line for --help."
        tree = bench.tree()
        bench.compare("Examples", "`ls`", goal=2.0, contenders={
            "native": lambda: bench.time("ls", cwd=tree),
            "wsfs": lambda: bench.time(WSFS, "run", "--", "ls", cwd=tree),
        })
"""

import functools
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass

import trees
from sides import FUSE_SIDES, SIDES, WSFS, Session

__all__ = ["MIB", "ROWS", "WSFS", "Bench", "Workload", "row"]

ROWS = {}
MIB = 1024 * 1024

GIT_CONFIG = """\
[user]
name = Bench
email = bench@example.invalid
[init]
defaultBranch = main
[gc]
auto = 0
[maintenance]
auto = false
"""


def row(name):
    def register(measure):
        ROWS[name] = measure
        return measure

    return register


@dataclass
class Workload:
    """Shell scripts for the top of a generated repository. Each timing has a fresh mount."""

    title: str
    script: str  # timed; it must print the same on every side
    files: int  # what requests are divided by
    goal: str = ""
    before: str = "true"  # on the same mount, not timed
    restore: str = "true"  # afterwards, on the host
    saving_goal: str = "1.1"  # against `undo-limit 0`


def ratio_cells(samples):
    """The first contender in milliseconds, and the others as ratios to it."""

    def cell(values, unit, digits):
        low, median, high = statistics.quantiles(values * 2, n=4, method="inclusive")
        return f"{median / unit:.{digits}f} ±{(high - low) / 2 / unit:.{digits}f}"

    base, *others = samples
    unit = statistics.median(samples[base])
    return {f"{base}, ms": cell(samples[base], 0.001, 1), **{n: cell(samples[n], unit, 2) for n in others}}


class Bench:
    """`home` is a throwaway home, `env` the environment to run everything in."""

    def __init__(self, directory, options):
        self.options = options
        self.directory = directory
        self.home = directory / "home"
        self.tables = {}
        self.env = {
            "HOME": str(self.home),
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "XDG_RUNTIME_DIR": str(directory / "run"),
            "LANG": "C",
        }
        self.home.mkdir(parents=True, exist_ok=True)
        (directory / "run").mkdir(mode=0o700, exist_ok=True)
        (self.home / ".gitconfig").write_text(GIT_CONFIG)

    def time(self, *argv, cwd):
        """The seconds that a program takes. It must succeed."""
        env = {**self.env, "PWD": str(cwd)}
        start = time.perf_counter()
        result = subprocess.run(argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True)
        seconds = time.perf_counter() - start
        if result.returncode:
            raise SystemExit(f"bench: {argv}: {result.returncode}\n{result.stderr.decode(errors='replace')}")
        return seconds

    def measure(self, *argv, cwd):
        """The seconds that a program takes, and the MB of its largest process. It must succeed."""
        with tempfile.NamedTemporaryFile("r") as report:
            seconds = self.time("time", "--format=%M", f"--output={report.name}", *argv, cwd=cwd)
            return seconds, int(report.read()) / 1000

    def sh(self, script, cwd):
        self.time("sh", "-ec", script, cwd=cwd)

    def generated(self, name, generate):
        """A directory that generate(path) fills once, alone in its parent."""
        path = self.home / name / "tree"
        done = self.directory / f"{name}.done"
        if not done.exists():
            self.time("rm", "-rf", path, cwd=self.home)
            path.mkdir(parents=True)
            generate(path)
            self.time("sync", "--file-system", path, cwd=self.home)
            done.touch()
        return path

    def tree(self, files=None):
        """A clean repository of that many small files. Leave it as you found it."""
        files = files or self.options.files
        return self.generated(f"repository-{files}", lambda path: trees.repository(self, path, files))

    def project(self, name):
        """A repository with one of the real projects of projects.py. Its first commit is tagged `first`."""
        source = os.environ.get("WSFS_BENCH_PROJECTS")
        if not source:
            raise SystemExit("bench: the real projects are missing; ./dev bench makes them")
        script = f"cp -R {source}/{name}/. .; git init -q; git add -A; git commit -qm first; git tag first; git gc -q"
        return self.generated(f"project-{name}", lambda path: self.sh(script, path))

    def session(self, side, tree, trace=False):
        return Session(SIDES[side], tree, self.env, trace)

    def report(self, table, title, cells):
        """Adds a line to a table; `cells` maps columns to text."""
        self.tables.setdefault(table, []).append({"": title, **cells})

    def interleave(self, contenders, repeat=1):
        """Calls each in turn, starting each round with another, and returns their results."""
        names = list(contenders)
        samples = {name: [] for name in names}
        for turn in range(self.options.rounds * repeat):
            first = turn % len(names)
            for name in names[first:] + names[:first]:
                samples[name].append(contenders[name]())
        return samples

    def compare(self, table, title, contenders, goal="", repeat=1):
        """Each contender returns seconds; the first is the baseline. One call of each is dropped."""
        for contender in contenders.values():
            contender()
        self.report(table, title, {**ratio_cells(self.interleave(contenders, repeat)), "goal": goal})

    def report_times(self, table, title, samples, goal="", saving_goal="1.1"):
        """`samples` maps sides to seconds. What saving costs gets a table of its own."""
        samples = dict(samples)
        unsaved = samples.pop("wsfs-unsaved", None)
        self.report(table, title, {**ratio_cells(samples), "goal": goal})
        if unsaved and "wsfs" in samples:
            cells = ratio_cells({"undo-limit 0": unsaved, "saving": samples["wsfs"]})
            self.report("What saving costs", title, {**cells, "goal": saving_goal})

    def compare_sides(self, workload, tree):
        """Times a workload on every chosen side, and reports what it costs each FUSE server."""
        outputs = {}
        costs = {side: [] for side in self.options.sides if side in FUSE_SIDES}

        def measure(side):
            with self.session(side, tree) as session:
                session.sh(workload.before)
                cpu = session.server.cpu_seconds() if side in costs else 0
                start = time.perf_counter()
                output = session.sh(workload.script)
                seconds = time.perf_counter() - start
                if side in costs:
                    costs[side].append((session.server.cpu_seconds() - cpu, session.server.memory("VmHWM")))
            self.sh(workload.restore, tree)
            if outputs.setdefault("native", output) != output:
                raise SystemExit(f"bench: {workload.title}: {side} printed something else:\n{output}")
            return seconds

        measure("native")
        samples = self.interleave({side: functools.partial(measure, side) for side in self.options.sides})
        self.report_times("Time against native", workload.title, samples, workload.goal, workload.saving_goal)
        if costs:
            self._report_costs(workload, costs)
        if costs and not self.options.no_requests:
            self._report_requests(workload, tree, costs)

    def _report_costs(self, workload, costs):
        cells = {}
        for side, samples in costs.items():
            cpu, memory = zip(*samples)
            cells[side] = f"{max(memory) / MIB:.1f} MiB, {statistics.median(cpu) * 1000:.0f} ms"
        self.report("The server's peak memory and CPU time", workload.title, cells)

    def _report_requests(self, workload, tree, sides):
        cells = {}
        for side in sides:
            with self.session(side, tree, trace=True) as session:
                session.sh(workload.before)
                session.new_requests()
                session.sh(workload.script)
                requests = session.new_requests()
            self.sh(workload.restore, tree)
            cells[side] = f"{requests.total() / workload.files:.2f}"
            if side == "wsfs":
                cells["most in wsfs"] = ", ".join(f"{n} {op}" for op, n in requests.most_common(8))
        self.report("FUSE requests per file", workload.title, cells)

    def print_tables(self):
        for table, lines in self.tables.items():
            columns = list(dict.fromkeys(column for line in lines for column in line))
            grid = [columns, *([str(line.get(column, "")) for column in columns] for line in lines)]
            widths = [max(map(len, column)) for column in zip(*grid)]
            grid.insert(1, ["-" * width for width in widths])
            print(f"\n### {table}\n")
            for cells in grid:
                print("| " + " | ".join(map(str.ljust, cells, widths)) + " |")
