"""Transactions from Python, and each claim of docs/transactions.md about their isolation."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pyarrow as pa
import pytest

import puku
from harness import wait_for
from harness.transactions import ABORTED, transaction


@pytest.fixture
def table(create):
    """Three tablets, with a row in each."""
    ranges = puku.Range("id", splits=[10, 20])
    made = create({"id": pa.int64(), "a": pa.int64(), "b": pa.int64()}, partition_by=ranges)
    made.upsert({"id": [1, 11, 21], "a": [100, 100, 100]})
    return made


def values(table, column="a", **options):
    return {row["id"]: row[column] for row in table.scan(**options)}


BEFORE = {1: 100, 11: 100, 21: 100}


def test_all_kinds_of_write_to_two_tables_appear_at_one_instant(client, create, table):
    other = create({"id": pa.int64(), "a": pa.int64()}, "other")
    with client.transaction() as txn:
        txn.insert(table, pd.DataFrame({"id": [2], "a": [2]}))
        txn.update(table, {"id": 2, "b": 3})
        txn.delete(table, {"id": 11})
        txn.session(other).upsert({"id": 5, "a": 5})  # Nobody holds it, or flushes it.
        gc.collect()
        with pytest.raises(puku.ExistsError):
            txn.insert(table, {"id": 2})
        assert values(table) == BEFORE
        assert txn.get(table, 2) is None
        assert txn.get(table, {"id": 11}, "a") == {"a": 100}
    assert [values(each, as_of=txn.instant) for each in (table, other)] == [BEFORE, {}]
    after = [{1: 100, 2: 2, 21: 100}, {5: 5}]
    assert [values(each, as_of=txn.instant + 1) for each in (table, other)] == after
    assert table.get(2) == {"id": 2, "a": 2, "b": 3}


def test_an_exception_aborts_and_so_does_an_unseen_failure(client, table):
    def fail_halfway(txn):
        txn.delete(table, {"id": 1})
        raise ZeroDivisionError

    def insert_a_duplicate(txn):
        txn.session(table).insert({"id": [2, 11]})

    def swallow_a_failed_overwrite(txn):
        with pytest.raises(puku.InvalidError):
            txn.overwrite(table, {"id": "x"})

    for work, error in [
        (fail_halfway, ZeroDivisionError),
        (insert_a_duplicate, puku.ExistsError),
        (swallow_a_failed_overwrite, puku.AbortedError),
    ]:
        with pytest.raises(error):
            client.run_transaction(work)
        assert values(table) == BEFORE


def test_the_first_committer_wins_even_over_a_write_that_changes_nothing(client, table):
    for value in (1, 100):
        table.upsert({"id": 11, "a": 100, "b": None})
        loser = client.transaction()
        loser.upsert(table, {"id": [1, 11], "a": [1, value]})
        table.update({"id": 11, "b": 7})  # Another column, and in no transaction.
        assert loser.get(table, 11, "b") == {"b": None}
        with pytest.raises(puku.ConflictError) as raised:
            loser.commit()
        assert not raised.value.outcome_unknown
        assert loser.state() == "aborted"
        assert values(table) == BEFORE


def test_write_skew_and_phantoms_are_not_prevented(client, table):
    first, second = client.transaction(), client.transaction()
    for txn, key in [(first, 1), (second, 11)]:
        assert txn.scan(table, where=("a", ">", 0)).count() == 3
        txn.update(table, {"id": key, "a": 0})
        txn.insert(table, {"id": key + 1, "a": 1})
    first.commit()
    second.commit()
    assert values(table) == {1: 0, 2: 1, 11: 0, 12: 1, 21: 100}


def test_to_write_back_what_was_read_prevents_write_skew(client, table):
    first, second = client.transaction(), client.transaction()
    first.update(table, {"id": [1, 11], "a": [0, 100]})
    second.update(table, {"id": [1, 11], "a": [100, 0]})
    first.commit()
    with pytest.raises(puku.ConflictError):
        second.commit()


def test_an_ignored_row_can_conflict_and_a_failed_one_cannot(client, table):
    ignoring, failing = client.transaction(), client.transaction()
    ignoring.insert(table, {"id": 1}, ignore_existing=True)
    with pytest.raises(puku.ExistsError):
        failing.insert(table, {"id": 1})
    table.delete({"id": 1})
    failing.commit()
    with pytest.raises(puku.ConflictError):
        ignoring.commit()


def test_a_change_that_was_undone_is_a_conflict(client, table):
    txn = client.transaction()
    table.insert({"id": 2})
    table.delete({"id": 2})
    txn.insert(table, {"id": 2})
    with pytest.raises(puku.ConflictError):
        txn.commit()


def test_it_outlives_an_alter_but_not_a_truncation_or_its_range(client, table):
    with client.transaction() as txn:
        txn.update(table, {"id": 1, "a": 1, "b": 1})
        table.alter().drop_column("b").add_column("c", pa.int8(), default=3).apply()
    assert table.get(1) == {"id": 1, "a": 1, "c": 3}
    txn = client.transaction()
    txn.update(table, {"id": 1, "a": 2})
    table.truncate()
    with pytest.raises(puku.ConflictError):
        txn.commit()
    txn = client.transaction(blind=True)
    txn.upsert(table, {"id": [1, 11]})
    table.alter().drop_range(10, 20).apply()
    with pytest.raises(puku.AbortedError) as raised:
        txn.commit()
    assert not isinstance(raised.value, puku.ConflictError)


def test_only_a_write_that_changes_a_row_makes_others_conflict(client, table):
    first, second = client.transaction(), client.transaction()
    first.update(table, {"id": 1, "a": 100})
    second.update(table, {"id": 1, "a": 5})
    first.commit()
    second.commit()
    assert values(table)[1] == 5


def test_rivals_that_retry_lose_no_update(client, table):
    def move_one(txn):
        source, target = (txn.get(table, key)["a"] for key in (1, 21))
        txn.update(table, {"id": [1, 21], "a": [source - 1, target + 1]})
        return target

    with ThreadPoolExecutor(4) as pool:
        seen = pool.map(lambda _: client.run_transaction(move_one, attempts=1000), range(20))
        assert sorted(seen) == list(range(100, 120))
    assert values(table) == {1: 80, 11: 100, 21: 120}


def test_retries_end(client, table):
    def always_lose(txn):
        calls.append(txn.id)
        txn.upsert(table, {"id": 1, "a": 0})
        table.upsert({"id": 1, "b": len(calls)})

    calls = []
    with pytest.raises(puku.ConflictError):
        client.run_transaction(always_lose, attempts=3)
    assert len(set(calls)) == 3


def test_blind_writes_act_on_what_is_there_at_the_commit(client, table):
    with client.transaction(blind=True) as txn:
        txn.upsert(table, {"id": 1, "a": 1})
        txn.delete(table, {"id": 2}, ignore_missing=True)
        with pytest.raises(puku.InvalidError, match=r"(?i)blind"):
            txn.insert(table, {"id": 3})
        table.upsert({"id": [1, 2], "a": [9, 9], "b": [9, 9]})
    assert list(table.scan(where=("id", "<", 10))) == [{"id": 1, "a": 1, "b": 9}]


@pytest.mark.parametrize(
    ("ranges", "after"),
    [
        (None, {2: 2, 11: 100}),
        ("written", {2: 2, 11: 100, 21: 100}),
        ([(None, 10), (10, 20), (20, None)], {2: 2, 11: 100}),
        ([(None, 20)], {2: 2, 11: 100, 21: 100}),
    ],
)
def test_an_overwrite_changes_only_what_differs(table, ranges, after):
    start = table.now()
    assert table.overwrite(pd.DataFrame({"id": [2, 11], "a": [2, 100]}), ranges=ranges) == 2
    assert values(table) == after
    with table.changes(start, until="now") as changes:
        changed = [(each.after or each.before)["id"] for each in changes]
    assert sorted(changed) == sorted(BEFORE.keys() ^ after.keys())


@pytest.mark.parametrize("history", ["1h", "1ms"])
def test_a_slow_scan_has_none_of_an_overwrite_while_history_lasts(create, history):
    """It reads a few tablets ahead, so it reaches the last ones after the commit."""
    table = create(
        {"id": pa.int64(), "a": pa.int64()}, partition_by=puku.Range("id", splits=range(1, 16))
    )
    table.upsert({"id": range(16), "a": [0] * 16})
    rows = iter(table.scan())
    first = next(rows)
    table.overwrite({"id": range(16), "a": [1] * 16})
    before = table.now()
    table.alter().set({"history": history}).apply()
    if history == "1ms":
        wait_for("its history to go", lambda: has_expired(table, before))
    found = {row["id"]: row["a"] for row in [first, *rows]}
    assert (len(found), found[first["id"]], found[15]) == (16, 0, int(history == "1ms"))


def has_expired(table, instant):
    try:
        table.scan(where={"id": 15}, as_of=instant).count()
    except puku.ExpiredError:
        return True
    return False


def test_an_overwrite_conflicts_with_any_change_unless_it_is_blind(client, table):
    guarded, blind = client.transaction(), client.transaction(blind=True)
    guarded.overwrite(table, {"id": 1, "a": 1})
    blind.overwrite(table, {"id": 1, "a": 2})
    table.insert({"id": 25})
    with pytest.raises(puku.ConflictError):
        guarded.commit()
    blind.commit()
    assert values(table) == {1: 2}


def test_mistaken_overwrites_change_nothing(table):
    for data, ranges, complaint in [
        ([], None, "allow_empty"),
        ({"id": 1}, [], "ranges is empty"),
        ({"id": 1}, [(0, 15)], "range"),
        ({"id": 1}, [(10, 20)], "outside the ranges"),
        (pd.DataFrame({"id": [1, 11, 21]}), [(None, 10), (20, None)], "outside the ranges"),
        ({"id": 1}, "all", "not 'all'"),
        (iter([{"id": 1}, {"id": 2, "c": 1}]), None, '"c"'),
    ]:
        with pytest.raises(puku.Error, match=complaint):
            table.overwrite(data, ranges=ranges)
    with pytest.raises(TypeError):
        table.overwrite({"id": 1}, ranges=(0, 10))
    assert values(table) == BEFORE
    table.overwrite([], allow_empty=True)
    assert values(table) == {}


def test_arguments_of_the_wrong_kind_are_named(client):
    with pytest.raises(TypeError, match="number of seconds, not '5m'"):
        client.transaction(timeout="5m")
    with client.transaction() as txn:
        for call in (txn.scan, txn.get, txn.upsert, txn.overwrite):
            with pytest.raises(TypeError, match="open_table gives, not 't'"):
                call("t", {"id": 1})
        txn.abort()


def test_a_second_overwrite_adds_to_the_first_and_both_show_after_the_instant(client, table):
    with client.transaction() as txn:
        txn.overwrite(table, {"id": 2, "a": 2})
        txn.overwrite(table, {"id": 3, "a": 3})
    assert values(table, as_of=txn.instant) == BEFORE
    assert values(table, as_of=txn.instant + 1) == {2: 2, 3: 3}


def test_processes_share_one_and_a_label_tells_its_outcome(client, table, python):
    with client.transaction(blind=True, label="nightly") as txn:
        txn.overwrite(table)
        program = f"""
