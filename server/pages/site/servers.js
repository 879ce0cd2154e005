// The list of servers, and one tablet server.

import { Refusal } from "./api.js";
import { h } from "./dom.js";
import { bytes, duration, exact, NONE, plural, rounded, sum } from "./format.js";
import { tabletsCard } from "./tablets.js";
import {
  badge,
  bar,
  card,
  filter,
  gauge,
  list,
  muted,
  name,
  notice,
  pager,
  rate,
  serverLink,
  tiles,
} from "./widgets.js";

/** @type {Record<string, string>} */
const MEMORY_USES = {
  rows: "Unflushed rows and scans",
  cache: "Block cache",
  calls: "Requests and replies",
  log: "Log entries",
};

/** @param {Server} server */
function stateOf({ is_up, mode, silent_ms }) {
  const silence =
    !is_up && silent_ms >= 2000 && muted(` ${duration(silent_ms - (silent_ms % 1000))}`);
  return [badge(is_up ? "up" : "down"), silence, mode !== "in-service" && [" ", badge(mode)]];
}

/**
 * @param {number} used
 * @param {number} limit
 * @param {import("./dom.js").Child} text
 */
const usage = (used, limit, text = [bytes(used), muted(` of ${bytes(limit)}`)]) =>
  gauge(text, bar(limit, [used, "used"]));

/** @param {Vitals} vitals */
function memoryOf({ memory }) {
  return usage(
    sum(memory, (share) => share.used_bytes),
    sum(memory, (share) => share.limit_bytes),
  );
}

/** @param {Server[]} servers */
export function serverList(servers) {
  const most = Math.max(...servers.map((server) => server.replicas));
  /** @type {(cell: (vitals: Vitals) => import("./dom.js").Child) => (server: Server) => import("./dom.js").Child} */
  const ifHeard = (cell) => (server) => (server.vitals ? cell(server.vitals) : muted(NONE));
  /** @param {Server} server */
  const share = ({ replicas, leaders, is_up }) =>
    gauge(
      [exact(leaders), muted(` / ${exact(replicas)}`)],
      bar(most, [leaders, "leader"], [replicas - leaders, is_up ? "follower" : "ailing"]),
    );
  return list(
    servers,
    [
      { title: "Server", cell: (s) => serverLink(s.id, s.address) },
      { title: "State", cell: stateOf },
      servers.some((s) => s.rack) && { title: "Rack", cell: (s) => name(s.rack) },
      { title: "Leaders / replicas", cell: share },
      { title: "Memory", cell: ifHeard(memoryOf) },
      { title: "On disk", numeric: true, cell: (s) => bytes(s.disk_bytes) },
      { title: "Written/s", numeric: true, cell: ifHeard((v) => rate(v.rates.rows_written)) },
      { title: "Scanned/s", numeric: true, cell: ifHeard((v) => rate(v.rates.rows_scanned)) },
      { title: "Up for", numeric: true, cell: ifHeard((v) => duration(v.uptime_ms)) },
    ],
    "None.",
  );
}

/** @type {import("./widgets.js").Page} */
export async function serversPage(reading, { match, offset }) {
  const [{ masters }, reply] = await Promise.all([
    reading.get("health"),
    reading.get("servers", { match, offset }),
  ]);
  /** @type {import("./widgets.js").Column<Master>[]} */
  const columns = [
    { title: "Server", cell: (master) => name(master.address) },
    { title: "State", cell: (master) => badge(master.state) },
  ];
  return {
    title: "Servers",
    draw: () => [
      card(
        "Tablet servers",
        filter("Filter by address or rack"),
        serverList(reply.servers),
        pager(reply),
      ),
      h("div.pair", {}, card("Masters", null, list(masters, columns, "None answers."))),
    ],
  };
}

/** @param {Vitals} vitals */
export const vitalsTiles = ({
  replicas,
  leaders,
  connections,
  open_scans,
  uptime_ms,
  version,
  rates,
  work,
}) =>
  tiles([
    ["Replicas", exact(replicas), plural(leaders, "leader")],
    [
      "Rows written/s",
      rounded(rates.rows_written),
      `${rounded(work.rows_written)} since it started`,
    ],
    [
      "Rows scanned/s",
      rounded(rates.rows_scanned),
      `${rounded(work.rows_scanned)} since it started`,
    ],
    ["Connections", exact(connections), plural(open_scans, "open scan")],
    ["Up for", duration(uptime_ms), `version ${version}`],
  ]);

/** @param {Vitals} vitals */
export function vitalsCards({ memory, disks }) {
  const shares = list(
    memory,
    [
      { title: "For", cell: (share) => MEMORY_USES[share.use] ?? share.use },
      { title: "In use", cell: (share) => usage(share.used_bytes, share.limit_bytes) },
    ],
    "None.",
  );
  const folders = list(
    disks,
    [
      {
        title: "Folder",
        cell: (disk) => h("bdi.prose", {}, disk.path, disk.holds_log && muted(" · log")),
      },
      { title: "State", cell: (disk) => badge(disk.state) },
      {
        title: "Space",
        cell: (d) =>
          usage(d.size_bytes - d.free_bytes, d.size_bytes, `${bytes(d.free_bytes)} free`),
      },
    ],
    "None.",
  );
  return h("div.pair", {}, card("Memory", null, shares), card("Disks", null, folders));
}

/** @param {string} address */
const ownPages = (address) =>
  h("a", { href: `${location.protocol}//${address}/` }, "Its own charts and scans →");

/** @type {import("./widgets.js").Page} */
export async function serverPage(reading, { id, state, offset }) {
  const [{ servers }, tablets] = await Promise.all([
    reading.get("servers", { match: id }),
    reading.get("tablets", { server: id, state, offset, limit: 50 }),
  ]);
  const server = servers.find((each) => each.id === id);
  if (!server) throw new Refusal(404, "no tablet server has that id");
  const { vitals, rack } = server;
  return {
    title: `Tablet server ${server.address}`,
    subtitle: `${server.id}${rack && `, in rack ${rack}`}`,
    draw: () => [
      h(
        "p.byline",
        {},
        stateOf(server),
        " ",
        vitals?.http_address && ownPages(vitals.http_address),
      ),
      vitals
        ? vitalsTiles(vitals)
        : notice("warning", "It does not answer. This is what the masters know."),
      vitals && vitalsCards(vitals),
      tabletsCard(tablets, true),
    ],
  };
}
