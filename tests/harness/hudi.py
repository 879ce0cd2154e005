"""Hudi tables as hudi-rs reads them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow
from hudi import HudiQueryType, HudiReadOptions, HudiTableBuilder

META_COLUMNS = 6  # Hudi's five, and _puku_commit_ms.


def read_records(
    location: str,
    *,
    at: str | None = None,  # An instant; the last by default.
    since: str | None = None,  # Makes the query incremental.
    read_optimized: bool = False,
    where: Sequence[tuple[str, str, str]] = (),
) -> pyarrow.Table:
    table = HudiTableBuilder.from_base_uri(location).build()
    options = HudiReadOptions().with_filters(list(where))
    if since:
        options = options.with_query_type(HudiQueryType.Incremental).with_start_timestamp(since)
    if at:
        options = options.with_end_timestamp(at) if since else options.with_as_of_timestamp(at)
    if read_optimized:
        options = options.with_hudi_option("hoodie.read.use.read_optimized.mode", "true")
    batches = [batch for batch in table.read(options) if batch.num_rows]
    if not batches:
        return table.get_schema_with_meta_fields().empty_table()
    return pyarrow.Table.from_batches(batches)


def own_columns(records: pyarrow.Table) -> pyarrow.Table:
    return records.select(range(META_COLUMNS, records.num_columns))


def read(location: str) -> pyarrow.Table:
    """The table's own columns at the last commit."""
    return own_columns(read_records(location))


@dataclass(frozen=True)
class Commit:
    instant: str
    action: str
    as_of: str | None  # None for the empty one that opens a table.


def commits(location: str) -> list[Commit]:
    """Those on the timeline of a table in a folder, oldest first."""
    found = []
    for path in sorted(Path(location, ".hoodie").glob("*commit")):
        extra = json.loads(path.read_text())["extraMetadata"]
        found.append(Commit(path.stem, path.suffix[1:], extra.get("puku.timestamp")))
    return found
