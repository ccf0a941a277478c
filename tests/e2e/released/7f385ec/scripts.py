"""The second release: steps, checkpoints, held files and keys, tasks, saved grants and owned worktrees."""

HISTORY = r"""
cd ~/shop
git init -q --template=
mkdir src .git/hooks ~/data
echo cart >src/cart.py; echo notes >notes; echo gone >gone; seq 20000 >large; echo data >~/data/file
git add src gone; git commit -qm first

wsfs create steps
wsfs run -w steps -- sh -c 'echo one >>src/cart.py; rm gone large; mkdir new; echo a >new/a; ln new/a new/b
    wsfs checkpoint inside; echo two >notes; mv src lib; git add -A lib src gone; git commit -qm second; git tag v1'
wsfs checkpoint -w steps between
wsfs run -w steps -- sh -c 'echo three >>lib/cart.py; rm -r new; git branch side'
wsfs run -w steps -- sh -c 'echo four >notes; echo x >last'
wsfs undo -w steps

git init -q --template= ~/tools; cd ~/tools; mkdir .git/hooks
echo tool >tool; git add tool; git commit -qm first
wsfs create hooks
wsfs run -w hooks -- sh -c 'echo true >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
    echo false >.git/hooks/pre-push; git config core.pager cat; git config --global alias.hi "!echo hi"'

wsfs new fix
wsfs allow -w fix --save --ro ~/data
wsfs run -w fix --worktrees -- sh -c 'echo fix >>tool; git commit -qam fix; echo draft >>tool; git stash -q
    git worktree add -q inner'
"""

STATE = "cat notes */cart.py; ls; git for-each-ref --format='%(refname)'; git log --format=%s"

# A script, and the keys of its JSON whose values depend on the machine, the time or the release.
CALLS = {
    "wsfs list --json": "size last_use",
    "wsfs history -w steps | grep -c -e between -e inside": "",
    f"wsfs redo -w steps >/dev/null; {STATE}": "",
    f"wsfs undo -w steps >/dev/null; {STATE}": "",
    "wsfs diff -w steps --to between | grep '^[-+]'": "",
    f"wsfs undo -w steps --to between >/dev/null; {STATE}; stat -c %h new/a": "",
    "wsfs undo -w steps --to inside >/dev/null; cat notes src/cart.py; ls; git log --format=%s; git tag": "",
    "wsfs undo -w steps --to 1 >/dev/null; cat src/cart.py gone; cksum large; ls; git status --short": "",
    "wsfs run -w hooks -- sh -c 'cat .git/hooks/*; git config core.pager; git hi'; ls ~/tools/.git/hooks": "",
    "cd ~/tools; wsfs discard -w hooks .git/hooks/pre-push >/dev/null; wsfs run -w hooks -- ls .git/hooks": "",
    "cd ~/tools; wsfs accept -w hooks --all >/dev/null; ls .git/hooks; git config core.pager; git hi": "",
    "wsfs run -w fix -- sh -c 'cat ~/data/file; git log --format=%s; git stash list --format=%gs | cut -c-10'": "",
    "wsfs run -w fix --worktrees -- sh -c 'git worktree remove inner; git branch -qd inner; git stash pop -q; cat tool'": "",
    "wsfs rm fix": "",
    "wsfs rm --force fix >/dev/null; ls ~/tools.worktrees || true; git -C ~/tools branch": "",
}
