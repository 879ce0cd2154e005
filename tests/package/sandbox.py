"""This machine as a user's would be: without the checkout, and with only a loopback network.

What is written to /usr, /etc and /var lands in memory, so a package can be installed for real. It
takes root, or sudo.
"""

import os
import subprocess
from pathlib import Path

from harness import PUKU_BUILD, ROOT
from harness.programs import run

SUDO = [] if os.geteuid() == 0 else ["sudo"]
PATH = "PATH=/usr/local/bin:/usr/sbin:/usr/bin"
SET_UP = """
    mount -t tmpfs tmpfs /run
    for top in usr etc var; do
        mkdir /run/$top /run/$top.work
        mount -t overlay -o lowerdir=/$top,upperdir=/run/$top,workdir=/run/$top.work overlay /$top
    done
    cp -r "$1" /run/home
    shift
    for hidden; do [ ! -d "$hidden" ] || mount -t tmpfs tmpfs "$hidden"; done
    ip link set lo up
    read -r pid _ </proc/self/stat
    echo "$pid"
    read -r _ || true
"""


class Sandbox:
    """Commands run as root in /run/home, a copy of a folder. Closing it ends their processes."""

    def __init__(self, home: Path) -> None:
        unshare = ["unshare", "--mount", "--net", "--pid", "--fork", "--propagation=private"]
        self._init = subprocess.Popen(
            [*SUDO, "env", PATH, *unshare, "sh", "-ec", SET_UP, "sh", home, PUKU_BUILD, ROOT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self._init.stdout
        self._pid = self._init.stdout.readline().strip()
        assert self._pid, "could not make the namespaces"
        self.shell("mount -t proc proc /proc")

    def close(self) -> None:
        self._init.communicate()

    def shell(self, script: str, status: int | None = 0) -> subprocess.CompletedProcess[str]:
        enter = ["nsenter", "--target", self._pid, "--mount", "--net", "--pid"]
        fresh = ["env", "-i", "-C", "/run/home", PATH, "HOME=/run/home", "LANG=C.UTF-8"]
        return run([*SUDO, *enter, *fresh, "bash", "-eo", "pipefail", "-c", script], status=status)

    def output(self, script: str) -> str:
        return self.shell(script).stdout

    def start(self, command: str, log: str, ready: str) -> None:
        """Runs it in the background, and waits until it has printed ready."""
        self.shell(f"""
            {command} >{log} 2>&1 </dev/null &
            until grep -qs '{ready}' {log}; do
                kill -0 $! || {{ cat {log} >&2; exit 1; }}
                sleep 0.05
            done
        """)
