"""The trials under faults and overload. Each runs on a cluster of its own, and gives one figure."""

import argparse
import contextlib
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace

from bench.client import Client, open_client
from bench.clusters import memory_flags, open_cluster
from bench.figures import MIB, Figure, duration
from bench.workloads.probes import (
    await_agreement,
    await_flushed,
    await_service,
    server_id,
    terms,
    write_all,
)
from harness import Cluster, Server, Store
from harness.programs import run_kudu, tethered
from harness.table import Table

KILLS_PER_CLUSTER = 4  # The longer a cluster has run, the longer Kudu takes to restart a server.
WARM_UP_S = 2
LOAD_LIMIT_S = 180
TABLE_TABLETS = 100  # Kudu starts afresh on a tablet that it has not created within 30 s.


@dataclass(frozen=True)
class Job:
    """The settings of Stream.java."""

    writers: int
    batch_rows: int
    value_bytes: int
    pause_ms: int
    timeout_ms: int = 30_000  # The client's default.


STEADY = Job(writers=1, batch_rows=200, value_bytes=100, pause_ms=10)
FLAT_OUT = Job(writers=4, batch_rows=2000, value_bytes=504, pause_ms=0)


@dataclass(frozen=True)
class Progress:
    rows: int
    failed_rows: int
    slowest_s: float  # Of the batches since the last report.

    @classmethod
    def of(cls, client: Client) -> "Progress":
        rows, failed_rows, slowest_s = client.run("progress").split()
        return cls(int(rows), int(failed_rows), float(slowest_s))


@contextlib.contextmanager
def streaming(cluster: Cluster, job: Job) -> Iterator[Client]:
    """Raises at the end unless the table has every row that was acknowledged."""
    with open_client(cluster, "stream", *astuple(job)) as client:
        client.run("start")
        client.run("await")
        time.sleep(WARM_UP_S)
        yield client
        client.run("stop")


def median_of(seconds: Sequence[float]) -> Figure:
    spread = f"{duration(min(seconds))} to {duration(max(seconds))}"
    return Figure(statistics.median(seconds), f"median of {len(seconds)}; {spread}")


def time_failovers(
    cluster: Cluster, job: Job, trials: int, strike: Callable[[Server], None]
) -> list[float]:
    seconds = []
    with streaming(cluster, job) as client:
        for _ in range(trials):
            await_agreement(cluster.tservers)
            client.run("await")
            time.sleep(random.uniform(0.2, 1.2))  # So that no timer is in step with the trials.
            victim = cluster.leader("stream")
            started = time.monotonic()
            strike(victim)
            client.run("await")
            seconds.append(time.monotonic() - started)
            if victim.paused:
                victim.resume()
            else:
                cluster.start([victim])
    return seconds


def kill_leaders(store: Store, options: argparse.Namespace) -> Figure:
    seconds: list[float] = []
    while left := options.trials - len(seconds):
        with open_cluster(store, options) as cluster:
            seconds += time_failovers(cluster, STEADY, min(left, KILLS_PER_CLUSTER), Server.kill)
    return median_of(seconds)


def freeze_leaders(store: Store, options: argparse.Namespace) -> Figure:
    # By default Kudu's master lets the client keep calling a frozen server for five minutes.
    flags = {"Kudu": ["--table_locations_ttl_ms=1000"]}
    with open_cluster(store, options, master_flags=flags) as cluster:
        job = replace(STEADY, timeout_ms=1000)
        return median_of(time_failovers(cluster, job, options.trials, Server.pause))


