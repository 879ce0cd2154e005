"""The JSON API against its manual, known work, and what the commands print."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

from harness import ROOT, Cluster, wait_for
from harness.metrics import HTTP_FLAGS
from harness.protobuf import Message
from harness.rpc import TSERVER_SERVICE, Connection
from harness.table import KEY, Table, random_rows
from pages import manual
from pages.visitor import (
    HOSTILE,
    HOSTILE_COLUMN,
    HOSTILE_COMMENT,
    Site,
    create_hostile,
    create_orders,
)

pytestmark = pytest.mark.threads


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    root = tmp_path_factory.mktemp("pages")
    flags = [*HTTP_FLAGS, "--lake", str(root / "lake"), "--balance", "off"]
    tserver_flags = [*HTTP_FLAGS, "--copy-rate", "32K"]  # So a move outlasts its test.
    with Cluster(root, masters=3, master_flags=flags, tserver_flags=tserver_flags) as started:
        create_orders(started)
        create_hostile(started)
        yield started


@pytest.fixture(scope="module")
def site(cluster: Cluster) -> Site:
    """That of a master which does not lead, since it has the most to ask others for."""
    leader = cluster.leader_master()
    site = Site(next(master for master in cluster.masters if master is not leader))
    site.until("health", lambda health: health["tally"]["rows"] == 1001 and not health["findings"])
    return site


def test_the_manual_has_every_route() -> None:
    sources = "".join(path.read_text() for path in ROOT.glob("*/pages/*.c"))
    assert set(re.findall(r'{"/api/(\w+)"', sources)) == set(manual.ROUTES) == set(manual.ROWS)


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ({"p50_ms": 1}, "x differs from Latency in ['p99_ms']"),
        ({"p50_ms": 1, "p99_ms": 2, "p100_ms": 3}, "x differs from Latency in ['p100_ms']"),
        ({"p50_ms": True, "p99_ms": 2}, "x.p50_ms is True, and no number"),
    ],
)
def test_a_departure_from_the_manual_is_noticed(value: object, complaint: str) -> None:
    assert manual.departures(value, "Latency | null", "x", set()) == [complaint]


def test_the_files_are_served_as_they_are_under_a_strict_policy(site: Site) -> None:
    folder = ROOT / "server/pages/site"
    index = site.request("/")
    assert index.body == (folder / "index.html").read_bytes()
    policy = index.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';")
    assert not re.search(r"unsafe|\*|https?:|data:", policy)
    for path in folder.glob("*.js"):
        answer = site.request(f"/assets/{path.name}")
        assert answer.body == path.read_bytes()
        assert answer.headers["Content-Type"].startswith("text/javascript")
    tag = {"If-None-Match": index.headers["ETag"]}
    assert site.request("/", headers=tag).status == 304
    assert site.request("/assets/app.js", headers=tag).status == 200


@pytest.mark.parametrize(
    ("target", "status", "text"),
    [
        ("/elsewhere", 404, "no such page"),
        ("/assets/tsconfig.json", 404, "no such page"),
        ("/assets/..%2Fapi.c", 404, "no such page"),
        ("/api/health/more", 404, "no such page"),
        ("/api/vitals", 404, "no such page"),
        ("/api/table", 400, "name a table"),
        ("/api/table?name=missing", 404, 'table "missing" does not exist'),
        ("/api/table?name=%ff", 400, "table name"),
        ("/api/tablets?table=%00", 400, "table is not percent-encoded"),
        ("/api/tablets?server=db1", 400, "32 hex digits"),
        ("/api/tablets?state=sick", 400, "one of ok, moving, degraded, unavailable"),
        ("/api/tables?sort=colour", 400, "sort must be one of name,"),
        ("/api/tables?limit=501", 400, "at most 500"),
        ("/api/tables?limit=-1", 400, "limit must be a number"),
        ("/api/moves?offset=99999999999999999999", 400, "offset must be a number"),
    ],
)
def test_a_bad_request_is_told_why(site: Site, target: str, status: int, text: str) -> None:
    answer = site.request(target)
    assert (answer.status, answer.headers.get_content_type()) == (status, "text/plain")
    assert text in answer.body.decode()


def test_nothing_is_taken_in_and_no_other_site_is_answered(site: Site) -> None:
    assert site.request("/api/health", "POST").status == 405
    assert site.request("/api/health", headers={"Host": "rebound.example"}).status == 421
    assert site.request("/api/health", headers={"Host": "localhost:8051"}).status == 200


def test_health_counts_what_there_is(cluster: Cluster, site: Site) -> None:
    health = site.get("health")
    assert (health["level"], health["servers_up"], health["tables"]) == ("ok", 3, 2)
    assert health["tally"]["tablets"] == health["tally"]["ok"] == 6
    states = {master["address"]: master["state"] for master in health["masters"]}
    assert states.pop(cluster.leader_master().address) == "leader"
    assert list(states.values()) == ["follower", "follower"]
    assert sorted(site.get("self")["masters"]) == sorted(m.address for m in cluster.masters)


def test_a_table_shows_its_definition_and_partitions(site: Site) -> None:
    detail = site.get("table", name="orders")
    assert [
        (c["name"], c["type"], c["is_key"], c["is_nullable"], c["default"], c["comment"])
        for c in detail["columns"]
    ] == [
        ("day", "DATE", True, False, None, ""),
        ("id", "INT64", True, False, None, ""),
        ("total", "DECIMAL(9,2)", False, True, "1.50", ""),
        ("city", "STRING", False, False, None, "Where it went"),
    ]
    assert detail["hashes"] == [{"columns": ["id"], "buckets": 2}]
    assert (detail["range_columns"], detail["ranges"]) == (["day"], 2)
    assert detail["settings"] == [{"key": "history", "value": "20m"}]
    assert detail["history_ms"] == 20 * 60_000

    tablets = site.get("tablets", table="orders")["tablets"]
    before = {"lower": None, "upper": ["2026-01-01"]}
    after = {"lower": ["2026-01-01"], "upper": None}
    assert [tablet["partition"] for tablet in tablets] == [
        {"buckets": [bucket], "range": bounds} for bucket in (0, 1) for bounds in (before, after)
    ]
    assert [sum(tablet["rows"] for tablet in tablets[i::2]) for i in (0, 1)] == [400, 600]


def test_names_and_comments_come_back_as_they_went_in(site: Site) -> None:
    detail = site.get("table", name=HOSTILE)
    assert (detail["table"]["name"], detail["table"]["comment"]) == (HOSTILE, HOSTILE_COMMENT)
    column = detail["columns"][1]
    assert (column["name"], column["default"]) == (HOSTILE_COLUMN, HOSTILE_COMMENT)
    assert [consumer["name"] for consumer in detail["consumers"]] == [HOSTILE_COLUMN]
    first = site.get("tablets", table=HOSTILE)["tablets"][0]
    assert first["partition"]["range"]["upper"] == [HOSTILE_COMMENT]


def test_lists_are_filtered_sorted_and_cut(site: Site) -> None:
    def names(**query: str | int) -> tuple[int, list[str]]:
        reply = site.get("tables", **query)
        return reply["total"], [table["name"] for table in reply["tables"]]

    assert names() == (2, [HOSTILE, "orders"])
    assert names(sort="rows") == (2, ["orders", HOSTILE])
    assert names(sort="rows", offset=1, limit=1) == (2, [HOSTILE])
    assert names(match="ORD") == (1, ["orders"])
    assert names(match="&b=%41+#") == (1, [HOSTILE])
    assert names(offset=7) == names(limit=0) == (2, [])
    parts = [site.get("tablets", offset=offset, limit=4)["tablets"] for offset in (0, 4)]
    assert [len(part) for part in parts] == [4, 2]
    assert len({tablet["id"] for part in parts for tablet in part}) == 6
    assert site.get("tablets", state="degraded")["total"] == 0
    assert site.get("tablets", server="0" * 32)["total"] == 0


def test_the_map_and_the_servers_agree_with_what_clients_are_told(
    cluster: Cluster, site: Site
) -> None:
    leaders = Counter(t.leader.address for t in cluster.tablets("orders") if t.leader)
    reply = site.get("map", match="orders")
    cells = zip(reply["servers"], reply["tables"][0]["cells"], strict=True)
    assert {server["address"]: cell for server, cell in cells} == {
        s.address: {"replicas": 4, "leaders": leaders[s.address], "ailing": 0}
        for s in cluster.tservers
    }
    status = [r for r in cluster.records("cluster", "status") if r["role"] == "tserver"]
    servers = site.until("servers", lambda r: all(s["vitals"] for s in r["servers"]))["servers"]
    assert sorted((s["address"], s["replicas"], s["leaders"]) for s in servers) == sorted(
        (r["address"], r["replicas"], r["leaders"]) for r in status
    )
    for server in servers:
        own = Site(cluster.server_at(server["address"]))
        assert server["vitals"]["http_address"] == own.address
        assert own.get("self")["id"] == server["id"]
        assert own.get("vitals")["vitals"]["leaders"] == server["leaders"]
        (holding,) = own.get("holdings", match="orders")["holdings"]
        assert (holding["replicas"], holding["leaders"]) == (4, leaders[server["address"]])


def test_charts_add_up_to_the_work_that_was_done(cluster: Cluster, site: Site) -> None:
    def total(charts: Any, field: str) -> Any:
        return sum(period["work"][field] for period in charts["periods"])

    cluster.puku("scan", "orders", "--where", "id < 250")
    charts = site.until("charts", lambda c: total(c, "rows_scanned") >= 250 and not c["silent"])
    assert (total(charts, "rows_written"), total(charts, "rows_scanned")) == (1001, 250)
    for work in (period["work"] for period in charts["periods"]):
        assert (work["write_latency"] is None) == (work["writes"] == 0)
    wait_for(
        "the tablet servers' own charts, which may be a second old, to add up too",
        lambda: sum(total(Site(s).get("charts"), "rows_written") for s in cluster.tservers) == 1001,
    )
    hottest = site.get("hottest")
    assert hottest["tablets"][0]["table"] == "orders"
    assert hottest["clients"][0]["host"] == "127.0.0.1"


def test_compression_and_the_lake_show_once_there_are_files(cluster: Cluster, site: Site) -> None:
    assert site.get("table", name="orders")["table"]["lake"] is None
    cluster.puku("table", "flush", "orders")
    cluster.puku("table", "set", "orders", "lake.format=iceberg")
    cluster.puku("lake", "sync", "orders")
    (status,) = cluster.records("lake", "status", "orders")

    def has_both(reply: Any) -> Any:
        table = reply["table"]
        return table["compression"] and table["lake"] and table["lake"]["files"] == 4

    table = site.until("table", has_both, name="orders")["table"]
    assert table["compression"] > 1
    assert table["lake"]["location"] == status["location"]
    assert table["lake"]["lag_ms"] is not None


def test_a_scan_shows_while_it_is_open_and_then_as_slow(cluster: Cluster, site: Site) -> None:
    table = Table.create(cluster, "big", replicas=1)
    for start in range(0, 4000, 1000):
        table.write(random_rows(range(start, start + 1000), 1000))
    (tablet,) = cluster.tablets("big")
    assert tablet.leader
    with Connection(tablet.leader.address) as connection:
        request = Message({2: Message({1: tablet.id, 4: [KEY]}), 4: 0})
        scanner = connection.checked_call(TSERVER_SERVICE, "Scan", request).body.blob(2)
        reply = site.until("scans", lambda r: r["running"] and r["running"][0]["open_ms"] > 1000)
        connection.checked_call(TSERVER_SERVICE, "Scan", Message({1: scanner, 3: 1, 4: 0, 5: True}))
    (scan,) = reply["running"]
    assert (scan["table"], scan["tablet"], scan["columns"]) == ("big", tablet.id.decode(), ["key"])
    reply = site.until("scans", lambda reply: reply["slow"] and not reply["running"])
    assert (reply["slow"][0]["table"], reply["slow"][0]["state"]) == ("big", "closed")


def test_a_move_shows_while_it_is_under_way(cluster: Cluster, site: Site) -> None:
    (tablet,) = cluster.tablets("big")
    source = tablet.replicas[0]
    target = next(server for server in cluster.tservers if server is not source)
    move = ("cluster", "move-replica", tablet.id.decode(), source.address, target.address)
    cluster.puku("table", "flush", "big")
    with ThreadPoolExecutor() as pool:
        pool.submit(cluster.puku, *move, status=None)
        try:
            reply = site.until("moves", lambda r: r["moves"] and r["moves"][0]["copy_bytes"])
        finally:
            cluster.puku("table", "drop", "big")
    (shown,) = reply["moves"]
    assert (shown["table"], shown["from"], shown["to"]) == ("big", source.address, target.address)
    assert shown["copied_bytes"] < 4_000_000 < shown["copy_bytes"]


def test_with_a_frozen_server_the_findings_are_those_of_the_check(
    cluster: Cluster, site: Site
) -> None:
    def gist(findings: Any) -> str:
        """Less the times, which move on between the two, and the order of the masters."""
        text = re.sub(r"(\d+m )?\d+s\b", "T", json.dumps(findings, sort_keys=True))
        return re.sub(r"--masters [\d.:,]+", "--masters M", text)

    def agree() -> Any:
        printed = cluster.records("cluster", "check", "--timeout", "1s", status=1)
        health = site.get("health")
        return gist(health["findings"]) == gist(printed) and health

    frozen = cluster.tservers[0]
    frozen.pause()
    try:
        site.until("charts", lambda charts: charts["silent"] == [frozen.address])
        site.until("health", lambda health: "been silent" in str(health["findings"]))
        health = wait_for("the API and the command to agree", agree)
        assert [f["kind"] for f in health["findings"]] == ["server-down", "too-few-replicas"]
        assert (health["level"], health["tally"]["degraded"]) == ("warning", 6)
        (server,) = site.get("servers", match=frozen.address)["servers"]
        assert (server["is_up"], server["leaders"], server["vitals"]) == (False, 0, None)
        replicas = site.get("tablets", state="degraded")["tablets"][0]["replicas"]
        assert [r["server"] for r in replicas if r["state"] == "down"] == [frozen.address]
    finally:
        frozen.resume()


def test_a_master_that_is_left_alone_says_so(cluster: Cluster, site: Site) -> None:
    for master in cluster.masters:
        if master is not site.server:
            master.kill()
    health = site.until("health", lambda health: health["level"] == "critical")
    assert health["findings"][0]["kind"] == "no-leading-master"
    assert site.get("tables")["total"] == 2


def test_the_replies_above_had_every_type_of_the_manual() -> None:
    assert set(manual.INTERFACES) - Site.met == {"Reply", "Listing", "Polled"}
