// The frame around the pages, and the loop that keeps them up to date.

import { current, link, requests } from "./address.js";
import { NotLeading, reason, request } from "./api.js";
import { clock, compact, sentence } from "./format.js";
import { framework } from "./pages/framework.js";
import { overview } from "./pages/overview.js";
import { policies } from "./pages/policies.js";
import { agents, frameworks, offers, roles, tasks } from "./pages/tables.js";
import { experiment, shadow } from "./pages/trials.js";
import { draw, h } from "./view.js";
import { button, empty, heading } from "./widgets.js";

/** @import { Child } from "./view.js" */
/** @import { Context, Page } from "./types.js" */

const SHORTEST_REST_MS = 1000;
const LONGEST_REST_MS = 10_000;
/** The loop rests this many times as long as a refresh took, so as never to load a busy master. */
const REST_FACTOR = 5;
const STATUS_PATIENCE_MS = 10_000;
const PAGE_PATIENCE_MS = 60_000;

/**
 * @typedef {object} Destination
 * @property {string} title
 * @property {Page} page
 * @property {string} [section] A heading above it in the menu.
 * @property {string} [within] The menu's entry for it, if it has none of its own.
 * @property {(context: Context) => Child} [note] Stands beside it in the menu.
 */

/** @param {unknown} isOn */
const lamp = (isOn) => Boolean(isOn) && h("span.badge.info", {}, "on");

/** @type {[string, Destination][]} */
const DESTINATIONS = [
  ["", { title: "Overview", page: overview }],
  ["policies", { title: "Policies", page: policies, section: "Rollout" }],
  ["shadow", { title: "Shadow", page: shadow, note: (it) => lamp(it.status.shadow) }],
  [
    "experiment",
    { title: "Experiment", page: experiment, note: (it) => lamp(it.status.experiment?.turn) },
  ],
  [
    "frameworks",
    {
      title: "Frameworks",
      page: frameworks,
      section: "Cluster",
      note: (it) => compact(it.cluster.frameworks),
    },
  ],
  ["framework", { title: "Framework", page: framework, within: "frameworks" }],
  ["roles", { title: "Roles", page: roles }],
  ["agents", { title: "Agents", page: agents, note: (it) => compact(it.cluster.agents) }],
  ["tasks", { title: "Tasks", page: tasks, note: (it) => compact(it.cluster.tasks) }],
  ["offers", { title: "Offers", page: offers, note: (it) => compact(it.cluster.offers) }],
];
const PAGES = new Map(DESTINATIONS);

const root = /** @type {HTMLElement} */ (document.getElementById("app"));

/** The latest that the master said. @type {{ context: Context, at: number } | undefined} */
let known;
/** @type {() => Child} */
let describePage = () => null;
/** Why the master cannot be reached. @type {unknown} */
let lost;
/** Why the page, which may still be shown as it was, cannot be fetched. @type {unknown} */
let failure;
let isPaused = false;
/** Counts moves to another address. Each starts with fresh elements. */
let visit = 0;
let running = new AbortController();
/** @type {ReturnType<typeof setTimeout> | undefined} */
let timer;

/** Fetches and draws, in place of any refresh that is under way, and plans the next. */
async function refresh() {
  clearTimeout(timer);
  running.abort();
  const { signal } = (running = new AbortController());
  const began = performance.now();
  /** @type {(patience: number) => Context["get"]} */
  const within = (patience) => (path, query) =>
    request("GET", path, {
      query,
      signal: AbortSignal.any([signal, AbortSignal.timeout(patience)]),
    });

  const { page, query } = current();
  let isReached = false;
  try {
    const [cluster, status] = await Promise.all(
      ["cluster", "policy"].map((it) => within(STATUS_PATIENCE_MS)(it)),
    );
    const context = { cluster, status, query, get: within(PAGE_PATIENCE_MS) };
    [known, lost, isReached] = [{ context, at: Date.now() / 1000 }, undefined, true];
    const described = await (PAGES.get(page)?.page ?? missing)(context);
    signal.throwIfAborted();
    [describePage, failure] = [described, undefined];
  } catch (error) {
    if (signal.aborted) return;
    if (isReached) failure = error;
    else lost = error;
  }
  redraw();
  const rest = (performance.now() - began) * REST_FACTOR;
  const wait = Math.min(Math.max(rest, SHORTEST_REST_MS), LONGEST_REST_MS);
  if (!isPaused && !document.hidden) timer = setTimeout(refresh, wait);
}

