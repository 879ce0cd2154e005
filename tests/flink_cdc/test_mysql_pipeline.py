"""The pipeline of docs/flink-cdc.md, on Flink CDC 3.2.0 and real MySQL."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness import Cluster
from harness.mysql import MySql
from harness.programs import ROOT, Command
from harness.service import SMALL_JAVA, Service
from harness.waiting import wait_for

RUNNER = ROOT / "connectors/flink-cdc/runner/target"
SINK = ROOT / "build/connectors/flink-cdc/puku-flink-cdc.jar"

SHOP = """
DROP DATABASE IF EXISTS shop; CREATE DATABASE shop; USE shop;
CREATE TABLE orders_1 (kind CHAR(4), id INT PRIMARY KEY, amount INT, price INT);
CREATE TABLE orders_2 LIKE orders_1;
CREATE TABLE people (
    name VARCHAR(20), id INT, land CHAR(2), visits SMALLINT, note TEXT, born DATE, wakes TIME,
    seen DATETIME(6), paid TIMESTAMP(6) NULL, credit DECIMAL(6,2), card BIGINT UNSIGNED,
    mood ENUM('low', 'high'), height DOUBLE, PRIMARY KEY (land, id));
INSERT INTO orders_1 VALUES ('shop', 1, 2, 30), ('test', 3, 1, 5), ('web', 5, 1, 7);
INSERT INTO orders_2 VALUES ('web', 2, 4, 11), ('shop', 4, 1, 90);
INSERT INTO people VALUES ('Zoë', 1, 'nl', 3, 'old', '1969-07-20', '06:30',
    '2025-01-31 13:05:09.000251', '2025-02-01 01:02:03.456789', 12.5, ~0, 'high', 1.75);
