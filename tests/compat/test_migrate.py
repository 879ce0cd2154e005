"""puku migrate, between Puku and real Kudu."""

import json
import random
import signal
import subprocess
import threading
import time

import pytest

from harness import STORES, Cluster, wait_for
from harness.programs import PUKU, environment, run_puku, tethered

KUDU_HISTORY_S = 86400
HISTORY_KEY = "kudu.table.history_max_age_sec"
SHORT_ROUNDS = "1ms"  # As the --interval: a round copies for 20 ms.


@pytest.fixture(scope="module")
def kudu(tmp_path_factory):
    flags = [f"--tablet_history_max_age_sec={KUDU_HISTORY_S}", "--flush_threshold_secs=1"]
    with Cluster(tmp_path_factory.mktemp("kudu"), STORES["kudu"], tserver_flags=flags) as started:
        yield started


@pytest.fixture
def puku(cluster):
    return cluster


def load(store, table, rows, op="upsert"):
    if rows:
        store.puku("load", table, "-", "--op", op, stdin="\n".join(map(json.dumps, rows)))


def rows_in(store, table):
    return sorted(store.puku("scan", table, "--format", "jsonl").stdout.splitlines())


def values_in(store, table):
    return {row["id"]: row["v"] for row in map(json.loads, rows_in(store, table))}


def count_in(store, table):
    return int(store.puku("scan", table, "--count", status=None).stdout or 0)


def ddl(store, table):
    return store.puku("table", "describe", table, "--ddl").stdout


def tables_in(store):
    listing = store.puku("table", "list", "--format", "jsonl").stdout
    return {json.loads(line)["name"] for line in listing.splitlines()}


class Migration:
    """One command line, which may be run to its end, or started, killed and started again."""

    def __init__(self, folder, source, target, pattern, *flags):
        self.arguments = ["migrate", pattern, "--state", folder / "state", "--format", "jsonl"]
        self.arguments += ["--from", source.master_addresses, "--to", target.master_addresses]
        self.arguments += flags
        self.notes_path = folder / "notes.txt"
        self.process = None

    def run(self, *flags, status=0):
        done = run_puku(*self.arguments, *flags, status=status)
        self.notes = done.stderr
        return self._report(done.stdout)

    def start(self, interval="20ms"):
        command = [PUKU, *self.arguments, "--follow", "--interval", interval]
        with self.notes_path.open("w") as notes:
            self.process = subprocess.Popen(
                tethered(command),
                env=environment(),
                stdout=subprocess.PIPE,
                stderr=notes,
                text=True,
            )

    def await_following(self):
        def following():
            assert self.process.poll() is None, self.notes_path.read_text()
            return "following the changes" in self.notes_path.read_text()

        wait_for("the migration to follow", following)

    def kill(self):
        self.process.kill()
        self.process.communicate()
        assert self.process.returncode == -signal.SIGKILL, self.notes_path.read_text()

    def stop(self, status=0):
        self.process.send_signal(signal.SIGINT)
        output, _ = self.process.communicate(timeout=120)
        self.notes = self.notes_path.read_text()
        assert self.process.returncode in ((0, 1) if status is None else (status,)), self.notes
        return self._report(output)

    @staticmethod
    def _report(output):
        return {record["table"]: record for record in map(json.loads, output.splitlines())}


class Writer(threading.Thread):
    """Upserts and deletes few keys, so that rows come and go within every window."""

    def __init__(self, store, table, model, seed):
        super().__init__()
        self.store, self.table, self.model = store, table, model
        self.random = random.Random(seed)
        self.batches = 0
        self.stopping = False
        self.failure = None

    def run(self):
        try:
            while not self.stopping:
                self._write_batch()
                self.batches += 1
        except Exception as failure:
            self.failure = failure

    def _write_batch(self):
        new = {key: self.random.randrange(10**9) for key in self.random.sample(range(400), 60)}
        load(self.store, self.table, [{"id": key, "v": value} for key, value in new.items()])
        self.model.update(new)
        gone = self.random.sample(sorted(self.model), 50)
        load(self.store, self.table, [{"id": key} for key in gone], "delete")
        for key in gone:
            del self.model[key]

    def await_batches(self, count):
        goal = self.batches + count
        wait_for("more writes", lambda: self.failure or self.batches >= goal)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stopping = True
        self.join()
        if self.failure:
            raise self.failure


