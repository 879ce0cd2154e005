"""The results as Markdown tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from bench.figures import Figure, Result, Results, digits, duration
from bench.targets import ROWS, Row, Section

HEADLINE = ["load", "upsert", "q6", "q1", "ycsb-c-uniform", "wide-update"]
NOT_MEASURED = "not measured"


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> Iterator[str]:
    """A heading that ends in a colon has its column set to the right. Short lines are padded."""
    yield f"| {' | '.join(heading.rstrip(':') for heading in header)} |"
    yield f"|{'|'.join('---:' if heading.endswith(':') else '---' for heading in header)}|"
    for cells in lines:
        yield f"| {' | '.join([*cells, *[''] * (len(header) - len(cells))])} |"


def headline(results: Results) -> Iterator[str]:
    ratios = [_ratio(ROWS[name], results[name]) if name in results else "" for name in HEADLINE]
    return table([ROWS[name].title for name in HEADLINE], [ratios])


def against_kudu(results: Results) -> Iterator[str]:
    def cells(row: Row, result: Result) -> list[str]:
        assert result.kudu
        stores = result.puku, result.kudu
        values = [row.show(figure.value) for figure in stores]
        return [*values, *_judgement(row, result), *map(_wall, stores)]

    header = ["Puku:", "Kudu:", "Ratio:", "Target", "Verdict", "Puku's wall:", "Kudu's wall:"]
    return _section(results, "kudu", header, cells)


def against_others(results: Results, section: Section = "others") -> Iterator[str]:
    def cells(row: Row, result: Result) -> list[str]:
        puku, kudu = result.puku, result.kudu
        against = f"{row.against}: {row.show(puku.base)}" if puku.base else ""
        remarks = [puku.remark, f"Kudu: {row.show(kudu.value)}" if kudu else ""]
        if kudu and kudu.wall_s:
            remarks.append(f"wall {_wall(puku)}, and Kudu's {_wall(kudu)}")
        remark = "; ".join(filter(None, remarks))
        return [row.show(puku.value), against, *_judgement(row, result), remark]

    header = ["Puku:", "Against", "Ratio:", "Target", "Verdict", "Remarks"]
    return _section(results, section, header, cells)


def changes(results: Results) -> Iterator[str]:
    return against_others(results, "changes")


def lake(results: Results) -> Iterator[str]:
    return against_others(results, "lake")


def cold(results: Results) -> Iterator[str]:
    return against_others(results, "cold")


def ingest(results: Results) -> Iterator[str]:
    return against_others(results, "ingest")


def trino(results: Results) -> Iterator[str]:
    def cells(row: Row, result: Result) -> list[str]:
        assert result.kudu
        return [row.show(result.puku.value), row.show(result.kudu.value), *_judgement(row, result)]

    return _section(results, "trino", ["Puku:", "Kudu:", "Ratio:", "Target", "Verdict"], cells)


def faults(results: Results) -> Iterator[str]:
    def cells(row: Row, result: Result) -> list[str]:
        puku, kudu = (
            f"**{row.show(figure.value)}** ({figure.remark})" if figure else ""
            for figure in (result.puku, result.kudu)
        )
        return [puku, kudu, _verdict(row, result)]

    return _section(results, "faults", ["Puku", "Kudu", "Verdict"], cells)


def provenance(results: Results, section: Section) -> Iterator[str]:
    """A sentence for each run that the section's rows come from."""
    runs: dict[tuple[str, str, str], list[str]] = {}
    for name, result in results.items():
        if ROWS[name].section == section:
            runs.setdefault((result.commit, result.machine, result.options), []).append(name)
    machines = sorted({machine for _, machine, _ in runs})
    if machines:
        yield ""
        yield f"Measured on {' and on '.join(machines)}."
    for (commit, _, options), names in runs.items():
        rows = "All rows" if len(runs) == 1 else "; ".join(ROWS[name].title for name in names)
        yield f"{'- ' * (len(runs) > 1)}{rows}: commit `{commit}`, {options or 'default options'}."


def _section(
    results: Results,
    section: Section,
    header: Sequence[str],
    cells: Callable[[Row, Result], list[str]],
) -> Iterator[str]:
    lines = [
        [row.title, *(cells(row, results[name]) if name in results else [NOT_MEASURED])]
        for name, row in ROWS.items()
        if row.section == section
    ]
    yield from table(["Work", *header], lines)
    yield from provenance(results, section)


def _judgement(row: Row, result: Result) -> list[str]:
    return [_ratio(row, result), row.target(), _verdict(row, result)]


def _ratio(row: Row, result: Result) -> str:
    ratio = row.ratio_of(result)
    return "" if ratio is None else f"{ratio:.3f}" if ratio < 1 else digits(ratio)


def _verdict(row: Row, result: Result) -> str:
    misses = ", ".join(row.misses(result))
    return f"**{misses}**" if misses else "met" if row.target() else ""


def _wall(figure: Figure) -> str:
    return duration(figure.wall_s) if figure.wall_s else ""
