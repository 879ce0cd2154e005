"""Runs Puku and Apache Kudu through the same work, and compares their servers' CPU time, and
how they fare under faults and overload.

Exits with 1 if a target is missed or the stores' answers differ.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from bench import faults, report
from bench.measure import Measurement, open_session
from harness import PUKU_BUILD, STORES, Cluster

MEMORY_MIB = 4096
WORKLOADS = ["load", "q6", "q1", "upsert", "wide"]


def count(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench BENCH=", description=__doc__)
    add = parser.add_argument
    add("--store", choices=STORES, help="run one store alone, and so judge nothing")
    everything = [*WORKLOADS, *faults.TRIALS]
    add("--only", choices=everything, nargs="+", default=everything, help="which work and trials")
    add("--scale", type=float, default=0.5, help="TPC-H scale factor (default 0.5)")
    add("--wide-rows", type=int, default=1_000_000, help="a tenth are updated (default 1000000)")
    add("--default-key-encoding", action="store_true", help="do not tune the wide table for Kudu")
    add("--repeats", type=int, default=20, help="measured runs of each scan (default 20)")
    add("--trials", type=count, default=20, help="leaders killed, and frozen (default 20)")
    add("--tablets", type=count, default=1000, help="of the restarted server (default 1000)")
    add("--restarts", type=count, default=3, help="of that server (default 3)")
    add("--memory", type=count, default=128, help="the overloaded budget in MiB (default 128)")
    add("--moves", type=count, default=3, help="replicas moved under load (default 3)")
    add("--saturated", type=count, default=30, help="seconds with saturated cores (default 30)")
    add("--dir", type=Path, default=PUKU_BUILD, help="where the servers keep their data")
    return parser.parse_args()


def run_lineitem(cluster: Cluster, options: argparse.Namespace) -> dict[str, Measurement]:
    with open_session(cluster, "lineitem", options.scale) as session:
        results = {"load": session.write("load")}
        for query in ("q6", "q1"):  # Before any update, where Kudu's scans are fastest.
            if query in options.only:
                results[query] = session.scan(query, options.repeats)
        if "upsert" in options.only:
            results["upsert"] = session.write("upsert")
            if "q6" in options.only:
                results["q6-after"] = session.scan("q6", options.repeats)
        return results


def run_wide(cluster: Cluster, options: argparse.Namespace) -> dict[str, Measurement]:
    # Kudu updates some sixty times faster with a plain key than with its default, bitshuffle.
    encoding = "AUTO_ENCODING" if options.default_key_encoding else "PLAIN_ENCODING"
    with open_session(cluster, "wide", options.wide_rows, encoding) as session:
        return {"wide-load": session.write("load"), "wide": session.write("update")}


def run_store(name: str, options: argparse.Namespace) -> dict[str, Measurement]:
    store = STORES[name]
    runs = [run_lineitem] if set(options.only) & set(WORKLOADS) - {"wide"} else []
    runs += [run_wide] if "wide" in options.only else []
    results: dict[str, Measurement] = {}
    for run in runs:
        with (
            tempfile.TemporaryDirectory(prefix="bench-", dir=options.dir) as folder,
            Cluster(Path(folder), store, tserver_flags=[store.memory_flag(MEMORY_MIB)]) as cluster,
        ):
            results |= run(cluster, options)
    return results


def run_trials(name: str, options: argparse.Namespace) -> dict[str, report.Figure]:
    figures = {}
    for trial, run in faults.TRIALS.items():
        if trial in options.only:
            print(f"{STORES[name].name}: {trial}", file=sys.stderr)
            figures[trial] = run(STORES[name], options)
    return figures


def main() -> int:
    options = parse_arguments()
    names = [options.store] if options.store else STORES
    results = {name: run_store(name, options) for name in names}
    if any(results.values()):
        print("", *report.table(results), "", sep="\n", flush=True)
    figures = {name: run_trials(name, options) for name in names}
    if any(figures.values()):
        print("", *report.figure_table(figures), "", sep="\n")
    if options.store:
        return 0
    lines, passes = zip(
        *report.verdicts(results["puku"], results["kudu"]),
        *report.figure_verdicts(figures["puku"], figures["kudu"]),
        strict=True,
    )
    print(*lines, sep="\n")
    return 0 if all(passes) else 1


if __name__ == "__main__":
    sys.exit(main())
