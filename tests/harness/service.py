"""Another project's server, as a process that a test starts and may kill."""

import signal
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

from harness.ports import Port
from harness.programs import Command, tethered
from harness.waiting import wait_for

# These servers live for a minute, and would spend it compiling.
SMALL_JAVA = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m"]


class Service(ABC):
    """Runs inside a `with` block, and keeps its files and ports over a restart."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._ports: dict[str, Port] = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._is_new = True

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        for port in self._ports.values():
            port.release()

    def start(self) -> None:
        """Returns once it serves. Main thread only."""
        with (self.folder / "output.txt").open("ab") as output:
            self._process = process = subprocess.Popen(
                tethered(self._command()),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

        def is_ready() -> bool:
            assert process.poll() is None, self.output()[-8000:]
            return self._is_ready()

        wait_for(f"{type(self).__name__} to start", is_ready, 120)
        self._is_new = False

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        self._process = None

    def pause(self) -> None:
        assert self._process
        self._process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        assert self._process
        self._process.send_signal(signal.SIGCONT)

    def output(self) -> str:
        """All that it printed, over all its lives."""
        return (self.folder / "output.txt").read_text(errors="replace")

    def _port(self, name: str) -> str:
        if name not in self._ports:
            self._ports[name] = Port()
        return self._ports[name].address.split(":")[1]

    @abstractmethod
    def _command(self) -> Command: ...

    @abstractmethod
    def _is_ready(self) -> bool: ...
