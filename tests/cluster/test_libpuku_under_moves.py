"""One session and one scan of libpuku, while everything under them moves."""

import subprocess
from collections.abc import Callable

from harness import PUKU, Cluster, Server, wait_for
from harness.programs import environment, tethered

ROWS_PER_TURN = 2000


def start(cluster: Cluster, *arguments: str) -> subprocess.Popen[str]:
    command = tethered([PUKU, *arguments, "--masters", cluster.master_addresses])
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=environment(), stdin=pipe, stdout=pipe, text=True)


def test_no_row_is_lost_or_doubled(start_cluster: Callable[..., Cluster]) -> None:
    """The key is not unique, so a write that is applied twice shows as two rows."""
    cluster = start_cluster(tservers=6, master_flags=["--balance", "off"])
    cluster.puku("table", "create", "CREATE TABLE t (k INT NON UNIQUE PRIMARY KEY, pad STRING)")
    written = 0

    def leader() -> Server:
        return cluster.leader("t")

    with start(cluster, "load", "t", "-", "--op", "insert", "--columns", "k,pad") as load:

        def write(turns: int = 1) -> None:
            nonlocal written
            assert load.stdin
            keys = range(written, written + turns * ROWS_PER_TURN)
            load.stdin.write("".join(f"{k},{k:0500}\n" for k in keys))
            load.stdin.flush()
            written = keys.stop

        def await_rows() -> None:
            wait_for(
                "the rows", lambda: int(cluster.puku("scan", "t", "--count").stdout) >= written
            )

        write(15)
        await_rows()
        scanned = written
        with start(cluster, "scan", "t", "--ordered", "--format", "csv") as scan:
            assert scan.stdout
            scan.stdout.readline()  # It has begun, and now waits for its reader.

            # The frozen server leads, and holds the scanner.
            frozen = leader()
            frozen.pause()
            write()
            assert [int(line.split(",")[0]) for line in scan.stdout] == list(range(scanned))
        assert scan.returncode == 0
        await_rows()
        frozen.resume()
        cluster.wait_until_well()

        # None of the servers that the session knew is left.
        (tablet,) = cluster.tablets("t")
        others = [server for server in cluster.tservers if server not in tablet.replicas]
        for old, new in zip(tablet.replicas, others, strict=True):
            write()
            cluster.puku("cluster", "move-replica", tablet.id.decode(), old.address, new.address)
        for heir in others:
            write()
            cluster.puku("cluster", "move-leader", tablet.id.decode(), heir.address)
        write()

        # The leader dies, comes back under another server's address, and leads again.
        mover, idle = leader(), tablet.replicas[0]
        mover.kill()
        idle.kill()
        write()
        mover.address, idle.address = idle.address, mover.address
        cluster.configure(mover)
        cluster.start([mover])
        wait_for("the master to hear it", lambda: mover in cluster.tablets("t")[0].replicas)
        cluster.puku("cluster", "move-leader", tablet.id.decode(), mover.address)
        write()
    assert load.returncode == 0
    keys = cluster.puku("scan", "t", "--columns", "k", "--ordered", "--format", "csv").stdout
    assert keys.split()[1:] == [str(k) for k in range(written)]
