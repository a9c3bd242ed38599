// The cluster at a glance.

import { choose, link } from "../address.js";
import { chart } from "../chart.js";
import { amount, number, percent } from "../format.js";
import { h } from "../view.js";
import {
  ago,
  badge,
  card,
  empty,
  frameworkLink,
  heading,
  meter,
  quiet,
  table,
} from "../widgets.js";
import { activeCard } from "./active.js";
import { historyTable } from "./history.js";
import { noAgents, noFrameworks, whyLink } from "./tables.js";

/** @import { Column } from "../widgets.js" */
/** @import { Cluster, Entry, FrameworkRow, Listing, Page, Series } from "../types.js" */

const SPANS = { 300: "5 min", 3600: "1 hour", 86400: "1 day" };
const ROWS = 6;
const SWAPS_MARKED = 50;

/** @type {Page} */
export async function overview(context) {
  const { cluster, status, query, get } = context;
  /** @type {[Series, Entry[], Listing<FrameworkRow>]} */
  const [series, history, waiting] = await Promise.all([
    get("cluster/utilisation", { seconds: query.seconds }),
    get("policy/history", { limit: SWAPS_MARKED }),
    get("cluster/frameworks", { sort: "last_offer", limit: ROWS }),
  ]);
  const spans = Object.entries(SPANS).map(([seconds, label]) => {
    const isChosen = Number(seconds) === series.span_seconds;
    return h(
      "button.small",
      { "aria-pressed": String(isChosen), onclick: () => choose({ seconds }) },
      label,
    );
  });
  /** @type {Column<FrameworkRow>[]} */
  const columns = [
    { title: "Framework", cell: (it) => frameworkLink(it.id, it.name) },
    { title: "State", cell: (it) => badge(it.state) },
    { title: "Last offer", cell: (it) => ago(it.last_offer, waiting.now) },
    { title: "Explanation", style: "unlabelled", cell: whyLink },
  ];
  const hasHadAgents = series.points.some((point) => Object.keys(point.used).length > 0);
  return () => [
    heading("Overview"),
    activeCard(context),
    tiles(cluster),
    card(
      "Utilisation",
      h("div.segments", { role: "group", "aria-label": "Time shown" }, spans),
      hasHadAgents ? chart(series, history, status.now) : noAgents(cluster),
    ),
    h(
      "div.pair",
      {},
      card(
        "Longest without an offer",
        h("a", { href: link("frameworks") }, "All frameworks"),
        waiting.count > 0
          ? table("Frameworks", columns, waiting.rows, (it) => it.id)
          : noFrameworks(cluster),
      ),
      card(
        "Latest changes",
        h("a", { href: link("policies") }, "Whole history"),
        history.length > 0
          ? historyTable(history.slice(0, ROWS), status.now, "brief")
          : empty("No changes"),
      ),
    ),
  ];
}

/** @param {Cluster} cluster */
function tiles(cluster) {
  const counts = /** @type {const} */ ([
    ["agents", "Agents"],
    ["frameworks", "Frameworks"],
    ["tasks", "Tasks"],
    ["offers", "Open offers"],
  ]).map(([page, title]) =>
    h("a.tile", { href: link(page) }, quiet(title), h("strong", {}, number(cluster[page]))),
  );
  const resources = ["cpus", "mem"].map((name) => {
    const [used = 0, offered = 0, total = 0] = [cluster.used, cluster.offered, cluster.total].map(
      (it) => it[name],
    );
    const [inUse, onOffer] = [used / total || 0, offered / total || 0];
    return h(
      "div.tile.wide",
      {},
      h(
        "span.spread",
        {},
        quiet(`${name}: ${amount(name, used)} of ${amount(name, total)}`),
        quiet(`${percent(onOffer)} on offer`),
      ),
      h("span.spread", {}, h("strong", {}, percent(inUse)), meter(inUse, onOffer)),
    );
  });
  return h("div.tiles", {}, counts, resources);
}
