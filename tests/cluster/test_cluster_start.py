"""puku cluster start, and the servers' own start and stop."""

import contextlib
import os
import re
import signal
import socket
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import PUKU, Cluster, run_puku, wait_for
from harness.object_stores import fetch
from harness.programs import environment, run, tethered


@dataclass
class Started:
    process: subprocess.Popen[str]
    lines: list[str]  # What it printed, up to the line that says it is ready.

    @property
    def address(self) -> str:
        return self.lines[-1].split()[-1]

    @property
    def children(self) -> dict[str, int]:
        return {line.split()[1]: int(line.split()[3]) for line in self.lines[:4]}

    def puku(self, *arguments: str, stdin: str = "") -> str:
        return run_puku(*arguments, "--masters", self.address, stdin=stdin).stdout


@contextlib.contextmanager
def started(*arguments: str | Path) -> Iterator[Started]:
    pipe = subprocess.PIPE
    command = tethered([PUKU, *arguments])
    with subprocess.Popen(
        command, stdout=pipe, stderr=pipe, env=environment(), text=True
    ) as process:
        try:
            assert process.stdout
            assert process.stderr
            lines: list[str] = []
            while not lines or not re.match(r"\w+ ready\b", lines[-1]):
                lines.append(process.stdout.readline())
                assert lines[-1], process.stderr.read()
            yield Started(process, lines)
        finally:
            process.kill()


def has_ended(pid: int) -> bool:
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_a_secure_cluster_stays_secure(tmp_path: Path) -> None:
    start = ("cluster", "start", "--dir", tmp_path / "it's", "--port", "0", "--fsync", "off")
    assert "add --secure" in run_puku(*start, "--http", "0.0.0.0:0", status=2).stderr
    for flags, tables in ((["--secure"], "t"), ([], "u")):
        with started(*start, *flags) as cluster:
            assert cluster.process.stderr
            export = cluster.process.stderr.readline().partition("in another shell: ")[2]
            ddl = f"CREATE TABLE {tables} (k INT PRIMARY KEY)"
            run(["sh", "-c", f'{export}"$0" table create "$1"', PUKU, ddl])
            refused = run_puku("table", "list", "--masters", cluster.address, status=1)
            assert "needs a token" in refused.stderr
            cluster.process.terminate()
            assert cluster.process.wait(30) == 0


def test_a_restart_brings_back_the_ports_and_the_data(tmp_path: Path) -> None:
    with started("cluster", "start", "--dir", tmp_path, "--port", "0") as first:
        subjects = ["master", *["tserver"] * 3, "lake", "catalog", "pages", "cluster"]
        assert [line.split()[0] for line in first.lines] == subjects
        assert first.lines[4].split() == ["lake", str(tmp_path / "lake")]
        first.puku("load", "t", "-", "--key", "id", stdin="id\n1\n2\n")
        assert "running already" in run_puku("cluster", "start", "--dir", tmp_path, status=1).stderr
        first.process.send_signal(signal.SIGINT)
        assert first.process.wait(60) == 0
        assert all(map(has_ended, first.children.values()))
    assert "tserver ready" in (tmp_path / "tserver3.log").read_text()

    with started("cluster", "start", "--dir", tmp_path) as second:
        assert list(second.children) == list(first.children)
        assert second.puku("scan", "t", "--count") == "2\n"


def test_it_outlives_a_child_but_no_child_outlives_it(tmp_path: Path) -> None:
    flags = ("--port", "0", "--fsync", "off", "--memory", "256M")
    with started("cluster", "start", "--dir", tmp_path, *flags) as cluster:
        cluster.puku("load", "t", "-", "--key", "id", stdin="id\n1\n")
        address, pid = list(cluster.children.items())[-1]
        assert "--fsync=off\0--memory=256M" in Path(f"/proc/{pid}/cmdline").read_text()
        os.kill(pid, signal.SIGKILL)
        assert cluster.process.stderr
        report = next(line for line in cluster.process.stderr if "pid" in line)
        assert f"tserver {address} (pid {pid}) was killed by signal 9" in report
        assert "to bring it back" in cluster.process.stderr.readline()
        cluster.puku("load", "t", "-", stdin="id\n2\n")
        assert cluster.puku("scan", "t", "--count") == "2\n"

        cluster.process.kill()
        wait_for("the servers to end", lambda: all(map(has_ended, cluster.children.values())))


def test_a_port_in_use_is_named(tmp_path: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        cluster = run_puku("cluster", "start", "--dir", tmp_path / "c", "--port", port, status=1)
        listen = ("--listen", f"127.0.0.1:{port}")
        master = run_puku("master", "--dir", tmp_path / "m", *listen, status=1)
    for done in (cluster, master):
        assert f"127.0.0.1:{port}" in done.stderr
        assert "in use" in done.stderr
    assert "--port" in cluster.stderr


def test_servers_say_where_they_listen_and_exit_with_0(tmp_path: Path) -> None:
    anywhere = ("--listen", "127.0.0.1:0")
    with (
        started("master", "--dir", tmp_path / "m", *anywhere) as master,
        started("tserver", "--dir", tmp_path / "t", *anywhere, "--masters", master.address) as ts,
    ):
        wait_for("it to register", lambda: ts.address in master.puku("cluster", "status"))
        for server, stop in ((ts, signal.SIGINT), (master, signal.SIGTERM)):
            server.process.send_signal(stop)
            assert server.process.wait(60) == 0


def test_masters_without_a_leader_are_told_from_no_cluster(tmp_path: Path) -> None:
    first, second, third = Cluster(tmp_path, masters=3, tservers=0).masters
    masters = ("--masters", f"{first.address},{second.address},{third.address}")
    with started("master", "--dir", tmp_path / "m", "--listen", first.address, *masters):
        done = run_puku("table", "list", *masters, "--timeout", "2s", status=1)
    assert "no master leads" in done.stderr
    assert "cluster start" not in done.stderr


@pytest.mark.parametrize("command", ["master", "cluster start"])
@pytest.mark.parametrize(
    ("flag", "phrase"),
    [
        ("--lake=hdfs://node/lake", "webhdfs://"),
        ("--lake=s3:/bucket", "s3://bucket/prefix"),
        ("--lake=", "an absolute path"),
        ("--http=host:http", "--http"),
    ],
)
def test_a_wrong_lake_or_http_address_is_explained(
    tmp_path: Path, command: str, flag: str, phrase: str
) -> None:
    assert phrase in run_puku(*command.split(), "--dir", tmp_path / "d", flag, status=2).stderr
    assert not (tmp_path / "d").exists()


def test_an_http_port_in_use_is_named(tmp_path: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        flags = ("--listen", "127.0.0.1:0", "--http", address)
        done = run_puku("master", "--dir", tmp_path, *flags, status=1)
    assert f"--http: could not listen on {address}" in done.stderr


def test_a_lake_may_be_relative_and_is_kept_and_the_printed_url_answers(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    with started("cluster", "start", "--port", "0", "--lake", "../my lake/") as cluster:
        assert cluster.lines[4].split(maxsplit=1) == ["lake", f"{tmp_path}/my lake\n"]
        url = cluster.lines[5].split()[1]
        assert fetch(f"{url}/nothing") == (404, b"there is no such page\n")
        cluster.process.send_signal(signal.SIGINT)
        assert cluster.process.wait(60) == 0
    with started("cluster", "start") as again:
        assert again.lines[4] == cluster.lines[4]
