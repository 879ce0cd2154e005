"""The examples of the manual and of the README work as they are written.

The `python` blocks of a page are one program. A `text` block right after one is what it prints.
"""

import re

import pytest

from harness import ROOT

EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\s*```text\n(.*?)```)?", re.S)


@pytest.mark.parametrize("page", ["docs/python.md", "docs/transactions.md", "README.md"])
def test_the_examples_of(page, start_cluster, monkeypatch, capsys):
    monkeypatch.setenv("PUKU_MASTERS", start_cluster().master_addresses)
    examples = EXAMPLE.findall((ROOT / page).read_text())
    assert examples
    variables = {}
    for program, printed in examples:
        exec(program, variables)
        assert capsys.readouterr().out == printed, program
    variables["client"].close()
