"""Apache Kudu's own command-line tool, and so its C++ client, works unchanged."""

import json
import re
import shutil
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from os.path import getsize
from pathlib import Path

import pytest

from harness import Cluster, Kudu, Server, wait_for
from harness.programs import run_kudu
from harness.protobuf import Message
from harness.rpc import GENERIC_SERVICE, TSERVER_SERVICE, Connection, ServiceError
from harness.table import KEY, TABLET_SHIFT, VALUE, Table, random_rows, rows_of, scan_request

pytestmark = pytest.mark.threads

THREADS, ROWS_PER_THREAD = 2, 5000
ROW = re.compile(r'^\(int64 key=(\d+), int32 int_val=(\d+), string string_val=".*"\)$', re.M)


def loadgen(cluster: Cluster, *options: str) -> str:
    sizes = [f"--num_threads={THREADS}", f"--num_rows_per_thread={ROWS_PER_THREAD}"]
    shape = ["--table_num_replicas=3", "--table_num_hash_partitions=2"]
    return run_kudu("perf", "loadgen", cluster.master_addresses, *sizes, *shape, *options).stdout


def tables(cluster: Cluster) -> list[str]:
    return run_kudu("table", "list", cluster.master_addresses).stdout.split()


def ksck(cluster: Cluster, *options: str) -> subprocess.CompletedProcess[str]:
    return run_kudu("cluster", "ksck", cluster.master_addresses, *options, status=None)


def await_health(cluster: Cluster) -> subprocess.CompletedProcess[str]:
    """An election that is under way is rightly reported, so one failure proves nothing."""

    def passing() -> subprocess.CompletedProcess[str] | None:
        done = ksck(cluster)
        return done if done.returncode == 0 else None

    return wait_for("ksck to pass", passing)


def assert_no_warnings(done: subprocess.CompletedProcess[str]) -> None:
    assert "warning" not in done.stdout.lower()
    assert done.stderr == ""


def complaints(cluster: Cluster) -> tuple[set[str], dict[str, str]]:
    """The addresses of the servers that a failing ksck misses, and each table's health."""
    done = ksck(cluster)
    assert done.returncode == 1, done.stdout
    missed = re.findall(r"\| (\S+:\d+) +\| UNAVAILABLE", done.stdout)
    return set(missed), dict(re.findall(r"^ (\w+) +\| \d +\| ([A-Z_]+) ", done.stdout, re.M))


def uuid_of(server: Server) -> str:
    with Connection(server.address) as connection:
        return connection.call(GENERIC_SERVICE, "GetStatus", b"").message(1).message(1).text(1)


def quiesce_status(server: Server) -> list[str]:
    """Whether it is quiescing, its leaders and its scanners."""
    output = run_kudu("tserver", "quiesce", "status", server.address).stdout
    return [cell.strip() for cell in output.splitlines()[2].split("|")]


@pytest.mark.portable
def test_tserver_list(cluster: Cluster) -> None:
    listed = json.loads(
        run_kudu("tserver", "list", cluster.master_addresses, "--format=json").stdout
    )
    addresses = sorted(server["rpc-addresses"] for server in listed)
    assert addresses == sorted(server.address for server in cluster.tservers)
    assert len({server["uuid"] for server in listed}) == 3


@pytest.mark.portable
def test_loadgen_writes_counts_and_drops(cluster: Cluster) -> None:
    before = tables(cluster)
    report = loadgen(cluster, "--run_scan", "--use_random_pk", "--table_num_range_partitions=2")
    assert re.search(rf"actual rows\s*: {THREADS * ROWS_PER_THREAD}\b", report), report
    assert tables(cluster) == before


@pytest.mark.portable
def test_table_scan_shows_what_loadgen_wrote(cluster: Cluster) -> None:
    loadgen(cluster, "--keep_auto_table")
    (table,) = tables(cluster)

    def scan(*options: str) -> list[tuple[int, int]]:
        output = run_kudu("table", "scan", cluster.master_addresses, table, *options).stdout
        return sorted((int(key), int(number)) for key, number in ROW.findall(output))

    rows = scan()
    assert len(dict(rows)) == len(rows) == THREADS * ROWS_PER_THREAD
    bound = sorted(number for _, number in rows)[1000]
    for flushed in (False, True):
        if flushed:
            with cluster.flushing(table):
                assert scan() == rows
        selected = scan(f'--predicates=["AND", ["<", "int_val", {bound}]]')
        assert selected == [row for row in rows if row[1] < bound]


