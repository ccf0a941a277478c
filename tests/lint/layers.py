#!/usr/bin/env python3
"""layers.py BUILD_DIR: fails on a circle between the product's files, or on an arrow that points up.

An arrow is an include, or a use of another file's symbol. x.c and x.h count as one file.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict, deque
from pathlib import Path

# From the top down. A row is a folder without its subfolders, or one file without its suffix.
LAYERS = [
    "launcher/main",
    "launcher/cli/",
    "launcher/check/",
    "launcher/task/",
    "launcher/broker/",
    "launcher/doctor/",
    "launcher/keeper/",
    "launcher/supervisor/",
    "launcher/delegate/",
    "launcher/worker/history/",
    "launcher/worker/",
    "launcher/server/",
    "launcher/common/",
    "launcher/proxy/",
    "launcher/net/",
    "launcher/sandbox/",
    "launcher/plan/",
    "launcher/store/",
    "fs/server",
    "fs/ops/",
    "fs/",
    "fs/hold/",
    "fs/call",
    "fs/cache/",
    "fs/history/",
    "fs/record/",
    "fs/core/",
    "policy/build/",
    "policy/",
    "policy/git/shared/",
    "policy/git/",
    "policy/git/refs/",
    "policy/git/disk",
    "policy/git/format/",
    "policy/rules/",
    "policy/base/",
]
PARTS = sorted({layer.split("/")[0] for layer in LAYERS})

Arrows = dict[str, dict[str, set[str]]]  # from, to, the symbols and headers


def unit(top: Path, path: Path) -> str:
    return str(path.resolve().relative_to(top).with_suffix(""))


def folder(name: str) -> str:
    return name.rpartition("/")[0] + "/"


def depth(name: str) -> int | None:
    return next((LAYERS.index(row) for row in (name, folder(name)) if row in LAYERS), None)


def add_includes(arrows: Arrows, top: Path, sources: set[Path]) -> None:
    for source in sources:
        for header in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', source.read_text(), re.M):
            found = {(base / header).resolve() for base in (source.parent, top)} & sources
            for target in found:
                arrows[unit(top, source)][unit(top, target)].add(f"#include {target.name}")


def sources_of(top: Path) -> set[Path]:
    return {path for part in PARTS for path in (top / part).rglob("*.[ch]")}


def objects_of(top: Path, build: Path) -> dict[str, str]:
    """The product's object files, and the source of each."""
    sources, objects = sources_of(top), {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["directory"], entry["file"]).resolve()
        if source in sources:
            objects[str(Path(entry["directory"], entry["output"]))] = unit(top, source)
    unbuilt = {unit(top, source) for source in sources if source.suffix == ".c"} - set(objects.values())
    if unbuilt:
        sys.exit(f"{build} does not build {', '.join(name + '.c' for name in sorted(unbuilt))}")
    return objects


def add_calls(arrows: Arrows, objects: dict[str, str]) -> None:
    listing = subprocess.check_output(["nm", "-gAP", *objects], text=True)
    symbols = re.findall(r"^(.+): (\S+) (\S)", listing, re.M)
    owners = {symbol: objects[path] for path, symbol, kind in symbols if kind in "BDRT"}
    for path, symbol, kind in symbols:
        if kind == "U" and symbol in owners:
            arrows[objects[path]][owners[symbol]].add(symbol)


def shortest_circle(arrows: Arrows, start: str) -> list[str]:
    ways, seen = deque([[start]]), set()
    while ways:
        way = ways.popleft()
        for target in sorted(arrows.get(way[-1], {}).keys() - seen - {way[-1]}):
            if target == start:
                return way
            seen.add(target)
            ways.append([*way, target])
    return []


def faults(arrows: Arrows, units: set[str]) -> list[str]:
    def show(source: str, target: str) -> str:
        return f"{source} -> {target}: {', '.join(sorted(arrows[source][target]))}"

    unknown = {folder(name) for name in units if depth(name) is None}
    found = [f"not in the table of layers: {name}" for name in sorted(unknown)]

    # A circle through two layers has an upward arrow, which says more than the circle does.
    level: Arrows = defaultdict(dict)
    for source in sorted(arrows):
        for target in sorted(arrows[source]):
            above, below = depth(source), depth(target)
            if above is not None and below is not None and below < above:
                found.append(f"points up: {show(source, target)}")
            else:
                level[source][target] = arrows[source][target]

    circles = {frozenset(way): way for name in sorted(units, reverse=True) if (way := shortest_circle(level, name))}
    for way in sorted(circles.values()):
        found.append("circle:" + "".join(f"\n    {show(a, b)}" for a, b in zip(way, way[1:] + way[:1])))
    return found


def check(top: Path, build: Path) -> list[str]:
    sources = sources_of(top)
    arrows: Arrows = defaultdict(lambda: defaultdict(set))
    add_includes(arrows, top, sources)
    add_calls(arrows, objects_of(top, build))
    return faults(arrows, {unit(top, source) for source in sources})


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    report = check(Path(__file__).resolve().parents[2], Path(sys.argv[1]))
    print(*report, sep="\n", end="\n" if report else "")
    sys.exit(bool(report))
