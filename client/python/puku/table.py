"""An open table, from which all reads and writes start."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal

import pyarrow as pa

from ._frames import Data
from ._handles import Handle, Resource
from ._lookup import look_up
from ._native import decode, lib, text
from ._values import Moment
from ._waiting import interruptibly
from .alter import Alter
from .changes import Changes, Consumer, list_consumers
from .errors import InvalidError, about
from .scan import Scan, Where
from .schema import Column, arrow_schema, describe_column
from .session import Session
from .transaction import Ranges, Transaction


class Table(Resource):
    """Threads may share it. Its columns are as of when it was opened, altered or refreshed."""

    name: str
    columns: tuple[Column, ...]
    schema: pa.Schema
    key: tuple[str, ...]
    settings: Mapping[str, str]
    replicas: int
    comment: str

    def __init__(self, client: Resource, name: str) -> None:
        handle = Handle(lib.table_close).fill(lib.table_open, client._get(), text(name))
        super().__init__(handle, client)
        self._client = client
        self._describe(handle)

    def _describe(self, handle: Handle) -> None:
        self.name = decode(lib.table_name(handle))
        count = lib.table_column_count(handle)
        self.columns = tuple(describe_column(lib.table_column(handle, i)) for i in range(count))
        self.schema = arrow_schema(self.columns)
        self.key = tuple(self.schema.names[: lib.table_key_count(handle)])
        settings = [
            (lib.table_setting_key(handle, i), lib.table_setting_value(handle, i))
            for i in range(lib.table_setting_count(handle))
        ]
        self.settings = MappingProxyType({decode(key): decode(value) for key, value in settings})
        self.replicas = lib.table_replicas(handle)
        self.comment = decode(lib.table_comment(handle))
        last_key = lib.table_column(handle, len(self.key) - 1)
        self._numbers_rows: bool = lib.column_is_auto_incrementing(last_key)
        self._range_columns = [
            self.columns[lib.table_range_column(handle, i)]
            for i in range(lib.table_range_column_count(handle))
        ]

    def __repr__(self) -> str:
        return f"<puku.Table {self.name!r}: {', '.join(self.schema.names)}>"

    def refresh(self) -> None:
        """Learns of the alters that others have made, a change of name included."""
        with about(self.name):
            table_id = lib.table_id(self._get())
            handle = Handle(lib.table_close).fill(lib.table_open_id, self._client._get(), table_id)
        self._describe(handle)
        self._handle = handle

    # Writing

    def upsert(self, data: Data) -> int:
        """Inserts or updates each row, waits until all are durable, and gives their number.

        Columns go by name. One that is left out keeps its value, or in a new row gets its default.
        If data in memory has a value that its column cannot hold, no row is written.
        """
        with self._session_of_call() as session:
            return session.upsert(data)

    def insert(self, data: Data, *, ignore_existing: bool = False) -> int:
        """As upsert. A key that exists raises ExistsError, after the other rows were written."""
        with self._session_of_call() as session:
            return session.insert(data, ignore_existing=ignore_existing)

    def update(self, data: Data, *, ignore_missing: bool = False) -> int:
        """As upsert. A missing key raises NotFoundError, after the other rows were written."""
        with self._session_of_call() as session:
            return session.update(data, ignore_missing=ignore_missing)

    def delete(self, data: Data, *, ignore_missing: bool = False) -> int:
        """As update. Only the key matters, and the column that merge.order-by names."""
        with self._session_of_call() as session:
            return session.delete(data, ignore_missing=ignore_missing)

    def overwrite(self, data: Data, *, ranges: Ranges = None, allow_empty: bool = False) -> int:
        """Replaces the table's rows with these, all at once or not at all, and gives their number.

        `ranges` are as in Transaction.overwrite. Data without rows is taken for a mistake, unless
        `allow_empty`.
        """
        self._get()
        with Transaction.begin(self._client, blind=not self._numbers_rows) as transaction:
            rows = transaction.overwrite(self, data, ranges=ranges)
            if not rows and not allow_empty and ranges != "written":
                raise InvalidError(
                    f'the data has no rows; to empty table "{self.name}", give allow_empty=True'
                )
        return rows

    def session(self) -> Session:
        """For many small writes, which then need not wait for each other."""
        with about(self.name):
            return Session(self._get(), self.name, self)

    def _session_of_call(self) -> Session:
        """Outlives a close by another thread, whose flush would take its failures."""
        with about(self.name):
            return Session(self._get(), self.name, None)

    # Reading

    def scan(
        self,
        columns: str | Sequence[str] | None = None,
        *,
        where: Where | None = None,
        limit: int | None = None,
        as_of: Moment | None = None,
        ordered: bool = False,
    ) -> Scan:
        """Describes a scan, which starts when it is read. An ordered one goes by primary key."""
        with about(self.name):
            return Scan(
                self,
                self.name,
                self.columns,
                columns=columns,
                where=where,
                limit=limit,
                as_of=as_of,
                ordered=ordered,
            )

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scan().__arrow_c_stream__(requested_schema)

    def lookup(self, keys: Any, columns: str | Sequence[str] | None = None) -> pa.Table:
        """Gives a row for each key, in their order, and a last column `is_found`.

        Keys are a frame or a dict with the key's columns, or a list of values, tuples or dicts.
        """
        with about(self.name):
            found = look_up(self._get(), self.columns[: len(self.key)], keys, columns)
        return pa.Table.from_batches([found])

    def get(self, key: Any, columns: str | Sequence[str] | None = None) -> dict[str, Any] | None:
        """The row with that key, if there is one."""
        row: dict[str, Any] = self.lookup([key], columns).to_pylist()[0]
        _, is_found = row.popitem()
        return row if is_found else None

    def now(self) -> int:
        """An instant after every write so far, for `as_of`, `start` or `until`."""
        instant = ctypes.c_uint64()
        with about(self.name):
            handle = self._get()
            interruptibly(lambda: lib.table_now(handle, ctypes.byref(instant)))
        return instant.value

    # Following

    def changes(
        self,
        start: Moment | str = "now",
        *,
        until: Moment | Literal["now"] | None = None,
        columns: str | Sequence[str] | None = None,
        consumer: str | None = None,
    ) -> Changes:
        """Follows the table from "now", a "snapshot" of its rows, a moment or a position.

        Without `until` it never ends. A consumer that exists goes on from its last commit instead.
        """
        with about(self.name):
            return Changes(
                self, self.name, start=start, until=until, columns=columns, consumer=consumer
            )

    def consumers(self) -> list[Consumer]:
        with about(self.name):
            return list_consumers(self._client._get(), self._get())

    def drop_consumer(self, name: str) -> None:
        """Forgets its position, and lets go of the history that was kept for it."""
        with about(self.name):
            handle = self._get()
            interruptibly(lambda: lib.table_drop_consumer(handle, text(name)))

    # Altering

    def alter(self, *, lenient: bool = False, id: str | None = None) -> Alter:
        """Starts a list of changes. Either option makes it safe to repeat.

        A lenient one passes over what is done already. Of those with one id, only the first counts.
        """
        with about(self.name):
            return Alter(self, lenient=lenient, alter_id=id)

    def truncate(self) -> None:
        """Deletes every row, without reading or rewriting any of them."""
        self.alter().truncate().apply()
