"""puku ingest against librdkafka's mock broker. tests/streams has the real one."""

import json

import pytest

from harness import run_puku, wait_for
from harness.ingest import Ingest
from harness.rdkafka import MockBroker, Producer, Reader


@pytest.fixture(scope="module")
def broker():
    with MockBroker() as mock:
        yield mock


def send(broker, topic, *values):
    with Producer(broker.address) as producer:
        for value in values:
            producer.send(topic, value if isinstance(value, bytes) else json.dumps(value).encode())
        producer.flush()


def write_pipeline(broker, folder, rest):
    path = folder / "pipeline.yaml"
    kafka = {
        "brokers": broker.address,
        "group": folder.name,
        "properties": {"session.timeout.ms": 4000, "heartbeat.interval.ms": 200},
    }
    path.write_text(f"kafka: {json.dumps(kafka)}\n{rest}")
    return path


def rows(cluster, table):
    return sorted(cluster.records("scan", table, status=None), key=lambda row: row["id"])


def test_mistakes_are_reported_before_anything_starts(tmp_path):
    path = tmp_path / "pipeline.yaml"
    path.write_text(
        "kafka: {brokers: 127.0.0.1:1, group: g}\nroutes:\n  - topic: a\n    tabel: b\n"
    )
    assert f'{path}:4: a route has no key "tabel"' in run_puku("ingest", path, status=1).stderr
    path.write_text(path.read_text().replace("tabel", "table"))
    assert "1 route" in run_puku("ingest", path, "--check").stdout


def test_a_bad_message_stops_the_job_until_there_are_dead_letters(broker, cluster, tmp_path):
    broker.create_topic("readings", 1)
    broker.create_topic("dead", 1)
    cluster.puku(
        "table",
        "create",
        "CREATE TABLE readings (id INT PRIMARY KEY, n TINYINT)"
        " PARTITION BY RANGE (id) (PARTITION VALUES < 10)",
    )
    send(broker, "readings", {"id": 1, "n": 1}, {"id": 10}, b"\xff", {"id": 2, "n": 300, "s": "x"})
    routes = "routes: [{topic: readings}]\n"
    pipeline = write_pipeline(broker, tmp_path, routes)
    stopped = cluster.puku("ingest", pipeline, "--stop-at-end", status=1)
    assert "topic readings, partition 0, offset 1: " in stopped.stderr
    assert stopped.stdout == "1 message, 0 dead letters\n"

    dead = tmp_path / "dead.jsonl"
    dead.write_text('{"cut short')
    write_pipeline(broker, tmp_path, f"{routes}dead-letters: {{file: {dead}, topic: dead}}")
    assert (
        cluster.puku("ingest", pipeline, "--stop-at-end").stdout == "3 messages, 2 dead letters\n"
    )
    assert rows(cluster, "readings") == [
        {"id": 1, "n": 1, "s": None},
        {"id": 2, "n": 300, "s": "x"},
    ]
    no_range, no_json = map(json.loads, dead.read_text().splitlines()[1:])
    assert (no_range["offset"], no_range["value"]) == (1, '{"id": 10}')
    assert "range" in no_range["reason"]
    assert (no_json["key"], no_json["value_base64"]) == (None, "/w==")
    with Reader(broker.address) as reader:
        letters = [(each.value, each.headers["puku.reason"]) for each in reader.read("dead")]
    assert letters == [(b'{"id": 10}', no_range["reason"]), (b"\xff", no_json["reason"])]


def test_a_row_outside_every_range_names_the_setting(broker, cluster, tmp_path):
    broker.create_topic("daily", 1)
    definition = "(day DATE PRIMARY KEY) PARTITION BY RANGE (day) ()"
    cluster.puku("table", "create", f"CREATE TABLE daily {definition}")
    cluster.puku("table", "set", "daily", "range.every=month", "range.ahead=1")
    send(broker, "daily", {"day": "2001-01-01"})
    pipeline = write_pipeline(broker, tmp_path, "routes: [{topic: daily}]\n")
    assert "set range.from" in cluster.puku("ingest", pipeline, "--stop-at-end", status=1).stderr


def test_the_log_names_a_bad_message_but_not_its_values(broker, cluster, tmp_path):
    cluster.puku("table", "create", "CREATE TABLE secrets (id INT PRIMARY KEY, n TINYINT)")
    send(broker, "secrets", {"id": 1, "n": 'CANARY" of field "CANARY'})
    routes = "routes: [{topic: secrets}]\n"
    dead = tmp_path / "dead.jsonl"
    for rest, status in [("", 1), (f"dead-letters: {{file: {dead}}}", 0)]:
        pipeline = write_pipeline(broker, tmp_path, routes + rest)
        log = cluster.puku("ingest", pipeline, "--stop-at-end", status=status).stderr
        assert 'offset 0: field "n": the value is not' in log
        assert "CANARY" not in log
    assert "CANARY" in json.loads(dead.read_text())["reason"]


