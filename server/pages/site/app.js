// Reads the page that the URL names, draws it, and does so again every two seconds while someone
// may be looking.

import { activityPage, scansPage } from "./activity.js";
import { Reading, Refusal, token } from "./api.js";
import { followKey, followPointer } from "./charts.js";
import { patch } from "./dom.js";
import { clusterOverview, tserverOverview } from "./overview.js";
import { here, hereWith } from "./place.js";
import { replicasPage } from "./replicas.js";
import { serverPage, serversPage } from "./servers.js";
import { shell } from "./shell.js";
import { tablePage, tablesPage } from "./tables.js";
import { tabletsPage } from "./tablets.js";

const REFRESH_MS = 2000;
const TYPING_MS = 150;

/** @type {Record<Self["role"], Record<string, import("./widgets.js").Page>>} */
const PAGES = {
  master: {
    overview: clusterOverview,
    servers: serversPage,
    server: serverPage,
    tables: tablesPage,
    table: tablePage,
    replicas: replicasPage,
    tablets: tabletsPage,
    activity: activityPage,
    scans: scansPage,
  },
  tserver: { overview: tserverOverview, activity: activityPage, scans: scansPage },
};

/** @type {import("./shell.js").Entry[]} */
const MENU = [
  { page: "overview", label: "Overview", icon: "overview" },
  { page: "servers", label: "Servers", icon: "servers", also: "server" },
  { page: "tables", label: "Tables", icon: "tables", also: "table" },
  { page: "replicas", label: "Replicas", icon: "replicas", also: "tablets" },
  { page: "activity", label: "Activity", icon: "activity" },
  { page: "scans", label: "Scans", icon: "scans" },
];

/** @type {import("./shell.js").State} */
const state = {
  self: null,
  health: null,
  view: null,
  readAt: 0,
  askedAt: Infinity,
  ageMs: 0,
  failure: null,
  isPaused: false,
};

let reading = new Reading();
let timer = 0;

/** @param {Self | null} self One who may see only some tables gets only the page that lists them. */
function menuFor(self) {
  if (!self) return [];
  const entries = MENU.filter(({ page }) => Object.hasOwn(PAGES[self.role], page));
  const only = self.role === "master" ? "tables" : "overview";
  return self.sees_all ? entries : entries.filter(({ page }) => page === only);
}

function draw() {
  const app = document.getElementById("app");
  if (app) patch(app, shell(state, menuFor(state.self)));
  document.title = `${document.querySelector("h1")?.textContent} · Puku`;
}

/** @param {Reading} own */
async function read(own) {
  const self = await own.get("self");
  state.self = self;
  const { page, query } = here();
  const pages = PAGES[self.role];
  const wanted = page || menuFor(self)[0]?.page || "";
  const load = Object.hasOwn(pages, wanted) && pages[wanted];
  if (!load) throw new Refusal(404, "this server has no such page");
  const health = self.role === "master" && self.sees_all ? own.get("health") : null;
  return Promise.all([load(own, query), health]);
}

/** @param {unknown} cause */
function noteFailure(cause) {
  state.failure = cause instanceof Error ? cause : new Error(String(cause));
  if (!(cause instanceof Refusal) || cause.status >= 500) return;
  state.view = null; // It is gone, or no longer the reader's to see.
  if (cause.status === 401) state.self = state.health = null;
}

async function refresh() {
  clearTimeout(timer);
  reading.cancel();
  const own = new Reading();
  reading = own;
  state.askedAt = performance.now();
  try {
    const [view, health] = await read(own);
    if (own !== reading) return;
    Object.assign(state, {
      view,
      health,
      failure: null,
      readAt: performance.now(),
      ageMs: own.ageMs,
    });
  } catch (cause) {
    if (own !== reading) return;
    noteFailure(cause);
  }
  const tookMs = performance.now() - state.askedAt;
  state.askedAt = Infinity;
  draw();
  const needsToken = state.failure instanceof Refusal && state.failure.status === 401;
  if (needsToken) document.getElementById("token")?.focus();
  else timer = setTimeout(refreshIfWatched, Math.max(REFRESH_MS - tookMs, REFRESH_MS / 4));
}

function refreshIfWatched() {
  if (!document.hidden && !state.isPaused) refresh();
}

const focusHeading = () => document.querySelector("h1")?.focus();

/** @param {string} url Sorting and paging leave the reader on the same page. */
function subjectOf(url) {
  const [page, query] = new URL(url).hash.split("?");
  const { name, id, table, server } = Object.fromEntries(new URLSearchParams(query));
  return JSON.stringify([page, name, id, table, server]);
}

addEventListener("hashchange", ({ oldURL, newURL }) => {
  if (subjectOf(oldURL) !== subjectOf(newURL)) {
    state.view = state.failure = null;
    draw();
    focusHeading();
    scrollTo(0, 0);
  }
  const field = document.querySelector("input[name=match]");
  if (field instanceof HTMLInputElement) field.value = here().query.match ?? "";
  refresh();
});

addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement && target.name === "match")) return;
  history.replaceState(null, "", hereWith({ match: target.value, offset: 0 }));
  clearTimeout(timer);
  timer = setTimeout(refresh, TYPING_MS);
});

addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  if (target.name === "skip") focusHeading();
  if (target.name === "pause") {
    state.isPaused = !state.isPaused;
    draw();
    refreshIfWatched();
  }
  if (target.name === "sign-out") {
    token.forget();
    refresh();
  }
});

addEventListener("submit", (event) => {
  event.preventDefault();
  const field = document.getElementById("token");
  if (!(field instanceof HTMLInputElement)) return;
  token.set(field.value.trim());
  field.value = "";
  refresh();
});

addEventListener("keydown", (event) => {
  const field = document.querySelector("input[name=match]");
  if (event.key === "/" && field instanceof HTMLInputElement && event.target !== field) {
    event.preventDefault();
    field.focus();
  }
  if (followKey(event)) draw();
});

addEventListener("pointermove", (event) => followPointer(event) && draw());
document.addEventListener("visibilitychange", refreshIfWatched);

// Only while something is amiss do ages change between two readings.
setInterval(() => {
  const isOverdue = performance.now() - state.askedAt > REFRESH_MS;
  if (!document.hidden && (state.isPaused || state.failure || isOverdue)) draw();
}, 1000);

draw();
refresh();
