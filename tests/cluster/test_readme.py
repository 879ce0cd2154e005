"""The README's first commands work as they are written.

A `sh` block is run if the line `<!-- tested -->` stands above it. A `text` block right after it
holds lines that its output must have.
"""

import re
import signal
import subprocess
from pathlib import Path

from harness import PUKU_BUILD, ROOT, run_puku, wait_for
from harness.programs import environment, run, tethered

TESTED = re.compile(r"<!-- tested -->\n```sh\n(.*?)```\n(?:\s*```text\n(.*?)```)?", re.S)
ALREADY_DONE = re.compile(r"^(make|git|cd)\b.*\n", re.M)
CLUSTER_START = re.compile(r"^([^#\n]*\bcluster start\b[^&#\n]*).*\n", re.M)


def test_the_first_commands(tmp_path: Path) -> None:
    blocks = TESTED.findall((ROOT / "README.md").read_text())
    (start_command,) = CLUSTER_START.findall("".join(script for script, _ in blocks))
    (tmp_path / "build").symlink_to(PUKU_BUILD)
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    # The one departure: free ports, so that the test never touches a cluster of the developer's.
    output = tmp_path / "cluster.txt"
    with output.open("w") as file:
        command = tethered(["bash", "-c", f"exec {start_command} --port 0"])
        cluster = subprocess.Popen(command, cwd=tmp_path, env=environment(), stdout=file)
    try:
        ready = re.compile(r"cluster ready: masters (\S+)\n")
        masters = wait_for("the cluster", lambda: ready.search(output.read_text()))[1]
        for script, expected in blocks:
            commands = CLUSTER_START.sub("", ALREADY_DONE.sub("", script))
            shell = ["env", "-C", str(tmp_path), "bash", "-eo", "pipefail", "-c", commands]
            printed = run(shell, env={"PUKU_MASTERS": masters}).stdout.splitlines()
            assert set(expected.splitlines()) <= set(printed), "\n".join([script, *printed])
        assert run_puku("table", "list", "--masters", masters).stdout, "they made no table"
    finally:
        cluster.send_signal(signal.SIGINT)
        try:
            status = cluster.wait(60)
        finally:
            cluster.kill()
    assert status == 0
