"""Changes that destroy what was there, and taking them back."""

import subprocess

from bench import WSFS, Workload, row

REWRITE = """/usr/bin/python3 -c 'import glob
for name in glob.glob("src/*/*/*"): text = open(name).read(); open(name, "w").write(text.upper())'"""
REPLACE = "find src -type f | xargs sed -i s/static/const/"
DELETE = "rm -r src"

# Git reads a file again for as long as it is no older than the index.
RESTORE = "git checkout -q -- src; find src -type f | xargs touch -r .gitignore; git update-index -q --refresh; sync"


def destroy(bench, title, script):
    files = bench.options.files
    workload = Workload(title.format(files), script, files, restore=RESTORE, saving_goal="1.25")
    bench.compare_sides(workload, bench.tree())


@row("rewrite")
def rewrite(bench):
    "Read every file and write it again: in place, and by `sed -i`."
    destroy(bench, "rewrite {:,} files in place", REWRITE)
    destroy(bench, "`sed -i` on {:,} files", REPLACE)


@row("delete")
def delete(bench):
    "Delete every file."
    destroy(bench, "delete {:,} files", DELETE)


@row("delete-dependencies")
def delete_dependencies(bench):
    "Delete a `node_modules` that no run made, all of which is saved."
    files = bench.options.files
    copy = "cp -R src node_modules; sync"
    tree = bench.tree()
    bench.sh(copy, tree)
    bench.compare_sides(Workload(f"delete `node_modules` of {files:,} files", "rm -r node_modules", files, restore=copy), tree)
    bench.sh("rm -r node_modules", tree)


@row("undo")
def undo(bench):
    "`wsfs undo` of those changes, against `git checkout` of the same files."
    tree = bench.tree()

    def take_back(script, *command):
        bench.time(WSFS, "run", "--", "sh", "-ec", script, cwd=tree)
        bench.sh("sync", tree)
        seconds = bench.time(*command, cwd=tree)
        bench.sh(f"git diff --quiet; {RESTORE}", tree)
        return seconds

    for title, script in (("rewritten", REWRITE), ("deleted", DELETE)):
        contenders = {
            "git checkout": lambda script=script: take_back(script, "git", "checkout", "-q", "--", "src"),
            "wsfs undo": lambda script=script: take_back(script, WSFS, "undo"),
        }
        bench.compare("Undo", f"{bench.options.files:,} files {title}", contenders, goal="2.0")


@row("undo-many")
def undo_many(bench):
    "Undo of up to 300,000 deleted files: the time for each must not grow."
    for files in (30_000, 300_000):
        tree = bench.tree(files)
        bench.time(WSFS, "run", "--", "sh", "-ec", DELETE, cwd=tree)
        seconds, memory = bench.measure(WSFS, "undo", cwd=tree)
        bench.sh(f"git diff --quiet; {RESTORE}", tree)
        cells = {"µs a file": f"{seconds / files * 1e6:.0f}", "MB": f"{memory:.0f}", "goal, MB": "300"}
        bench.report("A large undo", f"{files:,} files", cells)


@row("history")
def history(bench):
    "`wsfs history` after 4,000 commands."
    script = "for i in $(seq 4000); do touch $i; done"
    tree = bench.generated("steps", lambda path: bench.time(WSFS, "run", "--", "sh", "-ec", script, cwd=path))
    seconds = min(bench.measure(WSFS, "history", cwd=tree)[0] for _ in range(bench.options.rounds))
    bench.report("History", "4,000 steps", {"ms": f"{seconds * 1000:.0f}", "goal, ms": "200"})


@row("append")
def append(bench):
    "What the store grows by when a line is appended to a file of 1 GiB."
    tree = bench.generated("large", lambda path: bench.sh("yes | head -c 1G >log", path))

    def stored():
        return int(subprocess.check_output(["du", "-sb", bench.home / ".local"]).split()[0])

    bench.time(WSFS, "run", "--", "true", cwd=tree)
    before = stored()
    seconds = bench.time(WSFS, "run", "--", "sh", "-c", "echo line >>log", cwd=tree)
    cells = {"the run, ms": f"{seconds * 1000:.0f}", "the store grew by, bytes": stored() - before}
    bench.report("An append", "a line to 1 GiB", cells)
