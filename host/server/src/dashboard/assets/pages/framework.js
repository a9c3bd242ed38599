// One framework: why it gets no offers, and what it has declined.

import { link } from "../address.js";
import { keepRefusal } from "../api.js";
import { clearFilters, tearDown } from "../changes/work.js";
import { amounts, number, span } from "../format.js";
import { h } from "../view.js";
import { button, changeButton } from "../widgets/buttons.js";
import { card, empty, emptyPage, facts, heading } from "../widgets/layout.js";
import { table } from "../widgets/table.js";
import { NOTHING, agentLink, ago, badge, chips, countLink, name } from "../widgets/text.js";
import { explanation } from "./explanation.js";

/** @import { Refused } from "../api.js" */
/** @import { Context, Filter, Filters, FrameworkRow, Listing, Page, Report } from "../types.js" */
/** @import { Column } from "../widgets/table.js" */

const AGENTS_LISTED = 20;
const FILTERS_LISTED = 50;

/** @type {Page} */
export async function framework(context) {
  const { query, get } = context;
  /** @type {Listing<FrameworkRow>} */
  const { rows, now } = await get("cluster/frameworks", {
    framework: query.id,
    ended: true,
    limit: 1,
  });
  const row = rows.find((it) => it.id === query.id);
  if (!row) {
    return () =>
      emptyPage("Framework", "The master knows no such framework", "It may have ended long ago.");
  }
  if (row.state === "ended") return () => summary(context, row, now);
  /** @type {[Report | Refused, Filters]} */
  const [report, filters] = await Promise.all([
    // A policy that faults cannot be asked, and that is the explanation.
    get("explanation", { framework: row.id, limit: AGENTS_LISTED }).catch(keepRefusal),
    get("filters", { framework: row.id, limit: FILTERS_LISTED }),
  ]);
  return () => [summary(context, row, now), explanation(report), filterCard(context, row, filters)];
}

/**
 * @param {Context} context
 * @param {FrameworkRow} row
 * @param {number} now
 */
function summary(context, row, now) {
  const framework = row.id;
  const figures = facts([
    ["State", badge(row.state)],
    ["Roles", row.roles.length > 0 ? name(row.roles.join(", ")) : NOTHING],
    ["Principal", row.principal ? name(row.principal) : NOTHING],
    ["Subscribed", ago(row.since, now)],
    ["Last offer", row.state === "ended" ? NOTHING : ago(row.last_offer, now)],
    [
      "Tasks",
      h(
        "a",
        { href: link("tasks", { framework, ended: row.tasks === 0 || null }) },
        number(row.tasks),
      ),
    ],
    ["Open offers", countLink(row.offers, link("offers", { framework }))],
    ["Allocated", amounts(row.used) || NOTHING],
  ]);
  const declared = [...row.capabilities, ...row.labels];
  const labels =
    declared.length > 0 &&
    h("div.tools", { role: "group", "aria-label": "Capabilities and labels" }, chips(declared));
  return [
    heading(row.name, row.state !== "ended" && tearDownButton(context, row), h("code", {}, row.id)),
    h("div.card.padded", {}, figures, labels),
  ];
}

/**
 * A tenant may tear down its own, without the right to operate.
 * @param {Context} context
 * @param {FrameworkRow} row
 */
function tearDownButton(context, row) {
  const isOwn = row.principal !== null && row.principal === context.cluster.principal;
  const act = () => tearDown(context.status, row);
  return isOwn ? button("Tear down", act) : changeButton(context, "Tear down", act);
}

/**
 * @param {Context} context
 * @param {FrameworkRow} row
 * @param {Filters} listed
 */
function filterCard(context, row, { filters, count, now }) {
  /** @type {Column<Filter>[]} */
  const columns = [
    { title: "Agent", cell: (it) => agentLink(it.agent_id, it.agent) },
    { title: "Role", cell: (it) => name(it.role) },
    { title: "Declined", style: "prose", cell: (it) => h("code", {}, it.refused) },
    { title: "Ends in", style: "number", cell: (it) => span(it.until - now) },
  ];
  return card(
    "Decline filters",
    changeButton(context, "Clear filters", () => clearFilters(context.status, row), {
      hindrance: count === 0 && "There are none",
    }),
    count === 0
      ? empty(
          "No filters",
          "When a framework declines an offer, it is not offered the same again for a time that it chooses.",
        )
      : table("Decline filters", columns, filters, (it) =>
          [it.agent_id, it.role, it.until, it.refused].join("\n"),
        ),
    count > filters.length &&
      h("p.more", {}, `And ${number(count - filters.length)} that end later.`),
  );
}
