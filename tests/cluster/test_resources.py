"""A tablet server stays within its memory, its log and its folders, and replicas still converge."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PUKU_BUILD, Cluster, wait_for
from harness.server import bytes_in
from harness.table import TABLET_SHIFT, Table, random_rows

StartCluster = Callable[..., Cluster]

MIB = 1 << 20
VALUE_BYTES = 1024
ROWS_PER_MIB = MIB // VALUE_BYTES
MEMORY_MIB = 64
SMALL_MEMORY = [f"--memory={MEMORY_MIB}M"]


def load(table: Table, mebibytes: int, writers: int = 2, seed: int = 0) -> dict[int, bytes]:
    """Writes that much in requests of a mebibyte, spread over the tablets."""

    def write(number: int) -> dict[int, bytes]:
        first = ((number % len(table.tablet_ids)) << TABLET_SHIFT) + number * ROWS_PER_MIB
        rows = random_rows(range(first, first + ROWS_PER_MIB), VALUE_BYTES, seed)
        table.write(rows)
        return rows

    with ThreadPoolExecutor(writers) as pool:
        return {k: v for rows in pool.map(write, range(mebibytes)) for k, v in rows.items()}


def test_a_load_of_several_times_the_memory_stays_within_it(start_cluster: StartCluster) -> None:
    cluster = start_cluster(tserver_flags=SMALL_MEMORY)
    table = Table.create(cluster, "t", tablets=2)
    rows = load(table, 5 * MEMORY_MIB, writers=2 * MEMORY_MIB)
    assert table.busy_replies > 0
    table.assert_holds(rows)
    # A sanitizer's shadow memory and quarantine dwarf the budget.
    if "-fsanitize" not in (PUKU_BUILD / "compile_commands.json").read_text():
        peaks = [server.peak_memory_bytes() // MIB for server in cluster.tservers]
        assert max(peaks) <= 1.2 * MEMORY_MIB


def test_the_log_is_trimmed_though_one_tablet_is_quiet(start_cluster: StartCluster) -> None:
    cluster = start_cluster(tservers=1, tserver_flags=SMALL_MEMORY)
    (server,) = cluster.tservers
    quiet = Table.create(cluster, "quiet", replicas=1)
    quiet.write({1: b"in the first segment"})
    busy = Table.create(cluster, "busy", replicas=1)
    rows = load(busy, 300)
    wait_for("the log to shrink", lambda: server.log_bytes() < 150 * MIB)

    server.restart()
    quiet.assert_holds({1: b"in the first segment"})
    busy.assert_holds(rows)


@pytest.mark.threads
def test_a_follower_catches_up_after_the_log_was_trimmed(start_cluster: StartCluster) -> None:
    cluster = start_cluster(tserver_flags=SMALL_MEMORY)
    table = Table.create(cluster, "t")
    rows = load(table, 1, seed=1)
    leader = cluster.leader("t")
    laggard, third = (server for server in cluster.tservers if server is not leader)

    laggard.kill()
    rows |= load(table, 200)
    cluster.puku("table", "flush", "t", status=None)  # Reports the replica that is down.
    wait_for("the logs to shrink", lambda: max(leader.log_bytes(), third.log_bytes()) < 150 * MIB)

    # Only the laggard can now complete a quorum, and after that write only it can be elected.
    cluster.start([laggard])
    third.kill()
    rows |= {0: b"last"}
    table.write({0: b"last"})
    leader.kill()
    cluster.start([third])
    wait_for("the laggard to lead", lambda: cluster.leader("t") is laggard)
    table.assert_holds(rows)


@pytest.mark.threads
def test_every_data_folder_is_used(start_cluster: StartCluster) -> None:
    cluster = start_cluster(tservers=1, data_dirs=3)
    (server,) = cluster.tservers
    table = Table.create(cluster, "t", tablets=48, replicas=1)
    rows = load(table, 48)
    cluster.puku("table", "flush", "t")
    sizes = [bytes_in([folder]) // MIB for folder in server.data_dirs]
    assert min(sizes) >= 1, sizes

    server.restart()
    table.assert_holds(rows)
    cluster.puku("table", "drop", "t")
    wait_for("the files to go", lambda: server.data_bytes() < MIB)
