"""An emulated guest that serves NFS to itself, and client machines within it.

Emulation is slow, so the tests run out here and send shell scripts in.
"""

import itertools
import os
import subprocess
from pathlib import Path
from shlex import quote

from harness import TEXT, Sandbox, checked

SCRIPT_SECONDS = 90
NUMBERS = itertools.count()

TEMPLATE = """
    mkdir -m 700 /srv/template; cd /srv/template; export HOME=$PWD
    git config --global user.name Test; git config --global user.email test@example.invalid
    git init -q --template= -b main project; cd project; mkdir .git/hooks
    echo hello >README; git add .; git commit -qm first
    chown -R user:user /srv/template"""


class Guest(Sandbox):
    """The server. Its scripts run as root, and see the export at /srv/home."""

    def __init__(self, directory):
        files = Path(os.environ["WSFS_NFS_GUEST"])
        self.console = directory / "console"
        disk = directory / "disk"
        subprocess.run(["/sbin/mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", disk, "1G"], check=True)
        argv = [
            *"qemu-system-x86_64 -accel tcg -smp 1 -m 1024 -nic none -nodefaults -display none -no-reboot".split(),
            *("-kernel", files / "vmlinuz", "-initrd", files / "initrd", "-serial", f"file:{self.console}"),
            *("-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests"),
            *("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"),
            *"-device virtio-serial -chardev stdio,id=shell -device virtserialport,chardev=shell".split(),
        ]
        for tag, path in {"usr": "/usr", "tools": files / "tools", "stage": Path(__file__).parents[1]}.items():
            path = str(path).replace(",", ",,")
            argv += ["-virtfs", f"local,path={path},mount_tag={tag},security_model=none,readonly=on,multidevs=remap"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *argv], **pipes, **TEXT)
        assert self.process.stdout.readline() == "ready\n", self.process.stderr.read() + self.console.read_text()
        self.sh(TEMPLATE)

    def close(self):
        self.process.kill()
        self.process.communicate()


class Home:
    """A home of mode 0700 on the export. It holds `project`, a repository with README committed."""

    def __init__(self, guest, version, options):
        self.guest, self.version, self.options = guest, version, options
        self.path = f"/home/user{next(NUMBERS)}"
        self.on_server = f"/srv{self.path}"
        self.clients = []
        guest.sh(f"cp -a /srv/template {self.on_server}")

    def close(self):
        for client in self.clients:
            client.crash()


class Client:
    """A machine that mounts the home. Scripts run there as its owner, in the project."""

    def __init__(self, home):
        self.guest = home.guest
        number = next(NUMBERS)
        self.name = f"client{number}"
        self.seconds = SCRIPT_SECONDS
        self.env = {"HOME": home.path, "PATH": "/opt:/usr/bin", "XDG_RUNTIME_DIR": "/run/user/1000"}
        # Mounts of one address would be one client to the server, and share its delegations.
        export = f"127.1.{number // 256}.{number % 256}:{'/srv/home' if home.version == '3' else '/'}"
        options = ",".join([f"vers={home.version}", *home.options])
        self.pid = self.guest.sh(f"""
            mkfifo /tmp/{self.name}
            unshare --mount --uts --pid --fork --mount-proc \\
                client {self.name} {export} {options} >/tmp/{self.name} 2>&1 &
            read -r answer </tmp/{self.name}; [ "$answer" = ready ] || {{ echo "$answer"; exit 1; }}
            cat /proc/$!/task/$!/children""").strip()
        home.clients.append(self)

    def _as_root(self, command):
        return f"nsenter --target {self.pid} --mount --uts --pid {command}"

    def _as_user(self, script):
        env = " ".join(f"{name}={value}" for name, value in self.env.items())
        script = quote(f"cd ~/project; {script}")
        return self._as_root(f"--setuid 1000 --setgid 1000 env -i {env} sh -ec {script}")

    def root(self, script):
        return self.guest.attempt(self._as_root(f"sh -ec {quote(script)}"))

    def attempt(self, script):
        """Returns a CompletedProcess, unchecked, with stderr merged into stdout."""
        return self.guest.attempt(f"exec timeout -s KILL {self.seconds} {self._as_user(script)}")

    def sh(self, script):
        return checked(self.attempt(script)).stdout

    def run(self, script, options=""):
        """A script in a sandbox that must succeed."""
        return self.sh(f"wsfs run {options} -- sh -ec {quote(script)}")

    def shell(self, command="sh"):
        return Shell(self.guest, self._as_user(command))

    def start(self, options=""):
        return self.shell(f"wsfs run {options} -- sh")

    def crash(self):
        """Kills every process of the machine."""
        if self.pid:
            self.guest.sh(f"kill -KILL {self.pid}")
        self.pid = None


class Shell:
    """A shell that stays open in the guest. Its variables and descriptors outlast a script."""

    END = "--end-in-guest--"

    def __init__(self, guest, command):
        self.guest = guest
        self.fifo = f"/tmp/shell{next(NUMBERS)}"
        guest.sh(f"""
            mkfifo {self.fifo}.in {self.fifo}.out
            (set +e; {command}; echo {self.END}$?; exec sleep 100) <>{self.fifo}.in 1<>{self.fifo}.out 2>&1 &""")
        self.sh("true")

    def _send(self, line):
        return f"printf '%s\\n' {quote(line)} >{self.fifo}.in"

    def _receive(self):
        return f"timeout {SCRIPT_SECONDS} sed '/{self.END}/q' {self.fifo}.out"

    def _result(self, script):
        output, status = self.guest.sh(script).split(self.END)
        return subprocess.CompletedProcess(script, int(status), output, "")

    def _wrapped(self, script):
        return f"(set -e; {script}\n) </dev/null; echo {self.END}$?"

    def tell(self, line):
        """A line for the shell itself, such as `exec 5<file`."""
        checked(self._result(f"{self._send(f'{line}; echo {self.END}$?')}; {self._receive()}"))

    def begin(self, script):
        self.guest.sh(self._send(self._wrapped(script)))

    def finish(self):
        return self._result(self._receive())

    def attempt(self, script):
        return self._result(f"{self._send(self._wrapped(script))}; {self._receive()}")

    def sh(self, script):
        return checked(self.attempt(script)).stdout

    def stop(self):
        checked(self._result(f"{self._send('exit 0')}; {self._receive()}"))
