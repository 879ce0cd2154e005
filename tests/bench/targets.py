"""The rows of the results, their targets, and the verdict on each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from bench.figures import Result, duration, megabytes, percent, size, whole

Section = Literal[
    "kudu", "others", "changes", "lake", "cold", "ingest", "trino", "faults", "limits"
]
KUDU = "Kudu"


@dataclass(frozen=True)
class Row:
    title: str
    section: Section = "kudu"
    show: Callable[[float], str] = duration
    against: str | None = KUDU  # What the ratio is to. Anything but Kudu is the figure's base.
    ratio: float | None = None  # The most that the ratio may be.
    bound: float | None = None  # The most that the value may be.
    strict: bool = False  # To reach those exactly is a miss.

    def yardstick(self, result: Result) -> float | None:
        if self.against == KUDU:
            return result.kudu.value if result.kudu else None
        return result.puku.base

    def ratio_of(self, result: Result) -> float | None:
        yardstick = self.yardstick(result)
        return result.puku.value / yardstick if yardstick else None

    def can_judge(self, result: Result) -> bool:
        return self.against is None or self.yardstick(result) is not None

    def target(self) -> str:
        limits = [] if self.bound is None else [self.show(self.bound)]
        limits += [] if self.ratio is None else [f"{self.ratio:.3g}"]
        return " and ".join(f"{'<' if self.strict else '≤'} {limit}" for limit in limits)

    def misses(self, result: Result) -> Iterator[str]:
        """Every reason for which the row fails."""
        puku, kudu, yardstick = result.puku, result.kudu, self.yardstick(result)
        limits = [] if self.bound is None else [self.bound]
        limits += [] if self.ratio is None or yardstick is None else [self.ratio * yardstick]
        if any(puku.value >= limit if self.strict else puku.value > limit for limit in limits):
            yield "missed"
        if not puku.complete:
            yield "incomplete"
        if kudu and kudu.answer != puku.answer:
            yield "answers differ"
        if kudu and kudu.wall_s and puku.wall_s and puku.wall_s > kudu.wall_s:
            yield "slower than Kudu"


def _below_kudu(title: str, show: Callable[[float], str] = duration) -> Row:
    return Row(title, show=show, ratio=1, strict=True)


def _limit(title: str) -> Row:
    return Row(title, "limits", against=None)


YCSB = [f"{mix}-{keys}" for mix in "abc" for keys in ("uniform", "zipfian")]
LAKE_FORMATS = ["iceberg", "hudi"]


def _lake(name: str) -> dict[str, Row]:
    title = name.capitalize()
    return {
        f"{name}-first": Row(f"{title}: first export", "lake", against="DuckDB", ratio=1.5),
        f"{name}-change": Row(f"{title}: written after 1% changed", "lake", size, "the copy", 0.05),
        f"{name}-lag": Row(f"{title}: a row's longest wait", "lake", against=None, bound=20),
        f"{name}-writes": Row(f"{title}: write p99 meanwhile", "lake", against="no lake", ratio=2),
    }


def _cold(name: str) -> dict[str, Row]:
    title = name.capitalize()
    return {
        f"{name}-cold-first": Row(
            f"{title}: Q6, nothing cached", "cold", against="DuckDB", ratio=2
        ),
        f"{name}-cold-again": Row(f"{title}: Q6 again", "cold", against="DuckDB", ratio=2),
    }


ROWS = {
    "load": Row("Load in key order", ratio=1 / 5),
    "upsert": Row("Random whole-row upserts", ratio=1 / 5),
    "wide-load": Row("Load of 200 columns"),
    "wide-update": Row("One-column updates", ratio=3),
    "wide-scans": _below_kudu("One-column updates and 20 scans"),
    "q6": Row("Q6's scan", ratio=1 / 10),
    "q1": Row("Q1's scan", ratio=1 / 3),
    "ordered": Row("Key-ordered scan after upserts", ratio=1 / 2),
    "lookup": Row("Lookup by key", ratio=1 / 3),
    **{
        f"ycsb-{name}": Row(
            f"YCSB {name[0].upper()}, {name[2:].replace('zipfian', 'Zipfian')}", ratio=1 / 3
        )
        for name in YCSB
    },
    "write-p50": _below_kudu("Single-row write: p50"),
    "write-p99": _below_kudu("Single-row write: p99"),
    "mixed-scan": _below_kudu("Scans beside writes: scan p50"),
    "mixed-write": _below_kudu("Scans beside writes: write p99"),
    "load-memory": _below_kudu("Peak memory while loading", size),
    "fresh": Row("Q6 right after upserts", "others", against="clean scan", ratio=1.5),
    "pushdown": Row("Q6 pushed down", "others", against="DuckDB", ratio=1),
    "size": Row("A replica on disk", "others", size, "Parquet", 1.25),
    "reload-same": Row("Disk after equal reloads", "others", size, "first load", 1.1),
    "reload-changed": Row("Disk after changed reloads", "others", size, "first load", 1.5),
    "transaction": Row("Load in one transaction", "others", against="without", ratio=2),
    "history-disk": Row("Rolling history: peak disk", "others", size, "first load", 5, strict=True),
    "history-q6": Row("Rolling history: Q6", "others", against="clean scan", ratio=1.5),
    "big-load": Row("Tenfold in 1 GiB: load, per row", "others", against="scale 1", ratio=1.5),
    "big-q6": Row("Tenfold in 1 GiB: Q6, per row", "others", against="scale 1", ratio=1.5),
    "idle-cpu": Row("Idle replicas: of a core", "others", percent, None, bound=0.02, strict=True),
    "idle-memory": Row("Idle replicas: memory", "others", megabytes, None, bound=2e8, strict=True),
    "changes-delay": Row("A change reaches a reader: p99", "changes", against=None, bound=0.05),
    "changes-cost": Row("Changes of a fiftyfold table", "changes", against="small table", ratio=2),
    **{key: row for name in LAKE_FORMATS for key, row in _lake(name).items()},
    **{key: row for name in LAKE_FORMATS for key, row in _cold(name).items()},
    "trino-q1": Row("Trino: Q1", "trino", ratio=1 / 3),
    "trino-q6": Row("Trino: Q6", "trino", ratio=1 / 3),
    "trino-mean": Row("Trino: geometric mean of all 22", "trino", ratio=1 / 1.5),
    "kill": Row("Killed leader: writes resume", "faults", ratio=1 / 4, bound=1),
    "freeze": Row("Frozen leader: writes resume", "faults", against=None, bound=3),
    "restart": Row("Many tablets: served again", "faults", against=None, bound=2),
    "memory": Row("Overload: peak of the budget", "faults", percent, None, bound=1.2),
    "move": Row("Moves: rows failed", "faults", whole, None, bound=0),
    "elections": Row("Saturated cores: elections", "faults", whole, None, bound=0),
    "ingest-cpu": Row("Ingest: its CPU for a JSON row", "ingest", against=None, bound=1 / 200_000),
    "ingest-delay": Row("Ingest: from send to scan, p99", "ingest", against=None, bound=1),
    "memory-read": _limit("Reading 1 GiB of memory on one core"),
    "loopback-send": _limit("Sending 1 GiB over loopback: the sender's CPU"),
    "loopback-trip": _limit("A round trip over loopback"),
    "loopback-reply": _limit("The same: the answering side's CPU"),
    "fsync": _limit("Writing and syncing 4 KiB"),
}
