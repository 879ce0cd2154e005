"""Scans on the bare wire: what Kudu's Java client never sends, and what it cannot show."""

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

import pytest

from harness import Cluster, wait_for
from harness.programs import run_kudu
from harness.protobuf import Message, Value
from harness.rpc import TSERVER_SERVICE, Connection, Reply, ServiceError
from harness.table import (
    INT64,
    KEY,
    VALUE,
    Table,
    random_rows,
    rows_of,
    write_request,
)

pytestmark = pytest.mark.threads

ROWS = {0: b""} | {key: b"%d" % key + b"." * (key % 20) for key in range(1, 1000)}
INSERT, INT32, TIMESTAMP, IS_DELETED = 1, 5, 13, 18
SCANNER_EXPIRED, INVALID_SCAN_SPEC, INVALID_SEQUENCE = 7, 8, 14
ORDERED = {5: 2, 11: 2}
MASK32, MASK64 = (1 << 32) - 1, (1 << 64) - 1
SALTS = bytes.fromhex("47b6137b 44974d91 8824ad5b a2b7289d 705495c7 2df1424b 9efc4947 5c6bfb31")

Fields: TypeAlias = "Mapping[int, Value | Sequence[Value]]"


def await_replicas(cluster: Cluster, table: Table) -> None:
    """A table is ready with a majority of them."""

    def all_running() -> bool:
        request = Message({1: table.tablet_ids[0], 4: 1})
        for server in cluster.tservers:
            with Connection(server.address) as connection:
                if 1 in connection.call(TSERVER_SERVICE, "SplitKeyRange", request):
                    return False
        return True

    wait_for(f"every replica of {table.name} to run", all_running)


@pytest.fixture(scope="module")
def table(cluster: Cluster) -> Table:
    created = Table.create(cluster, "t")
    created.write(ROWS)
    await_replicas(cluster, created)
    return created


@pytest.fixture
def leader(cluster: Cluster, table: Table) -> Iterator[Connection]:
    with Connection(cluster.leader(table.name).address) as connection:
        yield connection


def encoded(key: int) -> bytes:
    return (key + (1 << 63)).to_bytes(8, "big")


def scan(connection: Connection, request: Fields) -> Reply:
    return connection.checked_call(TSERVER_SERVICE, "Scan", Message(request))


def new_scan(table: Table, fields: Fields) -> Message:
    return Message({1: table.tablet_ids[0], 4: [KEY, VALUE], **fields})


def refusal(connection: Connection, request: Fields) -> int:
    with pytest.raises(ServiceError) as caught:
        scan(connection, request)
    return caught.value.code


def fast_hash(value: bytes, seed: int) -> int:
    def mix(word: int) -> int:
        word = (word ^ word >> 23) * 0x2127599BF4325C37 & MASK64
        return word ^ word >> 47

    value = value or struct.pack("<I", 0x7DCA7EEE)
    state = seed ^ len(value) * 0x880355F21E6D1965 & MASK64
    for at in range(0, len(value), 8):
        state ^= mix(int.from_bytes(value[at : at + 8], "little"))
        state = state * 0x880355F21E6D1965 & MASK64
    state = mix(state)
    return state - (state >> 32) & MASK32


def bloom_bits(value: bytes, seed: int, log_size: int) -> int:
    """The bits that a value sets, in a filter read as one little-endian number."""
    hashed = fast_hash(value, seed)
    block = (hashed * 0x7850F11EC6D14889 + 0x6773610597CA4C63) >> 32 & (1 << log_size - 5) - 1
    salts = enumerate(struct.unpack(">8I", SALTS))
    return sum(1 << 256 * block + 32 * i + ((hashed * salt & MASK32) >> 27) for i, salt in salts)


