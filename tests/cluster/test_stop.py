"""SIGTERM: a server hands its leadership over, lets its clients finish, and exits with 0."""

import itertools
import os
import signal
from collections.abc import Callable

import pytest

from harness import Cluster, wait_for
from harness.protobuf import Message
from harness.rpc import TSERVER_SERVICE, Connection
from harness.server import Server
from harness.table import KEY, VALUE, Table, random_rows, rows_of

StartCluster = Callable[..., Cluster]

GAVE_UP = "without waiting any longer"
ROWS = random_rows(range(1000), 1000)


class Scan:
    """Of a table's first tablet, in small batches, of which it has read one."""

    def __init__(self, connection: Connection, table: Table) -> None:
        self.connection = connection
        new_scan = Message({1: table.tablet_ids[0], 4: [KEY, VALUE]})
        reply = connection.checked_call(TSERVER_SERVICE, "Scan", Message({2: new_scan, 4: 1}))
        assert reply.body.number(3), "it has more rows"
        self.scanner = reply.body.blob(2)
        self.rows = rows_of(reply)

    def keep_alive(self) -> None:
        request = Message({1: self.scanner})
        self.connection.checked_call(TSERVER_SERVICE, "ScannerKeepAlive", request)

    def finish(self) -> dict[int, bytes]:
        for sequence in itertools.count(1):
            request = Message({1: self.scanner, 3: sequence, 4: 1})
            reply = self.connection.checked_call(TSERVER_SERVICE, "Scan", request)
            self.rows += rows_of(reply)
            if not reply.body.number(3):
                break
        return dict(self.rows)


def begin_stop(server: Server, number: signal.Signals = signal.SIGTERM) -> None:
    os.kill(server.pid, number)
    wait_for("the stop to begin", lambda: "stopping: " in server.output())


@pytest.mark.threads
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_leader_hands_over_and_outlasts_its_scan(
    number: signal.Signals, start_cluster: StartCluster
) -> None:
    cluster = start_cluster()
    table = Table.create(cluster, "t")
    table.write(ROWS)
    leader = cluster.leader("t")
    with Connection(leader.address) as connection:
        scan = Scan(connection, table)
        begin_stop(leader, number)

        def has_handed_over() -> bool:
            scan.keep_alive()
            return cluster.leader("t") is not leader

        wait_for("another server to lead", has_handed_over)
        table.write({999: b"later"})
        assert scan.finish() == ROWS
    leader.await_exit()
    assert GAVE_UP not in leader.output()


def test_a_second_signal_does_not_wait_for_a_scan(start_cluster: StartCluster) -> None:
    cluster = start_cluster(tservers=1)
    table = Table.create(cluster, "t", replicas=1)
    table.write(ROWS)
    (server,) = cluster.tservers
    with Connection(server.address) as connection:
        Scan(connection, table)
        begin_stop(server)
        server.terminate()
    assert "ready to exit" not in server.output()


@pytest.mark.threads
def test_a_leading_master_hands_over(start_cluster: StartCluster) -> None:
    cluster = start_cluster(masters=3)
    leader = cluster.leader_master()
    leader.terminate()
    assert "this master no longer leads" in leader.output().split("stopping: ")[1]
    assert cluster.leader_master() is not leader


@pytest.mark.threads
def test_servers_that_stop_together_wait_for_nobody(start_cluster: StartCluster) -> None:
    cluster = start_cluster(masters=3)
    Table.create(cluster, "three", tablets=9).write({1: b"kept"})
    Table.create(cluster, "one", tablets=3, replicas=1)
    for server in cluster.servers:
        os.kill(server.pid, signal.SIGTERM)
    for server in cluster.servers:
        server.await_exit()
        assert GAVE_UP not in server.output()
    cluster.start(cluster.servers)
    Table(cluster, "three").assert_holds({1: b"kept"})
