"""Protocol Buffers by field number, with no schema.

The tests share no generated code with the servers, so a wrong number in a .proto file shows, and a
test can send what no schema allows.
"""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

Value: TypeAlias = "int | bytes | str | Message"

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5


def varint(number: int) -> bytes:
    number &= (1 << 64) - 1
    out = bytearray()
    while number >= 0x80:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*out, number])


def delimited(data: bytes) -> bytes:
    return varint(len(data)) + data


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = shift = 0
    while data[at] & 0x80:
        number |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return number | data[at] << shift, at + 1


def read_delimited(data: bytes, at: int) -> tuple[bytes, int]:
    size, at = read_varint(data, at)
    return data[at : at + size], at + size


class Message:
    """Maps field numbers to values; a list is a repeated field. Absent reads as zero or empty."""

    def __init__(self, fields: "Mapping[int, Value | Sequence[Value]] | None" = None) -> None:
        self._fields: dict[int, list[Value]] = {
            number: [value] if isinstance(value, int | bytes | str | Message) else list(value)
            for number, value in (fields or {}).items()
        }

    def __repr__(self) -> str:
        return repr(self._fields)

    def __contains__(self, field: int) -> bool:
        return field in self._fields

    def encode(self) -> bytes:
        out = bytearray()
        for field, values in self._fields.items():
            for value in values:
                if isinstance(value, int):
                    out += varint(field << 3 | VARINT) + varint(value)
                else:
                    data = value if isinstance(value, bytes) else value.encode()
                    out += varint(field << 3 | DELIMITED) + delimited(data)
        return bytes(out)

    @staticmethod
    def decode(data: bytes) -> "Message":
        fields: dict[int, list[Value]] = {}
        at = 0
        while at < len(data):
            tag, at = read_varint(data, at)
            value: Value
            if tag & 7 == VARINT:
                value, at = read_varint(data, at)
            elif tag & 7 == DELIMITED:
                value, at = read_delimited(data, at)
            else:
                size = {FIXED64: 8, FIXED32: 4}[tag & 7]
                value, at = int.from_bytes(data[at : at + size], "little"), at + size
            fields.setdefault(tag >> 3, []).append(value)
        return Message(fields)

    def numbers(self, field: int) -> list[int]:
        return [value for value in self._fields.get(field, []) if isinstance(value, int)]

    def blobs(self, field: int) -> list[bytes]:
        return [value for value in self._fields.get(field, []) if isinstance(value, bytes)]

    def messages(self, field: int) -> "list[Message]":
        return [Message.decode(blob) for blob in self.blobs(field)]

    def number(self, field: int) -> int:
        return (self.numbers(field) or [0])[-1]

    def blob(self, field: int) -> bytes:
        return (self.blobs(field) or [b""])[-1]

    def text(self, field: int) -> str:
        return self.blob(field).decode(errors="replace")

    def message(self, field: int) -> "Message":
        return Message.decode(self.blob(field))
