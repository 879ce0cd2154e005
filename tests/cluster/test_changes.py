"""`puku changes` and libpuku's reader: replaying the feed must rebuild the table."""

import contextlib
import csv
import json
import re
import signal
import subprocess
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

import pytest

from harness import PUKU, PUKU_BUILD, Cluster, wait_for
from harness.programs import environment, run, tethered

Record = dict[str, Any]
HASHED = "PARTITION BY HASH (k) PARTITIONS 3"


class Replica:
    """A copy made from records, which must agree with all before them."""

    def __init__(self) -> None:
        self.rows: dict[int, Record] = {}
        self.ops: Counter[str] = Counter()
        self.columns: list[str] | None = None
        self.watermark = datetime.min.replace(tzinfo=UTC)
        self.position = ""

    def apply(self, records: Iterable[Record]) -> None:
        for record in records:
            assert list(record) == ["op", "before", "after", "ts"]
            self.ops[record["op"]] += 1
            if record["op"] == "schema":
                self._reshape({c["name"]: c["default"] for c in record["after"]["columns"]})
                continue
            assert datetime.fromisoformat(record["ts"]) >= self.watermark
            if record["op"] == "watermark":
                self.watermark = datetime.fromisoformat(record["ts"])
                self.position = record["after"]["position"]
            else:
                self._change(record["op"], record["before"], record["after"])

    def assert_equals(self, cluster: Cluster, table: str) -> None:
        assert self.rows == {row["k"]: row for row in cluster.records("scan", table)}

    def _reshape(self, defaults: Record) -> None:
        self.columns = list(defaults)
        for key, row in self.rows.items():
            self.rows[key] = {name: row.get(name, value) for name, value in defaults.items()}

    def _change(self, op: str, before: Record | None, after: Record | None) -> None:
        image = after or before
        assert image
        assert (before is None, after is None) == (op == "c", op == "d")
        assert self.columns in (None, list(image))
        assert self.rows.pop(image["k"], None) == before
        if after:
            self.rows[after["k"]] = after


def create(cluster: Cluster, table: str, clauses: str = HASHED) -> None:
    cluster.puku("table", "create", f"CREATE TABLE {table} (k INT PRIMARY KEY, v STRING) {clauses}")


def write(cluster: Cluster, table: str, keys: Iterable[int], v: str, op: str = "upsert") -> None:
    lines = "".join(f"{k},{v}\n" for k in keys)
    cluster.puku("load", table, "-", "--op", op, stdin=f"k,v\n{lines}")


def alter(cluster: Cluster, table: str, actions: str) -> None:
    cluster.puku("table", "alter", f"ALTER TABLE {table} {actions}")


