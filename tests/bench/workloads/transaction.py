"""A bulk load in one transaction, against the same load without one."""

import argparse
from dataclasses import replace

from bench import tpch
from bench.figures import Figure, Figures, duration
from bench.measure import open_session
from bench.targets import ROWS
from harness import Store


def load(store: Store, options: argparse.Namespace, step: str) -> Figure:
    with open_session(store, options, "lineitem", tpch.items(options.scale)) as session:
        figure = session.write(step)
        session.checked("checksum")
        return figure


def run(store: Store, options: argparse.Namespace) -> Figures:
    """The target holds for the wall time too, which includes the commit."""
    plain, atomic = (load(store, options, step) for step in ("load", "load-in-transaction"))
    limit = ROWS["transaction"].ratio
    assert plain.wall_s
    assert atomic.wall_s
    assert limit
    remark = f"wall {duration(atomic.wall_s)}, and without {duration(plain.wall_s)}"
    is_quick = atomic.wall_s <= limit * plain.wall_s
    yield "transaction", replace(atomic, remark=remark, complete=is_quick, base=plain.value)
