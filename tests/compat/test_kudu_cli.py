"""Apache Kudu's own command-line tool, and so its C++ client, works unchanged."""

import json
import re

import pytest

from harness import Cluster
from harness.programs import run_kudu

pytestmark = [pytest.mark.portable, pytest.mark.threads]

THREADS, ROWS_PER_THREAD = 2, 5000
ROW = re.compile(r'^\(int64 key=(\d+), int32 int_val=(\d+), string string_val=".*"\)$', re.M)


def loadgen(cluster: Cluster, *options: str) -> str:
    sizes = [f"--num_threads={THREADS}", f"--num_rows_per_thread={ROWS_PER_THREAD}"]
    shape = ["--table_num_replicas=3", "--table_num_hash_partitions=2"]
    return run_kudu("perf", "loadgen", cluster.master_addresses, *sizes, *shape, *options).stdout


def tables(cluster: Cluster) -> list[str]:
    return run_kudu("table", "list", cluster.master_addresses).stdout.split()


def test_tserver_list(cluster: Cluster) -> None:
    listed = json.loads(
        run_kudu("tserver", "list", cluster.master_addresses, "--format=json").stdout
    )
    addresses = sorted(server["rpc-addresses"] for server in listed)
    assert addresses == sorted(server.address for server in cluster.tservers)
    assert len({server["uuid"] for server in listed}) == 3


def test_loadgen_writes_counts_and_drops(cluster: Cluster) -> None:
    before = tables(cluster)
    report = loadgen(cluster, "--run_scan", "--use_random_pk", "--table_num_range_partitions=2")
    assert re.search(rf"actual rows\s*: {THREADS * ROWS_PER_THREAD}\b", report), report
    assert tables(cluster) == before


def test_table_scan_shows_what_loadgen_wrote(cluster: Cluster) -> None:
    loadgen(cluster, "--keep_auto_table")
    (table,) = tables(cluster)

    def scan(*options: str) -> list[tuple[int, int]]:
        output = run_kudu("table", "scan", cluster.master_addresses, table, *options).stdout
        return sorted((int(key), int(number)) for key, number in ROW.findall(output))

    rows = scan()
    assert len(dict(rows)) == len(rows) == THREADS * ROWS_PER_THREAD
    bound = sorted(number for _, number in rows)[1000]
    for flushed in (False, True):
        if flushed:
            with cluster.flushing(table):
                assert scan() == rows
        selected = scan(f'--predicates=["AND", ["<", "int_val", {bound}]]')
        assert selected == [row for row in rows if row[1] < bound]
