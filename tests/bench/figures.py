"""What a workload reports, and the units in which that is shown."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

MIB = 1 << 20


@dataclass(frozen=True)
class Figure:
    """What one store did on one row of the results. Lower is better."""

    value: float
    remark: str = ""
    complete: bool = True  # The store got through all of the work, and did what the row asks.
    wall_s: float | None = None  # Where the value is CPU time.
    answer: str = ""  # Must be the same for both stores.
    base: float | None = None  # The yardstick of a row that is not measured against Kudu.
    count: int = 0  # Of the rows or operations that the value is for.


Figures = Iterator[tuple[str, Figure]]  # With the name of each one's row.


@dataclass(frozen=True)
class Result:
    """One row, as one invocation measured it."""

    puku: Figure
    kudu: Figure | None = None
    options: str = ""  # Those that differed from the defaults.
    commit: str = ""
    machine: str = ""


Results = Mapping[str, Result]  # By the name of the row.


def _scaled(value: float, units: Mapping[str, float]) -> str:
    """To three digits, in the first unit that leaves at least 1, or else in the last."""
    unit = next((unit for unit, worth in units.items() if value >= worth), list(units)[-1])
    return f"{digits(value / units[unit])} {unit}".strip()


def digits(value: float) -> str:
    return f"{value:,.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def duration(seconds: float) -> str:
    return _scaled(seconds, {"s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9})


def size(count: float) -> str:
    return _scaled(count, {"TiB": 1 << 40, "GiB": 1 << 30, "MiB": MIB, "KiB": 1 << 10})


def megabytes(count: float) -> str:
    return f"{count / 1e6:.0f} MB"


def number(count: float) -> str:
    return _scaled(
        count, {"trillion": 1e12, "billion": 1e9, "million": 1e6, "thousand": 1e3, "": 1}
    )


def percent(share: float) -> str:
    return f"{share:.{0 if share >= 0.1 else 1}%}"


def whole(count: float) -> str:
    return f"{count:,.0f}"
