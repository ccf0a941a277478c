"""The ways to reach a tree, each as a shell that stays open. All run with the caller's uid."""

import collections
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

WSFS = os.environ.get("WSFS", "wsfs")
TIMEOUT = 900

# The peers get the fastest options that keep their promises: no write is lost, fsync works, and
# bindfs shows the host's changes within its usual second. fuse-overlayfs does not allow for any.
BINDFS = "bindfs -f --multithreaded --no-allow-other --xattr-none -o auto_cache,negative_timeout=1"
OVERLAYFS = "fuse-overlayfs -f -o noacl,noxattrs=1,static_nlink,fast_ino=1"


def bubblewrap(tree, home):
    """The usual agent sandbox: a read-only system, new namespaces, and the project bound in."""
    argv = ["bwrap", "--unshare-all", "--share-net", "--die-with-parent"]
    for name in ("/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib64"):
        argv += ["--symlink", os.readlink(name), name] if os.path.islink(name) else ["--ro-bind-try", name, name]
    argv += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    return [*argv, "--ro-bind", f"{home}/.gitconfig", f"{home}/.gitconfig", "--bind", tree, tree, "--chdir", tree]


def mounted(session, server, inside=""):
    """A shell in what `server` mounts on view/, in namespaces that end with that shell."""
    script = f"""
        tree=$PWD; cd "$1"; mkdir view upper work tmp
        export TMPDIR=$PWD/tmp  # empty, as in a sandbox: npm keeps compiled code there
        {server} </dev/null >&2 &
        until mountpoint -q view; do kill -0 $!; sleep 0.01; done
        cd "view$2"
        exec setpriv --inh-caps -all --ambient-caps -all sh"""
    namespaces = ["--map-current-user", "--keep-caps", "--mount", "--pid", "--mount-proc", "--kill-child"]
    return ["unshare", *namespaces, "sh", "-ec", script, "sh", session.scratch, inside]


def bindfs(session):
    # libfuse 2 writes a page at a time without this option, and libfuse 3 refuses it.
    big_writes = '$(ldd "$(command -v bindfs)" | grep -q libfuse3 || echo -obig_writes)'
    return mounted(session, f'{BINDFS} {big_writes} {"-d" * session.trace} "$tree" view')


def overlayfs(session):
    layers = 'lowerdir="$tree",upperdir=upper,workdir=work'
    return mounted(session, f'{OVERLAYFS} {"-d" * session.trace} -o {layers} "$PWD/view"')


def wsfs(session):
    if session.trace:
        return mounted(session, f'{shlex.quote(WSFS)} mount -f --trace -C "$tree" view', session.tree)
    return [WSFS, "run", "--", "sh"]


def wsfs_native(session):
    tree = session.tree
    options = ["-C", tree.parent, "--native", tree, "--no-guard", "nested-repos"]  # a bind has no guards
    return [WSFS, "run", *options, "--", "sh", "-ec", f"cd {tree.name}; exec sh"]


SIDES = {
    "native": lambda session: ["sh"],
    "bubblewrap": lambda session: [*bubblewrap(session.tree, session.env["HOME"]), "sh"],
    "bindfs": bindfs,
    "fuse-overlayfs": overlayfs,
    "wsfs": wsfs,
    "wsfs-unsaved": lambda session: [WSFS, "run", "--undo-limit", "0", "--", "sh"],
    "wsfs-native": wsfs_native,
}
FUSE_SIDES = ("bindfs", "fuse-overlayfs", "wsfs")


class Process:
    def __init__(self, pid):
        self.pid = int(pid)

    def status(self, field):
        return re.search(rf"^{field}:(.*)", Path(f"/proc/{self.pid}/status").read_text(), re.M)[1].split()

    def memory(self, field):
        return int(self.status(field)[0]) * 1024

    def cpu_seconds(self):
        return time.clock_gettime(~self.pid << 3 | 2)  # the id that clock_getcpuclockid() makes

    def wakeups(self):
        threads = map(Process, os.listdir(f"/proc/{self.pid}/task"))
        return sum(int(thread.status("voluntary_ctxt_switches")[0]) for thread in threads)

    def descendants(self):
        found = subprocess.run(["pgrep", "-P", str(self.pid)], capture_output=True).stdout.split()
        children = list(map(Process, found))
        return children + [below for child in children for below in child.descendants()]


class Session:
    """A shell at the top of `tree` on one side. `server` is that side's FUSE server, if any."""

    END = "--end-of-script--"

    def __init__(self, side, tree, env, trace):
        self.tree, self.env, self.trace = tree, env, trace
        self.scratch = Path(tempfile.mkdtemp(dir=Path(env["HOME"]).parent))
        with open(self.scratch / "log", "a") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.shell = subprocess.Popen(side(self), cwd=tree, env={**env, "PWD": str(tree)}, text=True, **pipes)
        self.log = open(self.scratch / "log", errors="replace")
        self.sh("true")
        self.server = self._find_server(side)

    def _find_server(self, side):
        below = Process(self.shell.pid).descendants() if side in (bindfs, overlayfs, wsfs) else []
        if side is wsfs:
            return next((process for process in below if process.status("Name") == ["view-server"]), None)
        return next((process for process in below if process.status("Name") != ["sh"]), None)

    def sh(self, script):
        """Runs a script that must succeed, and returns its output."""
        signal.signal(signal.SIGALRM, lambda *_: self.shell.kill())
        signal.alarm(TIMEOUT)
        os.write(self.shell.stdin.fileno(), f"(set -e; {script}\n) </dev/null 2>&1; echo {self.END}$?\n".encode())
        output = ""
        while (line := self.shell.stdout.readline()) and self.END not in line:
            output += line
        signal.alarm(0)
        if not line.endswith(f"{self.END}0\n"):
            raise SystemExit(f"bench: {script} failed in {self.shell.args}:\n{output}{self.log.read()[-2000:]}")
        return output

    def new_requests(self):
        """Counts by operation what the server has traced since the last call."""
        time.sleep(0.1)  # RELEASE and FORGET arrive after the call that causes them
        text = self.log.read()
        pattern = r"opcode: (\w+)" if "opcode: " in text else r"^([a-z_]+)\s"
        return collections.Counter(re.findall(pattern, text, re.M))

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            self.shell.kill()
        self.shell.communicate(timeout=TIMEOUT)
        self.log.close()
        subprocess.run(["chmod", "-R", "u+rwX", self.scratch], check=True)
        shutil.rmtree(self.scratch)