@pytest.mark.portable
@pytest.mark.parametrize("column", ["key", "value"])
def test_a_bloom_filter_passes_exactly_its_rows(
    table: Table, leader: Connection, column: str
) -> None:
    seed, log_size = 12345, 7
    cells = {key: struct.pack("<q", key) for key in ROWS} if column == "key" else ROWS
    bits = 0
    for key in range(0, len(ROWS), 13):
        bits |= bloom_bits(cells[key], seed, log_size)
    wanted = [key for key in ROWS if not bloom_bits(cells[key], seed, log_size) & ~bits]
    assert len(wanted) < len(ROWS) / 5

    def keys_passing(fields: Fields, bounds: Fields) -> list[int]:
        data = bits.to_bytes(1 << log_size, "little")
        bloom = Message(
            {1: Message({1: log_size, 2: data, 3: 0, 4: 3, 5: seed, **fields}), **bounds}
        )
        request = new_scan(table, {13: Message({1: column, 7: bloom})})
        return sorted(key for key, _ in rows_of(scan(leader, {2: request})))

    assert keys_passing({}, {}) == wanted
    assert keys_passing({3: 1}, {}) == []
    if column == "key":
        bounds = {2: cells[13], 3: cells[520]}
        assert keys_passing({}, bounds) == [key for key in wanted if 13 <= key < 520]


@pytest.mark.portable
def test_timestamps_are_padded_for_impala(cluster: Cluster) -> None:
    columns = [
        Message({2: "at", 3: TIMESTAMP, 4: True}),
        Message({2: "n", 3: INT32}),
        Message({2: "until", 3: TIMESTAMP, 5: True}),
    ]
    cluster.ask_master("CreateTable", Message({1: "times", 2: Message({1: columns}), 4: 1}))
    (tablet,) = Table(cluster, "times").tablet_ids
    rows = struct.pack("<BBBqiq", INSERT, 0b111, 0, -1, 5, -2)
    rows += struct.pack("<BBBqi", INSERT, 0b111, 0b100, 3, -6)
    with Connection(cluster.leader("times").address) as connection:
        request = write_request(tablet, Message({2: rows}), Message({1: columns}))
        connection.checked_call(TSERVER_SERVICE, "Write", request)
        reply = scan(connection, {2: Message({1: tablet, 4: columns, 14: 1})})
        assert (
            refusal(connection, {2: Message({1: tablet, 4: columns, 14: 3})}) == INVALID_SCAN_SPEC
        )
    layout = struct.Struct("<q8xiq8xB")
    expected = layout.pack(-1, 5, -2, 0) + layout.pack(3, -6, 0, 0b100)
    assert reply.sidecars[reply.body.message(4).number(2)] == expected


@pytest.mark.portable
def test_is_deleted_may_stand_anywhere(table: Table, leader: Connection) -> None:
    mark = Message({2: "is_deleted", 3: IS_DELETED, 6: b"\0"})
    key = Message({2: "key", 3: INT64})
    reply = scan(leader, {2: new_scan(table, {**ORDERED, 2: 2, 4: [mark, key]})})
    assert reply.sidecars[reply.body.message(4).number(2)] == struct.pack("<?q?q", 0, 0, 0, 1)


def test_a_repeated_call_gets_the_same_reply(table: Table, leader: Connection) -> None:
    scanner = scan(leader, {2: new_scan(table, ORDERED), 4: 0}).body.blob(2)
    rows: list[tuple[int, bytes]] = []
    sequence, more = 0, True
    while more:
        sequence += 1
        request = Message({1: scanner, 3: sequence, 4: 5000})
        # In one write, so that the second arrives while the first is running.
        leader.socket.sendall(
            b"".join(leader.request(TSERVER_SERVICE, "Scan", request) for _ in "12")
        )
        replies = [leader.receive().checked(), leader.receive().checked()]
        replies.append(leader.checked_call(TSERVER_SERVICE, "Scan", request))
        assert len({(reply.body.encode(), *reply.sidecars) for reply in replies}) == 1
        rows += rows_of(replies[0])
        assert replies[0].body.blob(7) == encoded(rows[-1][0])
        more = bool(replies[0].body.number(3))
        if more:
            assert refusal(leader, {1: scanner, 3: sequence + 2}) == INVALID_SEQUENCE
    assert sequence > 3
    assert rows == sorted(ROWS.items())
    assert refusal(leader, {1: scanner, 3: sequence + 1}) == SCANNER_EXPIRED
    scan(leader, {1: scanner, 4: 0, 5: True})
    assert refusal(leader, {1: scanner, 3: sequence}) == SCANNER_EXPIRED


