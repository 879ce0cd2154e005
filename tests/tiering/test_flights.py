"""A year of flights, of which eleven months are cold on S3."""

import csv
import hashlib
import io
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow.csv
import pytest

from conftest import watched
from demo.flights import DATA
from harness import ROOT, Cluster, wait_for
from harness.lake import LakeTable, lake_flags
from harness.months import age_of, monthly_ranges
from harness.object_stores import SeaweedFs
from harness.programs import run
from harness.remote_lake import read_copy
from harness.service import SMALL_JAVA
from harness.trino import QUICK_COMPILER, Trino, run_trino, with_puku

FLIGHTS = 336_776
KEY = ["day", "sched_dep_time", "carrier", "flight", "origin"]
DEFINITION = f"""(
    day DATE, sched_dep_time INT, carrier STRING, flight INT, origin STRING,
    dep_time INT, dep_delay INT, arr_time INT, sched_arr_time INT, arr_delay INT,
    tailnum STRING, dest STRING, air_time INT, distance INT, hour INT, minute INT,
    time_hour TIMESTAMP, PRIMARY KEY ({", ".join(KEY)}))
PARTITION BY HASH (carrier, flight) PARTITIONS 2, RANGE (day) ({monthly_ranges(12)})"""
SCANS = [
    [],
    ["--where", "dep_delay > 120 and origin = 'JFK'", "--columns", "day,tailnum,dep_delay"],
    ["--where", "day >= '2013-11-28' and day < '2013-12-03'"],
    ["--where", "tailnum is null", "--count"],
    ["--count"],
]
QUERIES = [
    "SELECT count(*), checksum(ROW(day, sched_dep_time, carrier, flight, origin, dep_time,"
    " dep_delay, arr_time, sched_arr_time, arr_delay, tailnum, dest, air_time, distance, hour,"
    " minute, time_hour)) FROM {0}",
    "SELECT carrier, count(*), sum(arr_delay), max(tailnum) FROM {0} GROUP BY 1 ORDER BY 1",
    "SELECT month(day), count(DISTINCT tailnum) FROM {0} WHERE dest = 'SFO' GROUP BY 1 ORDER BY 1",
    "SELECT count(*) FROM {0} a JOIN {0} b ON a.tailnum = b.tailnum"
    " WHERE a.day = DATE '2013-02-14' AND b.day = DATE '2013-12-24'",
]
ELEVEN_COLD = ["cold"] * 11 + ["hot"]

StockClient = Callable[[str, str], list[str]]


