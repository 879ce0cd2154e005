"""Automatic ranges on real servers. Midnight may pass, so no test leans on a single day."""

import datetime
import re
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import Cluster, hudi, iceberg, run_puku, wait_for
from harness.lake import LakeTable, lake_flags

COLUMNS = "(day DATE, id INT, PRIMARY KEY (day, id))"
RANGED = f"{COLUMNS} PARTITION BY RANGE (day) ()"
TODAY = datetime.datetime.now(datetime.UTC).date()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    root = tmp_path_factory.mktemp("ranges")
    with Cluster(root, master_flags=lake_flags(root / "lake")) as shared:
        yield shared


def day(offset):
    return str(TODAY + datetime.timedelta(days=offset))


def create(cluster, name, definition, settings, status=0):
    properties = ", ".join(f"'{key}' = '{value}'" for key, value in settings.items())
    statement = f"CREATE TABLE {name} {definition} TBLPROPERTIES ({properties})"
    return cluster.puku("table", "create", statement, status=status).stderr


def load(cluster, table, offsets, status=0):
    rows = "".join(f"{day(offset)},{offset}\n" for offset in offsets)
    return cluster.puku("load", table, "-", stdin=f"day,id\n{rows}", status=status).stderr


def offsets_in(cluster, table):
    return sorted(row["id"] for row in cluster.records("scan", table))


def ddl(cluster, table):
    return cluster.puku("table", "describe", "--ddl", table).stdout


def test_a_new_table_takes_the_present_and_names_the_setting_for_the_rest(cluster):
    hourly = "(at TIMESTAMP PRIMARY KEY) PARTITION BY HASH (at) PARTITIONS 2, RANGE (at) ()"
    create(cluster, "hourly", hourly, {"range.every": "hour"})
    now = datetime.datetime.now(datetime.UTC)
    cluster.puku("load", "hourly", "-", stdin=f"at\n{now.isoformat()}\n")
    late = f"at\n{(now - datetime.timedelta(hours=2)).isoformat()}\n"
    refusal = cluster.puku("load", "hourly", "-", stdin=late, status=1).stderr
    assert "with range.every=hour, set range.from for earlier rows" in refusal
    cluster.puku("table", "set", "hourly", f"range.from={now - datetime.timedelta(hours=2)}")
    cluster.puku("load", "hourly", "-", stdin=late)
    assert len(cluster.records("scan", "hourly")) == 2

    cluster.puku("table", "create", ddl(cluster, "hourly").replace("hourly", "twin"))


def test_ranges_by_hand_are_fitted_around_and_the_present_comes_back(cluster):
    own = f"'{day(1)}' <= VALUES < '{day(3)}'"
    partitions = f"HASH (id) PARTITIONS 2, RANGE (day) (PARTITION {own} HASH (id) PARTITIONS 3)"
    create(cluster, "mixed", f"{COLUMNS} PARTITION BY {partitions}", {"replicas": "1"})
    assert "the table setting range.every makes ranges" in load(cluster, "mixed", [0], status=1)
    cluster.puku(
        "table", "set", "mixed", "range.every=month", "range.ahead=1", f"range.from={TODAY}"
    )
    load(cluster, "mixed", [0, 1, 2, 3])
    assert ddl(cluster, "mixed").count("PARTITIONS 3") == 1

    cluster.puku("table", "alter", f"ALTER TABLE mixed DROP RANGE PARTITION {own}")
    row = f"day,id\n{day(2)},2\n"
    wait_for(
        "the range",
        lambda: cluster.puku("load", "mixed", "-", stdin=row, status=None).returncode == 0,
    )
    assert offsets_in(cluster, "mixed") == [0, 2, 3]
    endless = "ALTER TABLE mixed ADD RANGE PARTITION '9000-01-01' <= VALUES"
    assert "[9000-01-01, unbounded)" in cluster.puku("table", "alter", endless, status=1).stderr


WIDE = "(at TIMESTAMP PRIMARY KEY) PARTITION BY HASH (at) PARTITIONS 8, RANGE (at) ()"
DAILY = {"range.every": "day"}


