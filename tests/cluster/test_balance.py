"""Balancing with real processes: unasked, and by `puku cluster rebalance`."""

import csv
import io
import json
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable

import pytest

from harness import Cluster, wait_for
from harness.programs import PUKU, environment, tethered
from harness.table import TABLET_SHIFT, Table

StartCluster = Callable[..., Cluster]

UNASKED_OFF = ["--balance", "off"]


def counts(cluster: Cluster, table: str) -> tuple[list[int], list[int]]:
    """Each tablet server's replicas, and its leaders."""
    tablets = cluster.tablets(table)
    replicas = Counter(server for tablet in tablets for server in tablet.replicas)
    leaders = Counter(tablet.leader for tablet in tablets)
    return [replicas[s] for s in cluster.tservers], [leaders[s] for s in cluster.tservers]


def learners_added(cluster: Cluster) -> int:
    return sum(server.output().count("adds a learner") for server in cluster.tservers)


@pytest.mark.threads
def test_a_new_server_fills_up_under_writes(start_cluster: StartCluster) -> None:
    cluster = start_cluster()
    table = Table.create(cluster, "t", tablets=8)
    cluster.add_tserver()
    written: dict[int, bytes] = {}

    def write_and_look() -> bool:
        row = {(len(written) % 8 << TABLET_SHIFT) + len(written): b"value"}
        table.write(row)
        written.update(row)
        time.sleep(0.1)
        return counts(cluster, "t") == ([6] * 4, [2] * 4)

    wait_for("the new server to have its share", write_and_look)
    table.assert_holds(written)
    assert learners_added(cluster) == 6


@pytest.mark.threads
def test_an_interrupted_rebalance_goes_on_with_no_more_moves(start_cluster: StartCluster) -> None:
    cluster = start_cluster(master_flags=UNASKED_OFF)
    Table.create(cluster, "t", tablets=12)
    Table.create(cluster, "u", tablets=4, replicas=1)
    new = cluster.add_tserver()

    plan = cluster.records("cluster", "rebalance", "--dry-run", "--table", "t")
    moves = [record for record in plan if record["kind"] == "replica"]
    assert [(move["table"], move["to"]) for move in moves] == [("t", new.address)] * 9
    assert plan[-2] == {
        "kind": "table",
        "table": "t",
        "replica_skew_before": 12,
        "replica_skew_after": 0,
        "leader_skew_before": 4,
        "leader_skew_after": 0,
    }
    assert learners_added(cluster) == 0

    command = [str(PUKU), "cluster", "rebalance", "--max-moves", "1", "--format", "jsonl"]
    command += ["--masters", cluster.master_addresses]
    with subprocess.Popen(tethered(command), env=environment(), stdout=subprocess.PIPE) as first:
        assert first.stdout
        assert json.loads(first.stdout.readline())["kind"] == "replica"
        wait_for("the first move", lambda: learners_added(cluster))
        first.send_signal(signal.SIGINT)
        assert first.wait() == -signal.SIGINT

    second = cluster.puku("cluster", "rebalance", "--format", "csv")
    assert "the cluster is balanced" in second.stderr
    records = list(csv.DictReader(io.StringIO(second.stdout)))
    assert 0 < sum(record["kind"] == "replica" for record in records) <= 10
    skews = [(r["table"], r["replica_skew_after"], r["leader_skew_after"]) for r in records[-3:]]
    assert skews == [("t", "0", "0"), ("u", "0", "0"), ("", "0", "0")]
    assert counts(cluster, "t") == ([9] * 4, [3] * 4)
    assert counts(cluster, "u") == ([1] * 4, [1] * 4)
    assert learners_added(cluster) == 10


def test_racks_come_first_and_obstacles_are_named(start_cluster: StartCluster) -> None:
    cluster = start_cluster(master_flags=UNASKED_OFF, racks=["a", "a", "b"])
    Table.create(cluster, "t", tablets=4)
    lone = cluster.add_tserver("--rack", "c")
    assert "racks come first" in cluster.puku("cluster", "rebalance").stderr
    assert counts(cluster, "t") == ([2, 2, 4, 4], [1] * 4)

    missing = cluster.puku("cluster", "rebalance", "--table", "none", status=1)
    assert 'table "none" does not exist' in missing.stderr
    cluster.puku("cluster", "rebalance", "--max-moves", "0", status=2)

    lone.kill()
    wait_for(
        "the masters to miss it",
        lambda: any(s["state"] == "down" for s in cluster.records("cluster", "status")),
    )
    refusal = cluster.puku("cluster", "rebalance", status=1)
    assert f"not balanced: server {lone.address} is down" in refusal.stderr
