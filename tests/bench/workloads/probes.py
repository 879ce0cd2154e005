"""What the trials ask of the servers themselves, on the bare wire and the same for both stores."""

import contextlib
import time
from collections.abc import Callable, Sequence

from harness import Server, wait_for
from harness.protobuf import Message
from harness.rpc import GENERIC_SERVICE, TSERVER_SERVICE, Connection, Reply, RpcError, ServiceError
from harness.table import TABLET_SHIFT, Table, is_passing, random_rows, upserts, write_request

CONSENSUS_SERVICE = "kudu.consensus.ConsensusService"
VALUE_BYTES = 100
WINDOW = 40  # Calls in flight. Kudu's queue holds 50.
SETTLED_S = 3
LIMIT_S = 600


def server_id(server: Server) -> str:
    with Connection(server.address) as connection:
        return connection.call(GENERIC_SERVICE, "GetStatus", b"").message(1).message(1).text(1)


def _groups(server: Server) -> dict[bytes, tuple[int, bytes]]:
    """The term and the leader of each of its Raft groups."""
    request = Message({1: server_id(server)})
    with Connection(server.address) as connection:
        groups = connection.call(CONSENSUS_SERVICE, "GetConsensusState", request).messages(1)
    return {g.blob(1): (g.message(2).number(1), g.message(2).blob(2)) for g in groups}


def terms(servers: Sequence[Server]) -> dict[bytes, int]:
    """The highest term of each group."""
    highest: dict[bytes, int] = {}
    for server in servers:
        for group, (term, _) in _groups(server).items():
            highest[group] = max(term, highest.get(group, 0))
    return highest


def await_agreement(servers: Sequence[Server]) -> None:
    """Until servers that hold the same groups all follow the same leaders."""

    def agreed() -> bool:
        with contextlib.suppress(ConnectionError, RpcError):
            first, *others = map(_groups, servers)
            led = all(leader for _, leader in first.values())
            return led and all(other == first for other in others)
        return False

    wait_for("the servers to agree on their leaders", agreed)


def await_flushed(server: Server) -> None:
    """Until its data folders have stopped changing in size."""
    size = -1
    while size != (size := server.data_bytes()):
        time.sleep(SETTLED_S)


def _call_each(
    server: Server, method: str, count: int, request: Callable[[int], Message]
) -> list[Reply]:
    """Makes calls 0 to count - 1, and repeats those that are turned away, until all are served."""
    pending, replies = list(range(count)), []
    started = time.monotonic()
    while pending:
        server.check()
        if time.monotonic() - started > LIMIT_S:
            raise TimeoutError(f"{len(pending)} calls of {method} are still refused by {server}")
        with contextlib.suppress(ConnectionError), Connection(server.address) as connection:
            while pending:
                window = pending[:WINDOW]
                served = _call_together(connection, method, [request(i) for i in window])
                if served is None:
                    break
                replies += served
                del pending[:WINDOW]
        if pending:  # Seldom enough not to slow the server, at a cost of 2% in precision.
            time.sleep(max(0.01, (time.monotonic() - started) / 50))
    return replies


def _call_together(
    connection: Connection, method: str, requests: Sequence[Message]
) -> list[Reply] | None:
    """None if any is turned away."""
    for request in requests:
        connection.send(TSERVER_SERVICE, method, request)
    try:
        return [connection.receive().checked() for _ in requests]
    except (RpcError, ServiceError) as error:
        if not is_passing(error):
            raise
        return None


def _tablets(tables: Sequence[Table]) -> list[tuple[bytes, int]]:
    """The id and the first key of each."""
    return [
        (tablet, index << TABLET_SHIFT)
        for table in tables
        for index, tablet in enumerate(table.tablet_ids)
    ]


def write_all(server: Server, tables: Sequence[Table], keys: range) -> int:
    """Upserts those keys, counted from each tablet's first, and gives their number."""
    tablets = _tablets(tables)

    def request(index: int) -> Message:
        tablet, first = tablets[index]
        own = range(first + keys.start, first + keys.stop)
        return write_request(tablet, upserts(random_rows(own, VALUE_BYTES)))

    replies = _call_each(server, "Write", len(tablets), request)
    if any(reply.body.messages(2) for reply in replies):
        raise RuntimeError("a row failed")
    return len(keys)


def await_service(server: Server, tables: Sequence[Table], rows: int) -> int:
    """Until every tablet has taken one more row, and then counted all its rows rightly."""
    tablets = _tablets(tables)

    def count(index: int) -> Message:
        return Message({2: Message({1: tablets[index][0]})})

    added = write_all(server, tables, range(rows, rows + 1))
    replies = _call_each(server, "Scan", len(tablets), count)
    if (counts := {reply.body.message(4).number(1) for reply in replies}) != {rows + added}:
        raise RuntimeError(f"each tablet was given {rows + added} rows, and they have {counts}")
    return added
