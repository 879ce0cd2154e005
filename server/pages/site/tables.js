// The list of tables, and one table.

import { h } from "./dom.js";
import {
  bytes,
  duration,
  exact,
  NONE,
  plural,
  ratio,
  rounded,
  sentence,
  timeOfDay,
} from "./format.js";
import { here } from "./place.js";
import { tabletsCard, tallyText } from "./tablets.js";
import {
  badge,
  bar,
  card,
  empty,
  facts,
  filter,
  gauge,
  list,
  muted,
  name,
  notice,
  pager,
  rate,
  tableLink,
  tiles,
} from "./widgets.js";

/** @param {Lake} lake */
const lagOf = ({ lag_ms }) => (lag_ms === null ? "not yet exported" : duration(lag_ms));

/** @param {Lake} lake */
const coldOf = ({ cold_ranges, cold_bytes }) =>
  cold_ranges || cold_bytes
    ? `${plural(cold_ranges, "range")}, read from ${bytes(cold_bytes)} of it`
    : "no range";

/** @param {Table} table */
function lakeSummary({ lake }) {
  if (!lake) return muted(NONE);
  return [lake.error && [badge("failing"), " "], lagOf(lake), muted(` ${sentence(lake.format)}`)];
}

/** @param {Table} table */
const consumerSummary = ({ consumers, consumer_lag_ms }) =>
  consumers
    ? [duration(consumer_lag_ms), consumers > 1 && muted(`, worst of ${consumers}`)]
    : muted(NONE);

/**
 * @param {Table[]} tables
 * @param {boolean} isSortable
 */
export function tableList(tables, isSortable) {
  /** @param {string} order */
  const by = (order) => (isSortable ? order : undefined);
  const hint = ["No tables. Make one with ", h("code", {}, "puku table create"), "."];
  return list(
    tables,
    [
      {
        title: "Table",
        sort: by("name"),
        cell: (t) => [tableLink(t.name), t.is_soft_deleted && muted(" deleted")],
      },
      { title: "State", sort: by("state"), cell: (t) => badge(t.state) },
      { title: "Tablets", numeric: true, cell: (t) => exact(t.tally.tablets) },
      { title: "Rows", sort: by("rows"), numeric: true, cell: (t) => exact(t.tally.rows) },
      { title: "On disk", sort: by("size"), numeric: true, cell: (t) => bytes(t.tally.disk_bytes) },
      { title: "Compression", numeric: true, cell: (t) => ratio(t.compression) },
      {
        title: "Written/s",
        sort: by("writes"),
        numeric: true,
        cell: (t) => rate(t.rates.rows_written),
      },
      {
        title: "Scanned/s",
        sort: by("scans"),
        numeric: true,
        cell: (t) => rate(t.rates.rows_scanned),
      },
      { title: "Lake lag", numeric: true, cell: lakeSummary },
      { title: "Consumer lag", numeric: true, cell: consumerSummary },
    ],
    here().query.match ? "No table's name has that in it." : hint,
  );
}

/** @type {import("./widgets.js").Page} */
export async function tablesPage(reading, { match, sort, offset }) {
  const reply = await reading.get("tables", { match, sort, offset, limit: 50 });
  return {
    title: "Tables",
    draw: () =>
      card(
        plural(reply.total, "table"),
        filter("Filter by name"),
        tableList(reply.tables, true),
        pager(reply),
      ),
  };
}

// One table

/** @param {TableColumn} column */
function traitsOf({ is_key, is_nullable, is_immutable, is_auto_incrementing }) {
  const traits = {
    "not null": !is_key && !is_nullable,
    immutable: is_immutable,
    automatic: is_auto_incrementing,
  };
  const words = Object.entries(traits).flatMap(([word, has]) => (has ? [word] : []));
  return [is_key && h("span.badge.key", {}, "Key"), " ", muted(words.join(", "))];
}

/** @param {TableColumn[]} columns */
const schemaCard = (columns) =>
  card(
    "Schema",
    plural(columns.length, "column"),
    list(
      columns,
      [
        { title: "Column", cell: (c) => name(c.name) },
        { title: "Type", cell: (c) => h("code", {}, c.type) },
        { title: "Traits", cell: traitsOf },
        columns.some((c) => c.default !== null) && {
          title: "Default",
          cell: (c) => c.default !== null && name(c.default || '""'),
        },
        columns.some((c) => c.comment) && {
          title: "Comment",
          cell: (c) => h("bdi.prose", {}, c.comment),
        },
      ],
      "None.",
    ),
  );

