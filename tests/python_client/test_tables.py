"""Creating, writing, reading and altering, as a user of frames does."""

import pickle
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import puku

PAIRS = {"id": pa.int64(), "v": pa.int32()}


def ids(scan):
    return sorted(row["id"] for row in scan)


def test_a_table_is_made_after_a_frame(client, create):
    frame = pd.DataFrame(
        {
            "size": np.array([1], np.uint64),
            "city": pd.Categorical(["Ndola"]),
            "price": [Decimal("1.50")],
            "seen": pd.to_datetime(["2026-01-01"]),
            "note": [None],
        },
        index=pd.Index([7], name="id"),
    )
    with pytest.raises(puku.InvalidError, match='column "note" has values of no one type'):
        create(frame)
    note = puku.Column("note", pa.string(), length=9, immutable=True, comment="why")
    table = create(frame, key=["city", "id"], columns=[note], settings={"history": "1h"})
    assert table.key == ("city", "id")
    assert table.columns == (
        puku.Column("city", pa.string(), nullable=False),
        puku.Column("id", pa.int64(), nullable=False),
        puku.Column("size", pa.decimal128(20, 0)),
        puku.Column("price", pa.decimal128(38, 2)),
        puku.Column("seen", pa.timestamp("us", "UTC")),
        note,
    )
    assert table.settings["history"] == "1h"
    assert table.upsert(frame) == 1
    assert table.get({"id": 7, "city": "Ndola"}, "price") == {"price": Decimal("1.5")}

    assert client.list_tables() == ["t"]
    with pytest.raises(puku.ExistsError):
        create(PAIRS)
    client.drop_table("t")
    for call in (client.drop_table, client.open_table):
        with pytest.raises(puku.NotFoundError) as missing:
            call("t")
        assert missing.value.table == "t"
    with pytest.raises(puku.InvalidError, match="NUL"):
        client.drop_table("t\0other")


def test_a_dict_of_other_types_than_arrows_is_no_sample_row(client, create):
    for schema in ({"id": "int64"}, {"id": int}, {"id": pl.Int64}, {"v": pa.int8(), "id": "INT"}):
        with pytest.raises(TypeError, match='column "id" needs a type of pyarrow'):
            create(schema)
    assert client.list_tables() == []
    assert create({"id": 1, "v": "int64"}).schema.types == [pa.int64(), pa.string()]


def test_ranges_come_and_go(cluster, create):
    march, april, may = (date(2026, month, 1) for month in (3, 4, 5))
    partitions = [puku.Hash("id", 2), puku.Range("day", [(None, april)], splits=[march])]
    table = create({"day": pa.date32(), **PAIRS}, key=["day", "id"], partition_by=partitions)
    assert len(cluster.tablets("t")) == 4
    rows = [{"day": march, "id": 1}, {"day": april, "id": 2}]
    with pytest.raises(puku.NotFoundError, match=r"row 1: no range.*setting range\.every"):
        table.upsert(rows)
    table.alter().add_range(april, may).drop_range("2026-03-01", april).apply()
    table.upsert(rows[1])
    assert ids(table.scan()) == [2]


def test_a_column_that_is_left_out_keeps_its_value(create):
    table = create({**PAIRS, "w": pa.string()})
    table.insert({"id": [1, 2, 3], "v": [10, 20, 30], "w": ["a", "b", "c"]})
    table.upsert([{"id": 1, "v": 11}, {"id": 2, "w": None}, {"w": "z", "id": 2}, {"id": 4}])
    table.update(pl.LazyFrame({"w": ["d"], "id": [4]}))
    table.delete(pd.DataFrame({"id": [3], "v": [0]}, index=[99]))
    assert table.scan(ordered=True).to_arrow().to_pydict() == {
        "id": [1, 2, 4],
        "v": [11, 20, None],
        "w": ["a", "z", "d"],
    }
    assert table.upsert([]) == table.upsert(pd.DataFrame()) == 0


def test_a_refused_frame_writes_nothing_and_a_refused_stream_what_came_before(create):
    table = create(PAIRS)
    good = pa.table({"id": [0, 1], "v": [0, 1]})
    frame = pa.concat_tables([good, pa.table({"id": [2, 3], "v": [2, 2**40]})])
    for data, written in ((frame, []), (frame.to_pylist(), []), (frame.to_reader(), [0, 1, 2])):
        with pytest.raises(puku.InvalidError, match='row 3: column "v"'):
            table.upsert(data)
        assert ids(table.scan()) == written


