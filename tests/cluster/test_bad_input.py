"""A malformed frame, row or schema gets an error, changes nothing and harms no other connection."""

import contextlib
import random
import socket
import struct
from collections.abc import Iterator

import pytest

from harness import Cluster, Server
from harness.protobuf import Message, delimited, varint
from harness.rpc import (
    MASTER_SERVICE,
    PREAMBLE,
    TSERVER_SERVICE,
    Connection,
    RpcCode,
    RpcError,
    ServiceError,
    frame,
    sized,
)
from harness.table import (
    BINARY,
    INT64,
    KEY,
    ROW,
    SCHEMA,
    UPSERT,
    VALUE,
    Table,
    is_passing,
    upserts,
    write_request,
)

pytestmark = pytest.mark.threads

ROWS = {1: b"one", 2: b"two"}
INT32, DOUBLE, DECIMAL32 = 5, 11, 15


def tables_on(connection: Connection) -> list[str]:
    reply = connection.checked_call(MASTER_SERVICE, "ListTables", b"")
    return sorted(entry.text(2) for entry in reply.body.messages(2))


@pytest.fixture(scope="module")
def table(cluster: Cluster) -> Table:
    created = Table.create(cluster, "t")
    created.write(ROWS)
    return created


@pytest.fixture(autouse=True)
def bystanders(cluster: Cluster, table: Table) -> Iterator[None]:
    """Connections that were opened before the bad input still work after it."""
    with (
        Connection(cluster.leader("t").address) as tserver,
        Connection(cluster.leader_master().address) as master,
    ):
        tables = tables_on(master)
        yield
        table.assert_holds(ROWS)
        table.write_on(tserver, ROWS)
        assert tables_on(master) == tables


@pytest.fixture(params=["master", "tserver"])
def server(request: pytest.FixtureRequest, cluster: Cluster) -> Server:
    return cluster.leader_master() if request.param == "master" else cluster.leader("t")


@pytest.fixture
def leader(cluster: Cluster) -> Iterator[Connection]:
    with Connection(cluster.leader("t").address) as connection:
        yield connection


def assert_refused(connection: Connection, service: str, method: str, request: Message) -> None:
    """For good: a client told to try again would do so until its deadline."""
    with pytest.raises((RpcError, ServiceError)) as refusal:
        connection.checked_call(service, method, request)
    assert not is_passing(refusal.value)


PING = Message({1: TSERVER_SERVICE, 2: "Ping"})
CALL = Message({3: 1, 6: PING})

OPENINGS = {
    "http": b"GET / HTTP/1.1\r\n\r\n",
    "another version": b"hrpc\x08\x00\x00",
    "a call before negotiation": PREAMBLE + frame(CALL, b""),
    "an unparsable negotiation": PREAMBLE + frame(Message({3: -33}), b"\xff\xff"),
    "a huge negotiation": PREAMBLE + b"\x7f\xff\xff\xff" + bytes(64),
}

FRAMES = {
    "an empty frame": sized(b""),
    "a frame of 4 GiB": b"\xff\xff\xff\xff" + bytes(64),
    "a header longer than its frame": sized(varint(1000) + b"abc"),
    "an endless varint": sized(b"\xff" * 20),
    "an unparsable header": sized(delimited(b"\xff\xff\xff") + delimited(b"")),
    "a body longer than its frame": sized(delimited(CALL.encode()) + varint(1000)),
    "no method": frame(Message({3: 1}), b""),
    "a sidecar past the end": frame(Message({3: 1, 6: PING, 16: 1000}), b""),
    "sidecars out of order": frame(Message({3: 1, 6: PING, 16: [4, 2]}), bytes(8)),
}


@pytest.mark.parametrize("name", [*OPENINGS, *FRAMES])
def test_a_malformed_frame_gets_an_error_or_a_hang_up(server: Server, name: str) -> None:
    with Connection(server.address, negotiate=name in FRAMES) as connection:
        connection.socket.sendall((OPENINGS | FRAMES)[name])
        with pytest.raises((RpcError, ConnectionError)):
            connection.receive()


