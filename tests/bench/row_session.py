"""An agent's session on a real project, with its checks declared."""

import shlex
import time

from bench import WSFS, ratio_cells, row
from sides import Session

CHECKS = ("npx tsc", "npx eslint src/lodash-es")

# Every other edit is to a file that neither check reads. The rest change an input of both.
EDITS = ["echo more >>index.html", "echo // more | tee -a src/rxjs/index.ts >>src/lodash-es/add.js"] * 5

# A session takes a minute, and its twenty commands even out each other's noise.
MOST_ROUNDS = 3


@row("session")
def session(bench):
    "Ten edits to a TypeScript project, with a type check and a lint after each."
    tree = bench.project("js")
    bench.sh("git reset -q --hard first; test -d node_modules || npm ci --offline --cache .npm --no-audit", tree)
    declared = [word for check in CHECKS for word in ("--check", check)]
    sides = {"native": [], "wsfs": [WSFS, "run", "--profile", "codex", *declared, "--"]}
    # As an agent does, it starts a shell for each command. The profile sets that shell up.
    checks = "; ".join(f"bash -c {shlex.quote(check)}" for check in CHECKS)
    samples = {name: [] for name in sides}

    for _ in range(min(bench.options.rounds, MOST_ROUNDS)):
        for name, sandbox in sides.items():
            with Session(lambda _: [*sandbox, "sh"], tree, bench.env, False) as shell:
                shell.sh(checks)
                start = time.perf_counter()
                output = "".join(shell.sh(f"{edit}; {checks}") for edit in EDITS)
                samples[name].append(time.perf_counter() - start)
            bench.sh("git reset -q --hard first", tree)
    replayed = f"{output.count('wsfs: CURRENT')} of {len(EDITS) * len(CHECKS)}"
    cells = {**ratio_cells(samples), "replayed": replayed, "goal": 0.7}
    bench.report("A session with declared checks", "10 edits, `tsc` and `eslint`", cells)
