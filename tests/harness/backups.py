"""Backups as a user takes them, and what a restored table must equal."""

import json
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.cluster import Cluster
from harness.programs import run_puku


@dataclass(frozen=True)
class Copy:
    """All of a table but its name."""

    ddl: str
    rows: list[str]


def copy_of(cluster: Cluster, table: str, *scan_flags: str) -> Copy:
    ddl = cluster.puku("table", "describe", "--ddl", table).stdout
    rows = cluster.puku("scan", table, "--ordered", "--format", "jsonl", *scan_flags).stdout
    return Copy(ddl.split("\n", 1)[1], rows.splitlines())


def load(cluster: Cluster, table: str, rows: Sequence[dict[str, Any]], *flags: str) -> None:
    names = list(rows[0])
    lines = [",".join(names), *(",".join(str(row[name]) for name in names) for row in rows)]
    cluster.puku("load", table, "-", *flags, stdin="\n".join(lines) + "\n")


def listed(place: str | Path) -> list[dict[str, Any]]:
    output = run_puku("backups", "list", place, "--format", "jsonl").stdout
    return [json.loads(line) for line in output.splitlines()]


def table_names(cluster: Cluster) -> list[str]:
    return [record["name"] for record in cluster.records("table", "list")]


def holds(cluster: Cluster, table: str) -> list[str]:
    """The ids of the backups that the table keeps history for."""
    consumers = cluster.records("consumer", "list", "--table", table)
    return sorted(record["consumer"].split()[1] for record in consumers)


@dataclass(frozen=True)
class Point:
    record: dict[str, Any]
    expected: Copy

    def assert_restores(self, cluster: Cluster, place: str | Path) -> None:
        source = ("--from", str(place), "--backup", self.record["backup"])
        cluster.puku("restore", self.record["table"], *source, "--as", "restored")
        found = copy_of(cluster, "restored")
        cluster.puku("table", "drop", "restored")
        assert found == self.expected, self.record
        assert len(found.rows) == self.record["rows"]


def point_of(cluster: Cluster, record: dict[str, Any]) -> Point:
    """The table must not have been altered since."""
    return Point(record, copy_of(cluster, record["table"], "--as-of", record["as_of"]))


def back_up(cluster: Cluster, table: str, place: str | Path, *flags: str) -> Point:
    (record,) = cluster.records("backup", table, "--to", str(place), *flags)
    return point_of(cluster, record)


# Each type with values at its limits, and the types that it widens to.
TYPES: dict[str, tuple[list[str], list[str]]] = {
    "BOOLEAN": (["true", "false"], []),
    "TINYINT": (["-128", "127", "0"], ["SMALLINT", "BIGINT"]),
    "SMALLINT": (["-32768", "32767", "1"], ["INT"]),
    "INT": (["-2147483648", "2147483647", "2"], ["BIGINT"]),
    "BIGINT": (["-9223372036854775808", "9223372036854775807", "3"], []),
    "FLOAT": (["0.1", "-0.0", "NaN", "-Infinity", "1e-45"], ["DOUBLE"]),
    "DOUBLE": (["0.1", "-0.0", "0.0", "NaN", "Infinity", "5e-324"], []),
    "DECIMAL(4,2)": (["-99.99", "0.01"], ["DECIMAL(9,2)", "DECIMAL(12,2)", "DECIMAL(20,2)"]),
    "DECIMAL(9,2)": (["9999999.99", "-1"], ["DECIMAL(38,2)"]),
    "DECIMAL(12,2)": (["-9999999999.99", "7"], ["DECIMAL(20,2)"]),
    "DECIMAL(20,2)": (["999999999999999999.99", "-0.01"], ["DECIMAL(38,2)"]),
    "DECIMAL(38,2)": (["-" + "9" * 36 + ".99", "0"], []),
    "VARCHAR(3)": (["abc", "ééé"], ["STRING"]),
    "STRING": (["text", "x" * 3000, "日本"], []),
    "DATE": (["0001-01-01", "9999-12-31"], []),
    "TIMESTAMP": (["1969-12-31T23:59:59.999999Z", "2026-01-31T13:05:09Z"], []),
}


