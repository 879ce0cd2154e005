"""DuckDB with its Iceberg extension. That is built for another version than the `duckdb` module of
the benchmark, so it runs in DuckDB's own shell."""

import re
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Self

import pyarrow
import pyarrow.parquet

from harness.programs import tethered

PACKAGES = Path(sysconfig.get_path("platlib"))
EXTENSIONS = ("avro", "httpfs", "iceberg")
END = "-- end of the answer --"


def literal(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def attach(url: str) -> str:
    return f"ATTACH '' AS lake (TYPE iceberg, ENDPOINT {literal(url)}, AUTHORIZATION_TYPE 'none')"


class DuckDB:
    """Runs inside a `with` block, and downloads nothing."""

    def __enter__(self) -> Self:
        self._home = tempfile.TemporaryDirectory()
        self._process = subprocess.Popen(
            tethered([PACKAGES / "duckdb_cli/duckdb", "-batch"]),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={"HOME": self._home.name, "PATH": "/usr/bin:/bin"},
            encoding="utf-8",
        )
        self.run(".bail off\nSET autoinstall_known_extensions = false")
        for name in EXTENSIONS:
            (path,) = (PACKAGES / f"duckdb_extension_{name}").rglob("*.duckdb_extension")
            self.run(f"LOAD {literal(path)}")
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()
        self._home.cleanup()

    def run(self, statement: str) -> str:
        """What it prints. An error is raised."""
        assert self._process.stdout
        print(f"{statement};\n.print '{END}'", file=self._process.stdin, flush=True)
        printed = ""
        for line in self._process.stdout:
            if line == f"{END}\n":
                if re.search(r"^[\w ]*Error:", printed, re.MULTILINE):
                    break
                return printed
            printed += line
        raise AssertionError(f"DuckDB failed at: {statement}\n{printed}")

    def query(self, query: str) -> pyarrow.Table:
        result = Path(self._home.name, "result.parquet")
        result.unlink(missing_ok=True)
        self.run(f"COPY ({query}) TO {literal(result)}")
        return pyarrow.parquet.ParquetFile(result).read()
