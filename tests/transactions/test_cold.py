"""Transactions on cold ranges."""

import datetime
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

import puku
from harness import Cluster, iceberg
from harness.lake import lake_flags
from harness.months import Months, day_in
from harness.scanned import assert_same, scan


@pytest.fixture
def cluster(start_cluster: Callable[..., Cluster], tmp_path: Path) -> Cluster:
    return start_cluster(master_flags=lake_flags(tmp_path / "lake"))


def row(month: int, key: int, n: int) -> dict[str, Any]:
    return {"day": day_in(month), "id": key, "n": n, "text": None}


def dated(*rows: dict[str, Any]) -> list[dict[str, Any]]:
    return [{**each, "day": datetime.date.fromisoformat(each["day"])} for each in rows]


def cold_months(cluster: Cluster, rows: int) -> Months:
    months = Months(cluster, "t", "iceberg", months=2)
    months.put([1, 2], range(rows))
    months.lake("tier", "--all", "--to", "cold")
    months.set({"history": "1m"})
    assert months.states() == ["cold", "cold"]
    return months


def assert_lasts(months: Months) -> None:
    months.assert_whole()
    months.cluster.restart_in_turn()
    months.assert_whole()
    months.lake("sync")
    assert_same(iceberg.read(months.location), scan(months))
    months.cluster.wait_until_well("--checksum")


def test_cold_rows_are_judged_changed_and_conflict(cluster: Cluster) -> None:
    months = cold_months(cluster, 100)
    with puku.connect(cluster.master_addresses) as client:
        table = client.open_table("t")
        loser, winner = client.transaction(), client.transaction()
        loser.update(table, dated(row(1, 1, -1), row(2, 2, -1)))
        with pytest.raises(puku.Error, match="already present"):
            winner.insert(table, dated(row(1, 5, -2)))
        winner.update(table, dated(row(1, 3, -2)))
        winner.delete(table, dated({"day": day_in(2), "id": 2}))
        winner.commit()
        with pytest.raises(puku.ConflictError):
            loser.commit()
    months.model[day_in(1), 3] = row(1, 3, -2)
    del months.model[day_in(2), 2]
    assert_lasts(months)


def test_an_overwrite_touches_only_the_cold_rows_that_differ(cluster: Cluster) -> None:
    months = cold_months(cluster, 10000)  # Enough for the staged rows to be attached.
    since = datetime.datetime.now(datetime.UTC).isoformat()
    months.forget(2)
    del months.model[day_in(1), 7]
    months.model[day_in(1), 8] = row(1, 8, -1)
    with puku.connect(cluster.master_addresses) as client:
        table = client.open_table("t")
        with client.transaction() as transaction:
            transaction.overwrite(table, dated(*months.model.values()))
    events = cluster.records("changes", "t", "--from", since)
    assert sorted(event["op"] for event in events) == ["d"] * 10001 + ["u"]
    assert_lasts(months)
