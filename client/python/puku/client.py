"""A connection to a cluster, and its catalog of tables."""

from __future__ import annotations

import dataclasses
import os
import random
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from . import _frames
from ._handles import Handle, Resource
from ._native import decode, lib, listed, milliseconds, names, text, whole
from ._waiting import interruptibly
from .changes import Consumer, list_consumers
from .errors import ConflictError, InvalidError, about
from .schema import Column, Hash, Range, bound_for, declare_column, find_column, setting_text
from .table import Table
from .transaction import Transaction

T = TypeVar("T")

_DEFAULT_MASTERS = "127.0.0.1:7051"
_DEFAULT_BUCKETS = 6
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.005, 1.0
_JITTER = random.SystemRandom()  # Rivals may have given the shared generator the same seed.


def connect(
    masters: str | Sequence[str] | None = None,
    *,
    timeout: float = 30,
    ca: str | os.PathLike[str] | None = None,
    token: str | None = None,
    token_file: str | os.PathLike[str] | None = None,
) -> Client:
    """Returns once the leading master has answered.

    masters are "host:port,host:port"; by default PUKU_MASTERS, or else 127.0.0.1:7051. Each call
    retries through failures and changes of leader for `timeout` seconds.

    A secure cluster needs the file of its CA, and a JWT or a file with one, which may be renewed
    while the client runs. The defaults are PUKU_CA, and PUKU_TOKEN or PUKU_TOKEN_FILE.
    """
    if masters is None:
        masters = os.environ.get("PUKU_MASTERS") or _DEFAULT_MASTERS
    options = Handle(lib.options_free, lib.options_new())
    lib.options_set_timeout_ms(options, max(milliseconds("a timeout", timeout), 1))
    if ca is not None:
        lib.options_set_ca(options, _path(ca))
    if token is not None:
        lib.options_set_token(options, _secret(token))
    if token_file is not None:
        lib.options_set_token_file(options, _path(token_file))
    return Client(",".join(listed(masters)), options)


def _path(path: str | os.PathLike[str]) -> bytes:
    """The same file after a chdir. Links stay, since a renewal may point one elsewhere."""
    return text(str(Path(path).absolute()) if path else "")


def _secret(token: str) -> bytes:
    """As text(), whose errors would quote it."""
    if not isinstance(token, str):
        raise TypeError(f"a token is a str, not a {type(token).__name__}")
    if not token.isascii() or "\0" in token:
        raise InvalidError("the token is not a JWT")
    return token.encode()


def _is_dict_of_types(schema: object) -> bool:
    """Also of wrong ones: as a sample row, {"id": "int64"} would make a column of text."""
    if not isinstance(schema, Mapping) or hasattr(schema, "__arrow_c_schema__"):
        return False
    if all(isinstance(value, str) for value in schema.values()):
        return True
    return any(isinstance(value, (pa.DataType, type)) for value in schema.values())


def _columns_of(schema: Any, overrides: Sequence[Column]) -> list[Column]:
    if isinstance(schema, (list, tuple)) and all(isinstance(each, Column) for each in schema):
        columns = list(schema)
    elif _is_dict_of_types(schema):
        columns = [Column(name, kind) for name, kind in schema.items()]
    else:
        columns = [Column(f.name, f.type, f.nullable) for f in _frames.schema_of(schema)]
    by_name = {column.name: column for column in overrides}
    return [by_name.pop(column.name, column) for column in columns] + list(by_name.values())


def _declare_range(spec: Handle, columns: Sequence[Column], partition: Range) -> None:
    lib.spec_set_range_columns(spec, *names(partition.columns))
    bounded = [find_column(columns, name) for name in listed(partition.columns)]
    if partition.ranges is not None:
        lib.spec_allow_no_ranges(spec)
    for lower, upper in partition.ranges or ():
        lib.spec_add_range(spec, *bound_for(bounded, lower), *bound_for(bounded, upper), 0)
    for split in partition.splits:
        lib.spec_add_split(spec, *bound_for(bounded, split))


def _declare_partitions(spec: Handle, columns: Sequence[Column], partitions: Any) -> None:
    partitions = [partitions] if isinstance(partitions, (Hash, Range)) else listed(partitions)
    if sum(isinstance(each, Range) for each in partitions) > 1:
        raise InvalidError("a table takes only one Range, which may have several columns")
    for each in partitions:
        if isinstance(each, Hash):
            buckets, seed = whole("buckets", each.buckets), whole("a seed", each.seed, 32)
            lib.spec_add_hash(spec, *names(each.columns), buckets, seed)
        elif isinstance(each, Range):
            _declare_range(spec, columns, each)
        else:
            raise TypeError(f"expected a puku.Hash or a puku.Range, not {each!r}")