INSERT INTO people (name, id, land) VALUES ('Kofi', 2, 'gh');
"""
# The name "note" comes to mean another column, which a replay must neither drop nor overwrite.
SCHEMA_CHANGES = """
USE shop;
INSERT INTO people (name, id, land, note) VALUES ('Mei', 3, 'tw', 'dropped');
ALTER TABLE people ADD COLUMN tier INT NOT NULL DEFAULT 7 AFTER id;
ALTER TABLE people DROP COLUMN note;
ALTER TABLE people RENAME COLUMN name TO note;
ALTER TABLE people MODIFY COLUMN visits BIGINT;
ALTER TABLE people MODIFY COLUMN credit DECIMAL(20,2);
INSERT INTO people (note, id, land, tier, visits, credit) VALUES ('Ana', 5, 'pt', 1, 1 << 40, 1e15);
ALTER TABLE orders_1 ADD COLUMN gift INT AFTER id;
ALTER TABLE orders_2 ADD COLUMN gift INT AFTER price;
UPDATE orders_2 SET gift = 1 WHERE id = 2;
"""
ROW_CHANGES = """
USE shop;
UPDATE orders_1 SET amount = 9 WHERE id = 1;
UPDATE orders_2 SET id = 6 WHERE id = 4;
DELETE FROM orders_1 WHERE id = 5;
INSERT INTO orders_2 (kind, id, amount, price) VALUES ('test', 8, 2, 1), ('web', 10, 3, 3);
UPDATE people SET id = 4 WHERE id = 2;
"""
# One for each table, so a copy that is equal has seen all of the binlog.
MARKS = """
USE shop;
UPDATE people SET visits = visits + 1 WHERE id = 1;
UPDATE orders_2 SET price = price + 1 WHERE id = 2;
"""


class Pipeline(Service):
    """A job with a Flink of its own. In its first life every failure is final."""

    def __init__(self, folder: Path, definition: str) -> None:
        super().__init__(folder)
        (folder / "shop.yaml").write_text(definition)
        self._settings = ["restart-strategy.type=none", "execution.checkpointing.interval=1s"]

    def restore(self, checkpoint: Path) -> None:
        """It takes no other, so a failure goes back there too."""
        self._settings = [
            f"execution.savepoint.path=file://{checkpoint}",
            "execution.checkpointing.interval=1000d",
            "restart-strategy.type=fixed-delay",
            "restart-strategy.fixed-delay.attempts=6",
        ]
        self.start()

    def check(self) -> None:
        assert self._process
        assert self._process.poll() is None, self.output()[-8000:]

    def next_checkpoint(self) -> Path:
        """One that began after this call."""

        def complete() -> list[Path]:
            self.check()
            found = [file.parent for file in self.folder.glob("checkpoints/*/chk-*/_metadata")]
            return sorted(found, key=lambda path: int(path.name.removeprefix("chk-")))

        before = len(complete())
        return wait_for("a checkpoint", lambda: complete()[before + 1 :])[0]

    def _command(self) -> Command:
        return [
            *(*SMALL_JAVA, "--add-opens=java.base/java.util=ALL-UNNAMED", "-cp"),
            f"{RUNNER}/classes:{SINK}:{(RUNNER / 'classpath').read_text()}",
            f"-Djava.io.tmpdir={self.folder}",
            "-Dorg.slf4j.simpleLogger.showDateTime=true",
            *("puku.cdc.runner.RunPipeline", "shop.yaml", *self._settings),
            *("rest.bind-address=127.0.0.1", "jobmanager.bind-host=127.0.0.1"),
            f"state.checkpoints.dir=file://{self.folder}/checkpoints",
            "state.checkpoints.num-retained=1000",
        ]

    def _is_ready(self) -> bool:
        return True


@pytest.fixture(scope="module")
def mysql(tmp_path_factory: pytest.TempPathFactory) -> Iterator[MySql]:
    with MySql(tmp_path_factory.mktemp("mysql")) as server:
        yield server


def manuals_pipeline(mysql: MySql, cluster: Cluster) -> str:
    definition = (ROOT / "docs/flink-cdc.md").read_text().split("```yaml\n")[1].split("```")[0]
    return (
        definition.replace("port: 3306", f"port: {mysql.port}")
        .replace("secret", MySql.PASSWORD)
        .replace("127.0.0.1:7051", cluster.master_addresses)
    )


Rows = set[frozenset[tuple[str, str]]]


def source_rows(mysql: MySql, query: str) -> Rows:
    view = f"USE shop; CREATE TEMPORARY TABLE result AS {query};"
    names = [line.split("\t")[0] for line in mysql.execute(f"{view} SHOW COLUMNS FROM result")]
    lines = mysql.execute(f"USE shop; {query}")
    return {frozenset(zip(names, line.split("\t"), strict=True)) for line in lines}


def copied_rows(cluster: Cluster, table: str) -> Rows:
    """As MySQL prints them. A table that is missing has none."""

    def text(value: object) -> str:
        return "NULL" if value is None else re.sub(r"(\d)T(.*)Z$", r"\1 \2", str(value))

    rows = cluster.records("scan", table, status=None)
    return {frozenset((name, text(value)) for name, value in row.items()) for row in rows}


def wait_until_equal(pipeline: Pipeline, cluster: Cluster, table: str, expected: Rows) -> None:
    def is_equal() -> bool:
        time.sleep(0.3)  # Each look starts a process, and Flink needs the cores.
        pipeline.check()
        return copied_rows(cluster, table) == expected

    with contextlib.suppress(TimeoutError):
        wait_for(table, is_equal)
    assert copied_rows(cluster, table) == expected, f"see {pipeline.folder}/output.txt"


@pytest.mark.parametrize("transforms", [True, False], ids=["transformed", "plain"])
def test_the_copy_ends_equal_to_mysql_also_after_a_replay(
    tmp_path: Path, mysql: MySql, start_cluster: Callable[..., Cluster], transforms: bool
) -> None:
    """With a transform, Flink CDC 3.2.0 cannot itself replay a schema change."""
    cluster = start_cluster()
    definition = manuals_pipeline(mysql, cluster)
    if not transforms:
        definition = re.sub(r"transform:\n(  .*\n)+", "", definition)

    def wait_until_copied(*added: str) -> None:
        if transforms:
            shard = "SELECT id, kind, amount, price, amount * price AS total"
            shard += " FROM {} WHERE kind <> 'test'"
        else:
            shard = f"SELECT {', '.join(('id', 'kind', 'amount', 'price', *added))} FROM {{}}"
        orders = f"{shard.format('orders_1')} UNION ALL {shard.format('orders_2')}"
        for table, query in ("shop.orders", orders), ("shop.people", "SELECT * FROM people"):
            wait_until_equal(pipeline, cluster, table, source_rows(mysql, query))

    mysql.execute(SHOP)
    with Pipeline(tmp_path / "flink", definition) as pipeline:
        wait_until_copied()
        mysql.execute(MARKS)
        wait_until_copied()
        before_schema_changes = pipeline.next_checkpoint()
        mysql.execute(SCHEMA_CHANGES + MARKS)
        wait_until_copied("gift")
        before_row_changes = pipeline.next_checkpoint()
        mysql.execute(ROW_CHANGES)
        wait_until_copied("gift")

        pipeline.kill()
        mysql.execute(MARKS)
        pipeline.restore(before_row_changes if transforms else before_schema_changes)
        wait_until_copied("gift")

        # Only a task fails this time, and the job manager lives on.
        cluster.puku("table", "alter", "ALTER TABLE shop.orders RENAME COLUMN price TO cost")
        mysql.execute(MARKS)
        wait_for("a failure", lambda: 'could not write to table "shop.orders"' in pipeline.output())
        cluster.puku("table", "alter", "ALTER TABLE shop.orders RENAME COLUMN cost TO price")
        mysql.execute(MARKS)
        wait_until_copied("gift")
    assert len(cluster.records("table", "tablets", "shop.orders")) == 8
    assert [entry["is_ahead"] for entry in cluster.records("scan", "_flink_cdc")] == [False] * 2