@contextlib.contextmanager
def started(cluster: Cluster, *arguments: str) -> Iterator[subprocess.Popen[str]]:
    command = [str(PUKU), "changes", *arguments, "--format", "jsonl"]
    with subprocess.Popen(
        tethered([*command, "--masters", cluster.master_addresses]),
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as child:
        try:
            yield child
        finally:
            child.kill()


def catch_up(replica: Replica, child: subprocess.Popen[str]) -> None:
    """Until the watermark has passed the present."""
    assert child.stdout
    assert child.stderr
    now = datetime.now(UTC)
    while replica.watermark <= now:
        line = child.stdout.readline()
        assert line, child.stderr.read()
        replica.apply([json.loads(line)])


@pytest.mark.threads
def test_the_public_api(cluster: Cluster) -> None:
    program = PUKU_BUILD / "bin" / "libpuku_changes_test"
    run([program], env={"PUKU_MASTERS": cluster.master_addresses})


def test_records_have_every_type_in_every_format(cluster: Cluster) -> None:
    columns = "k INT PRIMARY KEY, b BOOLEAN, d DECIMAL(9,2), f FLOAT, s STRING, t TIMESTAMP"
    cluster.puku("table", "create", f"CREATE TABLE typed ({columns}, x BINARY, w DECIMAL(30,1))")
    began = datetime.now(UTC).isoformat()
    full = 'true,12.5,0.1,"a ""b"", é",2025-01-31T13:05:09.25Z,\\x00ff,-1.5'
    images = []
    for rows in (f"1,{full}\n2,,,,,,,\n", f"1,,,,,,,\n2,{full}\n3,{full}\n"):
        cluster.puku("load", "typed", "-", stdin=f"k,b,d,f,s,t,x,w\n{rows}")
        images.append(cluster.records("scan", "typed", "--ordered"))
    middle = datetime.now(UTC).isoformat()
    cluster.puku("load", "typed", "-", "--op", "delete", stdin="k\n2\n")

    (old1, old2), (new1, new2, new3) = images
    records = cluster.records("changes", "typed", "--from", began)
    assert [(r["op"], r["before"], r["after"]) for r in records] == [
        *(("c", None, old1), ("c", None, old2), ("u", old1, new1), ("u", old2, new2)),
        *(("c", None, new3), ("d", new2, None)),
    ]
    assert cluster.records("changes", "typed", "--from", began, "--until", middle) == records[:-1]
    text = cluster.puku("changes", "typed", "--from", began, "--format", "csv").stdout
    assert records == [
        {**row, **{image: json.loads(row[image] or "null") for image in ("before", "after")}}
        for row in csv.DictReader(text.splitlines())
    ]
    lines = cluster.puku("changes", "typed", "--from", middle, "--columns", "d,k").stdout
    assert lines.split()[:4] == ["op", "before", "after", "ts"]
    assert lines.split()[8:] == ["d", '{"d":"12.50","k":2}', "NULL", records[-1]["ts"]]


def test_alters_ranges_and_truncation_come_in_their_places(cluster: Cluster) -> None:
    low, high = "RANGE PARTITION VALUES < 100", "RANGE PARTITION 100 <= VALUES"
    create(cluster, "shifting", f"{HASHED}, RANGE (k) (PARTITION VALUES < 100)")
    began = datetime.now(UTC).isoformat()
    write(cluster, "shifting", range(100), "first")
    live = Replica()
    with started(cluster, "shifting", "--from", "start", "--follow", "--markers") as child:
        catch_up(live, child)
        alter(cluster, "shifting", f"ADD {high}")
        write(cluster, "shifting", range(50, 150), "second")
        alter(cluster, "shifting", "ADD COLUMN n INT NOT NULL DEFAULT 7")
        alter(cluster, "shifting", f"DROP {low}, ADD {low} HASH (k) PARTITIONS 2")
        write(cluster, "shifting", range(90, 110), "third")
        alter(cluster, "shifting", "TRUNCATE")
        write(cluster, "shifting", range(95, 105), "fourth")
        alter(cluster, "shifting", f"DROP COLUMN n, ADD COLUMN m DATE, DROP {high}")
        write(cluster, "shifting", range(3), "fifth")
        catch_up(live, child)
    later = Replica()
    later.apply(cluster.records("changes", "shifting", "--from", began, "--markers"))
    for replica in (live, later):
        replica.assert_equals(cluster, "shifting")
        del replica.ops["watermark"]
        assert replica.ops == {"schema": 3, "c": 173, "u": 60, "d": 165}


def test_images_have_the_types_of_their_time(cluster: Cluster) -> None:
    cluster.puku("table", "create", "CREATE TABLE widened (k INT PRIMARY KEY, v TINYINT NOT NULL)")
    began = datetime.now(UTC).isoformat()
    write(cluster, "widened", [1], "-5")
    alter(cluster, "widened", "ALTER COLUMN v TYPE BIGINT, ALTER COLUMN v DROP NOT NULL")
    write(cluster, "widened", [1], str(1 << 40))
    write(cluster, "widened", [1], "")
    flags = ["--from", began, "--columns", "v", "--markers"]
    records = cluster.records("changes", "widened", *flags)

    def schema(name: str, *, nullable: bool) -> Record:
        column = {"name": "v", "type": name, "key": False, "nullable": nullable, "default": None}
        return {"columns": [column]}

    assert [(r["before"], r["after"]) for r in records if r["op"] != "watermark"] == [
        (None, schema("INT8", nullable=False)),
        (None, {"v": -5}),
        (None, schema("INT64", nullable=True)),
        ({"v": -5}, {"v": 1 << 40}),
        ({"v": 1 << 40}, {"v": None}),
    ]


def test_a_consumer_and_a_position_go_on_where_they_stopped(cluster: Cluster) -> None:
    create(cluster, "orders")
    write(cluster, "orders", range(20), "a")
    named, unnamed = Replica(), Replica()
    nightly = ["orders", "--consumer", "nightly", "--from", "start"]
    named.apply(cluster.records("changes", *nightly))
    unnamed.apply(cluster.records("changes", "orders", "--from", "start", "--markers"))
    assert cluster.records("changes", *nightly) == []

    write(cluster, "orders", range(10, 30), "b")
    following = ["--follow", "--markers"]
    with (
        started(cluster, *nightly, *following) as first,
        started(cluster, "orders", "--resume", unnamed.position, *following) as second,
    ):
        for replica, child, stop in (
            (named, first, signal.SIGTERM),
            (unnamed, second, signal.SIGINT),
        ):
            catch_up(replica, child)
            child.send_signal(stop)
            assert child.stdout
            replica.apply(map(json.loads, child.stdout))
            assert child.wait() == 0
        assert second.stderr
        position = second.stderr.read().split("--resume ")[1].strip()

    write(cluster, "orders", range(5), "", op="delete")
    named.apply(cluster.records("changes", *nightly))
    unnamed.apply(cluster.records("changes", "orders", "--resume", position))
    for replica in (named, unnamed):
        replica.assert_equals(cluster, "orders")

    (listed,) = cluster.records("consumer", "list", "--table", "orders")
    assert (listed["table"], listed["consumer"]) == ("orders", "nightly")
    assert datetime.fromisoformat(listed["watermark"]) > named.watermark
    assert listed["lag_ms"] < listed["max_lag_ms"] == 3 * 86_400_000
    cluster.puku("consumer", "drop", "orders", "nightly")
    assert cluster.records("consumer", "list", "--table", "orders") == []
    assert "nightly" in cluster.puku("consumer", "drop", "orders", "nightly", status=1).stderr


def test_now_may_be_spelled_out(cluster: Cluster) -> None:
    create(cluster, "spelled", "")
    write(cluster, "spelled", [1], "a")
    assert cluster.records("changes", "spelled", "--from", "now") == []
    assert len(cluster.records("changes", "spelled", "--from", "start", "--until", "now")) == 1


def test_a_closed_pipe_ends_it_and_commits_nothing_unwritten(cluster: Cluster) -> None:
    create(cluster, "piped")
    write(cluster, "piped", range(3000), "x" * 100)
    for flags in (["--consumer", "c", "--from", "start"], ["--markers"]):
        with started(cluster, "piped", "--follow", *flags) as child:
            assert child.stdout
            assert child.stderr
            assert child.stdout.readline()
            child.stdout.close()
            assert (child.wait(), child.stderr.read()) == (0, "")
    assert len(cluster.records("changes", "piped", "--consumer", "c")) == 3000


def test_lost_history_is_an_error_unless_a_consumer_held_it(cluster: Cluster) -> None:
    began = datetime.now(UTC).isoformat()
    for table in ("held", "unheld"):
        create(cluster, table, "TBLPROPERTIES ('history' = '1s')")
    assert cluster.records("changes", "held", "--consumer", "slow") == []
    rounds = 0

    def is_lost() -> str | None:
        nonlocal rounds
        rounds += 1
        for table in ("held", "unheld"):
            write(cluster, table, [1], str(rounds))
            cluster.puku("table", "compact", table)
        flags = ["--from", began, "--consumer", f"late{rounds}"]
        done = cluster.puku("changes", "unheld", *flags, status=None)
        if done.returncode == 0:
            cluster.puku("consumer", "drop", "unheld", f"late{rounds}")
        return done.stderr if done.returncode == 1 else None

    assert "--from start" in wait_for("the history to go", is_lost)
    assert cluster.records("consumer", "list", "--table", "unheld") == []
    records = cluster.records("changes", "held", "--consumer", "slow")
    assert [record["after"]["v"] for record in records] == [str(n + 1) for n in range(rounds)]


@pytest.mark.parametrize(
    ("flags", "status", "phrase"),
    [
        (["--from", "earliest"], 2, "--from takes start, now, or a time"),
        (["--from", "5 soon"], 2, "--from"),
        (["--from", "start", "--resume", "p1"], 2, "not both"),
        (["--follow", "--until", "-1s"], 2, "does not go with --follow"),
        (["--from", "-1s", "--until", "-2s"], 2, "must be before"),
        (["--consumer", ""], 2, "--consumer"),
        (["--resume", "p1AAAA"], 1, "the position is damaged"),
        (["--columns", "vv"], 1, "the table has no column"),
    ],
)
def test_mistakes_are_named(flags: list[str], status: int, phrase: str, cluster: Cluster) -> None:
    create(cluster, "IF NOT EXISTS mistaken", "")
    done = cluster.puku("changes", "mistaken", *flags, status=status)
    assert phrase in done.stderr
    assert done.stdout == ""


def test_a_reader_outlives_every_server(start_cluster: Callable[..., Cluster]) -> None:
    cluster = start_cluster(tservers=4, master_flags=["--balance", "off"])
    create(cluster, "t")
    write(cluster, "t", range(2000), "x" * 100)
    replica = Replica()
    with started(cluster, "t", "--from", "start", "--consumer", "c", "--follow", "--markers") as c:
        assert c.stdout
        replica.apply([json.loads(c.stdout.readline())])  # The full pipe now holds it midway.
        victim = cluster.leader("t")
        victim.kill()
        write(cluster, "t", range(0, 2200, 7), "after a kill")
        catch_up(replica, c)
        cluster.start([victim])

        frozen = cluster.leader("t")
        frozen.pause()
        write(cluster, "t", range(0, 2000, 11), "", op="delete")
        catch_up(replica, c)
        frozen.resume()
        cluster.wait_until_well()

        tablet = cluster.tablets("t")[0]
        (spare,) = [server for server in cluster.tservers if server not in tablet.replicas]
        name = tablet.id.decode()
        cluster.puku("cluster", "move-replica", name, tablet.replicas[0].address, spare.address)
        cluster.puku("cluster", "move-leader", name, spare.address)
        write(cluster, "t", range(0, 2200, 13), "after a move")

        for server in cluster.servers:
            server.kill()
        cluster.start(cluster.servers)
        write(cluster, "t", range(0, 2200, 17), "after a restart")
        catch_up(replica, c)
        replica.assert_equals(cluster, "t")

        cluster.puku("table", "drop", "t")
        assert c.stderr
        # Either the reader or its next commit finds out first.
        assert re.search(r'"t": it was dropped|table with id "\w+" does not exist', c.stderr.read())
        assert c.wait() == 1
