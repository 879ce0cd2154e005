"""Aggregates on real servers: through puku scan, through libpuku, and on the bare wire."""

import json
import random
import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from typing import Any

import pytest

from harness import Cluster
from harness.programs import PUKU_BUILD, run
from harness.protobuf import Message, Value
from harness.rpc import TSERVER_SERVICE, Connection, Reply, ServiceError
from harness.table import KEY, TABLET_SHIFT, VALUE, Table

SERVICE = "puku.AggregateService"
COUNT, SUM, MIN, MAX = 1, 2, 3, 4
COLUMNAR, INVALID_SCAN_SPEC = 2, 8

SALES = """(k INT PRIMARY KEY, shop STRING, amount INT, price DECIMAL(12,2), weight DOUBLE)
    PARTITION BY HASH (k) PARTITIONS 4"""
LIST = "count(*), COUNT(amount), sum(price * Amount) as revenue, sum(weight), min(price), max(k)"


def draw_sales() -> list[dict[str, Any]]:
    draw = random.Random(1)
    return [
        {
            "k": k,
            "shop": draw.choice(["", "north", "a shop with a long name", None]),
            "amount": draw.choice([None, draw.randrange(-5, 1000)]),
            "price": str(Decimal(draw.randrange(10**12)).scaleb(-2)),
            "weight": draw.randrange(100) / 4,
        }
        for k in range(2000)
    ]


ROWS = draw_sales()


