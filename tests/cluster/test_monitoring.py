"""/metrics, the example alerts, health and readiness, and `puku cluster top`."""

import concurrent.futures
import csv
import fcntl
import io
import os
import pty
import re
import resource
import signal
import struct
import subprocess
import termios
import time

import pytest
from cryptography import x509

from harness import PUKU, ROOT, Cluster, wait_for
from harness.lake import lake_flags
from harness.metrics import HTTP_FLAGS, fetch, scrape
from harness.protobuf import Message
from harness.rpc import TSERVER_SERVICE, Connection, RpcError, ServiceError
from harness.table import KEY, VALUE, Table, random_rows
from harness.tls import Credentials

RULES = ROOT / "deploy/prometheus"
OK = (200, "ok\n")
HOSTILE = 'a"} 1\n\\ \x1b[31m\x9b\u202eé'


def promtool(*arguments, stdin=""):
    command = [ROOT / "build/promtool", *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    root = tmp_path_factory.mktemp("monitoring")
    master_flags = [*HTTP_FLAGS, *lake_flags(root / "lake"), "--balance", "off"]
    with Cluster(root, master_flags=master_flags, tserver_flags=HTTP_FLAGS) as shared:
        yield shared


@pytest.fixture(scope="module")
def hostile(cluster):
    return Table.create(cluster, HOSTILE)


def growth(cluster):
    """Gives a function that tells how much a counter of the tablet servers has grown since."""
    before = scrape(*cluster.tservers)
    return lambda name, **labels: scrape(*cluster.tservers)(name, **labels) - before(name, **labels)


def test_known_work_gives_known_numbers(cluster):
    table = Table.create(cluster, "counted")
    table.write({0: b"0123456789"})  # It has a leader and its definition after this.
    grown = growth(cluster)
    for first in (0, 50):
        table.write(dict.fromkeys(range(first, first + 50), b"0123456789"))
    assert grown("rows_written_total") == 100
    assert grown("written_bytes_total") == 100 * (2 + 24 + 10)
    assert grown("write_duration_seconds_count") == 2
    assert grown("write_duration_seconds_bucket", le="+Inf") == 2
    assert grown("write_duration_seconds_sum") > 0
    assert grown("log_sync_duration_seconds_count") >= 2 * 2

    cluster.puku("table", "flush", "counted")
    assert grown("flushes_total") == 3
    assert len(table.scan()) == 100
    assert grown("rows_scanned_total") == 100
    assert grown("scan_duration_seconds_count") == 1
    assert grown("block_cache_misses_total") > 0
    cluster.puku("scan", "counted", "--where", "`key` < 30", "--count")
    assert grown("rows_scanned_total") == 130
    assert grown("block_cache_hits_total") > 0
    cluster.puku("scan", "counted", "--aggregate", "max(`key`)", "--where", "`key` >= 93")
    assert grown("rows_scanned_total") == 137

    now = scrape(*cluster.tservers)
    assert now("table_rows", table="counted") == 100
    assert now("table_raw_bytes", table="counted") == 100 * (8 + 10)
    assert 0 < now("table_encoded_bytes", table="counted") < 100 * (8 + 10)
    assert now("table_disk_bytes", table="counted") > 2 * now(
        "table_encoded_bytes", table="counted"
    )
    assert now("replicas") == 3 * now("leaders")
    assert now("memory_limit_bytes", use="rows") == 2 * now("memory_limit_bytes", use="cache")


def test_refusals_are_counted_by_cause_and_connections_as_they_come_and_go(cluster):
    table = Table.create(cluster, "refusing")
    table.write({0: b""})
    follower = next(each for each in cluster.tservers if each is not cluster.leader("refusing"))
    before = scrape(follower)
    with Connection(follower.address) as connection:
        for _ in range(3):
            with pytest.raises(ServiceError):
                table.write_on(connection, {1: b""})
        during = scrape(follower)
    for cause, count in {"not_leader": 3, "busy": 0}.items():
        assert (
            during("refusals_total", cause=cause) - before("refusals_total", cause=cause) == count
        )
    assert during("rows_written_total") == before("rows_written_total")
    assert during("connections_accepted_total") > before("connections_accepted_total")
    wait_for("its close", lambda: scrape(follower)("connections") < during("connections"))


def test_promtool_passes_both_servers_with_hostile_names(cluster, hostile):
    hostile.write({1: b"one"})
    cluster.puku("changes", HOSTILE, "--consumer", 'c"\\', "--from", "start")
    cluster.puku("table", "set", HOSTILE, "lake.format=iceberg")
    wait_for("an export", lambda: "lake_failing{" in fetch(cluster.masters[0], "/metrics")[1])
    for server in cluster.servers:
        text = fetch(server, "/metrics")[1]
        promtool("check", "metrics", stdin=text)
        series = [line.rsplit(" ", 1)[0] for line in text.split("\n") if line.startswith("puku")]
        assert len(series) == len(set(series))
    everything = scrape(*cluster.servers)
    assert everything("table_rows", table=HOSTILE) == 1
    assert everything("consumer_lag_seconds", table=HOSTILE, consumer='c"\\') >= 0


def test_the_manual_has_exactly_the_metrics_and_the_alerts_no_others(cluster):
    served = scrape(*cluster.servers).names | {"puku_certificate_expiry_time_seconds"}  # Of TLS.
    assert set(re.findall(r"`(puku_\w+)", (ROOT / "docs/monitoring.md").read_text())) == served
    alerted = set(re.findall(r"puku_\w+", (RULES / "alerts.yml").read_text()))
    assert {name.removesuffix("_bucket") for name in alerted} <= served


def test_every_alert_has_a_test_and_passes_it():
    promtool("check", "config", RULES / "prometheus.yml")
    promtool("test", "rules", RULES / "alerts_test.yml")
    alerts = re.findall(r"- alert: (\w+)", (RULES / "alerts.yml").read_text())
    assert re.findall(r"- name: (\w+)", (RULES / "alerts_test.yml").read_text()) == alerts


def test_the_master_counts_what_deaths_cost_and_the_rest_stay_healthy(start_cluster):
    cluster = start_cluster(master_flags=HTTP_FLAGS, tserver_flags=HTTP_FLAGS)
    Table.create(cluster, "three").write({0: b""})
    Table.create(cluster, "one", tablets=3, replicas=1)

    def await_counts(name, **counts):
        def are_so():
            now = scrape(*cluster.masters)
            return all(now(name, state=state) == count for state, count in counts.items())

        wait_for(f"{name} to be {counts}", are_so)

    await_counts("tablets", ok=4)
    leader = cluster.leader("three")
    others = [each for each in cluster.tservers if each is not leader]
    won = scrape(*others)("elections_won_total")
    leader.kill()
    await_counts("tablets", ok=2, degraded=1, unavailable=1)
    await_counts("tablet_servers", live=2, down=1)
    assert scrape(*others)("elections_won_total") > won

    def misses_the_master(seen):
        if b"SILENT SERVER" in seen and cluster.masters[0].reachable:
            cluster.masters[0].kill()
        return re.search(rb"2 of 3 tablet servers.*\n.*the list of servers may be old", seen)

    on_a_terminal(cluster, ["--interval=100ms"], misses_the_master)
    others[0].kill()
    others[1].restart()
    wait_for("readiness", lambda: is_ready(others[1]))


def answer(server, route):
    try:
        return fetch(server, route)
    except OSError:  # It has yet to print its new port.
        return None


def is_ready(server):
    return answer(server, "/readyz") == answer(server, "/healthz") == OK


def test_a_master_is_ready_before_the_others_have_started(tmp_path):
    cluster = Cluster(tmp_path, masters=3, tservers=0, master_flags=HTTP_FLAGS)
    try:
        cluster.masters[0].start()
        wait_for("readiness", lambda: is_ready(cluster.masters[0]))
        assert scrape(cluster.masters[0])("master_leads") == 0
    finally:
        cluster.close()


def open_scan(connection, table):
    request = Message({2: Message({1: table.tablet_ids[0], 4: [KEY, VALUE]}), 4: 0})
    return connection.checked_call(TSERVER_SERVICE, "Scan", request).body.blob(2)


def test_a_stopping_server_is_healthy_and_not_ready(start_cluster):
    cluster = start_cluster(tservers=1, tserver_flags=HTTP_FLAGS)
    [server] = cluster.tservers
    table = Table.create(cluster, "t", replicas=1)
    table.write({0: b""})
    with Connection(server.address) as connection:
        scanner = open_scan(connection, table)  # The server waits for it.
        os.kill(server.pid, signal.SIGTERM)
        wait_for("it to say so", lambda: fetch(server, "/readyz") == (503, "it is stopping\n"))
        assert fetch(server, "/healthz") == OK
        connection.checked_call(TSERVER_SERVICE, "Scan", Message({1: scanner, 3: 1}))
    server.await_exit()


def test_a_server_whose_log_has_failed_is_not_healthy(start_cluster):
    cluster = start_cluster(tservers=1, tserver_flags=HTTP_FLAGS)
    [server] = cluster.tservers
    table = Table.create(cluster, "t", replicas=1)
    table.write({0: b""})
    assert is_ready(server)
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (0, 0))
    with Connection(server.address) as connection, pytest.raises((RpcError, ServiceError)):
        table.write_on(connection, {1: b""})
    for route in ("/healthz", "/readyz"):
        assert fetch(server, route) == (503, "its log has failed: check the disk, and restart it\n")
    wait_for("its disk", lambda: scrape(server)("disk_state", holds="log", state="failed") == 1)


