"""Runs libFuzzer on each target for some CPU time, and exits with 1 if any has a finding."""

import argparse
import os
import re
import resource
import subprocess
import sys
from pathlib import Path

TARGETS = [
    "frames",
    "row_ops",
    "log",
    "rowset",
    "manifest",
    "csv",
    "messages",
    "parquet",
    "tokens",
    "backup",
]
# Simulated processes and logs are never freed, so the search restarts now and then.
ROUND_INPUTS, LOG_ROUND_INPUTS = 300_000, 30_000
ROUND_SECONDS = 120


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def search(build: Path, target: str, seconds: int) -> bool:
    corpus = build / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    started, inputs, edges = cpu_seconds(), 0, "0"
    while (left := started + seconds - cpu_seconds()) > 0:
        command = [
            str(build / "tests/bin" / f"fuzz_{target}"),
            f"-max_total_time={min(int(left) + 1, ROUND_SECONDS)}",
            f"-runs={LOG_ROUND_INPUTS if target == 'log' else ROUND_INPUTS}",
            f"-artifact_prefix={build}/{target}-",
            "-detect_leaks=0",  # After each input, that is. They are still looked for at the end.
            "-max_len=8192",
            "-timeout=60",
            "-malloc_limit_mb=256",
            str(corpus),
        ]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            print(*(line for line in done.stderr.splitlines() if line[:1] != "#"), sep="\n")
            return False
        count, edges = re.findall(r"#(\d+)\s+DONE\s+cov: (\d+)", done.stderr)[-1]
        inputs += int(count)
    print(f"{target}: no finding in {seconds} s of CPU; {inputs:,} inputs, {edges} edges")
    return True


def main() -> int:
    parser = argparse.ArgumentParser(prog="make fuzz FUZZ=...", description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="for each target (default: 600)")
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=TARGETS)
    args = parser.parse_args()
    build = Path(os.environ["PUKU_BUILD"])
    failed = [target for target in args.only if not search(build, target, args.seconds)]
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
