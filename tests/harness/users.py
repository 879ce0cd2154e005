"""The users of a secure cluster: their tokens, connections, commands and HTTP requests."""

import http.client
import re
import subprocess
from pathlib import Path

from harness.cluster import Cluster
from harness.programs import PUKU, run
from harness.rpc import Connection
from harness.server import Server
from harness.tls import Credentials
from harness.waiting import PATIENCE_S, wait_for


def https_address(server: Server) -> str:
    def printed() -> list[str]:
        return re.findall(r"serves https://([^\s/]+)", server.output_path.read_text())

    return wait_for(f"{server} to serve HTTPS", printed)[-1]


class User:
    """Has only what is granted to the name. Without a name it is nobody, who may show a jwt."""

    def __init__(
        self, cluster: Cluster, name: str | None, *token_flags: str, jwt: str | None = None
    ) -> None:
        self.cluster = cluster
        self.name = name
        self.ca = cluster.certs / "ca.crt"
        self.jwt = cluster.token(name, *token_flags) if name else jwt
        self.credentials = Credentials(self.ca, jwt=self.jwt)

    def connect(self, server: Server) -> Connection:
        return Connection(server.address, credentials=self.credentials)

    def puku(
        self, *arguments: str | Path, stdin: str = "", status: int | None = 0
    ) -> subprocess.CompletedProcess[str]:
        command = [PUKU, *arguments, "--masters", self.cluster.master_addresses]
        env = {"PUKU_CA": str(self.ca), "PUKU_TOKEN": self.jwt or ""}
        return run(command, stdin=stdin, env=env, status=status)

    def get(self, server: Server, path: str) -> tuple[int, str]:
        """The status and the body."""
        context = self.credentials.context()
        peer = http.client.HTTPSConnection(
            https_address(server), timeout=PATIENCE_S, context=context
        )
        try:
            peer.request(
                "GET", path, headers={"Authorization": f"Bearer {self.jwt}"} if self.jwt else {}
            )
            reply = peer.getresponse()
            return reply.status, reply.read().decode(errors="replace")
        finally:
            peer.close()
