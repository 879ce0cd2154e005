// Numbers and times for people.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });

export const NONE = "–";

/** @param {number} count "336,776" */
export const exact = (count) => count.toLocaleString("en");

/** @param {number} value "337K" */
export const rounded = (value) => compact.format(Math.round(value * 10) / 10);

/** @param {number} wallMs "13:05:09", where the browser is. */
export const timeOfDay = (wallMs) => clock.format(Math.min(wallMs, 8.64e15));

/** @param {number | null} factor "4.2×" */
export const ratio = (factor) => (factor === null ? NONE : `${factor.toFixed(1)}×`);

/**
 * @param {number} count
 * @param {string} noun
 */
export const plural = (count, noun) => `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {number} count "1.5 GiB" */
export function bytes(count) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let size = Math.round(count);
  let unit = 0;
  for (; size >= 1000 && unit + 1 < units.length; unit++) size /= 1024;
  return `${short.format(size)} ${units[unit]}`;
}

/** @param {number} ms "0.25 ms", "12 s", "4 min 48 s" */
export function duration(ms) {
  if (ms < 100) return `${rough.format(ms)} ms`;
  if (ms < 999.5) return `${short.format(ms)} ms`;
  if (ms < 59950) return `${short.format(Math.round(ms / 100) / 10)} s`;
  const s = Math.round(ms / 1000);
  /** @type {(whole: number, unit: string, rest: number, part: string) => string} */
  const two = (whole, unit, rest, part) =>
    `${Math.floor(whole)} ${unit}${Math.floor(rest) ? ` ${Math.floor(rest)} ${part}` : ""}`;
  if (s < 3600) return two(s / 60, "min", s % 60, "s");
  if (s < 86400) return two(s / 3600, "h", (s / 60) % 60, "min");
  return two(s / 86400, "d", (s / 3600) % 24, "h");
}

/**
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => number} value
 */
export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
