"""Whether Puku's files, and its scans, stay small when a table is loaded again and again."""

import argparse
import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace

from bench import tpch
from bench.figures import Figure, Figures
from bench.measure import Session, open_session
from bench.workloads.lineitem import scan_q6
from harness import Store

HISTORY_RELOADS = 3
LEVEL = 1.1  # How far the last quarter's peak may pass the earlier one.


@contextlib.contextmanager
def loaded(store: Store, options: argparse.Namespace) -> Iterator[tuple[Session, int]]:
    """With the size of the first load."""
    with open_session(store, options, "lineitem", tpch.items(options.scale)) as session:
        session.write("load")
        yield session, session.replica_bytes()


def set_history(session: Session, seconds: float) -> None:
    session.cluster.puku("table", "set", session.table, f"history={round(seconds * 1000)}ms")


def reload_same(store: Store, options: argparse.Namespace) -> Figures:
    with loaded(store, options) as (session, first):
        session.step("reload", repeats=options.reloads)
        session.settle()
        session.checked("checksum")
        yield "reload-same", Figure(session.replica_bytes(), base=first)


def reload_changed(store: Store, options: argparse.Namespace) -> Figures:
    with loaded(store, options) as (session, first):
        session.step("reload-changed", repeats=options.reloads)
        session.settle()
        before = session.replica_bytes() / first
        set_history(session, 1)
        time.sleep(1)
        session.wait_for_quiet()
        session.checked("checksum")
        remark = f"{before:.1f} times the first load before history expired"
        yield "reload-changed", Figure(session.replica_bytes(), remark, base=first)


def roll_history(store: Store, options: argparse.Namespace) -> Figures:
    """History is a time, so after each reload it is set to the time that the last three took."""
    with loaded(store, options) as (session, first):
        clean = scan_q6(session, options.repeats)
        starts, sizes = [], []
        for _ in range(2 * options.reloads):
            starts.append(time.monotonic())
            session.step("reload-changed")
            with session.cluster.flushing(session.table):
                sizes.append(session.replica_bytes())
            if len(starts) >= HISTORY_RELOADS:
                set_history(session, time.monotonic() - starts[-HISTORY_RELOADS])
        set_history(session, 3600)  # So that the scans meet all that is there now.
        remark = f"after each reload: {' '.join(f'{each / first:.1f}' for each in sizes)}"
        yield "history-disk", Figure(max(sizes), remark, levels_off(sizes), base=first)
        yield "history-q6", replace(scan_q6(session, options.repeats), base=clean.value)
        session.checked("checksum")


def levels_off(sizes: list[int]) -> bool:
    return max(sizes) <= LEVEL * max(sizes[: len(sizes) - len(sizes) // 4])
