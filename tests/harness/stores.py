"""What differs between the two stores that a Cluster can run."""

import contextlib
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from harness.programs import KUDU_ENV, KUDU_HOME, PUKU, Command, run_puku
from harness.protobuf import Message
from harness.rpc import GENERIC_SERVICE, Connection
from harness.server import Server


class Store(Protocol):
    name: str
    env: Mapping[str, str]
    stop_signal: signal.Signals

    def command(self, server: Server, masters: str) -> Command:
        """The command line of a server that fsyncs its log."""

    def memory_flag(self, mebibytes: int) -> str:
        """The flag that limits a tablet server's memory."""

    def flushing(
        self, table: str, masters: str, tservers: Sequence[Server]
    ) -> contextlib.AbstractContextManager[None]:
        """Has the table's rows leave memory. That may still be under way inside the block."""


class Puku:
    name = "Puku"
    env: Mapping[str, str] = {}
    stop_signal = signal.SIGTERM  # An orderly exit gives LeakSanitizer its turn.

    def command(self, server: Server, masters: str) -> Command:
        command = [str(PUKU), server.role, "--listen", server.address, "--masters", masters]
        for folder in server.data_dirs:
            command += ["--dir", str(folder)]
        if server.role == "tserver":
            command += ["--log-dir", str(server.log_dir)]
        return [*command, "--fsync", "on"]

    def memory_flag(self, mebibytes: int) -> str:
        return f"--memory={mebibytes}M"

    @contextlib.contextmanager
    def flushing(self, table: str, masters: str, tservers: Sequence[Server]) -> Iterator[None]:
        run_puku("table", "flush", table, "--masters", masters)
        yield


class Kudu:
    name = "Kudu"
    env: Mapping[str, str] = KUDU_ENV
    stop_signal = signal.SIGKILL

    def command(self, server: Server, masters: str) -> Command:
        command = [
            str(KUDU_HOME / "bin" / f"kudu-{server.role}"),
            f"--rpc_bind_addresses={server.address}",
            f"--fs_wal_dir={server.log_dir}",
            f"--fs_data_dirs={','.join(map(str, server.data_dirs))}",
            "--webserver_enabled=false",
            "--logtostderr",
            "--log_force_fsync_all=true",
            "--log_container_preallocate_bytes=0",  # So that sizes on disk are true.
            # Without these four it needs NTP, and probes the metadata addresses of clouds.
            "--unlock_experimental_flags",
            "--wall_clock_jump_detection=disabled",
            "--unlock_unsafe_flags",
            "--time_source=system_unsync",
        ]
        if server.role == "tserver":
            return [*command, f"--tserver_master_addrs={masters}"]
        return [*command, f"--master_addresses={masters}"] if "," in masters else command

    def memory_flag(self, mebibytes: int) -> str:
        return f"--memory_limit_hard_bytes={mebibytes << 20}"

    @contextlib.contextmanager
    def flushing(self, table: str, masters: str, tservers: Sequence[Server]) -> Iterator[None]:
        """Kudu has no flush command, so lower the age at which it flushes by itself."""
        with self.flag_set(tservers, "flush_threshold_secs", "0"):
            time.sleep(1)  # It looks for work four times a second.
            yield

    @contextlib.contextmanager
    def flag_set(self, servers: Sequence[Server], flag: str, value: str) -> Iterator[None]:
        """The running servers have that value inside the block."""
        defaults = [self._set_flag(server, flag, value) for server in servers]
        yield
        for server, default in zip(servers, defaults, strict=True):
            self._set_flag(server, flag, default)

    @staticmethod
    def _set_flag(server: Server, flag: str, value: str) -> str:
        forced = Message({1: flag, 2: value, 3: True})
        with Connection(server.address) as connection:
            reply = connection.call(GENERIC_SERVICE, "SetFlag", forced)
        assert reply.number(1) == 1, f"could not set {flag}: {reply.text(2)}"
        return reply.text(3)


STORES: Mapping[str, Store] = {"puku": Puku(), "kudu": Kudu()}