def test_what_is_wrong_with_the_columns_is_named(create):
    table = create([puku.Column("id", pa.int64()), puku.Column("v", pa.int32(), nullable=False)])
    twice = pa.table([[1], [1]], names=["id", "id"])
    for data, kind, column, row, phrase in [
        ({"id": 1, "x": 1}, puku.NotFoundError, "x", None, "there is no column"),
        (twice, puku.InvalidError, "id", None, "twice"),
        ({"id": [1], "v": [[1]]}, puku.InvalidError, "v", None, "cannot hold lists"),
        ({"id": [1], "v": [1, 2]}, puku.InvalidError, "v", None, "has 2 values"),
        ([{"id": 1, "v": 1}, {"id": 2}], puku.InvalidError, "v", 1, "required"),
        ([{"id": 1, "v": 1}, {"id": object()}], puku.InvalidError, "id", 1, "cannot take"),
        ([{"id": 1, "v": 1}, {}], puku.InvalidError, None, 1, "no columns"),
    ]:
        with pytest.raises(kind, match=phrase) as refusal:
            table.insert(data)
        assert (refusal.value.column, refusal.value.row) == (column, row)
    for data in ("id", 5, [(1, 2)], pd.Series({"id": 1, "v": "a"})):
        with pytest.raises(TypeError, match="expected a frame"):
            table.insert(data)


def test_the_rows_that_servers_refuse_are_listed(create):
    table = create(PAIRS, partition_by=puku.Hash("id", 3))
    table.insert({"id": range(5, 1500)})
    with pytest.raises(puku.ExistsError) as refusal:
        table.insert({"id": range(8)})
    error = pickle.loads(pickle.dumps(refusal.value))
    assert str(error) == 'table "t", row 5: key already present (3 rows failed)'
    assert [failure.row for failure in error.failures] == [5, 6, 7]
    assert not error.outcome_unknown
    with pytest.raises(puku.ExistsError, match="1500 rows failed"):
        table.insert({"id": range(1500)})
    table.insert({"id": 1}, ignore_existing=True)
    for write in (table.update, table.delete):
        with pytest.raises(puku.NotFoundError, match="row 0: key not found"):
            write({"id": -1, "v": 1})
        write({"id": -1, "v": 1}, ignore_missing=True)
    assert table.scan().count() == 1500


def test_a_session_keeps_its_order_and_outlives_failures(create):
    table = create(PAIRS)
    with table.session() as session:
        session.insert({"id": 1, "v": 0})
        session.insert([{"id": 2}, {"id": 1}])
        with pytest.raises(puku.ExistsError, match="write 1, row 1"):
            session.flush()
        for v in range(20):
            session.update({"id": 1, "v": v})
    assert table.get(1) == {"id": 1, "v": 19}


def test_scans_choose_their_rows(create):
    table = create({**PAIRS, "at": pa.timestamp("ms")}, partition_by=puku.Hash("id", 2))
    days = pd.date_range("2026-01-01", periods=5)
    table.upsert(pd.DataFrame({"id": range(5), "v": [0, 10, 20, None, 40], "at": days}))
    instant = table.now()
    table.delete({"id": 0})
    for where, wanted in [
        (("v", ">", 10), [2, 4]),
        ([("v", ">=", 9.5), ("v", "<", np.int64(40))], [1, 2]),
        ([("v", "<", 10**60), ("v", ">", float("-inf")), ("id", "<=", Decimal("2.5"))], [1, 2]),
        (("v", "in", (20, 40, 2**40)), [2, 4]),
        (("v", "in", []), []),
        ({"v": None}, [3]),
        (("v", "IS NOT", None), [1, 2, 4]),
        (("at", ">", "2026-01-04T01:00+02:00"), [3, 4]),
        (("at", "==", date(2026, 1, 2)), [1]),
        ({"at": days[2]}, [2]),
    ]:
        assert ids(table.scan(where=where)) == wanted, where
    assert list(table.scan(["v", "id"], limit=1, ordered=True)) == [{"v": 10, "id": 1}]
    assert table.scan(as_of=instant).count() == 5
    assert table.scan(as_of=datetime.now(UTC)).count() == 4
    assert table.scan(limit=0).to_arrow() == table.schema.empty_table()
    assert list(map(str, table.scan(["id", "v"]).to_pandas().dtypes)) == ["int64", "Int32"]

    for options, kind, phrase in [
        ({"columns": ["x"]}, puku.NotFoundError, 'no column "x"'),
        ({"where": ("v", "!=", 1)}, puku.InvalidError, "there are ="),
        ({"where": ("v", "=", "1")}, puku.InvalidError, "cannot take '1'"),
        ({"where": ("at", "<", 5)}, puku.InvalidError, "cannot take 5"),
        ({"where": "v > 1"}, TypeError, "expected a condition"),
        ({"limit": -1}, puku.InvalidError, "a limit must be"),
        ({"as_of": datetime(2026, 1, 1)}, puku.InvalidError, "needs a zone"),
    ]:
        with pytest.raises(kind, match=phrase):
            table.scan(**options)
    with pytest.raises(puku.ExpiredError):
        table.scan(as_of=datetime(2001, 1, 1, tzinfo=UTC)).to_arrow()


