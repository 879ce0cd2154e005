"""Where the programs under test are, and how to run one so that it cannot outlive us."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PUKU_BUILD = Path(os.environ.get("PUKU_BUILD", ROOT / "build")).resolve()
PUKU = PUKU_BUILD / "bin" / "puku"
KUDU_HOME = Path(os.environ.get("KUDU_HOME", ROOT / "build" / "kudu")).resolve()
KUDU_ENV = {"LD_LIBRARY_PATH": str(KUDU_HOME / "lib"), "SASL_PATH": str(KUDU_HOME / "lib/sasl2")}

# A sanitizer's own exit status is 1, which would pass for an ordinary failure.
SANITIZER_EXIT = 86
SANITIZER_ENV = {
    f"{name}_OPTIONS": f"halt_on_error=1:exitcode={SANITIZER_EXIT}:print_stacktrace=1"
    for name in ("ASAN", "UBSAN", "TSAN")
}
SANITIZER_ENV["TSAN_OPTIONS"] += ":atexit_sleep_ms=0"  # Or every process lingers for a second.

Command = Sequence[str | Path]


def tethered(command: Command) -> list[str]:
    """The same command, which the kernel kills when the thread that started it ends."""
    return ["setpriv", "--pdeathsig", "KILL", "--", *map(str, command)]


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    return {**SANITIZER_ENV, **os.environ, **(extra or {})}


def run(
    command: Command,
    *,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    status: int | None = 0,
    timeout_s: float = 300,
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end. Raises unless it exits with status; None takes any but a crash."""
    done = subprocess.run(
        tethered(command),
        input=stdin,
        env=environment(env),
        capture_output=True,
        encoding="utf-8",
        errors="backslashreplace",
        timeout=timeout_s,
    )
    crashed = done.returncode < 0 or done.returncode == SANITIZER_EXIT
    if crashed or status not in (None, done.returncode):
        raise AssertionError(
            f"{' '.join(map(str, command))} exited with {done.returncode}\n"
            f"{done.stdout[-8000:]}{done.stderr[-8000:]}"
        )
    return done


def run_puku(
    *arguments: str | Path, stdin: str = "", status: int | None = 0
) -> subprocess.CompletedProcess[str]:
    return run([PUKU, *arguments], stdin=stdin, status=status)


def run_kudu(*arguments: str, status: int | None = 0) -> subprocess.CompletedProcess[str]:
    """Apache Kudu's own command-line tool."""
    preload = PUKU_BUILD / "lib" / "libno_exit_handlers.so"  # Its source says why.
    assert preload.exists(), f"{preload} is missing: run make everything"
    env = {**KUDU_ENV, "LD_PRELOAD": str(preload)}
    return run([KUDU_HOME / "bin" / "kudu", *arguments], env=env, status=status)
