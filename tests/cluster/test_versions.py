"""Folders of a newer release, and clusters of several, where --max-level stands for an older."""

import ctypes
import shutil
import struct
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness import Cluster, Server, wait_for
from harness.programs import run

XXH3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
XXH3.argtypes, XXH3.restype = (ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64), ctypes.c_uint64

SMALL = ["--memory=16M"]  # And so is its reserve of space, which these tests read.
FORMATS = {
    "master": ["PUKUSELF", "PUKUCLUS", "PUKUCTLG", "PUKU.WAL", "PUKUANCH"],
    "tserver": ["PUKUSELF", "PUKUMSTR", "PUKUSCRB", "PUKUTBLT", "PUKUDEAD", "PUKUROWS"],
}


def checksum(data: bytes, seed: int = 0) -> int:
    return int(XXH3(data, len(data), seed))


def from_the_future(data: bytes) -> bytes:
    """The same file with a later version, and the checksum to match."""
    data = data[:8] + struct.pack("<I", 99) + data[12:]
    end = {b"PUKU.WAL": 12, b"PUKUANCH": 28}.get(data[:8], len(data) - 8)
    sum_ = checksum(data[:end])
    if data.startswith(b"PUKUROWS"):
        [size] = struct.unpack("<I", data[-12:-8])
        sum_ = checksum(data[-12 - size : -12], checksum(data[:12]))
    return data[:end] + struct.pack("<Q", sum_) + data[end + 8 :]


def files_of(server: Server) -> dict[str, Path]:
    """The last of each kind, by its magic number."""
    found = {}
    for path in sorted(server.output_path.parent.glob("*/**/*")):
        if path.is_file():
            with path.open("rb") as file:
                found[file.read(8).decode(errors="replace")] = path
    return {magic: path for magic, path in found.items() if magic.startswith("PUKU")}


def state_of(server: Server) -> dict[Path, tuple[int, int, int]]:
    def state(path: Path) -> tuple[int, int, int]:
        contents = checksum(path.read_bytes()) if path.is_file() else 0
        return path.stat().st_mtime_ns, path.stat().st_ctime_ns, contents

    return {path: state(path) for path in server.output_path.parent.rglob("*")}


@pytest.fixture(scope="module")
def stopped(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    with Cluster(
        tmp_path_factory.mktemp("stopped"),
        tservers=1,
        master_flags=["--default-replicas=1"],
        tserver_flags=[*SMALL, "--scrub-interval=1s"],
    ) as cluster:
        cluster.puku("table", "create", "CREATE TABLE t (k INT PRIMARY KEY, v INT)")
        for rows in ("k,v\n1,1\n2,2\n", "k,v\n1,3\n"):
            cluster.puku("load", "t", "-", stdin=rows)
            cluster.puku("table", "flush", "t")
        wait_for("a scrub", lambda: "PUKUSCRB" in files_of(cluster.tservers[0]))
        for server in cluster.servers:
            server.kill()
        yield cluster


def test_every_format_in_the_folders_is_tried(stopped: Cluster) -> None:
    found = {magic for server in stopped.servers for magic in files_of(server)}
    assert found == {*FORMATS["master"], *FORMATS["tserver"]}


@pytest.mark.parametrize(("role", "magic"), [(r, m) for r in FORMATS for m in FORMATS[r]])
def test_a_newer_file_is_refused_untouched(stopped: Cluster, role: str, magic: str) -> None:
    server = next(server for server in stopped.servers if server.role == role)
    path = files_of(server)[magic]
    original = path.read_bytes()
    path.write_bytes(from_the_future(original))
    try:
        before = state_of(server)
        stderr = run(server.command, status=1, timeout_s=30).stderr
        assert state_of(server) == before
    finally:
        path.write_bytes(original)
    for part in (str(path.parent), " 99,", "run a newer release", "Nothing was changed"):
        assert part in stderr


def test_a_version_that_has_rotted_is_only_damage(stopped: Cluster) -> None:
    [tserver] = stopped.tservers
    path = files_of(tserver)["PUKUMSTR"]
    original = path.read_bytes()
    path.write_bytes(original[:8] + b"\x63" + original[9:])
    tserver.start()
    wait_for("it to go on", lambda: "going by --masters" in tserver.output())
    tserver.kill()
    path.write_bytes(original)


def test_the_level_rises_once_the_last_server_can(start_cluster: Callable[..., Cluster]) -> None:
    old = ["--max-level=1"]
    cluster = start_cluster(tservers=1, master_flags=old, tserver_flags=old)
    [master], [tserver] = cluster.masters, cluster.tservers
    cluster.flags = {"master": [], "tserver": []}

    def levels() -> list[tuple[int, int]]:
        return [(s["level"], s["max_level"]) for s in cluster.records("cluster", "status")]

    def upgrade(server: Server) -> None:
        server.terminate()
        cluster.configure(server)
        cluster.start([server])

    assert levels() == [(1, 1), (1, 1)]
    upgrade(tserver)
    [(_, master_max), (level, newest)] = levels()
    assert level == master_max == 1 < newest
    grant = ("grant", "read", "t", "--to", "ada")
    assert "needs 2 for grants" in cluster.puku(*grant, status=1).stderr
    daily = "CREATE TABLE t (d DATE PRIMARY KEY) PARTITION BY RANGE (d) ()"
    create = ("table", "create", f"{daily} TBLPROPERTIES ('range.every' = 'day', 'replicas' = '1')")
    assert "needs 3 for automatic ranges" in cluster.puku(*create, status=1).stderr
    tiered = f"{daily} TBLPROPERTIES ('lake.tier-after' = '1d', 'replicas' = '1')"
    assert "needs 4 for cold ranges" in cluster.puku("table", "create", tiered, status=1).stderr
    upgrade(master)
    wait_for("the new level", lambda: levels() == [(newest, newest)] * 2)
    cluster.puku(*grant)

    tserver.kill()
    before = state_of(tserver)
    assert "reads only up to 1" in run([*tserver.command, *old], status=1).stderr
    assert state_of(tserver) == before
    for folder in (*tserver.data_dirs, tserver.log_dir):
        shutil.rmtree(folder)
    assert f"the cluster is at level {newest}" in run([*tserver.command, *old], status=1).stderr
