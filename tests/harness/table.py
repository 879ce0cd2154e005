"""A key-value table spoken to on the bare wire, so that a test knows what was acknowledged.

Its columns are `key` INT64 and `value` BINARY. Tablet i holds the keys from i << 32 up.
"""

import random
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Self, TypeVar

from harness.cluster import Cluster
from harness.protobuf import Message
from harness.rpc import TSERVER_SERVICE, Connection, Reply, RpcCode, RpcError, ServiceError, Status
from harness.waiting import wait_for

T = TypeVar("T")

INT64, BINARY = 7, 12
SPLIT_ROW, UPSERT = 4, 5
KEY = Message({2: "key", 3: INT64, 4: True})
VALUE = Message({2: "value", 3: BINARY})
SCHEMA = Message({1: [KEY, VALUE]})
ROW = struct.Struct("<qQQ")  # The key, then the value's offset and size.
TABLET_SHIFT = 32

# What a server says when a request should be tried again, there or elsewhere.
PASSING_CODES = (RpcCode.TOO_BUSY, RpcCode.UNAVAILABLE)
PASSING_STATUSES = (
    Status.NOT_FOUND,
    Status.ILLEGAL_STATE,
    Status.ABORTED,
    Status.SERVICE_UNAVAILABLE,
)


def random_rows(keys: Sequence[int], size: int, seed: int = 0) -> dict[int, bytes]:
    """Values that do not compress, so the log and the files are as large as they look."""
    generator = random.Random(f"{seed} {keys[0]}")
    return {key: generator.randbytes(size) for key in keys}


def upserts(rows: Mapping[int, bytes]) -> Message:
    records, offset = bytearray(), 0
    for key, value in rows.items():
        records += bytes([UPSERT, 0b11]) + ROW.pack(key, offset, len(value))
        offset += len(value)
    return Message({2: bytes(records), 3: b"".join(rows.values())})


def write_request(tablet: bytes, operations: Message, schema: Message = SCHEMA) -> Message:
    return Message({1: tablet, 2: schema, 3: operations})


def scan_request(tablet: bytes) -> Message:
    return Message({2: Message({1: tablet, 4: [KEY, VALUE]})})


def rows_of(reply: Reply) -> list[tuple[int, bytes]]:
    block = reply.body.message(4)
    if not block.number(1):
        return []
    values = reply.sidecars[block.number(3)] if 3 in block else b""
    cells = ROW.iter_unpack(reply.sidecars[block.number(2)])
    return [(key, values[offset : offset + size]) for key, offset, size in cells]


class Table:
    """Its calls follow leaders and retry until they succeed. Threads: any."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self.cluster = cluster
        self.name = name
        self.tablet_ids = [tablet.id for tablet in cluster.tablets(name)]
        self.busy_replies = 0

    @classmethod
    def create(cls, cluster: Cluster, name: str, tablets: int = 1, replicas: int = 3) -> Self:
        splits = (struct.pack("<BBq", SPLIT_ROW, 1, i << TABLET_SHIFT) for i in range(1, tablets))
        request = Message({1: name, 2: SCHEMA, 4: replicas, 6: Message({2: b"".join(splits)})})
        cluster.ask_master("CreateTable", request)
        return cls(cluster, name)

    def write(self, rows: Mapping[int, bytes]) -> None:
        """Upserts rows of one tablet in one request, and returns once that is acknowledged."""
        (index,) = {key >> TABLET_SHIFT for key in rows}
        self._on_leader(index, lambda connection: self.write_on(connection, rows))

    def write_on(self, connection: Connection, rows: Mapping[int, bytes]) -> None:
        """One attempt, on the server that the caller chose."""
        request = write_request(self.tablet_ids[min(rows) >> TABLET_SHIFT], upserts(rows))
        reply = connection.checked_call(TSERVER_SERVICE, "Write", request)
        assert not reply.body.messages(2), f"rows failed: {reply.body}"

    def scan(self) -> dict[int, bytes]:
        rows = [row for index in range(len(self.tablet_ids)) for row in self._scan_tablet(index)]
        assert len(dict(rows)) == len(rows), "a key came twice"
        return dict(rows)

    def assert_holds(self, expected: Mapping[int, bytes]) -> None:
        """Fails with a few keys, where a plain comparison would print megabytes."""
        found = self.scan()
        wrong = sorted(key for key in {*expected, *found} if expected.get(key) != found.get(key))
        assert not wrong, f"{len(wrong)} of {len(expected)} rows differ, first {wrong[:5]}"

    def _scan_tablet(self, index: int) -> list[tuple[int, bytes]]:
        def scan_on(connection: Connection) -> list[tuple[int, bytes]]:
            rows, request, calls = [], scan_request(self.tablet_ids[index]), 0
            while True:
                reply = connection.checked_call(TSERVER_SERVICE, "Scan", request)
                rows += rows_of(reply)
                if not reply.body.number(3):
                    return rows
                calls += 1
                request = Message({1: reply.body.blob(2), 3: calls})

        return self._on_leader(index, scan_on)

    def _on_leader(self, index: int, call: Callable[[Connection], T]) -> T:
        refusals: list[Exception] = []

        def attempt() -> tuple[T] | None:
            leader = self.cluster.tablets(self.name)[index].leader
            assert leader
            try:
                with self.cluster.connect(leader.address) as connection:
                    return (call(connection),)
            except (ConnectionError, RpcError, ServiceError) as error:
                if not is_passing(error):
                    raise
                self.busy_replies += isinstance(error, RpcError) and error.code == RpcCode.TOO_BUSY
                refusals.append(error)
                return None

        try:
            return wait_for(f"tablet {index} of {self.name} to answer", attempt)[0]
        except TimeoutError as timeout:
            raise timeout from (refusals[-1] if refusals else None)


def is_passing(error: Exception) -> bool:
    if isinstance(error, RpcError):
        return error.code in PASSING_CODES
    if isinstance(error, ServiceError):
        return error.status in PASSING_STATUSES
    return isinstance(error, ConnectionError)
