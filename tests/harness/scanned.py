"""Holding what a reader finds in the lake to what `puku scan` prints."""

import json
import struct
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pyarrow

from harness.lake import LakeTable

Row = Mapping[str, Any]

PARSERS: dict[Callable[[pyarrow.DataType], bool], Callable[[str], object]] = {
    pyarrow.types.is_boolean: bool,
    pyarrow.types.is_integer: int,
    pyarrow.types.is_float32: lambda text: struct.unpack("f", struct.pack("f", float(text)))[0],
    pyarrow.types.is_float64: float,
    pyarrow.types.is_decimal: Decimal,
    pyarrow.types.is_date: date.fromisoformat,
    pyarrow.types.is_timestamp: datetime.fromisoformat,
    pyarrow.types.is_binary: lambda text: bytes.fromhex(text[2:]),
    pyarrow.types.is_large_binary: lambda text: bytes.fromhex(text[2:]),
}


def parsed(cell: Any, kind: pyarrow.DataType) -> object:
    """A cell of `puku scan`, as pyarrow would give it."""
    parse = next((parse for applies, parse in PARSERS.items() if applies(kind)), str)
    return None if cell is None else parse(cell)


def tally(rows: Iterable[Row]) -> Counter[object]:
    """Floats go as text, so that NaN equals NaN, and -0 differs from 0."""
    return Counter(
        tuple((name, cell.hex() if isinstance(cell, float) else cell) for name, cell in row.items())
        for row in rows
    )


def scan(table: LakeTable, *flags: str) -> list[Row]:
    """Numbers stay text."""
    output = table.cluster.puku("scan", table.name, "--format", "jsonl", *flags).stdout
    return [json.loads(line, parse_int=str, parse_float=str) for line in output.split("\n")[:-1]]


def assert_same(found: pyarrow.Table, scanned: Sequence[Row]) -> None:
    """A scan of the past has today's columns, so only those of both are compared."""
    names = [name for name in found.column_names if not scanned or name in scanned[0]]
    kinds = {name: found.schema.field(name).type for name in names}
    wanted = tally({name: parsed(row[name], kinds[name]) for name in names} for row in scanned)
    got = tally(found.select(names).to_pylist())
    assert got == wanted, f"only in the lake: {got - wanted}\nonly in Puku: {wanted - got}"
