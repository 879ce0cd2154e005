"""The Python client of Puku, a replicated columnar tablet store.

with puku.connect("127.0.0.1:7051") as client:
    orders = client.create_table("orders", frame, key="id")
    orders.upsert(frame)
    orders.scan(where=[("total", ">", 15)]).to_arrow()
"""

from ._native import lib as _lib
from .alter import Alter
from .changes import Change, Changes, Consumer
from .client import Client, connect
from .errors import (
    AbortedError,
    ClosedError,
    ConflictError,
    Error,
    ExistsError,
    ExpiredError,
    InvalidError,
    NotAuthorizedError,
    NotFoundError,
    TimedOutError,
    UnavailableError,
    UnsupportedError,
)
from .scan import Scan
from .schema import Column, Hash, Range
from .session import Session
from .table import Table
from .transaction import Transaction

__version__: str = _lib.version().decode()

__all__ = [
    "AbortedError",
    "Alter",
    "Change",
    "Changes",
    "Client",
    "ClosedError",
    "Column",
    "ConflictError",
    "Consumer",
    "Error",
    "ExistsError",
    "ExpiredError",
    "Hash",
    "InvalidError",
    "NotAuthorizedError",
    "NotFoundError",
    "Range",
    "Scan",
    "Session",
    "Table",
    "TimedOutError",
    "Transaction",
    "UnavailableError",
    "UnsupportedError",
    "connect",
]
