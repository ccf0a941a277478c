"""Every subcommand, on a repository and on one with ten times as much of everything."""

import shlex

from bench import WSFS, row

# For each unit of scale.
FILES, REFS, TASKS, STEPS, CHANGED, HELD, DATA_MB = 30_000, 10_000, 5, 400, 1_000, 900, 30


def prepare(bench, tree, scale):
    """The tasks start from a small branch, so that they are many without being large."""
    bench.sh(f"""
        id=$(git rev-parse HEAD)
        seq {REFS * scale} | sed "s|.*|$id refs/remotes/origin/b&|" >.git/packed-refs; git pack-refs --all
        git branch small $(git commit-tree -m small $(git mktree </dev/null))
        for n in $(seq {TASKS * scale}); do
            {WSFS} new task-$n --from small -- sh -c "echo $n >f; git add f; git commit -qm work; echo >draft"
        done
        head -c {DATA_MB * scale}M /dev/urandom | base64 | head -c {DATA_MB * scale}M >table.csv
        {WSFS} run -- sh -c 'mkdir steps; for n in $(seq {STEPS * scale}); do touch steps/$n; done'""", tree)


def commands(scale):
    """Titles and arguments, in an order in which each has work to do. One without a title only prepares."""
    change = f"find src -type f | head -{CHANGED * scale} | xargs sed -i s/static/const/; sed -i 1d table.csv"
    hold = ["run", "--hold", "conf", "--", "sh", "-c"]
    make_held = [*hold, f"mkdir -p conf; cd conf; seq {HELD * scale} | xargs touch"]
    plain = "list|history|history steps/7|review|review --all|diff|diff --stat|log|explain|explain src|checkpoint"
    inside = "log|explain src|checkpoint|check true"
    return [
        ("run -- true", ["run", "--", "true"]),
        ("", ["run", "--", "sh", "-c", change]),
        *((words, words.split()) for words in plain.split("|")),
        *((f"{words}, inside", ["run", "--", "wsfs", *words.split()]) for words in inside.split("|")),
        *((words, words.split()) for words in ("undo", "redo", "undo --step 1.7", "undo --to 1", "check true", "doctor")),
        ("", make_held),
        ("discard --all", ["discard", "--all"]),
        ("", make_held),
        ("accept --all", ["accept", "--all"]),
        ("history --free", ["history", "--free"]),
        ("new", ["new", "large"]),
        ("review --all, of a task", ["review", "large", "--all"]),
        ("rm", ["rm", "large"]),
        ("rm of all tasks", ["rm", "--force", *(f"task-{n + 1}" for n in range(TASKS * scale))]),
    ]


@row("commands")
def every_command(bench):
    "Time and memory of each subcommand, up to 300,000 files, 100,000 refs, 50 tasks and 4,000 steps."
    figures = {}
    for scale in (1, 10):
        source = bench.tree(FILES * scale)
        tree = source.with_name("copy")
        bench.sh(f"git clone -q . {tree}; git -C {tree} remote remove origin", source)
        prepare(bench, tree, scale)
        for title, arguments in commands(scale):
            measured = bench.measure(WSFS, *arguments, cwd=tree)
            if title:
                figures.setdefault(title, []).append(measured)
        bench.sh(f"{WSFS} rm --force $({WSFS} list --names | grep ^copy-); rm -rf {shlex.quote(str(tree))}", source.parent)
    for title, ((seconds, memory), (more_seconds, more_memory)) in figures.items():
        bench.report("Each subcommand", f"`{title}`", {
            "ms": f"{seconds * 1000:.0f}",
            "tenfold, ms": f"{more_seconds * 1000:.0f}",
            "MB": f"{memory:.0f}",
            "tenfold, MB": f"{more_memory:.0f}",
        })
