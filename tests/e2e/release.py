"""Records what a release stores and answers, for test_compatibility.py. With that release built:

    tests/stage RELEASE_BUILD user e2e python3 release.py DIR

DIR, which that user can write, gets home.tar.xz and answers.json. Put them in released/VERSION/.
"""

import json
import shlex
import sys
from pathlib import Path

from harness import WSFS, Host, checked

HISTORY = r"""
cd ~/shop
git init -q --template=
mkdir src .git/hooks
echo cart >src/cart.py; echo old >src/old.py; echo gone >gone; echo all: >Makefile; echo secret >.env
git add src gone Makefile; git commit -qm first
git worktree add -q ../fix-login
printf '# team rules\nHIDE .env*\nrw .env.example  # an exception\n~/cache\nro "./two words"\nenv A=b\n' >~/rules
mkdir ~/cache

wsfs run --hide .env --ro Makefile -- sh -c 'echo note >~/note; echo more >>src/cart.py; mv src/old.py src/new.py
    rm gone; echo x >"tab	and%"; cat .env; echo x >>Makefile; touch .git/hooks/pre-commit; exit 3' || test $? = 3
wsfs run --native ./out -- sh -c 'echo lint: >>Makefile; ln -s src link; chmod +x src/cart.py'
wsfs check -- sh -c 'cat src/cart.py; exit 4' || test $? = 4

wsfs create -C ~/fix-login --link ~/tasks/login login
wsfs run -w login -- sh -c 'echo login >~/note; echo fix >>src/cart.py; git commit -qam fix; ! git config core.pager x'

wsfs create old
wsfs run -w old -- touch from-old
wsfs archive old
"""

# A script, and the keys of its JSON whose values depend on the machine, the time or the release.
CALLS = {
    "wsfs list --json": "",
    "wsfs log --json": "",
    "wsfs log --json -w login": "",
    "wsfs review --json": "",
    "wsfs review --json --all --full": "",
    "wsfs review --json -C ~/tasks/login": "",
    "wsfs review --json --workspace=old": "",
    "wsfs log >/dev/null; wsfs review >/dev/null; wsfs list >/dev/null; wsfs --version >/dev/null": "",
    "timeout 1 $WSFS log -f --json -w login": "",
    # Unpacking gave the inputs new inodes, so the record is read and found stale.
    "wsfs check --status --json -- sh -c 'cat src/cart.py; exit 4'": "reason changed",
    "wsfs check --status --json -- true": "reason",
    "wsfs check --force -- sh -c 'cat src/cart.py; exit 4'": "",
    "wsfs check --json --status sh -c 'cat src/cart.py; exit 4'": "time inputs",
    "wsfs check --trial cat Makefile": "",
    "wsfs explain --json --policy ~/rules .env .env.example 'two words' ~/cache /tmp/x src": "reason",
    "wsfs explain --json ~/.ssh ~/x": "rule reason",
    "wsfs explain --json --nested --native ./out --allow-host example.org --forward 5432 --publish 3000":
        "mounts rules environment",
    "wsfs explain --json -w login --profile codex --net none": "mounts rules environment",
    "wsfs run -- sh -c 'cat ~/note; pwd; echo $WSFS_WORKSPACE; cat /.wsfs; git status --short src'": "",
    "cd ~/tasks/login/src; wsfs run sh -c 'cat ~/note; pwd; git log --format=%s'": "",
    "wsfs run --directory=src --policy ~/rules --env B=c --profile none -- sh -c 'echo $A $B; ls -A ..'": "",
    "wsfs run --net none --ro . --rw ~/cache --no-guard path -- sh -c 'touch ~/cache/x; touch x'": "",
    "wsfs run --no-guard git-hooks --no-guard git-config --no-guard nested-repos -- git config a.b c; git config a.b": "",
    "wsfs run -- no-such-command": "",
    "wsfs run -- ./Makefile": "",
    "wsfs run -- sh -c 'kill $$'": "",
    "wsfs run --no-such-option": "",
    "wsfs run -w old -- true": "",
    "wsfs create old": "",
    "wsfs create --json --link ~/tasks/new new": "",
    "wsfs run -w login -- touch later; wsfs review --json --all -w login": "started",
    "mkfifo ~/go; wsfs run -w login -- sh -c 'echo; read -r _' <>~/go |"
    " { read -r _; wsfs enter login -- cat ~/note || echo failed; echo >~/go; }": "",
    "mkdir ~/view; wsfs mount --json --hide .env ~/view; test ! -e ~/view$PWD/.env; wsfs umount ~/view": "",
    "wsfs archive login; ls ~/tasks": "",
    "wsfs doctor --json": "checks",
}


class Machine(Host):
    """Its home is /home/me, by a bind in namespaces of each call's own: a store holds absolute paths."""

    def __init__(self):
        super().__init__()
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
            return {key: "any" if key in CALLS[script].split() else value for key, value in entries}

        result = self.at_home(script)
        output = json.loads(result.stdout, object_pairs_hook=loosen) if "--json" in script else result.stdout
        return {"status": result.returncode, "output": output}


def record(directory):
    first, second = Machine(), Machine()
    checked(first.at_home(HISTORY))
    checked(first.call("tar", "-cJf", directory / "home.tar.xz", "--owner=0", "--group=0", "-C", first.me, "."))
    second.unpack(directory)
    answers = {script: second.answer(script) for script in CALLS}
    lines = [f"{json.dumps(script)}:\n  {json.dumps(answer)}" for script, answer in answers.items()]
    (directory / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    first.close()
    second.close()


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
