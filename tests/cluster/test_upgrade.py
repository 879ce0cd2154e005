"""Folders that earlier versions wrote open whole.

Each archive in stored/ holds a master and a tablet server as kill -9 left them. In format-*, their
table got rows 0 to 199 and a flush, a new name in every tenth row and a flush, and then a price in
rows 150 to 249, which is only in the log. A second table was created and dropped. In unflushed-1,
a table of format 1 got rows 0 to 19 and no flush.

level-* are the same, one for each level from 2 on, and stored/record.py makes the next. Their
catalog's image also has the consumer "slow" and a grant to "imaged", and its log one to "logged".
From level 3 on, the image has the soft-deleted table "dated", with automatic ranges.

In format-2-sheets, the second flush also mended the price of rows 100 to 139, so its deaths have
runs. Its log has rows 150 to 199 as sheets, and rows 200 to 249 as compressed sheets with a long
name, which records then reset.

In format-2-catalog-4, the table is in the catalog's image. The masters' log then has the drop of a
range that held row 1000, and a column that was added and dropped.

In lakes-1, a table of each lake format had rows 0 to 199 exported, then a new name in every tenth
and a compaction, and then the deletion of rows 0 to 49, which left a plan. Row 200 is not exported.
The lake's root is /proc/self/cwd/lake, so that it can be unpacked anywhere.

In streams-1, two tables are ordered by ts and have no history but what their consumer "slow" holds.
Each got row 1 and a tombstone for 2, and was truncated under the id "emptied". It got rows 3 and
100 and a tombstone for 4. Then ts became a nullable BIGINT and another column was dropped. It got
row 5 and a tombstone for 6, and the range of row 100 was dropped. All that is in files and in the
catalog's image for "flushed", and only in the logs for "logged".

In moves-1, which stored/record_moves.py made, "flushed" and "logged" are likewise. Each was
overwritten by a transaction that kept rows 0 to 4 and added 20,000. Two more are open, and an
ordinary write has since changed rows 0 and 2. The tables "iceberg" and "hudi" are cold, with a late
write to row 3; only the first has flushed that.
"""

import json
import tarfile
from pathlib import Path

import pytest

from harness import Cluster, hudi, iceberg, transactions
from harness.waiting import wait_for

STORED = Path(__file__).parent / "stored"
LEVELS = sorted(STORED.glob("level-*.tar.xz"))
ARCHIVES = [*sorted(STORED.glob("format-*.tar.xz")), *LEVELS]


def stored_row(key):
    name = "none" if key >= 200 else "flushed" if key % 10 == 0 else f"n{key}"
    return {"id": key, "name": name, "price": "1.00" if key >= 150 else f"{key}.25"}


def scan(cluster):
    lines = cluster.puku("scan", "kept", "--format", "jsonl").stdout.splitlines()
    return sorted(map(json.loads, lines), key=lambda row: row["id"])


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_old_folders_open_and_go_on(archive, tmp_path):
    cluster = Cluster(tmp_path, tservers=1)
    with tarfile.open(archive) as stored:
        stored.extractall(tmp_path)
    with cluster:
        rows = [stored_row(key) for key in range(250)]
        assert scan(cluster) == rows
        assert cluster.puku("table", "list", "--format", "csv").stdout.split() == ["name", "kept"]
        statement = cluster.puku("table", "describe", "kept", "--ddl").stdout
        assert "from before" in statement
        assert "'1h'" in statement

        cluster.puku("table", "alter", "ALTER TABLE kept ADD COLUMN stock INT DEFAULT 7")
        cluster.puku("load", "kept", "-", stdin="id,stock\n3,1\n")
        cluster.puku("table", "compact", "kept")
        for server in cluster.servers:
            server.restart()
        assert scan(cluster) == [row | {"stock": 1 if row["id"] == 3 else 7} for row in rows]


@pytest.mark.parametrize("archive", LEVELS, ids=lambda path: path.name)
def test_grants_and_consumers_go_on(archive, tmp_path):
    cluster = Cluster(tmp_path, tservers=1)
    with tarfile.open(archive) as stored:
        stored.extractall(tmp_path)
    with cluster:
        grants = {frozenset(grant.values()) for grant in cluster.records("grants")}
        assert grants == {
            frozenset(("imaged", "write", "kept")),
            frozenset(("logged", "read", "k*")),
        }
        changes = cluster.records("changes", "kept", "--consumer", "slow")
        assert sorted(change["after"]["id"] for change in changes) == list(range(150, 250))
        newest = cluster.records("cluster", "status")[0]["max_level"]
    assert STORED / f"level-{newest}.tar.xz" in LEVELS, "run stored/record.py"


@pytest.mark.parametrize("archive", LEVELS[1:], ids=lambda path: path.name)
def test_automatic_ranges_go_on(archive, tmp_path):
    cluster = Cluster(tmp_path, tservers=1)
    with tarfile.open(archive) as stored:
        stored.extractall(tmp_path)
    with cluster:
        cluster.puku("table", "recall", "dated")
        statement = cluster.puku("table", "describe", "dated", "--ddl").stdout
        assert "'range.every' = 'month'" in statement
        assert "'range.expire-after' = '9d'" in statement


