"""A proxy in front of every server, which can hold back one transaction's calls or their replies.

A server listens on a port that only its proxy knows, and advertises the proxy's. So all that it is
sent passes here, from clients and servers alike, and the product needs no hook for a test to stop a
commit at a chosen message. If either end of a connection dies, what is held of it is lost.
"""

import contextlib
import functools
import socket
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import BinaryIO

from harness import Puku, Server, wait_for
from harness.ports import Port
from harness.programs import Command
from harness.protobuf import Message, read_delimited
from harness.rpc import PREAMBLE

# The field of each request that names the transaction.
ID_FIELDS = {
    "Write": 7,
    "Enlist": 1,
    "CommitTransaction": 1,
    "PrepareTransaction": 2,
    "ReleaseTransaction": 2,
    "FinishTransaction": 2,
}


@dataclass(frozen=True)
class Call:
    method: str
    request: Message
    reply: Message | None = None  # On the way back.


@dataclass
class Trap:
    transaction: int
    holds: Callable[[Call, "Trap"], bool]
    held: list[Call] = field(default_factory=list)
    passed: list[Call] = field(default_factory=list)
    deliveries: list[Callable[[], None]] = field(default_factory=list)

    def await_catch(self) -> Call:
        return wait_for("a message to be held", lambda: self.held)[0]


class Wiretap(Puku):
    """A store whose servers are behind proxies."""

    def __init__(self) -> None:
        self._hidden: dict[str, Port] = {}
        self._listeners: list[socket.socket] = []
        self._lock = threading.Lock()
        self._trap: Trap | None = None

    def command(self, server: Server, masters: str) -> Command:
        if server.address not in self._hidden:
            hidden = self._hidden[server.address] = Port()
            listener = socket.create_server(_host_and_port(server.address))
            self._listeners.append(listener)
            _spawn(self._accept, listener, hidden.address)
        command = list(super().command(server, masters))
        command[command.index("--listen") + 1] = self._hidden[server.address].address
        return [*command, "--advertise", server.address]

    def close(self) -> None:
        for listener in self._listeners:
            _hang_up(listener)
            listener.close()
        for port in self._hidden.values():
            port.release()

    @contextlib.contextmanager
    def trapping(self, transaction: int, holds: Callable[[Call, Trap], bool]) -> Iterator[Trap]:
        """At the end of the block, what was held goes on its way."""
        trap = self._trap = Trap(transaction, holds)
        try:
            yield trap
        finally:
            with self._lock:
                self._trap = None
            for deliver in trap.deliveries:
                deliver()

    def _accept(self, listener: socket.socket, hidden: str) -> None:
        with contextlib.suppress(OSError):
            while True:
                _spawn(self._serve, listener.accept()[0], hidden)

    def _serve(self, caller: socket.socket, hidden: str) -> None:
        with (
            contextlib.suppress(OSError),
            caller,
            socket.create_connection(_host_and_port(hidden)) as callee,
        ):
            for end in (caller, callee):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            awaited: dict[int, tuple[int, Call]] = {}
            replies = _spawn(self._pump, callee, caller, awaited, False)
            self._pump(caller, callee, awaited, True)
            replies.join()

    def _pump(
        self,
        source: socket.socket,
        sink: socket.socket,
        awaited: dict[int, tuple[int, Call]],
        carries_calls: bool,
    ) -> None:
        sending = threading.Lock()

        def send(data: bytes) -> None:
            with sending, contextlib.suppress(OSError):
                sink.sendall(data)

        with contextlib.suppress(OSError), source.makefile("rb") as stream:
            if carries_calls:
                send(stream.read(len(PREAMBLE)))
            while frame := _read_frame(stream):
                note = _note_call if carries_calls else _note_reply
                seen = note(frame, awaited) if self._trap else None
                if not (seen and self._catch(*seen, functools.partial(send, frame))):
                    send(frame)
        _hang_up(source)
        _hang_up(sink)

    def _catch(self, transaction: int, call: Call, deliver: Callable[[], None]) -> bool:
        with self._lock:
            trap = self._trap
            if not trap or trap.transaction != transaction:
                return False
            if not trap.holds(call, trap):
                trap.passed.append(call)
                return False
            trap.held.append(call)
            trap.deliveries.append(deliver)
            return True


def _read_frame(stream: BinaryIO) -> bytes:
    """Empty at the end of the connection."""
    prefix = stream.read(4)
    size = int.from_bytes(prefix, "big")
    rest = stream.read(size)
    return prefix + rest if len(prefix) + len(rest) == 4 + size else b""


def _note_call(frame: bytes, awaited: dict[int, tuple[int, Call]]) -> tuple[int, Call] | None:
    header_bytes, at = read_delimited(frame, 4)
    header = Message.decode(header_bytes)
    method = header.message(6).text(2)
    if method not in ID_FIELDS:
        return None
    request = Message.decode(read_delimited(frame, at)[0])
    seen = awaited[header.number(3)] = request.number(ID_FIELDS[method]), Call(method, request)
    return seen


def _note_reply(frame: bytes, awaited: dict[int, tuple[int, Call]]) -> tuple[int, Call] | None:
    """Errors of the RPC layer pass unseen."""
    header_bytes, at = read_delimited(frame, 4)
    header = Message.decode(header_bytes)
    seen = awaited.pop(header.number(1), None)
    if not seen or header.number(2):
        return None
    transaction, call = seen
    return transaction, replace(call, reply=Message.decode(read_delimited(frame, at)[0]))


def _host_and_port(address: str) -> tuple[str, int]:
    host, port = address.rsplit(":", 1)
    return host, int(port)


def _hang_up(end: socket.socket) -> None:
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


def _spawn(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
