"""Kudu's Java client, in a process of its own, which takes a step for each line that it is sent."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import Cluster
from harness.programs import tethered

TARGET = Path(__file__).parent / "target"


class Client:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        self._read_line()  # It has made its table.

    def run(self, step: str, count: int = 0) -> str:
        print(step, count, file=self._process.stdin, flush=True)
        return self._read_line()

    def _read_line(self) -> str:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            raise RuntimeError("the Java client failed")
        return line.strip()


def java_command(program: str, *arguments: object) -> list[str]:
    classpath = f"{TARGET / 'classes'}:{(TARGET / 'classpath.txt').read_text()}"
    java = ["java", "-XX:+UseParallelGC", "-Duser.timezone=UTC", "-cp", classpath]
    java += [
        "-Xms2g",  # Or it collects garbage often while its heap grows.
        "-Dslf4j.internal.verbosity=WARN",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
        "-Dorg.slf4j.simpleLogger.log.org.apache.kudu.client.Connection=off",  # Killed servers.
    ]
    return tethered([*java, f"puku.bench.{program}", *map(str, arguments)])


@contextlib.contextmanager
def open_client(cluster: Cluster, table: str, *settings: object) -> Iterator[Client]:
    command = java_command("Main", cluster.master_addresses, table, *settings)
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield Client(process)
        finally:
            process.kill()
