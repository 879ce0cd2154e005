// The hottest tablets and clients, and the scans that run or were slow.

import { h, visible } from "./dom.js";
import { bytes, duration, exact, plural, timeOfDay } from "./format.js";
import { here } from "./place.js";
import {
  badge,
  bar,
  byteRate,
  card,
  gauge,
  list,
  muted,
  name,
  rate,
  shortId,
  silence,
  tableLink,
} from "./widgets.js";

/** @param {Self} self Only masters have a page for each table. */
const tableNamer = ({ role }) => (role === "master" ? tableLink : name);

/** @type {Record<string, (rates: Rates) => number>} */
const HEATS = {
  bytes: (rates) => rates.bytes_written + rates.bytes_scanned,
  writes: (rates) => rates.rows_written,
  scans: (rates) => rates.rows_scanned,
  calls: (rates) => rates.writes + rates.scans,
};

/**
 * @template {{rates: Rates}} Row
 * @param {Row[]} rows
 * @param {(import("./widgets.js").Column<Row> | false)[]} columns
 */
function hotList(rows, columns) {
  const order = here().query.sort ?? "bytes";
  const heat = Object.hasOwn(HEATS, order) ? HEATS[order] : null;
  const sorted = heat ? rows.toSorted((a, b) => heat(b.rates) - heat(a.rates)) : rows;
  const most = Math.max(...rows.map(({ rates }) => rates.bytes_written + rates.bytes_scanned));
  /** @param {Row} row */
  const traffic = ({ rates: { bytes_written, bytes_scanned } }) =>
    gauge(
      byteRate(bytes_written + bytes_scanned),
      bar(most, [bytes_written, "written"], [bytes_scanned, "scanned"]),
    );
  return list(
    sorted.slice(0, 20),
    [
      ...columns,
      { title: "Traffic", sort: "bytes", cell: traffic },
      {
        title: "Written/s",
        sort: "writes",
        numeric: true,
        cell: (r) => rate(r.rates.rows_written),
      },
      { title: "Scanned/s", sort: "scans", numeric: true, cell: (r) => rate(r.rates.rows_scanned) },
      {
        title: "Calls/s",
        sort: "calls",
        numeric: true,
        cell: (r) => rate(r.rates.writes + r.rates.scans),
      },
    ],
    "Nothing has been written or scanned lately.",
    "bytes",
  );
}

/** @type {import("./widgets.js").Page} */
export async function activityPage(reading) {
  const [self, hottest] = await Promise.all([reading.get("self"), reading.get("hottest")]);
  const legend = () => ["written", "scanned"].map((kind) => h(`span.legend.${kind}`, {}, kind));
  return {
    title: "Activity",
    subtitle: "Rows, bytes and calls of the last few seconds.",
    draw: () => [
      silence(hottest),
      card(
        "Hottest clients",
        legend(),
        hotList(hottest.clients, [
          { title: "User", cell: (client) => name(client.user) },
          { title: "Host", cell: (client) => name(client.host) },
        ]),
      ),
      card(
        "Hottest tablets",
        legend(),
        hotList(hottest.tablets, [
          { title: "Table", cell: (tablet) => tableNamer(self)(tablet.table) },
          { title: "Tablet", cell: (tablet) => shortId(tablet.id) },
          self.role === "master" && { title: "Leader", cell: (tablet) => name(tablet.server) },
        ]),
      ),
    ],
  };
}

/** @type {(first: import("./dom.js").Child, second: import("./dom.js").Child) => Element[]} */
const twoLines = (first, second) => [h("div", {}, first), h("div.muted", {}, second)];

/** @param {Scan} scan */
const questionOf = ({ kind, columns, column_count, predicates }) =>
  twoLines(
    h("span", { title: visible(columns.join(", ")) }, `${kind}, ${plural(column_count, "column")}`),
    predicates ? name(`where ${predicates}`) : "all rows",
  );

/** @param {Scan} scan */
const timeOf = ({ open_ms, busy_ms }) =>
  twoLines(duration(open_ms), `${duration(busy_ms)} in the server`);

/**
 * @param {Self} self
 * @param {Scan[]} scans
 * @param {string} ifNone
 */
const scanList = (self, scans, ifNone) =>
  list(
    scans,
    [
      {
        title: "Table",
        cell: (s) =>
          twoLines(tableNamer(self)(s.table), [shortId(s.tablet), " on ", name(s.server)]),
      },
      { title: "Client", cell: (s) => twoLines(name(s.user), name(s.host)) },
      { title: "Asks for", cell: questionOf },
      { title: "Rows", numeric: true, cell: (s) => twoLines(exact(s.rows), bytes(s.bytes)) },
      { title: "Open for", numeric: true, cell: timeOf },
      { title: "Started", numeric: true, cell: (s) => timeOfDay(s.started_ms) },
      { title: "State", cell: (s) => badge(s.state) },
    ],
    ifNone,
  );

/** @type {import("./widgets.js").Page} */
export async function scansPage(reading) {
  const [self, reply] = await Promise.all([reading.get("self"), reading.get("scans")]);
  const { open, running, slow } = reply;
  return {
    title: "Scans",
    subtitle: "A query has one for each tablet. The values in predicates are never shown.",
    draw: () => [
      silence(reply),
      card(
        "Running",
        open > running.length && muted(`the oldest ${running.length} of ${exact(open)}`),
        scanList(self, running, "No scan is open."),
      ),
      card(
        "Slow",
        "open for a second or more; the latest first",
        scanList(self, slow, "None so far."),
      ),
    ],
  };
}