def test_a_secure_server_counts_whom_it_refuses_and_knows_its_expiry(start_cluster):
    cluster = start_cluster(
        tservers=1, secure=True, tserver_flags=[*HTTP_FLAGS, "--max-connections", "1"]
    )
    [server], ca = cluster.tservers, cluster.certs / "ca.crt"
    admin, forger = Credentials(ca, jwt=cluster.token("a", "--admin")), Credentials(ca, jwt="a.b.c")
    assert fetch(server, "/readyz", Credentials(ca)) == OK
    assert fetch(server, "/metrics", Credentials(ca))[0] == 401  # To ask is not to fail.
    assert fetch(server, "/metrics", forger)[0] == 401
    with pytest.raises(RpcError):
        cluster.connect(server.address, forger)
    with cluster.connect(server.address, admin) as first:
        first.call(TSERVER_SERVICE, "Ping", Message({}))
        with pytest.raises(RpcError), cluster.connect(server.address, admin) as second:
            second.call(TSERVER_SERVICE, "Ping", Message({}))

    now = scrape(server, credentials=admin)
    assert now("authentication_failures_total") == 2
    assert now("connections_refused_total") == 1
    certificate = x509.load_pem_x509_certificate((cluster.tls / "tls.crt").read_bytes())
    expiry = certificate.not_valid_after_utc.timestamp()
    assert now("certificate_expiry_time_seconds") == expiry
    promtool("check", "metrics", stdin=fetch(server, "/metrics", admin)[1])


