"""Runs servers and clusters where they can reach nothing but each other."""

import os
import subprocess

from support import run

# Slurm's resolver wants an address besides 127.0.0.1.
LOOPBACK = "ip link set lo up; ip address add 127.0.0.2/8 dev lo"


def run_on_loopback(script, check=True):
    """Run a shell script in a network namespace of its own. What it starts ends with it."""
    alone = ["unshare", "--net", "--pid", "--kill-child", "--mount-proc"]
    alone += ["--map-root-user"] if os.getuid() else []
    return run(*alone, "sh", "-c", f"{LOOPBACK}\n{script}", check=check, stdin=subprocess.DEVNULL)
