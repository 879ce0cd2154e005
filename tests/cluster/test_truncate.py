"""Truncated tables, dropped ranges that are kept for the feed, and what consumers hold."""

import datetime
import urllib.request

import pytest

from harness import Cluster, hudi, iceberg, wait_for
from harness.catalog import CATALOG_FLAGS, catalog_url
from harness.lake import LakeTable, lake_flags

HASHED = "(id BIGINT PRIMARY KEY, n INT) PARTITION BY HASH (id) PARTITIONS 3"
RANGED = """(id BIGINT PRIMARY KEY, n INT)
    PARTITION BY RANGE (id) (PARTITION VALUES < 10, PARTITION 10 <= VALUES)"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    root = tmp_path_factory.mktemp("truncate")
    with Cluster(root, master_flags=[*lake_flags(root / "lake"), *CATALOG_FLAGS]) as shared:
        yield shared


def load(cluster, table, keys):
    cluster.puku("load", table, "-", stdin="id,n\n" + "".join(f"{key},0\n" for key in keys))


def keys_in(cluster, table, *flags):
    return sorted(row["id"] for row in cluster.records("scan", table, *flags))


def now():
    return datetime.datetime.now(datetime.UTC).isoformat()


def test_a_truncation_is_history_like_any_deletes(cluster):
    cluster.puku("table", "create", f"CREATE TABLE plain {HASHED}")
    load(cluster, "plain", range(50))
    cluster.puku("table", "flush", "plain")
    load(cluster, "plain", range(50, 60))
    before = now()
    assert cluster.puku("table", "truncate", "plain").stdout == "truncated table plain\n"
    load(cluster, "plain", [7, 70])
    cluster.puku("table", "set", "plain", "history=1h")  # Another definition.
    assert keys_in(cluster, "plain") == [7, 70]
    assert keys_in(cluster, "plain", "--as-of", before) == list(range(60))
    changes = cluster.records("scan", "plain", "--since", before)
    assert sorted(row["id"] for row in changes if not row["is_deleted"]) == [7, 70]
    assert len(changes) == 61

    cluster.puku("table", "alter", "ALTER TABLE plain ADD COLUMN more INT, TRUNCATE")
    assert keys_in(cluster, "plain") == []


@pytest.mark.parametrize(("lake_format", "read"), [("iceberg", iceberg.read), ("hudi", hudi.read)])
def test_the_lake_drops_a_truncated_tablets_files(cluster, lake_format, read):
    table = LakeTable(cluster, lake_format, lake_format, HASHED)
    for survivors in ([5], []):
        load(cluster, table.name, range(100))
        table.lake("sync")
        table.alter("TRUNCATE")
        load(cluster, table.name, survivors)
        table.lake("sync")
        assert [row["id"] for row in read(table.location).to_pylist()] == survivors
        assert table.status()["files"] == len(survivors)


def test_a_late_consumer_gets_the_rows_of_a_dropped_range_as_deletes(cluster):
    cluster.puku("table", "create", f"CREATE TABLE aging {RANGED} TBLPROPERTIES ('history'='0')")
    cluster.puku("changes", "aging", "--consumer", 'a "b"')
    load(cluster, "aging", [1, 11])
    drop = "DROP RANGE PARTITION VALUES < 10"
    cluster.puku("table", "alter", f"ALTER TABLE aging {drop}, {drop.replace('DROP', 'ADD')}")
    load(cluster, "aging", [1])
    cluster.puku("table", "truncate", "aging")
    cluster.puku("table", "compact", "aging")
    assert len(cluster.records("table", "tablets", "aging")) == 2
    verdict = cluster.puku("cluster", "check", "--table", "aging", "--checksum").stdout
    assert "2 tablets and 1 of dropped ranges; the replicas of 2 tablets" in verdict

    ops = {1: "", 11: ""}
    for change in cluster.records("changes", "aging", "--consumer", 'a "b"'):
        ops[(change["after"] or change["before"])["id"]] += change["op"]
    assert ops == {1: "cdcd", 11: "cd"}

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{catalog_url(cluster.masters[0])}/metrics") as reply:
        metrics = reply.read().decode()
    assert 'puku_consumer_lag_seconds{table="aging",consumer="a \\"b\\""} ' in metrics
    assert 'puku_consumer_max_hold_seconds{table="aging"} 259200\n' in metrics

    cluster.puku("table", "set", "aging", "consumer.max-hold=1ms")
    check = ("cluster", "check", "--table", "aging", "--format", "csv")
    wait_for("a warning", lambda: "consumer-expired" in cluster.puku(*check, status=None).stdout)
