"""The Iceberg catalog on a master's HTTP port."""

import re

from harness.server import Server
from harness.waiting import wait_for

CATALOG_FLAGS = ["--http", "127.0.0.1:0"]  # For a Cluster's master_flags.


def catalog_url(master: Server) -> str:
    def printed() -> list[str]:
        return re.findall(r"master serves (http://\S+)", master.output_path.read_text())

    return wait_for(f"{master} to serve HTTP", printed)[-1]
