"""Reading rows, and having the servers aggregate them."""

from __future__ import annotations

import ctypes
import importlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Union

import pyarrow as pa

from . import _arrow
from ._handles import Handle, Resource
from ._native import PUKU, lib, listed, names, text, whole
from ._values import Moment, to_instant, value_array
from ._waiting import interruptibly
from .errors import InvalidError, about
from .schema import Column, arrow_schema, find_column, value_for

Condition = tuple[str, str, Any]
Where = Union[Condition, Sequence[Condition], Mapping[str, Any]]
"""Conditions that must all hold, such as ("total", ">", 15); or the values that columns equal."""

_COMPARISONS = {"<": "LT", "<=": "LE", "=": "EQ", "==": "EQ", ">=": "GE", ">": "GT"}
_FUNCTIONS = ("count", "sum", "min", "max")


def _conditions(where: Any) -> list[Condition]:
    if isinstance(where, Mapping):
        return [(name, "is" if value is None else "=", value) for name, value in where.items()]
    conditions = listed(where)
    if len(conditions) == 3 and isinstance(conditions[0], str):
        conditions = [conditions]
    for each in conditions:
        if not isinstance(each, (tuple, list)) or len(each) != 3 or not isinstance(each[1], str):
            raise TypeError(f'expected a condition such as ("total", ">", 15), not {each!r}')
    return conditions


def _add_condition(scanner: Handle, column: Column, operator: str, operand: Any) -> None:
    name = text(column.name)
    if operator in _COMPARISONS:
        lib.scanner_where(scanner, name, PUKU[_COMPARISONS[operator]], value_for(column, operand))
    elif operator == "in":
        members = [value_for(column, each) for each in listed(operand)]
        lib.scanner_where_in(scanner, name, *value_array(members))
    elif operator == "is" and operand is None:
        lib.scanner_where_null(scanner, name)
    elif operator == "is not" and operand is None:
        lib.scanner_where_not_null(scanner, name)
    else:
        raise InvalidError(
            f'column "{column.name}" cannot be tested with {operator!r} {operand!r:.100}; '
            "there are =, <, <=, >, >=, in, is None and is not None"
        )


def _aggregation(aggregates: Mapping[str, Any], group_by: str | Sequence[str]) -> Handle:
    aggregation = Handle(lib.aggregation_free, lib.aggregation_new())
    lib.aggregation_group_by(aggregation, *names(group_by))
    for name, aggregate in aggregates.items():
        function, *columns = listed(aggregate)
        if function not in _FUNCTIONS:
            raise InvalidError(f"{function!r} is not one of {', '.join(_FUNCTIONS)}")
        lib.aggregation_add(aggregation, text(name), PUKU[function.upper()], *names(columns))
    return aggregation


class Scan(Resource):
    """Describes some rows of a table, and reads them anew each time that it is asked.

    DuckDB, Polars and pyarrow take it as it is. Iterating over it gives a dict for each row.
    """

    def __init__(
        self,
        table: Resource,
        name: str,
        described: Sequence[Column],
        *,
        columns: str | Sequence[str] | None,
        where: Where | None,
        limit: int | None,
        as_of: Moment | None,
        ordered: bool,
    ) -> None:
        scanner = Handle(lib.scanner_free, lib.scanner_new(table._get()))
        chosen = described
        if columns is not None:
            chosen = [find_column(described, each) for each in listed(columns)]
            lib.scanner_select(scanner, *names([each.name for each in chosen]))
        for column, operator, operand in _conditions(() if where is None else where):
            _add_condition(scanner, find_column(described, column), operator.lower(), operand)
        if limit is not None:
            lib.scanner_set_limit(scanner, whole("a limit", limit, 63))
        if as_of is None:
            lib.scanner_read_snapshot_or_latest(scanner)
        else:
            lib.scanner_read_at(scanner, to_instant(as_of))
        if ordered:
            lib.scanner_set_order(scanner, PUKU["ORDERED"])
        super().__init__(scanner, table)
        self._name = name
        self.schema: pa.Schema = arrow_schema(chosen)

    def __repr__(self) -> str:
        return f"<puku.Scan of {self._name!r}: {', '.join(self.schema.names)}>"

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        # No Python runs in this stream, so the consumer's threads never need the GIL.
        with about(self._name):
            reader = _arrow.Stream(lib.scanner_stream, self._get()).take()
        return reader.__arrow_c_stream__(requested_schema)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Reads only a few batches ahead, so the table may be larger than memory."""
        with about(self._name):
            stream = _arrow.Stream(lib.scanner_stream, self._get())
            while (batch := stream.read()) is not None:
                yield batch
                self._get()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for batch in self.batches():
            yield from batch.to_pylist()

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_batches(list(self.batches()), self.schema)

    def to_pandas(self, **options: Any) -> Any:
        """Takes the options of pyarrow.Table.to_pandas.

        By default, nullable integers and booleans get pandas' nullable types, which lose nothing.
        """
        pandas = importlib.import_module("pandas")
        table = self.to_arrow()
        if "types_mapper" in options:
            return table.to_pandas(**options)
        exact = {pa.bool_(): pandas.BooleanDtype()}
        for bits in (8, 16, 32, 64):
            exact[pa.type_for_alias(f"int{bits}")] = getattr(pandas, f"Int{bits}Dtype")()
        plain = {f.name: str(f.type) for f in self.schema if f.type in exact and not f.nullable}
        return table.to_pandas(types_mapper=exact.get, **options).astype(plain)

    def to_polars(self) -> Any:
        return importlib.import_module("polars").from_arrow(self.to_arrow())

    def count(self) -> int:
        """Counts the rows without fetching them."""
        count = ctypes.c_uint64()
        with about(self._name):
            scanner = self._get()
            interruptibly(lambda: lib.scanner_count(scanner, ctypes.byref(count)))
        return count.value

    def aggregate(
        self, aggregates: Mapping[str, str | Sequence[str]], *, group_by: str | Sequence[str] = ()
    ) -> pa.Table:
        """Has the servers compute, say, {"orders": "count", "revenue": ("sum", "total")}.

        The functions are count, min, max and sum, which with two or three columns adds their
        products. There is a row for each group, in order.
        """
        with about(self._name):
            aggregation = _aggregation(aggregates, group_by)
            stream = _arrow.Stream(lib.scanner_aggregate, self._get(), aggregation)
            return pa.Table.from_batches(list(iter(stream.read, None)), stream.schema)
