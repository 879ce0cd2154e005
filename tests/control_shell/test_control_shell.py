"""The control shell, spoken to by field number: its flags, its refusals and its ends."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from harness import PUKU_BUILD, run_puku, wait_for
from harness.programs import environment, run, tethered
from harness.protobuf import Message
from harness.rpc import sized

KUDU = PUKU_BUILD / "libexec" / "puku" / "kudu"
CREATE, DESTROY, START, STOP, START_DAEMON, STOP_DAEMON, GET_MASTERS = range(1, 8)
KINIT, SET_FLAG, PAUSE, RESUME = range(11, 15)
FIRST_TSERVER = Message({1: 2, 2: 0})


class Shell:
    def __init__(self, process: subprocess.Popen[bytes], root: Path) -> None:
        assert process.stdin
        assert process.stdout
        self.process, self.root = process, root
        self.requests, self.replies = process.stdin, process.stdout

    def ask(self, kind: int, body: Message | None = None) -> Message:
        self.requests.write(sized(Message({kind: body or Message()}).encode()))
        self.requests.flush()
        return Message.decode(self.replies.read(int.from_bytes(self.replies.read(4), "big")))

    def error(self, kind: int, body: Message | None = None) -> str:
        return self.ask(kind, body).message(1).text(2)

    def create(self, master: Sequence[str] = (), tserver: Sequence[str] = ()) -> str:
        return self.error(CREATE, Message({1: 1, 2: 2, 4: str(self.root), 5: master, 6: tserver}))

    def start(self, master: Sequence[str] = (), tserver: Sequence[str] = ()) -> None:
        assert self.create(master, tserver) == ""
        assert self.error(START) == ""

    def servers(self) -> dict[str, tuple[int, list[str]]]:
        """The process id and command line of each server that runs, by its folder's name."""
        found = {}
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                words = path.read_text(errors="replace").split("\0")[:-1]
                if len(words) > 2 and words[2].startswith(f"--dir={self.root}/"):
                    found[Path(words[2]).name] = (int(path.parent.name), words)
        return found

    def end(self) -> str:
        """Waits, as Kudu's harness does, for the end of standard error."""
        log = self.process.communicate(timeout=60)[1].decode()
        assert "Sanitizer" not in log, log
        return log


@pytest.fixture
def shell(tmp_path: Path) -> Iterator[Shell]:
    root = tmp_path / "root"
    root.mkdir()
    pipe = subprocess.PIPE
    command = tethered([KUDU, "test", "mini_cluster", "--serialization=pb"])
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment(), start_new_session=True
    ) as process:
        try:
            yield Shell(process, root)
        finally:
            process.kill()


