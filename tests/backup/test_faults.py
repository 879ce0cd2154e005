"""Commands that are killed, or that meet an alter, a death or each other, at chosen requests."""

import itertools
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness import PUKU, Cluster, run_puku
from harness.backups import back_up, copy_of, holds, listed, load, point_of, table_names
from harness.bucket import PLACE, Bucket
from harness.programs import environment, tethered

DEFINITION = """(id INT PRIMARY KEY, n INT, extra INT DEFAULT 5) PARTITION BY RANGE (id)
    (PARTITION VALUES < 10, PARTITION 10 <= VALUES < 20, PARTITION 20 <= VALUES)"""


@pytest.fixture
def bucket(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Bucket]:
    with Bucket(tmp_path / "place") as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def write(cluster: Cluster, value: int, keys: range = range(30)) -> None:
    load(cluster, "t", [{"id": key, "n": value} for key in keys])


@pytest.fixture(autouse=True)
def table(cluster: Cluster) -> Iterator[None]:
    cluster.puku("table", "create", f"CREATE TABLE t {DEFINITION}")
    write(cluster, 0)
    yield
    for name in table_names(cluster):
        cluster.puku("table", "drop", name)


def signalled(cluster: Cluster, bucket: Bucket, number: int, at: int, *words: str) -> int:
    """Runs a command, which gets the signal once it has made so many requests. Gives its status."""
    requests, started = itertools.count(1), threading.Event()

    def hook(_method: str, _path: str) -> None:
        if next(requests) == at and started.wait():
            process.send_signal(number)

    bucket.hook = hook
    command = [str(PUKU), *words, "--jobs", "1", "--masters", cluster.master_addresses]
    with subprocess.Popen(tethered(command), env=environment(), stdout=subprocess.PIPE) as process:
        started.set()
        process.communicate()
    bucket.hook = lambda _method, _path: None
    return process.returncode


def assert_tidy(cluster: Cluster, bucket: Bucket) -> None:
    records = listed(PLACE)
    sizes = [file.stat().st_size for file in bucket.folder.glob("data/*")]
    assert sum(sizes) == sum(record["copied_bytes"] for record in records)
    assert not list(bucket.folder.glob("running/*"))
    assert holds(cluster, "t") == [record["backup"] for record in records[-1:]]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_backup_is_stopped_at_each_request(cluster: Cluster, bucket: Bucket, number: int) -> None:
    cluster.puku("backup", "t", "--to", PLACE)
    outcomes = []
    for at in range(1, 14):
        write(cluster, at)
        before = listed(PLACE)
        status = signalled(cluster, bucket, number, at, "backup", "t", "--to", PLACE)
        made = listed(PLACE)[len(before) :]
        outcomes.append(bool(made))
        for record in made:
            point_of(cluster, record).assert_restores(cluster, PLACE)
        if number == signal.SIGTERM:
            assert status == (0 if made else 1)
            assert_tidy(cluster, bucket)
        point = back_up(cluster, "t", PLACE)
        assert point.record["kind"] == "incremental"
        assert_tidy(cluster, bucket)
    assert set(outcomes) == {False, True}
    point.assert_restores(cluster, PLACE)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_restore_is_stopped(cluster: Cluster, bucket: Bucket, number: int) -> None:
    point = back_up(cluster, "t", PLACE)
    restore = ("restore", "t", "--from", PLACE, "--as", "copy")
    for at in (3, 4):  # It lists, reads the manifest, and then the three files.
        assert signalled(cluster, bucket, number, at, *restore) != 0
        left = [name[:23] for name in table_names(cluster) if name != "t"]
        assert left == ["copy.unfinished-restore"] * (number == signal.SIGKILL)
        everything = cluster.records("backup", "*", "--to", f"{bucket.folder}2")
        assert [record["table"] for record in everything] == ["t"]
    cluster.puku(*restore)
    assert table_names(cluster) == ["copy", "t"]
    assert copy_of(cluster, "copy") == point.expected


def test_a_table_that_takes_the_name_meanwhile_is_unharmed(
    cluster: Cluster, bucket: Bucket
) -> None:
    cluster.puku("backup", "t", "--to", PLACE)
    create = "CREATE TABLE copy (id INT PRIMARY KEY)"
    bucket.once("GET", "data", lambda: cluster.puku("table", "create", create))
    cluster.puku("restore", "t", "--from", PLACE, "--as", "copy", status=1)
    assert table_names(cluster) == ["copy", "t"]
    assert cluster.records("scan", "copy") == []


