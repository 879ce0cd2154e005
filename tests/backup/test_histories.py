"""What tables go through between backups, and where they are restored."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import Cluster, run_puku, wait_for
from harness.backups import back_up, check_random_history, copy_of, holds, listed, load, point_of
from harness.lake import lake_flags
from harness.table import Table, random_rows

StartCluster = Callable[..., Cluster]


@pytest.mark.parametrize("seed", range(2, 14))
def test_a_random_history(cluster: Cluster, tmp_path: Path, seed: int) -> None:
    check_random_history(cluster, tmp_path, seed, backups=8)


def test_tables_share_a_timestamp_under_writes_and_alters(cluster: Cluster, tmp_path: Path) -> None:
    tables = [Table.create(cluster, name) for name in ("first", "second")]
    done = threading.Event()

    def write() -> None:
        key = 0
        while not done.is_set():
            key += 1
            for table in tables:
                table.write({key: b""})

    def alter() -> None:
        number = 0
        while not done.wait(0.05):
            number += 1
            statement = f"ALTER TABLE first ADD COLUMN c{number} INT DEFAULT {number}"
            cluster.puku("table", "alter", statement)

    with ThreadPoolExecutor() as pool:
        work = [pool.submit(write), pool.submit(alter)]
        try:
            backups = [
                cluster.records("backup", "first,second", "--to", str(tmp_path)) for _ in range(15)
            ]
        finally:
            done.set()
    for each in work:
        each.result()
    assert backups[0][0]["rows"] < backups[-1][0]["rows"]
    for first, second in backups:
        assert first["rows"] - second["rows"] in (0, 1)
    for first, second in backups[::7]:
        point_of(cluster, second).assert_restores(cluster, tmp_path)
        cluster.puku(
            "restore", "first", "--from", tmp_path, "--backup", first["backup"], "--as", "x"
        )
        rows = cluster.records("scan", "x", "--ordered")
        then = cluster.records("scan", "first", "--ordered", "--as-of", first["as_of"])
        assert rows == [{name: row[name] for name in rows[0]} for row in then]
        cluster.puku("table", "drop", "x")


def test_history_is_held_within_its_bound(cluster: Cluster, tmp_path: Path) -> None:
    statement = "CREATE TABLE brief (id INT PRIMARY KEY, n INT) TBLPROPERTIES ('history' = '1s')"
    cluster.puku("table", "create", statement)
    load(cluster, "brief", [{"id": key, "n": 0} for key in range(10)])
    cluster.puku("backup", "brief", "--to", tmp_path)
    load(cluster, "brief", [{"id": 1}], "--op", "delete")
    time.sleep(2)  # Longer than the history.
    load(cluster, "brief", [{"id": 2, "n": 1}])
    cluster.puku("table", "compact", "brief")
    held = back_up(cluster, "brief", tmp_path)
    assert (held.record["kind"], held.record["copied_rows"]) == ("incremental", 2)

    load(cluster, "brief", [{"id": 3}], "--op", "delete")
    cluster.puku("table", "set", "brief", "consumer.max-hold=2s")

    def has_expired() -> bool:
        load(cluster, "brief", [{"id": 4, "n": time.time_ns() % 1000}])
        cluster.puku("table", "compact", "brief")
        scan = cluster.puku("scan", "brief", "--as-of", held.record["as_of"], status=None)
        return scan.returncode == 1

    wait_for("the history to go", has_expired)
    said = cluster.puku("backup", "brief", "--to", tmp_path).stderr
    assert "the history since its last backup is gone" in said
    record = listed(tmp_path)[-1]
    assert (record["kind"], record["rows"]) == ("full", 8)
    assert holds(cluster, "brief") == [record["backup"]]
    held.assert_restores(cluster, tmp_path)


def test_new_places_do_not_use_up_the_consumers(cluster: Cluster, tmp_path: Path) -> None:
    cluster.puku("table", "create", "CREATE TABLE dated (id INT PRIMARY KEY)")
    ids = [cluster.records("backup", "dated", "--to", f"{tmp_path}/{day}") for day in range(18)]
    assert holds(cluster, "dated") == sorted(record["backup"] for (record,) in ids[2:])


def test_a_merging_table_keeps_its_rows_and_its_rules(cluster: Cluster, tmp_path: Path) -> None:
    cluster.puku("table", "create", "CREATE TABLE m (id INT PRIMARY KEY, ts INT, gone BOOLEAN)")
    load(cluster, "m", [{"id": 1, "ts": 9, "gone": False}, {"id": 2, "ts": 9, "gone": True}])
    cluster.puku("backup", "m", "--to", tmp_path)
    load(cluster, "m", [{"id": 1, "ts": 5, "gone": False}])
    cluster.puku("table", "set", "m", "merge.order-by=ts", "merge.delete-flag=gone")
    point = back_up(cluster, "m", tmp_path)
    said = cluster.puku("restore", "m", "--from", tmp_path, "--as", "m2").stderr
    assert "does not remember the deletes" in said
    load(cluster, "m2", [{"id": 1, "ts": 4, "gone": False}])
    assert copy_of(cluster, "m2") == point.expected
    load(cluster, "m", [{"id": 1, "ts": 6, "gone": True}, {"id": 3, "ts": 6, "gone": True}])
    back_up(cluster, "m", tmp_path).assert_restores(cluster, tmp_path)


def test_numbered_rows_keep_their_numbers(cluster: Cluster, tmp_path: Path) -> None:
    cluster.puku("table", "create", "CREATE TABLE log (k INT, NON UNIQUE PRIMARY KEY (k))")
    for _ in range(2):
        load(cluster, "log", [{"k": 1}] * 3, "--op", "insert")
        point = back_up(cluster, "log", tmp_path)
    cluster.puku("restore", "log", "--from", tmp_path, "--as", "log2")
    assert copy_of(cluster, "log2") == point.expected
    load(cluster, "log2", [{"k": 1}], "--op", "insert")
    numbers = [row["auto_incrementing_id"] for row in cluster.records("scan", "log2", "--ordered")]
    assert numbers == list(range(1, 8))


def test_a_large_tablet_takes_several_files(cluster: Cluster, tmp_path: Path) -> None:
    table = Table.create(cluster, "large", replicas=1)
    rows: dict[int, bytes] = {}
    for start in range(0, 400, 100):
        rows |= (some := random_rows(range(start, start + 100), 60_000))
        table.write(some)
    cluster.puku("backup", "large", "--to", tmp_path)
    assert len(list(tmp_path.glob("data/*"))) == 2
    cluster.puku("restore", "large", "--from", tmp_path, "--as", "large2")
    Table(cluster, "large2").assert_holds(rows)


def test_into_a_smaller_cluster_without_a_lake(start_cluster: StartCluster, tmp_path: Path) -> None:
    source = start_cluster(master_flags=lake_flags(tmp_path / "lake"))
    target, place = start_cluster(tservers=2), tmp_path / "place"
    source.puku("table", "create", "CREATE TABLE t (id INT PRIMARY KEY)")
    source.puku("table", "set", "t", "lake.format=iceberg")
    load(source, "t", [{"id": 1}])
    point = back_up(source, "t", place)

    said = target.puku("restore", "*", "--from", place).stderr
    assert "gets 1 replica and not 3" in said
    assert "is restored without lake.format" in said
    assert copy_of(target, "t").rows == point.expected.rows
    target.puku("restore", "t", "--from", place, "--as", "u", "--replicas", "3", status=1)

    source.puku("restore", "t", "--from", place, "--as", "quiet", "--no-lake")
    assert "lake.format" not in copy_of(source, "quiet").ddl
    source.puku("restore", "t", "--from", place, "--as", "t2")
    for name in ("t", "t2"):
        source.puku("lake", "sync", name)
    assert sorted(path.name.split("-")[0] for path in (tmp_path / "lake").glob("t*")) == ["t", "t2"]


def test_after_the_last_resort(start_cluster: StartCluster, tmp_path: Path) -> None:
    own, place = start_cluster(), tmp_path / "place"
    own.puku("table", "create", "CREATE TABLE t (id INT PRIMARY KEY)")
    load(own, "t", [{"id": 1}])
    own.puku("scan", "t")
    tablet = own.tablets("t")[0].id.decode()
    behind, *others = own.tservers
    behind.terminate()
    load(own, "t", [{"id": 2}])
    before = back_up(own, "t", place)
    for server in others:
        server.kill()
    own.start([behind])

    def plan() -> str:
        return own.puku("cluster", "recover", tablet, status=None).stdout

    confirmation = wait_for("a plan", plan, 15).split()[-1]
    own.puku("cluster", "recover", tablet, "--confirm", confirmation)
    own.start(others)
    load(own, "t", [{"id": 3}])
    after = back_up(own, "t", place)
    assert '{"id":2}' in set(before.expected.rows) - set(after.expected.rows)
    for point in (before, after):
        point.assert_restores(own, place)


def test_tables_that_were_backed_up_apart(cluster: Cluster, tmp_path: Path) -> None:
    names = ["apart1", "apart2" + "é" * 125]
    for name in names:
        cluster.puku("table", "create", f"CREATE TABLE `{name}` (id INT PRIMARY KEY)")
        for _ in range(2):
            cluster.puku("backup", name, "--to", tmp_path)
        cluster.puku("table", "drop", name)
    assert run_puku("backups", "prune", tmp_path, "--keep-for", "1h", "--dry-run").stdout == ""
    run_puku("backups", "prune", tmp_path, "--keep-for", "1ms")
    assert [(r["backup"][:6], r["table"]) for r in listed(tmp_path)] == [
        ("000002", names[0]),
        ("000004", names[1]),
    ]
    assert '"apart1" is left out' in cluster.puku("restore", "apart*", "--from", tmp_path).stderr
    cluster.puku("restore", "apart1", "--from", tmp_path)
    for name in names:
        assert cluster.records("scan", name) == []
