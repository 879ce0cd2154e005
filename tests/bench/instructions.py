"""Counts the instructions that a tablet server spends on an ordinary write, under callgrind.

    PYTHONPATH=tests build/venv/bin/python -m bench.instructions OLD/bin/puku build/bin/puku

Unlike a time, the count hardly varies, so it shows a change of a percent on a busy machine. The
tablet has one replica, where a cost for each write weighs most.
"""

import argparse
import re
import tempfile
from pathlib import Path

from harness.cluster import Cluster
from harness.programs import run
from harness.table import Table, random_rows

VALUE_BYTES = 100
WARM_UP_WRITES = 20
LOADS = ((1, 2000), (1000, 100))  # Rows in each write, and writes.


def count(program: Path, folder: Path) -> list[float]:
    """For each load, the instructions of one write."""
    cluster = Cluster(folder, tservers=1)
    (tserver,) = cluster.tservers
    for server in cluster.servers:
        server.command = [program, *server.command[1:]]
    profile = folder / "profile"
    callgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={profile}"]
    tserver.command = [*callgrind, *tserver.command]
    counts = []
    with cluster, cluster.connect(tserver.address) as connection:
        for number, (rows, writes) in enumerate(LOADS, 1):
            table = Table.create(cluster, f"t{number}", replicas=1)
            starts = range(0, (WARM_UP_WRITES + writes) * rows, rows)
            batches = [random_rows(range(start, start + rows), VALUE_BYTES) for start in starts]
            for batch in batches[:WARM_UP_WRITES]:
                table.write(batch)
            run(["callgrind_control", "--zero", str(tserver.pid)])
            for batch in batches[WARM_UP_WRITES:]:
                table.write_on(connection, batch)
            run(["callgrind_control", "--dump", str(tserver.pid)])
            total = re.search(r"^totals: (\d+)", Path(f"{profile}.{number}").read_text(), re.M)
            assert total, "callgrind wrote no total"
            counts.append(int(total[1]) / writes)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("programs", type=Path, nargs="+", help="each is compared with the first")
    first: list[float] = []
    for program in parser.parse_args().programs:
        with tempfile.TemporaryDirectory() as folder:
            counts = count(program.resolve(), Path(folder))
        first = first or counts
        for (rows, _), mine, base in zip(LOADS, counts, first, strict=True):
            print(f"{program}: {mine:,.0f} for a write of {rows:,} ({mine / base - 1:+.1%})")


if __name__ == "__main__":
    main()