def test_other_libraries_take_a_scan_as_it_is(create):
    table = create(PAIRS, partition_by=puku.Hash("id", 2))
    table.upsert({"id": np.arange(70_000), "v": np.arange(70_000) % 7})
    scan = table.scan(where=("v", "<", 2))
    joined = duckdb.sql(
        "SELECT count(*) FROM scan a JOIN scan b ON a.id + 1 = b.id WHERE a.id < 70"
    )
    assert joined.fetchall() == joined.fetchall() == [(10,)]
    assert duckdb.sql('SELECT sum(v) FROM "table"').fetchall() == [(210_000,)]
    assert pl.DataFrame(scan)["v"].sum() == 10_000
    assert len(pd.DataFrame.from_arrow(scan)) == len(pa.table(scan)) == 20_000
    wider = pa.schema({"id": pa.int64(), "v": pa.int64()})
    assert pa.RecordBatchReader.from_stream(scan, wider).read_all().schema == wider


def test_lookups_and_aggregates(create):
    table = create({"shop": pa.string(), **PAIRS}, key=["shop", "id"])
    table.upsert({"shop": ["a", "a", "b"], "id": [1, 2, 1], "v": [10, None, 30]})
    wanted = {"v": [30, None, 10], "is_found": [True, False, True]}
    keys = [("b", 1), ("b", 2), ("a", 1)]
    columns = {"shop": ["b", "b", "a"], "id": [1, 2, 1]}
    for form in (keys, columns, pl.DataFrame(columns)):
        assert table.lookup(form, "v").to_pydict() == wanted
    assert table.get(("b", 2)) is None
    with pytest.raises(puku.InvalidError, match="row 1: the key has 1 values"):
        table.lookup([("a", 1), "a"])

    totals = {"n": "count", "top": ("max", "v"), "weighted": ("sum", "id", "v")}
    assert table.scan().aggregate(totals, group_by="shop").to_pylist() == [
        {"shop": "a", "n": 2, "top": 10, "weighted": 10},
        {"shop": "b", "n": 1, "top": 30, "weighted": 30},
    ]
    with pytest.raises(puku.InvalidError, match="'avg' is not one of"):
        table.scan().aggregate({"mean": ("avg", "v")})


def test_an_alter_makes_all_of_its_changes_or_none(client, create):
    table = create({**PAIRS, "old": pa.bool_()}, settings={"history": "1h"})
    other = client.open_table("t")
    table.upsert({"id": 1})
    with pytest.raises(puku.NotFoundError, match="absent"):
        table.alter().drop_column("old").set_default("absent", 1).apply()
    with table.alter() as alter:
        alter.drop_column("old").rename_column("v", "n").set_default("n", 5)
        alter.add_column("unit", pa.string(), default="kg", nullable=False)
        alter.rename("u").set_comment("weights").set_replicas(1).set({"history": None})
        alter.apply()  # And then not again.
        with pytest.raises(puku.ClosedError, match="has been applied"):
            alter.drop_column("unit")
    table.upsert({"id": 2})
    other.refresh()
    assert (other.name, other.comment, other.replicas) == ("u", "weights", 1)
    assert "history" not in other.settings
    assert list(other.scan(ordered=True)) == [
        {"id": 1, "n": None, "unit": "kg"},
        {"id": 2, "n": 5, "unit": "kg"},
    ]
