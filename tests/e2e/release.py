"""Records what a release stores and answers, for test_compatibility.py. With that release built:

    tests/stage RELEASE_BUILD user e2e python3 release.py released/NAME DIR

released/NAME/scripts.py has HISTORY, which fills a store, and the CALLS that are then made on it.
DIR, which that user can write, gets home.tar.xz and answers.json. Put them beside scripts.py.
"""

import json
import runpy
import shlex
import sys
from pathlib import Path

from harness import WSFS, Host, checked

class Machine(Host):
    """Its home is /home/me, by a bind in namespaces of each call's own: a store holds absolute paths."""

    def __init__(self, release):
        super().__init__()
        self.scripts = runpy.run_path(str(release / "scripts.py"))
        self.me = self.tmp / "homes/me"
        (self.me / "shop").mkdir(parents=True)
        (self.home / ".gitconfig").rename(self.me / ".gitconfig")

    def at_home(self, script):
        prologue = f'mount --bind {shlex.quote(str(self.me.parent))} /home; cd ~/shop; wsfs() {{ "$WSFS" "$@"; }}\n'
        return self.call("unshare", "--map-root-user", "--mount", "sh", "-ec", prologue + script,
                         env={"HOME": "/home/me", "WSFS": WSFS})

    def unpack(self, directory):
        checked(self.call("tar", "-xpf", directory / "home.tar.xz", "--no-same-owner", "-C", self.me))

    def answer(self, script):
        def loosen(entries):
            return {key: "any" if key in self.scripts["CALLS"][script].split() else value for key, value in entries}

        result = self.at_home(script)
        output = json.loads(result.stdout, object_pairs_hook=loosen) if "--json" in script else result.stdout
        return {"status": result.returncode, "output": output}


def record(release, directory):
    first, second = Machine(release), Machine(release)
    checked(first.at_home(first.scripts["HISTORY"]))
    checked(first.call("tar", "-cJf", directory / "home.tar.xz", "--format=posix", "--owner=0", "--group=0",
                       "-C", first.me, "."))
    second.unpack(directory)
    answers = {script: second.answer(script) for script in second.scripts["CALLS"]}
    lines = [f"{json.dumps(script)}:\n  {json.dumps(answer)}" for script, answer in answers.items()]
    (directory / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    first.close()
    second.close()


if __name__ == "__main__":
    record(Path(sys.argv[1]), Path(sys.argv[2]).resolve())
