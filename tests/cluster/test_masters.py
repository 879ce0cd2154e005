"""Real masters that come and go, servers that move, and folders in the wrong cluster."""

import copy
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import Cluster, Server, wait_for
from harness.programs import run, run_puku
from harness.rpc import Connection
from harness.table import Table, random_rows

StartCluster = Callable[..., Cluster]


def live_masters(cluster: Cluster) -> set[str]:
    """Those that are up and vote."""
    return {
        server["address"]
        for server in cluster.records("cluster", "status")
        if (server["role"], server["state"], server["replicas"]) == ("master", "live", 1)
    }


def contents(server: Server) -> dict[Path, bytes]:
    files = (path for folder in (*server.data_dirs, server.log_dir) for path in folder.rglob("*"))
    return {path: path.read_bytes() for path in files if path.is_file()}


@pytest.mark.threads
def test_every_master_is_replaced(start_cluster: StartCluster) -> None:
    cluster = start_cluster(tservers=1)
    (first,), (tserver,) = cluster.masters, cluster.tservers
    rows = random_rows(range(10), 10)
    Table.create(cluster, "t", replicas=1).write(rows)
    assert "2 masters survive no more failures than 1" in cluster.add_master().stderr
    added, listed = cluster.add_master().stdout, f"the masters are {cluster.master_addresses}\n"
    assert added == f"added master {cluster.masters[2].address}; {listed}"
    for master in cluster.masters:
        again = cluster.puku("cluster", "add-master", master.address).stdout
        assert again == f"{master.address} is a master already; {listed}"

    wiped = cluster.masters[1]
    wiped.kill()
    shutil.rmtree(wiped.data_dirs[0])
    wiped.start()
    wait_for("its replacement", lambda: wiped.output().count("is catching up") == 2)
    wait_for("three voters", lambda: len(live_masters(cluster)) == 3)

    run_puku("cluster", "remove-master", first.address, "--masters", first.address)
    wait_for("it to say so", lambda: "was removed from cluster" in first.output())
    assert live_masters(cluster) == {server.address for server in cluster.masters[1:]}
    refused = cluster.puku("cluster", "remove-master", first.address, status=1)
    assert "is not a master of this cluster" in refused.stderr

    first.kill()
    tserver.restart()  # Its --masters names only the first.
    Table(cluster, "t").assert_holds(rows)


def test_all_servers_swap_addresses(start_cluster: StartCluster) -> None:
    cluster = start_cluster()
    rows = random_rows(range(10), 10)
    Table.create(cluster, "t").write(rows)
    addresses = [server.address for server in cluster.servers]
    for server, address in zip(cluster.servers, addresses[1:] + addresses[:1], strict=True):
        server.kill()
        server.address = address
    cluster.master_addresses = cluster.masters[0].address
    for server in cluster.servers:
        cluster.configure(server)
    cluster.start(cluster.servers)
    assert cluster.puku("scan", "t", "--count").stdout.split()[-1] == "10"
    # A follower serves a snapshot only if it finds its leader at the new address.
    compared = cluster.puku("cluster", "check", "--checksum", "--timeout", "30s")
    assert "were compared, and agree" in compared.stdout

    def members_told_by(server: Server) -> set[str]:
        with Connection(server.address) as connection:
            reply = connection.call("kudu.consensus.ConsensusService", "GetConsensusState", b"")
        members = reply.message(1).message(2).message(3).messages(3)
        return {f"{each.message(3).text(1)}:{each.message(3).number(2)}" for each in members}

    present = {server.address for server in cluster.tservers}
    wait_for(
        "Kudu's tools to be told the present addresses",
        lambda: all(members_told_by(server) == present for server in cluster.tservers),
    )


def test_a_folder_of_another_cluster_is_refused_untouched(start_cluster: StartCluster) -> None:
    ours, theirs = start_cluster(tservers=1), start_cluster(tservers=1)
    Table.create(ours, "t", replicas=1).write(random_rows(range(10), 10))
    ids = [re.findall(r"formed cluster (\w+)", c.masters[0].output())[0] for c in (ours, theirs)]
    for server in reversed(ours.servers):
        server.kill()
        before = contents(server)
        message = run(ours.store.command(server, theirs.master_addresses), status=1).stderr
        assert all(word in message for word in (*ids, str(server.data_dirs[0])))
        assert contents(server) == before


@pytest.mark.parametrize("role", ["master", "tserver"])
def test_a_copy_of_a_running_server_is_refused(
    start_cluster: StartCluster, tmp_path: Path, role: str
) -> None:
    cluster = start_cluster(masters=3 if role == "master" else 1, tservers=1)
    server = cluster.leader_master() if role == "master" else cluster.tservers[0]
    server.kill()
    folder = shutil.copytree(server.log_dir.parent, tmp_path / "copy")
    server.start()
    wait_for("the original to serve", lambda: server.output().count("ready on") == 2)

    twin = copy.copy(server)
    twin.address, twin.data_dirs, twin.log_dir = "127.0.0.1:0", [folder / "data0"], folder / "log"
    before = contents(twin)
    command = cluster.store.command(twin, cluster.master_addresses)
    message = run(command, status=1, timeout_s=30).stderr
    assert "is a copy of its folder" in message
    assert f"runs at {server.address}" in message
    assert contents(twin) == before


def test_a_tablet_server_exits_when_its_masters_start_afresh(start_cluster: StartCluster) -> None:
    cluster = start_cluster(tservers=1)
    (master,), (tserver,) = cluster.masters, cluster.tservers
    master.kill()
    shutil.rmtree(master.data_dirs[0])
    master.start()
    tserver.await_exit(status=1)
    assert f"{tserver.data_dirs[0]} belongs to cluster" in tserver.output()
