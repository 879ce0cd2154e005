// What is around every page: the menu, how fresh the figures are, and signing in.

import { Refusal, token } from "./api.js";
import { h } from "./dom.js";
import { duration, sentence } from "./format.js";
import { VERDICTS } from "./health.js";
import { here, to } from "./place.js";
import { empty, icon, name, notice } from "./widgets.js";

const SILENT_MS = 8000; // Since this server last answered.
const OLD_MS = 20000; // Since it last heard from the others.

/**
 * @typedef {object} State
 * @property {Self | null} self
 * @property {Health | null} health
 * @property {import("./widgets.js").View | null} view Of this page, as it was last read.
 * @property {number} readAt By performance.now().
 * @property {number} askedAt Likewise, when the reading under way began; or Infinity.
 * @property {number} ageMs Of its figures, at readAt.
 * @property {Error | null} failure Of the last reading.
 * @property {boolean} isPaused
 */

/** @typedef {{page: string, label: string, icon: Parameters<typeof icon>[0], also?: string}} Entry */

/** @param {State} state @returns {{tone: string, text: string, warning?: string}} */
function freshness({ view, readAt, askedAt, ageMs, failure, isPaused }) {
  const now = performance.now();
  const age = duration(Math.max(1000, Math.round((now - readAt + ageMs) / 1000) * 1000));
  if (!view) return { tone: "plain", text: failure ? "No data" : "Loading" };
  if (isPaused) return { tone: "plain", text: `Paused, ${age} old` };
  let cause = now - readAt > OLD_MS ? "Reading again" : "";
  if (ageMs > OLD_MS) cause = "The other servers are slow to answer";
  if (failure || now - askedAt > SILENT_MS) cause = "This server does not answer";
  if (failure instanceof Refusal) cause = sentence(failure.message);
  if (!cause) return { tone: "ok", text: "Live" };
  return { tone: "warning", text: "Stale", warning: `${cause}. What you see is ${age} old.` };
}

/**
 * @param {State} state
 * @param {Entry[]} entries
 * @param {boolean} isStale
 */
function sidebar({ self, health }, entries, isStale) {
  const shown = here().page || entries[0]?.page;
  /** @param {Entry} entry */
  const link = ({ page, label, icon: picture, also }) =>
    h(
      "a",
      { href: to(page), "aria-current": [page, also].includes(shown) && "page" },
      icon(picture),
      label,
    );
  const verdict =
    health &&
    !isStale &&
    h(`a.verdict.${health.level}`, { href: to("") }, icon(health.level), VERDICTS[health.level]);
  return h(
    "aside.sidebar",
    {},
    h("a.brand", { href: to("") }, h("img", { src: "assets/icon.svg", alt: "" }), "Puku"),
    h("nav", { "aria-label": "Pages" }, entries.map(link)),
    h(
      "footer",
      {},
      verdict,
      self?.user &&
        h(
          "p",
          {},
          name(self.user),
          " ",
          token.get() && h("button", { name: "sign-out" }, "Sign out"),
        ),
      self && h("p", {}, self.role === "master" ? "Master " : "Tablet server ", name(self.address)),
      self && h("p", {}, `Version ${self.version}`),
    ),
  );
}

/** @param {Refusal} refusal */
const signIn = (refusal) =>
  h(
    "form.card.sign-in",
    {},
    h(
      "label",
      { for: "token" },
      "Paste a token from ",
      h("code", {}, "puku token"),
      ", or from your site's provider.",
    ),
    h("input", {
      id: "token",
      name: "token",
      type: "password",
      required: "",
      autocomplete: "off",
      pattern: "\\s*[!-~]+\\s*",
    }),
    token.get() && notice("critical", sentence(refusal.message)),
    h("button.button.primary", {}, "Sign in"),
    h("p.muted", {}, "It stays in this tab, and is sent only to this server."),
  );

/** @param {State} state @returns {import("./widgets.js").View} */
function viewOf({ view, failure }) {
  if (view) return view;
  if (!failure) return { title: "Loading…", draw: () => empty("Asking the servers.") };
  if (!(failure instanceof Refusal))
    return {
      title: "No answer",
      draw: () => notice("critical", "This server does not answer. Trying again."),
    };
  if (failure.status === 401) return { title: "Sign in", draw: () => signIn(failure) };
  const title = { 403: "Not allowed", 404: "Not found" }[failure.status] ?? "Cannot show this";
  return { title, draw: () => notice("warning", sentence(failure.message)) };
}

/**
 * @param {State} state
 * @param {Entry[]} entries
 */
export function shell(state, entries) {
  const { title, subtitle, draw } = viewOf(state);
  const { tone, text, warning } = freshness(state);
  const heading = h(
    "header",
    {},
    h(
      "div",
      {},
      h("h1", { tabindex: -1 }, h("bdi", {}, title)),
      subtitle && h("p", {}, h("bdi", {}, subtitle)),
    ),
    state.view && [
      h(`span.freshness.${tone}`, { role: !state.isPaused && "status" }, text),
      h("button.button", { name: "pause" }, state.isPaused ? "Resume" : "Pause"),
    ],
  );
  return h(
    "div",
    { id: "app" },
    h("button.skip", { name: "skip" }, "Skip the menu"),
    sidebar(state, entries, Boolean(warning || state.failure)),
    h(
      "main",
      {},
      heading,
      h("div.staleness", {}, warning && notice("warning", warning)),
      h(warning ? "div.content.stale" : "div.content", { "data-page": here().page }, draw()),
    ),
  );
}
