"""What `puku cluster recover` makes of the transactions that a lagging survivor has rows of."""

from collections.abc import Callable

import pyarrow as pa
import pytest

import puku
from harness import Cluster, wait_for
from harness.metrics import HTTP_FLAGS, scrape
from harness.transactions import unfinished


def test_no_transaction_commits_with_the_part_that_a_survivor_has(
    start_cluster: Callable[..., Cluster],
) -> None:
    cluster = start_cluster(tserver_flags=HTTP_FLAGS)
    with puku.connect(cluster.master_addresses) as client:
        table = client.create_table("t", {"id": pa.int64()}, key="id", partition_by=())
        (tablet,) = cluster.tablets("t")
        survivor = next(server for server in cluster.tservers if server is not tablet.leader)
        ended, still_open = client.transaction(timeout=120), client.transaction(timeout=120)
        ended.upsert(table, pa.table({"id": [1]}))
        still_open.upsert(table, pa.table({"id": [2]}))
        cluster.puku("table", "flush", "t")

        survivor.kill()
        ended.upsert(table, pa.table({"id": [3]}))
        ended.commit()
        still_open.upsert(table, pa.table({"id": [4]}))
        for server in cluster.tservers:
            if server is not survivor:
                server.kill()
        cluster.start([survivor])

        def plan() -> str:
            done = cluster.puku("cluster", "recover", tablet.id.decode(), status=None)
            return done.stdout.split()[-1] if done.returncode == 0 else ""

        cluster.puku("cluster", "recover", tablet.id.decode(), "--confirm", wait_for("it", plan))
        with pytest.raises(puku.AbortedError, match="recovered"):
            still_open.commit()
        wait_for("the master to end it", lambda: not unfinished(cluster))
        wait_for("the survivor to ask", lambda: scrape(survivor)("stage_orphans_total") == 1)
        wait_for("both stages to go", lambda: scrape(survivor)("stages") == 0)
        assert table.scan().count() == 0

        with client.transaction() as transaction:
            transaction.upsert(table, pa.table({"id": [5]}))
        assert table.scan().to_arrow()["id"].to_pylist() == [5]
