#!/usr/bin/env python3
"""trust.py BUILD_DIR: fails if code that runs unconfined can reach the gate, or a reader of logs,
saved versions or held files.

The build must give each function and variable a section of its own. A section reaches whatever it
has a relocation to, so taking a function's address counts as calling it. The search starts at
wsfs's main(), and ends at each function whose first statement is process_require_confined().
"""

import re
import subprocess
import sys
from collections import defaultdict, deque
from pathlib import Path

from layers import objects_of

MAIN = "launcher/cli/main"
CONFINED = ("fs/", "launcher/worker/")

# The files there that the launcher may use as well. They read nothing that a run has written.
SHARED = {
    "fs/history/checkpoint": "appends a checkpoint",
    "fs/history/frame": "writes frames",
    "fs/history/space": "prunes by names, sizes and times",
    "fs/record/format": "writes records",
    "fs/record/journal": "appends to a journal",
    "fs/record/notable": "a table of file names",
}

ENTRY = re.compile(r"(\w+)\([^(){};]*\)\n\{\n +process_require_confined\(\);")

Section = tuple[str, str]  # the source file without its suffix, and the section's name


def read_objects(objects: dict[str, str]) -> tuple[dict[str, Section], dict[Section, set[Section]]]:
    """Returns where each exported symbol is, and what each section refers to."""
    exported: dict[str, Section] = {}
    local: dict[tuple[str, str], Section] = {}
    uses: dict[Section, set[str]] = defaultdict(set)
    unit = section = ""
    for line in subprocess.check_output(["objdump", "-tr", *objects], text=True).splitlines():
        if found := re.match(r"(.+): +file format ", line):
            unit = objects[found[1]]
        elif found := re.match(r"RELOCATION RECORDS FOR \[(.+)\]:", line):
            section = found[1]
        elif found := re.match(r"[0-9a-f]+ R_\w+ +(\S+?)([-+]0x[0-9a-f]+)?$", line):
            uses[unit, section].add(found[1])
        elif found := re.match(r"[0-9a-f]+ (.).{6} (\.\S+)\t[0-9a-f]+ +(?:\.hidden )?(\S+)$", line):
            local[unit, found[3]] = (unit, found[2])
            if found[1] == "g" and (found[3] != "main" or unit == MAIN):
                exported[found[3]] = (unit, found[2])
    arrows = {
        source: {target for name in names if (target := local.get((source[0], name)) or exported.get(name))}
        for source, names in uses.items()
    }
    return exported, arrows


def describe(section: Section) -> str:
    return f"{section[0]}.c:{section[1].rpartition('.')[2]}"


def check(top: Path, build: Path) -> list[str]:
    objects = objects_of(top, build)
    exported, arrows = read_objects(objects)
    entries = {
        (unit, f".text.{name}") for unit in objects.values() for name in ENTRY.findall((top / f"{unit}.c").read_text())
    }
    ways, seen, found = deque([[exported["main"]]]), {exported["main"]}, []
    while ways:
        way = ways.popleft()
        for target in sorted(arrows.get(way[-1], set()) - seen - entries):
            seen.add(target)
            if target[0].startswith(CONFINED) and target[0] not in SHARED:
                found.append("reached unconfined: " + " -> ".join(map(describe, [*way, target])))
            else:
                ways.append([*way, target])
    return found


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    report = check(Path(__file__).resolve().parents[2], Path(sys.argv[1]))
    print(*report, sep="\n", end="\n" if report else "")
    sys.exit(bool(report))
