"""Loopback ports that stay ours while a server is down."""

import contextlib
import random
import socket

HOST = "127.0.0.1"
# Below the kernel's ephemeral range, so no outgoing connection takes a dead server's port.
CANDIDATES = range(20000, 32000)


class Port:
    """A free port, claimed against other test runs by an abstract socket named after it."""

    def __init__(self) -> None:
        self._claim = socket.socket(socket.AF_UNIX)
        for number in random.SystemRandom().sample(CANDIDATES, 200):
            with contextlib.suppress(OSError), socket.socket() as probe:
                probe.bind((HOST, number))
                self._claim.bind(f"\0puku-test-port-{number}")
                self.address = f"{HOST}:{number}"
                return
        raise OSError("found no free port")

    def release(self) -> None:
        self._claim.close()
