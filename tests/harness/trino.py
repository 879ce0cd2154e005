"""A real Trino server on loopback: 483 with Puku's packaged connector, or 434 with Kudu's."""

import contextlib
import http.client
import json
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness.ports import HOST, Port
from harness.programs import ROOT, tethered
from harness.waiting import wait_for

BUILD = ROOT / "build"
START_S = 480
# Saves most of a start's CPU time, and slows long queries severalfold.
QUICK_COMPILER = ["-XX:TieredStopAtLevel=1"]


@dataclass(frozen=True)
class Release:
    command: Sequence[str | Path]  # Java's options go after the first word.
    plugins: Mapping[str, Path]


def with_puku() -> Release:
    """As `make trino-server` packages them."""
    jars = BUILD / "trino-483"
    return Release(
        [
            BUILD / "jdk25/bin/java",
            "--add-modules=jdk.incubator.vector",
            "--enable-native-access=ALL-UNNAMED",
            "--sun-misc-unsafe-memory-access=allow",
            *("-cp", jars / "*", "puku.trino.server.Main"),
        ],
        {"tpch": jars, "puku": BUILD / "connectors/trino/puku"},
    )


def with_kudu() -> Release:
    home = ROOT / os.environ.get("TRINO_HOME", "build/trino")
    plugins = {name: home / "plugin" / name for name in ("kudu", "tpch")}
    return Release(["java", "-cp", home / "lib/*", "io.trino.server.TrinoServer"], plugins)


class QueryError(Exception):
    pass


@dataclass(frozen=True)
class Answer:
    rows: list[list[Any]]  # As JSON has them: decimals and times are strings.
    received: int  # The rows that connectors handed to the engine.


class Trino:
    """Its client protocol. Threads: one at a time."""

    def __init__(self, address: str, catalog: str) -> None:
        self.address = address
        self._headers = {"X-Trino-User": "puku", "X-Trino-Catalog": catalog}
        self._headers["X-Trino-Schema"] = "default"

    def query(self, sql: str) -> Answer:
        with contextlib.closing(http.client.HTTPConnection(self.address)) as connection:
            reply = self._call(connection, "POST", "/v1/statement", sql.encode())
            rows = reply.get("data", [])
            while "nextUri" in reply:
                reply = self._call(connection, "GET", urlsplit(reply["nextUri"]).path)
                rows += reply.get("data", [])
        if "error" in reply:
            raise QueryError(reply["error"]["message"])
        return Answer(rows, reply["stats"]["processedRows"])

    def _call(
        self,
        connection: http.client.HTTPConnection,
        method: str,
        path: str,
        body: bytes | None = None,
    ) -> Any:
        connection.request(method, path, body, self._headers)
        response = connection.getresponse()
        if response.status != http.HTTPStatus.OK:
            raise QueryError(f"{response.status}: {response.read().decode()}")
        return json.load(response)


def _configure(folder: Path, release: Release, address: str, catalogs: Mapping[str, str]) -> None:
    (folder / "etc/catalog").mkdir(parents=True)
    (folder / "etc/config.properties").write_text(
        f"coordinator=true\nnode.environment=test\nnode.bind-ip={HOST}\n"
        f"node.internal-address={HOST}\nhttp-server.http.port={address.split(':')[1]}\n"
        f"http-server.log.enabled=false\ndiscovery.uri=http://{address}\nweb-ui.enabled=false\n"
    )
    for name, properties in {"tpch": "", **catalogs}.items():
        text = f"connector.name={name}\n{properties}\n"
        (folder / f"etc/catalog/{name}.properties").write_text(text)
    (folder / "plugin").mkdir()
    for name, jars in release.plugins.items():
        (folder / "plugin" / name).symlink_to(jars)


@contextlib.contextmanager
def run_trino(
    folder: Path, release: Release, catalogs: Mapping[str, str], flags: Sequence[str] = ()
) -> Iterator[Trino]:
    """Each catalog is named after its connector, and has those further properties. The first is
    the default, and tpch is always there."""
    port, log = Port(), folder / "server.log"
    _configure(folder, release, port.address, catalogs)
    java, *program = release.command
    options = ["-Xmx2G", "-XX:+UseG1GC", "-XX:ReservedCodeCacheSize=256M", *flags]
    options += ["-Djdk.attach.allowAttachSelf=true", "-Dconfig=etc/config.properties"]
    trino = Trino(port.address, next(iter(catalogs)))
    with (
        log.open("w") as output,
        subprocess.Popen(
            tethered([java, *options, *program]), cwd=folder, stdout=output, stderr=output
        ) as server,
    ):

        def is_ready() -> bool:
            assert server.poll() is None, log.read_text()[-8000:]
            if "SERVER STARTED" not in log.read_text():
                return False
            try:  # It may take some more seconds to find itself as a worker.
                return bool(trino.query("SELECT * FROM tpch.tiny.region").rows)
            except QueryError:
                return False

        try:
            wait_for("Trino to start", is_ready, START_S)
            yield trino
        finally:
            server.kill()
            port.release()
