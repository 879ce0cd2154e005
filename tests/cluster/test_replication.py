"""Real servers under kill -9 and SIGSTOP keep every acknowledged write, and serve nothing stale."""

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Cluster, wait_for
from harness.protobuf import Message
from harness.rpc import TSERVER_SERVICE, Connection, RpcError, ServiceError
from harness.table import TABLET_SHIFT, Table, is_passing, random_rows, rows_of, scan_request

StartCluster = Callable[..., Cluster]


class Writer:
    """Writes numbered batches to one tablet, one at a time, each half over the one before."""

    def __init__(self, table: Table, tablet: int) -> None:
        self.table = table
        self.tablet = tablet
        self.acknowledged = 0

    def batch(self, number: int) -> dict[int, bytes]:
        first = (self.tablet << TABLET_SHIFT) + number * 10
        return random_rows(range(first, first + 20), 100, seed=number)

    def state_after(self, batches: int) -> dict[int, bytes]:
        return {k: v for number in range(batches) for k, v in self.batch(number).items()}

    def write_until_cut_off(self, killing: threading.Event) -> None:
        while not killing.is_set():
            leader = self.table.cluster.tablets(self.table.name)[self.tablet].leader
            assert leader
            try:
                with Connection(leader.address) as connection:
                    while True:
                        self.table.write_on(connection, self.batch(self.acknowledged))
                        self.acknowledged += 1
            except (ConnectionError, RpcError, ServiceError) as error:
                if not is_passing(error):
                    raise


def await_progress(writers: list[Writer], batches: int) -> None:
    goals = [(writer, writer.acknowledged + batches) for writer in writers]

    def reached() -> bool:
        writers[0].table.cluster.check()
        return all(writer.acknowledged >= goal for writer, goal in goals)

    wait_for("more writes", reached)


@pytest.mark.portable
@pytest.mark.threads
def test_killing_every_server_loses_no_acknowledged_write(start_cluster: StartCluster) -> None:
    cluster = start_cluster()
    table = Table.create(cluster, "t", tablets=3)
    writers = [Writer(table, tablet) for tablet in range(3)]

    for flush in (False, True, False):  # Recovery from the log, then from files and the log.
        killing = threading.Event()
        with ThreadPoolExecutor(len(writers)) as pool:
            running = [pool.submit(writer.write_until_cut_off, killing) for writer in writers]
            try:
                await_progress(writers, 30)
                with cluster.flushing("t") if flush else contextlib.nullcontext():
                    await_progress(writers, 30)
            finally:
                killing.set()
                for server in reversed(cluster.servers):
                    server.kill()
        for future in running:
            future.result()

        cluster.start(cluster.servers)
        rows = table.scan()
        for writer in writers:
            found = {key: rows[key] for key in rows if key >> TABLET_SHIFT == writer.tablet}
            # The batch in flight may have been committed too, but only whole.
            possible = [writer.state_after(writer.acknowledged + extra) for extra in (0, 1)]
            assert any(found == state for state in possible), f"tablet {writer.tablet}"


@pytest.mark.threads
def test_a_paused_leader_serves_no_stale_scan(start_cluster: StartCluster) -> None:
    cluster = start_cluster()
    table = Table.create(cluster, "t")
    table.write({1: b"old"})
    old_leader = cluster.leader("t")

    with contextlib.ExitStack() as stack:
        # Several, so that one is read before the news of the next term, whatever loop has it.
        connections = [stack.enter_context(Connection(old_leader.address)) for _ in range(8)]
        old_leader.pause()
        table.write({1: b"new"})
        for connection in connections:
            connection.send(TSERVER_SERVICE, "Scan", scan_request(table.tablet_ids[0]))
        # With the others stopped, that news can only be what they had already sent.
        others = [server for server in cluster.tservers if server is not old_leader]
        for server in others:
            server.pause()
        old_leader.resume()
        time.sleep(0.5)  # Ample time to answer wrongly.
        for server in others:
            server.resume()

        for connection in connections:
            try:
                assert rows_of(connection.receive().checked()) == [(1, b"new")]
            except (RpcError, ServiceError) as refusal:
                if not is_passing(refusal):
                    raise
    table.assert_holds({1: b"new"})


@pytest.mark.portable
def test_a_minority_acknowledges_nothing(start_cluster: StartCluster) -> None:
    cluster = start_cluster()
    table = Table.create(cluster, "t")
    table.write({1: b"before"})
    leader = cluster.leader("t")
    followers = [server for server in cluster.tservers if server is not leader]

    with Connection(leader.address) as connection:
        for follower in followers:
            follower.kill()
        connection.socket.settimeout(1)
        with pytest.raises((TimeoutError, RpcError, ServiceError)):
            table.write_on(connection, {2: b"alone"})

    leader.kill()
    cluster.start(followers)
    table.write({3: b"after"})
    cluster.start([leader])
    table.assert_holds({1: b"before", 3: b"after"})


@pytest.mark.portable
@pytest.mark.threads
def test_three_masters_survive_losing_their_leader(start_cluster: StartCluster) -> None:
    cluster = start_cluster(masters=3)
    tables: list[Table] = []
    for name in ("a", "b", "c"):
        tables.append(Table.create(cluster, name))
        tables[-1].write({1: name.encode()})
        leader = cluster.leader_master()
        leader.kill()

        listed = cluster.ask_master("ListTables", Message()).messages(2)
        assert sorted(entry.text(2) for entry in listed) == [table.name for table in tables]
        for table in tables:
            table.assert_holds({1: table.name.encode()})
        cluster.start([leader])