def test_top_finds_the_hot_tablet_and_the_slow_scan(cluster):
    table = Table.create(cluster, "hot", tablets=2)
    table.write(random_rows(range(10), 10))
    table.write(random_rows(range(1 << 32, (1 << 32) + 2000), 500))
    [tablet] = cluster.records("cluster", "top", "--show", "tablets", "--limit", "1")
    assert (tablet["table"], tablet["tablet"]) == ("hot", table.tablet_ids[1].decode())
    assert tablet["bytes_written_per_s"] / tablet["rows_written_per_s"] == pytest.approx(526, 0.01)

    def scans():
        found = cluster.records("cluster", "top", "--show", "scans")
        return [each for each in found if each["table"] == "hot"]

    with Connection(cluster.tablets("hot")[0].leader.address) as connection:
        scanner = open_scan(connection, table)
        assert [(each["state"], each["columns"]) for each in scans()] == [("running", "key, value")]
        time.sleep(1)  # That makes it slow.
        connection.checked_call(TSERVER_SERVICE, "Scan", Message({1: scanner, 3: 1}))
    [slow] = scans()
    assert (slow["state"], slow["rows"], slow["host"]) == ("finished", 10, "127.0.0.1")

    text = cluster.puku("cluster", "top", "--format", "csv", "--limit", "1").stdout
    kinds = [record["kind"] for record in csv.DictReader(io.StringIO(text))]
    assert kinds == ["server"] * 3 + ["table", "tablet", "client", "scan"]


def on_a_terminal(cluster, flags, enough, lines=60):
    """What `puku cluster top` has written by the time that enough says so."""
    ours, its = pty.openpty()
    fcntl.ioctl(its, termios.TIOCSWINSZ, struct.pack("4H", lines, 120, 0, 0))
    command = [PUKU, "cluster", "top", "--masters", cluster.master_addresses, "--limit=20", *flags]
    with subprocess.Popen(command, stdout=its) as process, os.fdopen(ours, "rb", 0) as screen:
        os.close(its)
        try:
            seen = b""
            while not enough(seen):
                seen += screen.read(1 << 16)
        finally:
            process.kill()
    return seen.decode(errors="ignore").replace("\r\n", "\n")


def test_top_lets_no_name_drive_the_terminal(cluster, hostile):
    hostile.write({2: b"two"})
    live = ["--interval=10ms"]
    for flags in (live, ["--format=csv"], ["--format=jsonl"]):
        seen = on_a_terminal(cluster, flags, lambda seen: seen.count(b"31m") >= 2)
        own = r"\x1b\[(H|K|J|\?7[lh])" if flags is live else "^"
        assert not re.search(r"[\x1b\x9b\u202e]", re.sub(own, "", seen))

    frames = on_a_terminal(cluster, live, lambda seen: seen.count(b"\x1b[J") >= 2, lines=5)
    assert [frame.count("\n") for frame in frames.split("\x1b[J")[:2]] == [4, 4]


@pytest.mark.threads
def test_looking_while_others_work_loses_no_count(cluster):
    table = Table.create(cluster, "busy", tablets=4)
    for index in range(4):
        table.write({index << 32: b""})
    grown = growth(cluster)

    def work(index):
        for seed in range(8):
            table.write(random_rows(range(index << 32, (index << 32) + 100), 300, seed))
            table.scan()

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(work, index) for index in range(4)]
        cluster.puku("table", "flush", "busy")
        cluster.puku("cluster", "top")
        while concurrent.futures.wait(jobs, timeout=0.05).not_done:
            scrape(*cluster.servers)
    assert [job.result() for job in jobs] == [None] * 4
    assert grown("rows_written_total") == 4 * 8 * 100
