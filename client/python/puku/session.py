"""Writes that go out in the background."""

from __future__ import annotations

import contextlib
import copy
import itertools
import os
import threading
import warnings
import weakref
from collections.abc import Iterable

import pyarrow as pa

from . import _arrow, _frames
from ._frames import Data
from ._handles import Handle, Resource
from ._native import PUKU, lib, make_tag
from ._waiting import interruptibly
from .errors import Error, about


def _close(address: int) -> None:
    with contextlib.suppress(Error):  # A flush has reported it, or nobody is left to tell.
        lib.session_close(address)


def _flush_forgotten(handle: Handle, table: str, process: int) -> None:
    if process != os.getpid():
        return
    try:
        with about(table):
            interruptibly(lambda: lib.session_flush(handle))
    except Error as error:
        warnings.warn(f"a session was not closed: {error}", RuntimeWarning, stacklevel=1)


class Session(Resource):
    """Queues writes to one table, which are durable once flush or close has returned.

    The writes to one key take effect in order. Give each thread a session of its own, since a
    failure is reported by one flush only.
    """

    def __init__(
        self, table: Handle, name: str, parent: Resource | None, transaction: Handle | None = None
    ) -> None:
        self._table = table.address  # Good while the session's handle is held.
        self._name = name
        self._writes = itertools.count()
        self._failures_reported = 0
        # A call that was interrupted goes on for a while, and later ones must not overtake it.
        self._turn = threading.Lock()
        handle = Handle(_close, slow=True)
        if transaction is None:
            handle.fill(lib.session_open, table)
        else:
            handle.fill(lib.transaction_session, transaction, table)
        super().__init__(handle, parent)
        self._if_forgotten = weakref.finalize(self, _flush_forgotten, handle, name, os.getpid())

    def upsert(self, data: Data) -> int:
        """As Table.upsert, but only queues the rows."""
        return self._write(PUKU["UPSERT"], data)

    def insert(self, data: Data, *, ignore_existing: bool = False) -> int:
        return self._write(PUKU["INSERT_IGNORE" if ignore_existing else "INSERT"], data)

    def update(self, data: Data, *, ignore_missing: bool = False) -> int:
        return self._write(PUKU["UPDATE_IGNORE" if ignore_missing else "UPDATE"], data)

    def delete(self, data: Data, *, ignore_missing: bool = False) -> int:
        return self._write(PUKU["DELETE_IGNORE" if ignore_missing else "DELETE"], data)

    def _write(self, op: int, data: Data) -> int:
        with about(self._name):
            handle = self._get()
            write, rows = next(self._writes), 0
            batches: Iterable[tuple[int, pa.RecordBatch]] = _frames.batches(data)
            if _frames.is_in_memory(data):
                batches = list(batches)
                for row, batch in batches:
                    tag = make_tag(write, row)
                    lib.table_check_arrow(self._table, op, *_arrow.export(batch), tag)
            for row, batch in batches:
                self._queue(handle, op, batch, make_tag(write, row))
                rows += len(batch)
                self._get()  # If it was closed meanwhile, no flush will vouch for these rows.
            return rows

    def _queue(self, handle: Handle, op: int, batch: pa.RecordBatch, tag: int) -> None:
        exported = _arrow.export(batch)

        def work() -> None:
            with self._turn:
                lib.session_write_arrow(handle, op, *exported, tag)

        interruptibly(work)

    def flush(self) -> None:
        """Waits until all rows so far are durable, or raises the first failure since last time."""
        with about(self._name):
            handle = self._get()

            def work() -> None:
                # The failures stay in the session, where an interrupt cannot lose them.
                with self._turn, contextlib.suppress(Error):
                    lib.session_flush(handle)

            interruptibly(work)
            self._raise_failures(handle)

    def _raise_failures(self, handle: Handle) -> None:
        failures: list[Error] = []
        while True:
            try:
                lib.session_next_error(handle)
                break
            except Error as failure:
                failure.table = self._name
                failures.append(failure.with_traceback(None))
        if not failures:
            return
        failures.sort(key=lambda failure: (failure.write, failure.row))
        failed = lib.session_rows_failed(handle)
        error = copy.copy(failures[0])
        error.failures = failures
        error.failed_rows = max(failed - self._failures_reported, len(failures))
        error.outcome_unknown = any(failure.outcome_unknown for failure in failures)
        self._failures_reported = failed
        raise error

    def close(self) -> None:
        """Flushes, and closes the session even if that raises."""
        if self.closed:
            return
        try:
            self.flush()
        finally:
            self._abandon()

    def _abandon(self) -> None:
        self._if_forgotten.detach()
        super()._abandon()
