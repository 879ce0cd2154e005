"""Runs pytest in a process that can load this build's libpuku, with its sanitizers if any."""

import os
import sys
from pathlib import Path

from harness import PUKU_BUILD
from harness.python_package import sanitizer_runtimes

path = os.pathsep.join([str(PUKU_BUILD / "python"), os.environ["PYTHONPATH"]])
command = [sys.executable, "-m", "pytest", str(Path(__file__).parent), *sys.argv[1:]]
os.execve(sys.executable, command, {**os.environ, **sanitizer_runtimes(), "PYTHONPATH": path})
