"""Finding rows by their keys."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from . import _arrow, _frames
from ._handles import Handle
from ._native import lib, listed, names
from ._values import to_value, value_array
from ._waiting import interruptibly
from .errors import Error, InvalidError
from .schema import Column


def _each_key(keys: Any, key_names: Sequence[str]) -> Iterator[Any]:
    if not hasattr(keys, "columns") and not isinstance(keys, Mapping):
        yield from listed(keys)
        return
    for _, batch in _frames.batches(keys):
        yield from batch.select(
            [name for name in key_names if name in batch.schema.names]
        ).to_pylist()


def key_parts(key: Any, columns: Sequence[Column]) -> Sequence[Any]:
    """A value for each of the key's columns, from a value, a tuple or a dict."""
    if isinstance(key, Mapping):
        for column in columns:
            if column.name not in key:
                raise InvalidError(f'the key has no value for column "{column.name}"')
        key = [key[column.name] for column in columns]
    parts = key if isinstance(key, (tuple, list)) else (key,)
    if len(parts) != len(columns):
        raise InvalidError(f"the key has {len(parts)} values, and the table's {len(columns)}")
    return parts


def _key_values(key: Any, columns: Sequence[Column]) -> tuple[Any, int]:
    parts = key_parts(key, columns)
    return value_array([to_value(c.name, c.type, part) for c, part in zip(columns, parts)])


def look_up(
    table: Handle, key: Sequence[Column], keys: Any, columns: str | Sequence[str] | None
) -> pa.RecordBatch:
    lookup = Handle(lib.lookup_free, lib.lookup_new(table))
    if columns is not None:
        lib.lookup_select(lookup, *names(columns))
    for row, each in enumerate(_each_key(keys, [column.name for column in key])):
        try:
            lib.lookup_add(lookup, *_key_values(each, key))
        except Error as error:
            error.row = row
            raise
    schema, array = _arrow.Schema(), _arrow.Array()
    interruptibly(lambda: lib.lookup_fetch(lookup, schema, array))
    return array.take(schema.take())
