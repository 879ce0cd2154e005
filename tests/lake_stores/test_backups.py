"""Backups in real servers."""

import random

import pytest

from harness import Cluster, run_puku
from harness.backups import back_up, listed, load
from harness.object_stores import ObjectStore


def test_a_table_is_backed_up_pruned_and_restored(
    remote: ObjectStore, cluster: Cluster, monkeypatch: pytest.MonkeyPatch
) -> None:
    for name, value in remote.env.items():
        monkeypatch.setenv(name, value)
    place, noise = f"{remote.root}/backups é", random.Random(1)
    cluster.puku("table", "create", "CREATE TABLE t (id INT PRIMARY KEY, text STRING)")
    load(cluster, "t", [{"id": key, "text": noise.randbytes(6000).hex()} for key in range(1000)])
    points = [back_up(cluster, "t", place)]
    load(cluster, "t", [{"id": key} for key in range(10, 1000)], "--op", "delete")
    points += [back_up(cluster, "t", place), back_up(cluster, "t", place, "--full")]
    assert [record["kind"] for record in listed(place)] == ["full", "incremental", "full"]
    for point in points:
        point.assert_restores(cluster, place)
    assert "removed 2 files" in run_puku("backups", "prune", place, "--keep", "1").stdout
    run_puku("backups", "verify", place)
    points[-1].assert_restores(cluster, place)
    cluster.puku("table", "drop", "t")
