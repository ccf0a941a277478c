"""Times wsfs against native, bubblewrap and the FUSE peers, and prints Markdown tables."""

import argparse
import contextlib
import fnmatch
import importlib
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import ROWS, Bench
from sides import SIDES, WSFS


def parse_arguments():
    rows = "\n".join(f"  {name:20}{measure.__doc__}" for name, measure in ROWS.items())
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=f"rows:\n{rows}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--rows", default="*", help="names or globs, with commas (default: all)")
    parser.add_argument("--sides", default="*", help=f"the same for {', '.join(SIDES)}")
    parser.add_argument("--rounds", type=int, default=7, help="timings of each side (default: 7)")
    parser.add_argument("--files", type=int, default=8000, help="in the repository (default: 8000)")
    parser.add_argument("--no-requests", action="store_true", help="do not count FUSE requests")
    parser.add_argument("--keep", metavar="DIR", help="keep and reuse the trees in this absolute path")
    options = parser.parse_args()

    def select(patterns, names):
        for pattern in patterns:
            if not fnmatch.filter(names, pattern):
                parser.error(f"{pattern} matches none of {', '.join(names)}")
        return [name for name in names if any(fnmatch.fnmatch(name, p) for p in patterns)]

    options.rows = select(options.rows.split(","), ROWS)
    options.sides = select(["native", *options.sides.split(",")], SIDES)
    if options.rounds < 1 or options.files < 400:
        parser.error("it takes at least one round and 400 files")
    if options.keep and not os.path.isabs(options.keep):
        parser.error("--keep takes an absolute path")
    return options


def describe_machine(directory):
    def last_line(*argv):
        return subprocess.check_output(argv, text=True).splitlines()[-1]

    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"Linux {platform.release()}, {last_line('df', '--output=fstype', directory)}, "
        f"{last_line('git', '--version')}, {last_line(WSFS, '--version')}, uid {os.getuid()}."
    )


def main():
    for module in sorted(Path(__file__).parent.glob("row_*.py"), key=lambda p: (p.stem != "row_files", p)):
        importlib.import_module(module.stem)
    options = parse_arguments()
    place = contextlib.nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory()
    with place as directory:
        bench = Bench(Path(directory).resolve(), options)
        print(describe_machine(directory))
        print(f"Medians of {options.rounds} interleaved rounds, ± half the interquartile range.")
        try:
            for name in options.rows:
                print(f"bench: {name}", file=sys.stderr)
                ROWS[name](bench)
        finally:
            bench.print_tables()


main()
