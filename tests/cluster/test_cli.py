"""The puku command: its usage, and the table, scan and status commands on a real cluster."""

import datetime
import json
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from harness import PUKU, Cluster, run_puku, wait_for
from harness.programs import environment, run, tethered

COMMANDS = [
    *("master", "tserver", "load", "scan", "cluster start", "cluster status"),
    *(f"table {verb}" for verb in ("create", "list", "describe", "drop", "flush", "compact")),
    *("table alter", "table set", "table recall"),
]

ALL_TYPES = """(k INT PRIMARY KEY, ok BOOLEAN, i8 TINYINT, i16 SMALLINT, i64 BIGINT, f FLOAT,
    d DOUBLE, d9 DECIMAL(9,2), d18 DECIMAL(18,18), d38 DECIMAL(38,0), s STRING, v VARCHAR(2),
    b BINARY, day DATE, at TIMESTAMP) PARTITION BY HASH (k) PARTITIONS 2"""

# fmt: off
ROWS: list[dict[str, Any]] = [
    {"k": 1, "ok": True, "i8": -128, "i16": 32767, "i64": -(2**63), "f": 0.1, "d": 5e-324,
     "d9": "-9999999.99", "d18": "0.000000000000000001", "d38": "9" * 38,
     "s": '=1+1,"x"\r\n\x1b[2J', "v": "日本", "b": "\\x00ff", "day": "0001-01-01",
     "at": "1969-12-31T23:59:59.999999Z"},
    {"k": 2, "ok": False, "i8": 5, "i16": 0, "i64": 2**53 + 1, "f": "-Infinity", "d": "NaN",
     "d9": "0.50", "d18": "-0.500000000000000000", "d38": "-1", "s": "NA", "v": "", "b": "\\x",
     "day": "9999-12-31", "at": "2024-01-31T10:00:00Z"},
]
# fmt: on
ROWS.append(dict.fromkeys(ROWS[0]) | {"k": 3})


def records(cluster: Cluster, *arguments: str) -> list[dict[str, Any]]:
    lines = cluster.puku(*arguments, "--format", "jsonl").stdout.splitlines()
    return [json.loads(line) for line in lines]


def rows_of(cluster: Cluster, table: str, *flags: str) -> list[dict[str, Any]]:
    return sorted(records(cluster, "scan", table, *flags), key=lambda row: row["k"])


@pytest.fixture(scope="module")
def typed(cluster: Cluster) -> Cluster:
    """A cluster whose table "typed" holds ROWS."""
    cluster.puku("table", "create", f"CREATE TABLE typed {ALL_TYPES}")
    cluster.puku("load", "typed", "-", stdin="".join(json.dumps(row) + "\n" for row in ROWS))
    return cluster


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_is_listed_and_has_examples(command: str) -> None:
    assert f"  {command}  " in run_puku("--help").stdout
    assert f"puku {command}" in run_puku(*command.split(), "--help").stdout.split("Examples:")[1]


def test_a_group_has_examples_of_its_own() -> None:
    assert (
        "puku transaction abort" in run_puku("transaction", "--help").stdout.split("Examples:")[1]
    )


def test_version() -> None:
    assert run_puku("--version").stdout.startswith("puku 0.")


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("", "Usage: puku COMMAND"),
        ("table", "table describe"),
        ("sacn t", 'did you mean "scan"?'),
        ("tabel list", 'did you mean "table"?'),
        ("status", 'did you mean "cluster status"?'),
        ("table descibe t", 'did you mean "table describe"?'),
        ("scan t --colums a", 'did you mean "--columns"?'),
        ("scan", "scan needs TABLE"),
        ("scan t u", 'does not expect "u"'),
        ("scan t --where", "--where needs a value"),
        ("scan t --format xml", "table|csv|jsonl"),
        ("scan t --limit -1", "--limit takes a number"),
        ("scan t --count --count", "given twice"),
        ("scan t --as-of 2999-01-01", "in the future"),
        ("scan t --masters a:b", "not an address"),
        ("scan t --since 1m --as-of 2m", "--since must be before"),
        ("table set t", "needs KEY=VALUE"),
        ("table set t a=1 history", 'expected KEY=VALUE, found "history"'),
        ("table drop t --keep 0s", "--keep takes a time"),
        ("load t - --op merge", "upsert|insert|update|delete"),
        ("cluster stop", "Ctrl-C"),
        ("master --dir d --listen 17307", "127.0.0.1:17307"),
        ("scan t --as-of 01/02/2024", "write the year first, as in"),
        ("master", "needs a folder"),
        ("tserver --dir d --lake x", 'no flag "--lake"'),
        ("tserver --dir d --memory lots", "a size such as"),
        ("cluster start --fsync maybe", "on|off"),
    ],
)
def test_wrong_usage_exits_with_2(line: str, complaint: str) -> None:
    done = run_puku(*line.split(), status=2)
    assert complaint in done.stderr
    assert not done.stdout


