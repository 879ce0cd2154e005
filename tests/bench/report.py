"""Prints the measurements, and judges them against the targets."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from bench.measure import Measurement

Results = Mapping[str, Measurement]  # By the name of the work.


@dataclass(frozen=True)
class Work:
    title: str
    target: float | None = None  # The most that Puku's CPU may be, as a multiple of Kudu's.


WORKS = {
    "load": Work("lineitem: load", 0.5),
    "q6": Work("lineitem: Q6's scan", 0.5),
    "q1": Work("lineitem: Q1's scan"),
    "upsert": Work("lineitem: random upserts", 0.5),
    "q6-after": Work("lineitem: Q6's scan after them"),
    "wide-load": Work("wide: load"),
    "wide": Work("wide: one-column updates", 3.0),
}


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"


def table(stores: Mapping[str, Results]) -> Iterator[str]:
    yield f"{'':32}{'':6}{'server CPU':>12}{'wall':>12}{'on disk':>12}{'peak memory':>13}"
    for name, work in WORKS.items():
        for store, results in stores.items():
            if got := results.get(name):
                yield (
                    f"{work.title:32}{store:6}{duration(got.cpu_s):>12}{duration(got.wall_s):>12}"
                    f"{got.disk_bytes / 2**20:8.0f} MiB{got.peak_memory_bytes / 2**20:9.0f} MiB"
                    f"   {got.answer.split(',')[0]}"
                )


def verdicts(puku: Results, kudu: Results) -> Iterator[tuple[str, bool]]:
    """A line for each work, and whether it passes."""
    for name, work in WORKS.items():
        if name not in puku:
            continue
        ratio = puku[name].cpu_s / kudu[name].cpu_s
        line = f"{work.title:32}{ratio:5.2f} of Kudu's CPU"
        if puku[name].answer != kudu[name].answer:
            yield f"{line}   ANSWERS DIFFER: {puku[name].answer} | {kudu[name].answer}", False
        elif work.target is None:
            yield f"{line}   same answer", True
        else:
            met = ratio <= work.target
            yield f"{line}   same answer   target {work.target}: {'met' if met else 'MISSED'}", met


@dataclass(frozen=True)
class Figure:
    """The outcome of a trial. Lower is better."""

    value: float
    remark: str
    complete: bool = True  # The store got through all of the trial's work.


Figures = Mapping[str, Figure]  # By the name of the trial.


@dataclass(frozen=True)
class Trial:
    title: str
    show: Callable[[float], str]
    limit: float
    share_of_kudu: float | None = None  # A second limit.


TRIALS = {
    "kill": Trial("killed leader: writes resume", duration, 1.0, share_of_kudu=0.25),
    "freeze": Trial("frozen leader: writes resume", duration, 3.0),
    "restart": Trial("many tablets: served again", duration, 2.0),
    "memory": Trial("overload: peak of the budget", "{:.0%}".format, 1.2),
    "move": Trial("moves: rows failed", "{:.0f}".format, 0),
    "elections": Trial("saturated cores: elections", "{:.0f}".format, 0),
}


def figure_table(stores: Mapping[str, Figures]) -> Iterator[str]:
    for name, trial in TRIALS.items():
        for store, figures in stores.items():
            if got := figures.get(name):
                yield f"{trial.title:32}{store:6}{trial.show(got.value):>12}   {got.remark}"


def figure_verdicts(puku: Figures, kudu: Figures) -> Iterator[tuple[str, bool]]:
    """A line for each trial, and whether it passes."""
    for name, trial in TRIALS.items():
        if name not in puku:
            continue
        limit, target = trial.limit, trial.show(trial.limit)
        if trial.share_of_kudu:
            limit = min(limit, trial.share_of_kudu * kudu[name].value)
            target += f" and {trial.share_of_kudu} of Kudu's"
        met = puku[name].complete and puku[name].value <= limit
        line = f"{trial.title:32}{trial.show(puku[name].value):>8}   target {target}"
        yield f"{line}: {'met' if met else 'MISSED'}", met
