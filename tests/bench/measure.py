"""Runs the client's steps against one cluster, and measures what each costs the servers."""

import argparse
import contextlib
import math
import statistics
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from bench.client import QUICK_COMPILER, Client, open_client
from bench.clusters import memory_flags, open_cluster
from bench.figures import Figure
from harness import Cluster, Kudu, Store

MEMORY_MIB = 4096
QUIET_CORES = 0.05  # Idle, Kudu's four servers use about a third of this.
SAMPLE_S = 0.1
SETTLE_LIMIT_S = 900


class Session:
    """The Java client with its table on a cluster."""

    def __init__(self, cluster: Cluster, table: str, client: Client, quiet_s: float) -> None:
        self.cluster = cluster
        self.table = table
        self.client = client
        self._quiet_s = quiet_s
        self._idle_window_cpu_s = math.inf
        self.wait_for_quiet()

    def time(self, action: Callable[[], str], repeats: int = 1) -> Figure:
        """The mean CPU time and the median wall time of something that gives an answer."""
        answers, walls_s = set(), []
        cpu_before = self.cluster.cpu_seconds()
        for _ in range(repeats):
            started = time.monotonic()
            answers.add(action())
            walls_s.append(time.monotonic() - started)
        cpu_s = self.cluster.cpu_seconds() - cpu_before
        if len(answers) > 1:
            raise RuntimeError(f"repeats disagree: {answers}")
        return Figure(cpu_s / repeats, wall_s=statistics.median(walls_s), answer=answers.pop())

    def step(self, step: str, count: int = 0, repeats: int = 1) -> Figure:
        """Only what it costs until the client has its last reply."""
        pids = ",".join(str(server.pid) for server in self.cluster.tservers)
        print(f"{self.cluster.store.name}: {self.table} {step} (pids {pids})", file=sys.stderr)
        figure = self.time(lambda: self.client.run(step, count), repeats)
        return replace(figure, count=int(figure.answer.split()[0]))

    def write(self, step: str, count: int = 0) -> Figure:
        """Includes the flushes and compactions that the writes leave for later."""
        cpu_before = self.cluster.cpu_seconds()
        figure = self.step(step, count)
        return replace(figure, value=self.settle() - cpu_before)

    def scan(self, step: str, repeats: int) -> Figure:
        """Of warm scans. Kudu compiles a projection in the background when it is first used."""
        self.step(step, repeats=max(1, repeats // 4))
        self.wait_for_quiet()
        return self.step(step, repeats=repeats)

    def bulk_scan(self, step: str, repeats: int) -> Figure:
        """The answer is from a run of its own, since to read each row would keep the client busy
        for several times as long as the servers."""
        read = self.step(step)
        self.wait_for_quiet()
        drained = self.step(f"drain-{step}", repeats=repeats)
        if drained.count != read.count:
            raise RuntimeError(f"{step} gave {read.count} rows, and then {drained.count}")
        return replace(drained, answer=read.answer)

    def settle(self) -> float:
        """Has the store flush, and gives the servers' CPU time once they have no more to do."""
        with self.cluster.flushing(self.table):
            return self.wait_for_quiet()

    def compact_kudu(self, step: str) -> None:
        """Has Kudu fold all its deltas into its base files, which by itself it does only where they
        are large. It weighs a tablet's deltas after a flush, so each tablet is first written to by
        the step. Puku gets the same writes and the flush, and no other help."""
        store, flag = self.cluster.store, "tablet_delta_store_major_compact_min_ratio"
        with contextlib.ExitStack() as stack:
            if isinstance(store, Kudu):
                stack.enter_context(store.flag_set(self.cluster.tservers, flag, "0"))
            self.write(step, 200)

    def wait_for_quiet(self) -> float:
        """The servers' CPU time after the first quiet window, less what the idlest one has cost."""
        samples: deque[float] = deque(maxlen=math.ceil(self._quiet_s / SAMPLE_S) + 1)
        for _ in range(round(SETTLE_LIMIT_S / SAMPLE_S)):
            self.cluster.check()
            samples.append(self.cluster.cpu_seconds())
            window_cpu_s = samples[-1] - samples[0]
            if len(samples) == samples.maxlen and window_cpu_s < QUIET_CORES * self._quiet_s:
                self._idle_window_cpu_s = min(self._idle_window_cpu_s, window_cpu_s)
                return samples[-1] - self._idle_window_cpu_s
            time.sleep(SAMPLE_S)
        raise TimeoutError(f"the servers were still busy after {SETTLE_LIMIT_S} s")

    def checked(self, step: str, answer: str | None = None) -> str:
        """The step's answer, or this one. Raises unless the client's copy of the rows agrees."""
        answer = answer or self.client.run(step)
        if answer != (expected := self.client.run(f"expected-{step}")):
            raise RuntimeError(f"{self.cluster.store.name}'s {step} is {answer}, not {expected}")
        return answer

    def replica_bytes(self) -> int:
        """Of one copy of the table, without the log."""
        tservers = self.cluster.tservers
        return sum(server.data_bytes() for server in tservers) // len(tservers)


@contextlib.contextmanager
def open_session(
    store: Store,
    options: argparse.Namespace,
    table: str,
    *settings: object,
    memory_mib: int = MEMORY_MIB,
    master_flags: Sequence[str] = (),
    has_short_steps: bool = False,
) -> Iterator[Session]:
    flags = QUICK_COMPILER if has_short_steps else []
    with (
        open_cluster(
            store,
            options,
            master_flags={store.name: master_flags},
            tserver_flags=memory_flags(memory_mib),
        ) as cluster,
        open_client(cluster, table, *settings, flags=flags) as client,
    ):
        yield Session(cluster, table, client, options.quiet)


def added(first: Figure, second: Figure) -> Figure:
    """The cost of both, with the answer of the second."""
    assert first.wall_s
    assert second.wall_s
    wall_s, count = first.wall_s + second.wall_s, first.count + second.count
    return replace(second, value=first.value + second.value, wall_s=wall_s, count=count)
