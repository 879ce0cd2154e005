"""The client programs, and the history of what they were asked and what they answered.

Both programs read lines of "WORKER OPERATION KEY VALUE", and answer each with "WORKER OUTCOME
VALUE". A worker has a client of its own, and one operation at a time.

    operations   insert, update, upsert, delete, read (the latest), snapshot (a read at "now")
    outcomes     ok, exists, absent, refused (a write failed, and surely had no effect), unknown
                 (a read failed, or a write that may yet take effect)
"""

import queue
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.programs import PUKU_BUILD, Command, environment, tethered

TARGET = Path(__file__).parent / "target"
TIMEOUT_MS = 2500


def _java() -> Command:
    classpath = f"{TARGET / 'classes'}:{(TARGET / 'classpath.txt').read_text()}"
    options = [
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "-Djdk.net.hosts.file=/etc/hosts",  # It looks up names, and there is no name server.
        "-Dslf4j.internal.verbosity=WARN",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=off",
    ]
    return ["java", *options, "-cp", classpath, "puku.linearizability.Registers"]


PROGRAMS: Mapping[str, Callable[[], Command]] = {
    "java": _java,
    "libpuku": lambda: [PUKU_BUILD / "bin" / "libpuku_registers"],
}


@dataclass(frozen=True)
class Event:
    client: str
    operation: str
    key: int
    value: int  # Written, or read.
    outcome: str
    start_ns: int
    end_ns: int


class Client:
    def __init__(self, name: str, prefix: list[str], masters: str, table: str) -> None:
        self.name = name
        command = tethered([*prefix, *PROGRAMS[name](), masters, table, str(TIMEOUT_MS)])
        self._process = subprocess.Popen(
            command, env=environment(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._lock = threading.Lock()
        self._answers: defaultdict[int, queue.Queue[tuple[str, int]]] = defaultdict(queue.Queue)
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self._process.stdout
        for line in self._process.stdout:
            worker, outcome, value = line.split()
            self._answers[int(worker)].put((outcome, int(value)))

    def ask(self, worker: int, operation: str, key: int, value: int = 0) -> Event:
        assert self._process.stdin
        answers, start_ns = self._answers[worker], time.monotonic_ns()
        with self._lock:
            print(worker, operation, key, value, file=self._process.stdin, flush=True)
        try:
            outcome, read = answers.get(timeout=60)
        except queue.Empty:
            status = self._process.poll()
            raise RuntimeError(f"{self.name} gave no answer; its status is {status}") from None
        return Event(
            self.name, operation, key, value or read, outcome, start_ns, time.monotonic_ns()
        )

    def close(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        if status := self._process.wait(60):
            raise RuntimeError(f"{self.name} exited with {status}")
