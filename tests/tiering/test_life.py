"""What else happens to a table, when it has cold ranges."""

import datetime
import signal
import struct
import subprocess
from collections.abc import Callable
from pathlib import Path

from harness import PUKU, Cluster, hudi, iceberg, wait_for
from harness.lake import lake_flags
from harness.months import Months, age_of, day_in
from harness.programs import tethered
from harness.protobuf import Message
from harness.rpc import TSERVER_SERVICE
from harness.scanned import assert_same, scan
from harness.table import UPSERT, write_request

TWO_COLD = ["cold", "cold", "hot"]


def cold_table(cluster: Cluster, lake_format: str, **settings: str) -> Months:
    chosen = {f"lake.{key.replace('_', '-')}": value for key, value in settings.items()}
    table = Months(cluster, "t", lake_format, chosen)
    table.put([1, 2, 3], range(300))
    table.lake("sync")
    table.put([1, 2, 3], range(280, 320), mark=1)
    table.delete(2, range(10))
    table.set({"lake.tier-after": age_of(3)})
    table.lake("tier")
    ranges = table.ranges()
    assert [each["state"] for each in ranges] == TWO_COLD, ranges
    return table


def assert_all_agree(table: Months) -> None:
    table.assert_whole()
    table.lake("sync")
    assert_same((hudi if table.format == "hudi" else iceberg).read(table.location), scan(table))


def wait_until_clean(table: Months) -> None:
    """Until the folder has no data file but those of the last commit."""

    def is_clean() -> bool:
        table.lake("compact")
        table.lake("clean")
        return bool(len(table.data_files()) == table.status()["files"])

    wait_for("the files that were pinned to go", is_clean)
    assert table.status()["held_files"] == 0


def let_pins_go(cluster: Cluster) -> None:
    """Waits for as long as those that nobody needs take, by seeing another table's go."""
    marker = Months(cluster, "marker", "iceberg", {"lake.keep": "1ms"}, months=1)
    marker.put([1], range(10))
    marker.lake("tier", "--all", "--to", "cold")
    marker.lake("sync", "--afresh")
    wait_until_clean(marker)


def test_columns_change_over_cold_rows(cluster: Cluster, lake_format: str) -> None:
    table = cold_table(cluster, lake_format, keep="1ms")
    table.alter("ADD COLUMN note STRING, ALTER COLUMN n SET DATA TYPE BIGINT")
    table.model = {key: {**row, "note": None} for key, row in table.model.items()}
    assert_all_agree(table)

    table.alter("DROP COLUMN text, ADD COLUMN tax INT DEFAULT 7, RENAME COLUMN n TO m")
    for row in table.model.values():
        del row["text"]
        row.update(m=row.pop("n"), tax=7)
    assert_all_agree(table)  # The lake needs every row again, and gets the cold ones from itself.

    table.lake("tier")
    assert table.states() == TWO_COLD
    wait_until_clean(table)
    cluster.restart_in_turn()
    assert_all_agree(table)


def test_an_alter_within_the_history_is_waited_for(cluster: Cluster) -> None:
    table = Months(cluster, "t", "iceberg")
    table.alter("ADD COLUMN note STRING")
    cluster.puku("table", "set", "t", "history=1h", f"lake.tier-after={age_of(3)}")
    table.lake("tier")
    assert "stays in the table's history" in table.ranges()[0]["reason"]


def test_transactions_write_to_cold_ranges(cluster: Cluster, lake_format: str) -> None:
    table = cold_table(cluster, lake_format)
    updates = [(day_in(month), 11, 999) for month in (1, 2, 3)]
    table.load("day,id,n", updates, "--atomic")
    for day, key, n in updates:
        table.model[day, key]["n"] = n
    assert_all_agree(table)
    table.lake("tier")
    assert table.states() == TWO_COLD

    table.model = {key: row for key, row in table.model.items() if key[1] % 3}
    table.model[day_in(1), 1]["text"] = "new"
    table.load("day,id,n,text", [list(row.values()) for row in table.model.values()], "--overwrite")
    assert_all_agree(table)
    table.lake("tier")
    assert table.states() == TWO_COLD
    assert_all_agree(table)


