"""What a run must not be able to leave for a later start of wsfs to run."""

import shutil
from pathlib import Path

from harness import WSFS, checked


def test_an_installation_in_a_writable_grant_stays_read_only(host):
    built = Path(shutil.which(WSFS))
    real = host.home / ".local/opt/bin/wsfs"
    real.parent.mkdir(parents=True)
    shutil.copy(built, real)
    shutil.copy(built.with_name("wsfs-proxy"), real.parent)
    called = host.home / ".local/wsfs"
    called.symlink_to(real)

    def attempt(script, *options):
        return host.call(called, "run", "--rw", "~/.local", *options, "--", "sh", "-ec", f"cd ~/.local; {script}")

    checked(attempt("touch opt/bin/other"))
    for script in (
        "rm opt/bin/wsfs",
        "rm wsfs",
        "echo x >>opt/bin/wsfs-proxy",
        "mv opt/bin opt/old",
        "mkdir -p opt/libexec/wsfs; touch opt/libexec/wsfs/wsfs-proxy",
    ):
        assert "Read-only file system" in attempt(script).stderr, script
    checked(attempt("rm opt/bin/wsfs-proxy", "--no-guard", "path"))
