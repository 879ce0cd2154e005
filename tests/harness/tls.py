"""The client's end of TLS, as Kudu's negotiation uses it: flights in frames, and then records."""

import contextlib
import functools
import io
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Credentials:
    """With any of these a Connection uses TLS. With no proof, it only says its name."""

    ca: Path | None = None  # Without it the server is not verified, as by older clients.
    jwt: str | None = None
    token: bytes | None = None  # An encoded SignedTokenPB.
    certificate: Path | None = None  # A folder with tls.crt and tls.key.
    newest: ssl.TLSVersion = ssl.TLSVersion.TLSv1_3

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.maximum_version = self.newest
        if self.ca:
            context.load_verify_locations(self.ca)
        else:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if self.certificate:
            context.load_cert_chain(self.certificate / "tls.crt", self.certificate / "tls.key")
        return context

    @functools.cached_property
    def shared_context(self) -> ssl.SSLContext:
        """With the files as they were at its first use."""
        return self.context()


class Session(io.RawIOBase):
    def __init__(self, peer: socket.socket, host: str, credentials: Credentials) -> None:
        self._peer = peer
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.engine = credentials.shared_context.wrap_bio(
            self._incoming, self._outgoing, server_hostname=host
        )

    def shake(self, flight: bytes) -> tuple[bytes, bool]:
        """The answer to the server's flight, and whether the handshake is over."""
        self._incoming.write(flight)
        with contextlib.suppress(ssl.SSLWantReadError):
            self.engine.do_handshake()
            return self._outgoing.read(), True
        return self._outgoing.read(), False

    def sendall(self, data: bytes) -> None:
        self.engine.write(data)
        self._peer.sendall(self._outgoing.read())

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            with contextlib.suppress(ssl.SSLWantReadError):
                data = self.engine.read(len(buffer))
                buffer[: len(data)] = data
                return len(data)
            records = self._peer.recv(1 << 18)
            if not records:
                return 0
            self._incoming.write(records)
