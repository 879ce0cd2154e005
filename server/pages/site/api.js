// Reading the API. Its types are those of docs/pages.md.

const TOKEN_KEY = "puku-token";
const TIMEOUT_MS = 30000;

/** @typedef {Record<string, string | number | null | undefined>} Query */

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} reason
   */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/** It lasts as long as the browser's tab, and goes to no other origin. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  /** @param {string} text */
  set: (text) => sessionStorage.setItem(TOKEN_KEY, text),
  forget: () => sessionStorage.removeItem(TOKEN_KEY),
};

/**
 * "?a=1&b=2", without what is empty.
 * @param {Query} query
 */
export function queryText(query) {
  const given = Object.entries(query).filter(([, value]) => value);
  return given.length ? `?${new URLSearchParams(given.map(([k, v]) => [k, String(v)]))}` : "";
}

/** The requests for one drawing of the page. Each is made once, however many parts need it. */
export class Reading {
  /** Of the oldest answer. */
  ageMs = 0;
  /** @type {Map<string, Promise<unknown>>} */
  #answers = new Map();
  #abort = new AbortController();

  /**
   * @template {keyof Routes} Route
   * @param {Route} route
   * @param {Query} query
   */
  get(route, query = {}) {
    const url = `api/${route}${queryText(query)}`;
    if (!this.#answers.has(url)) this.#answers.set(url, this.#fetch(url));
    return /** @type {Promise<Routes[Route]>} */ (this.#answers.get(url));
  }

  /** Frees the browser's few connections for the next page. */
  cancel() {
    this.#abort.abort();
  }

  /** @param {string} url */
  async #fetch(url) {
    const bearer = token.get();
    const response = await fetch(url, {
      headers: bearer ? { Authorization: `Bearer ${bearer}` } : {},
      signal: AbortSignal.any([this.#abort.signal, AbortSignal.timeout(TIMEOUT_MS)]),
    });
    if (!response.ok) throw new Refusal(response.status, (await response.text()).trim());
    /** @type {Reply} */
    const reply = await response.json();
    this.ageMs = Math.max(this.ageMs, reply.age_ms);
    return reply;
  }
}
