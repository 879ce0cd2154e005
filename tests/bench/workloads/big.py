"""A table ten times as large, which no longer fits in the servers' memory."""

import argparse

from bench import tpch
from bench.figures import Figure, Figures, size
from bench.measure import MEMORY_MIB, open_session
from bench.workloads.lineitem import scan_q6
from harness import Store

FACTOR = 10


def cost_per_row(
    store: Store, options: argparse.Namespace, scale: float, memory_mib: int
) -> dict[str, Figure]:
    items = tpch.items(scale)
    with open_session(store, options, "lineitem", items, memory_mib=memory_mib) as session:
        load = session.write("load")
        q6 = scan_q6(session, options.repeats)
        if (found := session.step("count").count) != load.count:
            raise RuntimeError(f"{load.count} rows were loaded, and {found} read")
        peak = max(server.peak_memory_bytes() for server in session.cluster.tservers)
    return {
        "big-load": Figure(load.value / load.count, f"peak memory {size(peak)}"),
        "big-q6": Figure(q6.value / load.count),
    }


def run(store: Store, options: argparse.Namespace) -> Figures:
    small = cost_per_row(store, options, options.scale, MEMORY_MIB)
    big = cost_per_row(store, options, FACTOR * options.scale, options.big_memory)
    for name, figure in big.items():
        yield name, Figure(figure.value, figure.remark, base=small[name].value)
