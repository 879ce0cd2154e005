"""The `kudu table` commands that alter, delete and recall tables work unchanged."""

import json
import re
from dataclasses import dataclass
from typing import Any

import pytest

from harness import Cluster, wait_for
from harness.programs import run_kudu
from harness.protobuf import Message


@dataclass
class Tool:
    cluster: Cluster
    table: str

    def __call__(self, command: str, *arguments: str) -> str:
        masters = self.cluster.master_addresses
        return run_kudu("table", command, masters, self.table, *arguments).stdout

    def refusal(self, command: str, *arguments: str) -> str:
        masters = self.cluster.master_addresses
        return run_kudu("table", command, masters, self.table, *arguments, status=1).stderr

    def create(self, ranges: dict[str, Any]) -> None:
        """The key is hashed in two buckets, and ranged."""
        columns = [
            {"column_name": "key", "column_type": "INT64"},
            {"column_name": "note", "column_type": "INT32", "is_nullable": True},
        ]
        table = {
            "table_name": self.table,
            "schema": {"columns": columns, "key_column_names": ["key"]},
            "partition": {
                "hash_partitions": hashed(2),
                "range_partition": {"columns": ["key"], **ranges},
            },
        }
        run_kudu("table", "create", self.cluster.master_addresses, json.dumps(table))

    def load(self, first: int, count: int) -> None:
        """Writes rows whose keys count up."""
        options = [f"--table_name={self.table}", f"--seq_start={first}", "--num_threads=1"]
        options += [f"--num_rows_per_thread={count}", "--use_upsert", "--use_random_non_pk"]
        run_kudu("perf", "loadgen", self.cluster.master_addresses, *options)

    def rows(self, *options: str) -> list[str]:
        return re.findall(r"^\(.*\)$", self("scan", *options), re.M)

    def listed(self, *options: str) -> str:
        masters = self.cluster.master_addresses
        return run_kudu("table", "list", masters, f"--tables={self.table}", *options).stdout


def hashed(buckets: int) -> list[dict[str, Any]]:
    return [{"columns": ["key"], "num_buckets": buckets}]


def bounds(lower: int, upper: int) -> dict[str, Any]:
    return {
        "lower_bound": {"bound_type": "INCLUSIVE", "bound_values": [str(lower)]},
        "upper_bound": {"bound_type": "EXCLUSIVE", "bound_values": [str(upper)]},
    }


@pytest.mark.portable
def test_columns_and_settings(cluster: Cluster) -> None:
    kudu = Tool(cluster, "columns")
    kudu.create({})
    kudu.load(0, 10)
    kudu("add_column", "x", "INT32", "--default_value=[7]")
    kudu("column_set_default", "x", "[8]")
    kudu("rename_column", "x", "y")
    kudu("column_set_comment", "y", "why")
    kudu("column_set_encoding", "y", "RLE")
    kudu("set_comment", "altered")
    kudu("set_extra_config", "kudu.table.history_max_age_sec", "60")
    kudu("set_extra_config", "kudu.table.disable_compaction", "TRUE")
    kudu("rename_table", "renamed")
    assert "does not exist" in kudu.refusal("describe")

    kudu.table = "renamed"
    assert kudu.rows("--columns=y") == 10 * ["(int32 y=7)"]
    described = kudu("describe", "--show_attributes", "--show_column_comment")
    assert "y INT32 NULLABLE RLE DEFAULT_COMPRESSION 7 8 why" in described
    assert "COMMENT altered" in described
    assert dict(re.findall(r"kudu\.table\.(\w+) +\| (\w+)", kudu("get_extra_configs"))) == {
        "history_max_age_sec": "60",
        "disable_compaction": "1",
    }

    kudu("delete_column", "y")
    kudu("add_column", "y", "INT32")
    assert kudu.rows("--columns=y") == 10 * ["(int32 y=NULL)"]
    assert "Already present" in kudu.refusal("add_column", "y", "INT32")
    assert "Not implemented" in kudu.refusal("column_set_encoding", "y", "DICT_ENCODING")


@pytest.mark.threads
def test_ranges_with_hash_schemas_of_their_own(cluster: Cluster) -> None:
    kudu = Tool(cluster, "ranges")
    own = {"range_bounds": bounds(100, 200), "hash_schema": hashed(3)}
    kudu.create({"range_bounds": [bounds(0, 100)], "custom_hash_schema_ranges": [own]})

    def add(lower: int, upper: int, buckets: int) -> None:
        schema = json.dumps({"hash_schema": hashed(buckets)})
        kudu("add_range_partition", f"[{lower}]", f"[{upper}]", f"--hash_schema={schema}")

    add(200, 300, 4)
    add(300, 400, 2)  # As the table is hashed, which Kudu 1.18.0 never answers.
    kudu("drop_range_partition", "[300]", "[400]")
    add(300, 400, 2)
    assert "conflicts with existing one" in kudu.refusal("add_range_partition", "[399]", "[500]")

    kudu("delete_column", "note")  # Its only nullable column, so bounds are laid out anew.
    assert re.findall(
        r"PARTITION (\d+) <= VALUES < \d+(?: HASH\(key\) PARTITIONS (\d))?", kudu("describe")
    ) == [("0", ""), ("100", "3"), ("200", "4"), ("300", "")]
    kudu.load(0, 400)
    assert len(kudu.rows()) == 400
    assert kudu.rows('--predicates=["AND", ["=", "key", 250]]') == ["(int64 key=250)"]
    kudu("drop_range_partition", "[100]", "[200]")
    add(100, 200, 5)
    assert len(kudu.rows()) == 300
    wait_for("the count of rows", lambda: "live row count: 300\n" in kudu("statistics"))


@pytest.mark.portable
def test_soft_delete_and_recall(cluster: Cluster) -> None:
    kudu = Tool(cluster, "gone")
    kudu.create({})
    kudu.load(0, 10)
    table_id = cluster.ask_master("GetTableSchema", Message({1: Message({2: "gone"})})).text(4)
    kudu("delete", "--reserve_seconds=600")
    assert kudu.listed() == ""
    assert kudu.listed("--soft_deleted_only").split() == ["gone"]
    assert "Invalid argument" in kudu.refusal("add_column", "x", "INT32")

    Tool(cluster, table_id)("recall", "--new_table_name=back")
    kudu.table = "back"
    assert kudu.listed().split() == ["back"]
    assert len(kudu.rows()) == 10
