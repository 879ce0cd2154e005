// The charts of recent work. They stretch to any width, so nothing needs to be measured. All share
// one cursor, which the pointer and the arrow keys move.

import { h } from "./dom.js";
import { bytes, duration, NONE, plural, rounded, sum, timeOfDay } from "./format.js";
import { notice, silence } from "./widgets.js";

const WIDTH = 1000;
const HEIGHT = 100;
const LEAST_SPAN_MS = 60000;
const MOST_SPAN_MS = 300000;
const LATELY = 5; // Periods.

/** @typedef {(work: Work, seconds: number) => number | null} Measure */
/** @typedef {{style: string, label: string, measure: Measure}} Series */

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {string} hue
 * @property {(value: number) => string} format
 * @property {Series[]} series
 * @property {(work: Work, seconds: number) => string} detail
 */

/** @param {"write_latency" | "scan_latency"} key @returns {Series[]} */
const percentiles = (key) => [
  { style: "line", label: "p99", measure: (work) => work[key]?.p99_ms ?? null },
  { style: "line.faint", label: "p50", measure: (work) => work[key]?.p50_ms ?? null },
];

/** @type {Chart[]} */
const CHARTS = [
  {
    title: "Writes",
    hue: "writes",
    format: rounded,
    series: [{ style: "area", label: "rows/s", measure: (work, s) => work.rows_written / s }],
    detail: (work, s) =>
      `${bytes(work.bytes_written / s)}/s in ${rounded(work.writes / s)} calls/s`,
  },
  {
    title: "Scans",
    hue: "scans",
    format: rounded,
    series: [{ style: "area", label: "rows/s", measure: (work, s) => work.rows_scanned / s }],
    detail: (work, s) => `${bytes(work.bytes_scanned / s)}/s in ${rounded(work.scans / s)} calls/s`,
  },
  {
    title: "Write latency",
    hue: "writes",
    format: duration,
    series: percentiles("write_latency"),
    detail: (work) =>
      work.sync_latency ? `log sync p99 ${duration(work.sync_latency.p99_ms)}` : "",
  },
  {
    title: "Scan latency",
    hue: "scans",
    format: duration,
    series: percentiles("scan_latency"),
    detail: () => "",
  },
];

/** How many periods before the last one the cursor is, or null. @type {number | null} */
let cursor = null;
let steps = 0; // How far back it can go.

/** @param {number | null} back @returns {boolean} Whether it has moved. */
function place(back) {
  const before = cursor;
  cursor = back === null ? null : Math.min(Math.max(Math.round(back), 0), steps);
  return cursor !== before;
}

/** @param {PointerEvent} event @returns {boolean} Whether the charts must be drawn again. */
export function followPointer({ target, clientX }) {
  const box = target instanceof Element && target.closest(".plot")?.getBoundingClientRect();
  return place(box ? (steps * (box.right - clientX)) / box.width : null);
}

/** @param {KeyboardEvent} event @returns {boolean} Likewise. */
export function followKey({ target, key }) {
  if (!(target instanceof Element && target.matches(".plot"))) return false;
  if (key === "ArrowLeft") return place((cursor ?? 0) + 1);
  return place(key === "ArrowRight" && cursor ? cursor - 1 : null);
}

/** @param {number} highest A round number that is no less, and whose half is round too. */
function ceiling(highest) {
  if (highest <= 0) return 1;
  const power = 10 ** Math.floor(Math.log10(highest));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= highest) ?? 10);
}

/**
 * A gap in the values is a gap in the line, and a lone value is a dot.
 * @param {(number | null)[]} values One for each step, the oldest first.
 * @param {number} top
 * @param {string} style
 */
