"""Transactions from C and from `puku load`. `make test-transactions` has the longer tests."""

import contextlib
import signal
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PUKU, PUKU_BUILD, Cluster, wait_for
from harness.programs import environment, run, tethered
from harness.transactions import OPEN, unfinished

RANGES = "PARTITION VALUES < 10, PARTITION 10 <= VALUES < 20, PARTITION 20 <= VALUES < 30"
OLD = ["1,old", "11,old", "21,old"]


def csv(rows: list[str]) -> str:
    return "\n".join(["id,name", *rows, ""])


def rows_of(cluster: Cluster, table: str) -> list[str]:
    return cluster.puku("scan", table, "--ordered", "--format", "csv").stdout.splitlines()[1:]


@pytest.fixture(scope="module")
def created(cluster: Cluster) -> Cluster:
    columns = "(id INT PRIMARY KEY, name STRING)"
    cluster.puku("table", "create", f"CREATE TABLE t {columns} PARTITION BY RANGE (id) ({RANGES})")
    return cluster


@pytest.fixture
def loaded(created: Cluster) -> Cluster:
    created.puku("load", "t", "-", "--overwrite", stdin=csv(OLD))
    return created


@pytest.mark.threads
def test_the_public_api(cluster: Cluster) -> None:
    program = PUKU_BUILD / "bin" / "libpuku_transaction_test"
    run([program], env={"PUKU_MASTERS": cluster.master_addresses})


@pytest.mark.threads
def test_rival_runs_of_the_example_each_count_once(cluster: Cluster) -> None:
    columns = "(id BIGINT PRIMARY KEY, balance BIGINT NOT NULL)"
    partitions = "RANGE (id) (PARTITION VALUES < 2, PARTITION 2 <= VALUES)"
    cluster.puku("table", "create", f"CREATE TABLE accounts {columns} PARTITION BY {partitions}")
    cluster.puku("load", "accounts", "-", stdin="id,balance\n1,1000\n2,0\n")
    command = [str(PUKU_BUILD / "bin" / "transfer"), cluster.master_addresses, "1", "2"]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda power: run([*command, str(2**power)]), range(6)))
    assert rows_of(cluster, "accounts") == ["1,937", "2,63"]


@pytest.mark.parametrize(
    ("flags", "rows", "after"),
    [
        (["--atomic"], ["2,a", "11,b", "2,c"], ["1,old", "2,c", "11,b", "21,old"]),
        (["--atomic", "--op", "delete"], ["1,", "21,"], ["11,old"]),
        (["--overwrite"], ["2,a", "11,old"], ["2,a", "11,old"]),
        (["--overwrite", "--op", "insert"], ["1,a"], ["1,a"]),
        (["--overwrite", "--allow-empty"], [], []),
        (["--overwrite", "--range", "VALUES < 20"], ["2,a"], ["2,a", "21,old"]),
        (["--overwrite", "--range", "written"], ["2,a", "22,b"], ["2,a", "11,old", "22,b"]),
        (["--overwrite", "--range", "written"], [], OLD),
        (["--overwrite", "--range", "VALUES < 10", "--range", "VALUES < 30"], ["2,a"], ["2,a"]),
    ],
)
def test_a_load(loaded: Cluster, flags: list[str], rows: list[str], after: list[str]) -> None:
    done = loaded.puku("load", "t", "-", *flags, stdin=csv(rows))
    assert done.stdout.startswith(f"{len(rows)} row")
    assert ("replacing the ranges" in done.stdout) == ("--range" in flags)
    assert rows_of(loaded, "t") == after


def test_skipped_lines_fail_the_command_and_not_the_commit(loaded: Cluster) -> None:
    flags = ["--overwrite", "--on-error", "skip"]
    done = loaded.puku("load", "t", "-", *flags, stdin=csv(["2,a", "x,b", "3,c"]), status=1)
    assert done.stdout.startswith("2 rows written")
    assert "skipped 1 bad line" in done.stderr
    assert rows_of(loaded, "t") == ["2,a", "3,c"]