def test_good_rows_outlast_a_changed_table_an_outage_and_a_crash(broker, start_cluster, tmp_path):
    cluster = start_cluster(tservers=1)
    broker.create_topic("clicks", 2)
    pipeline = write_pipeline(
        broker,
        tmp_path,
        "routes: [{pattern: 'cl(.*)', table: $1, key: id, replicas: 1, buckets: 2}]",
    )
    sent = []

    def click():
        sent.append({"id": len(sent), "page": "/"})
        send(broker, "clicks", sent[-1])

    def await_rows(first=0):
        wait_for("the rows", lambda: job.check() or rows(cluster, "icks")[first:] == sent[first:])

    with Ingest(tmp_path / "job", cluster, pipeline, "--timeout", "1s") as job:
        click()
        await_rows()
        cluster.puku("table", "alter", "ALTER TABLE icks DROP COLUMN page")
        click()
        await_rows(1)

        cluster.tservers[0].kill()
        click()
        wait_for("the job to give up", lambda: "trying again" in job.output())
        job.kill()
        cluster.start(cluster.tservers)
        job.start()
        await_rows(1)
        job.stop()


def test_a_delete_carries_the_column_that_orders_writes(broker, cluster, tmp_path):
    broker.create_topic("late", 1)
    send(
        broker,
        "late",
        {"op": "d", "before": {"id": 3, "ts": 20}},  # Before there is a table.
        {"op": "c", "after": {"id": 1, "ts": 20}},
        {"op": "d", "before": {"id": 1, "ts": 10}},
        {"op": "d", "before": {"id": 2, "ts": 20}},
        {"op": "c", "after": {"id": 2, "ts": 10}},
        {"op": "c", "after": {"id": 3, "ts": 10}},
    )
    route = {"topic": "late", "format": "debezium-json", "key": "id"}
    route["settings"] = {"merge.order-by": "ts"}
    pipeline = write_pipeline(broker, tmp_path, f"routes: [{json.dumps(route)}]")
    cluster.puku("ingest", pipeline, "--stop-at-end")
    assert rows(cluster, "late") == [{"id": 1, "ts": 20}]


def test_a_guessed_bigint_becomes_a_double_under_another_writer(broker, cluster, tmp_path):
    jobs = {}
    for topic in ("fast", "stale"):
        broker.create_topic(topic, 1)
        (tmp_path / topic).mkdir()
        routes = f"routes: [{{topic: {topic}, table: prices, key: id, buckets: 2}}]\n"
        dead = f"dead-letters: {{file: {tmp_path}/dead}}"
        pipeline = write_pipeline(broker, tmp_path / topic, routes + dead)
        jobs[topic] = Ingest(tmp_path / topic / "job", cluster, pipeline)
    table = {}

    def write(topic, *values):
        send(broker, topic, *values)
        for value in values:
            table[value["id"]] = (
                dict.fromkeys(["a", "b", "big"]) | table.get(value["id"], {}) | value
            )
        expected = [table[key] for key in sorted(table)]
        wait_for("the rows", lambda: jobs[topic].check() or rows(cluster, "prices") == expected)

    with jobs["fast"], jobs["stale"]:
        write("stale", {"id": 1, "a": 10, "b": 1, "big": 2**53 + 1}, {"id": 2, "b": 2})
        write("fast", {"id": 3, "a": 10.5})
        write("stale", {"id": 4, "a": 11})

        # As if an instance had been killed after it began on b, whose id is 2.
        cluster.puku(
            "table",
            "alter",
            "ALTER TABLE prices ADD COLUMNS (puku_copy_2 DOUBLE, puku_fence_2 BOOLEAN NOT NULL"
            " DEFAULT false COMMENT 'puku ingest is turning a column into DOUBLE')",
        )
        cluster.puku("table", "alter", "ALTER TABLE prices ALTER COLUMN puku_fence_2 DROP DEFAULT")
        write("stale", {"id": 1, "b": 5})

        send(broker, "fast", {"id": 5, "big": 0.5})
        write("fast", {"id": 2, "b": 0.25})
        jobs["fast"].stop()
    (about_big,) = (line for line in jobs["fast"].output().splitlines() if 'column "big"' in line)
    assert "would round" in about_big
    (letter,) = map(json.loads, (tmp_path / "dead").read_text().splitlines())
    assert letter["reason"] == 'field "big": "0.5" is not a whole number'
