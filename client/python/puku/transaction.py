"""Writes to any tables that appear together, or not at all."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Optional, Union

from ._frames import Data
from ._handles import Handle, Resource
from ._lookup import key_parts
from ._native import PUKU, lib, milliseconds, text, whole
from ._waiting import interruptibly
from .errors import Error, InvalidError, about
from .scan import Scan, Where
from .schema import bound_for
from .session import Session

if TYPE_CHECKING:
    from .table import Table

State = Literal["open", "committing", "committed", "aborted"]
Ranges = Optional[Union[Sequence[tuple[Any, Any]], Literal["written"]]]
"""None for a whole table; pairs of bounds as in a Range; or each range that gets a row."""

_STATES: tuple[State, ...] = ("open", "committing", "committed", "aborted")


class Transaction(Resource):
    """Its reads see the snapshot at its start, and never its own writes.

    It is kept alive in the background. Closing it without a commit aborts it, unless it has a label
    or was joined: then it is left to its other processes, and to its timeout.
    """

    def __init__(self, handle: Handle, client: Resource, *, is_joined: bool) -> None:
        super().__init__(handle, client)
        self.id: int = lib.transaction_id(handle)
        self.blind: bool = lib.transaction_mode(handle) == PUKU["BLIND"]
        self.start: int = lib.transaction_start(handle)
        self.instant: int | None = lib.transaction_instant(handle) or None
        """That of its changes, once it is known to have committed. Later snapshots have them."""
        self._is_joined = is_joined
        self._has_ended = False
        # One that was collected would take its failures with it.
        self._sessions: list[Session] = []

    @classmethod
    def begin(
        cls,
        client: Resource,
        *,
        blind: bool,
        label: str | None = None,
        timeout: float | None = None,
    ) -> Transaction:
        mode = PUKU["BLIND" if blind else "SNAPSHOT"]
        name = None if label is None else text(label)
        timeout_ms = 0 if timeout is None else max(milliseconds("a timeout", timeout), 1)
        handle = Handle(lib.transaction_close, slow=True)
        handle.fill(lib.transaction_begin, client._get(), mode, name, timeout_ms)
        return cls(handle, client, is_joined=False)

    @classmethod
    def join(cls, client: Resource, id_or_label: int | str) -> Transaction:
        handle = Handle(lib.transaction_close, slow=True)
        if isinstance(id_or_label, str):
            handle.fill(lib.transaction_join_label, client._get(), text(id_or_label))
        else:
            handle.fill(lib.transaction_join, client._get(), whole("an id", id_or_label, 63))
        return cls(handle, client, is_joined=True)

    def __repr__(self) -> str:
        return f"<puku.Transaction {self.id}>"

    def state(self) -> State:
        """Asks the master, unless the outcome is known."""
        handle, state = self._get(), ctypes.c_int()
        interruptibly(lambda: lib.transaction_state(handle, ctypes.byref(state)))
        self.instant = lib.transaction_instant(handle) or None
        return next(each for each in _STATES if PUKU[f"STATE_{each.upper()}"] == state.value)

    # Reading

    def scan(
        self,
        table: Table,
        columns: str | Sequence[str] | None = None,
        *,
        where: Where | None = None,
        limit: int | None = None,
        ordered: bool = False,
    ) -> Scan:
        """As Table.scan, of the snapshot at the start."""
        self._get()
        _name_of(table)
        return table.scan(columns, where=where, limit=limit, as_of=self.start, ordered=ordered)

    def get(
        self, table: Table, key: Any, columns: str | Sequence[str] | None = None
    ) -> dict[str, Any] | None:
        """As Table.get, of the snapshot at the start."""
        with about(_name_of(table)):
            parts = key_parts(key, table.columns[: len(table.key)])
        where = [(name, "=", part) for name, part in zip(table.key, parts)]
        with self.scan(table, columns, where=where) as scan:
            rows = list(scan)
        return rows[0] if rows else None

    # Writing

    def upsert(self, table: Table, data: Data) -> int:
        """As Table.upsert, but waits only until the rows are part of the transaction."""
        with self._session_of_call(table) as session:
            return session.upsert(data)

    def insert(self, table: Table, data: Data, *, ignore_existing: bool = False) -> int:
        with self._session_of_call(table) as session:
            return session.insert(data, ignore_existing=ignore_existing)

    def update(self, table: Table, data: Data, *, ignore_missing: bool = False) -> int:
        with self._session_of_call(table) as session:
            return session.update(data, ignore_missing=ignore_missing)

    def delete(self, table: Table, data: Data, *, ignore_missing: bool = False) -> int:
        with self._session_of_call(table) as session:
            return session.delete(data, ignore_missing=ignore_missing)

    def session(self, table: Table) -> Session:
        """For many small writes. The commit flushes it, and aborts if a row fails then."""
        with about(_name_of(table)):
            session = Session(table._get(), table.name, self, self._get())
        self._sessions.append(session)
        return session

    def _session_of_call(self, table: Table) -> Session:
        with about(_name_of(table)):
            return Session(table._get(), table.name, None, self._get())

    def overwrite(self, table: Table, data: Data = (), *, ranges: Ranges = None) -> int:
        """Makes the commit replace the table's rows with data, and all that is written there later.

        With `ranges`, only those are replaced, and data must lie within them. Call it
        before any other write to the table. If it fails, the transaction is aborted.
        """
        try:
            spans = self._declare_overwrite(table, ranges)
            with self._session_of_call(table) as session:
                for span in spans:
                    lib.session_confine(session._get(), *span, 0)
                return session.insert(data) if table._numbers_rows else session.upsert(data)
        except BaseException as error:
            self._give_up(wait=isinstance(error, Exception))  # Or a commit would empty the table.
            raise

    def _declare_overwrite(self, table: Table, ranges: Ranges) -> list[tuple[Any, ...]]:
        spans = []
        with about(_name_of(table)):
            handles = self._get(), table._get()
            if ranges is None:
                interruptibly(lambda: lib.transaction_overwrite(*handles))
            elif ranges == "written":
                interruptibly(lambda: lib.transaction_overwrite_written(*handles))
            elif isinstance(ranges, str):
                raise InvalidError(f'ranges is "written" or a list of bounds, not {ranges!r}')
            else:
                spans = [_span(table, pair) for pair in ranges]
                if not spans:
                    raise InvalidError("ranges is empty; None overwrites the whole table")
                interruptibly(
                    lambda: [lib.transaction_overwrite_range(*handles, *span, 0) for span in spans]
                )
        return spans

    # Ending

    def commit(self) -> int:
        """Flushes its sessions, commits, waits, and gives the instant of all its changes.

        After any error nothing was written, unless it has `outcome_unknown`: then call again.
        """
        handle = self._get()
        self._has_ended = True
        try:
            interruptibly(lambda: lib.transaction_commit(handle))
        finally:
            self._abandon_sessions()
        instant: int = lib.transaction_instant(handle)
        self.instant = instant
        return instant

    def abort(self) -> None:
        """May be repeated. Raises InvalidError if the transaction has committed."""
        handle = self._get()
        self._has_ended = True
        try:
            interruptibly(lambda: lib.transaction_abort(handle))
        finally:
            self._abandon_sessions()

    def _abandon_sessions(self) -> None:
        while self._sessions:
            self._sessions.pop()._abandon()

    def _complete(self) -> None:
        if not self._is_joined:
            self.commit()
            return
        try:
            for session in self._sessions:
                session.close()
        except Error:
            self._give_up()  # Or the process that commits would not know what is missing.
            raise

    def _give_up(self, *, wait: bool = True) -> None:
        if not wait:
            self._abandon()
            return
        with contextlib.suppress(Error):  # The exception that led here says more.
            handle = self._get()
            interruptibly(lambda: lib.transaction_abort(handle))
        self._abandon_sessions()

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        if kind and issubclass(kind, KeyboardInterrupt):
            self._abandon()
            return
        try:
            if self._has_ended:
                pass
            elif kind:
                self._give_up()
            else:
                self._complete()
        finally:
            self.close()


def _name_of(table: Table) -> str:
    if not isinstance(table, Resource):
        raise TypeError(f"expected a table, as client.open_table gives, not {table!r:.60}")
    return table.name


def _span(table: Table, pair: object) -> tuple[Any, ...]:
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise TypeError(f'expected "written", or pairs of a lower and an upper bound, not {pair!r}')
    return (*bound_for(table._range_columns, pair[0]), *bound_for(table._range_columns, pair[1]))
