"""Cold ranges while their lake cannot be read, or their servers have no room."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from harness import Cluster, wait_for
from harness.lake import lake_flags
from harness.months import Months, age_of, day_in
from harness.object_stores import SeaweedFs
from harness.volume import Volume


def finding(cluster: Cluster, kind: str) -> dict[str, Any] | None:
    findings = cluster.records("cluster", "check", status=None)
    return next((each for each in findings if each["kind"] == kind), None)


@pytest.mark.parametrize(("outage", "lake_format"), [("stopped", "iceberg"), ("frozen", "hudi")])
def test_hot_ranges_go_on_and_cold_ones_fail_clearly(
    s3: SeaweedFs, start_cluster: Callable[..., Cluster], outage: str, lake_format: str
) -> None:
    cluster = start_cluster(master_flags=lake_flags(f"{s3.root}/{outage}"))
    table = Months(cluster, "t", lake_format, {"lake.tier-after": age_of(3)})
    table.put([1, 2, 3], range(500))
    table.lake("tier")
    hot = ["scan", "t", "--where", f"day = '{day_in(3)}'"]

    (s3.kill if outage == "stopped" else s3.pause)()
    try:
        cluster.restart_in_turn()  # Servers start without their lake, and have nothing cached.
        failed = cluster.puku("scan", "t", "--format", "jsonl", status=1)
        assert table.location in failed.stderr
        assert ".parquet" in failed.stderr
        table.put([3], range(500, 600))
        assert len(cluster.records(*hot)) == 600
        assert table.states() == ["cold", "cold", "hot"]
        found = wait_for("the check to notice", lambda: finding(cluster, "cold-unreachable"))
        assert found["level"] == "critical"
        assert table.location in found["problem"]
        assert not finding(cluster, "failed-replica")
    finally:
        (s3.start if outage == "stopped" else s3.resume)()

    table.lake("sync")
    table.assert_whole()
    cluster.wait_until_well()


def test_a_lost_file_is_named_and_its_range_can_be_given_up(cluster: Cluster) -> None:
    table = Months(cluster, "t", "iceberg", {"lake.tier-after": age_of(2)})
    table.put([1], range(100))
    table.lake("tier")
    for path in table.data_files():
        Path(table.location, path).unlink()
    cluster.restart_in_turn()
    table.put([2], range(100))

    assert ".parquet" in cluster.puku("scan", "t", status=1).stderr
    found = wait_for("the check to notice", lambda: finding(cluster, "cold-unreachable"))
    assert ".parquet is missing" in found["problem"]
    failed = cluster.puku("lake", "tier", "t", "--all", "--to", "hot", status=1)
    assert ".parquet" in failed.stderr
    assert "cannot go hot" in str(finding(cluster, "tiering-stuck"))

    table.alter("DROP RANGE PARTITION '2013-01-01' <= VALUES < '2013-02-01'")
    table.forget(1)
    table.assert_whole()
    table.lake("sync")
    cluster.wait_until_well()


def test_a_write_waits_for_a_lost_file_and_cannot_keep_its_range(
    cluster: Cluster, tmp_path: Path
) -> None:
    table = Months(cluster, "t", "iceberg", {"lake.tier-after": age_of(3)})
    table.put([1], range(100))
    table.lake("sync")
    first_month = table.data_files()
    table.put([2], range(100))
    table.lake("tier")
    files = [Path(table.location, path) for path in table.data_files()]
    for path in files:
        path.rename(tmp_path / path.name)
    cluster.restart_in_turn()

    rows = "".join(f"{day_in(month)},1,5\n" for month in (1, 2))
    load = ["load", "t", "-", "--op", "update", "--timeout", "3s"]
    assert ".parquet" in cluster.puku(*load, stdin="day,id,n\n" + rows, status=1).stderr
    assert "see that the lake can be read" in str(finding(cluster, "no-leader"))
    table.put([3], range(100))
    cluster.puku("table", "set", "t", "history=200ms", "--timeout", "1s", status=1)
    april = "ALTER TABLE t ADD RANGE PARTITION '2013-04-01' <= VALUES < '2013-05-01'"
    cluster.puku("table", "alter", april, "--timeout", "1s", status=None)
    table.put([4], range(100))  # A new range does not wait for the alter before it.
    for path in files:
        if path.name in (Path(each).name for each in first_month):
            (tmp_path / path.name).rename(path)
    table.model[day_in(1), 1]["n"] = 5  # It was in the log.

    table.alter("DROP RANGE PARTITION '2013-02-01' <= VALUES < '2013-03-01'")
    table.forget(2)
    table.assert_whole()
    table.lake("tier")
    assert table.states() == ["cold", "hot", "hot"]
    cluster.wait_until_well()


def test_a_copy_that_has_lost_its_journal_can_be_replaced(
    cluster: Cluster, lake_format: str
) -> None:
    table = Months(cluster, "t", lake_format, {"lake.tier-after": age_of(3)})
    table.put([1, 2, 3], range(100))
    table.lake("tier")
    old = table.location
    (journal,) = {path.parent for path in Path(old).rglob("*.state")}
    shutil.rmtree(journal)
    cluster.restart_in_turn()
    assert "remove lake.format" in cluster.puku("lake", "sync", "t", status=1).stderr

    table.set({"lake.format": ""})
    table.set({"lake.format": lake_format})
    table.lake("tier")
    assert table.states() == ["cold", "cold", "hot"]
    shutil.rmtree(old)
    cluster.restart_in_turn()
    table.assert_whole()


def test_a_range_comes_back_only_where_there_is_room(tmp_path: Path) -> None:
    cluster = Cluster(tmp_path / "cluster", master_flags=lake_flags(tmp_path / "lake"))
    cramped = cluster.tservers[0]
    with Volume(tmp_path / "volume", 32) as volume:
        volume.hold(cramped.data_dirs[0])
        with cluster:
            table = Months(cluster, "t", "iceberg", {"lake.tier-after": age_of(2)})
            table.put([1], range(100))
            table.lake("tier")
            volume.fill()
            wait_for("the disk to be found full", lambda: finding(cluster, "disk-full"))
            refused = cluster.puku("lake", "tier", "t", "--all", "--to", "hot", status=1)
            assert f"tablet server {cramped.address} would need about" in refused.stderr
            assert not table.ranges()[0]["by_hand"]

            volume.unfill()
            cluster.wait_until_well()
            table.lake("tier", "--all", "--to", "hot")
            assert table.states() == ["hot"] * 3
            table.assert_whole()