class Client(Resource):
    """One is enough for all the threads of a process. It does not survive a fork."""

    def __init__(self, masters: str, options: Handle) -> None:
        handle = Handle(lib.client_close, slow=True).fill(lib.connect, text(masters), options)
        super().__init__(handle, None)
        self.masters = masters

    def __repr__(self) -> str:
        return f"<puku.Client of {self.masters}>"

    def list_tables(self) -> list[str]:
        tables = Handle(lib.names_free).fill(lib.client_list_tables, self._get())
        return [decode(lib.names_get(tables, i)) for i in range(lib.names_count(tables))]

    def open_table(self, name: str) -> Table:
        with about(name):
            return Table(self, name)

    def create_table(
        self,
        name: str,
        schema: Any,
        *,
        key: str | Sequence[str],
        columns: Sequence[Column] = (),
        partition_by: Hash | Range | Sequence[Hash | Range] | None = None,
        settings: Mapping[str, object] | None = None,
        replicas: int | None = None,
        comment: str | None = None,
        exist_ok: bool = False,
    ) -> Table:
        """Creates an empty table, and opens it.

        The schema is a pyarrow.Schema, a dict of names and Arrow types, a list of Columns, or data
        to take them from; `columns` replace those of their names, or are added. The key's columns
        are moved to the front. By default, six buckets are hashed by all of them.
        """
        with about(name):
            client = self._get()
            spec = Handle(lib.spec_free, lib.spec_new(text(name)))
            described, key = _columns_of(schema, columns), listed(key)
            for each in key:
                column = dataclasses.replace(find_column(described, each), nullable=False)
                declare_column(lib.spec_add_key, spec, column)
            for column in described:
                if column.name not in key:
                    declare_column(lib.spec_add_column, spec, column)
            partitions = Hash(key, _DEFAULT_BUCKETS) if partition_by is None else partition_by
            _declare_partitions(spec, described, partitions)
            for setting, value in (settings or {}).items():
                if value is not None:
                    lib.spec_set_setting(spec, text(setting), setting_text(value))
            if replicas is not None:
                lib.spec_set_replicas(spec, whole("replicas", replicas))
            if comment:
                lib.spec_set_comment(spec, text(comment))
            if exist_ok:
                interruptibly(lambda: lib.client_create_table_if_missing(client, spec, None))
            else:
                interruptibly(lambda: lib.client_create_table(client, spec))
        return self.open_table(name)

    def drop_table(self, name: str, *, missing_ok: bool = False) -> None:
        with about(name):
            client = self._get()
            if missing_ok:
                interruptibly(lambda: lib.client_drop_table_if_exists(client, text(name), None))
            else:
                interruptibly(lambda: lib.client_drop_table(client, text(name)))

    def transaction(
        self, *, blind: bool = False, label: str | None = None, timeout: float | None = None
    ) -> Transaction:
        """Begins a transaction, which the end of a `with` commits, and an exception aborts.

        A blind one never conflicts, and takes only upserts and the writes that ignore. If the label
        is taken, this is that transaction, in whatever state. It is aborted `timeout` seconds after
        its last process has died or lost the masters; by default 30.
        """
        return Transaction.begin(self, blind=blind, label=label, timeout=timeout)

    def join_transaction(self, id_or_label: int | str) -> Transaction:
        """One that another process began. The end of a `with` flushes, and does not commit."""
        return Transaction.join(self, id_or_label)

    def run_transaction(
        self, work: Callable[[Transaction], T], *, attempts: int = 20, timeout: float | None = None
    ) -> T:
        """Calls work in a transaction, commits that, and gives what work returned.

        After a ConflictError it pauses and starts again, so work must read all that it depends on,
        and do nothing else that may not be repeated. No other error is retried.
        """
        if whole("attempts", attempts) < 1:
            raise InvalidError("attempts must be at least 1")
        pause_s = _FIRST_PAUSE_S
        while True:
            try:
                with self.transaction(timeout=timeout) as transaction:
                    return work(transaction)
            except ConflictError:
                attempts -= 1
                if not attempts:
                    raise
            time.sleep(_JITTER.uniform(0, pause_s))
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    def consumers(self) -> list[Consumer]:
        """The named consumers of all tables."""
        return list_consumers(self._get(), None)
