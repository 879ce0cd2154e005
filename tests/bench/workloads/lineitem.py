"""All that shares one load of lineitem. Reads come first, while the table is clean."""

import argparse
from dataclasses import replace

from bench import tpch
from bench.figures import Figure, Figures, duration
from bench.measure import Session, added, open_session
from harness import Puku, Store

ON_THE_CLEAN_TABLE = ["load", "size", "q6", "q1", "pushdown", "lookup"]
WORKS = [*ON_THE_CLEAN_TABLE, "fresh", "upsert", "ordered", "write", "mixed"]
FRESH_SHARE = 0.1
FRESH_SCANS = 5


def run(store: Store, options: argparse.Namespace) -> Figures:
    only = set(options.only)
    items = tpch.items(options.scale)
    with open_session(store, options, "lineitem", items, has_short_steps=True) as session:
        load = session.write("load")
        peak = max(server.peak_memory_bytes() for server in session.cluster.tservers)
        if "load" in only:
            yield "load", replace(load, answer=session.checked("checksum"))
            yield "load-memory", Figure(peak)
        if "size" in only:
            parquet = tpch.parquet_bytes(options.scale)
            yield "size", Figure(session.replica_bytes(), base=parquet, count=load.count)
        clean = scan_q6(session, options.repeats) if only & {"q6", "fresh"} else None
        if clean and "q6" in only:
            yield "q6", replace(clean, count=load.count)
        if "q1" in only:
            yield "q1", session.bulk_scan("q1", max(1, options.repeats // 2))
        if "pushdown" in only and isinstance(store, Puku):
            yield "pushdown", replace(push_q6_down(session, options), count=load.count)
        if "lookup" in only:
            session.step("lookup", options.lookups)
            session.wait_for_quiet()
            yield "lookup", session.step("lookup", options.lookups)
        if only & {"upsert", "fresh", "ordered"}:
            yield from upsert(session, options, load.count, clean if "fresh" in only else None)
            if only & {"ordered", "write", "mixed"}:
                session.compact_kudu("upsert")
        if "ordered" in only:
            yield "ordered", session.bulk_scan("ordered", max(1, options.repeats // 4))
        if only & {"write", "mixed"}:
            yield from time_writes(session, options)


def scan_q6(session: Session, repeats: int) -> Figure:
    figure = session.scan("q6", repeats)
    session.checked("q6", figure.answer)
    return figure


def time_pushed_q6(session: Session, revenue: str, repeats: int = 1) -> Figure:
    """Raises unless the servers find the revenue that DuckDB did."""

    def ask() -> str:
        query = ["--aggregate", tpch.Q6_SUM, "--where", tpch.Q6_WHERE]
        (record,) = session.cluster.records("scan", session.table, *query)
        return str(record["revenue"])

    figure = session.time(ask, repeats)
    if figure.answer != revenue:
        raise RuntimeError(f"Puku's revenue is {figure.answer}, and DuckDB's {revenue}")
    return figure


def push_q6_down(session: Session, options: argparse.Namespace) -> Figure:
    duckdb_cpu_s, revenue = tpch.duckdb_q6(options.scale, options.repeats)
    time_pushed_q6(session, revenue)
    return replace(time_pushed_q6(session, revenue, options.repeats), base=duckdb_cpu_s)


def upsert(
    session: Session, options: argparse.Namespace, rows: int, clean: Figure | None
) -> Figures:
    """Given a clean scan, it breaks off after a tenth of the rows to compare Q6 with that."""
    uncharged_s = session.cluster.cpu_seconds()
    cost = session.step("upsert", round(rows * FRESH_SHARE))
    if clean:
        scans = [session.time(lambda: session.client.run("q6")) for _ in range(FRESH_SCANS)]
        uncharged_s += sum(scan.value for scan in scans)
        yield "fresh", mean_of_fresh(session, scans, clean)
    if not {"upsert", "ordered"} & set(options.only):
        return
    cost = added(cost, session.step("upsert", max(0, round(rows * options.upserts) - cost.count)))
    cpu_s = session.settle() - uncharged_s
    if "upsert" in options.only:
        yield "upsert", replace(cost, value=cpu_s, answer=session.checked("checksum"))


def mean_of_fresh(session: Session, scans: list[Figure], clean: Figure) -> Figure:
    for answer in {scan.answer for scan in scans}:
        session.checked("q6", answer)
    return Figure(
        sum(scan.value for scan in scans) / len(scans),
        f"the first of {len(scans)} took {duration(scans[0].value)}",
        wall_s=sum(scan.wall_s or 0 for scan in scans) / len(scans),
        answer=scans[0].answer,
        base=clean.value,
    )


def time_writes(session: Session, options: argparse.Namespace) -> Figures:
    """The client checks each scan's answer, and the checksum covers the writes."""
    session.step("write", options.writes)
    figures = {}
    if "write" in options.only:
        count, p50, p99 = map(float, session.step("write", options.writes).answer.split())
        figures["write-p50"] = Figure(p50, count=int(count))
        figures["write-p99"] = Figure(p99, count=int(count))
    if "mixed" in options.only:
        session.step("q6", repeats=2)
        latencies = session.step("mixed", options.writes).answer.split()
        writes, write_p50, write_p99, scans, scan_p50, scan_p99 = map(float, latencies)
        figures["mixed-scan"] = Figure(scan_p50, f"p99 {duration(scan_p99)}", count=int(scans))
        figures["mixed-write"] = Figure(write_p99, f"p50 {duration(write_p50)}", count=int(writes))
    checksum = session.checked("checksum")
    for name, figure in figures.items():
        yield name, replace(figure, answer=checksum)