class Wanderer:
    """A table that is written to and altered at random. Range r has the keys from 100 * r."""

    def __init__(self, cluster: Cluster, seed: int) -> None:
        self.cluster, self.random = cluster, random.Random(seed)
        self.stem, self.serial = f"wanderer{seed}", 0
        self.name = self.stem
        self.steps = {
            self.upsert: 12, self.delete: 6, self.replace: 3, self.add_column: 4,
            self.drop_column: 2, self.rename_column: 2, self.widen: 4, self.change_default: 2,
            self.toggle_range: 3, self.truncate: 1, self.rename: 1, self.make_again: 1,
            self.tidy: 2, self.set_traits: 1,
        }  # fmt: skip
        self.create()

    def step(self) -> None:
        self.random.choices(list(self.steps), list(self.steps.values()))[0]()

    def alter(self, action: str) -> None:
        self.cluster.puku("table", "alter", f"ALTER TABLE {self.name} {action}")

    def fresh_name(self) -> str:
        """Of a column. Names come back, also for another type."""
        return self.random.choice([f"c{i}" for i in range(40) if f"c{i}" not in self.columns])

    def default(self, kind: str) -> str:
        value = TYPES[kind][0][0]
        return f"'{value}'" if kind.startswith(("VARCHAR", "STRING", "DATE", "TIME")) else value

    def define_column(self) -> str:
        name, kind = self.fresh_name(), self.random.choice(list(TYPES))
        default = f" DEFAULT {self.default(kind)}"
        traits = self.random.choice(["", default, f" NOT NULL{default} COMMENT 'why'"])
        self.columns[name] = (kind, "NOT NULL" not in traits)
        return f"{name} {kind}{traits}"

    def create(self) -> None:
        self.columns: dict[str, tuple[str, bool]] = {}
        self.ranges = {0, 1}
        columns = ", ".join(self.define_column() for _ in range(4))
        statement = f"""CREATE TABLE {self.name} (k INT PRIMARY KEY, fixed INT IMMUTABLE, {columns})
            PARTITION BY HASH (k) PARTITIONS 2,
            RANGE (k) (PARTITION 0 <= VALUES < 100, PARTITION 100 <= VALUES < 200)"""
        self.cluster.puku("table", "create", statement)
        self.upsert()

    def keys(self) -> list[int]:
        keys = [100 * each + key for each in sorted(self.ranges) for key in range(30)]
        return self.random.sample(keys, self.random.randint(1, 25)) if keys else []

    def write(self, keys: Sequence[int], *also: str) -> None:
        chosen = [name for name in self.columns if self.random.random() < 0.8]

        def value(name: str) -> str:
            kind, nullable = self.columns[name]
            return self.random.choice(TYPES[kind][0] + [""] * nullable)

        rows = [
            {
                "k": key,
                **{n: self.random.randrange(9) for n in also},
                **{n: value(n) for n in chosen},
            }
            for key in keys
        ]
        if rows:
            load(self.cluster, self.name, rows)

    def upsert(self) -> None:
        self.write(self.keys())

    def delete(self) -> list[int]:
        present = {row["k"] for row in self.cluster.records("scan", self.name, "--columns", "k")}
        if keys := [key for key in self.keys() if key in present]:
            load(self.cluster, self.name, [{"k": key} for key in keys], "--op", "delete")
        return keys

    def replace(self) -> None:
        self.write(self.delete(), "fixed")

    def add_column(self) -> None:
        self.alter(f"ADD COLUMN {self.define_column()}")

    def drop_column(self) -> None:
        if len(self.columns) > 1:
            name = self.random.choice(list(self.columns))
            del self.columns[name]
            self.alter(f"DROP COLUMN {name}")

    def rename_column(self) -> None:
        old, new = self.random.choice(list(self.columns)), self.fresh_name()
        self.columns[new] = self.columns.pop(old)
        self.alter(f"RENAME COLUMN {old} TO {new}")

    def widen(self) -> None:
        name = self.random.choice(list(self.columns))
        kind = self.random.choice(TYPES[self.columns[name][0]][1] or [self.columns[name][0]])
        self.columns[name] = (kind, True)
        self.alter(f"ALTER COLUMN {name} SET DATA TYPE {kind}, ALTER COLUMN {name} DROP NOT NULL")

    def change_default(self) -> None:
        name, (kind, nullable) = self.random.choice(list(self.columns.items()))
        drops = nullable and self.random.random() < 0.5
        action = "DROP DEFAULT" if drops else f"SET DEFAULT {self.default(kind)}"
        self.alter(f"ALTER COLUMN {name} {action}")

    def toggle_range(self) -> None:
        each = self.random.randrange(3)
        bounds = f"RANGE PARTITION {100 * each} <= VALUES < {100 * each + 100}"
        own_hash = self.random.choice(["", " HASH (k) PARTITIONS 3"])
        self.alter(f"DROP {bounds}" if each in self.ranges else f"ADD {bounds}{own_hash}")
        self.ranges ^= {each}

    def truncate(self) -> None:
        self.alter("TRUNCATE")

    def rename(self) -> None:
        self.serial += 1
        self.alter(f"RENAME TO {self.stem}_{self.serial}")
        self.name = f"{self.stem}_{self.serial}"

    def make_again(self) -> None:
        self.cluster.puku("table", "drop", self.name)
        self.create()

    def tidy(self) -> None:
        self.cluster.puku("table", self.random.choice(["flush", "compact"]), self.name)

    def set_traits(self) -> None:
        number = self.random.randint(1, 9)
        self.alter(f"SET COMMENT 'no. {number}', SET TBLPROPERTIES ('history' = '{number}h')")


def check_random_history(cluster: Cluster, place: Path, seed: int, backups: int) -> None:
    """Each backup must restore to what a scan at its timestamp gave, also after a prune."""
    table, points = Wanderer(cluster, seed), []
    for _ in range(backups):
        points.append(back_up(cluster, table.name, place))
        for _ in range(table.random.randint(1, 7)):
            table.step()
    assert any(point.record["kind"] == "incremental" for point in points)
    assert listed(place) == [point.record for point in points]
    for point in points:
        point.assert_restores(cluster, place)
        if point is not points[-1]:
            run_puku("backups", "prune", place, "--backup", point.record["backup"])
    run_puku("backups", "verify", place)
    assert sum(file.stat().st_size for file in place.glob("data/*")) == points[-1].record["bytes"]
    cluster.puku("table", "drop", table.name)