function trace(values, top, style) {
  let line = "";
  let area = "";
  values.forEach((value, i) => {
    if (value === null) return;
    const x = ((WIDTH * i) / steps).toFixed(1);
    const point = `${x} ${(HEIGHT * (1 - value / top)).toFixed(1)}`;
    const begins = (values[i - 1] ?? null) === null;
    const ends = (values[i + 1] ?? null) === null;
    line += begins ? `M${point}h0` : `L${point}`;
    area += `${begins ? `M${x} ${HEIGHT}` : ""}L${point}${ends ? `V${HEIGHT}z` : ""}`;
  });
  if (style !== "area") return h(`path.${style}`, { d: line });
  return [h("path.area", { d: area }), h("path.line", { d: line })];
}

/**
 * @param {Chart} chart
 * @param {(Work | undefined)[]} works One for each step, the oldest first.
 * @param {(back: number) => string} timeAt
 * @param {number} seconds In a period.
 */
function draw({ title, hue, format, series, detail }, works, timeAt, seconds) {
  const values = series.map(({ measure }) => works.map((w) => (w ? measure(w, seconds) : null)));
  const top = ceiling(Math.max(...values.flat().map((value) => value ?? 0)));
  const shown = steps - (cursor ?? 0);
  const work = works[shown];
  const readings = series.map(({ style, label }, i) => {
    const value = values[i]?.[shown] ?? null;
    if (value === null) return null;
    return h(`span.reading.${style}`, {}, h("strong", {}, format(value)), ` ${label}`);
  });
  const plot = h(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    h("path.grid", { d: `M0 0H${WIDTH}M0 ${HEIGHT / 2}H${WIDTH}M0 ${HEIGHT}H${WIDTH}` }),
    series.map(({ style }, i) => trace(values[i] ?? [], top, style)),
    cursor !== null && h("path.cursor", { d: `M${(WIDTH * shown) / steps} 0V${HEIGHT}` }),
  );
  /** @param {string} text */
  const label = (text) => h("span", {}, text);
  return h(
    `section.card.chart.${hue}`,
    { "aria-label": title },
    h("header", {}, h("h2", {}, title), h("div.aside", {}, cursor !== null && timeAt(cursor))),
    h(
      "p.readings",
      {},
      readings.some(Boolean) ? readings : h("strong", {}, NONE),
      h("span.detail", {}, work && detail(work, seconds)),
    ),
    h(
      "div.frame",
      {},
      h("div.y", { "aria-hidden": "true" }, [format(top), format(top / 2), "0"].map(label)),
      h(
        "div.plot",
        { tabindex: 0, role: "img", "aria-label": `${title}; arrow keys go back in time` },
        plot,
      ),
      h("div.x", { "aria-hidden": "true" }, [steps, steps / 2, 0].map(timeAt).map(label)),
    ),
  );
}

/** @param {Charts} reply */
function refusals({ periods, period_ms }) {
  const count = sum(periods.slice(-LATELY), ({ work }) => work.refusals);
  const lately = duration(LATELY * period_ms);
  return (
    count > 0 &&
    notice("note", `${plural(count, "call")} had to try again in the last ${lately}: “too busy”.`)
  );
}

/** @param {Charts} reply */
export function charts(reply) {
  const { periods, period_ms: periodMs } = reply;
  const endMs = periods.at(-1)?.end_ms ?? Date.now();
  const knownMs = endMs - (periods[0]?.end_ms ?? endMs);
  const spanMs = Math.min(Math.max(knownMs, LEAST_SPAN_MS), MOST_SPAN_MS);
  steps = spanMs / periodMs;
  const byEnd = new Map(periods.map(({ end_ms, work }) => [end_ms, work]));
  const works = Array.from({ length: steps + 1 }, (_, i) =>
    byEnd.get(endMs - spanMs + i * periodMs),
  );
  /** @param {number} back */
  const timeAt = (back) => timeOfDay(endMs - back * periodMs);
  const drawn = CHARTS.map((chart) => draw(chart, works, timeAt, periodMs / 1000));
  return [silence(reply), h("div.pair", {}, drawn), refusals(reply)];
}
