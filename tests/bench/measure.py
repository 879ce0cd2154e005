"""Runs the client's steps against one cluster, and measures what each costs the servers."""

import contextlib
import sys
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from bench.client import Client, open_client
from harness import Cluster

QUIET_WINDOW_S = 3.0
QUIET_CORES = 0.05  # Idle, Kudu's four servers use about a third of this.
SAMPLE_S = 0.1
SETTLE_LIMIT_S = 900
WARM_UP_SCANS = 3


@dataclass(frozen=True)
class Measurement:
    cpu_s: float  # Of all servers, until they were quiet.
    wall_s: float  # Until the client had its last reply.
    disk_bytes: int  # Of one replica, without the log.
    peak_memory_bytes: int  # Of the largest server, since it started.
    answer: str


class Session:
    """The Java client with its table on a cluster."""

    def __init__(self, cluster: Cluster, table: str, client: Client) -> None:
        self._cluster = cluster
        self._table = table
        self._client = client
        self._wait_for_quiet()

    def write(self, step: str) -> Measurement:
        """Includes the flushes and compactions that the writes leave for later."""
        self._announce(step)
        cpu_before, started = self._cluster.cpu_seconds(), time.monotonic()
        self._client.run(step)
        wall_s = time.monotonic() - started
        with self._cluster.flushing(self._table):
            cpu_s = self._wait_for_quiet() - cpu_before
        return self._measurement(cpu_s, wall_s, self._client.run("checksum"))

    def scan(self, step: str, repeats: int) -> Measurement:
        """The mean of warm scans."""
        self._announce(step)
        answers = {self._client.run(step) for _ in range(WARM_UP_SCANS)}
        self._wait_for_quiet()  # Kudu compiles a projection in the background when first used.
        cpu_before, started = self._cluster.cpu_seconds(), time.monotonic()
        answers |= {self._client.run(step) for _ in range(repeats)}
        cpu_s, wall_s = self._cluster.cpu_seconds() - cpu_before, time.monotonic() - started
        if len(answers) > 1:
            raise RuntimeError(f"repeats of {step} disagree: {answers}")
        return self._measurement(cpu_s / repeats, wall_s / repeats, answers.pop())

    def _wait_for_quiet(self) -> float:
        """The servers' CPU time at the start of the first quiet window."""
        samples: deque[float] = deque(maxlen=round(QUIET_WINDOW_S / SAMPLE_S) + 1)
        for _ in range(round(SETTLE_LIMIT_S / SAMPLE_S)):
            self._cluster.check()
            samples.append(self._cluster.cpu_seconds())
            window_is_full = len(samples) == samples.maxlen
            if window_is_full and samples[-1] - samples[0] < QUIET_CORES * QUIET_WINDOW_S:
                return samples[0]
            time.sleep(SAMPLE_S)
        raise TimeoutError(f"the servers were still busy after {SETTLE_LIMIT_S} s")

    def _measurement(self, cpu_s: float, wall_s: float, answer: str) -> Measurement:
        tservers = self._cluster.tservers
        disk = sum(server.data_bytes() for server in tservers) // len(tservers)
        memory = max(server.peak_memory_bytes() for server in tservers)
        return Measurement(cpu_s, wall_s, disk, memory, answer)

    def _announce(self, step: str) -> None:
        pids = ",".join(str(server.pid) for server in self._cluster.tservers)
        print(f"{self._cluster.store.name}: {self._table} {step} (pids {pids})", file=sys.stderr)


@contextlib.contextmanager
def open_session(cluster: Cluster, table: str, *settings: object) -> Iterator[Session]:
    with open_client(cluster, table, *settings) as client:
        yield Session(cluster, table, client)
