"""Masters and tablet servers as real processes, and who leads what."""

import contextlib
import json
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from harness.programs import PUKU, run, run_puku
from harness.protobuf import Message
from harness.rpc import MASTER_SERVICE, Connection, RpcError, ServiceError, Status
from harness.server import Server, ServerFailure
from harness.stores import Puku, Store
from harness.tls import Credentials
from harness.waiting import wait_for

LEADER_ROLE = 1


@dataclass(frozen=True)
class Tablet:
    id: bytes
    replicas: Sequence[Server]
    leader: Server | None  # As the master last heard; None also if that server is down or paused.


class Cluster:
    """Runs inside a `with` block. Leaving it stops every server, and raises ServerFailure if one
    of them exited unasked or drew a sanitizer report."""

    def __init__(
        self,
        root: Path,
        store: Store | None = None,
        *,
        masters: int = 1,
        tservers: int = 3,
        data_dirs: int = 1,
        master_flags: Sequence[str] = (),
        tserver_flags: Sequence[str] = (),
        racks: Sequence[str] = (),  # Of the first tablet servers; Puku only.
        secure: bool = False,  # With TLS, from `puku certs` in self.certs; Puku only.
    ) -> None:
        self.store = store or Puku()
        self.root = root
        self.data_dirs = data_dirs
        self.flags = {"master": master_flags, "tserver": tserver_flags}
        self.certs = root / "certs"
        self.tls = self.certs / "127.0.0.1"  # All servers share it.
        self.credentials: Credentials | None = None  # Of the harness's own calls: a server's.
        self.client_env: dict[str, str] = {}
        if secure:
            run_puku("certs", self.certs, "127.0.0.1")
            self.flags = {role: ["--tls", str(self.tls), *f] for role, f in self.flags.items()}
            self.credentials = Credentials(self.certs / "ca.crt", certificate=self.tls)
            (self.certs / "admin.jwt").write_text(self.token("admin", "--admin"))
            self.client_env["PUKU_CA"] = str(self.certs / "ca.crt")
            self.client_env["PUKU_TOKEN_FILE"] = str(self.certs / "admin.jwt")
        self.masters = [Server("master", root / f"master{i}") for i in range(masters)]
        self.tservers = [
            Server("tserver", root / f"tserver{i}", data_dirs) for i in range(tservers)
        ]
        self.servers = self.masters + self.tservers
        self.master_addresses = ",".join(server.address for server in self.masters)
        for server in self.servers:
            self.configure(server)
        for server, rack in zip(self.tservers, racks, strict=False):
            self.configure(server, "--rack", rack)

    def __enter__(self) -> Self:
        try:
            self.start(self.servers)
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def configure(self, server: Server, *flags: str) -> None:
        """Sets the command line of its next start: that of its role, and these flags."""
        command = self.store.command(server, self.master_addresses)
        server.command = [*command, *self.flags[server.role], *flags]
        server.env = self.store.env

    def add_tserver(self, *flags: str) -> Server:
        """Starts one more, with empty folders, and waits until the leading master knows it."""
        server = Server("tserver", self.root / f"tserver{len(self.tservers)}", self.data_dirs)
        self.configure(server, *flags)
        self.tservers.append(server)
        self.servers.append(server)
        self.start([server])
        return server

    def add_master(self) -> subprocess.CompletedProcess[str]:
        """Starts one more, with an empty folder, and gives the outcome of add-master. Puku only."""
        server = Server("master", self.root / f"master{len(self.masters)}")
        self.configure(server)
        self.masters.append(server)
        self.servers.append(server)
        self.master_addresses += f",{server.address}"
        server.start()
        return self.puku("cluster", "add-master", server.address)

    def start(self, servers: Sequence[Server]) -> None:
        """Starts those servers, and waits until the leading master has heard each tablet server."""
        for server in servers:
            server.start()
        wait_for("the tablet servers to register", self._all_registered)

    def restart_in_turn(self) -> None:
        """A rolling restart: each server gets its store's signal to stop, and starts again."""
        for server in self.servers:
            if self.store.stop_signal == signal.SIGTERM:
                server.terminate()
            else:
                server.kill()
            self.start([server])

    def close(self) -> None:
        failures = []
        for server in reversed(self.servers):
            try:
                server.close(self.store.stop_signal)
            except ServerFailure as failure:
                failures.append(str(failure))
        if failures:
            raise ServerFailure("\n\n".join(failures))

    def check(self) -> None:
        for server in self.servers:
            server.check()

    def server_at(self, address: str) -> Server:
        return next(server for server in self.servers if server.address == address)

    def cpu_seconds(self) -> float:
        return sum(server.cpu_seconds() for server in self.servers)

    def puku(
        self, *arguments: str | Path, stdin: str = "", status: int | None = 0
    ) -> subprocess.CompletedProcess[str]:
        """Runs a client command against this cluster. Raises unless it exits with status."""
        command = [PUKU, *arguments, "--masters", self.master_addresses]
        return run(command, stdin=stdin, env=self.client_env, status=status)

    def token(self, user: str, *flags: str) -> str:
        return run_puku("token", user, "--certs", self.certs, *flags).stdout.strip()

    def connect(self, address: str, credentials: Credentials | None = None) -> Connection:
        return Connection(address, credentials=credentials or self.credentials)

    def records(self, *arguments: str, status: int | None = 0) -> list[dict[str, Any]]:
        """What a client command prints as jsonl."""
        output = self.puku(*arguments, "--format", "jsonl", status=status).stdout
        return [json.loads(line) for line in output.splitlines()]

    def wait_until_well(self, *flags: str) -> None:
        """Waits until `puku cluster check`, with these flags, finds nothing wrong."""

        def is_well() -> bool:
            self.check()
            return self.puku("cluster", "check", *flags, status=None).returncode == 0

        try:
            wait_for("puku cluster check to pass", is_well)
        except TimeoutError:
            self.puku("cluster", "check", *flags)  # Raises, with the findings.

    def flushing(self, table: str) -> contextlib.AbstractContextManager[None]:
        live = [server for server in self.tservers if server.reachable]
        return self.store.flushing(table, self.master_addresses, live)

    def leader_master(self) -> Server:
        return wait_for("a leading master", self._find_leader_master)

    def ask_master(self, method: str, request: Message) -> Message:
        """Calls the leading master, waiting out elections and tables that are not ready."""

        def attempt() -> Message | None:
            try:
                with self.connect(self.leader_master().address) as connection:
                    return connection.checked_call(MASTER_SERVICE, method, request).body
            except (ConnectionError, RpcError):
                return None
            except ServiceError as error:
                if error.status in (Status.SERVICE_UNAVAILABLE, Status.ILLEGAL_STATE):
                    return None
                raise

        return wait_for(f"an answer to {method}", attempt)

    def tablets(self, table: str) -> list[Tablet]:
        """In partition order, once each has a reachable leader."""

        def attempt() -> list[Tablet] | None:
            tablets = self._locations(table)
            return tablets if all(tablet.leader for tablet in tablets) else None

        return wait_for(f"every tablet of {table} to have a leader", attempt)

    def leader(self, table: str) -> Server:
        """The tablet server that leads the most tablets of the table."""
        leaders = Counter(tablet.leader for tablet in self.tablets(table) if tablet.leader)
        return leaders.most_common(1)[0][0]

    def _find_leader_master(self) -> Server | None:
        self.check()
        for server in self.masters:
            if server.reachable:
                with contextlib.suppress(OSError, RpcError), self.connect(server.address) as peer:
                    if peer.call(MASTER_SERVICE, "ConnectToMaster", b"").number(2) == LEADER_ROLE:
                        return server
        return None

    def _all_registered(self) -> bool:
        asked = time.monotonic()
        heard = {
            _address(entry.message(2).message(1)): asked - (entry.number(3) + 1) / 1000
            for entry in self.ask_master("ListTabletServers", Message()).messages(2)
        }
        return all(heard.get(s.address, 0) > s.started for s in self.tservers if s.reachable)

    def _locations(self, table: str) -> list[Tablet]:
        request = Message({1: Message({2: table}), 5: 1000, 7: True})
        reply = self.ask_master("GetTableLocations", request)
        servers = [self.server_at(_address(info.message(2))) for info in reply.messages(4)]
        tablets = []
        for location in reply.messages(2):
            roles = {servers[peer.number(1)]: peer.number(2) for peer in location.messages(7)}
            leaders = [s for s, role in roles.items() if role == LEADER_ROLE and s.reachable]
            tablets.append(Tablet(location.blob(1), list(roles), leaders[0] if leaders else None))
        return tablets


def _address(host_port: Message) -> str:
    return f"{host_port.text(1)}:{host_port.number(2)}"
