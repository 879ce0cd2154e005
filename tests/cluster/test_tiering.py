"""One table's way to a lake in a folder and back. tests/tiering/ has the long tests."""

from collections.abc import Callable
from pathlib import Path

import pytest

from harness import Cluster, wait_for
from harness.lake import lake_flags
from harness.months import Months, age_of, day_in


@pytest.mark.threads
def test_old_ranges_go_cold_take_late_writes_and_come_back(
    start_cluster: Callable[..., Cluster], tmp_path: Path
) -> None:
    cluster = start_cluster(master_flags=lake_flags(tmp_path / "lake"))
    table = Months(cluster, "t", "iceberg", {"lake.interval": "200ms"}, months=4)
    table.put([1, 3, 4], range(200))
    assert {each["reason"] for each in table.ranges()} == {"lake.tier-after is not set"}
    idle = cluster.puku("lake", "tier", "t")
    assert idle.stdout == "0 of 4 ranges cold, 4 hot and 0 on the way\n"
    assert "lake.tier-after is not set" in idle.stderr

    table.set({"lake.tier-after": age_of(4)})
    table.lake("tier")
    *old, young = table.ranges()
    assert [(each["state"], each["rows"], each["local_bytes"]) for each in old] == [
        ("cold", rows, 0) for rows in (200, 0, 200)
    ]
    assert (young["range"], young["state"]) == ("[2013-04-01, 2013-05-01)", "hot")
    assert table.status()["cold_bytes"] == sum(each["cold_bytes"] for each in old) > 0
    table.assert_whole()

    table.put([1, 2], range(190, 210), mark=1)
    table.delete(1, range(5))
    table.assert_whole()
    wait_for(
        "the ranges to go cold again",
        lambda: (
            [(r["state"], r["rows"]) for r in table.ranges()[:2]] == [("cold", 205), ("cold", 20)]
        ),
    )
    table.assert_whole()

    refusal = cluster.puku("table", "set", "t", "lake.format=", status=1).stderr
    assert "puku lake tier t --all --to hot" in refusal
    table.lake("tier", "--range", day_in(1), "--to", "hot")
    assert table.states() == ["hot", "cold", "cold", "hot"]
    table.lake("tier", "--all", "--to", "hot")
    table.set({"lake.format": ""})
    (tmp_path / "lake").rename(tmp_path / "gone")
    table.assert_whole()