/** @param {TableDetail} detail */
function layoutCard({ table, owner, hashes, range_columns, ranges, history_ms, settings }) {
  /** @param {string[]} columns */
  const by = (columns) => h("bdi", {}, `(${columns.join(", ")})`);
  /** @type {Parameters<typeof facts>[0]} */
  const pairs = hashes.map((hash) => [
    "Hashed",
    [by(hash.columns), ` into ${hash.buckets} buckets`],
  ]);
  if (range_columns.length)
    pairs.push(["Ranged", [by(range_columns), ` in ${plural(ranges, "range")}`]]);
  pairs.push(["Replicas", exact(table.replication)], ["History", duration(history_ms)]);
  if (owner) pairs.push(["Owner", name(owner)]);
  for (const { key, value } of settings) pairs.push([key, h("code", {}, value)]);
  return card("Partitions and settings", null, facts(pairs));
}

/** @param {Lake | null} lake */
function lakeCard(lake) {
  if (!lake)
    return card(
      "Lake",
      null,
      empty(["Not exported. Set ", h("code", {}, "lake.format"), " to start."]),
    );
  return card(
    "Lake",
    sentence(lake.format),
    lake.error && notice("warning", sentence(lake.error)),
    facts([
      ["Lag", lagOf(lake)],
      ["Size", `${bytes(lake.bytes)} in ${plural(lake.files, "file")}`],
      ["Cold", coldOf(lake)],
      ["Planned", plural(lake.pending_plans, "service")],
      ["Location", h("code", {}, lake.location)],
    ]),
  );
}

/** @param {Consumer} consumer */
const holdUsed = ({ lag_ms, max_hold_ms }) =>
  gauge(
    [duration(lag_ms), muted(` of ${duration(max_hold_ms)}`)],
    bar(max_hold_ms, [lag_ms, lag_ms < 0.75 * max_hold_ms ? "used" : "ailing"]),
  );

/** @param {Consumer[]} consumers */
const consumersCard = (consumers) =>
  card(
    "Consumers",
    null,
    list(
      consumers,
      [
        { title: "Name", cell: (c) => name(c.name) },
        { title: "Lag, of the most that is kept", cell: holdUsed },
        { title: "Committed", numeric: true, cell: (c) => timeOfDay(c.committed_ms) },
      ],
      "No named consumer reads its changes.",
    ),
  );

/** @param {Table} table */
const tableTiles = ({ tally, compression, rates, lake }) =>
  tiles([
    ["Rows", exact(tally.rows)],
    ["Tablets", exact(tally.tablets), tallyText(tally)],
    [
      "On disk",
      bytes(tally.disk_bytes),
      lake?.cold_bytes ? `and ${bytes(lake.cold_bytes)} cold` : "with all replicas",
    ],
    [
      "Compression",
      ratio(compression),
      compression === null ? "nothing flushed yet" : "of flushed rows",
    ],
    ["Rows written/s", rounded(rates.rows_written), `${bytes(rates.bytes_written)}/s`],
    ["Rows scanned/s", rounded(rates.rows_scanned), `${bytes(rates.bytes_scanned)}/s`],
  ]);

/** @type {import("./widgets.js").Page} */
export async function tablePage(reading, { name: table, state, offset }) {
  const detail = await reading.get("table", { name: table });
  const tablets = await reading.get("tablets", { table, state, offset, limit: 25 });
  return {
    title: detail.table.name,
    subtitle: detail.table.comment,
    draw: () => [
      detail.table.is_soft_deleted &&
        notice("note", "It is soft-deleted, and can still be recalled."),
      tableTiles(detail.table),
      h(
        "div.pair",
        {},
        schemaCard(detail.columns),
        h("div.stack", {}, layoutCard(detail), lakeCard(detail.table.lake)),
      ),
      consumersCard(detail.consumers),
      tabletsCard(tablets, false),
    ],
  };
}
