"""YCSB's workloads, from the one that only reads to the one that writes the most."""

import argparse
from dataclasses import replace

from bench.figures import Figures
from bench.measure import open_session
from bench.targets import YCSB
from harness import Store

WARM_UP = "a-uniform"


def run(store: Store, options: argparse.Namespace) -> Figures:
    rows = options.ycsb_rows
    with open_session(store, options, "usertable", rows, has_short_steps=True) as session:
        session.write("load")
        session.step(WARM_UP, options.operations)
        is_clean = False
        for name in reversed(YCSB):
            if not {"ycsb", f"ycsb-{name}"} & set(options.only):
                continue
            if not is_clean:
                session.compact_kudu(WARM_UP)
                session.client.run("checksum")  # It fills the caches.
            is_clean = name.startswith("c")
            figure = (session.step if is_clean else session.write)(name, options.operations)
            yield f"ycsb-{name}", replace(figure, answer=session.client.run("checksum"))