def create_simple(store, name, rows=0, clauses="PARTITION BY HASH (id) PARTITIONS 2"):
    store.puku("table", "create", f"CREATE TABLE `{name}` (id INT PRIMARY KEY, v BIGINT) {clauses}")
    if rows:
        store.puku("load", name, "-", stdin="id,v\n" + "".join(f"{i},{i}\n" for i in range(rows)))
    return {i: i for i in range(rows)}


EVERY_TYPE = """CREATE TABLE `all.types` (
  name STRING ENCODING PREFIX_ENCODING, amount DECIMAL(38,2), day DATE, flag BOOLEAN DEFAULT true,
  tiny TINYINT, small SMALLINT, big BIGINT COMPRESSION LZ4, single FLOAT, twice DOUBLE,
  short VARCHAR(4) COMMENT 'it''s short', raw BINARY, seen TIMESTAMP,
  PRIMARY KEY (name, amount, day)
) PARTITION BY HASH (name) PARTITIONS 2, RANGE (day) (
  PARTITION VALUES < '2000-01-01',
  PARTITION '2010-01-01' <= VALUES HASH (amount, day) PARTITIONS 3
) COMMENT 'one of each' TBLPROPERTIES ('kudu.table.history_max_age_sec' = '7200',
  'kudu.table.maintenance_priority' = '2', 'kudu.table.disable_compaction' = 'true')"""


def test_tables_arrive_as_they_are_either_way(kudu, puku, tmp_path):
    kudu.puku("table", "create", EVERY_TYPE)
    extremes = {
        "tiny": -128,
        "small": 32767,
        "big": -(2**63),
        "single": "NaN",
        "twice": "-Infinity",
    }
    rows = [
        {"name": name, "amount": amount, "day": day, "short": "äöüß", **more}
        for name in ("", "a\0b", "é")
        for amount in ("-" + "9" * 36, "-0.01", "0", "9" * 36)
        for day, more in (("0001-01-01", extremes), ("9999-12-31", {"flag": None}))
    ]
    load(kudu, "all.types", rows)
    create_simple(kudu, "all, too", 10)
    create_simple(kudu, "allowed", 10)

    migration = Migration(tmp_path, kudu, puku, "all.*,all\\, too")
    assert {r["result"] for r in migration.run("--dry-run").values()} == {"to create"}
    assert not tables_in(puku) & {"all.types", "all, too"}
    assert not (tmp_path / "state").exists()

    report = migration.run()
    assert {name: (r["result"], r["rows"], r["changed_since"]) for name, r in report.items()} == {
        "all.types": ("verified", 24, 0),
        "all, too": ("verified", 10, 0),
    }
    assert "allowed" not in tables_in(puku)
    assert rows_in(puku, "all.types") == rows_in(kudu, "all.types")
    assert ddl(puku, "all.types") == ddl(kudu, "all.types")
    assert f"'{HISTORY_KEY}' = '{KUDU_HISTORY_S}'" in ddl(puku, "all, too")

    kudu.puku("table", "drop", "all.types")
    assert Migration(tmp_path, puku, kudu, "all.types").run()["all.types"]["result"] == "verified"
    assert rows_in(kudu, "all.types") == rows_in(puku, "all.types")
    assert ddl(kudu, "all.types") == ddl(puku, "all.types")


def test_cutover_and_rollback_under_writes(kudu, puku, tmp_path):
    model = create_simple(kudu, "live", 2000)
    for seed, (source, target) in enumerate([(kudu, puku), (puku, kudu)]):
        migration = Migration(tmp_path, source, target, "live", *["--overwrite"] * seed)
        with Writer(source, "live", model, seed) as writer:
            writer.await_batches(2)
            for _ in range(4):
                migration.start()
                migration.await_following()
                writer.await_batches(2)
                migration.kill()
                writer.await_batches(1)
            migration.start()
            migration.await_following()
            writer.await_batches(2)
        record = migration.stop()["live"]
        assert (record["result"], record["rows"], record["changed_since"]) == (
            "verified",
            len(model),
            0,
        )
        assert values_in(target, "live") == model
        assert "comparing" not in migration.notes  # It followed by diff scans alone.
    assert HISTORY_KEY not in ddl(kudu, "live")  # So Kudu's table is still an unaltered one.


