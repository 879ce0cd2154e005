// The map of replicas and leaders by table and server, and the replicas that are on their way.

import { h } from "./dom.js";
import { bytes, exact, plural } from "./format.js";
import { to } from "./place.js";
import {
  badge,
  bar,
  card,
  empty,
  filter,
  gauge,
  list,
  muted,
  name,
  pager,
  scroller,
  serverLink,
  shortId,
  tableLink,
} from "./widgets.js";

const PIPS_IN_ROW = 12;
const MAX_PIPS = 3 * PIPS_IN_ROW;
const PIP = 8;
const PITCH = 11;

/** @param {MapCell} cell @returns {[count: number, style: string][]} */
const partsOf = ({ replicas, leaders, ailing }) => [
  [leaders, "leader"],
  [replicas - leaders - ailing, "follower"],
  [ailing, "ailing"],
];

/** @param {MapCell} cell A square for each replica. */
function pips(cell) {
  let next = 0;
  const paths = partsOf(cell).map(([count, style]) => {
    const squares = Array.from({ length: count }, (_, i) => {
      const [column, row] = [(next + i) % PIPS_IN_ROW, Math.floor((next + i) / PIPS_IN_ROW)];
      return `M${1 + column * PITCH} ${1 + row * PITCH}h${PIP - 1}v${PIP - 1}h${1 - PIP}z`;
    });
    next += count;
    return h(`path.${style}`, { d: squares.join("") });
  });
  const height = Math.ceil(cell.replicas / PIPS_IN_ROW) * PITCH - 2;
  return h("svg.pips", { width: PIPS_IN_ROW * PITCH, height, "aria-hidden": "true" }, paths);
}

/**
 * @param {MapRow} row
 * @param {MapServer[]} servers
 */
function mapRow({ name: table, state, cells }, servers) {
  const most = Math.max(...cells.map((cell) => cell.replicas));
  const drawn = cells.map((cell, i) => {
    const { replicas, leaders, ailing } = cell;
    if (replicas === 0) return h("td");
    const label = `${plural(replicas, "replica")}, ${plural(leaders, "leader")}${ailing ? `, ${exact(ailing)} ailing` : ""}`;
    const picture =
      most <= MAX_PIPS
        ? pips(cell)
        : gauge([exact(leaders), muted(` / ${exact(replicas)}`)], bar(most, ...partsOf(cell)));
    const href = to("tablets", { table, server: servers[i]?.id });
    return h("td", {}, h("a", { href, title: label, "aria-label": label }, picture));
  });
  return h(
    "tr",
    {},
    h("th", { scope: "row" }, tableLink(table), " ", state !== "ok" && badge(state)),
    drawn,
  );
}

/** @param {MapServer} server */
const mapHeading = ({ id, address, rack, is_up, replicas, leaders }) =>
  h(
    "th",
    { scope: "col" },
    h("div.server", {}, serverLink(id, address), " ", !is_up && badge("down")),
    h("div", {}, `leads ${exact(leaders)} of ${exact(replicas)}`, rack && [" · ", name(rack)]),
  );

/** @param {ReplicaMap} reply */
function mapCard(reply) {
  const { servers, tables } = reply;
  const head = h("tr", {}, h("th", { scope: "col" }, "Table"), servers.map(mapHeading));
  const rows = tables.map((row) => mapRow(row, servers));
  const legend = ["leader", "follower", "ailing"].map((kind) => h(`span.legend.${kind}`, {}, kind));
  return card(
    "Replicas by server",
    [legend, filter("Filter by table")],
    rows.length
      ? scroller(h("table.map", {}, h("thead", {}, head), h("tbody", {}, rows)))
      : empty("No tables."),
    pager(reply),
  );
}

/** @param {Move} move */
const progressOf = ({ copied_bytes, copy_bytes }) =>
  copy_bytes
    ? gauge(
        `${bytes(copied_bytes)} of ${bytes(copy_bytes)}`,
        bar(copy_bytes, [copied_bytes, "leader"]),
      )
    : muted("not copying files");

/** @param {Moves} reply */
export const movesCard = ({ moves, total }) =>
  card(
    "Moves in progress",
    total > moves.length && `${moves.length} of ${exact(total)}`,
    list(
      moves,
      [
        { title: "Tablet", cell: (m) => shortId(m.tablet) },
        { title: "Table", cell: (m) => tableLink(m.table) },
        { title: "From", cell: (m) => (m.from ? name(m.from) : muted("a copy of the leader")) },
        { title: "To", cell: (m) => name(m.to) },
        { title: "Copied", cell: progressOf },
      ],
      "No replica is being moved or rebuilt.",
    ),
  );

/** @type {import("./widgets.js").Page} */
export async function replicasPage(reading, { match, offset }) {
  const [map, moves] = await Promise.all([
    reading.get("map", { match, offset, sort: "state", limit: 25 }),
    reading.get("moves", { limit: 25 }),
  ]);
  return {
    title: "Replicas",
    draw: () => [
      mapCard(map),
      movesCard(moves),
      h("p.byline", {}, h("a", { href: to("tablets") }, "All tablets, one by one →")),
    ],
  };
}
