"""A server's pages from outside, and the tables that the tests show on them."""

import http.client
import json
import re
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import urlencode

from harness import Cluster, Server, wait_for
from harness.metrics import HTTP_FLAGS
from pages import manual

WITH_PAGES: dict[str, Any] = {"master_flags": HTTP_FLAGS, "tserver_flags": HTTP_FLAGS}

# Markup, what URLs and JSON give a meaning to, and a character that turns text around.
HOSTILE = '<img src=x onerror="alert(1)">../?a=1&b=%41+#\\ é\u202egnp'
HOSTILE_COLUMN = "</td><script>alert(2)</script>"
HOSTILE_COMMENT = "<a href=javascript:alert(3)>\"'</a>"


@dataclass(frozen=True)
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes


@dataclass(frozen=True)
class Site:
    """Holds each reply of the API to the manual."""

    server: Server
    ca: Path | None = None
    token: str | None = None

    met: ClassVar[set[str]] = set()  # The manual's interfaces that some reply has had.

    @property
    def address(self) -> str:
        printed = wait_for("HTTP", lambda: re.findall(r"serves \w+://(\S+)", self.server.output()))
        return str(printed[-1])

    @property
    def url(self) -> str:
        return f"{'https' if self.ca else 'http'}://{self.address}/"

    def request(self, target: str, method: str = "GET", headers: Mapping[str, str] = {}) -> Answer:
        connection = http.client.HTTPConnection(self.address, timeout=60)
        if self.ca:
            context = ssl.create_default_context(cafile=self.ca)
            connection = http.client.HTTPSConnection(self.address, timeout=60, context=context)
        bearer = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        try:
            connection.request(method, target, headers={**bearer, **headers})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()

    def ask(self, route: str, **query: str | int) -> Answer:
        return self.request(f"/api/{route}?{urlencode(query)}")

    def get(self, route: str, **query: str | int) -> Any:
        answer = self.ask(route, **query)
        assert answer.status == 200, answer.body
        assert answer.headers["Content-Type"] == "application/json"
        reply = json.loads(answer.body.decode())
        departures = manual.departures(reply, manual.ROUTES[route], route, self.met)
        assert not departures, departures
        return reply

    def until(self, route: str, holds: Callable[[Any], object], **query: str | int) -> Any:
        """The first reply of which that holds: figures are a second or two old."""
        replies: list[Any] = []

        def probe() -> bool:
            answer = self.ask(route, **query)
            replies.append(answer.body if answer.status == 503 else self.get(route, **query))
            return answer.status != 503 and bool(holds(replies[-1]))

        try:
            wait_for(f"/api/{route} to show what is expected", probe)
        except TimeoutError as timeout:
            raise AssertionError(f"the last reply was {replies[-1]}") from timeout
        return replies[-1]


def create_orders(cluster: Cluster) -> None:
    """1,000 rows in four tablets."""
    cluster.puku(
        "table",
        "create",
        """CREATE TABLE orders (day DATE, id BIGINT, total DECIMAL(9,2) DEFAULT 1.50,
            city STRING NOT NULL COMMENT 'Where it went', PRIMARY KEY (day, id))
        PARTITION BY HASH (id) PARTITIONS 2, RANGE (day) (
            PARTITION VALUES < '2026-01-01', PARTITION '2026-01-01' <= VALUES)
        TBLPROPERTIES ('history' = '20m')""",
    )
    rows = "".join(f"{2025 + (i >= 400)}-06-01,{i},Lusaka\n" for i in range(1000))
    cluster.puku("load", "orders", "-", stdin=f"day,id,city\n{rows}")


def create_hostile(cluster: Cluster) -> None:
    """One row, and a consumer."""

    def quoted(text: str, quote: str) -> str:
        return quote + text.replace("\\", "\\\\").replace(quote, f"\\{quote}") + quote

    column, comment = quoted(HOSTILE_COLUMN, "`"), quoted(HOSTILE_COMMENT, "'")
    cluster.puku(
        "table",
        "create",
        f"""CREATE TABLE {quoted(HOSTILE, "`")} (k STRING PRIMARY KEY,
            {column} STRING DEFAULT {comment} COMMENT {comment})
        PARTITION BY RANGE (k) (PARTITION VALUES < {comment}, PARTITION {comment} <= VALUES)
        COMMENT {comment}""",
    )
    cluster.puku("load", HOSTILE, "-", stdin="k\na\n")
    cluster.puku("changes", HOSTILE, "--consumer", HOSTILE_COLUMN)


def create_ledgers(cluster: Cluster) -> None:
    """On one tablet server: sales, which ada may read, and payroll."""
    for name in ("sales", "payroll"):
        one = "TBLPROPERTIES ('kudu.num_tablet_replicas' = '1')"
        cluster.puku("table", "create", f"CREATE TABLE {name} (k INT PRIMARY KEY) {one}")
    cluster.puku("grant", "read", "sales", "--to", "ada")