def test_no_service_removes_what_a_range_still_reads(cluster: Cluster, lake_format: str) -> None:
    table = cold_table(cluster, lake_format, keep="1ms", cluster_by="n")
    wait_until_clean(table)
    table.set({"history": "1h"})
    table.put([1, 2], range(50), mark=2)
    for mark in range(3):  # Enough commits for Hudi to archive those that dropped the files.
        table.lake("sync", "--afresh")
        table.lake("cluster")
        table.lake("clean")
        table.put([3], range(5), mark)
    assert table.states() == ["amended", "amended", "hot"]
    assert "stays in the table's history" in table.ranges()[0]["reason"]
    assert table.status()["held_files"] == 4
    cluster.restart_in_turn()
    assert_all_agree(table)

    table.set({"history": "100ms"})
    table.lake("tier")
    assert table.states() == TWO_COLD
    wait_until_clean(table)
    assert_all_agree(table)


def test_late_writes_that_never_end_do_not_lengthen_hudis_timeline(cluster: Cluster) -> None:
    table = cold_table(cluster, "hudi", keep="1ms")
    wait_until_clean(table)
    table.set({"history": "1h"})
    for mark in range(2, 12):
        table.put([1], [*range(20), *range(100 * mark, 100 * mark + 20)], mark)
        for command in ("sync", "compact", "clean"):
            table.lake(command)
    assert table.status()["held_files"] == 2
    assert len(hudi.commits(table.location)) <= 6
    cluster.restart_in_turn()
    assert_all_agree(table)


def test_a_running_scan_keeps_its_files(cluster: Cluster) -> None:
    table = Months(cluster, "t", "iceberg", {"lake.keep": "1ms", "lake.tier-after": age_of(2)})
    table.load("day,id,text", [(day_in(1), key, f"{key:01000}") for key in range(60_000)])
    table.lake("tier")
    command = [str(PUKU), "scan", "t", "--ordered", "--format", "csv"]
    with subprocess.Popen(
        tethered([*command, "--masters", cluster.master_addresses]), stdout=subprocess.PIPE
    ) as reader:
        assert reader.stdout
        assert [reader.stdout.readline() for _ in range(2)][1]
        reader.send_signal(signal.SIGSTOP)
        try:
            table.lake("sync", "--afresh")
            table.lake("tier", "--all", "--to", "hot")
            let_pins_go(cluster)
            table.lake("clean")
            assert table.status()["held_files"] > 0
        finally:
            reader.send_signal(signal.SIGCONT)
        assert sum(1 for _ in reader.stdout) == 60_000 - 1
    assert reader.returncode == 0
    wait_until_clean(table)


def test_the_feed_sees_no_move_and_a_consumer_delays_one(
    cluster: Cluster, lake_format: str
) -> None:
    table = cold_table(cluster, lake_format)

    def news(*flags: str) -> list[tuple[str, int]]:
        events = cluster.records("changes", "t", "--consumer", "search", *flags)
        return sorted((each["op"], (each["before"] or each["after"])["n"]) for each in events)

    assert news("--from", "start") == sorted(("c", row["n"]) for row in table.model.values())
    table.lake("tier", "--range", day_in(2), "--to", "hot")
    table.lake("tier", "--all", "--to", "auto")
    assert table.states() == TWO_COLD
    table.put([1], [1, 1000], mark=5)
    table.delete(1, [2])
    waiting = cluster.puku("lake", "tier", "t").stderr
    assert 'is amended: its history is held for consumer "search"' in waiting
    assert news() == [("c", 7005 % 101), ("d", 14), ("u", 7)]

    cluster.puku("consumer", "drop", "t", "search")
    wait_for("the range to go cold again", lambda: table.states() == TWO_COLD)
    assert_all_agree(table)


def test_a_backup_has_the_cold_rows(cluster: Cluster, lake_format: str, tmp_path: Path) -> None:
    table = cold_table(cluster, lake_format)
    cluster.puku("backup", "t", "--to", tmp_path / "vault")
    table.put([1], range(20), mark=3)
    table.delete(2, [100])
    cluster.puku("backup", "t", "--to", tmp_path / "vault")
    cluster.puku("table", "drop", "t", "--purge-lake")
    assert not Path(table.location).exists()

    cluster.puku("restore", "t", "--from", tmp_path / "vault")
    table.location = table.status()["location"]
    table.lake("tier")
    assert table.states() == TWO_COLD
    assert_all_agree(table)


