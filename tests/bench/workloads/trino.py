"""TPC-H's 22 queries: Trino 483 with Puku's connector, against Trino 434 with its own on Kudu."""

import argparse
import contextlib
import hashlib
import re
import statistics
import sys
import time
import zipfile
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Decimal

from bench.clusters import memory_flags, open_cluster
from bench.figures import Figure, Figures, duration
from bench.measure import MEMORY_MIB, QUIET_CORES, SETTLE_LIMIT_S
from harness import Cluster, Puku, Store, wait_for
from harness.trino import BUILD, Answer, Trino, run_trino, with_kudu, with_puku

KEYS = {
    "lineitem": ["l_orderkey", "l_linenumber"],
    "orders": ["o_orderkey"],
    "partsupp": ["ps_partkey", "ps_suppkey"],
    "part": ["p_partkey"],
    "customer": ["c_custkey"],
    "supplier": ["s_suppkey"],
    "nation": ["n_nationkey"],
    "region": ["r_regionkey"],
}
BUCKETS = 6
SINGLED_OUT = {1: 5, 6: 20}  # These queries have rows of their own, and are run this often more.
NUMBER = re.compile(r"-?\d+\.\d+")


def run(store: Store, options: argparse.Namespace) -> Figures:
    with open_trino(store, options) as (cluster, trino):
        inserts = [create(trino, store, table, options.trino_scale) for table in KEYS]
        # So many tablets keep Kudu busy with heartbeats alone.
        quiet_cores = min(cores_in_use(cluster, options.quiet) for _ in range(2)) + QUIET_CORES
        progress(store, "loading")
        for insert in inserts:
            trino.query(insert)
        with contextlib.ExitStack() as flushes:
            for table in KEYS:
                flushes.enter_context(cluster.flushing(table))
            wait_for(
                "the flushes to end",
                lambda: cores_in_use(cluster, options.quiet) < quiet_cores,
                SETTLE_LIMIT_S,
            )
        queries = read_queries()
        progress(store, "warming up")
        for query in queries.values():
            trino.query(query)
        figures = {number: measure(trino, query, 1) for number, query in queries.items()}
        progress(store, ", ".join(f"Q{n} {duration(f.value)}" for n, f in figures.items()))
        for number, repeats in SINGLED_OUT.items():
            yield f"trino-q{number}", measure(trino, queries[number], repeats)
        mean = statistics.geometric_mean(figure.value for figure in figures.values())
        answers = " ".join(f"{number}:{figure.answer}" for number, figure in figures.items())
        yield "trino-mean", Figure(mean, answer=answers)


def cores_in_use(cluster: Cluster, seconds: float) -> float:
    before = cluster.cpu_seconds()
    time.sleep(seconds)
    return (cluster.cpu_seconds() - before) / seconds


def progress(store: Store, text: str) -> None:
    print(f"{store.name}: {time.strftime('%T')} {text}", file=sys.stderr)


@contextlib.contextmanager
def open_trino(store: Store, options: argparse.Namespace) -> Iterator[tuple[Cluster, Trino]]:
    with open_cluster(store, options, tserver_flags=memory_flags(MEMORY_MIB)) as cluster:
        masters = cluster.master_addresses
        if isinstance(store, Puku):
            release, catalogs = with_puku(), {"puku": f"puku.masters={masters}"}
        else:
            release, catalogs = with_kudu(), {"kudu": f"kudu.client.master-addresses={masters}"}
        catalogs["tpch"] = "tpch.column-naming=STANDARD"
        with run_trino(cluster.root / "trino", release, catalogs, ["-Xmx6G"]) as trino:
            yield cluster, trino


def create(trino: Trino, store: Store, table: str, scale: float) -> str:
    """Gives the statement that fills it. Kudu's connector cannot read a DATE, so it gets
    timestamps, which it also pushes down."""
    key, source, is_puku = KEYS[table], f'tpch."sf{scale:g}".{table}', isinstance(store, Puku)
    stored_as = {"double": "decimal(12, 2)", "date": "date" if is_puku else "timestamp(3)"}
    found = {name: kind for name, kind, *_ in trino.query(f"DESCRIBE {source}").rows}
    types = {
        name: "varchar" if found[name].startswith("varchar") else stored_as.get(kind, kind)
        for name in [*key, *found]
        if (kind := found[name])
    }
    if is_puku:
        columns = [f"{name} {kind} NOT NULL" for name, kind in types.items()]
        properties = f"primary_key = ARRAY{key}, hash_partitions = ARRAY['{key[0]}:{BUCKETS}']"
    else:
        columns = [
            f"{name} {kind} WITH (primary_key = {name in key})" for name, kind in types.items()
        ]
        properties = (
            f"partition_by_hash_columns = ARRAY{key[:1]}, partition_by_hash_buckets = {BUCKETS},"
            " number_of_replicas = 3"
        )
    trino.query(f"CREATE TABLE {table} ({', '.join(columns)}) WITH ({properties})")
    values = ", ".join(f"CAST({name} AS {kind})" for name, kind in types.items())
    return f"INSERT INTO {table} SELECT {values} FROM {source}"


def read_queries() -> dict[int, str]:
    """From the jar of Trino's generator. The view of query 15 becomes a WITH."""
    with zipfile.ZipFile(BUILD / "trino-483/io.trino.tpch.tpch.jar") as jar:
        texts = {n: jar.read(f"io/trino/tpch/queries/q{n}.sql").decode() for n in range(1, 23)}
    texts[15] = re.sub(r"(?s)CREATE OR REPLACE VIEW (\w+) AS(.*?);", r"WITH \1 AS (\2)", texts[15])
    return {number: text.strip().rstrip(";") for number, text in texts.items()}


def measure(trino: Trino, query: str, repeats: int) -> Figure:
    """The median wall time."""
    walls_s = []
    for _ in range(repeats):
        started = time.monotonic()
        answer = trino.query(query)
        walls_s.append(time.monotonic() - started)
    return Figure(statistics.median(walls_s), answer=digest(answer))


def digest(answer: Answer) -> str:
    """To two decimals, since the two versions give quotients different scales."""

    def plain(cell: object) -> str:
        text = str(cell).removesuffix(" 00:00:00.000")
        if NUMBER.fullmatch(text):
            return str(Decimal(text).quantize(Decimal("0.01"), ROUND_HALF_UP))
        return text

    rows = sorted([plain(cell) for cell in row] for row in answer.rows)
    return hashlib.sha256(repr(rows).encode()).hexdigest()[:6]
