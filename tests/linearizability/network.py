"""Hosts in network namespaces of their own, joined by a router that can drop their packets.

The router is this process's namespace, which has no way out. All of it ends with this process, and
none of it needs root.
"""

import os
import subprocess
import sys
from collections.abc import Iterable
from itertools import product
from pathlib import Path

from harness.programs import run, tethered
from harness.waiting import wait_for

ROUTER = "10.0.0.1"
INSIDE = "PUKU_IS_ROUTER"


def become_router(module: str) -> None:
    """Starts the program again in new user and network namespaces, unless it is there."""
    if INSIDE not in os.environ:
        path = os.environ["PATH"] + ":/usr/sbin:/sbin"
        command = ["unshare", "--map-root-user", "--net", sys.executable, "-m", module]
        os.execvpe("unshare", command + sys.argv[1:], {**os.environ, INSIDE: "1", "PATH": path})
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    _ip([], "link set lo up")


def _ip(prefix: list[str], *commands: str) -> None:
    run([*prefix, "ip", "-batch", "-"], stdin="\n".join(commands) + "\n")


class Host:
    def __init__(self, number: int) -> None:
        self.ip = f"10.0.1.{number + 1}"
        self._holder = subprocess.Popen(tethered(["unshare", "--net", "sleep", "infinity"]))
        namespace, own = Path(f"/proc/{self._holder.pid}/ns/net"), Path("/proc/self/ns/net")
        wait_for("a network namespace", lambda: namespace.readlink() != own.readlink())
        self.prefix = ["nsenter", f"--net={namespace}"]  # Runs a command on this host.
        link = f"host{number}"
        _ip(
            [],
            f"link add name {link} type veth peer name eth0 netns {self._holder.pid}",
            f"address add {ROUTER} peer {self.ip} dev {link}",
            f"link set {link} up",
        )
        _ip(
            self.prefix,
            "link set lo up",
            f"address add {self.ip} peer {ROUTER} dev eth0",
            "link set eth0 up",
            f"route add default via {ROUTER}",
        )


class Network:
    def __init__(self) -> None:
        self._hosts: list[Host] = []
        self._rules: set[str] = set()

    def add_host(self) -> Host:
        self._hosts.append(Host(len(self._hosts)))
        return self._hosts[-1]

    def cut(self, senders: Iterable[Host], receivers: Iterable[Host]) -> None:
        """Drops packets in that direction, without a word to either end."""
        rules = {f"from {a.ip} to {b.ip} blackhole" for a, b in product(senders, receivers)}
        _ip([], *(f"rule add {rule}" for rule in rules - self._rules))
        self._rules |= rules

    def heal(self) -> None:
        _ip([], *(f"rule delete {rule}" for rule in self._rules))
        self._rules.clear()