def test_a_row_that_came_and_went_while_it_was_down(kudu, puku, tmp_path):
    create_simple(kudu, "brief", 3)
    migration = Migration(tmp_path, kudu, puku, "brief")
    migration.start()
    migration.await_following()
    load(kudu, "brief", [{"id": 9, "v": 9}])
    wait_for("the row to arrive", lambda: count_in(puku, "brief") == 4)
    migration.kill()
    load(kudu, "brief", [{"id": 9}], "delete")
    assert migration.run()["brief"]["result"] == "verified"
    assert values_in(puku, "brief") == {0: 0, 1: 1, 2: 2}


def test_a_copy_goes_on_where_it_was_killed(kudu, puku, tmp_path):
    model = create_simple(
        kudu, "large", 200_000, "TBLPROPERTIES ('kudu.num_tablet_replicas' = '1')"
    )
    migration = Migration(tmp_path, kudu, puku, "large")
    migration.start()
    wait_for("the first rows", lambda: count_in(puku, "large"))
    migration.kill()
    arrived = count_in(puku, "large")
    load(kudu, "large", [{"id": 0}, {"id": 199_999}], "delete")
    record = migration.run()["large"]
    assert (record["result"], record["rows"]) == ("verified", len(model) - 2)
    assert record["written"] <= len(model) - arrived + 2


@pytest.mark.parametrize("inwards", [True, False], ids=["from Kudu", "to Kudu"])
def test_a_tablet_is_copied_over_many_rounds_and_runs(kudu, puku, tmp_path, inwards):
    source, target = (kudu, puku) if inwards else (puku, kudu)
    name = f"long_{inwards}"
    source.puku(
        "table",
        "create",
        f"CREATE TABLE {name} (a DECIMAL(20,1), b STRING, c DATE, v STRING, PRIMARY KEY (a, b, c))"
        " TBLPROPERTIES ('kudu.num_tablet_replicas' = '1')",
    )
    keys = [
        {"a": f"{i // 100 - 8}.5", "b": "\0" * (i % 10), "c": f"{1965 + i // 10 % 10}-01-01"}
        for i in range(1600)
    ]
    load(source, name, [key | {"v": "x" * 8000} for key in keys])
    migration = Migration(tmp_path, source, target, name)
    pick = random.Random(1)
    for run in range(3):
        arrived = count_in(target, name)
        migration.start(SHORT_ROUNDS)
        # More than the changes to rows that are yet to be copied can account for.
        goal = min(arrived + 200, 1400)
        wait_for("more rows", lambda goal=goal: count_in(target, name) >= goal)
        migration.kill()
        changed = pick.sample(keys, 80)
        load(source, name, [key | {"v": str(run)} for key in changed])
        load(source, name, changed[:40], "delete")
    arrived = count_in(target, name)
    record = migration.run("--interval", SHORT_ROUNDS)[name]
    assert record["result"] == "verified"
    assert record["written"] <= len(keys) - arrived + 3 * 80
    assert rows_in(target, name) == rows_in(source, name)


