"""`wsfs run -- true` against bubblewrap, and what must not slow it down."""

from bench import WSFS, row
from sides import bubblewrap

PATTERNS = ("secret{}.key", "*.ext{}", "build{}/", "docs/**/draft{}-*.md")


def start(bench, title, tree, *options):
    peer = bubblewrap(tree, bench.home)
    contenders = {
        "bubblewrap": lambda: bench.time(*peer, "true", cwd=tree),
        "`--net host`": lambda: bench.time(WSFS, "run", "--net", "host", *options, "--", "true", cwd=tree),
        "default network": lambda: bench.time(WSFS, "run", *options, "--", "true", cwd=tree),
    }
    bench.compare("Start-up: `wsfs run -- true`", title, contenders, goal="2.0", repeat=8)


@row("start")
def plain(bench):
    "`wsfs run -- true` against bubblewrap."
    start(bench, f"{bench.options.files:,} files", bench.tree())
    start(bench, "with Claude Code's profile", bench.tree(), "--profile", "claude")


@row("start-tenfold")
def tenfold(bench):
    "The same on ten times the files."
    files = 10 * bench.options.files
    start(bench, f"{files:,} files", bench.tree(files))


@row("start-rules")
def patterns(bench):
    "The same with a rule file of 10,000 patterns."
    policy = bench.directory / "patterns"
    policy.write_text("".join(f"hide {PATTERNS[n % len(PATTERNS)].format(n)}\n" for n in range(10_000)))
    start(bench, "10,000 patterns", bench.tree(), "--policy", policy)


@row("start-trees")
def worktrees(bench):
    "The same in a repository with 300 linked worktrees."
    script = """
        git init -q main; cd main; git commit -q --allow-empty -m first
        for n in $(seq 300); do git worktree add -q ../linked$n; done"""
    top = bench.generated("worktrees", lambda path: bench.sh(script, path))
    start(bench, "300 worktrees, in the main one", top / "main")
    start(bench, "300 worktrees, in a linked one", top / "linked150")
