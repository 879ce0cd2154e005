// The first page of a master, and of a tablet server.

import { charts } from "./charts.js";
import { h } from "./dom.js";
import { bytes, exact, plural, ratio, rounded } from "./format.js";
import { healthCard } from "./health.js";
import { to } from "./place.js";
import { movesCard } from "./replicas.js";
import { serverList, vitalsCards, vitalsTiles } from "./servers.js";
import { tableList } from "./tables.js";
import { tallyText } from "./tablets.js";
import { alarm, card, filter, list, name, pager, rate, tiles } from "./widgets.js";

/**
 * @param {string} page
 * @param {number} total
 * @param {string} noun
 */
const allOf = (page, total, noun) =>
  total > 0 && h("a", { href: to(page) }, `${plural(total, noun)} →`);

/** @param {Health} health */
function totals({ masters, servers, servers_up, tables, tally }) {
  const leader = masters.find((master) => master.state === "leader");
  const down = servers - servers_up;
  const mastersUp = masters.filter((master) => master.state !== "down").length;
  return tiles([
    [
      "Masters",
      `${mastersUp} / ${masters.length}`,
      leader ? `${leader.address} leads` : alarm("none leads", "critical"),
    ],
    [
      "Tablet servers",
      `${servers_up} / ${servers}`,
      down ? alarm(`${down} down`, "warning") : "all up",
    ],
    ["Tablets", exact(tally.tablets), tallyText(tally)],
    ["Rows", rounded(tally.rows), `in ${plural(tables, "table")}`],
    ["On disk", bytes(tally.disk_bytes), "with all replicas"],
  ]);
}

/** @type {import("./widgets.js").Page} */
export async function clusterOverview(reading) {
  const [health, work, servers, tables, moves] = await Promise.all([
    reading.get("health"),
    reading.get("charts"),
    reading.get("servers", { limit: 12 }),
    reading.get("tables", { sort: "size", limit: 6 }),
    reading.get("moves", { limit: 6 }),
  ]);
  return {
    title: "Overview",
    draw: () => [
      healthCard(health),
      totals(health),
      charts(work),
      card(
        "Tablet servers",
        allOf("servers", servers.total, "server"),
        serverList(servers.servers),
      ),
      moves.total > 0 && movesCard(moves),
      card(
        "Largest tables",
        allOf("tables", tables.total, "table"),
        tableList(tables.tables, false),
      ),
    ],
  };
}

/** @param {Holdings} reply */
const holdingsCard = (reply) =>
  card(
    "Tables on this server",
    filter("Filter by name"),
    list(
      reply.holdings,
      [
        { title: "Table", cell: (t) => name(t.table) },
        { title: "Replicas", numeric: true, cell: (t) => exact(t.replicas) },
        { title: "Leaders", numeric: true, cell: (t) => exact(t.leaders) },
        { title: "Rows led", numeric: true, cell: (t) => exact(t.rows) },
        { title: "On disk", numeric: true, cell: (t) => bytes(t.disk_bytes) },
        { title: "Compression", numeric: true, cell: (t) => ratio(t.compression) },
        { title: "Written/s", numeric: true, cell: (t) => rate(t.rates.rows_written) },
        { title: "Scanned/s", numeric: true, cell: (t) => rate(t.rates.rows_scanned) },
      ],
      "None.",
    ),
    pager(reply),
  );

/** @type {import("./widgets.js").Page} */
export async function tserverOverview(reading, { match, offset }) {
  const self = await reading.get("self");
  const [holdings, own, work] = await Promise.all([
    reading.get("holdings", { match, offset, limit: 50 }),
    self.sees_all ? reading.get("vitals") : null,
    self.sees_all ? reading.get("charts") : null,
  ]);
  const masters = self.masters.join(", ");
  return {
    title: `Tablet server ${self.address}`,
    subtitle: masters
      ? `Of the cluster whose masters are ${masters}.`
      : "It has not reached a master yet.",
    draw: () => [
      own && vitalsTiles(own.vitals),
      work && charts(work),
      own && vitalsCards(own.vitals),
      holdingsCard(holdings),
    ],
  };
}