def test_a_cluster_that_is_not_there_is_named() -> None:
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        done = run(
            [PUKU, "table", "list", "--timeout=200ms"], env={"PUKU_MASTERS": address}, status=1
        )
    assert address in done.stderr
    assert "puku cluster start" in done.stderr


@pytest.mark.portable
def test_a_table_is_created_listed_and_dropped(cluster: Cluster) -> None:
    definition = "brief (k INT PRIMARY KEY, n INT NOT NULL DEFAULT 7 COMMENT 'count')"
    cluster.puku("table", "create", f"CREATE TABLE {definition}")
    assert (
        "exists" in cluster.puku("table", "create", f"CREATE TABLE {definition}", status=1).stderr
    )
    cluster.puku("table", "create", f"CREATE TABLE IF NOT EXISTS {definition}")
    assert {"name": "brief"} in records(cluster, "table", "list")
    assert cluster.puku("table", "describe", "brief", "--format", "csv").stdout == (
        'name,type,key,nullable,default,comment\nk,INT,true,false,,""\nn,INT,false,false,7,count\n'
    )
    assert 'did you mean "brief"?' in cluster.puku("scan", "breif", status=1).stderr

    cluster.puku("table", "drop", "brief")
    assert {"name": "brief"} not in records(cluster, "table", "list")
    assert "brief" in cluster.puku("table", "drop", "brief", status=1).stderr
    cluster.puku("table", "drop", "brief", "--if-exists")


@pytest.mark.portable
def test_ddl_comes_back_as_it_went_in(cluster: Cluster) -> None:
    ddl = r"""CREATE TABLE `odd \` name` (
  `primary` STRING NOT NULL ENCODING PREFIX_ENCODING COMMENT 'it\'s \\ \x1b[31m\n',
  `día` DATE NOT NULL,
  n DECIMAL(20,2) NOT NULL COMPRESSION LZ4 DEFAULT -0.50 BLOCK_SIZE 8192,
  b BINARY DEFAULT '\x00ff',
  f FLOAT DEFAULT 0.1,
  PRIMARY KEY (`primary`, `día`)
)
PARTITION BY HASH (`primary`) PARTITIONS 2 SEED 9, RANGE (`día`, `primary`) (
  PARTITION VALUES < ('2024-01-01', ''),
  PARTITION VALUE = ('2024-06-01', 'x'),
  PARTITION ('2025-01-01', 'a') <= VALUES
)
COMMENT '-- "quoted"'
STORED AS KUDU
TBLPROPERTIES ('kudu.num_tablet_replicas' = '1', 'kudu.table.history_max_age_sec' = '600')
"""
    cluster.puku("table", "create", "-", stdin=ddl)
    assert cluster.puku("table", "describe", "odd ` name", "--ddl").stdout == ddl
    described = cluster.puku("table", "describe", "odd ` name").stdout
    assert "PARTITION VALUE = ('2024-06-01', 'x')" in described
    assert "\x1b" not in described


def test_bad_ddl_is_placed(cluster: Cluster) -> None:
    done = cluster.puku("table", "create", "CREATE TABLE t (\n  k INTT PRIMARY KEY)", status=1)
    assert "line 2, column 5" in done.stderr


@pytest.mark.portable
def test_every_type_survives_jsonl_and_csv(typed: Cluster, tmp_path: Path) -> None:
    assert rows_of(typed, "typed") == ROWS
    with (tmp_path / "typed.csv").open("wb") as file:
        command = [str(PUKU), "scan", "typed", "--format=csv", "--masters", typed.master_addresses]
        subprocess.run(tethered(command), stdout=file, env=environment(), check=True)
    typed.puku("table", "create", f"CREATE TABLE copy {ALL_TYPES}")
    typed.puku("load", "copy", tmp_path / "typed.csv")
    assert rows_of(typed, "copy") == ROWS


@pytest.mark.portable
@pytest.mark.parametrize(
    ("where", "keys"),
    [
        ("k >= 2", [2, 3]),
        ("k between 1 and 2 and ok = true", [1]),
        ("i8 < 1000", [1, 2]),
        ("i64 in (9007199254740992, 9007199254740993)", [2]),
        ("f = 0.1", [1]),
        ("d9 > -10000000000 and d9 <= 0.49", [1]),
        ("s = 'NA' and v < 'longer than two'", [2]),
        ("b = '\\x00ff'", [1]),
        ("day is null", [3]),
        ("at is not null and at < '1970-01-01'", [1]),
        ("k > 1 and k < 2", []),
    ],
)
def test_where(typed: Cluster, where: str, keys: list[int]) -> None:
    assert rows_of(typed, "typed", "--columns", "k", "--where", where) == [{"k": k} for k in keys]
    assert typed.puku("scan", "typed", "--count", "--where", where).stdout == f"{len(keys)}\n"


