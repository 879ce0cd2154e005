"""What follows from the results by arithmetic: the distance to the machine's limits, and what a
large cluster could do."""

from collections.abc import Iterator

from bench.figures import Figure, Results, digits, duration, number, size
from bench.pages.tables import NOT_MEASURED, provenance, table
from bench.targets import ROWS

GIB = 1 << 30

# The bytes of a row of lineitem, unencoded.
Q6_READ_BYTES = 28  # Three decimals and a date.
Q1_REPLY_BYTES = 46  # Four decimals, a date, and two letters with their offsets.
ROW_BYTES = 117  # On average, the strings' own bytes included.

SERVERS, CORES, BUSY, DISK_BYTES, REPLICAS = 100, 16, 0.5, 4e12, 3


def limits(results: Results) -> Iterator[str]:
    def cells(name: str) -> list[str]:
        if name not in results:
            return [NOT_MEASURED]
        seconds = results[name].puku.value
        is_bulk = name in ("memory-read", "loopback-send")
        return [duration(seconds), size(GIB / seconds) if is_bulk else number(1 / seconds)]

    lines = [[row.title, *cells(name)] for name, row in ROWS.items() if row.section == "limits"]
    yield from table(["Limit", "Time:", "In a second:"], lines)
    yield from provenance(results, "limits")


def distances(results: Results) -> Iterator[str]:
    header = ["Work", "Floor", "Floor's time:", "Puku's:", "Distance:"]
    if "fsync" not in results:
        return table(header, [[NOT_MEASURED]])
    limit = {name: result.puku.value for name, result in results.items()}
    read_s, send_s = limit["memory-read"] / GIB, limit["loopback-send"] / GIB
    read = f"reading {Q6_READ_BYTES} bytes a row from memory", Q6_READ_BYTES * read_s
    floors = {  # For each row or operation.
        "q6": read,
        "pushdown": read,
        "q1": (f"sending {Q1_REPLY_BYTES} bytes a row", Q1_REPLY_BYTES * send_s),
        "load": (f"sending {ROW_BYTES} bytes a row to two followers", 2 * ROW_BYTES * send_s),
        "ycsb-c-uniform": ("the CPU of one reply", limit["loopback-reply"]),
        "write-p50": ("two round trips and one sync", 2 * limit["loopback-trip"] + limit["fsync"]),
    }

    def cells(name: str, floor: str, floor_s: float) -> list[str]:
        figure = results[name].puku
        taken_s = figure.value if name == "write-p50" else _cost(figure)
        times = duration(floor_s), duration(taken_s)
        return [ROWS[name].title, floor, *times, digits(taken_s / floor_s)]

    return table(header, [cells(name, *floors[name]) for name in floors if name in results])


def hundred_servers(results: Results) -> Iterator[str]:
    cores = SERVERS * CORES * BUSY
    lines = []
    for name in ("load", "upsert", "q6", "pushdown", "q1", "lookup", "ycsb-a-zipfian"):
        if result := results.get(name):
            kudu = number(cores / _cost(result.kudu)) if result.kudu else ""
            cost_s = _cost(result.puku)
            lines.append([ROWS[name].title, duration(cost_s), number(cores / cost_s), kudu])
    yield f"Take {SERVERS} servers of {CORES} such cores, kept {BUSY:.0%} busy: {cores:.0f} cores."
    yield "A rate is those cores divided by the CPU time of a row or an operation, on all replicas."
    yield ""
    header = ["Work", "Puku's CPU for each:", "Puku, a second:", "Kudu, a second:"]
    yield from table(header, lines or [[NOT_MEASURED]])
    if {"load", "size", "q6"} <= results.keys():
        yield ""
        yield from _other_resources(results, cores)


def _other_resources(results: Results, cores: float) -> Iterator[str]:
    stored = _cost(results["size"].puku)
    held = SERVERS * DISK_BYTES / REPLICAS / stored
    replica_rows = cores / _cost(results["load"].puku) * REPLICAS / SERVERS
    scan_s = 1e12 * _cost(results["q6"].puku) / cores
    yield (
        f"- **Capacity.** A row takes {digits(stored)} bytes on each of {REPLICAS} replicas, so"
        f" with {DISK_BYTES / 1e12:.0f} TB on each server the cluster holds {number(held)} rows."
    )
    yield (
        f"- **Network and disks.** At that rate of loading, each server takes in"
        f" {number(replica_rows)} rows a second. At {ROW_BYTES} bytes each that is"
        f" {digits(replica_rows * ROW_BYTES * 8 / 1e9)} Gbit/s before compression, and"
        f" {size(replica_rows * stored)} of files a second besides the log."
    )
    yield (
        f"- **One query.** Q6 over a trillion rows takes {duration(scan_s)} of those cores. Such a"
        f" table has {size(1e12 * stored / SERVERS)} for each server to lead, so unless the four"
        " columns are cached, the disks set the time."
    )


def _cost(figure: Figure) -> float:
    return figure.value / figure.count
