"""TPC-H's lineitem as files, which are made once for each scale and kept under build/tpch."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import duckdb

from bench.client import java_command
from harness import ROOT

FOLDER = ROOT / "build" / "tpch"
COLUMNS = """
    orderkey BIGINT, linenumber INT, partkey BIGINT, suppkey BIGINT, quantity DECIMAL(12,2),
    extendedprice DECIMAL(12,2), discount DECIMAL(12,2), tax DECIMAL(12,2), returnflag STRING,
    linestatus STRING, shipdate DATE, commitdate DATE, receiptdate DATE, shipinstruct STRING,
    shipmode STRING, comment STRING"""
TO_PARQUET = "COPY lineitem TO ? (FORMAT parquet, COMPRESSION zstd)"
Q6_SUM = "sum(extendedprice * discount) as revenue"
Q6_WHERE = (
    "shipdate >= '1994-01-01' and shipdate < '1995-01-01'"
    " and discount between 0.05 and 0.07 and quantity < 24"
)


def _kept(scale: float, suffix: str, make: Callable[[Path], object]) -> Path:
    path = FOLDER / f"lineitem-{scale:g}.{suffix}"
    if not path.exists():
        print(f"Making {path}", file=sys.stderr)
        FOLDER.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"draft-{path.name}")
        draft.unlink(missing_ok=True)
        make(draft)
        with draft.open() as file:
            os.fsync(file)  # Or the kernel writes it out while a store is timed.
        draft.rename(path)
    return path


def _run_items(*arguments: object) -> None:
    subprocess.run(java_command("Items", *arguments), check=True)


def items(scale: float) -> Path:
    """In the form that the client maps."""
    return _kept(scale, "items", lambda path: _run_items("generate", scale, path))


def _database(scale: float) -> Path:
    def make(path: Path) -> None:
        csv = path.with_suffix(".csv")
        _run_items("csv", items(scale), csv)
        with duckdb.connect(path) as database:
            database.execute(f"CREATE TABLE lineitem ({COLUMNS})")
            database.execute("COPY lineitem FROM ? (HEADER)", [str(csv)])
        csv.unlink()

    return _kept(scale, "duckdb", make)


def json_lines(scale: float, count: int) -> Path:
    """The first so many rows, each as an object with all 16 names."""

    def make(path: Path) -> None:
        with duckdb.connect(_database(scale), read_only=True) as database:
            database.execute(f"COPY (FROM lineitem LIMIT {count}) TO ? (FORMAT json)", [str(path)])

    return _kept(scale, f"{count}.jsonl", make)


def parquet_bytes(scale: float) -> int:
    """Of one file in key order, as DuckDB writes it with zstd."""

    def make(path: Path) -> None:
        with duckdb.connect(_database(scale), read_only=True) as database:
            database.execute(TO_PARQUET, [str(path)])

    return _kept(scale, "parquet", make).stat().st_size


def duckdb_export(scale: float, folder: Path) -> float:
    """The median CPU time of three runs on one thread that write that file from DuckDB's own."""
    times = []
    with (
        duckdb.connect(_database(scale), read_only=True, config={"threads": 1}) as database,
        tempfile.TemporaryDirectory(dir=folder) as scratch,
    ):
        for run in range(3):
            before = time.process_time()
            database.execute(TO_PARQUET, [f"{scratch}/{run}.parquet"])
            times.append(time.process_time() - before)
    return statistics.median(times)


def _time_q6(database: duckdb.DuckDBPyConnection, repeats: int) -> tuple[float, str]:
    query = f"SELECT {Q6_SUM} FROM lineitem WHERE {Q6_WHERE}"
    ((revenue,),) = database.execute(query).fetchall()
    before = time.process_time()
    for _ in range(repeats):
        database.execute(query).fetchall()
    return (time.process_time() - before) / repeats, str(revenue)


def duckdb_q6(scale: float, repeats: int) -> tuple[float, str]:
    """The mean CPU time of warm runs on one thread over DuckDB's own file, and the revenue."""
    with duckdb.connect(_database(scale), read_only=True, config={"threads": 1}) as database:
        return _time_q6(database, repeats)


def duckdb_q6_of_parquet(files: Iterable[Path], repeats: int) -> tuple[float, str]:
    """The same over Parquet files."""
    with duckdb.connect(config={"threads": 1}) as database:
        database.read_parquet([str(file) for file in files]).create_view("lineitem")
        return _time_q6(database, repeats)