def test_new_replicas_replay_writes_from_before_definitions(tmp_path: Path) -> None:
    cluster = Cluster(tmp_path)
    with tarfile.open(STORED / "unflushed-1.tar.xz") as stored:
        stored.extractall(tmp_path)
    with cluster:
        cluster.puku("table", "alter", "ALTER TABLE fresh DROP COLUMN price")
        cluster.puku("table", "set", "fresh", "replicas=3")
        wait_for("three voters", lambda: len(cluster.tablets("fresh")[0].replicas) == 3)
        cluster.tservers[0].kill()
        lines = cluster.puku("scan", "fresh", "--format", "csv").stdout.split()
        assert sorted(lines[1:]) == sorted(f"{key},n{key}" for key in range(20))


def check_stored_stream(cluster: Cluster, table: str) -> None:
    def row(key: int, ts: int, **more: str) -> dict[str, int | str]:
        return {"k": key, "ts": ts, **more}

    changes = cluster.records("changes", table, "--consumer", "slow")
    events = [(change["op"], change["before"] or change["after"]) for change in changes]
    assert sorted(events, key=lambda event: event[1]["k"]) == [
        ("c", row(1, 10, old="a")),
        ("d", row(1, 10, old="a")),
        ("c", row(3, -30, old="b")),
        ("c", row(5, 5 * 10**9)),
        ("c", row(100, 10, old="c")),
        ("d", row(100, 10)),
    ]
    cluster.puku("table", "truncate", table, "--id", "emptied")
    cluster.puku("load", table, "-", stdin=f"k,ts\n2,1\n3,-31\n4,-41\n6,{6 * 10**9 - 1}\n7,\n")
    cluster.puku("table", "compact", table)
    found = [(each["k"], each["ts"]) for each in cluster.records("scan", table, "--ordered")]
    assert found == [(2, 1), (3, -30), (5, 5 * 10**9), (7, None)]


def test_old_tombstones_holds_and_sealed_ranges_go_on(tmp_path: Path) -> None:
    cluster = Cluster(tmp_path, tservers=1)
    with tarfile.open(STORED / "streams-1.tar.xz") as stored:
        stored.extractall(tmp_path)
    with cluster:
        check_stored_stream(cluster, "flushed")
        check_stored_stream(cluster, "logged")


def test_old_lake_tables_go_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cluster = Cluster(tmp_path, tservers=1)
    with tarfile.open(STORED / "lakes-1.tar.xz") as stored:
        stored.extractall(tmp_path)
    rows = [{"id": key, "name": f"n{key}" if key % 10 else "second"} for key in range(50, 200)]
    with cluster:
        for name, reader in (("iceberg", iceberg), ("hudi", hudi)):
            cluster.puku("lake", "sync", name)
            [status] = cluster.records("lake", "status", name)
            assert status["pending_plans"] == 1
            cluster.puku("lake", "compact", name)
            found = reader.read(str(Path(status["location"]).resolve())).to_pylist()
            assert sorted(found, key=lambda row: row["id"]) == [*rows, {"id": 200, "name": "late"}]


def check_stored_transactions(cluster: Cluster, table: str) -> None:
    def low_rows() -> list[str]:
        found = cluster.puku("scan", table, "--ordered", "--where", "id < 100", "--format", "csv")
        return found.stdout.split()[1:]

    ids = {each["label"]: each["id"] for each in cluster.records("transaction", "list", "--all")}
    assert low_rows() == ["0,between,", "1,old,", "2,between,", "3,old,", "4,old,"]
    assert transactions.commit(cluster, ids[f"{table}/large"]) == transactions.COMMITTED
    assert transactions.commit(cluster, ids[f"{table}/late"]) == transactions.ABORTED
    assert transactions.commit(cluster, ids[f"{table}/blind"]) == transactions.COMMITTED
    cluster.puku("table", "compact", table)
    assert low_rows() == ["0,between,7", "2,between,", "3,old,", "4,old,", "10,,7"]
    large = cluster.puku("scan", table, "--where", "name = 'large'", "--count")
    assert large.stdout.split()[-1] == "20000"


def test_old_transactions_and_cold_ranges_go_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cluster = Cluster(tmp_path, tservers=1)
    with tarfile.open(STORED / "moves-1.tar.xz") as stored:
        stored.extractall(tmp_path)
    rows = [{"id": key, "name": "cold", "n": 7 if key == 3 else None} for key in range(50)]
    with cluster:
        check_stored_transactions(cluster, "flushed")
        check_stored_transactions(cluster, "logged")
        for name in ("iceberg", "hudi"):
            assert cluster.records("scan", name, "--ordered") == rows
            assert cluster.records("lake", "ranges", name)[0]["cold_bytes"] > 0
            cluster.puku("lake", "tier", name, "--to", "hot", "--all")
            assert cluster.records("scan", name, "--ordered") == rows
