"""Writes moves-1.tar.xz, with the transactions and cold ranges that test_upgrade.py describes:

    make && PYTHONPATH=tests:build/python build/venv/bin/python tests/cluster/stored/record_moves.py

Never write it again once it has been released.
"""

import contextlib
import tarfile
import tempfile
from pathlib import Path

import puku
from cluster.stored.record import STORED, data_only
from harness import Cluster, wait_for

TABLE = "(id BIGINT PRIMARY KEY, name STRING, n INT)"
DAY_S = 24 * 3600


def rows(keys: range, name: str) -> dict[str, list[int] | list[str]]:
    return {"id": list(keys), "name": [name] * len(keys)}


def transact(cluster: Cluster, client: puku.Client, name: str) -> None:
    cluster.puku("table", "create", f"CREATE TABLE {name} {TABLE}")
    table = client.open_table(name)
    table.upsert(rows(range(10), "old"))
    with client.transaction(label=f"{name}/large") as large:
        large.overwrite(table, rows(range(5), "old"))
        large.upsert(table, rows(range(100, 20_100), "large"))
        if name == "flushed":
            cluster.puku("table", "flush", name)
    blind = client.transaction(blind=True, label=f"{name}/blind", timeout=DAY_S)
    blind.upsert(table, {"id": [0, 10], "n": [7, 7]})
    blind.delete(table, {"id": [1]}, ignore_missing=True)
    late = client.transaction(label=f"{name}/late", timeout=DAY_S)
    late.update(table, rows(range(2, 3), "late"))
    table.update(rows(range(0, 3, 2), "between"))


def cool(cluster: Cluster, name: str) -> None:
    settings = f"'lake.format' = '{name}', 'history' = '1s', 'lake.interval' = '1h'"
    cluster.puku("table", "create", f"CREATE TABLE {name} {TABLE} TBLPROPERTIES ({settings})")
    cluster.puku("load", name, "-", stdin="id,name\n" + "".join(f"{k},cold\n" for k in range(50)))
    cluster.puku("lake", "tier", name, "--to", "cold", "--all")
    cluster.puku("load", name, "-", stdin="id,n\n3,7\n")


def save_catalog(cluster: Cluster, client: puku.Client) -> None:
    """A master does after 256 entries."""
    image = cluster.masters[0].data_dirs[0] / "catalog"
    before = image.read_bytes()
    for _ in range(128):
        client.transaction().abort()
    wait_for("the catalog to be saved", lambda: image.read_bytes() != before)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as root,
        contextlib.chdir(root),
        Cluster(
            Path(root),
            tservers=1,
            master_flags=["--default-replicas=1", "--lake=/proc/self/cwd/lake"],
            tserver_flags=["--memory=64M"],
        ) as cluster,
    ):
        Path("lake").mkdir()  # Or the master would sync /proc/self.
        client = puku.connect(cluster.master_addresses)
        transact(cluster, client, "flushed")
        cool(cluster, "iceberg")
        for name in ("flushed", "iceberg"):
            cluster.puku("table", "flush", name)
        save_catalog(cluster, client)
        cool(cluster, "hudi")
        transact(cluster, client, "logged")
        for server in cluster.servers:
            server.kill()
        with tarfile.open(STORED / "moves-1.tar.xz", "x:xz") as archive:
            for name in ["lake", *(server.name for server in cluster.servers)]:
                archive.add(name, filter=data_only)


if __name__ == "__main__":
    main()
