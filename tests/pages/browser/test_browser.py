"""The pages in Chromium. Every test also fails on an error in the console, a dialog, or a request
to another origin."""

import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlencode

import pytest
from playwright.sync_api import Browser, Locator, Page, expect

from harness import Cluster
from pages.browser.chromium import chromium
from pages.visitor import (
    HOSTILE,
    HOSTILE_COLUMN,
    HOSTILE_COMMENT,
    WITH_PAGES,
    Site,
    create_hostile,
    create_ledgers,
    create_orders,
)

SHOWN = HOSTILE.replace("\u202e", "\\u202e")
MENU = ["Overview", "Servers", "Tables", "Replicas", "Activity", "Scans"]
SPARE_TABLES = 55  # More than a page of the list holds.

Visit = Callable[..., Page]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    with Cluster(tmp_path_factory.mktemp("pages"), racks=[HOSTILE_COLUMN], **WITH_PAGES) as started:
        create_orders(started)
        create_hostile(started)
        yield started


@pytest.fixture(scope="module")
def site(cluster: Cluster) -> Site:
    site = Site(cluster.masters[0])
    site.until("health", lambda health: health["tally"]["rows"] == 1001)
    return site


@pytest.fixture
def visit(browser: Browser) -> Iterator[Visit]:
    """Opens a page. `refusals` are the statuses that the test expects the API to answer with."""
    faults: list[str] = []

    def open_page(
        site: Site, place: str = "", refusals: tuple[int, ...] = (), **options: Any
    ) -> Page:
        origin = site.url

        def note_message(message: Any) -> None:
            if not any(f"status of {status}" in message.text for status in refusals):
                faults.append(f"{message.type}: {message.text}")

        def note_request(request: Any) -> None:
            if not request.url.startswith(origin):
                faults.append(f"fetched {request.url}")

        page = browser.new_page(**options)
        page.on("console", note_message)
        page.on("pageerror", lambda error: faults.append(f"exception: {error}"))
        page.on("dialog", lambda dialog: faults.append(f"dialog: {dialog.message}"))
        page.on("request", note_request)
        page.goto(f"{origin}#/{place}")
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert not faults


def region(page: Page, name: str) -> Locator:
    return page.get_by_role("region", name=name, exact=True)


def tile(page: Page, label: str) -> Locator:
    return page.locator(".tiles > div", has=page.get_by_text(label, exact=True)).locator(".value")


def go_to(page: Page, place: str) -> None:
    page.goto(f"{page.url.partition('#')[0]}#/{place}")
    expect(page.locator(f".content[data-page='{place.partition('?')[0]}']")).to_be_visible()
    expect(page.locator(".freshness")).to_have_text("Live")


def every_place(site: Site) -> list[str]:
    server = site.get("servers")["servers"][0]["id"]
    details = [f"table?{urlencode({'name': HOSTILE})}", f"server?id={server}", "tablets"]
    return [*(entry.lower() for entry in MENU), *details]


def test_the_overview_shows_the_work_that_was_done(site: Site, visit: Visit) -> None:
    page = visit(site)
    expect(region(page, "Health")).to_contain_text("All is well")
    expect(tile(page, "Tablet servers")).to_have_text("3 / 3")
    expect(tile(page, "Tablets")).to_have_text("6")
    expect(region(page, "Largest tables").get_by_role("row", name="orders")).to_contain_text(
        "1,000"
    )

    site.until("charts", lambda c: sum(p["work"]["rows_written"] for p in c["periods"]) == 1001)
    page.reload()
    page.get_by_role("button", name="Pause").click()
    writes = region(page, "Writes")
    writes.get_by_role("img").focus()
    rates = []
    for _ in range(30):
        rates.append(writes.locator("strong").inner_text())
        page.keyboard.press("ArrowLeft")
    assert sum(2 * float(rate) for rate in rates if rate != "\u2013") == pytest.approx(1001, abs=3)