def test_remote_replica_list(cluster: Cluster) -> None:
    table = Table.create(cluster, "listed", tablets=2)
    await_health(cluster)
    output = "".join(
        run_kudu("remote_replica", "list", server.address, "--table_name=listed").stdout
        for server in cluster.tservers
    )
    assert sorted(re.findall(r"Tablet id: (\w+)", output)) == sorted(
        3 * [tablet.decode() for tablet in table.tablet_ids]
    )
    assert sorted(re.findall(r"Role: (\w+)", output)) == 4 * ["FOLLOWER"] + 2 * ["LEADER"]
    assert output.count("State: RUNNING") == output.count("value BINARY NOT NULL") == 6
    assert output.count(f"RANGE (key) PARTITION VALUES < {1 << TABLET_SHIFT}") == 3


def test_ksck_tells_sickness_from_health(start_cluster: Callable[..., Cluster]) -> None:
    cluster = start_cluster()
    Table.create(cluster, "t", tablets=3)
    assert_no_warnings(await_health(cluster))

    first, second, _ = cluster.tservers
    first.kill()
    assert complaints(cluster) == ({first.address}, {"t": "UNDER_REPLICATED"})
    second.kill()
    assert complaints(cluster) == ({first.address, second.address}, {"t": "UNAVAILABLE"})
    cluster.start([first, second])
    await_health(cluster)

    cluster.puku("cluster", "maintenance", first.address)  # Or it would be rebuilt at once.
    first.kill()
    next(first.data_dirs[0].glob("tablets/*/manifest")).write_bytes(b"damaged")
    cluster.start([first])
    wait_for("the replica to be listed as failed", lambda: "FAILED" in ksck(cluster).stdout)
    assert complaints(cluster) == (set(), {"t": "UNDER_REPLICATED"})
    cluster.puku("cluster", "maintenance", first.address, "--end")
    await_health(cluster)


def test_checksum_scan_finds_a_replica_with_other_rows(
    start_cluster: Callable[..., Cluster],
) -> None:
    cluster = start_cluster()
    tables = [Table.create(cluster, name) for name in ("t", "u")]
    rows = random_rows(range(3000), 20)
    tables[0].write(rows)
    tables[1].write({**rows, 1234: rows[1234][::-1]})
    await_health(cluster)
    done = ksck(cluster, "--checksum_scan")
    assert done.returncode == 0, done.stdout
    sums = re.findall(r"Checksum: (\d+)", done.stdout)
    assert sorted(map(sums.count, set(sums))) == [3, 3]

    # Give one replica of t the rowset of u, which is sound in every other way.
    for table in tables:
        cluster.puku("table", "flush", table.name)
    server = next(each for each in cluster.tservers if each is not cluster.leader("t"))
    server.kill()
    own, other = (
        max(server.data_dirs[0].glob(f"tablets/{t.tablet_ids[0].decode()}.*/*"), key=getsize)
        for t in tables
    )
    shutil.copy(other, own)
    cluster.start([server])
    await_health(cluster)
    done = ksck(cluster, "--checksum_scan", "--tables=t")
    assert done.returncode == 1
    assert "1 tablet(s) had checksum mismatches" in done.stdout


