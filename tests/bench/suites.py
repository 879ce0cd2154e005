"""Which work runs together on one cluster, and which options shape it."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.figures import Figure, Figures
from bench.targets import YCSB
from bench.workloads import (
    big,
    changes,
    cold,
    faults,
    idle,
    ingest,
    lake,
    limits,
    lineitem,
    reloads,
    transaction,
    trino,
    wide,
    ycsb,
)
from harness import Store

GROUPS = ["with-kudu", "alone", "faults"]


@dataclass(frozen=True)
class Suite:
    group: str
    works: Sequence[str]  # The names that --only takes.
    run: Callable[[Store, argparse.Namespace], Figures]
    options: Sequence[str] = ()


def _trial(
    name: str, trial: Callable[[Store, argparse.Namespace], Figure], *shaped_by: str
) -> Suite:
    def run(store: Store, options: argparse.Namespace) -> Figures:
        yield name, trial(store, options)

    return Suite("faults", [name], run, shaped_by)


SUITES = [
    Suite(
        "with-kudu",
        lineitem.WORKS,
        lineitem.run,
        ["scale", "repeats", "lookups", "upserts", "writes"],
    ),
    Suite(
        "with-kudu",
        ["ycsb", *(f"ycsb-{name}" for name in YCSB)],
        ycsb.run,
        ["ycsb_rows", "operations"],
    ),
    Suite("with-kudu", ["wide"], wide.run, ["wide_rows", "default_key_encoding"]),
    Suite("engines", ["trino"], trino.run, ["trino_scale"]),
    Suite("alone", ["limits"], limits.run),
    Suite("alone", ["ingest"], ingest.run, ["scale", "ingest_rows", "ingest_seconds"]),
    Suite("alone", ["idle"], idle.run, ["replicas", "idle"]),
    Suite("alone", ["reload-same"], reloads.reload_same, ["scale", "reloads"]),
    Suite("alone", ["reload-changed"], reloads.reload_changed, ["scale", "reloads"]),
    Suite("alone", ["history"], reloads.roll_history, ["scale", "reloads", "repeats"]),
    Suite("alone", ["transaction"], transaction.run, ["scale"]),
    Suite("alone", ["big"], big.run, ["scale", "big_memory", "repeats"]),
    Suite("alone", ["changes"], changes.run, ["scale", "writes", "repeats"]),
    Suite("alone", lake.WORKS, lake.run, ["scale", "lake_seconds"]),
    Suite("alone", ["cold"], cold.run, ["scale", "repeats"]),
    _trial("kill", faults.kill_leaders, "trials"),
    _trial("freeze", faults.freeze_leaders, "trials"),
    _trial("restart", faults.restart_tablets, "tablets", "restarts"),
    _trial("memory", faults.overload_memory, "memory"),
    _trial("move", faults.move_under_load, "moves"),
    _trial("elections", faults.count_elections, "saturated"),
]
