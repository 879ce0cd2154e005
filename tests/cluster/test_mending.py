"""Real servers resume a copy, find damage before a scan does, and recover a lost majority."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import Cluster, wait_for
from harness.server import Server
from harness.table import Table, random_rows

StartCluster = Callable[..., Cluster]


def rowsets(server: Server) -> list[Path]:
    return sorted(server.data_dirs[0].glob("tablets/*/[0-9]*.rows"))


def load(cluster: Cluster, batches: int) -> tuple[Table, dict[int, bytes]]:
    """100 kB a batch, in one file on each replica."""
    table = Table.create(cluster, "t")
    rows: dict[int, bytes] = {}
    for first in range(0, batches * 100, 100):
        batch = random_rows(range(first, first + 100), 1000)
        table.write(batch)
        rows |= batch
    cluster.wait_until_well()
    cluster.puku("table", "flush", "t")
    return table, rows


@pytest.mark.threads
@pytest.mark.threads
def test_the_scrub_has_a_follower_and_a_leader_rebuilt(start_cluster: StartCluster) -> None:
    cluster = start_cluster(tserver_flags=("--scrub-interval", "500ms"))
    table, rows = load(cluster, 5)
    leader = cluster.leader("t")
    follower = next(server for server in cluster.tservers if server is not leader)
    for server in (follower, leader):
        (path,) = rowsets(server)
        with path.open("r+b") as file:
            file.seek(250_000)
            byte = file.read(1)[0]
            file.seek(250_000)
            file.write(bytes([byte ^ 1]))

        def is_rebuilt(server: Server = server, path: Path = path) -> bool:
            if "is damaged" not in server.output():
                return False  # No scan is to find it first.
            table.assert_holds(rows)
            return not path.exists() and bool(rowsets(server))

        wait_for("the replica to be rebuilt", is_rebuilt)
        cluster.wait_until_well("--checksum")


def test_a_throttled_copy_goes_on_after_kill_9(start_cluster: StartCluster) -> None:
    cluster = start_cluster(tserver_flags=("--copy-rate", "1M"))
    table, rows = load(cluster, 25)
    leaving = next(server for server in cluster.tservers if server is not cluster.leader("t"))
    new = cluster.add_tserver()
    tablet = table.tablet_ids[0].decode()

    def fetched() -> int:
        return sum(part.stat().st_size for part in new.data_dirs[0].glob("tablets/*/.*.rows.*"))

    with ThreadPoolExecutor() as pool:
        move = pool.submit(
            cluster.puku, "cluster", "move-replica", tablet, leaving.address, new.address
        )
        wait_for("half of the file", lambda: fetched() > 1_200_000)
        new.kill()
        held = fetched()
        new.start()
        move.result()
    found = [int(size) for size in re.findall(r"(\d+) of \d+ bytes are here", new.output())]
    assert found[0] == 0
    assert held - 2**16 <= found[1] < held
    cluster.wait_until_well("--checksum")
    table.assert_holds(rows)


def test_rebalance_waits_for_healing_that_is_one_long_copy(start_cluster: StartCluster) -> None:
    cluster = start_cluster(tserver_flags=("--copy-rate", "64K"))
    load(cluster, 8)  # Its copy outlasts the 10 s for which rebalance bears a standstill.
    new = cluster.add_tserver()
    with ThreadPoolExecutor() as pool:
        drain = pool.submit(cluster.puku, "cluster", "decommission", cluster.tservers[0].address)
        wait_for("the copy to begin", lambda: "bytes are here" in new.output())
        assert "1 tablet is being healed" in cluster.puku("cluster", "rebalance").stderr
        drain.result()


def test_recover_brings_a_tablet_back_from_one_of_three(start_cluster: StartCluster) -> None:
    cluster = start_cluster()
    table, rows = load(cluster, 2)
    rows |= random_rows(range(500, 510), 10)
    table.write(random_rows(range(500, 510), 10))
    tablet = table.tablet_ids[0].decode()
    assert "it has a leader" in cluster.puku("cluster", "recover", tablet, status=1).stderr
    survivor = cluster.leader("t")
    lost = [server for server in cluster.tservers if server is not survivor]
    for server in lost:
        server.kill()

    plan = cluster.puku("cluster", "recover", tablet[:8]).stdout
    assert all(f"{server.address}: gone for" in plan for server in lost)
    assert re.search(rf"acknowledged after 20\S+Z, .* {survivor.address}", plan)
    cluster.puku("cluster", "recover", tablet, "--confirm", "yes", status=2)
    wrong = cluster.puku("cluster", "recover", tablet, "--confirm", "0" * 16, status=1)
    assert "no longer as that plan found them" in wrong.stderr
    assert cluster.puku("cluster", "recover", tablet).stdout.split()[-1] == plan.split()[-1]

    cluster.puku("cluster", "recover", tablet, "--confirm", plan.split()[-1])
    rows |= random_rows(range(10), 10)
    table.write(random_rows(range(10), 10))
    cluster.start(lost)
    cluster.wait_until_well("--checksum")
    table.assert_holds(rows)
