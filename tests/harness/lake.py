"""A table that is exported to a lake, as its user drives it."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.cluster import Cluster


def lake_flags(root: str | Path) -> list[str]:
    """For a Cluster's master_flags."""
    return ["--lake", str(root)]


class LakeTable:
    """Exports and runs its plans only when it is told to, unless settings say otherwise."""

    def __init__(
        self,
        cluster: Cluster,
        name: str,
        lake_format: str,
        definition: str,  # What follows the name in CREATE TABLE.
        settings: Mapping[str, str] | None = None,
    ) -> None:
        self.cluster = cluster
        self.name = name
        self.format = lake_format
        cluster.puku("table", "create", f"CREATE TABLE `{name}` {definition}")
        chosen = {"lake.format": lake_format, "lake.interval": "1h", "lake.services": "standalone"}
        self.set({**chosen, **(settings or {})})
        self.location: str = self.status()["location"]

    def set(self, settings: Mapping[str, str]) -> None:
        self.cluster.puku("table", "set", self.name, *(f"{k}={v}" for k, v in settings.items()))

    def alter(self, actions: str) -> None:
        self.cluster.puku("table", "alter", f"ALTER TABLE `{self.name}` {actions}")

    def load(self, header: str, rows: Iterable[Sequence[object]], *flags: str) -> None:
        """Upserts values that need no quotes in CSV, unless flags name another operation."""
        lines = [",".join("" if cell is None else str(cell) for cell in row) for row in rows]
        self.cluster.puku("load", self.name, "-", *flags, stdin="\n".join([header, *lines, ""]))

    def lake(self, command: str, *flags: str) -> None:
        """sync, compact, cluster, clean or tier."""
        self.cluster.puku("lake", command, self.name, *flags)

    def status(self) -> dict[str, Any]:
        return self.cluster.records("lake", "status", self.name)[0]

    def ranges(self) -> list[dict[str, Any]]:
        return self.cluster.records("lake", "ranges", self.name)

    def states(self) -> list[str]:
        return [each["state"] for each in self.ranges()]

    def log(self) -> list[dict[str, Any]]:
        return self.cluster.records("lake", "log", self.name)

    def scan(self, as_of: str | None = None) -> list[dict[str, Any]]:
        return self.cluster.records("scan", self.name, *(["--as-of", as_of] if as_of else []))

    def files(self) -> list[str]:
        """Every file under a location that is a folder."""
        root = Path(self.location)
        return sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())
