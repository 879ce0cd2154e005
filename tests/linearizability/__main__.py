"""Runs Kudu's Java client and libpuku against real servers under kill -9, SIGSTOP and partitions,
and has Porcupine check that each row's history is linearizable. Exits with 1 if not."""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from harness import Cluster
from harness.programs import PUKU_BUILD
from linearizability.clients import PROGRAMS, Client, Event
from linearizability.nemesis import Nemesis
from linearizability.network import Network, become_router
from linearizability.workload import WRITES, Workload

TABLE = "registers"
DDL = (
    f"CREATE TABLE {TABLE} (k BIGINT, v BIGINT, PRIMARY KEY (k)) PARTITION BY HASH (k) PARTITIONS 3"
)
# A fault can outlast the grace period, so replicas are also rebuilt and moved meanwhile.
FAULT_SECONDS, CALM_SECONDS = (3.0, 7.0), (0.5, 2.0)
MASTER_FLAGS, TSERVER_FLAGS = ["--grace=1s"], ["--flush-age=2s"]


def record(folder: Path, faults: int, chance: random.Random) -> list[Event]:
    network = Network()
    cluster = Cluster(
        folder, masters=3, tservers=4, master_flags=MASTER_FLAGS, tserver_flags=TSERVER_FLAGS
    )
    hosts = {server: network.add_host() for server in cluster.servers}
    for server, host in hosts.items():
        server.address = f"{host.ip}:7050"
    masters = cluster.master_addresses = ",".join(master.address for master in cluster.masters)
    for server, host in hosts.items():
        cluster.configure(server, "--insecure")
        server.command = [*host.prefix, *server.command]

    with cluster:
        cluster.puku("table", "create", DDL)
        places = {name: network.add_host() for name in PROGRAMS}
        clients = [Client(name, host.prefix, masters, TABLE) for name, host in places.items()]
        nemesis = Nemesis(cluster, TABLE, network, hosts, list(places.values()), chance)
        workload = Workload(clients, chance)
        kinds = list(nemesis.faults)
        with workload.running():
            for i in range(faults):
                kind = kinds[i] if i < len(kinds) else chance.choice(kinds)
                time.sleep(chance.uniform(*CALM_SECONDS))
                print(f"{i + 1} of {faults}: {kind}", file=sys.stderr)
                with nemesis.faults[kind]():
                    time.sleep(chance.uniform(*FAULT_SECONDS))
        with nemesis.kill_all():
            pass
        workload.read_all()
        for client in clients:
            client.close()
    return workload.history


def is_telling(history: Sequence[Event]) -> bool:
    """A history in which nothing worked, or nothing failed, would be linearizable too."""
    telling = any(event.outcome in ("unknown", "refused") for event in history)
    for name in PROGRAMS:
        counts = Counter(
            f"{'writes' if event.operation in WRITES else 'reads'} {event.outcome}"
            for event in history
            if event.client == name
        )
        print(f"{name}:", ", ".join(f"{count} {what}" for what, count in sorted(counts.items())))
        telling &= all(counts[what] for what in ("writes ok", "writes exists", "reads ok"))
    if not telling:
        print("the history shows too little: some outcomes never occurred")
    return telling


def main() -> int:
    parser = argparse.ArgumentParser(prog="make test-faults FAULTS=...", description=__doc__)
    parser.add_argument("--faults", type=int, default=60, help="how many (default: 60)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    args = parser.parse_args()
    become_router("linearizability")
    folder = Path(tempfile.mkdtemp(prefix="puku-faults-"))
    print(f"seed {args.seed}; after a failure, see {folder}", file=sys.stderr)
    history = record(folder, args.faults, random.Random(args.seed))
    (folder / "history.json").write_text(json.dumps([asdict(event) for event in history]))
    telling = is_telling(history)
    sys.stdout.flush()
    checker = [PUKU_BUILD / "bin" / "check-history", folder / "history.json"]
    if subprocess.run(checker, cwd=folder).returncode or not telling:
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