@pytest.mark.parametrize("inwards", [True, False], ids=["from Kudu", "to Kudu"])
def test_alters_are_followed(kudu, puku, tmp_path, inwards):
    source, target = (kudu, puku) if inwards else (puku, kudu)
    name = f"altered_{inwards}"
    ranges = "PARTITION BY RANGE (id) (PARTITION VALUES < 10, PARTITION 10 <= VALUES < 20)"
    create_simple(source, name, 20, f"{ranges} TBLPROPERTIES ('{HISTORY_KEY}' = '600')")
    migration = Migration(tmp_path, source, target, f"{name}*")
    migration.start()
    migration.await_following()
    for actions, rows in [
        ("ADD COLUMN w INT NOT NULL DEFAULT 7, ALTER COLUMN w SET DEFAULT 8", [{"id": 1, "w": 1}]),
        ("RENAME COLUMN v TO x, RENAME COLUMN w TO v, RENAME COLUMN x TO w", [{"id": 2, "v": 2}]),
        ("DROP COLUMN w, ADD COLUMN w STRING", [{"id": 3, "w": "three"}]),
        ("ADD RANGE PARTITION 20 <= VALUES, RENAME COLUMN id TO k", [{"k": 25}]),
        (
            "DROP RANGE PARTITION 10 <= VALUES < 20, ADD RANGE PARTITION 10 <= VALUES < 20",
            [{"k": 15}],
        ),
        ("DROP RANGE PARTITION 20 <= VALUES, SET OWNER USER other", [{"k": 4, "w": "four"}]),
    ]:
        source.puku("table", "alter", f"ALTER TABLE {name} {actions}")
        load(source, name, rows)
        expected = rows_in(source, name)
        wait_for(
            f"the target to follow {actions}",
            lambda expected=expected: (
                expected
                == sorted(
                    target.puku("scan", name, "--format=jsonl", status=None).stdout.splitlines()
                )
            ),
        )
    source.puku("table", "alter", f"ALTER TABLE {name} RENAME TO renamed_{inwards}")
    create_simple(source, f"{name}_late", 5)
    report = migration.stop()
    assert {table: (r["result"], r["rows"]) for table, r in report.items()} == {
        f"renamed_{inwards}": ("verified", 11),
        f"{name}_late": ("verified", 5),
    }
    assert ddl(target, f"renamed_{inwards}") == ddl(source, f"renamed_{inwards}")


def test_kudu_is_spared_the_diff_scan_that_crashes_it(kudu, puku, tmp_path):
    kudu.puku("table", "create", "CREATE TABLE frail (id INT PRIMARY KEY, v BIGINT, last STRING)")
    load(kudu, "frail", [{"id": i, "v": i, "last": "text"} for i in range(3000)])
    vouched = Migration(tmp_path / "vouched", kudu, puku, "frail", "--diff-altered")
    vouched.run()
    kudu.puku("table", "alter", "ALTER TABLE frail DROP COLUMN last")
    assert "--diff-altered" in kudu.puku("scan", "frail", "--since", "-1m", status=1).stderr
    unaware = Migration(tmp_path / "unaware", kudu, puku, "frail", "--overwrite")
    for value, (migration, advice) in enumerate(
        [(vouched, "adding any"), (unaware, "--diff-altered")]
    ):
        migration.run()
        load(kudu, "frail", [{"id": i, "v": -1 - value} for i in range(0, 3000, 3)])
        record = migration.run()["frail"]
        assert (record["written"], record["changed_since"]) == (1000, 0)
        assert advice in migration.notes

    kudu.puku("table", "alter", "ALTER TABLE frail ADD COLUMN newest INT")
    assert vouched.run("--overwrite")["frail"]["changed_since"] == 0
    assert "comparing" not in vouched.notes


def test_immutable_values_and_row_numbers_carry_over(kudu, puku, tmp_path):
    kudu.puku(
        "table",
        "create",
        "CREATE TABLE odd (id INT, v BIGINT IMMUTABLE, NON UNIQUE PRIMARY KEY (id)) "
        "PARTITION BY HASH (id) PARTITIONS 2",
    )
    load(kudu, "odd", [{"id": 1, "v": v} for v in range(3)], "insert")
    migration = Migration(tmp_path, kudu, puku, "odd")
    migration.run()
    second = {"id": 1, "auto_incrementing_id": 2}
    load(kudu, "odd", [second], "delete")
    load(kudu, "odd", [second | {"v": 20}])
    migration.run()
    for store in kudu, puku:
        load(store, "odd", [{"id": 1, "v": 4}], "insert")
    rows = [json.loads(row) for row in rows_in(puku, "odd")]
    assert [(r["auto_incrementing_id"], r["v"]) for r in rows] == [(1, 0), (2, 20), (3, 2), (4, 4)]
    assert rows_in(kudu, "odd") == rows_in(puku, "odd")