@pytest.mark.parametrize("incremental", [False, True])
@pytest.mark.parametrize(
    "action",
    [
        "DROP COLUMN extra",
        "DROP RANGE PARTITION 20 <= VALUES",
        "DROP RANGE PARTITION 20 <= VALUES, ADD RANGE PARTITION 20 <= VALUES",
        "ALTER COLUMN n SET DATA TYPE BIGINT",
        "RENAME COLUMN extra TO other, ADD COLUMN extra STRING",
        "TRUNCATE",
    ],
)
def test_an_alter_in_the_middle(
    cluster: Cluster, bucket: Bucket, action: str, incremental: bool
) -> None:
    if incremental:
        cluster.puku("backup", "t", "--to", PLACE)
        write(cluster, 1)
    before = copy_of(cluster, "t")

    def alter() -> None:
        cluster.puku("table", "alter", f"ALTER TABLE t {action}")
        write(cluster, 2, range(5, 15))

    bucket.once("PUT", "data", alter)
    cluster.puku("backup", "t", "--to", PLACE, "--jobs", "1")
    cluster.puku("restore", "t", "--from", PLACE, "--as", "copy")
    assert copy_of(cluster, "copy") == (copy_of(cluster, "t") if "DROP" in action else before)
    assert_tidy(cluster, bucket)
    back_up(cluster, "t", PLACE).assert_restores(cluster, PLACE)


def test_a_table_that_is_dropped_in_the_middle_is_left_out(
    cluster: Cluster, bucket: Bucket
) -> None:
    cluster.puku("table", "create", f"CREATE TABLE u {DEFINITION}")
    bucket.once("PUT", "data", lambda: cluster.puku("table", "drop", "u"))
    said = cluster.puku("backup", "*", "--to", PLACE, "--jobs", "1").stderr
    assert '"u" has been dropped, and is left out' in said
    assert [record["table"] for record in listed(PLACE)] == ["t"]


def test_so_is_one_that_goes_before_it_is_held(cluster: Cluster, bucket: Bucket) -> None:
    cluster.puku("table", "create", f"CREATE TABLE u {DEFINITION}")
    bucket.once("PUT", "running", lambda: cluster.puku("table", "drop", "u"))
    assert "does not exist, and is left out" in cluster.puku("backup", "*", "--to", PLACE).stderr
    assert [record["table"] for record in listed(PLACE)] == ["t"]


def test_a_backup_outlives_another_and_the_pruning_of_its_parent(
    cluster: Cluster, bucket: Bucket
) -> None:
    cluster.puku("backup", "t", "--to", PLACE)
    write(cluster, 1, range(5, 25))
    said = []

    def overtake() -> None:
        write(cluster, 2)
        cluster.puku("backup", "t", "--to", PLACE, "--full")
        said.append(run_puku("backups", "prune", PLACE, "--keep", "1").stderr)

    bucket.once("PUT", "data", overtake)
    slow = back_up(cluster, "t", PLACE, "--jobs", "1")
    assert "a backup is under way" in said[0]
    assert "removed 0 files" in run_puku("backups", "prune", PLACE).stdout
    assert [record["kind"] for record in listed(PLACE)] == ["incremental", "full"]
    slow.assert_restores(cluster, PLACE)
    point_of(cluster, listed(PLACE)[1]).assert_restores(cluster, PLACE)


def test_files_that_go_in_the_middle_are_copied_again(cluster: Cluster, bucket: Bucket) -> None:
    cluster.puku("backup", "t", "--to", PLACE)
    write(cluster, 1, range(5, 25))
    bucket.once("PUT", "data", max(bucket.folder.glob("data/*")).unlink)
    back_up(cluster, "t", PLACE).assert_restores(cluster, PLACE)


def test_a_backup_that_was_given_up_cannot_complete(cluster: Cluster, bucket: Bucket) -> None:
    bucket.once("PUT", "backups", lambda: run_puku("backups", "prune", PLACE, "--abandon"))
    assert "gave it up" in cluster.puku("backup", "t", "--to", PLACE, status=1).stderr
    assert listed(PLACE) == []
    assert_tidy(cluster, bucket)
    assert "no complete backup" in cluster.puku("restore", "*", "--from", PLACE, status=1).stderr


def test_leaders_die(start_cluster: Callable[..., Cluster], bucket: Bucket) -> None:
    own = start_cluster(masters=3, tservers=4)
    own.puku("table", "create", f"CREATE TABLE t {DEFINITION}")
    write(own, 0)
    leader, master = own.tablets("t")[-1].leader, own.leader_master()
    assert leader

    def kill_both() -> None:
        leader.kill()
        master.kill()

    bucket.once("PUT", "data", kill_both)
    point = back_up(own, "t", PLACE, "--jobs", "1")
    assert not leader.reachable
    own.start([master, leader])

    def kill_the_copys_leader() -> None:
        own.leader(next(name for name in table_names(own) if name != "t")).kill()

    bucket.once("GET", "data", kill_the_copys_leader)
    point.assert_restores(own, PLACE)
    assert not all(server.reachable for server in own.tservers)
