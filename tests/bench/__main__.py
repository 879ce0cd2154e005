"""Runs Puku and Apache Kudu through the same work, and judges Puku against its targets.

Exits with 1 if a target is missed, Puku takes longer than Kudu, or their answers differ.
"""

import argparse
import sys
from pathlib import Path

from bench import records, report
from bench.figures import Figure, Result
from bench.pages import publish
from bench.suites import GROUPS, SUITES, Suite
from bench.targets import ROWS
from harness import PUKU_BUILD, STORES

SIZES = [
    ("scale", 1.0, "TPC-H's scale factor"),
    ("repeats", 20, "measured runs of Q6; the longer scans get fewer"),
    ("upserts", 0.25, "the share of the rows that is upserted, from 0.1 up"),
    ("lookups", 5000, "rows of lineitem that are looked up"),
    ("writes", 3000, "single-row writes of each writer"),
    ("ycsb-rows", 200_000, "of YCSB's table"),
    ("operations", 60_000, "of each YCSB workload"),
    ("wide-rows", 1_000_000, "of the wide table; a tenth are updated"),
    ("reloads", 10, "of each kind, and twice as many with rolling history"),
    ("big-memory", 1024, "MiB for the tenfold table"),
    ("replicas", 5000, "on each idle server"),
    ("idle", 60, "seconds for which those are watched"),
    ("lake-seconds", 60, "for which each stream of upserts runs beside the lake"),
    ("ingest-rows", 2_000_000, "of lineitem, at most, that are ingested from Kafka"),
    ("ingest-seconds", 30, "for which the delay of ingested messages is sampled"),
    ("trino-scale", 1.0, "TPC-H's scale factor for Trino, which runs only when it is named"),
    ("quiet", 2.0, "seconds without work after which the servers count as settled"),
    ("trials", 20, "leaders killed, and frozen"),
    ("tablets", 1000, "of the restarted server"),
    ("restarts", 3, "of that server"),
    ("memory", 128, "the overloaded budget in MiB"),
    ("moves", 3, "replicas moved under load"),
    ("saturated", 30, "seconds with saturated cores"),
]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="make bench BENCH=", description=__doc__)
    add = parser.add_argument
    names = [*GROUPS, *(work for suite in SUITES for work in suite.works)]
    add("--only", choices=names, nargs="+", default=GROUPS, metavar="WORK", help=" ".join(names))
    add("--store", choices=STORES, help="run one store, and judge only what needs no other")
    for name, default, meaning in SIZES:
        add(f"--{name}", type=type(default), default=default, help=f"{meaning} (default {default})")
    add("--default-key-encoding", action="store_true", help="do not tune the wide table for Kudu")
    add("--dir", type=Path, default=PUKU_BUILD, help="where the servers keep their data")
    add("--record", action="store_true", help="put the results into docs/performance.md")
    add("--note", default="", help="is recorded with them, such as what else the machine did")
    return parser


def parse_arguments() -> argparse.Namespace:
    parser = make_parser()
    options = parser.parse_args()
    for name, _, _ in SIZES:
        if getattr(options, name.replace("-", "_")) <= 0:
            parser.error(f"--{name} must be above 0")
    grouped = [work for suite in SUITES if suite.group in options.only for work in suite.works]
    options.only = [*options.only, *grouped]
    return options


def conditions(suite: Suite, options: argparse.Namespace) -> str:
    """How this run of the suite differs from the default one."""
    parser = make_parser()
    flags = [
        f"`--{name.replace('_', '-')}{'' if value is True else f' {value}'}`"
        for name in [*suite.options, "quiet"]
        if (value := getattr(options, name)) != parser.get_default(name)
    ]
    return ", ".join(filter(None, [*flags, options.note]))


def run_suite(suite: Suite, options: argparse.Namespace) -> dict[str, Result]:
    """Gives the rows that can be judged."""
    figures: dict[str, dict[str, Figure]] = {name: {} for name in STORES}
    for name, store in STORES.items():
        if options.store in (None, name) and (name == "puku" or suite.group != "alone"):
            for row, figure in suite.run(store, options):
                print(report.progress(store.name, row, figure), flush=True)
                figures[name][row] = figure
    setting = conditions(suite, options), records.commit(), records.machine()
    results = {
        row: Result(figure, figures["kudu"].get(row), *setting)
        for row, figure in figures["puku"].items()
    }
    return {row: result for row, result in results.items() if ROWS[row].can_judge(result)}


def main() -> int:
    options = parse_arguments()
    results: dict[str, Result] = {}
    for suite in SUITES:
        if set(suite.works) & set(options.only):
            results |= run_suite(suite, options)
            if options.record:
                records.update(results)
                publish.write_pages()
    if results:
        print("", *report.verdicts(results), sep="\n")
    return int(any(any(ROWS[row].misses(result)) for row, result in results.items()))


if __name__ == "__main__":
    sys.exit(main())
