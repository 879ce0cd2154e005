"""What thousands of replicas cost while nobody asks anything of them."""

import argparse
import sys
import time

from bench.clusters import open_cluster
from bench.figures import Figure, Figures
from harness import Store

TABLE_TABLETS = 250
TABLET_ROWS = 100


def run(store: Store, options: argparse.Namespace) -> Figures:
    """Each of the three servers has a replica of every tablet, and leads about a third of them."""
    with open_cluster(store, options) as cluster:
        for first in range(0, options.replicas, TABLE_TABLETS):
            table, tablets = f"t{first}", min(TABLE_TABLETS, options.replicas - first)
            partitions = f"PARTITION BY HASH (id) PARTITIONS {tablets}" if tablets > 1 else ""
            ddl = f"CREATE TABLE {table} (id BIGINT PRIMARY KEY, name STRING) {partitions}"
            cluster.puku("table", "create", ddl)
            rows = "".join(f"{key},row {key}\n" for key in range(tablets * TABLET_ROWS))
            cluster.puku("load", table, "-", stdin=f"id,name\n{rows}")
            cluster.puku("table", "flush", table)
        servers = cluster.tservers
        print(f"Puku: idle (pids {','.join(str(each.pid) for each in servers)})", file=sys.stderr)
        time.sleep(options.idle / 4)
        before, started = [server.cpu_seconds() for server in servers], time.monotonic()
        time.sleep(options.idle)
        cpu_s = max(each.cpu_seconds() - was for each, was in zip(servers, before, strict=True))
        yield "idle-cpu", Figure(cpu_s / (time.monotonic() - started), count=options.replicas)
        memory = max(server.memory_bytes() for server in servers)
        yield "idle-memory", Figure(memory, count=options.replicas)
        cluster.wait_until_well()