def test_history_that_is_gone_is_made_up_for(kudu, puku, tmp_path):
    model = create_simple(puku, "forgetful", 100, "TBLPROPERTIES ('history' = '2s')")
    migration = Migration(tmp_path, puku, kudu, "forgetful")
    migration.run()
    assert f"'{HISTORY_KEY}' = '2'" in ddl(kudu, "forgetful")
    load(puku, "forgetful", [{"id": 5}], "delete")
    time.sleep(2.1)
    load(puku, "forgetful", [{"id": 6, "v": 60}, {"id": 100, "v": 0}])
    assert migration.run()["forgetful"]["written"] == 3
    assert "history no longer reaches back" in migration.notes
    del model[5]
    assert values_in(kudu, "forgetful") == model | {6: 60, 100: 0}


def test_rows_of_others_are_found_and_kept(kudu, puku, tmp_path):
    model = create_simple(kudu, "shared", 10)
    migration = Migration(tmp_path, kudu, puku, "shared")
    migration.start()
    migration.await_following()
    load(puku, "shared", [{"id": 1, "v": -1}, {"id": 2, "v": None}, {"id": 50, "v": 50}])
    load(puku, "shared", [{"id": 3}], "delete")
    assert migration.stop(status=1)["shared"]["result"] == "differs"
    assert "1 missing, 2 different and 1 extra rows" in migration.notes

    theirs = values_in(puku, "shared")
    stranger = Migration(tmp_path / "elsewhere", kudu, puku, "shared")
    for each in migration, stranger:
        assert each.run(status=1)["shared"]["result"] == "blocked"
        assert "--overwrite" in each.notes
    assert values_in(puku, "shared") == theirs

    assert migration.run("--overwrite")["shared"]["written"] == 4
    assert values_in(puku, "shared") == model
    load(puku, "shared", [{"id": 51, "v": 51}])  # The cutover has happened.
    assert migration.run(status=1)["shared"]["result"] == "blocked"


@pytest.mark.parametrize("killed", [True, False], ids=["after kill -9", "after its end"])
def test_a_stray_run_undoes_nothing_after_a_cutover(kudu, puku, tmp_path, killed):
    changes = {
        "written": lambda name: load(puku, name, [{"id": 1, "v": -1}, {"id": 9, "v": 9}]),
        "tuned": lambda name: puku.puku("table", "set", name, "history=1h"),
        "widened": lambda name: puku.puku("table", "alter", f"ALTER TABLE {name} ADD COLUMN w INT"),
        "dropped": lambda name: puku.puku("table", "drop", name, "--keep", "1h"),
    }
    names = [f"stray_{killed}_{kind}" for kind in changes]
    for name in names:
        create_simple(kudu, name, 3, "TBLPROPERTIES ('kudu.num_tablet_replicas' = '1')")
    migration = Migration(tmp_path, kudu, puku, f"stray_{killed}_*")
    migration.start()
    migration.await_following()
    migration.kill() if killed else migration.stop()
    for name, change in zip(names, changes.values(), strict=True):
        change(name)
        before = ddl(puku, name), rows_in(puku, name)
        assert Migration(tmp_path, kudu, puku, name).run(status=1)[name]["result"] == "blocked"
        assert (ddl(puku, name), rows_in(puku, name)) == before


def test_a_cutover_is_refused_while_the_source_is_written(kudu, puku, tmp_path):
    model = create_simple(kudu, "restless", 100_000)
    migration = Migration(tmp_path, kudu, puku, "restless")
    with Writer(kudu, "restless", model, 0):

        def attempt():  # The verification may fall between two writes.
            migration.start()
            migration.await_following()
            return migration.stop(status=None)["restless"]["result"] == "behind"

        wait_for("a write during the verification", attempt)
    assert migration.process.returncode == 1
    assert "do not cut over yet" in migration.notes