@pytest.mark.portable
def test_text_stays_text(typed: Cluster) -> None:
    scan = ("scan", "typed", "--columns", "s,K", "--where", "k = 1")
    assert typed.puku(*scan).stdout.splitlines()[2] == r'=1+1,"x"\r\n\x1b[2J  1'
    assert typed.puku(*scan, "--format=csv").stdout.startswith('s,k\n"=1+1,""x""')
    assert typed.puku(*scan, "--format=csv", "--escape-formulas").stdout.startswith("s,k\n\"'=1+1")


@pytest.mark.portable
def test_limit(typed: Cluster) -> None:
    assert len(rows_of(typed, "typed", "--limit", "2")) == 2
    assert rows_of(typed, "typed", "--limit", "0") == []


@pytest.mark.portable
def test_as_of_shows_the_past(cluster: Cluster) -> None:
    cluster.puku("load", "past", "-", "--key", "k", stdin="k,v\n1,old\n")
    between = datetime.datetime.now(datetime.UTC).isoformat()
    cluster.puku("load", "past", "-", stdin="k,v\n1,new\n2,new\n")
    assert rows_of(cluster, "past", "--as-of", between) == [{"k": 1, "v": "old"}]


@pytest.mark.portable
def test_a_closed_pipe_ends_quietly_and_a_full_disk_does_not(cluster: Cluster) -> None:
    rows = "".join(f"{k},{'x' * 100}\n" for k in range(5000))
    cluster.puku("load", "long", "-", "--key", "k", stdin="k,v\n" + rows)
    scan = f"{PUKU} scan long --masters {cluster.master_addresses}"
    done = run(["bash", "-o", "pipefail", "-c", f"{scan} | head -1"])
    assert (done.stdout.split(), done.stderr) == (["k", "v"], "")
    assert "no space left" in run(["bash", "-c", f"{scan} > /dev/full"], status=1).stderr


def test_flush_and_compact_keep_the_rows(typed: Cluster) -> None:
    for verb in ("flush", "compact"):
        assert typed.puku("table", verb, "typed").stdout == f"{verb}ed table typed\n"
        assert rows_of(typed, "typed") == ROWS


def test_a_flush_waits_for_a_replica_that_has_yet_to_be_made(start_cluster):
    cluster = start_cluster()
    cluster.tservers[0].kill()  # The master still takes it for live, and gives it a replica.
    cluster.puku("table", "create", "CREATE TABLE t (k INT PRIMARY KEY)")
    cluster.tservers[0].start()
    assert cluster.puku("table", "flush", "t").stdout == "flushed table t\n"


@pytest.mark.portable
def test_status_has_a_record_for_each_server(typed: Cluster) -> None:
    def settled() -> bool:
        status = records(typed, "cluster", "status")
        assert {(s["address"], s["role"], s["state"]) for s in status} == {
            (server.address, server.role, "live") for server in typed.servers
        }
        tservers = [s for s in status if s["role"] == "tserver"]
        tables = [table["name"] for table in records(typed, "table", "list")]
        tablets = [tablet for table in tables for tablet in typed.tablets(table)]
        counted = (sum(s["leaders"] for s in tservers), sum(s["replicas"] for s in tservers))
        return counted == (len(tablets), sum(len(tablet.replicas) for tablet in tablets))

    wait_for("the status to count every replica and leader", settled)


def test_a_load_gives_up_on_a_cluster_that_cannot_write(
    start_cluster: Callable[..., Cluster],
) -> None:
    cluster = start_cluster()
    cluster.puku("load", "t", "-", "--key", "k", stdin="k\n1\n")
    for server in cluster.tservers[1:]:
        server.kill()
    flags = ("--on-error", "skip", "--timeout", "2s")
    done = cluster.puku("load", "t", "-", *flags, stdin="k\n2\n3\n", status=1)
    assert done.stdout.startswith("0 rows written")
    assert "2 rows failed; stopped because the cluster cannot take writes" in done.stderr
    assert "more row" not in done.stderr
    scan = cluster.puku("scan", "t", "--timeout", "2s", status=1)
    for stderr in (done.stderr, scan.stderr):
        assert "no reachable leader" in stderr
        assert "puku cluster status" in stderr
        assert all(server.address in stderr for server in cluster.tservers)
    flush = cluster.puku("table", "flush", "t", "--timeout", "2s", status=1)
    assert any(server.address in flush.stderr for server in cluster.tservers)


def test_a_tablet_server_is_not_a_master(cluster: Cluster) -> None:
    address = cluster.tservers[0].address
    done = run_puku("table", "list", "--masters", address, status=1)
    assert f"{address} is not a master" in done.stderr
