"""The committed file of results. Each run replaces the rows that it measured."""

import json
import os
import platform
import re
import subprocess
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from bench.figures import Figure, Result, Results
from bench.targets import ROWS
from harness import ROOT

RECORDS = ROOT / "docs" / "performance.json"


def load(path: Path = RECORDS) -> dict[str, Result]:
    def result(puku: Any, kudu: Any = None, **setting: str) -> Result:
        return Result(Figure(**puku), kudu and Figure(**kudu), **setting)

    return {name: result(**row) for name, row in json.loads(path.read_text()).items()}


def update(results: Results, path: Path = RECORDS) -> None:
    merged = {**load(path), **results}
    rows = {name: _plain(merged[name]) for name in ROWS if name in merged}
    path.write_text(json.dumps(rows, indent=1, ensure_ascii=False) + "\n")


def _plain(value: Any) -> Any:
    """Without the fields that have their defaults, and without digits that mean nothing."""
    if isinstance(value, float):
        return float(f"{value:.6g}")
    if not isinstance(value, Result | Figure):
        return value
    return {
        field.name: _plain(getattr(value, field.name))
        for field in fields(value)
        if field.default is MISSING or getattr(value, field.name) != field.default
    }


def commit() -> str:
    """Empty outside a clone."""
    git = ["git", "-C", str(ROOT), "rev-parse", "--short", "HEAD"]
    return subprocess.run(git, capture_output=True, text=True).stdout.strip()


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = re.sub(r"\((R|TM)\)| Processor", "", model[1]) if model else platform.machine()
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    return f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory_gib:.0f} GiB, {system}"
