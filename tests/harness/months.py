"""A small exported table with a range for each of some months, and a model of its rows."""

from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime
from typing import Any

from harness.cluster import Cluster
from harness.lake import LakeTable

YEAR = 2013


def monthly_ranges(count: int) -> str:
    starts = [date(YEAR + month // 12, month % 12 + 1, 1) for month in range(count + 1)]
    return ", ".join(f"PARTITION '{starts[i]}' <= VALUES < '{starts[i + 1]}'" for i in range(count))


def age_of(month: int) -> str:
    """That of the month's middle, so just the months before it are older."""
    return f"{(datetime.now(UTC).date() - date(YEAR, month, 15)).days}d"


def day_in(month: int) -> str:
    return str(date(YEAR, month, 15))


class Months(LakeTable):
    """Its history is short, and the servers run its services."""

    def __init__(
        self,
        cluster: Cluster,
        name: str,
        lake_format: str,
        settings: Mapping[str, str] | None = None,
        months: int = 3,
    ) -> None:
        definition = (
            "(day DATE, id INT, n INT, text STRING, PRIMARY KEY (day, id)) "
            f"PARTITION BY HASH (id) PARTITIONS 2, RANGE (day) ({monthly_ranges(months)})"
        )
        chosen = {"history": "100ms", "lake.services": "background", **(settings or {})}
        super().__init__(cluster, name, lake_format, definition, chosen)
        self.model: dict[tuple[str, int], dict[str, Any]] = {}

    def put(self, months: Iterable[int], keys: Iterable[int], mark: int = 0) -> None:
        keys = list(keys)
        rows = [
            {"day": day_in(month), "id": key, "n": (key * 7 + mark) % 101, "text": f"{mark}:{key}"}
            for month in months
            for key in keys
        ]
        self.load("day,id,n,text", [list(row.values()) for row in rows])
        self.model.update({(str(row["day"]), int(str(row["id"]))): row for row in rows})

    def delete(self, month: int, keys: Iterable[int]) -> None:
        doomed = [(day_in(month), key) for key in keys]
        self.load("day,id", doomed, "--op", "delete")
        for key in doomed:
            del self.model[key]

    def forget(self, month: int) -> None:
        self.model = {key: row for key, row in self.model.items() if key[0] != day_in(month)}

    def assert_whole(self, name: str | None = None) -> None:
        """This table, or one of that name, has just the model's rows."""
        rows = self.cluster.records("scan", name or self.name)
        rows.sort(key=lambda row: (row["day"], row["id"]))
        assert rows == [row for _, row in sorted(self.model.items())]

    def data_files(self) -> list[str]:
        return [path for path in self.files() if path.endswith(".parquet")]