@pytest.mark.parametrize(
    ("definition", "settings", "phrase"),
    [
        (COLUMNS, DAILY, "range.every needs one range column of type DATE or TIMESTAMP"),
        (f"{COLUMNS} PARTITION BY RANGE (day, id) ()", DAILY, "the table has several"),
        (RANGED.replace("(day) ()", "(id) ()"), {"range.expire-after": "1d"}, "of type INT32"),
        (RANGED, {"range.every": "hour"}, "is a DATE; use day or month"),
        (RANGED.replace("()", "(PARTITION '2020-01-01' <= VALUES)"), DAILY, "an upper bound"),
        (RANGED, {**DAILY, "range.from": "1900-01-01"}, "set a later range.from"),
        (WIDE, {"range.every": "hour", "range.expire-after": "90d"}, "2164 ranges of 8 tablets"),
    ],
)
def test_settings_that_do_not_fit_are_refused(cluster, definition, settings, phrase):
    assert phrase in create(cluster, "unfit", definition, settings, status=1)


@pytest.mark.parametrize(("lake_format", "read"), [("iceberg", iceberg.read), ("hudi", hudi.read)])
def test_expired_rows_leave_the_table_the_feed_and_the_lake(cluster, lake_format, read):
    table = LakeTable(cluster, lake_format, lake_format, RANGED, {**DAILY, "range.from": day(-6)})
    load(cluster, table.name, [-6, -5, -1, 0])
    table.lake("sync")
    assert len(read(table.location)) == 4
    before = datetime.datetime.now(datetime.UTC).isoformat()
    table.set({"range.expire-after": "3d"})
    wait_for("the drop", lambda: f"'{day(-5)}' <=" not in ddl(cluster, table.name))
    table.set({"lake.keep": "2h"})  # An alter waits for those before it.
    assert offsets_in(cluster, table.name) == [-1, 0]
    table.lake("sync")
    assert sorted(read(table.location)["id"].to_pylist()) == [-1, 0]
    changes = cluster.records("changes", table.name, "--from", before)
    assert sorted((each["op"], each["before"]["id"]) for each in changes) == [("d", -6), ("d", -5)]
    said = rf'dropping range \[{day(-6)}, {day(-5)}\) of table "{table.name}".*expire-after is 3d'
    assert re.search(said, cluster.masters[0].output())
    assert "no range outlives range.expire-after=3d" in load(cluster, table.name, [-6], status=1)


def test_copies_do_not_expire_and_check_tells_what_cannot_be_done(
    cluster: Cluster, start_cluster: Callable[..., Cluster], tmp_path: Path
) -> None:
    create(cluster, "kept", RANGED, {**DAILY, "range.from": day(-2), "range.expire-after": "9d"})
    load(cluster, "kept", [-2, 0])
    cluster.puku("backup", "kept", "--to", tmp_path / "backups")
    notes = cluster.puku("restore", "kept", "--from", tmp_path / "backups", "--as", "again").stderr
    assert "restored without range.expire-after=9d" in notes
    assert re.findall(r"'(range\.[a-z-]+)'", ddl(cluster, "again")) == ["range.every"]
    assert offsets_in(cluster, "again") == [-2, 0]

    other = start_cluster(tservers=1)
    sides = ["--from", cluster.master_addresses, "--to", other.master_addresses]
    run_puku("migrate", "kept", "--state", tmp_path / "state", "--replicas", "1", *sides)
    assert "'range." not in ddl(other, "kept")
    other.puku("table", "set", "kept", "range.every=day")
    other.puku("cluster", "maintenance", other.tservers[0].address, "--force")
    other.puku("table", "alter", f"ALTER TABLE kept DROP RANGE PARTITION VALUE = '{day(2)}'")

    def stuck() -> list[str]:
        findings = other.records("cluster", "check", status=1)
        return [each["problem"] for each in findings if each["kind"] == "ranges-stuck"]

    assert "only 0 can take new replicas" in wait_for("a finding", stuck)[0]
