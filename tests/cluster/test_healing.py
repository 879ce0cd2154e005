"""Real servers die for good, and the masters rebuild their replicas."""

import shutil
from collections.abc import Callable

from harness import Cluster, Server, wait_for
from harness.protobuf import Message
from harness.table import Table, random_rows

StartCluster = Callable[..., Cluster]


def replicas_on(cluster: Cluster, server: Server) -> int:
    return sum(server in tablet.replicas for tablet in cluster.tablets("t"))


def test_dead_servers_are_replaced_unless_in_maintenance(start_cluster: StartCluster) -> None:
    cluster = start_cluster(tservers=5, master_flags=("--grace", "1s", "--balance", "off"))
    table = Table.create(cluster, "t", tablets=4, replicas=5)
    cluster.wait_until_well()
    cluster.add_tserver()
    cluster.add_tserver()
    rows = random_rows(range(200), 100)
    table.write(rows)
    resting, dead = cluster.tservers[:2]
    cluster.puku("cluster", "maintenance", resting.address)
    resting.kill()
    dead.kill()

    def writes_and_is_healed() -> bool:
        batch = random_rows(range(len(rows), len(rows) + 5), 100)
        table.write(batch)
        rows.update(batch)
        return replicas_on(cluster, dead) == 0

    wait_for("the dead server's replicas to be rebuilt", writes_and_is_healed)
    assert replicas_on(cluster, resting) == 4
    cluster.puku("cluster", "decommission", dead.address)
    assert len(cluster.ask_master("ListTabletServers", Message()).messages(2)) == 6
    cluster.start([resting])
    cluster.puku("cluster", "maintenance", resting.address, "--end")
    cluster.wait_until_well("--checksum")
    table.assert_holds(rows)


def test_a_wiped_server_is_filled_again_without_the_grace(start_cluster: StartCluster) -> None:
    cluster = start_cluster()
    table = Table.create(cluster, "t", tablets=4)
    rows = random_rows(range(200), 100)
    table.write(rows)
    wiped = cluster.leader("t")
    wiped.kill()
    for folder in (*wiped.data_dirs, wiped.log_dir):
        shutil.rmtree(folder)
    cluster.start([wiped])
    cluster.wait_until_well("--checksum")
    assert len(list(wiped.data_dirs[0].glob("tablets/*/manifest"))) == 4
    table.assert_holds(rows)