def test_tables_that_swap_names_or_go(kudu, puku, tmp_path):
    for rows, name in enumerate(["swap_a", "swap_b", "swap_gone"], 1):
        create_simple(puku, name, rows, "TBLPROPERTIES ('kudu.table.disable_compaction' = 'true')")
    migration = Migration(tmp_path, puku, kudu, "swap_*", "--replicas", "1")
    migration.run()
    for old, new in ("a", "c"), ("b", "a"), ("c", "b"):
        puku.puku("table", "alter", f"ALTER TABLE swap_{old} RENAME TO swap_{new}")
    puku.puku("table", "set", "swap_a", "history=1h")
    migration.start()
    migration.await_following()
    puku.puku("table", "drop", "swap_gone", "--keep", "1h")
    results = {name: record["result"] for name, record in migration.stop().items()}
    assert results == {"swap_a": "verified", "swap_b": "verified", "swap_gone": "dropped"}
    assert (count_in(kudu, "swap_a"), count_in(kudu, "swap_b")) == (2, 1)
    assert f"'{HISTORY_KEY}' = '3600'" in ddl(kudu, "swap_a")


@pytest.mark.parametrize("flags", [[], ["--overwrite"]], ids=["plain", "overwriting"])
def test_a_new_table_takes_the_name_but_not_the_copy_of_an_old_one(kudu, puku, tmp_path, flags):
    name = f"rotated{len(flags)}"
    old = create_simple(puku, name, 10)
    migration = Migration(tmp_path, puku, kudu, f"{name}*", *flags)
    migration.run()
    puku.puku("table", "alter", f"ALTER TABLE {name} RENAME TO {name}_old")
    new = create_simple(puku, name, 3)
    assert [r["result"] for r in migration.run().values()] == ["verified"] * 2
    assert (values_in(kudu, name), values_in(kudu, f"{name}_old")) == (new, old)


def test_a_range_that_the_source_drops_after_a_cutover_is_kept(kudu, puku, tmp_path):
    ranges = "PARTITION BY RANGE (id) (PARTITION VALUES < 10, PARTITION 10 <= VALUES)"
    model = create_simple(kudu, "aging", 12, ranges)
    migration = Migration(tmp_path, kudu, puku, "aging")
    migration.start()
    migration.await_following()
    migration.kill()
    load(puku, "aging", [{"id": 50, "v": 50}])
    kudu.puku("table", "alter", "ALTER TABLE aging DROP RANGE PARTITION 10 <= VALUES")
    assert migration.run(status=1)["aging"]["result"] == "blocked"
    assert values_in(puku, "aging") == model | {50: 50}


def test_all_that_blocks_is_named_before_anything_is_begun(kudu, puku, tmp_path):
    columns = ", ".join(f"c{i} INT" for i in range(300))
    puku.puku("table", "create", f"CREATE TABLE b_wide (id INT PRIMARY KEY, {columns})")
    create_simple(puku, "b_many", clauses="PARTITION BY HASH (id) PARTITIONS 61")
    create_simple(puku, "b_other")
    create_simple(kudu, "b_other", clauses="PARTITION BY HASH (id) PARTITIONS 3")
    create_simple(puku, "b_fine")
    create_simple(puku, "b_empty")
    kudu.puku(
        "table",
        "create",
        "CREATE TABLE b_empty (id INT PRIMARY KEY, v STRING) PARTITION BY HASH (id) PARTITIONS 2",
    )

    migration = Migration(tmp_path, puku, kudu, "b_*")
    assert {name: r["result"] for name, r in migration.run(status=1).items()} == {
        "b_wide": "blocked",
        "b_many": "blocked",
        "b_other": "blocked",
        "b_empty": "blocked",
        "b_fine": "to create",
    }
    assert '"b_wide": it has 301 columns, and Kudu allows 300' in migration.notes
    assert (
        '"b_many": its 61 tablets have 183 replicas, and Kudu creates at most 180'
        in migration.notes
    )
    assert '"b_other": Kudu has a table of that name with another key' in migration.notes
    assert "b_fine" not in tables_in(kudu)

    for source, pattern, flags, phrase in [
        (puku, "b_fine", ["--replicas", "5"], "5 replicas, and Kudu has 3 live tablet servers"),
        (puku, "b_fine,b_none", [], 'no table of the source matches "b_none"'),
        (kudu, "b_other", ["--overwrite"], "the same cluster"),
    ]:
        refused = Migration(tmp_path, source, kudu, pattern, *flags)
        refused.run(status=1)
        assert phrase in refused.notes