import puku
client = puku.connect()
for name, key in [({txn.id}, 2), ("nightly", 12)]:
    with client.join_transaction(name) as txn:
        txn.session(client.open_table("t")).upsert({{"id": key, "a": key}})
"""
        assert python(program) == ""
        assert values(table) == BEFORE
    assert values(table) == {2: 2, 12: 12}
    with client.transaction(blind=True, label="nightly") as again:
        assert (again.id, again.state(), again.instant) == (txn.id, "committed", txn.instant)


def test_a_worker_that_fails_aborts_it_for_all(client, table):
    txn = client.transaction()
    with pytest.raises(puku.ExistsError), client.join_transaction(txn.id) as worker:
        worker.session(table).insert({"id": [2, 11]})
    with pytest.raises(puku.AbortedError):
        txn.upsert(table, {"id": 21})
    with pytest.raises(puku.AbortedError, match="was aborted"):
        txn.commit()


def test_it_outlives_its_timeout_only_while_a_handle_is_open(client, cluster, table):
    kept = client.transaction(timeout=1)
    left = client.transaction(label="left", timeout=1)
    left.upsert(table, {"id": 2})
    left.close()
    wait_for("it to expire", lambda: transaction(cluster, left.id).state == ABORTED)
    kept.upsert(table, {"id": 3, "a": 3})
    kept.commit()
    assert values(table) == {**BEFORE, 3: 3}
