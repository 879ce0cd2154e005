"""Writes every type through libpuku, and has pyarrow read it back: arrow_check.py LIBRARY MASTERS

A program of its own, since a library built with a sanitizer needs its runtime loaded first.
"""

import ctypes
import datetime
import struct
import sys
from decimal import Context, Decimal
from typing import Any

import pyarrow as pa

EXACT = Context(prec=40)
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
INSERT = 1
ROWS = 60_000  # Several replies from each tablet.


def extremes(precision: int, scale: int) -> list[Decimal]:
    highest = 10**precision - 1
    return [Decimal(number).scaleb(-scale, EXACT) for number in (highest, -highest, 0, -1)]


# Name, puku_type, Arrow's type, and values that the rows cycle through, along with null.
COLUMNS: list[tuple[str, int, Any, list[Any]]] = [
    ("bool", 1, pa.bool_(), [True, False]),
    ("int8", 2, pa.int8(), [-128, 127, 0]),
    ("int16", 3, pa.int16(), [-(2**15), 2**15 - 1]),
    ("int32", 4, pa.int32(), [-(2**31), 2**31 - 1, 7]),
    ("int64", 5, pa.int64(), [-(2**63), 2**63 - 1]),
    ("float", 6, pa.float32(), [1.5, float("-inf"), 2.0**-149]),
    ("double", 7, pa.float64(), [0.1, sys.float_info.max]),
    ("decimal32", 8, pa.decimal128(9, 2), extremes(9, 2)),
    ("decimal64", 8, pa.decimal128(18, 18), extremes(18, 18)),
    ("decimal128", 8, pa.decimal128(38, 10), extremes(38, 10)),
    ("string", 9, pa.string(), ["", "naïve 🦌", "a\0b", "x" * 100]),
    ("varchar", 10, pa.string(), ["äöüß", ""]),
    ("binary", 11, pa.binary(), [b"\xff\x00", b""]),
    ("date", 12, pa.date32(), [datetime.date.min, datetime.date.max]),
    ("time", 13, pa.timestamp("us", "UTC"), [EPOCH - datetime.timedelta(microseconds=1), EPOCH]),
]


class Value(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_int),
        ("scale", ctypes.c_int32),
        ("low", ctypes.c_uint64),
        ("high", ctypes.c_uint64),
    )


def to_value(cell: Any, keep: list[Any]) -> Value:
    match cell:
        case None:
            return Value(1)
        case bool():
            return Value(2, 0, cell)
        case int():
            return Value(3, 0, cell)
        case float():
            return Value(4, 0, int.from_bytes(struct.pack("<d", cell), "little"))
        case Decimal():
            scale = -int(cell.as_tuple().exponent)
            unscaled = int(cell.scaleb(scale, EXACT))
            return Value(5, scale, unscaled, unscaled >> 64)
        case str():
            return to_value(cell.encode(), keep)
        case bytes():
            keep.append(ctypes.create_string_buffer(cell))
            return Value(6, 0, ctypes.addressof(keep[-1]), len(cell))
        case datetime.datetime():
            return Value(3, 0, (cell - EPOCH) // datetime.timedelta(microseconds=1))
        case _:
            return Value(3, 0, (cell - EPOCH.date()).days)


class Library:
    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)
        self.library.puku_error_message.restype = ctypes.c_char_p

    def __call__(self, name: str, *arguments: Any) -> ctypes.c_void_p:
        function = getattr(self.library, f"puku_{name}")
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    def checked(self, name: str, *arguments: Any) -> None:
        error = self(name, *arguments)
        assert not error, self.library.puku_error_message(error)

    def open(self, name: str, *arguments: Any) -> ctypes.c_void_p:
        out = ctypes.c_void_p()
        self.checked(name, *arguments, ctypes.byref(out))
        return out


def create_table(puku: Library, client: ctypes.c_void_p) -> ctypes.c_void_p:
    spec = puku("spec_new", b"every_type")
    puku("spec_add_key", spec, b"k", 4)
    for name, puku_type, arrow_type, _ in COLUMNS:
        column = puku("spec_add_column", spec, name.encode(), puku_type)
        if pa.types.is_decimal(arrow_type):
            puku("column_set_decimal", column, arrow_type.precision, arrow_type.scale)
        if name == "varchar":
            puku("column_set_length", column, 4)
    puku("spec_add_hash", spec, (ctypes.c_char_p * 1)(b"k"), ctypes.c_size_t(1), 2, 0)
    puku.checked("client_create_table", client, spec)
    puku("spec_free", spec)
    return puku.open("table_open", client, b"every_type")


def write_rows(puku: Library, table: ctypes.c_void_p) -> None:
    keep: list[Any] = []
    cycles = [[to_value(cell, keep) for cell in [*cells, None]] for *_, cells in COLUMNS]
    session = puku.open("session_open", table)
    row = puku("row_new", table)
    set_cell = puku.library.puku_row_set
    set_cell.argtypes = (ctypes.c_void_p, ctypes.c_size_t, Value)
    for k in range(ROWS):
        set_cell(row, 0, Value(3, 0, k))
        for index, cycle in enumerate(cycles, 1):
            set_cell(row, index, cycle[k % len(cycle)])
        puku.checked("session_apply", session, INSERT, row, ctypes.c_uint64(k))
    puku("row_free", row)
    puku.checked("session_close", session)


def expected_table() -> Any:
    fields = [pa.field("k", pa.int32(), nullable=False)]
    arrays = [pa.array(range(ROWS), pa.int32())]
    for name, _, arrow_type, cells in COLUMNS:
        fields.append(pa.field(name, arrow_type))
        arrays.append(pa.array(([*cells, None] * ROWS)[:ROWS], arrow_type))
    return pa.table(arrays, schema=pa.schema(fields))


def read(puku: Library, scanner: ctypes.c_void_p) -> Any:
    stream = (ctypes.c_void_p * 5)()
    puku.checked("scanner_stream", scanner, stream)
    with pa.RecordBatchReader._import_from_c(ctypes.addressof(stream)) as reader:
        table = reader.read_all()
    for column in table.columns:
        is_bytes = column.type in (pa.string(), pa.binary())
        alignment = 4 if is_bytes else max(column.type.bit_width // 8, 1)
        assert all(chunk.buffers()[1].address % alignment == 0 for chunk in column.chunks)
    return table


def main() -> None:
    puku = Library(sys.argv[1])
    client = puku.open("connect", sys.argv[2].encode(), None)
    table = create_table(puku, client)
    write_rows(puku, table)
    scanner = puku("scanner_new", table)
    whole = read(puku, scanner)
    puku("scanner_set_limit", scanner, ctypes.c_uint64(ROWS * 3 // 4 + 1))
    part = read(puku, scanner)
    puku("scanner_free", scanner)
    puku("table_close", table)
    puku("client_close", client)  # The batches must outlive all of that.

    expected = expected_table()
    whole.validate(full=True)
    part.validate(full=True)
    assert whole.column(0).num_chunks > 2
    assert whole.schema == expected.schema, whole.schema
    assert whole.sort_by("k").equals(expected)
    assert len(part) == len(set(part["k"].to_pylist())) == ROWS * 3 // 4 + 1
    assert part.equals(expected.take(part["k"]))


if __name__ == "__main__":
    main()
