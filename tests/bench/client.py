"""Kudu's Java client, in a process of its own, which takes a step for each line that it is sent."""

import contextlib
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import Cluster
from harness.programs import tethered

TARGET = Path(__file__).parent / "target"
JVM_FLAGS = [
    "-XX:+UseParallelGC",
    "-Xmn512m",
    "-XX:+UseTransparentHugePages",
    "-Duser.timezone=UTC",
    "-Dslf4j.internal.verbosity=WARN",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
    "-Dorg.slf4j.simpleLogger.log.org.apache.kudu.client.Connection=off",  # Killed servers.
]
# The optimizing compiler works for minutes, and would take a core from steps that last seconds.
QUICK_COMPILER = ["-XX:TieredStopAtLevel=1"]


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


def java_command(program: str, *arguments: object, flags: Sequence[str] = ()) -> list[str]:
    classpath = f"{TARGET / 'classes'}:{(TARGET / 'classpath.txt').read_text()}"
    java = ["java", *JVM_FLAGS, *flags, "-cp", classpath]
    return tethered([*java, f"puku.bench.{program}", *map(str, arguments)])


@contextlib.contextmanager
def open_client(
    cluster: Cluster, table: str, *settings: object, flags: Sequence[str] = ()
) -> Iterator[Client]:
    command = java_command("Main", cluster.master_addresses, table, *settings, flags=flags)
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield Client(process)
        finally:
            process.kill()