def test_half_a_frame_holds_up_nobody(server: Server) -> None:
    with Connection(server.address) as stalled, Connection(server.address) as other:
        stalled.socket.sendall(sized(bytes(1 << 20))[:1000])
        service = MASTER_SERVICE if server.role == "master" else TSERVER_SERVICE
        other.checked_call(service, "Ping", b"")
        stalled.socket.shutdown(socket.SHUT_WR)
        with pytest.raises((RpcError, ConnectionError)):
            stalled.receive()


@pytest.mark.parametrize(
    ("service", "method", "body", "code"),
    [
        ("no.such.Service", "Ping", b"", RpcCode.NO_SUCH_SERVICE),
        (TSERVER_SERVICE, "NoSuchMethod", b"", RpcCode.NO_SUCH_METHOD),
        (TSERVER_SERVICE, "Write", b"\xff\xff\xff", RpcCode.INVALID_REQUEST),
        (TSERVER_SERVICE, "Write", b"", RpcCode.INVALID_REQUEST),
    ],
)
def test_a_bad_call_leaves_its_connection_open(
    leader: Connection, service: str, method: str, body: bytes, code: RpcCode
) -> None:
    with pytest.raises(RpcError) as refusal:
        leader.call(service, method, body)
    assert refusal.value.code == code
    leader.checked_call(TSERVER_SERVICE, "Ping", b"")


def record(offset: int = 0, size: int = 3, kind: int = UPSERT) -> bytes:
    return bytes([kind, 0b11]) + ROW.pack(9, offset, size)


def schema(*columns: Message) -> Message:
    return Message({1: columns})


WRITES = {
    "a truncated row": (record()[:-1], SCHEMA),
    "a row of one byte": (bytes([UPSERT]), SCHEMA),
    "an unknown operation": (record(kind=99), SCHEMA),
    "a range bound for a row": (record(kind=6), SCHEMA),
    "a value past the end": (record(offset=1), SCHEMA),
    "an offset that wraps": (record(offset=2**64 - 1, size=2), SCHEMA),
    "a size that wraps": (record(offset=2, size=2**64 - 1), SCHEMA),
    "no columns": (b"", schema()),
    "no key": (b"", schema(VALUE)),
    "a required column left out": (b"", schema(KEY)),
    "a column twice": (b"", schema(KEY, VALUE, VALUE)),
    "an unknown column": (b"", schema(KEY, VALUE, Message({2: "other", 3: INT64}))),
    "another type": (b"", schema(KEY, Message({2: "value", 3: INT32}))),
    "an unknown type": (b"", schema(KEY, Message({2: "value", 3: 77}))),
}


@pytest.mark.parametrize("name", WRITES)
def test_a_malformed_write_fails_whole(leader: Connection, table: Table, name: str) -> None:
    bad_row, columns = WRITES[name]
    operations = Message({2: record() + bad_row, 3: b"new"})  # The good row must not land either.
    request = write_request(table.tablet_ids[0], operations, columns)
    assert_refused(leader, TSERVER_SERVICE, "Write", request)


SCANS: dict[str, dict[int, int | bytes | Message | list[Message]]] = {
    "an unknown column": {4: Message({2: "other", 3: INT64})},
    "a column twice": {4: [VALUE, VALUE]},
    "another type": {4: Message({2: "value", 3: INT32})},
    "a predicate on no column": {13: Message({1: "other", 4: Message()})},
    "a predicate of no kind": {13: Message({1: "key"})},
    "a short value": {13: Message({1: "key", 3: Message({1: b"abc"})})},
    "a long value in a list": {13: Message({1: "key", 5: Message({1: [bytes(8), bytes(9)]})})},
    "a range without bounds": {13: Message({1: "key", 2: Message()})},
    "key order without a snapshot": {11: 2},
    "padded and columnar at once": {14: 3},
}


