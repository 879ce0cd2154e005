"""Runs clang-tidy on all cores, passing over files that are as they were when last found clean.

    python scripts/tidy.py BUILD FILE.c...

"As they were" covers the file, all that it includes, its compiler flags and the linter's settings.

Nearly all of the time goes to the analyzer, which follows paths through each function until it has
used up a budget of nodes. ANALYZER_NODES=225000 gives it Clang's own budget, and takes four times
as long.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

NODES = os.environ.get("ANALYZER_NODES", "45000")
ANALYZER_FLAGS = ["-Xclang", "-analyzer-config", "-Xclang", f"max-nodes={NODES}"]


def fingerprint(entry: dict[str, str], settings: bytes) -> str:
    command = shlex.split(entry["command"])
    output = command.index("-o")
    del command[output : output + 2]
    # Keeps comments and macros, since the linter reads both.
    source = subprocess.check_output([*command, "-E", "-C", "-dD"], cwd=entry["directory"])
    return hashlib.sha256(settings + entry["command"].encode() + source).hexdigest()


def main() -> int:
    build, *files = map(Path, sys.argv[1:])
    database = json.loads((build / "compile_commands.json").read_text())
    entries = {Path(entry["file"]).resolve(): entry for entry in database}
    settings = subprocess.check_output(["clang-tidy", "--version"])
    settings += Path(".clang-tidy").read_bytes() + NODES.encode()
    stamps = build / "tidy"
    stamps.mkdir(exist_ok=True)

    def is_clean(file: Path) -> bool:
        if not (entry := entries.get(file.resolve())):
            print(f"{file}: no CMake target builds it", flush=True)
            return False
        stamp = stamps / fingerprint(entry, settings)
        if not stamp.exists():
            command = ["clang-tidy", "--quiet", "-p", str(build), str(file)]
            command += [f"--extra-arg={flag}" for flag in ANALYZER_FLAGS]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                print(done.stdout + done.stderr, flush=True)
                return False
            stamp.touch()
        return True

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = sum(pool.map(is_clean, files))
    print(f"clang-tidy: {clean} of {len(files)} files are clean")
    return 0 if clean == len(files) else 1


if __name__ == "__main__":
    sys.exit(main())
