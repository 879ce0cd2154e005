// The parts that the pages are made of.

import { h, visible } from "./dom.js";
import { bytes, exact, NONE, rounded, sentence } from "./format.js";
import { here, hereWith, to } from "./place.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * A page reads what it needs, and can then be drawn any number of times.
 * @typedef {{title: string, subtitle?: string, draw: () => Child}} View
 * @typedef {(reading: import("./api.js").Reading, query: Record<string, string>) => Promise<View>} Page
 */

// Each is the outline of a shape in a square of 24.
const ICONS = {
  ok: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M8 12.5l2.8 2.7L16 9.5",
  warning: "M12 4 2.5 20h19zM12 10v4.5M12 17.3v.1",
  critical: "M8.3 3h7.4L21 8.3v7.4L15.7 21H8.3L3 15.7V8.3zM9 9l6 6M15 9l-6 6",
  note: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M12 11v5.5M12 7.7v.1",
  overview: "M4 4h7v9H4zM15 4h5v5h-5zM4 17h7v3H4zM15 13h5v7h-5z",
  servers: "M4 4h16v6H4zM4 14h16v6H4zM7.5 7v.1M7.5 17v.1",
  tables: "M4 5h16v14H4zM4 10h16M10 10v9",
  replicas: "M12 3l9 5-9 5-9-5zM3 12l9 5 9-5M3 16l9 5 9-5",
  activity: "M3 12h4l3-8 4 16 3-8h4",
  scans: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14M16 16l5 5",
};

/** @param {keyof typeof ICONS} name */
export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: ICONS[name] }));

/**
 * @param {string} title
 * @param {Child} aside What stands opposite the title.
 * @param {Child[]} content
 */
export const card = (title, aside, ...content) =>
  h(
    "section.card",
    { "aria-label": title },
    h("header", {}, h("h2", {}, title), h("div.aside", {}, aside)),
    content,
  );

/** @param {[label: string, value: Child, detail?: Child][]} figures */
export const tiles = (figures) =>
  h(
    "dl.tiles",
    {},
    figures.map(([label, value, detail]) =>
      h("div", {}, h("dt", {}, label), h("dd.value", {}, value), h("dd.detail", {}, detail)),
    ),
  );

/** @param {[label: string, value: Child][]} pairs */
export const facts = (pairs) =>
  h(
    "dl.facts",
    {},
    pairs.map(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]),
  );

/** @param {Child} text */
export const empty = (text) => h("p.empty", {}, text);

/**
 * @param {string} text
 * @param {"warning" | "critical"} tone
 */
export const alarm = (text, tone) => h(`span.alarm.${tone}`, {}, text);

/** @param {Child} text */
export const muted = (text) => h("span.muted", {}, text);

/**
 * Someone else's text, which may be long, and may run from right to left.
 * @param {string} text
 */
export const name = (text) => h("bdi.name", { title: visible(text) }, text);

/** @param {string} table */
export const tableLink = (table) => h("a", { href: to("table", { name: table }) }, name(table));

/**
 * @param {string} id
 * @param {string} address
 */
export const serverLink = (id, address) => h("a", { href: to("server", { id }) }, name(address));

/** @param {string} id Commands take the start of one. */
export const shortId = (id) => h("code", { title: id }, id.slice(0, 8));

/** @type {Record<string, string>} */
const TONES = Object.fromEntries(
  Object.entries({
    ok: "ok up sound finished leader",
    note: "moving running starting copying learner",
    warning: "degraded lagging stalled maintenance full expired late",
    critical: "unavailable down failed failing missing hung",
  }).flatMap(([tone, words]) => words.split(" ").map((word) => [word, tone])),
);

/** @param {string} state */
export const toneOf = (state) => TONES[state] ?? "plain";

/** @param {string} state */
export const badge = (state) =>
  h(`span.badge.${toneOf(state)}`, {}, state === "ok" ? "OK" : sentence(state));

/**
 * @param {number} whole
 * @param {[value: number, style: string][]} parts From the left.
 */
export function bar(whole, ...parts) {
  let start = 0;
  const rects = parts.map(([value, style]) => {
    const width = whole > 0 && value > 0 ? Math.max((100 * value) / whole, 2) : 0; // Still visible.
    start += width;
    return h(`rect.${style}`, { x: `${start - width}%`, width: `${width}%`, height: "100%" });
  });
  return h("svg.bar", { "aria-hidden": "true" }, rects);
}

/**
 * @param {Child} text
 * @param {Child} picture
 */
export const gauge = (text, picture) => h("span.gauge", {}, h("span", {}, text), picture);

/** @param {number} value Per second. */
export const rate = (value) => (value < 0.05 ? muted(NONE) : rounded(value));

/** @param {number} value Per second. */
export const byteRate = (value) => (value < 1 ? muted(NONE) : `${bytes(value)}/s`);

// Lists

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {boolean} [numeric]
 * @property {string} [sort] The value of that parameter which orders the list by this column.
 */

/**
 * @template Row
 * @param {Column<Row>} column
 * @param {string | undefined} order
 */
function heading({ title, numeric, sort }, order) {
  const direction = sort === "name" ? "ascending" : "descending";
  return h(
    numeric ? "th.numeric" : "th",
    { scope: "col", "aria-sort": sort && sort === order ? direction : null },
    sort ? h("a", { href: hereWith({ sort, offset: 0 }) }, title) : title,
  );
}

/** @param {Child} table One that is too wide scrolls by itself. */
export const scroller = (table) => h("div.scroller", {}, table);

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(Column<Row> | false)[]} wanted
 * @param {Child} ifNone
 * @param {string} order That of a list which has not been sorted.
 */
export function list(rows, wanted, ifNone, order = "name") {
  if (rows.length === 0) return empty(ifNone);
  const columns = wanted.filter((column) => column !== false);
  const headings = columns.map((column) => heading(column, here().query.sort ?? order));
  /** @param {Row} row */
  const cells = (row) => columns.map((c) => h(c.numeric ? "td.numeric" : "td", {}, c.cell(row)));
  const body = rows.map((row) => h("tr", {}, cells(row)));
  return scroller(h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, body)));
}

/** @param {Listing} listing */
export function pager({ total, offset, limit }) {
  if (offset === 0 && total <= limit) return null;
  /** @type {(text: string, target: number, isPossible: boolean) => Child} */
  const step = (text, target, isPossible) =>
    h("a.button", isPossible ? { href: hereWith({ offset: target }) } : {}, text);
  const end = Math.min(offset + limit, total);
  return h(
    "nav.pager",
    { "aria-label": "Pages of the list" },
    muted(`${offset < total ? `${exact(offset + 1)}–${exact(end)}` : "None"} of ${exact(total)}`),
    step("Previous", Math.max(0, Math.min(offset, total) - limit), offset > 0),
    step("Next", end, end < total),
  );
}

/** @param {string} label */
export const filter = (label) =>
  h("input", {
    type: "search",
    name: "match",
    value: here().query.match,
    placeholder: label,
    "aria-label": label,
    autocomplete: "off",
    spellcheck: "false",
  });

/**
 * @param {keyof typeof ICONS} tone
 * @param {Child[]} text
 */
export const notice = (tone, ...text) => h(`p.notice.${tone}`, {}, icon(tone), h("span", {}, text));

/** @param {Polled} reply */
export function silence({ silent }) {
  if (silent.length === 0) return null;
  const more = silent.length > 3 ? ` and ${silent.length - 3} more` : "";
  return notice(
    "warning",
    `These figures leave out ${silent.slice(0, 3).join(", ")}${more}: no answer.`,
  );
}