@pytest.mark.parametrize("name", SCANS)
def test_a_malformed_scan_is_refused(leader: Connection, table: Table, name: str) -> None:
    request = Message({2: Message({1: table.tablet_ids[0], **SCANS[name]})})
    assert_refused(leader, TSERVER_SERVICE, "Scan", request)


def hashed(column: str, buckets: int) -> Message:
    return Message({1: Message({1: Message({2: column}), 2: buckets})})


TABLES: dict[str, dict[int, int | bytes | Message]] = {
    "no name": {1: b""},
    "a name that is not UTF-8": {1: b"\xff\xfe"},
    "a name with a NUL": {1: b"a\0b"},
    "a name of a megabyte": {1: b"x" * 2**20},
    "no columns": {2: schema()},
    "a column too many": {2: schema(KEY, *(Message({2: f"c{i}", 3: INT64}) for i in range(1000)))},
    "no key": {2: schema(VALUE)},
    "the key last": {2: schema(VALUE, KEY)},
    "a column twice": {2: schema(KEY, VALUE, VALUE)},
    "a nullable key": {2: schema(Message({2: "key", 3: INT64, 4: True, 5: True}))},
    "a key of floats": {2: schema(Message({2: "key", 3: DOUBLE, 4: True}))},
    "an unknown type": {2: schema(KEY, Message({2: "value", 3: 77}))},
    "a short default": {2: schema(KEY, Message({2: "value", 3: INT64, 6: b"abc"}))},
    "a decimal too wide": {2: schema(KEY, Message({2: "d", 3: DECIMAL32, 11: Message({1: 39})}))},
    "5,000 columns": {2: schema(KEY, *(Message({2: f"c{i}", 3: BINARY}) for i in range(5000)))},
    "negative replicas": {4: -1},
    "a hash of no column": {7: hashed("other", 2)},
    "negative buckets": {7: hashed("key", -2)},
    "two billion buckets": {7: hashed("key", 2**31 - 1)},
    "a truncated split row": {6: Message({2: b"\x04\x01\x00"})},
    "a lower bound alone": {6: Message({2: struct.pack("<BBq", 6, 1, 5)})},
}


@pytest.mark.parametrize("name", TABLES)
def test_a_malformed_table_is_refused(cluster: Cluster, name: str) -> None:
    with Connection(cluster.leader_master().address) as master:
        request = Message({1: "bad", 2: SCHEMA, **TABLES[name]})
        assert_refused(master, MASTER_SERVICE, "CreateTable", request)


def test_a_cell_over_the_limit_fails_its_row_alone(leader: Connection, table: Table) -> None:
    request = write_request(table.tablet_ids[0], upserts({**ROWS, 77777: bytes(65537)}))
    (error,) = leader.checked_call(TSERVER_SERVICE, "Write", request).body.messages(2)
    assert "the limit is 65536 bytes" in error.message(2).text(2)


def test_mutated_requests_crash_nothing(cluster: Cluster) -> None:
    scratch = Table.create(cluster, "scratch")  # Some mutants are valid writes.
    tablet = scratch.tablet_ids[0]
    predicate = Message({1: "key", 2: Message({1: bytes(8), 2: b"\x7f" * 8})})
    requests = {
        "Write": write_request(tablet, upserts(ROWS)),
        "Scan": Message(
            {2: Message({1: tablet, 2: 5, 4: [KEY, VALUE], 8: bytes(8), 13: predicate})}
        ),
    }
    generator = random.Random(1)
    answered = 0
    with Connection(cluster.leader("scratch").address) as connection:
        for method, request in list(requests.items()) * 1000:
            body = bytearray(request.encode())
            for _ in range(generator.randint(1, 3)):
                body[generator.randrange(len(body))] ^= 1 << generator.randrange(8)
            with contextlib.suppress(RpcError, ServiceError):
                connection.checked_call(TSERVER_SERVICE, method, bytes(body))
                answered += 1
    assert 0 < answered < 2000  # Some got past the checks, and some did not.
    scratch.write(ROWS)
    assert scratch.scan().items() >= ROWS.items()
    cluster.ask_master("DeleteTable", Message({1: Message({2: "scratch"})}))
