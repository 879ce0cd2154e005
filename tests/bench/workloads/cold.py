"""Q6 over lineitem once it is all cold, against DuckDB on the very same files."""

import argparse
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from bench import tpch
from bench.figures import Figure, Figures, duration, size
from bench.measure import Session, open_session
from bench.targets import LAKE_FORMATS
from bench.workloads.lake import begin_copy, change_settings, status
from bench.workloads.lineitem import scan_q6, time_pushed_q6
from harness import Store
from harness.lake import lake_flags

RESTARTS = 3
GIVE_UP_S = 600


def run(store: Store, options: argparse.Namespace) -> Figures:
    items = tpch.items(options.scale)
    with (
        tempfile.TemporaryDirectory(prefix="lake-", dir=options.dir.resolve()) as root,
        open_session(
            store, options, "lineitem", items, master_flags=lake_flags(root), has_short_steps=True
        ) as session,
    ):
        change_settings(session, "history=1s")
        session.write("load")
        for name in LAKE_FORMATS:
            if name != LAKE_FORMATS[0]:
                move(session, "hot")  # A table with cold ranges keeps its format.
            begin_copy(session, name)
            move(session, "cold")
            yield from measure(session, name, options.repeats)


def move(session: Session, state: str) -> None:
    session.cluster.puku("lake", "tier", session.table, "--all", "--to", state)
    deadline = time.monotonic() + GIVE_UP_S
    while (ranges := session.cluster.records("lake", "ranges", session.table))[0]["state"] != state:
        if time.monotonic() > deadline:
            raise TimeoutError(f"the table does not get {state}: {ranges}")
        time.sleep(1)


def empty_caches(session: Session) -> None:
    """Leaves the files in the kernel's cache, where DuckDB finds them too."""
    cluster = session.cluster
    for server in cluster.tservers:
        server.kill()
    cluster.start(cluster.tservers)
    cluster.records("scan", session.table, "--count")  # Waits for leaders, and reads no file.
    session.wait_for_quiet()


def measure(session: Session, name: str, repeats: int) -> Figures:
    files = sorted(Path(status(session)["location"]).rglob("*.parquet"))
    duckdb_cpu_s, revenue = tpch.duckdb_q6_of_parquet(files, repeats)
    firsts = []
    for _ in range(RESTARTS):
        empty_caches(session)
        firsts.append(time_pushed_q6(session, revenue))
    remark = f"{len(files)} files of {size(sum(file.stat().st_size for file in files))} in all"
    mean_s = statistics.mean(first.value for first in firsts)
    yield f"{name}-cold-first", Figure(mean_s, remark, base=duckdb_cpu_s)

    again = time_pushed_q6(session, revenue, repeats)
    remark = f"as a scan by Kudu's client: {duration(scan_q6(session, repeats).value)}"
    yield f"{name}-cold-again", replace(again, remark=remark, base=duckdb_cpu_s)
