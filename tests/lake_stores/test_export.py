"""Exports to real servers, as outside readers find them there."""

import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from harness import Cluster, wait_for
from harness.lake import LakeTable, lake_flags
from harness.object_stores import ObjectStore
from harness.ports import HOST
from harness.remote_lake import files_under, read_copy

FORMATS = ("iceberg", "hudi")
DEFINITION = "(id BIGINT PRIMARY KEY, text STRING) PARTITION BY HASH (id) PARTITIONS 2"


@pytest.fixture
def cluster(
    remote: ObjectStore, start_cluster: Callable[..., Cluster], monkeypatch: pytest.MonkeyPatch
) -> Cluster:
    for name, value in remote.env.items():
        monkeypatch.setenv(name, value)
    return start_cluster(master_flags=lake_flags(f"{remote.root}/exports"))


@pytest.fixture
def assert_in_step(remote: ObjectStore, tmp_path: Path) -> Callable[[LakeTable, int], None]:
    def check(table: LakeTable, count: int) -> None:
        rows = read_copy(remote, table, tmp_path)
        assert rows.num_rows == count
        assert rows.sort_by("id").to_pylist() == sorted(table.scan(), key=lambda row: row["id"])

    return check


@pytest.mark.parametrize("lake_format", FORMATS)
def test_a_table_is_exported_amended_compacted_and_purged(
    remote: ObjectStore,
    cluster: Cluster,
    assert_in_step: Callable[[LakeTable, int], None],
    lake_format: str,
) -> None:
    table = LakeTable(cluster, "é: a+b", lake_format, DEFINITION, {"lake.keep": "1ms"})
    noise = random.Random(1)
    table.load("id,text", [(key, noise.randbytes(6000).hex()) for key in range(2000)])
    table.lake("sync")
    assert max(files_under(remote, table.location).values()) > 5 << 20  # It went in parts.
    assert_in_step(table, 2000)

    table.load("id,text", [(key, "changed") for key in range(1990, 2010)])
    table.load("id", [(key,) for key in range(100)], "--op", "delete")
    table.lake("sync")
    assert_in_step(table, 1910)

    table.lake("compact")
    table.lake("clean")
    assert_in_step(table, 1910)
    assert sum(".parquet" in path for path in files_under(remote, table.location)) == 2

    cluster.puku("table", "drop", table.name, "--purge-lake")
    assert not files_under(remote, table.location)


def last_error(table: LakeTable) -> Any:
    return table.status()["last_error"]


def test_writes_go_on_while_the_store_is_down_and_the_export_catches_up(
    remote: ObjectStore, cluster: Cluster, assert_in_step: Callable[[LakeTable, int], None]
) -> None:
    tables = [LakeTable(cluster, f, f, DEFINITION, {"lake.interval": "500ms"}) for f in FORMATS]
    for table in tables:
        table.load("id,text", [(key, "before") for key in range(100)])
        table.lake("sync")

    remote.kill()
    try:
        for table in tables:
            table.load("id,text", [(key, "meanwhile") for key in range(50, 150)])
            table.load("id", [(0,)], "--op", "delete")
        for table in tables:
            problem = wait_for("an error", partial(last_error, table))
            assert table.location in problem
            assert f"no answer from {HOST}:" in problem
    finally:
        remote.start()

    for table in tables:
        table.lake("sync")
        assert last_error(table) is None
        assert_in_step(table, 149)


def test_a_stranger_is_told_why_and_no_secret_is_shown(
    remote: ObjectStore, start_cluster: Callable[..., Cluster], monkeypatch: pytest.MonkeyPatch
) -> None:
    wrong = {"AWS_SECRET_ACCESS_KEY": "mistyped-secret", "HADOOP_USER_NAME": "stranger"}
    for name, value in {**remote.env, **wrong}.items():
        monkeypatch.setenv(name, value)
    cluster = start_cluster(master_flags=lake_flags(f"{remote.root}/refused"))
    table = LakeTable(cluster, "t", "iceberg", DEFINITION)
    refused = cluster.puku("lake", "sync", "t", status=1)
    assert table.location in refused.stderr
    assert "SignatureDoesNotMatch" in refused.stderr or "user=stranger" in refused.stderr
    for text in (refused.stderr, *(server.output() for server in cluster.servers)):
        assert "mistyped-secret" not in text