def test_cold_ranges_expire_and_are_truncated(cluster: Cluster, lake_format: str) -> None:
    table = cold_table(cluster, lake_format, keep="1ms", max_hold="1s", interval="200ms")
    table.set({"range.expire-after": age_of(2)})
    wait_for("January to expire", lambda: table.states() == ["cold", "hot"])
    table.forget(1)
    assert_all_agree(table)
    wait_until_clean(table)

    cluster.puku("table", "truncate", "t")
    table.model.clear()
    table.put([2], range(3))
    assert_all_agree(table)
    table.lake("tier")
    assert table.states() == ["cold", "hot"]
    wait_until_clean(table)
    assert_all_agree(table)


def test_cold_ranges_outlive_a_soft_delete_and_another_root(
    cluster: Cluster, tmp_path: Path
) -> None:
    table = cold_table(cluster, "iceberg")
    cluster.puku("table", "drop", "t", "--keep", "1h")
    cluster.flags["master"] = lake_flags(tmp_path / "elsewhere")
    cluster.configure(cluster.masters[0])
    cluster.restart_in_turn()
    cluster.puku("table", "recall", "t")
    table.put([1], range(5), mark=4)
    table.lake("tier")
    assert table.states() == TWO_COLD
    assert_all_agree(table)
    assert not (tmp_path / "elsewhere").exists()

    table.lake("tier", "--all", "--to", "hot")
    table.set({"lake.format": "hudi"})
    table.lake("tier")
    table.format, table.location = "hudi", table.status()["location"]
    assert table.location.startswith(str(tmp_path / "elsewhere"))
    assert table.states() == TWO_COLD
    assert_all_agree(table)


def test_an_order_outlives_its_command_and_its_master(
    start_cluster: Callable[..., Cluster], tmp_path: Path
) -> None:
    cluster = start_cluster(masters=3, master_flags=lake_flags(tmp_path / "lake"))
    table = cold_table(cluster, "hudi", services="standalone")
    slowly = ["--range", day_in(1), "--to", "hot", "--io-limit", "1K", "--timeout", "1s"]
    assert "may go on" in cluster.puku("lake", "tier", "t", *slowly, status=1).stderr
    cluster.leader_master().kill()
    wait_for("January to come back", lambda: table.states() == ["hot", "cold", "hot"])
    table.lake("tier")
    january = table.ranges()[0]
    assert (january["by_hand"], january["reason"]) == (True, "it is kept hot by hand")

    table.set({"lake.tier-after": ""})
    table.lake("tier", "--range", day_in(3), "--to", "cold")
    assert table.states() == ["hot", "cold", "cold"]
    assert_all_agree(table)


def test_a_lost_replica_is_replaced_without_its_rows(cluster: Cluster) -> None:
    table = cold_table(cluster, "iceberg", keep="1ms")
    wait_until_clean(table)
    cluster.add_tserver()
    cluster.tservers[0].kill()
    table.put([1], range(5), mark=6)
    table.lake("tier")
    table.lake("clean")
    assert table.status()["held_files"] == 2  # The dead one would come back with them.
    cluster.puku("cluster", "decommission", cluster.tservers[0].address)
    wait_until_clean(table)
    assert [each["local_bytes"] for each in table.ranges()[:2]] == [0, 0]
    cluster.wait_until_well("--checksum")
    assert_all_agree(table)


def test_a_new_replica_replays_no_write_to_files_that_are_gone(cluster: Cluster) -> None:
    table = Months(cluster, "t", "iceberg", {"lake.keep": "1ms"}, months=1)
    absent, *others = cluster.tservers
    for server in cluster.tservers:
        server.kill()
    cluster.start(others)  # They keep their whole logs, which are short, for the third.
    for mark in range(2):
        table.put([1], range(10), mark)
        table.lake("tier", "--all", "--to", "cold")
    cluster.start([absent])
    wait_until_clean(table)

    cluster.add_tserver()
    absent.kill()
    cluster.puku("cluster", "decommission", absent.address)
    cluster.wait_until_well("--checksum")
    table.assert_whole()


