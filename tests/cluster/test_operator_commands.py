"""Decommissioning, maintenance and moves by hand, as an operator sees them."""

import signal
import subprocess
from collections.abc import Callable
from typing import Any

import pytest

from harness import PUKU, Cluster, Server, wait_for
from harness.programs import environment, tethered

Start = Callable[..., Cluster]
STILL = ["--balance", "off"]
ROWS = 200


def create(cluster: Cluster, clauses: str, name: str = "t") -> None:
    cluster.puku("table", "create", f"CREATE TABLE {name} (k INT PRIMARY KEY) {clauses}")
    cluster.puku("load", name, "-", stdin="k\n" + "".join(f"{k}\n" for k in range(ROWS)))
    cluster.wait_until_well()


def status_of(cluster: Cluster, server: Server) -> dict[str, Any]:
    records = cluster.records("cluster", "status")
    return next(record for record in records if record["address"] == server.address)


def assert_no_row_is_lost(cluster: Cluster) -> None:
    assert cluster.puku("scan", "t", "--count").stdout == f"{ROWS}\n"
    cluster.wait_until_well("--checksum")


@pytest.mark.parametrize(
    ("command", "status", "complaint"),
    [
        ("cluster decommission", 2, "needs SERVER"),
        ("cluster ksck", 2, 'did you mean "cluster check"?'),
        ("cluster decommission nowhere:1", 1, 'no tablet server has the address or id "nowhere:1"'),
        ("cluster maintenance a b", 2, 'does not expect "b"'),
        ("cluster maintenance a --end --force", 2, "--end needs no --force"),
        ("cluster move-replica abc d", 2, "needs TO"),
        ("cluster move-replica orders a b", 2, "is not a tablet's id"),
        (f"cluster move-leader {'0' * 33} a", 2, "is not a tablet's id"),
        (f"cluster move-leader {'0' * 32} a", 1, "no tablet's id starts with"),
        ("table tablets", 2, "needs TABLE"),
        ("table tablets nothing", 1, "does not exist"),
    ],
)
def test_mistakes_are_named(cluster: Cluster, command: str, status: int, complaint: str) -> None:
    assert complaint in cluster.puku(*command.split(), status=status).stderr


def test_tablets_are_listed_in_order_and_found_by_a_unique_prefix(cluster: Cluster) -> None:
    ranges = "RANGE (k) (PARTITION VALUES < 50, PARTITION 50 <= VALUES)"
    create(cluster, f"PARTITION BY HASH (k) PARTITIONS 9, {ranges}")
    tablets = cluster.records("table", "tablets", "t")
    assert [(tablet["buckets"], tablet["range"]) for tablet in tablets] == [
        (str(bucket), bounds) for bucket in range(9) for bounds in ("VALUES < 50", "50 <= VALUES")
    ]
    assert [tablet["id"] for tablet in tablets] == [t.id.decode() for t in cluster.tablets("t")]
    everywhere = {server.address for server in cluster.tservers}
    assert all(set(tablet["replicas"].split(",")) == everywhere for tablet in tablets)

    digits = [tablet["id"][0] for tablet in tablets]  # There are more tablets than hex digits.
    shared = next(digit for digit in digits if digits.count(digit) > 1)
    refusal = cluster.puku("cluster", "move-leader", shared, cluster.tservers[0].address, status=1)
    assert f"several tablets start with {shared}" in refusal.stderr


def test_a_replica_and_a_leader_are_moved_by_hand(start_cluster: Start) -> None:
    cluster = start_cluster(master_flags=STILL)
    create(cluster, "")
    new = cluster.add_tserver("--rack", "r2")
    (tablet,) = cluster.records("table", "tablets", "t")
    prefix, old = tablet["id"][:6].upper(), tablet["leader"]
    stays = next(server.address for server in cluster.tservers if server.address != old)
    refusal = cluster.puku("cluster", "move-replica", prefix, old, stays, status=1)
    assert "has a replica of it already" in refusal.stderr
    assert (
        "has no replica"
        in cluster.puku("cluster", "move-leader", prefix, new.address, status=1).stderr
    )

    moved = cluster.puku("cluster", "move-replica", prefix, old, status_of(cluster, new)["id"][:8])
    assert moved.stdout == (
        f"moved the replica of tablet {tablet['id']} from {old} to {new.address}\n"
    )
    refusal = cluster.puku("cluster", "move-replica", prefix, old, new.address, status=1)
    assert "FROM and TO are swapped" in refusal.stderr
    cluster.puku("cluster", "move-leader", prefix, new.address)
    (tablet,) = cluster.records("table", "tablets", "t")
    assert (tablet["leader"], tablet["state"]) == (new.address, "ok")
    assert old not in tablet["replicas"].split(",")
    status = status_of(cluster, new)
    assert (status["rack"], status["mode"], status["disks"]) == ("r2", "in-service", "ok")
    assert_no_row_is_lost(cluster)


