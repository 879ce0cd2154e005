"""The benchmark fails when it should."""

import pytest

from bench.measure import Measurement
from bench.report import Figure, figure_verdicts, verdicts


@pytest.mark.parametrize(
    ("work", "puku_cpu_s", "puku_answer", "passes"),
    [
        ("load", 5.0, "same", True),
        ("load", 5.1, "same", False),
        ("load", 1.0, "other", False),
        ("wide", 30.0, "same", True),
        ("wide", 30.1, "same", False),
        ("q1", 99.0, "same", True),
        ("q1", 1.0, "other", False),
    ],
)
def test_verdict(work: str, puku_cpu_s: float, puku_answer: str, passes: bool) -> None:
    puku = {work: Measurement(puku_cpu_s, 1, 1, 1, puku_answer)}
    kudu = {work: Measurement(10, 1, 1, 1, "same")}
    assert [passed for _, passed in verdicts(puku, kudu)] == [passes]


@pytest.mark.parametrize(
    ("trial", "puku", "kudu", "passes"),
    [
        ("kill", Figure(0.5, ""), 2.0, True),
        ("kill", Figure(0.6, ""), 2.0, False),
        ("kill", Figure(1.1, ""), 9.0, False),
        ("freeze", Figure(2.9, ""), 1.0, True),
        ("freeze", Figure(3.1, ""), 9.0, False),
        ("restart", Figure(2.1, ""), 99.0, False),
        ("memory", Figure(1.2, ""), 1.0, True),
        ("memory", Figure(1.21, ""), 2.0, False),
        ("memory", Figure(0.5, "", complete=False), 2.0, False),
        ("move", Figure(0, ""), 0, True),
        ("move", Figure(1, ""), 5, False),
        ("elections", Figure(1, ""), 5, False),
    ],
)
def test_verdict_on_a_trial(trial: str, puku: Figure, kudu: float, passes: bool) -> None:
    judged = figure_verdicts({trial: puku}, {trial: Figure(kudu, "")})
    assert [passed for _, passed in judged] == [passes]
