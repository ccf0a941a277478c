"""Git in a repository with very many refs."""

import os
import time

from bench import row

REFS = 200_000
COMMIT = "git commit -q --allow-empty -m more"


@row("refs")
def refs(bench):
    "A commit beside 200,000 refs, packed and in a reftable."
    formats = {"packed": ("git", "")}
    if new_git := os.environ.get("WSFS_TEST_NEW_GIT"):
        formats["reftable"] = (f"{new_git}/git", "--ref-format=reftable")

    for name, (git, option) in formats.items():
        make = f"""{git} init -q {option}; {git} commit -q --allow-empty -m first; id=$({git} rev-parse HEAD)
            if [ -n "{option}" ]; then seq {REFS} | sed "s|.*|create refs/remotes/origin/b& $id|" | {git} update-ref --stdin
            else seq {REFS} | sed "s|.*|$id refs/remotes/origin/b&|" >.git/packed-refs; fi
            {git} pack-refs --all"""
        tree = bench.generated(f"refs-{name}", lambda path, make=make: bench.sh(make, path))
        # What is on PATH is shown inside.
        usual = bench.env["PATH"]
        bench.env["PATH"] = f"{os.path.dirname(git)}:{usual}".lstrip(":")

        def commit(side, tree=tree):
            with bench.session(side, tree) as session:
                start = time.perf_counter()
                session.sh(COMMIT)
                return time.perf_counter() - start

        contenders = {side: lambda side=side: commit(side) for side in ("native", "wsfs")}
        bench.compare("Many refs", f"a commit, {REFS:,} refs, {name}", contenders, goal="100 ms")
        bench.env["PATH"] = usual
