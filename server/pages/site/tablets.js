// Lists of tablets, with where their replicas are.

import { h } from "./dom.js";
import { bytes, exact, NONE } from "./format.js";
import { here, hereWith, to } from "./place.js";
import {
  alarm,
  badge,
  card,
  list,
  muted,
  name,
  pager,
  shortId,
  tableLink,
  toneOf,
} from "./widgets.js";

/** @param {Tally} tally */
export function tallyText({ tablets, moving, degraded, unavailable }) {
  const counts = Object.entries({ unavailable, degraded, moving }).filter(([, count]) => count);
  const text = counts.map(([state, count]) => `${exact(count)} ${state}`).join(", ");
  if (unavailable || degraded) return alarm(text, unavailable ? "critical" : "warning");
  return text || (tablets ? "all sound" : "");
}

/** @param {string[]} values */
function tuple(values) {
  const text = values.map((value) => value.replace(/^([\d-]{10})T00:00:00Z$/, "$1")).join(", ");
  return name(values.length === 1 ? text : `(${text})`);
}

/** @param {Bounds} range */
function rangeText({ lower, upper }) {
  if (!lower && !upper) return null;
  return [lower && [tuple(lower), " ≤ "], "values", upper && [" < ", tuple(upper)]];
}

/** @param {Tablet} tablet */
function partitionOf({ partition }) {
  if (!partition) return muted(NONE);
  const buckets = partition.buckets.length ? `bucket ${partition.buckets.join(", ")}` : "";
  const range = rangeText(partition.range);
  return range ? [range, muted(buckets && ` · ${buckets}`)] : buckets || "all rows";
}

/** @param {Replica} replica */
function chip({ server, server_id, role, state }) {
  const isSound = state === "running";
  const remark = isSound ? role === "learner" && role : state;
  return h(
    `a.chip.${isSound ? role : toneOf(state)}`,
    { href: to("server", { id: server_id }), title: `${role}, ${state}` },
    name(server),
    h("span.unseen", {}, ` ${role}`),
    remark && ` ${remark}`,
  );
}

/** @param {Tablet} tablet */
function sizeOf({ replicas }) {
  const local = Math.max(0, ...replicas.map((replica) => replica.disk_bytes));
  const cold = Math.max(0, ...replicas.map((replica) => replica.cold_bytes));
  return [bytes(local), cold > 0 && muted(` and ${bytes(cold)} cold`)];
}

/** @param {Tablet} tablet */
const replicasOf = ({ replicas }) =>
  h(
    "span.chips",
    {},
    replicas
      .toSorted((a, b) => a.server.localeCompare(b.server, "en", { numeric: true }))
      .map(chip),
  );

function stateChoice() {
  /** @type {(text: string, state: string | undefined) => Element} */
  const choice = (text, state) =>
    h(
      "a",
      {
        href: hereWith({ state, offset: 0 }),
        "aria-current": here().query.state === state && "true",
      },
      text,
    );
  return h("span.choices", {}, choice("All", undefined), choice("Ailing", "degraded"));
}

/**
 * @param {Tablets} reply
 * @param {boolean} ofManyTables
 */
export const tabletsCard = (reply, ofManyTables) =>
  card(
    "Tablets",
    stateChoice(),
    list(
      reply.tablets,
      [
        { title: "Tablet", cell: (t) => shortId(t.id) },
        ofManyTables && { title: "Table", cell: (t) => tableLink(t.table) },
        { title: "Partition", cell: partitionOf },
        { title: "State", cell: (t) => badge(t.state) },
        { title: "Rows", numeric: true, cell: (t) => exact(t.rows) },
        { title: "Size", numeric: true, cell: sizeOf },
        { title: "Replicas, the leader filled", cell: replicasOf },
      ],
      "None.",
    ),
    pager(reply),
  );

/** @type {import("./widgets.js").Page} */
export async function tabletsPage(reading, { table, server, state, offset }) {
  const reply = await reading.get("tablets", { table, server, state, offset, limit: 50 });
  const address = reply.tablets[0]?.replicas.find((each) => each.server_id === server)?.server;
  return {
    title: table ? `Tablets of ${table}` : "All tablets",
    subtitle: server && `With a replica on ${address ?? server}`,
    draw: () => tabletsCard(reply, true),
  };
}
