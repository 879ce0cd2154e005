"""A cluster for tests in other languages: python -m harness.shell STORE [TSERVERS [FLAG...]]

The store is puku, kudu, or secure: Puku with TLS, whose folder of certificates is printed second.
The flags go to the tablet servers. Those after "--" go to the master, which then has a lake too.
Prints the masters' addresses, then answers "ok" to each line of input:

    flush TABLE | compact TABLE | kill-leader TABLE | revive | restart | restart-in-turn
    alter TABLE ACTIONS

At the end of its input it stops the cluster, and exits with 1 if any server misbehaved.
"""

import sys
import tempfile
from pathlib import Path

from harness import STORES, Cluster
from harness.lake import lake_flags


def obey(cluster: Cluster, line: str) -> None:
    match line.split():
        case ["flush", table]:
            with cluster.flushing(table):
                pass
        case ["compact", table]:
            cluster.puku("table", "compact", table)
        case ["alter", *statement]:
            cluster.puku("table", "alter", " ".join(["ALTER TABLE", *statement]))
        case ["kill-leader", table]:
            cluster.leader(table).kill()
        case ["revive"]:
            cluster.start([server for server in cluster.servers if not server.reachable])
        case ["restart"]:
            for server in cluster.servers:
                server.kill()
            cluster.start(cluster.servers)
        case ["restart-in-turn"]:
            cluster.restart_in_turn()
        case _:
            raise ValueError(f"unknown command: {line}")


def main(store: str, tservers: str = "3", *flags: str) -> None:
    end = flags.index("--") if "--" in flags else len(flags)
    with (
        tempfile.TemporaryDirectory(prefix="puku-") as folder,
        Cluster(
            Path(folder),
            STORES["puku" if store == "secure" else store],
            secure=store == "secure",
            tservers=int(tservers),
            tserver_flags=flags[:end],
            master_flags=[*lake_flags(f"{folder}/lake"), *flags[end + 1 :]] if flags[end:] else [],
        ) as cluster,
    ):
        print(cluster.master_addresses, flush=True)
        if store == "secure":
            print(cluster.certs, flush=True)
        for line in sys.stdin:
            obey(cluster, line)
            print("ok", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
