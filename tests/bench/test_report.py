"""The benchmark fails when it should."""

import pytest

from bench.measure import Measurement
from bench.report import verdicts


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