@pytest.mark.parametrize("number", [None, signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_however_it_ends(shell: Shell, number: signal.Signals | None) -> None:
    shell.start()
    assert len(shell.servers()) == 3
    assert shell.error(PAUSE, Message({1: FIRST_TSERVER})) == ""
    if number:
        os.killpg(shell.process.pid, number)
    shell.end()
    assert shell.process.returncode == -(number or 0)
    assert not shell.root.exists()
    assert not shell.servers()


def test_only_its_own_files_are_removed(shell: Shell) -> None:
    (shell.root / "notes").write_text("mine")
    shell.start()
    assert shell.error(DESTROY) == ""
    assert [path.name for path in shell.root.iterdir()] == ["notes"]
    assert shell.error(START) == "no cluster has been created"


def test_a_server_is_paused_stopped_and_started_again(shell: Shell) -> None:
    shell.start()
    address = shell.ask(GET_MASTERS).message(2).message(1).message(2)
    masters = f"{address.text(1)}:{address.number(2)}"
    status = ("cluster", "status", "--masters", masters, "--format", "csv")
    before = run_puku(*status).stdout
    assert before.count(",live,") == 3

    daemon = Message({1: FIRST_TSERVER})
    state = Path(f"/proc/{shell.servers()['tserver0'][0]}/status")
    assert shell.error(PAUSE, daemon) == ""
    wait_for("a stopped process", lambda: "(stopped)" in state.read_text())
    assert shell.error(RESUME, daemon) == ""
    wait_for("a running process", lambda: "(stopped)" not in state.read_text())
    assert shell.error(STOP_DAEMON, daemon) == ""
    assert set(shell.servers()) == {"master0", "tserver1"}
    assert shell.error(START_DAEMON, daemon) == ""
    assert len(shell.servers()) == 3

    assert shell.error(STOP) == ""
    assert not shell.servers()
    assert shell.error(START) == ""
    assert run_puku(*status).stdout == before
    shell.end()
    assert shell.process.returncode == 0


def test_flags_are_translated(shell: Shell) -> None:
    shell.start(
        master=[
            "--table-locations-ttl-ms=500",
            "--enable_per_range_hash_schemas=false",
            "--nomaster_support_ignore_operations",
            "--master_support_ignore_operations",
            "--location_mapping_cmd=assign.py --state_store=x --map /a:1 --map /b:4",
        ],
        tserver=[
            "--scanner_ttl_ms=1",
            "-scanner_ttl_ms=5000",
            "--flush_threshold_mb=2",
            "--flush_threshold_secs=3",
            "--rpc_encryption=DISABLED",
            "--never_fsync",
            "--txn_keepalive_interval_ms=200",
        ],
    )
    flags = {name: words[6:] for name, (_, words) in shell.servers().items()}
    common = ["--scanner-ttl=5000ms", "--flush-size=2M", "--flush-age=3s"]
    assert flags == {
        "master0": [
            "--balance=off",
            "--locations-ttl=500ms",
            "--without=range-hashes",
            "--transaction-timeout=200ms",
        ],
        "tserver0": [*common, "--rack=/a"],
        "tserver1": [*common, "--rack=/b"],
    }
    assert "ignoring --never_fsync" in shell.end()


def test_what_cannot_be_honoured_is_refused(shell: Shell) -> None:
    for flag, reason in {
        "--notxn_schedule_background_tasks": "is not supported: Puku's servers inject no faults",
        "--rpc-encryption=required": "is not supported: Puku has no TLS",
        "--log_inject_latency": "is not supported: Puku's servers inject no faults",
        "--made_up=1": "--made_up=1 is not supported",
        "--max_num_columns=ten": 'takes a number above 0, not "ten"',
        "--enable_per_range_hash_schemas=maybe": "takes true or false",
        "--location_mapping_cmd=/bin/locate": "Puku runs no script",
        "--location_mapping_cmd=x --map /a": "is not of the form /NAME:SERVERS",
        "--location_mapping_cmd=x --map /a:1": "room for 1 of 2 tablet servers",
    }.items():
        assert reason in shell.create(master=[flag])
        assert not shell.root.exists()
    assert "0 masters requested" in shell.error(CREATE, Message({1: 0, 4: str(shell.root)}))
    assert "Kerberos is not supported" in shell.error(KINIT)

    assert shell.create(tserver=["--memory_limit_hard_bytes=1"]) == ""
    assert "created already" in shell.create()
    assert "not supported" in shell.error(99)
    assert "no tablet server 2" in shell.error(PAUSE, Message({1: Message({1: 2, 2: 2})}))
    change = Message({1: FIRST_TSERVER, 2: "scanner_ttl_ms", 3: "1"})
    assert "of a running server is not supported" in shell.error(SET_FLAG, change)
    assert "could not start tserver" in shell.error(START)
    assert "--memory must be at least" in shell.end()
    assert not shell.root.exists()


def test_other_uses_of_the_name_are_told_what_it_is() -> None:
    assert run([KUDU, "--version"]).stdout.startswith("kudu stand-in of puku")
    assert "supports only" in run([KUDU, "table", "list", "localhost"], status=2).stderr
    assert "--serialization=pb" in run([KUDU, "test", "mini_cluster"], status=2).stderr
    garbage = run([KUDU, "test", "mini_cluster", "--serialization=pb"], stdin="{}\n\n", status=1)
    assert "the limit is" in garbage.stderr
