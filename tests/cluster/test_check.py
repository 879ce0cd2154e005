"""puku cluster check. What it concludes from a view is tested in tests/unit/tools."""

import contextlib
import select
import shutil
import socket
import socketserver
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from harness import Cluster, Server, run_puku, wait_for
from harness.protobuf import Message
from harness.rpc import Connection, RpcError

Start = Callable[..., Cluster]
STILL = ["--balance", "off"]


def create(cluster: Cluster, name: str, buckets: int, value: str = "a") -> None:
    hashing = f"PARTITION BY HASH (k) PARTITIONS {buckets}" if buckets > 1 else ""
    cluster.puku("table", "create", f"CREATE TABLE {name} (k INT PRIMARY KEY, v STRING) {hashing}")
    cluster.puku("load", name, "-", stdin="k,v\n" + "".join(f"{k},{value}\n" for k in range(100)))


def findings(cluster: Cluster, *flags: str) -> dict[str, dict[str, Any]]:
    records = cluster.records("cluster", "check", *flags, status=1)
    by_kind = {record["kind"]: record for record in records}
    assert len(by_kind) == len(records), records
    return by_kind


def test_all_is_well_from_the_moment_that_a_table_exists(cluster: Cluster) -> None:
    create(cluster, "one", 4)
    create(cluster, "two", 1)
    assert cluster.puku("cluster", "check").stdout == (
        "all is well: 1 master, 3 tablet servers, 2 tables, 5 tablets\n"
    )
    assert cluster.puku("cluster", "check", "--checksum", "--table", "one").stdout.endswith(
        "1 table, 4 tablets; the replicas of 4 tablets were compared, and agree\n"
    )
    assert cluster.records("cluster", "check", "--table", "one", "--table", "two") == []
    missing = cluster.puku("cluster", "check", "--table", "three", status=1)
    assert 'table "three" does not exist' in missing.stderr


@pytest.mark.parametrize("words", [["extra"], ["--format", "xml"], ["--timeout", "0"], ["--table"]])
def test_wrong_usage(cluster: Cluster, words: list[str]) -> None:
    assert "Usage: puku cluster check" in cluster.puku("cluster", "check", *words, status=2).stderr


def test_a_tablet_server_is_not_taken_for_a_master(cluster: Cluster) -> None:
    done = run_puku("cluster", "check", "--masters", cluster.tservers[0].address, status=1)
    assert "does not answer: this is a tablet server" in done.stdout


def test_dead_servers_are_named_before_the_master_misses_them(start_cluster: Start) -> None:
    cluster = start_cluster()
    create(cluster, "t", 6)
    first, second, _ = cluster.tservers
    first.kill()
    found = findings(cluster)
    assert set(found) == {"server-down", "too-few-replicas"}
    assert first.address in found["server-down"]["subject"]
    assert found["too-few-replicas"]["tablets"] == 6
    assert found["too-few-replicas"]["command"].startswith("puku tserver --dir")

    second.kill()
    text = cluster.puku("cluster", "check", status=1)
    assert text.stdout.startswith("critical: 6 tablets of table t")
    assert "found 3 problems" in text.stderr
    cluster.start([first, second])
    cluster.wait_until_well("--checksum")


def test_it_says_what_it_can_while_no_master_leads(start_cluster: Start) -> None:
    cluster = start_cluster(masters=3)
    create(cluster, "t", 2)
    survivor, second, third = cluster.masters
    # The others are found through the one that is named.
    assert "3 masters" in run_puku("cluster", "check", "--masters", survivor.address).stdout
    second.kill()
    found = findings(cluster)
    assert set(found) == {"master-down"}
    assert f"remove-master {second.address}" in found["master-down"]["command"]

    third.kill()
    cluster.tservers[0].kill()
    records = cluster.records("cluster", "check", "--timeout", "1s", status=1)
    assert records[0]["kind"] == "no-leading-master"
    assert {"server-down", "too-few-replicas"} < {record["kind"] for record in records}

    survivor.kill()
    assert "None answers" in cluster.puku("cluster", "check", status=1).stdout


def test_a_leader_without_followers_does_not_confirm_a_read(start_cluster: Start) -> None:
    cluster = start_cluster(master_flags=STILL)
    create(cluster, "t", 1)
    cluster.wait_until_well()
    (tablet,) = cluster.tablets("t")
    assert tablet.leader

    def probe(server: Server, ids: list[bytes]) -> list[str]:
        with Connection(server.address) as connection:
            reply = connection.call("puku.TabletService", "Probe", Message({1: ids}))
        return [result.text(1) for result in reply.messages(3)]

    known = bytes.fromhex(tablet.id.decode())
    confirmed, unknown = probe(tablet.leader, [known, bytes(16)])
    assert not confirmed
    assert "is not on this server" in unknown
    with pytest.raises(RpcError, match="at most 1024"):
        probe(tablet.leader, [known] * 1025)
    for server in set(tablet.replicas) - {tablet.leader}:
        server.pause()
    assert probe(tablet.leader, [known]) != [""]