/** @type {Page} */
async function missing() {
  return () => [heading("Not found"), empty("There is no such page.", "Choose one from the menu.")];
}

function redraw() {
  const main = h("main", { key: visit, class: Boolean(lost) && "stale" }, describePage());
  draw(root, [
    button("Skip to the page", focusPage, { style: "skip" }),
    h("aside", {}, brand(), menu(), footer()),
    h("div.content", {}, h("div.banners", { role: "alert" }, banners()), main),
  ]);
}

function brand() {
  const icon = h("img", { src: "dashboard/icon.svg", alt: "", width: 24, height: 24 });
  return h("a.brand", { href: link("") }, icon, "Proffer");
}

function menu() {
  const { page } = current();
  const here = PAGES.get(page)?.within ?? page;
  const entries = DESTINATIONS.filter(([, it]) => !it.within).map(
    ([path, { title, section, note }]) => [
      section && h("span.section", {}, section),
      h(
        "a",
        { href: link(path), "aria-current": path === here && "page" },
        title,
        known && note && h("span.note", {}, note(known.context)),
      ),
    ],
  );
  return h("nav", { "aria-label": "Pages" }, entries);
}

function footer() {
  const cluster = known?.context.cluster;
  const state = lost ? "lost" : isPaused ? "paused" : known ? "live" : "connecting";
  const toggle = () => {
    isPaused = !isPaused;
    return refresh();
  };
  return h(
    "footer",
    {},
    h(
      "p.pulse",
      { class: state },
      h("span", {}, state),
      button(isPaused ? "Resume" : "Pause", toggle, { style: "small", about: "updates" }),
    ),
    cluster && [
      h("p.quiet", {}, cluster.master),
      (cluster.principal ?? cluster.user) &&
        h("p.quiet", {}, cluster.principal ?? cluster.user, !cluster.may_operate && " (read only)"),
      h(
        "p.quiet",
        {},
        `${cluster.version} · `,
        h("a", { href: "metrics" }, "Metrics"),
        " · ",
        h("a", { href: "proffer/v1/openapi.json" }, "API"),
      ),
    ],
  );
}

function banners() {
  /** @type {(tone: string, title: string, ...text: Child[]) => Child} */
  const banner = (tone, title, ...text) =>
    h("p.banner", { class: tone }, h("strong", {}, title), " ", text);
  const asOf = known && ` What you see is from ${clock(known.at)}.`;
  if (lost instanceof NotLeading) {
    // A page that is loaded again follows the redirect.
    return banner(
      "warn",
      lost.message,
      asOf,
      " ",
      button("Go to the leader", () => location.reload(), { style: "small" }),
    );
  }
  if (lost)
    return banner(
      "bad",
      "Lost the master.",
      sentence(reason(lost)),
      asOf,
      !isPaused && " Trying again.",
    );
  return [
    known?.context.status.alarm &&
      banner(
        "bad",
        "Nothing is being offered.",
        "Every policy failed the latest round. ",
        h("a", { href: link("policies") }, "See the faults"),
      ),
    Boolean(failure) &&
      banner("warn", "This page could not be fetched.", sentence(reason(failure))),
  ];
}

function focusPage() {
  root.querySelector("h1")?.focus({ preventScroll: true });
}

async function arrive() {
  document.title = `${PAGES.get(current().page)?.title ?? "Not found"} · Proffer`;
  const arrival = ++visit;
  [describePage, failure] = [() => null, undefined];
  redraw();
  await refresh();
  if (arrival === visit && visit > 1) focusPage();
}

requests.addEventListener("refresh", refresh);
requests.addEventListener("redraw", redraw);
window.addEventListener("hashchange", arrive);
document.addEventListener("visibilitychange", () => document.hidden || isPaused || refresh());
await arrive();
