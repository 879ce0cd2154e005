"""Rewrites the generated parts of the docs. `python -m bench.pages.publish` does only that.

A generated part lies between `<!-- bench: NAME -->` and `<!-- end -->`.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from bench import records
from bench.figures import Results
from bench.pages import chart, estimates, tables
from harness import ROOT

PAGES = [ROOT / "docs" / "performance.md", ROOT / "README.md"]
CHART = ROOT / "docs" / "performance.svg"
PART = re.compile(r"(<!-- bench: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
PARTS: Mapping[str, Callable[[Results], Iterator[str]]] = {
    "headline": tables.headline,
    "kudu": tables.against_kudu,
    "others": tables.against_others,
    "changes": tables.changes,
    "lake": tables.lake,
    "cold": tables.cold,
    "ingest": tables.ingest,
    "trino": tables.trino,
    "faults": tables.faults,
    "limits": estimates.limits,
    "distances": estimates.distances,
    "hundred-servers": estimates.hundred_servers,
}


def pages(results: Results) -> dict[Path, str]:
    """What each file should hold."""

    def part(found: re.Match[str]) -> str:
        return found[1] + "".join(f"{line}\n" for line in PARTS[found[2]](results)) + found[3]

    texts = {page: PART.sub(part, page.read_text()) for page in PAGES}
    return {**texts, CHART: chart.svg(results)}


def write_pages() -> None:
    for path, text in pages(records.load()).items():
        path.write_text(text)


if __name__ == "__main__":
    write_pages()
