"""A bar for each row that is measured against Kudu: Kudu's figure over Puku's, on a log scale."""

import math
from collections.abc import Iterator
from xml.sax.saxutils import escape

from bench.figures import Result, Results, digits
from bench.targets import ROWS, Row

WIDTH, LEFT, RIGHT, TOP, PITCH = 780, 250, 710, 58, 22
TICKS = [0.25, 0.5, 1, 2, 5, 10, 20, 50]
MET, MISSED, INK, GRID = "#2b7bba", "#d9622b", "#222", "#ddd"


def svg(results: Results) -> str:
    shown = [name for name, row in ROWS.items() if row.section == "kudu" and name in results]
    bottom = TOP + PITCH * len(shown)
    height = bottom + 30
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        f' font-family="sans-serif" font-size="12" fill="{INK}">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        '<text x="12" y="22" font-size="15" font-weight="bold">'
        "Kudu's figure divided by Puku's: to the right of 1, Puku wins</text>",
        _text(12, 42, "The black mark is the target. An orange bar is a miss."),
    ]
    for tick in TICKS:
        parts.append(_upright(_x(tick), TOP, bottom, INK if tick == 1 else GRID, 1))
        parts.append(_text(_x(tick), bottom + 16, f"{tick:g}", "middle"))
    for index, name in enumerate(shown):
        parts += _bar(ROWS[name], results[name], TOP + PITCH * index)
    return "\n".join([*parts, "</svg>\n"])


def _bar(row: Row, result: Result, top: int) -> Iterator[str]:
    gain = 1 / (row.ratio_of(result) or 1)
    start, end = sorted([_x(1), _x(gain)])
    colour = MISSED if any(row.misses(result)) else MET
    yield _text(LEFT - 10, top + 15, row.title, "end")
    yield f'<rect x="{start}" y="{top + 4}" width="{end - start}" height="14" fill="{colour}"/>'
    if row.ratio:
        yield _upright(_x(1 / row.ratio), top + 1, top + PITCH - 1, INK, 3)
    yield _text(WIDTH - 16, top + 15, digits(gain), "end")


def _x(gain: float) -> int:
    share = math.log(gain / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return round(LEFT + (RIGHT - LEFT) * min(max(share, 0), 1))


def _upright(x: int, top: int, bottom: int, colour: str, width: int) -> str:
    return f'<path d="M{x} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def _text(x: int, y: int, text: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'
