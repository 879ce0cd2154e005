"""What exporting lineitem costs, and how far the lake lags under a stream of upserts."""

import argparse
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow.compute

from bench import tpch
from bench.figures import Figure, Figures, duration, number, size
from bench.measure import Session, open_session
from bench.targets import LAKE_FORMATS
from harness import Store, hudi, iceberg
from harness.lake import lake_flags

WORKS = ["lake", "lake-export", "lake-stream"]
READERS = {"iceberg": iceberg.read, "hudi": hudi.read}
CHANGED_SHARE = 0.01
INTERVAL = "10s"
POLL_S = 0.5
GIVE_UP_S = 600


def run(store: Store, options: argparse.Namespace) -> Figures:
    only, items = set(options.only), tpch.items(options.scale)
    with (
        tempfile.TemporaryDirectory(prefix="lake-", dir=options.dir.resolve()) as root,
        open_session(
            store, options, "lineitem", items, master_flags=lake_flags(root), has_short_steps=True
        ) as session,
    ):
        rows = session.write("load").count
        if only & {"lake", "lake-export"}:
            duckdb_cpu_s = tpch.duckdb_export(options.scale, options.dir)
            for name in LAKE_FORMATS:
                yield from export(session, options, name, rows, duckdb_cpu_s)
        if only & {"lake", "lake-stream"}:
            yield from stream(session, options.lake_seconds)


def change_settings(session: Session, *settings: str) -> None:
    session.cluster.puku("table", "set", session.table, *settings)


def status(session: Session) -> dict[str, Any]:
    return session.cluster.records("lake", "status", session.table)[0]


def sync(session: Session, *settings: str) -> Figure:
    """With all that follows from it. A new format starts its first export as soon as it is set."""
    cpu_before, started = session.cluster.cpu_seconds(), time.monotonic()
    if settings:
        change_settings(session, *settings)
    session.cluster.puku("lake", "sync", session.table)
    wall_s = time.monotonic() - started
    return Figure(session.wait_for_quiet() - cpu_before, wall_s=wall_s)


def begin_copy(session: Session, lake_format: str) -> Figure:
    return sync(session, f"lake.format={lake_format}", "lake.interval=1h")


def check_copy(session: Session, lake_format: str) -> None:
    """Raises unless an outside reader finds as many rows as Puku, and the same sum of prices."""
    query = ["--aggregate", "count(*) as rows, sum(extendedprice) as prices"]
    (record,) = session.cluster.records("scan", session.table, *query)
    expected = record["rows"], Decimal(record["prices"])
    copy = READERS[lake_format](status(session)["location"])
    found = len(copy), pyarrow.compute.sum(copy["extendedprice"]).as_py()
    if found != expected:
        raise RuntimeError(f"{lake_format} has {found} as rows and prices, and Puku {expected}")


def files_under(location: str) -> set[tuple[Path, int, int]]:
    """A file that is replaced is another one."""
    found = [(path, path.stat()) for path in Path(location).rglob("*") if path.is_file()]
    return {(path, stat.st_mtime_ns, stat.st_size) for path, stat in found}


def export(
    session: Session, options: argparse.Namespace, name: str, rows: int, duckdb_cpu_s: float
) -> Figures:
    first = begin_copy(session, name)
    copy = status(session)
    remark = f"{size(copy['bytes'])}, and DuckDB's file {size(tpch.parquet_bytes(options.scale))}"
    yield f"{name}-first", Figure(first.value, remark, wall_s=first.wall_s, base=duckdb_cpu_s)

    session.write("upsert", round(rows * CHANGED_SHARE))
    before = files_under(copy["location"])
    second = sync(session)
    written = sum(count for _, _, count in files_under(copy["location"]) - before)
    check_copy(session, name)
    yield f"{name}-change", Figure(written, f"{duration(second.value)} of CPU", base=copy["bytes"])


def stream(session: Session, seconds: int) -> Figures:
    def latencies(answer: str) -> tuple[float, float, float]:
        rows_per_second, _, p50, p99 = map(float, answer.split())
        return rows_per_second, p50, p99

    def start_alike() -> None:
        """Or a later minute would pay for compacting the files of an earlier one."""
        session.cluster.puku("table", "compact", session.table)
        session.settle()

    change_settings(session, "lake.format=")
    session.client.run("stream", max(1, seconds // 10))
    peak, _, _ = latencies(session.client.run("stream", max(1, seconds // 4)))
    session.client.run("pace", round(peak / 2))
    start_alike()
    _, quiet_p50, quiet_p99 = latencies(session.client.run("stream", seconds))
    for name in LAKE_FORMATS:
        start_alike()
        begin_copy(session, name)
        change_settings(session, f"lake.interval={INTERVAL}")
        with ThreadPoolExecutor() as pool:
            writing = pool.submit(session.client.run, "stream", seconds)
            lags_s = watch_lag(session, writing)
        rate, p50, p99 = latencies(writing.result())
        check_copy(session, name)
        change_settings(session, "lake.format=")
        remark = f"the worst of {len(lags_s)} exports, at {number(rate)} rows a second"
        yield f"{name}-lag", Figure(max(lags_s), remark)
        remark = f"p50 {duration(p50)}, and {duration(quiet_p50)} with no lake"
        yield f"{name}-writes", Figure(p99, remark, base=quiet_p99)


def watch_lag(session: Session, writing: Future[str]) -> list[float]:
    """The longest that a row waited for each export, until the lake has all of the stream."""
    lags_s: list[float] = []
    held, ended = time.time(), None  # The lake has every row that was written before `held`.
    while ended is None or held < ended:
        time.sleep(POLL_S)
        if ended is None and writing.done():
            writing.result()
            ended = time.time()
            session.client.run("upsert", 1)  # Without a later change there is no later commit.
        as_of = datetime.fromisoformat(status(session)["as_of"]).timestamp()
        if as_of > held:
            lags_s.append(time.time() - held)
            held = as_of
        if time.time() - held > GIVE_UP_S:
            raise TimeoutError(f"the lake stands still: {status(session)}")
    return lags_s
