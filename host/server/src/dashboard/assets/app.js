// The loop that keeps the page up to date.

import { current, requests } from "./address.js";
import { request } from "./api.js";
import { closeDialog } from "./changes/dialog.js";
import { banners } from "./frame/banners.js";
import { destination } from "./frame/destinations.js";
import { changeEntry } from "./frame/scroll.js";
import { sidebar } from "./frame/sidebar.js";
import { HistoryReader, RECENT_CHANGES } from "./history.js";
import { draw, h } from "./view.js";
import { button } from "./widgets/buttons.js";
import { emptyPage, heading } from "./widgets/layout.js";
import { learnNamesOf } from "./widgets/policy.js";

/** @import { Child } from "./view.js" */
/** @import { Connection, Context } from "./types.js" */

const SHORTEST_REST_MS = 1000;
const LONGEST_REST_MS = 10_000;
/** The loop rests this many times as long as a refresh took, so as never to load a busy master. */
const REST_FACTOR = 5;
const STATUS_PATIENCE_MS = 10_000;
const PAGE_PATIENCE_MS = 60_000;

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
const recent = new HistoryReader();

/** @type {Connection} */
const connection = { isPaused: false };
/** Absent until the page has been fetched. @type {(() => Child) | undefined} */
let describePage;
/** Counts moves to another address. Each starts with fresh elements. */
let visit = 0;
/** Places the scroll and the focus, once the page is there. @type {(() => void) | undefined} */
let settle;
let running = new AbortController();
/** @type {ReturnType<typeof setTimeout> | undefined} */
let timer;

/** @type {(signal: AbortSignal, patience: number) => Pick<Context, "get" | "signal">} */
function within(outer, patience) {
  const signal = AbortSignal.any([outer, AbortSignal.timeout(patience)]);
  return { signal, get: (path, query) => request("GET", path, { query, signal }) };
}

/**
 * Fetches what every page needs.
 * @param {AbortSignal} signal
 * @returns {Promise<Context>}
 */
async function fetchContext(signal) {
  const { get } = within(signal, STATUS_PATIENCE_MS);
  const [cluster, status] = await Promise.all([get("cluster"), get("policy")]);
  learnNamesOf(status);
  // A master with a new store counts its revisions again, so the time matters too.
  const version = [status.policy_revision, status.activation?.at];
  // A store that cannot be read must not hide the rest of the cluster.
  const changes = await recent
    .read(get, version, { about: "policy", limit: RECENT_CHANGES })
    .catch(() => recent.entries);
  signal.throwIfAborted();
  return { cluster, status, changes, query: current().query, ...within(signal, PAGE_PATIENCE_MS) };
}

/** Fetches and draws, in place of any refresh that is under way, and plans the next. */
async function refresh() {
  clearTimeout(timer);
  running.abort();
  const { signal } = (running = new AbortController());
  const began = performance.now();
  let isReached = false;
  try {
    const context = await fetchContext(signal);
    isReached = true;
    Object.assign(connection, { known: { context, at: Date.now() / 1000 }, lost: undefined });
    const described = await destination().page(context);
    signal.throwIfAborted();
    [describePage, connection.failure] = [described, undefined];
  } catch (error) {
    if (signal.aborted) return;
    connection[isReached ? "failure" : "lost"] = error;
  }
  redraw();
  settle?.();
  settle = undefined;
  const rest = (performance.now() - began) * REST_FACTOR;
  const wait = Math.min(Math.max(rest, SHORTEST_REST_MS), LONGEST_REST_MS);
  if (!connection.isPaused && !document.hidden) timer = setTimeout(refresh, wait);
}

function placeholder() {
  const { title } = destination();
  if (connection.lost) {
    return emptyPage(title, "This page needs the master", "It appears once the master answers.");
  }
  if (connection.failure) return emptyPage(title, "Nothing to show");
  return h("div.loading", {}, heading(title), h("p.quiet", {}, "Loading…"));
}

function redraw() {
  const attributes = { key: visit, class: Boolean(connection.lost) && "stale" };
  const main = h("main", attributes, (describePage ?? placeholder)());
  draw(root, [
    button("Skip to the page", focusPage, { style: "skip" }),
    sidebar(connection),
    h("div.content", {}, banners(connection, Boolean(describePage)), main),
  ]);
}

function focusPage() {
  root.querySelector("h1")?.focus({ preventScroll: true });
}

function arrive() {
  document.title = `${destination().title} · Proffer`;
  closeDialog();
  const top = changeEntry();
  const isFirst = ++visit === 1;
  [describePage, connection.failure] = [undefined, undefined];
  settle = () => {
    scrollTo({ top });
    if (!isFirst) focusPage();
  };
  redraw();
  return refresh();
}

requests.addEventListener("refresh", refresh);
requests.addEventListener("redraw", redraw);
window.addEventListener("hashchange", arrive);
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && !connection.isPaused) void refresh();
});
await arrive();
