"""The first release: workspaces, journals and checks."""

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
