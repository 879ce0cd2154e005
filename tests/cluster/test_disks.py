"""Real servers on disks that fill up, hang and vanish, and on folders that they must refuse."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness import Cluster, wait_for
from harness.programs import run_kudu, run_puku
from harness.rpc import ServiceError, Status
from harness.server import Server
from harness.table import TABLET_SHIFT, Table, random_rows
from harness.volume import Volume

StartCluster = Callable[..., Cluster]

FULL = "is full: no space left"


@pytest.fixture
def cramped(tmp_path: Path) -> Iterator[tuple[Cluster, dict[Server, Volume]]]:
    """A master and three tablet servers, each with all its folders on a disk of 32 MiB."""
    with contextlib.ExitStack() as stack:
        cluster = Cluster(tmp_path / "cluster")
        volumes = {s: stack.enter_context(Volume(tmp_path / s.name, 32)) for s in cluster.servers}
        for server, volume in volumes.items():
            for folder in (*server.data_dirs, server.log_dir):
                volume.hold(folder)
        with cluster:
            yield cluster, volumes


def try_write(table: Table, rows: dict[int, bytes]) -> bool:
    """False if it was refused for lack of space."""
    try:
        table.write(rows)
    except ServiceError as error:
        if error.status != Status.IO_ERROR or FULL not in str(error):
            raise
        return False
    return True


def replicas_in(folder: Path) -> int:
    return len(list(folder.glob("tablets/*")))


def test_full_disks_refuse_writes_serve_reads_and_recover(
    cramped: tuple[Cluster, dict[Server, Volume]],
) -> None:
    cluster, volumes = cramped
    table = Table.create(cluster, "t")
    rows = random_rows(range(1000), 1024)
    table.write(rows)
    for volume in volumes.values():
        volume.fill()
    wait_for("writes to be refused", lambda: not try_write(table, {0: rows[0]}))
    table.assert_holds(rows)

    for server in cluster.servers:
        server.kill()
        volumes[server].fill()
    cluster.start(cluster.servers)
    table.assert_holds(rows)
    said = cluster.puku("load", "t", "-", stdin="key,value\n5000,AA==\n", status=1).stderr
    assert any(
        f"server {s.address}: the disk of {s.data_dirs[0]} {FULL}" in said for s in cluster.tservers
    ), said
    loadgen = ["perf", "loadgen", cluster.master_addresses, "--table_name=t", "--num_threads=1"]
    refused = run_kudu(*loadgen, "--num_rows_per_thread=1", "--show_first_n_errors=1", status=1)
    assert FULL in refused.stdout + refused.stderr

    for volume in volumes.values():
        volume.unfill()
    rows |= (more := random_rows(range(1000, 2000), 1024))
    wait_for("writes to be taken again", lambda: try_write(table, more))
    table.assert_holds(rows)
    assert not any("has failed" in server.output() for server in cluster.servers)


def test_dropping_the_table_that_filled_the_disks_mends_them(
    cramped: tuple[Cluster, dict[Server, Volume]],
) -> None:
    cluster, volumes = cramped
    kept, big = Table.create(cluster, "kept"), Table.create(cluster, "big", tablets=2)
    rows: dict[int, bytes] = {}
    for number in range(1000):
        first = ((number % 2) << TABLET_SHIFT) + number * 256
        if not try_write(big, batch := random_rows(range(first, first + 256), 1024)):
            break
        rows |= batch
    assert 12 << 10 < len(rows) < 32 << 10
    for volume in volumes.values():
        volume.fill()
    big.assert_holds(rows)
    cluster.puku("table", "drop", "big")
    wait_for("writes to be taken again", lambda: try_write(kept, {1: b"one"}))
    assert not any("has failed" in server.output() for server in cluster.servers)


def test_leaders_leave_a_disk_that_hangs(start_cluster: StartCluster) -> None:
    cluster = start_cluster()
    table = Table.create(cluster, "t")
    leader = cluster.leader("t")
    # The probe opens this file, and to open a pipe that nobody writes to takes for ever.
    identity, pipe = leader.data_dirs[0] / "identity", leader.data_dirs[0] / "pipe"
    saved = leader.data_dirs[0] / "saved"
    os.link(identity, saved)
    os.mkfifo(pipe)
    os.link(pipe, pipe.with_suffix(".new"))
    pipe.with_suffix(".new").replace(identity)
    wait_for("another leader", lambda: cluster.leader("t") is not leader)
    assert f"the disk of {leader.data_dirs[0]} hangs" in leader.output()
    table.write({1: b"one"})

    saved.replace(identity)
    pipe.write_bytes(b"")
    wait_for("the disk to wake", lambda: "is sound again" in leader.output())
    assert "has failed" not in leader.output()


def test_the_replicas_of_a_lost_folder_are_rebuilt(start_cluster: StartCluster) -> None:
    cluster = start_cluster(data_dirs=2)
    table = Table.create(cluster, "t", tablets=8)
    rows: dict[int, bytes] = {}
    for tablet in range(8):
        rows |= (batch := {tablet << TABLET_SHIFT: b"row"})
        table.write(batch)
    running, stopped = cluster.tservers[:2]

    lost, other = sorted(running.data_dirs, key=replicas_in, reverse=True)
    lost.rename(lost.with_name("gone"))
    wait_for("the replicas to be made again", lambda: replicas_in(other) == 8)
    assert f"the disk of {lost} has failed" in running.output()
    wait_for("them to vote", lambda: all(len(t.replicas) == 3 for t in cluster.tablets("t")))

    stopped.kill()
    lost = max(stopped.data_dirs, key=replicas_in)
    shutil.rmtree(lost)
    cluster.start([stopped])
    wait_for("those too", lambda: sum(map(replicas_in, stopped.data_dirs)) == 8)
    assert f"the data folder {lost} is empty or was not given" in stopped.output()
    wait_for("those to vote", lambda: all(len(t.replicas) == 3 for t in cluster.tablets("t")))
    cluster.tservers[2].kill()
    table.assert_holds(rows)


def test_folders_that_are_in_use_or_not_its_own_are_refused(
    start_cluster: StartCluster, tmp_path: Path
) -> None:
    cluster = start_cluster(tservers=2)
    master, (first, second) = cluster.masters[0], cluster.tservers

    def refusal(log: Path, *folders: Path) -> str:
        flags = [f"--dir={folder}" for folder in folders]
        address = ["--listen=127.0.0.1:0", f"--masters={cluster.master_addresses}"]
        return run_puku("tserver", *flags, f"--log-dir={log}", *address, status=1).stderr

    data, link = first.data_dirs[0], tmp_path / "link"
    link.symlink_to(data)
    assert f"{link} is in use by another server" in refusal(tmp_path / "new", link)
    assert "is in use by another server" in refusal(first.log_dir, tmp_path / "new")
    for server in cluster.servers:
        server.kill()
    assert "was given twice" in refusal(first.log_dir, data, data)
    assert f"{link} is in use: it was given twice" in refusal(first.log_dir, data, link)
    shutil.copytree(data, tmp_path / "copy")
    assert f"is a copy of {data}" in refusal(first.log_dir, data, tmp_path / "copy")
    assert "belongs to another server" in refusal(first.log_dir, second.data_dirs[0])
    assert "belongs to a master" in refusal(first.log_dir, master.data_dirs[0])
    assert f"{first.log_dir}/log is empty or was not given" in refusal(tmp_path / "new", data)


def test_a_restart_waits_for_the_last_process_to_let_go(start_cluster: StartCluster) -> None:
    cluster = start_cluster(tservers=1)
    (server,) = cluster.tservers
    server.kill()
    folder = server.data_dirs[0].resolve()
    sightings = 0

    def keeps_it_open() -> bool:
        nonlocal sightings
        server.check()
        with contextlib.suppress(FileNotFoundError):
            sightings += folder in [
                fd.readlink() for fd in Path(f"/proc/{server.pid}/fd").iterdir()
            ]
        return sightings == 3

    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        server.start()
        wait_for("it to try the lock", keeps_it_open)
    finally:
        os.close(lock)
    wait_for("it to serve", lambda: server.output().count("ready on") == 2)
