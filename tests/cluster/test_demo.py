"""The demo, leader kill and all, ends with the answers that DuckDB gets from the same file."""

import re
import zipfile
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import duckdb
import pytest

from demo import flights, tour
from harness import Cluster

# The final state, from the file alone: no event, and no code of the demo's.
EXPECTED = """
    CREATE TABLE flights AS
    SELECT time_hour + to_minutes(minute) AS scheduled, carrier, flight,
           if(air_time IS NULL, 'departed', 'arrived') AS status,
           origin, dest, distance, tailnum, dep_delay, arr_delay, air_time
    FROM file WHERE dep_time IS NOT NULL
"""


@pytest.fixture
def database(tmp_path: Path) -> duckdb.DuckDBPyConnection:
    with zipfile.ZipFile(flights.DATA) as archive:
        path = archive.extract("flights.csv", tmp_path)
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute(
        "CREATE TABLE file AS FROM read_csv(?, nullstr='NA', types={time_hour: 'TIMESTAMP'})",
        [path],
    )
    database.execute(EXPECTED)
    return database


def test_the_key_is_unique_in_the_file(database: duckdb.DuckDBPyConnection) -> None:
    query = "SELECT count(*), count(DISTINCT (time_hour, minute, carrier, flight)) FROM file"
    assert database.sql(query).fetchall() == [(336_776, 336_776)]


@pytest.mark.threads
def test_the_demo_agrees_with_duckdb(
    start_cluster: Callable[..., Cluster],
    database: duckdb.DuckDBPyConnection,
    capsys: pytest.CaptureFixture[str],
    tmp_path: Path,
) -> None:
    cluster = start_cluster(master_flags=tour.master_flags(tmp_path))
    tour.run(cluster)

    before_the_lake, from_the_lake = capsys.readouterr().out.split("$ puku table set")
    by_origin = database.sql(tour.LAKE_QUERY.replace("lake.puku.", "")).fetchall()
    cells = re.findall(r"│ +(\w{3}) +│ +(\d+) +│ +([\d.]+) +│", from_the_lake)
    assert cells == [tuple(map(str, row)) for row in by_origin]

    _, *printed_scans = before_the_lake.split("$ puku scan ")
    for options, printed in zip(tour.SCANS, printed_scans, strict=True):
        named = dict(zip(options[::2], options[1::2], strict=False))
        query = f"SELECT {named.get('--columns', 'count(*)')} FROM flights"
        rows = database.sql(f"{query} WHERE {named.get('--where', 'true')}").fetchall()
        expected = [[as_printed(cell) for cell in row] for row in rows]
        lines = printed.strip().splitlines()[1:-1]  # Less the command and the timing.
        records = lines[2:] if "--columns" in named else lines  # Less the header and its rule.
        assert expected
        assert sorted(line.split() for line in records) == sorted(expected)

    scanned = tmp_path / "scanned.csv"
    scanned.write_text(cluster.puku("scan", "flights", "--format", "csv").stdout)
    database.execute("CREATE TABLE puku AS FROM flights LIMIT 0")
    database.execute(f"COPY puku FROM '{scanned}' (HEADER)")
    for left, right in (("puku", "flights"), ("flights", "puku")):
        assert database.sql(f"FROM {left} EXCEPT ALL FROM {right} LIMIT 5").fetchall() == []


def as_printed(cell: object) -> str:
    return f"{cell.isoformat()}Z" if isinstance(cell, datetime) else str(cell)
