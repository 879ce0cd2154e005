"""The layer check objects to what it should, and to nothing else."""

import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT


@pytest.mark.parametrize(
    ("file", "include", "complaint"),
    [
        ("base/a.c", '"base/uv/env_uv.h"', None),
        ("base/a.c", "<sys/types.h>", None),
        ("storage/disk/a.c", '"model/schema.h"', None),
        ("tools/a.c", "<puku.h>", None),
        ("tests/unit/a.c", '"tools/csv.h"', None),
        ("base/a.c", '"model/schema.h"', "model/ is built on base/"),
        ("base/a.c", "<model/schema.h>", "model/ is built on base/"),
        ("rpc/a.c", '"puku.h"', "client/ is built on rpc/"),
        ("tserver/a.c", '"master/master.h"', "master/ is beside tserver/"),
        ("master/a.c", '"tserver/tserver.h"', "tserver/ is beside master/"),
        ("storage/a.c", '"rpc/frame.h"', "rpc/ is beside storage/"),
        ("client/a.c", '"raft/host.h"', "raft/ is beside client/"),
        ("client/a.c", '"storage/tablet.h"', "other people's programs"),
        ("client/a.c", "<jemalloc/jemalloc.h>", "other people's programs"),
        ("raft/a.c", '"model/schema.h"', "knows nothing of rows"),
        ("base/a.c", '"../model/schema.h"', "from the root"),
        ("misc/a.c", '"base/error.h"', "misc/ has no place"),
    ],
)
def test_include(tmp_path: Path, file: str, include: str, complaint: str | None) -> None:
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"#include <stdio.h>\n#  include {include}\n")
    command = [sys.executable, str(ROOT / "scripts/check_includes.py"), file]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == (1 if complaint else 0)
    assert (complaint or "keep to the layers") in done.stdout
