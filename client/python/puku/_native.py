"""libpuku through ctypes, which suits every version of Python without a compiler.

Prototypes are read from the headers that lie beside the library, so the two cannot disagree.
`lib.table_open` is puku_table_open; a function that returns an error raises it instead.
"""

from __future__ import annotations

import ctypes
import operator
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from . import errors

TAG_ROW_BITS = 40


class Value(ctypes.Structure):
    """A puku_value, with its union as two words."""

    _fields_ = (
        ("kind", ctypes.c_int),
        ("scale", ctypes.c_int32),
        ("low", ctypes.c_uint64),
        ("high", ctypes.c_uint64),
    )


_C_TYPES: dict[str, Any] = {
    "void": None,
    "bool": ctypes.c_bool,
    "double": ctypes.c_double,
    "size_t": ctypes.c_size_t,
    "unsigned": ctypes.c_uint,
    "uint32_t": ctypes.c_uint32,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
    "puku_instant": ctypes.c_uint64,
    "puku_value": Value,
    "const char *": ctypes.c_char_p,
}

_ERRORS: dict[str, type[errors.Error]] = {
    "INVALID": errors.InvalidError,
    "NOT_FOUND": errors.NotFoundError,
    "EXISTS": errors.ExistsError,
    "UNSUPPORTED": errors.UnsupportedError,
    "EXPIRED": errors.ExpiredError,
    "TIMEOUT": errors.TimedOutError,
    "UNAVAILABLE": errors.UnavailableError,
    "NOT_AUTHORIZED": errors.NotAuthorizedError,
    "CONFLICT": errors.ConflictError,
    "ABORTED": errors.AbortedError,
}


class _Library:
    def __init__(self, folder: Path) -> None:
        path = str(folder / "libpuku.so")
        try:
            self._releasing_gil, self._keeping_gil = ctypes.CDLL(path), ctypes.PyDLL(path)
        except OSError as error:
            raise ImportError(
                f"could not load libpuku ({error}); `pip install` of the repository builds it"
            ) from error
        header = "".join(each.read_text(encoding="utf-8") for each in folder.glob("puku*.h"))
        header = re.sub(r"/\*.*?\*/", "", header, flags=re.S)
        self._enums = {"int", *re.findall(r"typedef enum (\w+)", header)}
        self.constants = {name: int(n) for name, n in re.findall(r"PUKU_(\w+) = (\d+)", header)}
        found = re.findall(r"^PUKU_(API|CHECKED) ([^(]*?)puku_(\w+)\(([^)]*)\);", header, re.M)
        self._prototypes = {name: (mark, result, rest) for mark, result, name, rest in found}

    def __getattr__(self, name: str) -> Any:
        if name not in self._prototypes:
            raise AttributeError(name)
        mark, result, parameters = self._prototypes[name]
        # Setters never wait, and to get the GIL back from a busy thread takes milliseconds.
        may_wait = mark == "CHECKED" or name.endswith(("_close", "_free"))
        function = (self._releasing_gil if may_wait else self._keeping_gil)[f"puku_{name}"]
        function.restype = self._c_type(result)
        declared = [] if parameters == "void" else parameters.split(",")
        function.argtypes = [self._c_type(re.sub(r"\w+$", "", each)) for each in declared]
        if mark == "CHECKED":
            function.errcheck = _raise_error  # type: ignore[assignment]
        setattr(self, name, function)
        return function

    def _c_type(self, declared: str) -> Any:
        name = " ".join(declared.split())
        if "*" in name:
            return _C_TYPES.get(name, ctypes.c_void_p)
        return ctypes.c_int if name in self._enums else _C_TYPES[name]


def make_tag(write: int, row: int) -> int:
    """Tag 0 is of no row."""
    return (write << TAG_ROW_BITS) + row + 1


def copy_error(address: int) -> errors.Error:
    code = lib.error_code(address)
    kind = next((each for name, each in _ERRORS.items() if PUKU[name] == code), errors.Error)
    error = kind(decode(lib.error_message(address)))
    error.outcome_unknown = lib.error_outcome_unknown(address)
    if tag := lib.error_tag(address):
        error.write, error.row = divmod(tag - 1, 1 << TAG_ROW_BITS)
    return error


def _raise_error(address: int | None, *_: object) -> None:
    if address:
        try:
            raise copy_error(address)
        finally:
            lib.error_free(address)


lib = _Library(Path(__file__).parent)
PUKU = lib.constants


# ctypes would cut a string at a NUL, and wrap an integer around. These refuse both.


def text(value: str) -> bytes:
    if not isinstance(value, str):
        raise TypeError(f"expected a str, not {value!r}")
    if "\0" in value:
        raise errors.InvalidError(f"{value!r} has a NUL character")
    return value.encode()


def names(values: str | Iterable[str]) -> tuple[Any, int]:
    """One or several, as an array and its count."""
    encoded = [text(each) for each in listed(values)]
    return (ctypes.c_char_p * len(encoded))(*encoded), len(encoded)


def whole(what: str, value: int, bits: int = 31) -> int:
    if not 0 <= operator.index(value) < 1 << bits:
        raise errors.InvalidError(f"{what} must be from 0 to {(1 << bits) - 1}, not {value}")
    return operator.index(value)


def milliseconds(what: str, seconds: float) -> int:
    if not hasattr(seconds, "__float__"):
        raise TypeError(f"{what} must be a number of seconds, not {seconds!r}")
    if not seconds >= 0:
        raise errors.InvalidError(f"{what} must be a number of seconds, not {seconds}")
    return round(min(seconds * 1000, 2**32 - 1))


def listed(values: Any) -> list[Any]:
    return [values] if isinstance(values, (str, bytes)) else list(values)


def decode(value: bytes) -> str:
    return value.decode(errors="replace")
