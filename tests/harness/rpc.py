"""One blocking connection in Kudu's RPC protocol. It retries nothing and hides nothing.

frame = u32 big-endian size | varint size, header | varint size, body and its sidecars
"""

import enum
import getpass
import io
import itertools
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from harness.protobuf import Message, delimited, read_delimited
from harness.tls import Credentials, Session
from harness.waiting import PATIENCE_S

MASTER_SERVICE = "kudu.master.MasterService"
TSERVER_SERVICE = "kudu.tserver.TabletServerService"
GENERIC_SERVICE = "kudu.server.GenericService"

PREAMBLE = b"hrpc\x09\x00\x00"
NEGOTIATION_ID, CONTEXT_ID = -33, -3
TLS_FEATURE = 2
SASL, TOKEN, CERTIFICATE, JWT = 1, 2, 3, 4
OFFER, SASL_INITIATE, TLS_HANDSHAKE, TOKEN_EXCHANGE, JWT_EXCHANGE = 1, 2, 5, 6, 7


class RpcCode(enum.IntEnum):
    NO_SUCH_METHOD = 2
    NO_SUCH_SERVICE = 3
    TOO_BUSY = 4
    INVALID_REQUEST = 5
    UNAVAILABLE = 7
    FATAL_UNAUTHORIZED = 15
    FATAL_INVALID_AUTHENTICATION_TOKEN = 16


class Status(enum.IntEnum):
    NOT_FOUND = 1
    INVALID_ARGUMENT = 4
    IO_ERROR = 5
    ALREADY_PRESENT = 6
    ILLEGAL_STATE = 9
    NOT_AUTHORIZED = 10
    ABORTED = 11
    SERVICE_UNAVAILABLE = 13


class RpcError(Exception):
    """The call never reached its method."""

    def __init__(self, error: Message) -> None:
        self.code = error.number(2)
        super().__init__(f"RPC code {self.code}: {error.text(1)}")


class ServiceError(Exception):
    """The method refused the request."""

    def __init__(self, error: Message) -> None:
        self.code = error.number(1)
        self.status = error.message(2).number(1)
        super().__init__(f"code {self.code}, status {self.status}: {error.message(2).text(2)}")


@dataclass(frozen=True)
class Reply:
    body: Message
    sidecars: Sequence[bytes]

    def checked(self) -> Self:
        """For the master's and the tablet server's replies, whose field 1 is an error."""
        if 1 in self.body:
            raise ServiceError(self.body.message(1))
        return self


def frame(header: Message, body: bytes) -> bytes:
    return sized(delimited(header.encode()) + delimited(body))


def sized(payload: bytes) -> bytes:
    return len(payload).to_bytes(4, "big") + payload


class Connection:
    def __init__(
        self,
        address: str,
        timeout_s: float = PATIENCE_S,
        *,
        negotiate: bool = True,
        credentials: Credentials | None = None,
        user: str | None = None,  # Who it says it is, when it proves nothing.
    ) -> None:
        self._host, port = address.rsplit(":", 1)
        self.socket = socket.create_connection((self._host, int(port)), timeout_s)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.session: Session | None = None
        # What follows the handshake is not for this reader, so with TLS it may not read ahead.
        self._input = self.socket.makefile("rb", 1 if credentials else None)
        self._call_ids = itertools.count()
        try:
            if negotiate:
                self._negotiate(credentials, user or getpass.getuser())
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._input.close()
        self.socket.close()

    def send_bytes(self, data: bytes) -> None:
        (self.session or self.socket).sendall(data)

    def _step(self, step: Message, preamble: bytes = b"") -> Message:
        self.send_bytes(preamble + frame(Message({3: NEGOTIATION_ID}), step.encode()))
        return self.receive().body

    def _negotiate(self, credentials: Credentials | None, user: str) -> None:
        has = credentials or Credentials()
        proofs = {SASL: True, TOKEN: has.token, CERTIFICATE: has.certificate, JWT: has.jwt}
        choices = [Message({kind: Message()}) for kind, proof in proofs.items() if proof]
        features = [1, TLS_FEATURE] if credentials else [1]
        answer = self._step(Message({1: features, 2: OFFER, 7: choices}), PREAMBLE)
        if credentials:
            assert TLS_FEATURE in answer.numbers(1), "the server offers no TLS"
            self._shake(Session(self.socket, self._host, credentials))
        wanted = answer.message(7)
        if has.token and TOKEN in wanted:
            self._step(Message({2: TOKEN_EXCHANGE, 8: has.token}))
        elif has.jwt and JWT in wanted:
            self._step(Message({2: JWT_EXCHANGE, 10: Message({1: has.jwt})}))
        elif CERTIFICATE not in wanted:
            self._step(Message({2: SASL_INITIATE, 3: f"\0{user}\0", 4: Message({2: "PLAIN"})}))
        self.send_bytes(frame(Message({3: CONTEXT_ID}), b""))

    def _shake(self, session: Session) -> None:
        flight, is_over = session.shake(b"")
        while not is_over:
            answer = self._step(Message({2: TLS_HANDSHAKE, 5: flight}))
            flight, is_over = session.shake(answer.blob(5))
        if flight:  # In TLS 1.3, and it gets no answer.
            last = Message({2: TLS_HANDSHAKE, 5: flight})
            self.send_bytes(frame(Message({3: NEGOTIATION_ID}), last.encode()))
        self._input.close()
        self._input = io.BufferedReader(session)
        self.session = session

    def request(self, service: str, method: str, body: Message | bytes) -> bytes:
        """The frame of the next call."""
        header = Message({3: next(self._call_ids), 6: Message({1: service, 2: method})})
        return frame(header, body if isinstance(body, bytes) else body.encode())

    def send(self, service: str, method: str, body: Message | bytes) -> None:
        self.send_bytes(self.request(service, method, body))

    def receive(self) -> Reply:
        data = self._read(int.from_bytes(self._read(4), "big"))
        header_bytes, at = read_delimited(data, 0)
        header = Message.decode(header_bytes)
        rest, _ = read_delimited(data, at)
        cuts = [0, *header.numbers(3), len(rest)]
        body, *sidecars = (rest[start:end] for start, end in itertools.pairwise(cuts))
        if header.number(2):
            raise RpcError(Message.decode(body))
        return Reply(Message.decode(body), sidecars)

    def call(self, service: str, method: str, body: Message | bytes) -> Message:
        self.send(service, method, body)
        return self.receive().body

    def checked_call(self, service: str, method: str, body: Message | bytes) -> Reply:
        self.send(service, method, body)
        return self.receive().checked()

    def _read(self, size: int) -> bytes:
        data = self._input.read(size)
        if len(data) < size:
            raise ConnectionResetError("the server closed the connection")
        return data
