"""What can go wrong. Arguments of the wrong Python type raise TypeError, as anywhere."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence

_NAMED_COLUMN = re.compile(r'\bcolumn "(.*?)"(?:[ :,;]|$)', re.S)


class Error(Exception):
    """Any failure of Puku. Attributes that do not apply are None."""

    table: str | None = None
    column: str | None = None
    row: int | None = None
    """Counts from 0 in the data that was passed, whatever the frame's index says."""
    write: int | None = None
    """Which of a session's writes that was, from 0."""
    outcome_unknown: bool = False
    """A failed write or commit may have taken effect all the same."""
    failed_rows: int = 0
    """How many rows the servers refused, or never answered for."""
    failures: Sequence[Error] = ()
    """The errors of up to 1,000 of those rows, in order."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause
        if named := _NAMED_COLUMN.search(cause):
            self.column = named[1]

    def __str__(self) -> str:
        place = []
        if self.table is not None and f'table "{self.table}"' not in self.cause:
            place.append(f'table "{self.table}"')
        if self.write:
            place.append(f"write {self.write}")
        if self.row is not None:
            place.append(f"row {self.row}")
        text = f"{', '.join(place)}: {self.cause}" if place else self.cause
        return f"{text} ({self.failed_rows} rows failed)" if self.failed_rows > 1 else text


class InvalidError(Error, ValueError):
    """The request or a value is wrong, and would be wrong again."""


class NotFoundError(Error, LookupError):
    """There is no such table, column, row or consumer, or no range holds the row."""


class ExistsError(Error):
    """There is a table of that name or a row with that key, or a consumer has another reader."""


class UnsupportedError(Error):
    """These servers cannot do it."""


class ExpiredError(Error):
    """The servers no longer have that history or that scan."""


class TimedOutError(Error, TimeoutError):
    """Retries ran out of time. The message gives the last cause."""


class UnavailableError(Error, ConnectionError):
    """A server that the call cannot do without is down."""


class NotAuthorizedError(Error, PermissionError):
    """The credentials or the server's certificate were refused, or the user lacks a grant."""


class AbortedError(Error):
    """The transaction has written nothing, and never will; or, for a write, is no longer open."""


class ConflictError(AbortedError):
    """The transaction lost to another writer, or could not reach a tablet: run it again."""


class ClosedError(Error):
    """The object was closed or used up, or is of the process that this one was forked from."""


@contextlib.contextmanager
def about(table: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        if error.table is None:
            error.table = table
        raise
