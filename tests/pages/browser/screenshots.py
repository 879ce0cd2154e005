"""Photographs every page of a cluster under load, and then with a server dead.

The pictures go to build/screenshots/, and one of them to docs/pages.png.
"""

import contextlib
import itertools
import json
import math
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

from playwright.sync_api import Browser

from demo.flights import DATA
from harness import PUKU, PUKU_BUILD, ROOT, Cluster
from harness.metrics import HTTP_FLAGS
from harness.programs import run, tethered
from pages.browser.chromium import chromium
from pages.visitor import Site

OUT = PUKU_BUILD / "screenshots"
LOAD_S = 54  # The charts then show nearly a minute.
KEYS = {
    "airlines": "carrier",
    "airports": "faa",
    "planes": "tailnum",
    "weather": "origin,time_hour",
}
FLIGHTS = """CREATE TABLE flights (
    time_hour TIMESTAMP, carrier STRING, flight SMALLINT, minute TINYINT,
    origin STRING NOT NULL, dest STRING NOT NULL, distance SMALLINT NOT NULL COMMENT 'In miles',
    tailnum STRING, dep_delay SMALLINT COMMENT 'In minutes', arr_delay SMALLINT, air_time SMALLINT,
    PRIMARY KEY (time_hour, carrier, flight, minute))
PARTITION BY HASH (carrier, flight) PARTITIONS 4, RANGE (time_hour) (
    PARTITION VALUES < '2013-05-01', PARTITION '2013-05-01' <= VALUES < '2013-09-01',
    PARTITION '2013-09-01' <= VALUES)
COMMENT 'All flights that left New York in 2013'
TBLPROPERTIES ('lake.format' = 'iceberg', 'lake.interval' = '20s')"""


def stream(cluster: Cluster, stop: Event) -> None:
    """The year's flights over and over, at a pace that swells and ebbs."""
    with zipfile.ZipFile(DATA) as archive:
        header, *lines = archive.read("flights.csv").decode().splitlines(keepends=True)
    endless = itertools.cycle(lines)
    while not stop.wait(0.2):
        count = int(4000 + 1800 * math.sin(time.time() / 5) + 700 * math.sin(time.time() / 1.7))
        batch = header + "".join(itertools.islice(endless, count))
        cluster.puku("load", "flights", "-", "--skip-unknown", stdin=batch)


def query(cluster: Cluster, stop: Event) -> None:
    for origin in itertools.cycle(("JFK", "LGA", "EWR")):
        where = f"origin = '{origin}' and dep_delay > 15"
        cluster.puku("scan", "flights", "--columns", "dest,dep_delay", "--where", where)
        cluster.puku("scan", "weather", "--columns", "temp", "--where", f"origin = '{origin}'")
        if stop.wait(0.3):
            return


@contextlib.contextmanager
def stalled_reader(cluster: Cluster) -> Iterator[None]:
    """A scan whose output nobody takes."""
    command = [str(PUKU), "scan", "flights", "--where", "distance > 100", "--format", "csv"]
    command += ["--masters", cluster.master_addresses]
    with subprocess.Popen(tethered(command), stdout=subprocess.PIPE) as process:
        yield
        process.kill()


def photograph(browser: Browser, url: str, name: str, width: int = 1360, **options: str) -> None:
    page = browser.new_page(viewport={"width": width, "height": 852}, **options)
    page.goto(url)
    page.locator(".freshness").wait_for()
    page.screenshot(path=OUT / f"{name}.png", full_page=name != "readme")
    page.close()


def tour(cluster: Cluster, browser: Browser) -> None:
    site = Site(cluster.masters[0])
    photograph(browser, site.url, "readme")
    photograph(browser, site.url, "overview-dark", color_scheme="dark")
    photograph(browser, site.url, "overview-narrow", width=390)
    server = site.get("servers")["servers"][0]["id"]
    with stalled_reader(cluster):
        places = ("servers", f"server?id={server}", "tables", "table?name=flights", "replicas")
        for place in (*places, "activity", "scans"):
            photograph(browser, f"{site.url}#/{place}", place.partition("?")[0])
    photograph(browser, Site(cluster.tservers[0]).url, "tserver")

    cluster.tservers[-1].kill()
    site.until("health", lambda health: "been silent" in json.dumps(health))
    photograph(browser, site.url, "dead-overview")
    photograph(browser, f"{site.url}#/replicas", "dead-replicas", color_scheme="dark")
    photograph(browser, f"{site.url}#/table?name=flights", "dead-table", color_scheme="dark")


def main() -> None:
    OUT.mkdir(exist_ok=True)
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        flags = [*HTTP_FLAGS, "--lake", str(root / "lake")]
        cluster = Cluster(root, masters=3, tservers=4, master_flags=flags, tserver_flags=HTTP_FLAGS)
        stack.enter_context(cluster)
        cluster.puku("table", "create", FLIGHTS)
        for table, key in KEYS.items():
            cluster.puku("load", table, DATA.with_name(f"{table}.csv"), "--key", key)
            cluster.puku("table", "flush", table)
        cluster.puku("changes", "flights", "--consumer", "delay-alerts")
        pool, stop = stack.enter_context(ThreadPoolExecutor()), Event()
        loads = [pool.submit(load, cluster, stop) for load in (stream, query)]
        stack.callback(stop.set)
        time.sleep(LOAD_S / 2)
        cluster.puku("table", "flush", "flights")
        time.sleep(LOAD_S / 2)
        tour(cluster, stack.enter_context(chromium()))
    for load in loads:
        load.result()
    run(["pngquant", "--force", "--nofs", "--output", ROOT / "docs/pages.png", OUT / "readme.png"])
    print(f"The pictures are in {OUT}")


if __name__ == "__main__":
    main()
