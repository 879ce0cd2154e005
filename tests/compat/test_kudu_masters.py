"""What Kudu's tool, and so its C++ client, makes of masters that change."""

import json
from collections.abc import Callable

from harness import Cluster, wait_for
from harness.programs import run_kudu
from harness.table import Table


def test_kudus_tool_across_a_change_of_masters(start_cluster: Callable[..., Cluster]) -> None:
    cluster = start_cluster(tservers=1)
    first = cluster.masters[0]
    Table.create(cluster, "t", replicas=1)
    cluster.add_master()
    cluster.add_master()

    def listed(masters: str) -> set[str]:
        out = run_kudu("master", "list", masters, "--columns=rpc-addresses", "--format=json").stdout
        return {master["rpc-addresses"] for master in json.loads(out)}

    leader = cluster.leader_master()
    assert listed(leader.address) == {master.address for master in cluster.masters}
    follower = next(master for master in cluster.masters if master is not leader)
    short_list = run_kudu("table", "list", follower.address, status=1).stderr
    assert "cluster indicates it expects 3 master(s)" in short_list

    cluster.puku("cluster", "remove-master", first.address)
    left = ",".join(master.address for master in cluster.masters[1:])
    assert listed(cluster.master_addresses) == set(left.split(","))
    first.kill()
    assert run_kudu("table", "list", cluster.master_addresses).stdout.split() == ["t"]
    wait_for("ksck to pass", lambda: run_kudu("cluster", "ksck", left, status=None).returncode == 0)
