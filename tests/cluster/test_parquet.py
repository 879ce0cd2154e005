"""The lake's Parquet files as pyarrow and DuckDB read them. No server takes part."""

import operator
import subprocess
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from harness import PUKU_BUILD

Cells = list[int | bytes | None]  # A value of a fixed width is the integer that has its bits.

TYPES = {
    "int64": pa.int64(),
    "string": pa.string(),
    "double": pa.float64(),
    "bool": pa.bool_(),
    "int8": pa.int32(),
    "int16": pa.int32(),
    "int32": pa.int32(),
    "float": pa.float32(),
    "varchar": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "decimal2": pa.decimal128(2, 2),
    "decimal9": pa.decimal128(9, 0),
    "decimal12": pa.decimal128(12, 2),
    "decimal18": pa.decimal128(18, 9),
    "decimal19": pa.decimal128(19, 1),
    "decimal38": pa.decimal128(38, 10),
}
STRINGS = ["string", "varchar", "binary"]
COMPARISONS = {"=": operator.eq, "<>": operator.ne, ">=": operator.ge, "<=": operator.le}


def comparable(name: str, value: bytes | None) -> int | bytes | None:
    if value is None or name in STRINGS:
        return value
    return int.from_bytes(value, "little", signed=True)


def write_sample(path: Path, *arguments: object) -> tuple[dict[str, bytes], dict[str, Cells]]:
    """Gives the fields' ids, and their cells."""
    command = [PUKU_BUILD / "tests/bin/parquet_sample", path, *arguments]
    output = subprocess.check_output(list(map(str, command)), text=True)
    lines = [line.split(",") for line in output.splitlines()]
    return {name: id_.encode() for name, id_, *_ in lines}, {
        name: [comparable(name, None if cell == "-" else bytes.fromhex(cell)) for cell in cells]
        for name, _, *cells in lines
    }


def cells_of(table: Any, name: str) -> Cells:
    array = table[name].combine_chunks()
    array = array.cast(pa.int8()) if name == "bool" else array
    raw = (
        array.cast(pa.binary()) if name in STRINGS else array.view(pa.binary(array.type.byte_width))
    )
    return [comparable(name, value) for value in raw.to_pylist()]


@pytest.mark.parametrize("form", ["iceberg", "hudi"])
def test_every_type_is_read_as_it_was_written(tmp_path: Path, form: str) -> None:
    encodings: set[str] = set()
    for seed, (rows, group_rows, memory_kib) in enumerate(
        [(0, 0, 0), (1, 0, 0), (300, 40, 0), (2000, 0, 256), (2000, 0, 1024), (3000, 0, 0)]
    ):
        path = tmp_path / f"{seed}.parquet"
        ids, written = write_sample(path, seed, rows, group_rows, memory_kib, form)
        file = pq.ParquetFile(path, page_checksum_verification=True)
        assert {field.name: field.type for field in file.schema_arrow} == TYPES
        assert {f.name: f.metadata[b"PARQUET:field_id"] for f in file.schema_arrow} == ids
        assert file.metadata.metadata == {b"format": form.encode()}
        for table in file.read(), pa.table(duckdb.read_parquet(str(path))):
            for name, cells in written.items():
                assert cells_of(table, name) == cells, f"{name} of seed {seed}"
        for group in map(file.metadata.row_group, range(file.num_row_groups)):
            encodings.update(*(group.column(i).encodings for i in range(len(TYPES))))
    deltas = {"DELTA_BINARY_PACKED", "DELTA_BYTE_ARRAY"} if form == "hudi" else set()
    assert encodings == {"PLAIN", "RLE", "RLE_DICTIONARY", *deltas}


def test_no_filter_prunes_a_row_that_it_should_keep(tmp_path: Path) -> None:
    path = tmp_path / "sample.parquet"
    write_sample(path, 7, 240, 8, 0, "hudi")
    table = pq.read_table(path)
    dataset = ds.dataset(path)
    database = duckdb.connect(config={"threads": 1})
    database.read_parquet(str(path)).create_view("stored")
    database.execute("CREATE TABLE copied AS FROM stored")
    reals = [float("nan"), -0.0, 0.0, 5.0]
    probes: dict[str, list[Any]] = {"double": reals, "float": reals[:2]}
    for name in ["string", "binary", "decimal12"]:
        values = sorted(table[name].drop_null().to_pylist(), key=lambda value: len(str(value)))
        probes[name] = [values[0], values[-1]]
    assert len(probes["string"][1].encode()) > 64, "no bound was cut"
    groups = [table["double"][start : start + 8] for start in range(0, len(table), 8)]
    assert any({True, False} <= set(pc.is_nan(group).to_pylist()) for group in groups)

    for name, values in probes.items():
        for value in values:
            for sign, compare in COMPARISONS.items():
                where = compare(pc.field(name), pa.scalar(value, TYPES[name]))
                pruned = dataset.to_table(columns=[name], filter=where, use_threads=False)
                assert len(pruned) == len(table.filter(where)), f"{name} {sign} {value!r}"
                count = f'SELECT count(*) FROM {{}} WHERE "{name}" {sign} $1'
                query = f"SELECT ({count.format('stored')}), ({count.format('copied')})"
                ((got, wanted),) = database.execute(query, [value]).fetchall()
                assert got == wanted, f"{name} {sign} {value!r}"
