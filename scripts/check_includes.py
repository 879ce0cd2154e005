"""Checks that a folder includes only itself and the folders of the rows above its own.

python scripts/check_includes.py FILE...    (paths from the root of the repository)
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROWS = [
    ["base"],
    ["model"],
    ["rpc", "storage"],
    ["raft", "lake", "client"],
    ["server"],
    ["tserver", "master"],
    ["tools"],
    ["tests", "demo", "examples"],
]
ROW_OF = {folder: row for row, folders in enumerate(ROWS) for folder in folders}

# What the order allows and the design does not.
FORBIDDEN = {
    ("client", "storage"): "libpuku is linked into other people's programs",
    ("client", "jemalloc"): "libpuku is linked into other people's programs",
    ("raft", "model"): "Raft knows nothing of rows",
    ("raft", "storage"): "Raft knows nothing of rows",
}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def objection(folder: str, included: str) -> str | None:
    parts = included.split("/")
    target = "client" if included == "puku.h" else parts[0]
    if ".." in parts:
        return "includes are written from the root"
    if (folder, target) in FORBIDDEN:
        return FORBIDDEN[folder, target]
    if target == folder or target not in ROW_OF or ROW_OF[target] < ROW_OF[folder]:
        return None
    relation = "beside" if ROW_OF[target] == ROW_OF[folder] else "built on"
    return f"{target}/ is {relation} {folder}/"


def violations(path: Path) -> Iterator[str]:
    folder = path.parts[0]
    if folder not in ROW_OF:
        yield f"{path}: {folder}/ has no place among the layers"
        return
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if (include := INCLUDE.match(line)) and (reason := objection(folder, include[1])):
            yield f"{path}:{number}: may not include {include[1]}: {reason}"


def main() -> int:
    found = [violation for name in sys.argv[1:] for violation in violations(Path(name))]
    print("\n".join(found) or f"includes: {len(sys.argv) - 1} files keep to the layers")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