@pytest.mark.parametrize(
    ("flags", "content", "complaint"),
    [
        (["--atomic"], csv(["2,a", "x,b"]), "stopped after 1 bad line"),
        (["--atomic", "--op", "insert"], csv(["2,a", "21,b"]), ":3:"),
        (["--atomic", "--op", "delete"], csv(["1,", "2,"]), ":3:"),
        (["--overwrite"], csv(["2,a", "99,b"]), "no range"),
        (["--overwrite", "--op", "insert"], csv(["2,a", "2,b"]), ":3:"),
        (["--overwrite"], csv([]), "--allow-empty"),
        (["--overwrite"], "", "empty"),
        (["--overwrite", "--on-error", "skip", "--allow-empty"], csv(["x,a"]), "more bad lines"),
        (["--overwrite", "--on-error", "skip"], csv(["2,a", "x,b", "y,c"]), "more bad lines"),
        (["--overwrite", "--range", "VALUES < 10"], csv(["2,a", "12,b"]), "outside the --range"),
        (["--overwrite", "--range", "VALUES < 15"], csv(["2,a"]), "--range VALUES < 15"),
        (["--overwrite", "--range", "15 <= VALUES"], csv(["22,a"]), "[10, 20)"),
        (
            ["--overwrite", "--range", "VALUES < 10", "--range", "20 <= VALUES"],
            csv(["2,a"]),
            "no rows for --range 20 <= VALUES",
        ),
    ],
)
def test_a_load_that_fails_changes_nothing(
    loaded: Cluster, flags: list[str], content: str, complaint: str
) -> None:
    done = loaded.puku("load", "t", "-", *flags, stdin=content, status=1)
    assert complaint in done.stderr
    assert done.stdout.startswith("0 rows written")
    assert rows_of(loaded, "t") == OLD
    assert not [each for each in unfinished(loaded) if each.state == OPEN]


@pytest.mark.parametrize(
    "flags",
    [
        ["--range", "VALUES < 10"],
        ["--atomic", "--allow-empty"],
        ["--overwrite", "--op", "delete"],
        ["--overwrite", "--range", "VALUES < 'x'"],
        ["--overwrite", "--range", "written", "--range", "VALUES < 10"],
    ],
)
def test_flags_that_do_not_go_together(created: Cluster, flags: list[str]) -> None:
    created.puku("load", "t", "-", *flags, stdin=csv(["2,a"]), status=2)


def test_a_bare_value_for_a_range_is_shown_the_form(created: Cluster) -> None:
    done = created.puku("load", "t", "-", "--overwrite", "--range", "5", stdin="", status=2)
    assert "Give bounds such as" in done.stderr


@contextlib.contextmanager
def overwriting(cluster: Cluster) -> Iterator[subprocess.Popen[bytes]]:
    """A load that has written to two tablets, and waits for more."""
    command = [str(PUKU), "load", "t", "-", "--overwrite", "--masters", cluster.master_addresses]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        tethered(command), stdin=pipe, stdout=pipe, env=environment(), bufsize=0
    ) as load:
        assert load.stdin
        load.stdin.write(csv(["2,new", "12,new"]).encode())
        wait_for(
            "its rows",
            lambda: [t for t in unfinished(cluster) if t.state == OPEN and t.tablets >= 2],
        )
        assert rows_of(cluster, "t") == OLD
        yield load


def test_ctrl_c_and_kill_leave_the_table_as_it_was(loaded: Cluster) -> None:
    with overwriting(loaded) as load:
        load.send_signal(signal.SIGINT)
        assert load.wait(60) == 1
        assert b"the table is as it was" in load.communicate()[0]
    assert not [each for each in unfinished(loaded) if each.state == OPEN]
    with overwriting(loaded) as load:
        load.kill()
    assert rows_of(loaded, "t") == OLD
    loaded.puku("load", "t", "-", "--overwrite", stdin=csv(["2,next"]))  # It holds nothing up.
    assert rows_of(loaded, "t") == ["2,next"]