def write_bad_text(cluster: Cluster) -> None:
    """Into row 0 of January. All tablets but one turn it away."""
    date, int32, string = 20, 5, 8
    columns = [
        Message({2: "day", 3: date, 4: True}),
        Message({2: "id", 3: int32, 4: True}),
        Message({2: "text", 3: string, 5: True}),
    ]
    day = (datetime.date.fromisoformat(day_in(1)) - datetime.date(1970, 1, 1)).days
    row = Message({2: struct.pack("<BBBiiQQ", UPSERT, 0b111, 0, day, 0, 0, 1), 3: b"\xff"})
    for tablet in cluster.tablets("t"):
        assert tablet.leader
        with cluster.connect(tablet.leader.address) as connection:
            request = write_request(tablet.id, row, Message({1: columns}))
            connection.checked_call(TSERVER_SERVICE, "Write", request)


def test_text_that_the_lake_cannot_hold_stays_hot(cluster: Cluster, lake_format: str) -> None:
    table = Months(cluster, "t", lake_format)
    table.put([1, 2], range(50))
    write_bad_text(cluster)
    table.set({"lake.tier-after": age_of(3)})
    failed = cluster.puku("lake", "tier", "t", status=1)
    assert "not UTF-8" in failed.stderr
    assert table.states() == ["cooling", "cold", "hot"]
    (found,) = cluster.records("cluster", "check", status=1)
    assert found["kind"] == "tiering-stuck"
    assert "[2013-01-01, 2013-02-01) cannot go cold" in found["problem"]

    table.put([1], [0], mark=1)
    table.lake("tier")
    assert table.states() == TWO_COLD
    cluster.wait_until_well()
    assert_all_agree(table)


def test_a_setting_that_is_corrected_in_time_moves_nothing(cluster: Cluster) -> None:
    table = Months(cluster, "t", "iceberg", {"history": "1h"})
    table.put([1, 2, 3], range(10))
    table.lake("sync")
    table.set({"lake.tier-after": "1d"})
    table.lake("tier")
    assert table.states() == ["cooling"] * 3
    table.set({"lake.tier-after": age_of(2), "history": "100ms"})
    table.lake("tier")
    assert table.states() == ["cold", "hot", "hot"]


def test_cold_ranges_at_rest_make_no_rounds(cluster: Cluster) -> None:
    table = Months(cluster, "t", "hudi", {"lake.keep": "1ms"})
    table.put([1], range(10))  # The other two are empty.
    table.lake("sync")
    table.set({"lake.tier-after": "1d"})
    table.lake("tier")
    wait_until_clean(table)
    files = table.files()
    let_pins_go(cluster)
    assert table.files() == files


def test_what_is_refused(cluster: Cluster) -> None:
    def refusal(*words: str, status: int = 1) -> str:
        return cluster.puku(*words, status=status).stderr

    cluster.puku("table", "create", "CREATE TABLE plain (id INT PRIMARY KEY)")
    assert "DATE or TIMESTAMP" in refusal("table", "set", "plain", "lake.tier-after=1d")
    assert "set its lake.format" in refusal("lake", "tier", "plain")
    cluster.puku("table", "set", "plain", "lake.format=iceberg", "history=1h")
    cluster.puku("load", "plain", "-", stdin="id\n1\n")
    assert "give --all" in refusal("lake", "ranges", "plain", "--range", "1", status=2)
    assert "history for another" in refusal("lake", "tier", "plain", "--all", "--to", "cold")

    cold_table(cluster, "iceberg")
    tier = ["lake", "tier", "t"]
    for age in ("soon", "30", "3m"):
        assert "a duration" in refusal("table", "set", "t", f"lake.tier-after={age}")
    assert "must stay while range" in refusal("table", "set", "t", "lake.format=hudi")
    assert "needs --range or --all" in refusal(*tier, "--to", "hot", status=2)
    assert "not both" in refusal(*tier, "--all", "--range", day_in(1), status=2)
    assert 'column "day"' in refusal(*tier, "--range", "June", status=2)
    assert f'no range of table "t" holds {day_in(9)}' in refusal(
        *tier, "--range", day_in(9), "--to", "hot"
    )
    assert "no less than 1K" in refusal(*tier, "--all", "--to", "hot", "--io-limit", "5")
