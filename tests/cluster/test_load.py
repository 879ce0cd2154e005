"""puku load on a real cluster. The unit tests in tests/unit/tools cover how files are read."""

import contextlib
import gzip
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PUKU, Cluster, wait_for
from harness.programs import environment, tethered

pytestmark = pytest.mark.portable


def create(cluster: Cluster, table: str, partitions: str = "") -> None:
    columns = "(id INT PRIMARY KEY, name STRING, n INT NOT NULL DEFAULT 7)"
    cluster.puku("table", "create", f"CREATE TABLE {table} {columns} {partitions}")


def rows_of(cluster: Cluster, table: str) -> list[str]:
    return sorted(cluster.puku("scan", table, "--format", "csv").stdout.splitlines()[1:])


def test_each_operation_sets_only_the_columns_of_the_file(cluster: Cluster) -> None:
    create(cluster, "ops")
    done = cluster.puku("load", "ops", "-", "--op", "insert", stdin="id,name\n1,a\n2,b\n3,c\n")
    assert done.stdout.startswith("3 rows written to ops")
    assert done.stderr == ""
    cluster.puku("load", "ops", "-", stdin="n,id\n10,1\n40,4\n11,1\n")
    cluster.puku("load", "ops", "-", "--op", "update", stdin='{"id": 2, "name": null}\n')
    cluster.puku("load", "ops", "-", "--op", "delete", stdin="id,n,reason\n3,junk,left\n")
    assert rows_of(cluster, "ops") == ["1,a,11", "2,,7", "4,,40"]


def test_key_creates_the_table_from_a_spreadsheet_export(cluster: Cluster, tmp_path: Path) -> None:
    text = "Umsätze\r\n\r\nBetrag;PLZ;Tag\r\n1.234,50;01067;01.02.2024\r\nNA;80331;13.02.2024\r\n"
    path = tmp_path / "export.csv.gz"
    path.write_bytes(gzip.compress(text.encode("utf-16")))
    assert "--key" in cluster.puku("load", "sales", path, status=1).stderr

    done = cluster.puku("load", "sales", path, "--key", "plz")
    assert "the header is line 3" in done.stderr
    assert "PLZ STRING NOT NULL" in done.stderr
    assert rows_of(cluster, "sales") == ["01067,1234.5,2024-02-01", "80331,,2024-02-13"]
    cluster.puku("load", "sales", path, "--key", "plz")
    assert "PLZ" in cluster.puku("load", "sales", path, "--key", "tag", status=1).stderr


def test_an_ambiguous_file_creates_nothing(cluster: Cluster) -> None:
    load = ("load", "unsure", "-", "--key", "id")
    done = cluster.puku(*load, stdin="id,day\n1,01/02/2024\n", status=1)
    assert "--date-order" in done.stderr
    assert done.stdout.startswith("0 rows written")
    assert "unsure" not in cluster.puku("table", "list").stdout
    cluster.puku(*load, "--date-order", "mdy", stdin="id,day\n1,01/02/2024\n")
    assert rows_of(cluster, "unsure") == ["1,2024-01-02"]


def test_a_bad_line_stops_the_load_unless_skipped(cluster: Cluster, tmp_path: Path) -> None:
    create(cluster, "bad")
    path = tmp_path / "bad.csv"
    path.write_text("id,n\n1,1\n\n2,x\n3,3\n4\n")
    done = cluster.puku("load", "bad", path, status=1)
    assert f'{path}:4: column 2 ("n"): "x" is not a number' in done.stderr
    assert done.stdout.startswith("1 row written")
    assert rows_of(cluster, "bad") == ["1,,1"]

    done = cluster.puku("load", "bad", path, "--on-error", "skip", status=1)
    assert f"{path}:6: " in done.stderr
    assert "skipped 2 bad lines" in done.stderr
    assert done.stdout.startswith("2 rows written")
    assert rows_of(cluster, "bad") == ["1,,1", "3,,3"]


def test_refused_rows_are_reported_at_their_lines(cluster: Cluster) -> None:
    create(cluster, "refused", "PARTITION BY RANGE (id) (PARTITION 0 <= VALUES < 10)")
    load = ("load", "refused", "-", "--op", "insert", "--on-error", "skip")
    done = cluster.puku(*load, stdin='id,name\n1,"a\nb"\n1,again\n10,outside\n2,b\n', status=1)
    assert sorted(line.split(": ")[1] for line in done.stderr.splitlines()[:-1]) == [
        "<stdin>:4",
        "<stdin>:5",
    ]
    assert done.stdout.startswith("2 rows written")


def test_a_missing_file_is_named(cluster: Cluster, tmp_path: Path) -> None:
    done = cluster.puku("load", "none", tmp_path / "none.csv", "--key", "id", status=1)
    assert "none.csv" in done.stderr
    assert "no such file" in done.stderr


def test_a_slow_pipe_is_written_as_it_comes_until_ctrl_c(cluster: Cluster) -> None:
    create(cluster, "slow")
    command = tethered([PUKU, "load", "slow", "-", "--masters", cluster.master_addresses])
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment(), bufsize=0) as load:
        assert load.stdin
        assert load.stdout
        load.stdin.write(b"id\n1\n")
        wait_for("the first row", lambda: rows_of(cluster, "slow") == ["1,,7"])
        load.stdin.write(b"2\n")
        wait_for("the second row", lambda: len(rows_of(cluster, "slow")) == 2)
        load.send_signal(signal.SIGINT)
        assert load.wait(60) == 1
        assert load.stdout.read().startswith(b"2 rows written")


def test_a_terminal_gets_a_progress_bar(cluster: Cluster, tmp_path: Path) -> None:
    create(cluster, "watched")
    path = tmp_path / "rows.csv"
    path.write_text("id\n" + "".join(f"{i}\n" for i in range(5000)))
    ours, theirs = pty.openpty()
    command = tethered([PUKU, "load", "watched", path, "--masters", cluster.master_addresses])
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment()) as load:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # How a terminal says that the other side has closed.
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert load.returncode == 0
    assert shown.startswith(b"\rloading [-")
    assert b"\r\x1b[K5000 rows written" in shown


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"id;amt\n1;1\xa0234,50\n2;7,25\n", "--encoding"),
        (b"id,v\n1,a\n2\n", "--on-error skip"),
        (b"id,v\n1.23457E+15,a\n1.23457E+15,b\n", "rounded by a spreadsheet"),
        (b"Filter:,id,all\n\nid,v,w\n1,a,b\n", "--header-line 3"),
    ],
)
def test_a_load_that_must_stop_creates_nothing(
    cluster: Cluster, tmp_path: Path, content: bytes, complaint: str
) -> None:
    path = tmp_path / "doomed.csv"
    path.write_bytes(content)
    assert complaint in cluster.puku("load", "doomed", path, "--key", "id", status=1).stderr
    assert "doomed" not in cluster.puku("table", "list").stdout


def test_rounded_keys_of_text_get_a_note(cluster: Cluster) -> None:
    cluster.puku("table", "create", "CREATE TABLE cards (id STRING PRIMARY KEY)")
    done = cluster.puku("load", "cards", "-", stdin="id\n1.23457E+15\n1.23457E+15\nA7\n")
    assert "2 keys such as 1.23457E+15 may have been rounded" in done.stderr
