"""The harness notices a server that misbehaves, and leaves none behind."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT, Server, ServerFailure, wait_for


def fake_server(folder: Path, script: str) -> Server:
    server = Server("tserver", folder / "fake")
    server.command = ["sh", "-c", script]
    server.start()
    wait_for("its output", server.output)
    return server


def has_ended(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_an_unasked_exit_is_reported_with_the_output(tmp_path: Path) -> None:
    server = fake_server(tmp_path, "echo last words")
    wait_for("it to exit", lambda: has_ended(server.pid))
    with pytest.raises(ServerFailure, match=r"(?s)exited unasked.*last words"):
        server.close(signal.SIGTERM)


@pytest.mark.parametrize(
    "report",
    [
        "==7==ERROR: AddressSanitizer: heap-use-after-free",
        "WARNING: ThreadSanitizer: data race (pid=7)",
        "a.c:1:2: runtime error: signed integer overflow",
    ],
)
def test_a_sanitizer_report_outlives_a_kill(tmp_path: Path, report: str) -> None:
    server = fake_server(tmp_path, f"echo '{report}'; exec sleep 60")
    server.kill()
    with pytest.raises(ServerFailure, match="sanitizer report"):
        server.close(signal.SIGTERM)


def test_a_server_dies_with_the_test_run() -> None:
    script = (
        "import os, subprocess; from harness.programs import tethered\n"
        "command = tethered(['sh', '-c', 'echo; exec sleep 600 2>&-'])\n"
        "child = subprocess.Popen(command, stdout=subprocess.PIPE); child.stdout.readline()\n"
        "print(child.pid, flush=True); os.kill(os.getpid(), 9)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT / "tests", capture_output=True)
    wait_for("the orphan to die", lambda: has_ended(int(done.stdout)))
