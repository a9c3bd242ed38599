// The cluster at a glance.

import { choose, link, wholeNumber } from "../address.js";
import { chart } from "../chart.js";
import { amount, counted, number, percent } from "../format.js";
import { h } from "../view.js";
import { segments } from "../widgets/buttons.js";
import { banner, card, empty, heading } from "../widgets/layout.js";
import { meter } from "../widgets/meters.js";
import { table } from "../widgets/table.js";
import { ago, badge, frameworkLink, quiet } from "../widgets/text.js";
import { activeCard } from "./active.js";
import { noAgents } from "./agents.js";
import { noFrameworks, whyLink } from "./frameworks.js";
import { briefHistory } from "./history.js";
import { activeProposals } from "./preemption.js";

/** @import { Cluster, FrameworkRow, Listing, Page, Series } from "../types.js" */
/** @import { Child } from "../view.js" */
/** @import { Column } from "../widgets/table.js" */

const SPANS = { 300: "5 min", 3600: "1 hour", 86400: "1 day" };
const ROWS = 6;

/** @type {Page} */
export async function overview(context) {
  const { cluster, status, changes, query, get } = context;
  /** @type {[Series, Listing<FrameworkRow>]} */
  const [series, waiting] = await Promise.all([
    get("cluster/utilisation", { seconds: wholeNumber(query.seconds) }),
    get("cluster/frameworks", { sort: "last_offer", limit: ROWS }),
  ]);
  /** @type {Column<FrameworkRow>[]} */
  const columns = [
    { title: "Framework", style: "fills", cell: (it) => frameworkLink(it.id, it.name) },
    { title: "State", cell: (it) => badge(it.state) },
    { title: "Last offer", cell: (it) => ago(it.last_offer, waiting.now) },
    { title: "Explanation", style: "unlabelled", cell: whyLink },
  ];
  const hasHadAgents = series.points.some((point) => Object.keys(point.used).length > 0);
  return () => [
    heading("Overview"),
    disconnection(cluster),
    activeCard(context),
    tiles(cluster),
    card(
      "Utilisation",
      [
        quiet("the share that is allocated"),
        segments("Time shown", Object.entries(SPANS), String(series.span_seconds), (seconds) =>
          choose({ seconds }),
        ),
      ],
      hasHadAgents ? chart(series, context) : noAgents(cluster),
    ),
    activeProposals(status),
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
        "Latest changes of policy",
        h("a", { href: link("history") }, "Whole history"),
        changes.length > 0 ? briefHistory(changes.slice(0, ROWS), status.now) : empty("No changes"),
      ),
    ),
  ];
}

/** @param {Cluster} cluster */
function disconnection({ agents, disconnected }) {
  const count = disconnected.agents;
  if (count === 0) return null;
  return banner(
    "warn",
    count === agents
      ? "No agent is connected."
      : `${counted(count, "agent")} of ${number(agents)} ${count === 1 ? "is" : "are"} not connected.`,
    "What a disconnected agent has is not offered, and is not counted as capacity below. ",
    h("a", { href: link("agents", { search: "disconnected" }) }, "See which"),
  );
}

/** @param {Cluster} cluster */
function tiles(cluster) {
  const { disconnected } = cluster;
  const present = { ...cluster, agents: cluster.agents - disconnected.agents };
  const counts = /** @type {const} */ ([
    ["agents", "Agents"],
    ["frameworks", "Frameworks"],
    ["tasks", "Tasks"],
    ["offers", "Open offers"],
  ]).map(([page, title]) =>
    h("a.tile", { href: link(page) }, quiet(title), h("strong", {}, number(present[page]))),
  );
  const resources = ["cpus", "mem"].map((name) => {
    const connected = (/** @type {"used" | "total"} */ part) =>
      Math.max((cluster[part][name] ?? 0) - (disconnected[part][name] ?? 0), 0);
    const [used, total, offered] = [
      connected("used"),
      connected("total"),
      cluster.offered[name] ?? 0,
    ];
    const share = (/** @type {number} */ value) => (total > 0 ? value / total : 0);
    const measured = cluster.measured[name];
    /** @type {(title: string, value: number, onOffer?: number) => Child} */
    const line = (title, value, onOffer = 0) => [
      quiet(title),
      h("b", {}, percent(share(value))),
      meter(share(value), onOffer),
      quiet(amount(name, value)),
    ];
    const onOffer = share(offered);
    return h(
      "div.tile.wide",
      { role: "group", "aria-label": name },
      h(
        "span.spread",
        {},
        quiet(`${name}: ${amount(name, total)} in all`),
        quiet(`${percent(onOffer)} on offer`),
      ),
      h(
        "div.shares",
        {},
        line("Allocated", used, onOffer),
        measured === undefined
          ? [quiet("Measured use"), h("span.quiet.unknown", {}, "no report")]
          : line("Measured use", measured),
      ),
    );
  });
  return h("div.tiles", {}, counts, resources);
}