@pytest.fixture(scope="module")
def flights(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """With one column for the date."""
    path = tmp_path_factory.mktemp("flights") / "flights.csv"
    with zipfile.ZipFile(DATA) as archive, path.open("w") as out:
        rows = csv.reader(io.TextIOWrapper(archive.open("flights.csv"), encoding="ascii"))
        print("day", *next(rows)[3:], sep=",", file=out)
        for year, month, day, *rest in rows:
            cells = ",".join("" if cell == "NA" else cell for cell in rest)
            out.write(f"{year}-{month:0>2}-{day:0>2},{cells}\n")
    return path


@pytest.fixture(scope="module")
def cluster(s3: SeaweedFs, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    flags = lake_flags(f"{s3.root}/flights")
    with watched(Cluster(tmp_path_factory.mktemp("cluster"), master_flags=flags)) as shared:
        yield shared


@pytest.fixture(scope="module")
def trino(cluster: Cluster) -> Iterator[Trino]:
    catalogs = {"puku": f"puku.masters={cluster.master_addresses}"}
    with run_trino(cluster.root / "trino", with_puku(), catalogs, QUICK_COMPILER) as server:
        yield server


@pytest.fixture(scope="module")
def stock_client(cluster: Cluster, tmp_path_factory: pytest.TempPathFactory) -> StockClient:
    classes, jars = tmp_path_factory.mktemp("classes"), ROOT / "build/kudu-client-new/*"
    run(["javac", "-cp", jars, "-d", classes, Path(__file__).with_name("StockClient.java")])
    command = [*SMALL_JAVA, "-Duser.timezone=UTC", "-cp", f"{classes}:{jars}", "StockClient"]
    return lambda *words: run([*command, cluster.master_addresses, *words]).stdout.splitlines()


def scanned(table: LakeTable, flags: list[str]) -> str:
    lines = table.cluster.puku("scan", table.name, "--format", "csv", *flags).stdout.splitlines()
    return f"{len(lines)} {hashlib.sha256(str(sorted(lines)).encode()).hexdigest()}"


def disk_bytes(cluster: Cluster) -> int:
    return sum(server.data_bytes() for server in cluster.tservers)


def assert_copy_equals_table(s3: SeaweedFs, table: LakeTable, scratch: Path) -> None:
    copy = read_copy(s3, table, scratch).sort_by([(name, "ascending") for name in KEY])
    lines = table.cluster.puku("scan", table.name, "--format", "csv").stdout
    options = pyarrow.csv.ConvertOptions(column_types=copy.schema, strings_can_be_null=True)
    rows = pyarrow.csv.read_csv(io.BytesIO(lines.encode()), convert_options=options)
    assert copy.num_rows == FLIGHTS
    assert copy.columns == rows.sort_by([(name, "ascending") for name in KEY]).columns


def test_eleven_cold_months_free_the_disk_and_change_no_answer(
    s3: SeaweedFs,
    cluster: Cluster,
    trino: Trino,
    stock_client: StockClient,
    flights: Path,
    lake_format: str,
    tmp_path: Path,
) -> None:
    name = f"flights_{lake_format}"
    others = disk_bytes(cluster)
    settings = {"history": "1s", "lake.interval": "1s", "lake.services": "background"}
    table = LakeTable(cluster, name, lake_format, DEFINITION, settings)
    cluster.puku("load", name, flights)
    cluster.puku("table", "flush", name)
    cluster.puku("table", "compact", name)

    def answers() -> list[object]:
        return [
            *(scanned(table, flags) for flags in SCANS),
            *stock_client(name, "read"),
            *(trino.query(query.format(name)).rows for query in QUERIES),
        ]

    before, hot_bytes = answers(), disk_bytes(cluster) - others
    assert [str(before[i]).split()[0] for i in (0, len(SCANS))] == [str(FLIGHTS + 1), str(FLIGHTS)]
    hot_size = int(stock_client(name, "size")[1])

    table.set({"lake.tier-after": age_of(12)})
    table.lake("tier")
    cold_bytes = disk_bytes(cluster) - others
    print(f"{lake_format}: {hot_bytes} bytes, then {cold_bytes}: {cold_bytes / hot_bytes:.1%}")
    print(f"{hot_size} in one replica, and {table.status()['cold_bytes']} cold")
    assert table.states() == ELEVEN_COLD
    assert cold_bytes <= 0.15 * hot_bytes
    cluster.restart_in_turn()  # So that nothing comes from a cache.
    assert answers() == before
    rows, size = map(int, stock_client(name, "size"))
    assert rows == FLIGHTS
    assert size > hot_size / 2
    cluster.wait_until_well("--checksum")

    def early_flights() -> list[tuple[int, int | None]]:
        where = "day = '2013-01-01' and sched_dep_time < 530"
        found = cluster.records("scan", name, "--where", where)
        return sorted((row["flight"], row["dep_delay"]) for row in found)

    assert early_flights() == [(1545, 2), (1714, 4)]
    exported = table.status()["as_of"]
    stock_client(name, "write")
    assert early_flights() == [(1, None), (1545, 999)]
    wait_for("the late writes' export", lambda: table.status()["as_of"] != exported)
    wait_for("January to go wholly cold again", lambda: table.states() == ELEVEN_COLD)
    assert table.ranges()[0]["local_bytes"] == 0
    assert early_flights() == [(1, None), (1545, 999)]
    assert_copy_equals_table(s3, table, tmp_path)