def test_a_table_shows_its_definition(site: Site, visit: Visit) -> None:
    page = visit(site, "tables")
    page.get_by_role("link", name="orders").click()
    expect(tile(page, "Rows")).to_have_text("1,000")
    total = region(page, "Schema").get_by_role("row", name="total")
    expect(total.get_by_role("cell")).to_have_text(["total", "DECIMAL(9,2)", "", "1.50", ""])
    expect(region(page, "Partitions and settings")).to_contain_text("(id) into 2 buckets")
    tablets = region(page, "Tablets").locator("tbody tr")
    expect(tablets.first).to_contain_text("values < 2026-01-01 · bucket 0")
    expect(tablets.locator(".chip.leader")).to_have_count(4)
    expect(tablets.locator(".chip.follower")).to_have_count(8)


def test_hostile_names_stay_text_on_every_page(cluster: Cluster, site: Site, visit: Visit) -> None:
    page = visit(site, "tables")
    page.get_by_role("link", name=SHOWN).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(SHOWN)
    expect(page).to_have_title(f"{SHOWN} · Puku")
    cells = region(page, "Schema").locator("tbody tr").last.get_by_role("cell")
    expect(cells).to_have_text([HOSTILE_COLUMN, "STRING", "", HOSTILE_COMMENT, HOSTILE_COMMENT])
    expect(region(page, "Consumers")).to_contain_text(HOSTILE_COLUMN)
    cluster.puku("scan", HOSTILE)
    for place in every_place(site):
        go_to(page, place)
        expect(page.locator("main :is(img, script, a[href^=javascript])")).to_have_count(0)
        assert "\u202e" not in page.locator("body").inner_text()


def test_the_policy_forbids_markup_and_other_origins(
    cluster: Cluster, site: Site, browser: Browser
) -> None:
    page = browser.new_page()
    page.goto(site.url)
    attempt = """other => new Promise(resolve => {
        const broken = [];
        addEventListener("securitypolicyviolation", event => {
            if (broken.push(event.effectiveDirective) === 2) resolve(broken.sort());
        });
        try { document.body.innerHTML = "<b>"; } catch {}
        fetch(other).catch(() => {});
    })"""
    broken = page.evaluate(attempt, Site(cluster.tservers[0]).url)
    assert broken == ["connect-src", "require-trusted-types-for"]
    page.close()


@pytest.mark.parametrize(
    ("place", "title"),
    [
        ("constructor", "Not found"),
        ("table?name=missing", "Not found"),
        ("tables?sort=%zz", "Cannot show this"),
    ],
)
def test_a_wrong_address_is_explained(site: Site, visit: Visit, place: str, title: str) -> None:
    page = visit(site, place, refusals=(400, 404))
    expect(page.get_by_role("heading", level=1)).to_have_text(title)
    page.get_by_role("link", name="Scans").click()
    expect(region(page, "Running")).to_be_visible()


def test_no_page_is_wider_than_a_phone(site: Site, visit: Visit) -> None:
    page = visit(site, viewport={"width": 360, "height": 740})
    for place in every_place(site):
        go_to(page, place)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, place


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_stands_out_from_its_card(site: Site, visit: Visit, scheme: str) -> None:
    def luminance(colour: str) -> float:
        parts = (int(part) / 255 for part in re.findall(r"\d+", colour))
        linear = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in parts)
        return float(sum(w * c for w, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True)))

    page = visit(site, color_scheme=scheme)
    card = region(page, "Tablet servers")
    paper = luminance(card.evaluate("card => getComputedStyle(card).backgroundColor"))
    assert (paper > 0.5) == (scheme == "light")
    colours = page.locator("main *").evaluate_all("all => all.map(e => getComputedStyle(e).color)")
    for colour in set(colours):
        low, high = sorted((paper, luminance(colour)))
        assert (high + 0.05) / (low + 0.05) >= 4.5, colour  # WCAG's level AA.


def test_a_tablet_server_shows_itself(cluster: Cluster, site: Site, visit: Visit) -> None:
    server = cluster.tservers[0]
    page = visit(site, "servers")
    page.get_by_role("link", name=server.address).click()
    expect(page.get_by_role("link", name="Its own")).to_have_attribute("href", Site(server).url)
    page = visit(Site(server))
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(
        ["Overview", "Activity", "Scans"]
    )
    expect(tile(page, "Replicas")).to_have_text("6")
    expect(region(page, "Tables on this server")).to_contain_text(SHOWN)
    for place in ("activity", "scans"):
        go_to(page, place)