def test_set_replication_factor_under_writes(start_cluster: Callable[..., Cluster]) -> None:
    cluster = start_cluster()
    table = Table.create(cluster, "t", tablets=3, replicas=1)
    rows: dict[int, bytes] = {}
    stop = threading.Event()

    def write() -> None:
        while not stop.wait(0.01):
            start = (len(rows) // 5 % 3 << TABLET_SHIFT) + len(rows)
            batch = random_rows(range(start, start + 5), 50)
            table.write(batch)
            rows.update(batch)

    def resize(count: int) -> None:
        def held() -> list[int]:
            return [len(list(s.data_dirs[0].glob("tablets/*"))) for s in cluster.tservers]

        run_kudu("table", "set_replication_factor", cluster.master_addresses, "t", str(count))
        wait_for("the voters", lambda: all(len(t.replicas) == count for t in cluster.tablets("t")))
        wait_for("each server to hold its share", lambda: held() == 3 * [count])

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        try:
            for count in (3, 1, 3):
                resize(count)
        finally:
            stop.set()
        writing.result()
    await_health(cluster)
    assert ksck(cluster, "--checksum_scan").returncode == 0
    for server in cluster.tservers:
        server.kill()
        table.assert_holds(rows)
        cluster.start([server])


def test_ksck_and_master_list_with_three_masters(start_cluster: Callable[..., Cluster]) -> None:
    cluster = start_cluster(masters=3, tservers=1)
    Table.create(cluster, "t", replicas=1)
    assert_no_warnings(await_health(cluster))

    def roles() -> dict[str, str]:
        columns = "--columns=uuid,rpc-addresses,role,member_type"
        output = run_kudu("master", "list", cluster.master_addresses, columns, "--format=json")
        listed = json.loads(output.stdout)
        for master in listed:
            assert master["uuid"] == uuid_of(cluster.server_at(master["rpc-addresses"]))
            assert master["member_type"] == "VOTER"
        return {master["rpc-addresses"]: master["role"] for master in listed}

    leader = cluster.leader_master()
    assert roles() == {
        master.address: "LEADER" if master is leader else "FOLLOWER" for master in cluster.masters
    }
    leader.kill()
    cluster.leader_master()
    assert complaints(cluster)[0] == {leader.address}
    assert sorted(roles().values()) == ["FOLLOWER", "LEADER"]


def test_leader_step_down(cluster: Cluster) -> None:
    table = Table.create(cluster, "handed")
    rows = random_rows(range(10), 8)
    table.write(rows)

    def step_down(tablet: Table, *options: str, status: int = 0) -> str:
        command = ["tablet", "leader_step_down", cluster.master_addresses]
        return run_kudu(*command, tablet.tablet_ids[0].decode(), *options, status=status).stderr

    first = cluster.leader("handed")
    step_down(table)
    wait_for("another leader", lambda: cluster.leader("handed") is not first)
    step_down(table, f"--new_leader_uuid={uuid_of(first)}")
    wait_for("the named leader", lambda: cluster.leader("handed") is first)
    step_down(table, "--abrupt")
    wait_for("another leader", lambda: cluster.leader("handed") is not first)
    table.assert_holds(rows)

    assert "is not a voter" in step_down(table, f"--new_leader_uuid={32 * 'a'}", status=1)
    assert "not the leader" in step_down(table, f"--current_leader_uuid={uuid_of(first)}", status=1)
    assert "no other voter" in step_down(Table.create(cluster, "alone", replicas=1), status=1)


def test_quiesce(start_cluster: Callable[..., Cluster]) -> None:
    cluster = start_cluster()
    table = Table.create(cluster, "t", tablets=3)
    rows = random_rows(range(10), 8)
    table.write(rows)
    server = cluster.tablets("t")[0].leader
    assert server
    with Connection(server.address) as connection:
        request = Message({2: Message({1: table.tablet_ids[0], 4: [KEY, VALUE]}), 4: 0})
        scanner = connection.checked_call(TSERVER_SERVICE, "Scan", request).body.blob(2)
        assert quiesce_status(server)[::2] == ["false", "1"]
        run_kudu("tserver", "quiesce", "start", server.address)
        wait_for("its leaders to leave", lambda: quiesce_status(server) == ["true", "0", "1"])
        rest = connection.checked_call(TSERVER_SERVICE, "Scan", Message({1: scanner, 3: 1}))
        assert dict(rows_of(rest)) == rows
    run_kudu("tserver", "quiesce", "start", server.address, "--error_if_not_fully_quiesced")

    other, last = (each for each in cluster.tservers if each is not server)
    await_health(cluster)
    other.kill()
    wait_for("the last server to lead all", lambda: quiesce_status(last)[1] == "3")
    table.assert_holds(rows)

    # With nobody to hand over to, a quiescing leader still takes writes, but no scans.
    run_kudu("tserver", "quiesce", "start", last.address)
    table.write(rows)
    with Connection(last.address) as connection, pytest.raises(ServiceError, match="quiescing"):
        connection.checked_call(TSERVER_SERVICE, "Scan", scan_request(table.tablet_ids[0]))
    run_kudu("tserver", "quiesce", "stop", server.address)
    wait_for("it to lead again", lambda: quiesce_status(server)[:2] == ["false", "3"])
    table.assert_holds(rows)


def test_table_copy_within_puku_and_to_kudu_and_back(cluster: Cluster, tmp_path: Path) -> None:
    def copy(source: Cluster, name: str, target: Cluster, new_name: str) -> None:
        command = ["table", "copy", source.master_addresses, name, target.master_addresses]
        replicas = f"--create_table_replication_factor={len(target.tservers)}"
        run_kudu(*command, f"--dst_table={new_name}", replicas)

    def describe(name: str) -> list[str]:
        return run_kudu("table", "describe", cluster.master_addresses, name).stdout.split("\n")[1:]

    table, rows = Table.create(cluster, "original", tablets=2), {}
    for start in (0, 1 << TABLET_SHIFT):
        batch = random_rows(range(start, start + 2000), 100)
        table.write(batch)
        rows.update(batch)

    copy(cluster, "original", cluster, "twin")
    with Cluster(tmp_path, Kudu(), tservers=1) as kudu:
        copy(cluster, "twin", kudu, "away")
        Table(kudu, "away").assert_holds(rows)
        copy(kudu, "away", cluster, "back")
    for name in ("twin", "back"):
        Table(cluster, name).assert_holds(rows)
        assert describe(name) == describe("original")
