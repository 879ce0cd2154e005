// Where the reader is. All of it is in the URL's fragment, "#/tables?sort=size", so every view can
// be linked to, and sorting and paging are plain links.

import { queryText } from "./api.js";

/** @typedef {{page: string, query: Record<string, string>}} Place */

/** @returns {Place} */
export function here() {
  const [, page = "", query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { page, query: Object.fromEntries(new URLSearchParams(query)) };
}

/**
 * @param {string} page
 * @param {import("./api.js").Query} query
 */
export const to = (page, query = {}) => `#/${page}${queryText(query)}`;

/** @param {import("./api.js").Query} changes */
export const hereWith = (changes) => to(here().page, { ...here().query, ...changes });
