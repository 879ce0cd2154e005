"""The benchmark fails when it should, and the docs show what it recorded."""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bench import records
from bench.figures import Figure, Result
from bench.pages import publish
from bench.targets import ROWS
from bench.workloads.reloads import levels_off

KUDU = Figure(30, wall_s=10, answer="same")


def beside_kudu(value: float, wall_s: float = 1, answer: str = "same") -> Result:
    return Result(Figure(value, wall_s=wall_s, answer=answer), KUDU)


@pytest.mark.parametrize(
    ("row", "result", "misses"),
    [
        ("load", beside_kudu(6), []),
        ("load", beside_kudu(6.1), ["missed"]),
        ("load", beside_kudu(1, answer="other"), ["answers differ"]),
        ("load", beside_kudu(1, wall_s=10.1), ["slower than Kudu"]),
        ("q6", beside_kudu(3.1), ["missed"]),
        ("ycsb-b-zipfian", beside_kudu(9.9), []),
        ("ycsb-b-zipfian", beside_kudu(10.1), ["missed"]),
        ("wide-update", beside_kudu(90), []),
        ("wide-update", beside_kudu(90.1), ["missed"]),
        ("wide-scans", beside_kudu(29.9), []),
        ("wide-scans", beside_kudu(30), ["missed"]),
        ("wide-load", beside_kudu(99), []),
        ("wide-load", beside_kudu(99, answer="other"), ["answers differ"]),
        ("fresh", Result(Figure(3, base=2)), []),
        ("fresh", Result(Figure(3.1, base=2), Figure(99)), ["missed"]),
        ("history-disk", Result(Figure(5, base=1)), ["missed"]),
        ("idle-memory", Result(Figure(199e6)), []),
        ("idle-memory", Result(Figure(201e6)), ["missed"]),
        ("iceberg-first", Result(Figure(3.1, base=2)), ["missed"]),
        ("hudi-change", Result(Figure(5, base=100)), []),
        ("hudi-change", Result(Figure(5.1, base=100)), ["missed"]),
        ("iceberg-lag", Result(Figure(20.1)), ["missed"]),
        ("hudi-writes", Result(Figure(2.1, base=1)), ["missed"]),
        ("iceberg-cold-first", Result(Figure(2, base=1)), []),
        ("hudi-cold-again", Result(Figure(2.1, base=1)), ["missed"]),
        ("kill", Result(Figure(0.5), Figure(2)), []),
        ("kill", Result(Figure(0.6), Figure(2)), ["missed"]),
        ("kill", Result(Figure(1.1), Figure(9)), ["missed"]),
        ("freeze", Result(Figure(2.9), Figure(1)), []),
        ("freeze", Result(Figure(3.1), Figure(9)), ["missed"]),
        ("restart", Result(Figure(2.1), Figure(99)), ["missed"]),
        ("memory", Result(Figure(1.2), Figure(1)), []),
        ("memory", Result(Figure(1.21), Figure(2)), ["missed"]),
        ("memory", Result(Figure(0.5, complete=False), Figure(2)), ["incomplete"]),
        ("move", Result(Figure(0), Figure(0)), []),
        ("move", Result(Figure(1), Figure(5)), ["missed"]),
        ("elections", Result(Figure(1), Figure(5)), ["missed"]),
    ],
)
def test_verdict(row: str, result: Result, misses: list[str]) -> None:
    assert list(ROWS[row].misses(result)) == misses


def test_a_row_against_kudu_is_not_judged_without_it() -> None:
    assert not ROWS["load"].can_judge(Result(Figure(1)))
    assert ROWS["size"].can_judge(Result(Figure(1, base=1)))


def test_steady_growth_is_not_level() -> None:
    assert levels_off([2, 3, 4, 4, 5, 4, 4, 5])
    assert not levels_off([100 + 10 * reload for reload in range(20)])


def test_a_run_replaces_only_its_own_rows(tmp_path: Path) -> None:
    path = tmp_path / "results.json"
    path.write_text("{}")
    first, second = beside_kudu(1), replace(beside_kudu(2), options="`--scale 0.1`")
    records.update({"load": first, "q6": first}, path)
    records.update({"q6": second}, path)
    assert records.load(path) == {"load": first, "q6": second}


def test_every_row_is_published() -> None:
    figure = Figure(7, "remark", wall_s=1, base=1, count=10)
    pages = publish.pages(dict.fromkeys(ROWS, Result(figure, replace(figure, value=1))))
    page = pages[publish.PAGES[0]]
    assert all(f"| {row.title} |" in page for row in ROWS.values())
    assert "not measured" not in page
    assert "| Load in key order | 7.00 s | 1.00 s | 7.00 | ≤ 0.2 | **missed** |" in page
    assert "0.14" in ElementTree.fromstring(pages[publish.CHART]).itertext()


def test_the_docs_show_the_recorded_results() -> None:
    for path, text in publish.pages(records.load()).items():
        assert path.read_text() == text, "run python -m bench.pages.publish"
