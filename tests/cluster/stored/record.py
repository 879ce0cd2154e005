"""Writes the archive of the newest level, which every later release must open:

    make && PYTHONPATH=tests build/venv/bin/python tests/cluster/stored/record.py

Run it once a new level's formats are final, after adding here what writes them, and to
test_upgrade.py what reads them back. Never write an archive again that has been released.
"""

import tarfile
import tempfile
from pathlib import Path

from harness import Cluster, wait_for

STORED = Path(__file__).parent
CREATE = """CREATE TABLE kept (id BIGINT PRIMARY KEY, name STRING DEFAULT 'none',
    price DECIMAL(9,2)) PARTITION BY HASH (id) PARTITIONS 2
    COMMENT 'from before' TBLPROPERTIES ('history' = '1h')"""
DATED = """CREATE TABLE dated (day DATE PRIMARY KEY) PARTITION BY RANGE (day) ()
    TBLPROPERTIES ('range.every' = 'month', 'range.ahead' = '1', 'range.expire-after' = '9d')"""


def load(cluster: Cluster, header: str, rows: list[str]) -> None:
    cluster.puku("load", "kept", "-", stdin="\n".join([header, *rows]))


def put_in_the_image(cluster: Cluster) -> None:
    """A master saves the catalog after 256 entries."""
    image = cluster.masters[0].data_dirs[0] / "catalog"
    before = image.read_bytes()
    for turn in range(256):
        cluster.puku("grant", ("read", "write")[turn % 2], "kept", "--to", "imaged")
    wait_for("the catalog to be saved", lambda: image.read_bytes() != before)


def fill(cluster: Cluster) -> None:
    """As test_upgrade.py describes."""
    cluster.puku("table", "create", CREATE)
    load(cluster, "id,name,price", [f"{key},n{key},{key}.25" for key in range(200)])
    cluster.puku("table", "flush", "kept")
    load(cluster, "id,name", [f"{key},flushed" for key in range(0, 200, 10)])
    cluster.puku("table", "flush", "kept")
    cluster.puku("changes", "kept", "--consumer", "slow")
    cluster.puku("table", "create", DATED)
    cluster.puku("table", "drop", "dated", "--keep", "24000d")
    put_in_the_image(cluster)
    load(cluster, "id,price", [f"{key},1.00" for key in range(150, 250)])
    cluster.puku("table", "create", "CREATE TABLE gone (id INT PRIMARY KEY)")
    cluster.puku("table", "drop", "gone")
    cluster.puku("grant", "read", "k*", "--to", "logged")


def data_only(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return None if Path(entry.name).name in ("ballast", "output.txt") else entry


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as root,
        Cluster(
            Path(root),
            tservers=1,
            secure=True,  # So that the consumer has an owner.
            master_flags=["--default-replicas=1"],
            tserver_flags=["--memory=16M"],
        ) as cluster,
    ):
        fill(cluster)
        path = STORED / f"level-{cluster.records('cluster', 'status')[0]['level']}.tar.xz"
        for server in cluster.servers:
            server.kill()
        with tarfile.open(path, "x:xz") as archive:
            for server in cluster.servers:
                archive.add(Path(root, server.name), server.name, filter=data_only)
    print(path)


if __name__ == "__main__":
    main()