def summary(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    sold = [row for row in rows if row["amount"] is not None]
    return {
        "count(*)": len(rows),
        "count(amount)": len(sold),
        "revenue": str(sum(Decimal(row["price"]) * row["amount"] for row in sold)),
        "sum(weight)": sum(row["weight"] for row in rows),
        "min(price)": min((row["price"] for row in rows), key=Decimal),
        "max(k)": max(row["k"] for row in rows),
    }


def create(cluster: Cluster, name: str, columns: str, rows: Sequence[Mapping[str, Any]]) -> None:
    cluster.puku("table", "create", f"CREATE TABLE {name} {columns}")
    cluster.puku("load", name, "-", stdin="".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture(scope="module")
def sales(cluster: Cluster) -> Cluster:
    create(cluster, "sales", SALES, ROWS)
    return cluster


@pytest.mark.threads
def test_a_table_is_summed_whole_and_in_groups(sales: Cluster) -> None:
    assert sales.records("scan", "sales", "--aggregate", LIST) == [summary(ROWS)]
    sales.puku("table", "flush", "sales")
    flags = ["--aggregate", LIST, "--group-by", "shop", "--where", "k >= 100"]
    assert sales.records("scan", "sales", *flags) == [
        {"shop": shop} | summary([row for row in ROWS[100:] if row["shop"] == shop])
        for shop in ["", "a shop with a long name", "north", None]
    ]


def test_no_rows_give_one_line_or_no_group(sales: Cluster) -> None:
    flags = [
        "--aggregate",
        "count(*), sum(price), max(shop)",
        "--where",
        "k < 0",
        "--format",
        "csv",
    ]
    header = "count(*),sum(price),max(shop)\n"
    assert sales.puku("scan", "sales", *flags).stdout == f"{header}0,,\n"
    assert sales.puku("scan", "sales", *flags, "--group-by", "k").stdout == f"k,{header}"


def test_groups_alone_are_listed_or_counted(sales: Cluster) -> None:
    flags = ["--group-by", "shop", "--limit", "1"]
    count = sum(row["shop"] == "" for row in ROWS)
    assert sales.records("scan", "sales", *flags) == [{"shop": ""}]
    assert sales.records("scan", "sales", *flags, "--count") == [{"shop": "", "count": count}]


@pytest.mark.parametrize(
    ("flags", "status", "phrase"),
    [
        (["--aggregate", "sum(prise)"], 1, 'did you mean "price"'),
        (["--aggregate", "min(k), min(k) as again"], 1, "min(k) is asked for twice"),
        (["--group-by", "shops"], 1, '--group-by: the table has no column "shops"'),
        (["--aggregate", "count(*)", "--columns", "k"], 2, "does not go with --columns"),
        (["--aggregate", "count(*)", "--count"], 2, "does not go with --count"),
        (["--group-by", "shop", "--since", "-1m"], 2, "does not go with --since"),
        (["--aggregate", "count(*)", "--as-of", "-1d"], 1, "too old"),
    ],
)
def test_a_mistake_is_named(sales: Cluster, flags: list[str], status: int, phrase: str) -> None:
    result = sales.puku("scan", "sales", *flags, status=status)
    assert phrase in result.stderr
    assert not result.stdout


def test_an_overflow_is_an_error(cluster: Cluster) -> None:
    columns = "(k INT PRIMARY KEY, i BIGINT, d DECIMAL(38,0)) PARTITION BY HASH (k) PARTITIONS 2"
    signs = [1] * 10 + [-1] * 9
    rows = [{"k": k, "i": s * (2**63 - 1), "d": str(s * (10**38 - 1))} for k, s in enumerate(signs)]
    create(cluster, "large", columns, rows)
    totals = cluster.records("scan", "large", "--aggregate", "sum(i) as i, sum(d) as d")
    assert totals == [{"i": 2**63 - 1, "d": "9" * 38}]
    for aggregate, phrase in [
        ("sum(i)", "the total does not fit INT64"),
        ("sum(d)", "the total does not fit DECIMAL(38,0)"),
        ("sum(d * k)", "the product in a row does not fit DECIMAL(38,0)"),
    ]:
        flags = ["--aggregate", aggregate, "--where", "k < 10"]
        result = cluster.puku("scan", "large", *flags, status=1)
        assert f"{aggregate} overflows: {phrase}" in result.stderr


@pytest.mark.threads
def test_the_public_api(cluster: Cluster) -> None:
    program = PUKU_BUILD / "bin" / "libpuku_aggregate_test"
    run([program], env={"PUKU_MASTERS": cluster.master_addresses})


def test_an_aggregate_finds_the_new_leaders(start_cluster: Callable[..., Cluster]) -> None:
    cluster = start_cluster()
    create(cluster, "sales", SALES, ROWS)
    cluster.leader("sales").kill()
    assert cluster.records("scan", "sales", "--aggregate", LIST) == [summary(ROWS)]


def test_a_count_needs_no_history(cluster: Cluster) -> None:
    """Any write to the last tablet outdates a snapshot that has yet to reach it."""
    table = Table.create(cluster, "forgetful", tablets=34, replicas=1)
    cluster.puku("table", "set", table.name, "history=0s")
    row = {33 << TABLET_SHIFT: b""}
    table.write(row)
    counted = threading.Event()

    def keep_writing() -> None:
        leader = cluster.tablets(table.name)[-1].leader
        assert leader
        with Connection(leader.address) as connection:
            while not counted.is_set():
                table.write_on(connection, row)

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(keep_writing)
        try:
            for _ in range(20):
                assert cluster.puku("scan", table.name, "--count").stdout == "1\n"
        finally:
            counted.set()
        writer.result()


def column(reply: Reply, index: int) -> bytes:
    return reply.sidecars[reply.body.message(5).messages(1)[index].number(1)]


def test_the_wire_call_is_as_documented(cluster: Cluster) -> None:
    table = Table.create(cluster, "wire")
    table.write({key: b"%d" % (key % 2) for key in range(400)})
    scan: dict[int, Value | Sequence[Value]] = {
        1: table.tablet_ids[0],
        4: [VALUE, KEY],
        14: COLUMNAR,
    }
    both = [Message({1: COUNT}), Message({1: SUM, 2: [1]})]
    with Connection(cluster.leader("wire").address) as leader:
        request = Message({1: Message(scan), 2: 1, 3: both, 4: 100})
        replies = [leader.checked_call(SERVICE, "Aggregate", request)]
        while replies[-1].body.number(3):
            request = Message({1: replies[0].body.blob(2), 3: len(replies), 4: 100})
            replies.append(leader.checked_call(TSERVER_SERVICE, "Scan", request))
        count = total = 0
        for reply in replies:
            for row in range(reply.body.message(5).number(2)):
                count += struct.unpack_from("<q", column(reply, 1), 8 * row)[0]
                low, high = struct.unpack_from("<Qq", column(reply, 2), 16 * row)
                (wraps,) = struct.unpack_from("<q", column(reply, 3), 8 * row)
                total += low + (high << 64) + (wraps << 128)
        assert len(replies) > 2
        assert (count, total) == (400, sum(range(400)))

        wrong: list[dict[int, Value | Sequence[Value]]] = [
            {},
            {2: 3},
            {3: Message({1: 5, 2: [1]})},
            {3: Message({1: 6, 2: [1]})},
            {3: Message({1: MIN})},
            {3: Message({1: MAX, 2: [2]})},
            {3: Message({1: SUM, 2: [0]})},
            {3: Message({1: SUM, 2: [1, 1, 1, 1]})},
            {3: Message({1: SUM, 2: [1], 3: [2]})},
            {3: [Message({1: COUNT})] * 65},
            {3: both, 1: Message(scan | {14: 0})},
            {3: both, 1: Message(scan | {5: 2, 11: 2})},
        ]
        for fields in wrong:
            with pytest.raises(ServiceError) as caught:
                leader.checked_call(SERVICE, "Aggregate", Message({1: Message(scan)} | fields))
            assert caught.value.code == INVALID_SCAN_SPEC, fields