def test_a_move_that_breaks_the_rack_rule_says_so(start_cluster: Start) -> None:
    cluster = start_cluster(master_flags=STILL, racks=["a", "b", "c"])
    create(cluster, "")
    old, new = cluster.tservers[1].address, cluster.add_tserver("--rack", "a").address
    (tablet,) = cluster.records("table", "tablets", "t")
    move = ["cluster", "move-replica", tablet["id"]]
    assert "now in one rack" in cluster.puku(*move, old, new).stderr
    assert "rack" not in cluster.puku(*move, new, old).stderr


def test_maintenance_guards_every_majority(start_cluster: Start) -> None:
    cluster = start_cluster()
    create(cluster, "PARTITION BY HASH (k) PARTITIONS 6")
    first, second, _ = cluster.tservers
    assert "may be stopped" in cluster.puku("cluster", "maintenance", first.address).stdout
    status = status_of(cluster, first)
    assert (status["mode"], status["leaders"], status["replicas"]) == ("maintenance", 0, 6)
    (finding,) = cluster.records("cluster", "check", status=1)
    assert finding["command"].startswith(f"puku cluster maintenance {first.address} --end")
    assert (
        "--end"
        in cluster.puku("cluster", "decommission", first.address, "--cancel", status=1).stderr
    )

    refusal = cluster.puku("cluster", "maintenance", second.address, status=1).stderr
    assert f"the one on {first.address} is in maintenance" in refusal
    first.terminate()
    cluster.puku("cluster", "maintenance", first.address, "--end")
    refusal = cluster.puku("cluster", "maintenance", second.address, status=1).stderr
    assert "would make 6 tablets unavailable" in refusal
    assert status_of(cluster, second)["mode"] == "in-service"

    cluster.start([first])
    assert_no_row_is_lost(cluster)
    create(cluster, "TBLPROPERTIES ('replicas' = '1')", "single")
    holder = cluster.records("table", "tablets", "single")[0]["leader"]
    assert "Too few replicas" in cluster.puku("cluster", "maintenance", holder, status=1).stderr
    forced = cluster.puku("cluster", "maintenance", holder, "--force")
    assert "1 tablet will be unavailable" in forced.stdout
    assert cluster.puku("scan", "single", "--count").stdout == f"{ROWS}\n"


def test_a_decommission_is_refused_interrupted_called_off_and_done(start_cluster: Start) -> None:
    cluster = start_cluster(master_flags=STILL)
    create(cluster, "PARTITION BY HASH (k) PARTITIONS 4")
    leaver = cluster.tservers[0]
    command = ["cluster", "decommission", leaver.address]
    assert "start another first" in cluster.puku(*command, status=1).stderr

    # The only server that could take the replicas cannot make them.
    new = cluster.add_tserver()
    new.pause()
    with subprocess.Popen(
        tethered([PUKU, *command, "--masters", cluster.master_addresses]),
        env=environment(),
        stderr=subprocess.PIPE,
        text=True,
    ) as waiting:
        assert waiting.stderr
        assert "4 replicas left to move" in waiting.stderr.readline()
        waiting.send_signal(signal.SIGINT)
    assert status_of(cluster, leaver)["mode"] == "decommissioned"
    assert "do not switch it off" in cluster.puku(*command, "--timeout", "1s", status=1).stderr
    assert "is in service" in cluster.puku(*command, "--cancel").stdout

    new.resume()
    wait_for("the new server to be live", lambda: status_of(cluster, new)["state"] == "live")
    assert "may be switched off" in cluster.puku(*command).stdout
    assert status_of(cluster, leaver)["replicas"] == 0
    assert "--cancel" in cluster.puku("cluster", "maintenance", leaver.address, status=1).stderr
    leaver.kill()
    assert "may be switched off" in cluster.puku(*command).stdout
    assert_no_row_is_lost(cluster)
