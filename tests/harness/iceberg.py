"""Iceberg tables as pyiceberg reads them."""

import pyarrow
from pyiceberg.table import StaticTable, Table


def load(location: str) -> Table:
    return StaticTable.from_metadata(location)


def read(location: str) -> pyarrow.Table:
    """At the last commit."""
    return load(location).scan().to_arrow()
