"""Two runs and the host change one tree by turns; then random steps and ranges are undone and redone.

WSFS_TEST_SEEDS sets the number of seeds.
"""

import json
import os
import random
import re
from dataclasses import dataclass

import pytest

from git_helpers import need_git
from harness import WSFS, checked
from undo_support import git_state, steps, tree

CHANGES = 30
UNDOS = 4
HOLD = ("--hold", "conf")

# Each change gives these a new value, so two changes to one of them never merge.
WHOLE = ["a", "b", "d/x", "d/y"]
HELD = ["conf/one", "conf/two"]
REFS = ["refs/heads/p", "refs/heads/q"]
# Each change adds a line to these, at a place of its own, so changes always merge.
TEXTS = ["text", "more"]


@dataclass
class Event:
    token: str
    by_host: bool
    name: str
    before: str | None
    after: str | None


class World:
    def __init__(self, host, seed):
        self.host = host
        self.random = random.Random(seed)
        self.events, self.undos = [], []
        host.sh(f"""mkdir d conf; for f in a d/x conf/one; do echo first $f >$f; done; git branch p
            for f in {" ".join(TEXTS)}; do seq {4 * CHANGES} >$f; done""")
        self.boxes = [host.start(*HOLD), host.start(*HOLD)]
        self.values = self.look()

    def look(self, held=True):
        """The value of each name, as a run sees it."""
        paths = {name: self.host.project / name for name in WHOLE + TEXTS}
        values = {name: path.read_text() if path.exists() else None for name, path in paths.items()}
        values |= dict.fromkeys(REFS)
        values |= (line.split() for line in self.host.sh(f"git for-each-ref --format='%(refname) %(objectname)' {' '.join(REFS)}").splitlines())
        if not held:
            return self.values | values
        seen = self.host.run("; ".join(f"cat {name} 2>/dev/null || echo" for name in HELD), *HOLD).splitlines()
        return values | {name: f"{line}\n" if line else None for name, line in zip(HELD, seen)}

    def script(self, number, token):
        name = self.random.choice(WHOLE + HELD + REFS + TEXTS)
        if name in REFS:
            commit = f"$(git commit-tree -m {token} 'HEAD^{{tree}}')"
            return self.random.choice([f"git update-ref {name} {commit}"] * 2 + [f"git update-ref -d {name}"])
        if name in TEXTS:
            edit = f"'/^{4 * number + 1}$/a {token}'"
            return self.random.choice([f"sed -i {edit} {name}", f'text=$(sed {edit} {name}); echo "$text" >{name}'])
        make = f"mkdir -p {os.path.dirname(name) or '.'}"
        return self.random.choice([f"{make}; echo {token} >{name}"] * 2 + [
            f"{make}; echo {token} >{name}.new; mv {name}.new {name}", "rm -rf d" if name == "d/y" else f"rm -f {name}"])

    def change(self, number):
        token = f"change-{number}."
        script, actor = self.script(number, token), self.random.choice([self.host, *self.boxes])
        # A file's close reaches the server after the program has gone on; a statfs comes after it.
        actor.sh(f": {token}; {script}; stat -f . >/dev/null")
        before, self.values = self.values, self.look(held="conf" in script)
        self.events += [Event(token, actor is self.host, name, before[name], value)
                        for name, value in self.values.items() if value != before[name]]

    def expect(self, tokens):
        """The values without those changes, and the names where others' changes are in the way."""
        values, conflicts = dict(self.values), set()
        for event in reversed(self.events):
            if event.token not in tokens:
                continue
            if event.name in TEXTS:
                values[event.name] = values[event.name].replace(f"{event.token}\n", "")
            elif values[event.name] == event.after:
                values[event.name] = event.before
            else:
                conflicts.add(event.name)
        return values, conflicts

    def destroyed_by(self, tokens):
        """The versions of the host's that those changes have taken from the host's tree."""
        latest = {}
        for event in self.events:
            previous = latest.get(event.name)
            if event.token in tokens and event.name in WHOLE + REFS and event.before and (not previous or previous.by_host):
                yield event.name, event.before
            latest[event.name] = event


def check_undo(world, option, step_id, tokens):
    host = world.host
    world.undos.append(f"undo {option} {step_id}")
    before = tree(host.project), git_state(host)
    wanted, conflicts = world.expect(tokens)

    result = host.wsfs("undo", "--json", option, step_id)
    assert result.returncode in (0, 1), (world.undos, result.stderr)
    rows = json.loads(result.stdout)["changes"]
    left = {row.get("path") or row["ref"] for row in rows if "reason" in row}
    found = world.look()

    # Whatever is not exact has a cause and is named. A file needs its directory, which others may have removed.
    inexact = {name for name in wanted if found[name] != wanted[name]}
    story = "\n".join(map(str, [world.undos, sorted(tokens), *rows, *(e for e in world.events if e.name in inexact | left | conflicts)]))
    assert result.returncode == bool(left), story
    assert inexact <= left | conflicts, story
    assert {name for name in left if name.split("/")[0] != "d"} <= conflicts, story
    for name in conflicts - left:
        versions = [event.before for event in world.events if event.name == name and event.token in tokens]
        assert found[name] == versions[0] or (name in HELD and found[name] == wanted[name]), f"{name}: {story}"

    commands = [version["command"] for row in rows for version in row.get("versions", [])]
    offered = [host.sh(re.sub("^wsfs", WSFS, command)) for command in commands if command.startswith("wsfs ")]
    for name, version in world.destroyed_by(tokens):
        is_there = found[name] == version or (version in result.stdout if name in REFS else version in offered)
        assert is_there, f"{name} has lost {version!r}: {story}"
    assert all(tree(host.project).get(name) == before[0].get(name) for name in HELD), story

    if any("reason" not in row for row in rows) or found != world.values:
        checked(host.wsfs("redo"))
    assert (tree(host.project), git_state(host), world.look()) == (*before, world.values), f"redo of {story}"


@pytest.mark.parametrize("seed", range(int(os.environ.get("WSFS_TEST_SEEDS", 3))))
@pytest.mark.parametrize("refs", ["files", "reftable"])
def test_random_steps_and_ranges(host, refs, seed):
    if refs == "reftable":
        need_git(host, 2, 45)
        host.sh("rm -rf .git; git init -q --ref-format=reftable; git add .; git commit -qm first")
    world = World(host, f"{refs}{seed}")
    for number in range(CHANGES):
        world.change(number)
    for box in world.boxes[:seed % 3]:
        box.stop()

    changed = [event.token for event in world.events if not event.by_host]
    ids = {re.search(r"change-\d+\.", step["command"])[0]: step["id"] for step in steps(host)}
    assert set(changed) <= ids.keys()
    for _ in range(UNDOS):
        first = world.random.randrange(len(changed))
        option = world.random.choice(["--step", "--to"])
        tokens = {changed[first]} if option == "--step" else set(changed[changed.index(changed[first]):])
        check_undo(world, option, ids[changed[first]], tokens)