def test_a_frozen_master_makes_the_page_stale(cluster: Cluster, site: Site, visit: Visit) -> None:
    page = visit(site)
    expect(page.locator(".freshness")).to_have_text("Live")
    cluster.masters[0].pause()
    try:
        expect(page.locator(".staleness")).to_have_text(re.compile(r"does not answer.* \d+ s old"))
        expect(page.locator(".verdict")).to_have_count(0)
        expect(tile(page, "Tablets")).to_have_text("6")
    finally:
        cluster.masters[0].resume()
    expect(page.locator(".freshness")).to_have_text("Live")


def test_a_dead_server_shows_without_a_reload(cluster: Cluster, site: Site, visit: Visit) -> None:
    dead = cluster.tservers[1]
    page = visit(site)
    expect(region(page, "Health")).to_contain_text("All is well")
    dead.kill()
    try:
        expect(region(page, "Health")).to_contain_text("Needs attention")
        finding = region(page, "Health").get_by_role("listitem").first
        expect(finding).to_contain_text(f"Tablet server {dead.address}")
        expect(finding).to_contain_text("Start it again")
        expect(tile(page, "Tablet servers")).to_have_text("2 / 3")
        page.get_by_role("link", name="Replicas", exact=True).click()
        page.get_by_role("link", name="4 replicas, 0 leaders, 4 ailing").click()
        expect(page.locator(".chip.critical")).to_have_count(4)
    finally:
        cluster.start([dead])
    expect(page.locator(".verdict")).to_have_text("All is well")


def test_the_keyboard_is_enough(cluster: Cluster, site: Site, visit: Visit) -> None:
    for i in range(SPARE_TABLES):
        one = "TBLPROPERTIES ('kudu.num_tablet_replicas' = '1')"
        cluster.puku("table", "create", f"CREATE TABLE t{i} (k INT PRIMARY KEY) {one}")

    def tab_to(target: Locator) -> None:
        for _ in range(100):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"Tab never reaches {target}")

    page = visit(site)
    tab_to(page.get_by_role("link", name="Tables", exact=True))
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(50)
    tab_to(page.get_by_role("link", name="Next"))
    page.keyboard.press("Enter")
    expect(page.locator(".pager")).to_contain_text("51\u201357 of 57")

    page.keyboard.press("/")
    page.keyboard.type("t5")
    expect(page.locator("tbody tr")).to_have_count(6)
    cluster.puku("table", "drop", "t5")
    expect(page.locator("tbody tr")).to_have_count(5)  # Drawn anew, with the focus where it was.
    page.keyboard.type("4")
    expect(page.locator("tbody tr")).to_have_count(1)
    tab_to(page.get_by_role("link", name="t54"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="t54")).to_be_focused()
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("t54")


def test_signing_in_shows_what_the_user_may_see(
    start_cluster: Callable[..., Cluster], visit: Visit
) -> None:
    def sign_in(token: str) -> None:
        expect(page.get_by_label("Paste a token")).to_be_focused()
        page.keyboard.insert_text(token)
        page.keyboard.press("Enter")

    cluster = start_cluster(tservers=1, secure=True, **WITH_PAGES)
    create_ledgers(cluster)
    site = Site(cluster.masters[0], cluster.certs / "ca.crt")
    page = visit(site, refusals=(401, 403), ignore_https_errors=True)
    sign_in("not.a.token")
    expect(page.locator(".sign-in .notice")).to_be_visible()

    sign_in(cluster.token("ada"))
    expect(page.locator("tbody tr")).to_have_text([re.compile("^sales")])
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Tables"])
    page.reload()
    page.get_by_role("link", name="sales").click()
    expect(region(page, "Schema")).to_be_visible()
    cluster.puku("revoke", "sales", "--from", "ada")
    expect(page.get_by_role("heading", level=1)).to_have_text("Not allowed")

    page.get_by_role("button", name="Sign out").click()
    sign_in(cluster.token("root", "--admin"))
    page.get_by_role("link", name="Overview").click()
    expect(region(page, "Largest tables")).to_contain_text("payroll")
    assert not page.context.cookies()
