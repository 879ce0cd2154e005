"""What a large transaction takes from its servers, and gives back."""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa
import pytest

import puku
from harness import PUKU_BUILD, Cluster, hudi, iceberg, wait_for
from harness.lake import lake_flags
from harness.metrics import HTTP_FLAGS, scrape
from harness.server import bytes_in
from harness.transactions import unfinished

StartCluster = Callable[..., Cluster]

MIB = 1 << 20
MEMORY_MIB = 64
SMALL_MEMORY = [f"--memory={MEMORY_MIB}M", *HTTP_FLAGS]
VALUE_BYTES = 1024
ROWS_PER_MIB = MIB // VALUE_BYTES


def create(client: puku.Client, **settings: str) -> puku.Table:
    columns = {"id": pa.int64(), "part": pa.int64(), "value": pa.binary()}
    buckets = puku.Hash("id", 2)
    return client.create_table("t", columns, key="id", partition_by=buckets, settings=settings)


def part(number: int, keys: range, seed: int = 0) -> pa.Table:
    """Rows that do not compress."""
    noise = pa.py_buffer(random.Random(f"{number} {seed}").randbytes(len(keys) * VALUE_BYTES))
    values = pa.Array.from_buffers(pa.binary(VALUE_BYTES), len(keys), [None, noise])
    return pa.table({"id": keys, "part": [number] * len(keys), "value": values.cast(pa.binary())})


def in_order(mebibytes: range, seed: int = 0) -> Iterator[pa.Table]:
    return (part(n, range(n * ROWS_PER_MIB, (n + 1) * ROWS_PER_MIB), seed) for n in mebibytes)


def interleaved(mebibytes: range) -> Iterator[pa.Table]:
    """Each part spans all keys, so every file of the stage overlaps every other."""
    count = len(mebibytes)
    return (part(n, range(n, count * ROWS_PER_MIB, count)) for n in mebibytes)


def assert_holds(table: puku.Table, parts: Iterator[pa.Table]) -> None:
    expected = pa.concat_tables(parts).sort_by("id")
    found = table.scan(ordered=True).to_arrow()
    assert found.cast(expected.schema).equals(expected)


def disk_bytes(cluster: Cluster) -> int:
    return max(server.data_bytes() for server in cluster.tservers)


def row_memory_bytes(cluster: Cluster) -> float:
    return max(scrape(server)("memory_used_bytes", use="rows") for server in cluster.tservers)


@pytest.mark.parametrize("rows", [in_order, interleaved])
def test_one_of_four_times_the_memory(
    start_cluster: StartCluster, rows: Callable[[range], Iterator[pa.Table]]
) -> None:
    cluster = start_cluster(tserver_flags=SMALL_MEMORY)
    size = range(4 * MEMORY_MIB)
    with puku.connect(cluster.master_addresses, timeout=120) as client:
        table = create(client)
        table.upsert(in_order(range(8), seed=1))
        with client.transaction() as transaction:
            transaction.upsert(table, rows(size))
            leader = cluster.leader("t")
            peaks = [leader.peak_memory_bytes()]
            leader.kill()
            cluster.start([leader])
            assert table.scan().count() == 8 * ROWS_PER_MIB
        cluster.wait_until_well("--checksum")
        peaks += [server.peak_memory_bytes() for server in cluster.tservers]
        assert_holds(table, rows(size))
    print(f"peaks of {[peak // MIB for peak in peaks]} MiB")
    # A sanitizer's shadow memory and quarantine dwarf the budget.
    if "-fsanitize" not in (PUKU_BUILD / "compile_commands.json").read_text():
        assert max(peaks) <= 1.2 * MEMORY_MIB * MIB


def test_an_abandoned_one_frees_its_disk_and_memory(start_cluster: StartCluster) -> None:
    cluster = start_cluster(tserver_flags=SMALL_MEMORY)
    with puku.connect(cluster.master_addresses) as client:
        table = create(client)
        table.upsert(in_order(range(1)))
        cluster.puku("table", "flush", "t")
        disk, memory = disk_bytes(cluster), row_memory_bytes(cluster)

        transaction = client.transaction(label="abandoned", timeout=3)
        transaction.overwrite(table, in_order(range(40), seed=1))
        cluster.puku("table", "flush", "t")
        transaction.upsert(table, in_order(range(40, 44)))
        assert disk_bytes(cluster) > disk + 39 * MIB
        assert row_memory_bytes(cluster) > memory + 3 * MIB
        transaction.close()  # With a label, that only ceases to keep it alive.

        wait_for("it to expire", lambda: not unfinished(cluster))
        wait_for("its memory", lambda: row_memory_bytes(cluster) < memory + MIB)
        wait_for("its disk", lambda: disk_bytes(cluster) < disk + MIB)
        assert_holds(table, in_order(range(1)))
        with pytest.raises(puku.AbortedError, match=r"alive|expired"):
            client.transaction(label="abandoned").commit()


@pytest.mark.parametrize("lake_format", ["iceberg", "hudi"])
def test_an_overwrite_costs_what_differs(
    start_cluster: StartCluster, tmp_path: Path, lake_format: str
) -> None:
    cluster = start_cluster(tserver_flags=SMALL_MEMORY, master_flags=lake_flags(tmp_path / "lake"))
    size, changed = 64, 100
    with puku.connect(cluster.master_addresses, timeout=120) as client:
        table = create(client)
        table.upsert(in_order(range(size)))
        table.alter().set({"lake.format": lake_format, "lake.interval": "1h"}).apply()
        cluster.puku("lake", "sync", "t")
        cluster.puku("table", "flush", "t")
        location = cluster.records("lake", "status", "t")[0]["location"]
        disk, lake, start = disk_bytes(cluster), bytes_in([Path(location)]), table.now()

        # Of the first part, a hundred rows go and a hundred change. A hundred more are new.
        first, *rest = in_order(range(size))
        rewritten = part(0, range(changed, 2 * changed), seed=1)
        added = part(size, range(-changed, 0))
        parts = [added, rewritten, first.slice(2 * changed), *rest]
        for _ in range(3):
            table.overwrite(iter(parts))

        with table.changes(start, until="now", columns=["id"]) as changes:
            fed = [(change.op, change.instant) for change in changes]
        assert Counter(op for op, _ in fed) == dict.fromkeys("cud", changed)
        assert len({instant for _, instant in fed}) == 1
        assert_holds(table, iter(parts))

    cluster.puku("lake", "sync", "t")
    assert bytes_in([Path(location)]) - lake < MIB
    exported = (iceberg if lake_format == "iceberg" else hudi).read(location).sort_by("id")
    expected = pa.concat_tables(parts)
    assert exported.cast(expected.schema).equals(expected)
    wait_for("the staged copies to go", lambda: disk_bytes(cluster) < 1.1 * disk)


def test_the_disk_of_replaced_rows_goes_with_their_history(start_cluster: StartCluster) -> None:
    cluster = start_cluster(tserver_flags=SMALL_MEMORY)
    with puku.connect(cluster.master_addresses, timeout=120) as client:
        table = create(client, history="1s")
        for seed in range(3):
            table.overwrite(in_order(range(32), seed))
        cluster.puku("table", "flush", "t")
        wait_for("the old rows to go", lambda: disk_bytes(cluster) < 1.2 * 32 * MIB)
        assert_holds(table, in_order(range(32), seed=2))