@pytest.mark.parametrize(("start", "first"), [(100, 501), (700, 700)])
def test_a_scan_resumes_after_its_last_key(
    table: Table, leader: Connection, start: int, first: int
) -> None:
    request = new_scan(table, {**ORDERED, 2: 3, 8: encoded(start), 12: encoded(500)})
    opened = scan(leader, {2: request, 4: 0}).body
    assert opened.blob(7) == encoded(500)
    reply = scan(leader, {1: opened.blob(2), 3: 1})
    assert [key for key, _ in rows_of(reply)] == [first, first + 1, first + 2]
    assert reply.body.blob(7) == encoded(first + 2)
    assert not reply.body.number(3)


@pytest.mark.parametrize(("rows", "options"), [(300, ()), (3000, ("--ordered",))])
def test_a_scan_goes_on_elsewhere_when_its_leader_is_damaged(
    start_cluster: Callable[..., Cluster], rows: int, options: Sequence[str]
) -> None:
    """The first is of one batch. The second has had some when it meets the damage."""
    cluster = start_cluster()
    table = Table.create(cluster, "damaged")
    await_replicas(cluster, table)
    table.write(random_rows(range(rows), 1000))
    cluster.puku("table", "flush", table.name)
    leader = cluster.leader(table.name)
    (path,) = leader.data_dirs[0].glob("tablets/*/*.rows")
    with path.open("r+b") as file:
        file.seek(rows * 900)
        file.write(bytes(8))

    lines = cluster.puku("scan", table.name, "--format", "csv", *options).stdout.splitlines()
    keys = [int(line.partition(",")[0]) for line in lines[1:]]
    assert (keys if options else sorted(keys)) == list(range(rows))
    assert "is damaged" in leader.output()


def test_any_replica_splits_a_key_range(cluster: Cluster, table: Table) -> None:
    def bounds(fields: Fields) -> list[bytes]:
        request = Message({1: table.tablet_ids[0], **fields})
        ranges = connection.checked_call(TSERVER_SERVICE, "SplitKeyRange", request).body.messages(2)
        assert [each.blob(1) for each in ranges[1:]] == [each.blob(2) for each in ranges[:-1]]
        return [ranges[0].blob(1), *(each.blob(2) for each in ranges)]

    for server in cluster.tservers:
        with Connection(server.address) as connection:
            wait_for("the replica to have the rows", lambda: len(bounds({4: 2000})) > 5)
            cuts = bounds({2: encoded(200), 3: encoded(800), 4: 2000})
            assert cuts == sorted(set(cuts))
            assert (cuts[0], cuts[-1]) == (encoded(200), encoded(800))
            assert len(bounds({4: 2000, 5: KEY})) < len(bounds({4: 2000}))
            assert bounds({2: encoded(5000), 4: 1}) == [encoded(5000), b""]
            assert bounds({2: b"no key", 4: 1 << 40}) == [b"", b""]


def test_every_replica_has_the_same_checksum(cluster: Cluster) -> None:
    table = Table.create(cluster, "summed")
    await_replicas(cluster, table)
    leader = cluster.leader(table.name)
    flushed, behind = (server for server in cluster.tservers if server != leader)

    def checksums() -> set[tuple[int, int]]:
        found = set()
        for server in (behind, flushed, leader):
            with Connection(server.address) as connection:
                request = Message({1: new_scan(table, {5: 2})})
                total = rows = sequence = 0
                while True:
                    reply = connection.checked_call(TSERVER_SERVICE, "Checksum", request).body
                    total, rows, sequence = reply.number(2), rows + reply.number(6), sequence + 1
                    if not reply.number(4):
                        break
                    request = Message({2: Message({1: reply.blob(3), 2: total}), 3: sequence})
                found.add((total, rows))
        return found

    table.write(random_rows(range(500, 1000), 20))
    ((before, _),) = checksums()
    with Connection(flushed.address) as connection:
        tablet = bytes.fromhex(table.tablet_ids[0].decode())
        connection.call("puku.TabletService", "Flush", Message({1: tablet}))
    behind.pause()
    table.write(random_rows(range(700), 20))
    behind.resume()
    ((after, rows),) = checksums()
    assert rows == 1000
    assert after != before

    def ksck_sums() -> int:
        options = ("--checksum_scan", "--tables=summed")
        done = run_kudu("cluster", "ksck", cluster.master_addresses, *options, status=None)
        return 0 if done.returncode else done.stdout.count(f"Checksum: {after}")

    assert wait_for("ksck to pass", ksck_sums) == 3