def restart_tablets(store: Store, options: argparse.Namespace) -> Figure:
    flags = {"Kudu": ["--log_preallocate_segments=false"]}  # Or each tablet takes 8 MiB at once.
    with open_cluster(store, options, tservers=1, tserver_flags=flags) as cluster:
        (server,) = cluster.tservers
        tables = [
            Table.create(cluster, f"t{first}", min(TABLE_TABLETS, options.tablets - first), 1)
            for first in range(0, options.tablets, TABLE_TABLETS)
        ]
        rows = write_all(server, tables, range(1000))
        with contextlib.ExitStack() as stack:
            for table in tables:
                stack.enter_context(cluster.flushing(table.name))
            await_flushed(server)
        seconds = []
        for _ in range(options.restarts):
            rows += write_all(server, tables, range(rows, rows + 100))
            server.kill()
            started = time.monotonic()
            server.start()
            rows += await_service(server, tables, rows)
            seconds.append(time.monotonic() - started)
    return median_of(seconds)


def overload_memory(store: Store, options: argparse.Namespace) -> Figure:
    budget = options.memory * MIB
    row_bytes = FLAT_OUT.value_bytes + 8
    with open_cluster(store, options, tserver_flags=memory_flags(options.memory)) as cluster:
        with streaming(cluster, FLAT_OUT) as client:
            deadline = time.monotonic() + LOAD_LIMIT_S
            while (loaded := Progress.of(client).rows * row_bytes / budget) < 10:
                if time.monotonic() > deadline:
                    break
                client.run("scan")
                time.sleep(0.25)
        peak = max(server.peak_memory_bytes() for server in cluster.tservers)
    remark = f"{peak / MIB:.0f} of {options.memory} MiB, loading {loaded:.1f} times that"
    return Figure(peak / budget, remark, complete=loaded >= 10)


def move_replica(cluster: Cluster, tablet: str, source: Server, target: Server) -> None:
    ids = server_id(source), server_id(target)
    if cluster.store.name == "Kudu":
        run_kudu("tablet", "change_config", "move_replica", cluster.master_addresses, tablet, *ids)
    else:
        cluster.puku("cluster", "move-replica", tablet, *ids)


def move_under_load(store: Store, options: argparse.Namespace) -> Figure:
    with (
        open_cluster(store, options, tservers=4, master_flags=NO_BALANCER) as cluster,
        streaming(cluster, replace(FLAT_OUT, writers=2, pause_ms=50)) as client,
    ):
        Progress.of(client)
        for index in range(options.moves):
            tablets = cluster.tablets("stream")
            tablet = tablets[index % len(tablets)]
            assert tablet.leader
            (spare,) = set(cluster.tservers) - set(tablet.replicas)
            move_replica(cluster, tablet.id.decode(), tablet.leader, spare)
            moved = cluster.tablets("stream")[index % len(tablets)]
            if spare not in moved.replicas or tablet.leader in moved.replicas:
                raise RuntimeError(f"tablet {tablet.id.decode()} did not move")
            client.run("await")
        progress = Progress.of(client)
    remark = f"of {progress.rows} in {options.moves} moves"
    return Figure(progress.failed_rows, f"{remark}; slowest batch {duration(progress.slowest_s)}")


@contextlib.contextmanager
def hogs() -> Iterator[None]:
    """Two processes for each core, which only spin."""
    spin = tethered([sys.executable, "-c", "while True: pass"])
    processes = [subprocess.Popen(spin) for _ in range(2 * len(os.sched_getaffinity(0)))]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def count_elections(store: Store, options: argparse.Namespace) -> Figure:
    with (
        open_cluster(store, options, masters=3, master_flags=NO_BALANCER) as cluster,
        streaming(cluster, FLAT_OUT) as client,
    ):
        before, rows = terms(cluster.servers), Progress.of(client).rows
        with hogs():
            time.sleep(options.saturated)
        after, rows = terms(cluster.servers), Progress.of(client).rows - rows
    elections = sum(after[group] - term for group, term in before.items())
    remark = f"in {len(before)} groups, over {options.saturated} s and {rows} rows"
    return Figure(elections, remark, complete=rows > 0)


# Every new term is then an election. Kudu moves neither replicas nor leaders unless told to.
NO_BALANCER = {"Puku": ["--balance=off"]}
