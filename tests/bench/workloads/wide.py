"""Updates of one column in 200: the worst case for a store that writes whole rows."""

import argparse
from dataclasses import replace

from bench.figures import Figures
from bench.measure import added, open_session
from harness import Store

SCANS = 20


def run(store: Store, options: argparse.Namespace) -> Figures:
    # Kudu updates some sixty times faster with a plain key than with its default, bitshuffle.
    encoding = "AUTO_ENCODING" if options.default_key_encoding else "PLAIN_ENCODING"
    with open_session(store, options, "wide", options.wide_rows, encoding) as session:
        load = session.write("load")
        yield "wide-load", replace(load, answer=session.step("column", repeats=3).answer)
        session.wait_for_quiet()
        both = updates = session.write("update", options.wide_rows // 10)
        for _ in range(SCANS):
            both = added(both, session.time(lambda: session.client.run("column")))
        yield "wide-update", replace(updates, answer=session.client.run("checksum"))
        yield "wide-scans", both