def test_the_master_lists_tablets_in_pages(cluster: Cluster) -> None:
    create(cluster, "paged", 5)
    seen: list[bytes] = []
    more = True
    with Connection(cluster.leader_master().address) as connection:
        while more and len(seen) <= 5:
            request = Message({1: 2, 2: seen[-1] if seen else b"", 3: "paged"})
            reply = connection.call("puku.AdminService", "Inspect", request)
            seen += [tablet.blob(1) for tablet in reply.messages(8)]
            more = bool(reply.number(9))
    assert [each.hex().encode() for each in seen] == sorted(t.id for t in cluster.tablets("paged"))
    cluster.puku("table", "drop", "paged")


def test_a_frozen_master_does_not_keep_a_command_from_the_others(start_cluster: Start) -> None:
    cluster = start_cluster(masters=3, tservers=0)
    leader = cluster.leader_master()
    frozen = next(master for master in cluster.masters if master is not leader)
    frozen.pause()
    run_puku("table", "list", "--masters", f"{frozen.address},{leader.address}")


def test_a_replica_that_gives_no_sum_is_tried_twice(start_cluster: Start) -> None:
    cluster = start_cluster(master_flags=STILL)
    server = cluster.tservers[0]
    host, port = server.address.split(":")

    class Relay(socketserver.BaseRequestHandler):
        """Passes everything on to the server, but hangs up on a call for a checksum."""

        def handle(self) -> None:
            with contextlib.suppress(OSError), socket.create_connection((host, int(port))) as far:
                while True:
                    source = select.select([self.request, far], [], [])[0][0]
                    data = source.recv(1 << 16)
                    if not data or b"Checksum" in data:
                        return
                    (self.request if source is far else far).sendall(data)

    with socketserver.ThreadingTCPServer((host, 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever).start()
        try:
            address = f"{host}:{relay.server_address[1]}"
            cluster.configure(server, "--advertise", address)
            server.restart()
            wait_for("its new address", lambda: address in cluster.puku("cluster", "status").stdout)
            create(cluster, "t", 1)
            cluster.wait_until_well()
            done = cluster.puku("cluster", "check", "--checksum", status=1)
        finally:
            relay.shutdown()
    assert done.stderr.count("comparing 1 tablet again") == 1
    assert "could not be compared" in done.stdout


def test_writes_alters_and_moves_raise_no_alarm(start_cluster: Start) -> None:
    cluster = start_cluster(tservers=4, master_flags=STILL)
    create(cluster, "t", 2)
    stop = threading.Event()
    rounds: dict[str, int] = {}

    def write(turn: int) -> None:
        cluster.puku("load", "t", "-", stdin="k,v\n" + "".join(f"{k},{turn}\n" for k in range(99)))

    def alter(turn: int) -> None:
        drop = "DROP COLUMN c, " if turn else ""
        cluster.puku("table", "alter", f"ALTER TABLE t {drop}ADD COLUMN c INT DEFAULT {turn}")

    def move(turn: int) -> None:
        tablet = cluster.records("table", "tablets", "t")[turn % 2]
        holders = tablet["replicas"].split(",")
        (free,) = {server.address for server in cluster.tservers} - set(holders)
        cluster.puku("cluster", "move-replica", tablet["id"], tablet["leader"] or holders[0], free)

    def repeat(work: Callable[[int], None]) -> None:
        try:
            while not stop.wait(0.05):
                work(rounds.get(work.__name__, 0))
                rounds[work.__name__] = rounds.get(work.__name__, 0) + 1
        finally:
            stop.set()

    move(0)  # A new master moves nothing for a few seconds.
    threads = [threading.Thread(target=repeat, args=[work]) for work in (write, alter, move)]
    for thread in threads:
        thread.start()
    try:
        while len(rounds) < 3 or min(rounds.values()) < 3:
            assert not stop.wait(0.05), rounds
            assert "of 2 tablets were" in cluster.puku("cluster", "check", "--checksum").stdout
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def folder_of(server: Server, tablet: str) -> Path:
    (folder,) = (server.data_dirs[0] / "tablets").glob(f"{tablet}.*")
    return folder


def test_a_replica_that_really_differs_is_named_and_mended(start_cluster: Start) -> None:
    """Its files are whole, but are those of a twin table that was given other values."""
    cluster = start_cluster(master_flags=STILL)
    for name, value in (("ours", "a"), ("twin", "b")):
        create(cluster, name, 1, value)
        cluster.wait_until_well()
        cluster.puku("table", "flush", name)
    (ours,), (twin,) = (cluster.records("table", "tablets", name) for name in ("ours", "twin"))
    odd = next(server for server in cluster.tservers if server.address != ours["leader"])
    odd.kill()
    target = folder_of(odd, ours["id"])
    shutil.rmtree(target)
    shutil.copytree(folder_of(odd, twin["id"]), target)
    cluster.start([odd])
    cluster.wait_until_well()

    found = findings(cluster, "--checksum")
    assert set(found) == {"replica-differs"}
    assert ours["id"] in found["replica-differs"]["subject"]
    assert found["replica-differs"]["problem"].startswith(f"The replica on {odd.address} differs")
    assert f"move tablets/{ours['id']}.* out" in found["replica-differs"]["remedy"]

    odd.kill()
    shutil.rmtree(folder_of(odd, ours["id"]))
    cluster.start([odd])
    wait_for("a new replica", lambda: list(target.parent.glob(f"{ours['id']}.*")))
    cluster.wait_until_well("--checksum")
