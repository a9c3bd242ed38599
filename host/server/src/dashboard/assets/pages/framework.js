// One framework: why it gets no offers, and what it has declined.

import { link } from "../address.js";
import { Refused } from "../api.js";
import { clearFilters } from "../changes/actions.js";
import { amounts, counted, number, sentence, span } from "../format.js";
import { h } from "../view.js";
import {
  NOTHING,
  agentLink,
  ago,
  badge,
  card,
  changeButton,
  countLink,
  empty,
  facts,
  heading,
  meter,
  name,
  policyName,
  quiet,
  table,
} from "../widgets.js";

/** @import { Column } from "../widgets.js" */
/** @import { AgentReport, Context, Filter, Filters, FrameworkRow, Group, Listing, Page, Report } from "../types.js" */

const AGENTS_LISTED = 20;
const CAUSES_LISTED = 50;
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
    return () => [
      heading("Framework"),
      h("div.card", {}, empty("The master knows no such framework", "It may have ended long ago.")),
    ];
  }
  if (row.state === "ended") return () => summary(row, now);
  /** @type {[Report | Refused, Filters]} */
  const [report, filters] = await Promise.all([
    // A policy that faults cannot be asked, and that is the explanation.
    get("explanation", { framework: row.id, limit: AGENTS_LISTED }).catch((error) =>
      error instanceof Refused ? error : Promise.reject(error),
    ),
    get("filters", { framework: row.id, limit: FILTERS_LISTED }),
  ]);
  return () => [summary(row, now), explanation(report), filterCard(context, row, filters)];
}

/**
 * @param {FrameworkRow} row
 * @param {number} now
 */
function summary(row, now) {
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
    ["In use", amounts(row.used) || NOTHING],
  ]);
  const declared = [...row.capabilities, ...row.labels].map((it) => h("code.chip", {}, name(it)));
  const chips =
    declared.length > 0 &&
    h("div.tools", { role: "group", "aria-label": "Capabilities and labels" }, declared);
  return [heading(row.name, null, h("code", {}, row.id)), h("div.card.padded", {}, figures, chips)];
}

/** @param {Report | Refused} report */
function explanation(report) {
  const title = "Why no offers?";
  if (report instanceof Refused)
    return card(title, null, empty("The policy could not be asked", sentence(report.message)));
  const { groups, policy } = report;
  const total = groups.reduce((sum, it) => sum + it.count, 0);
  const hasRoles = groups.some((it) => it.role !== groups[0]?.role);
  const unlisted = groups.length - CAUSES_LISTED;
  return card(
    title,
    quiet("what ", policyName(policy), " would do in a round now"),
    groups.length === 0 &&
      empty("Nothing to explain", "There are no agents, or the framework has no role."),
    groups.slice(0, CAUSES_LISTED).map((group) => cause(group, total, hasRoles)),
    unlisted > 0 &&
      h(
        "p.more",
        {},
        `And ${counted(unlisted, "rarer cause")}, which `,
        h("code", {}, "proffer explain"),
        " lists.",
      ),
  );
}

/**
 * @param {Group} group
 * @param {number} total
 * @param {boolean} tellsRole
 */
function cause({ cause, text, role, count, agents }, total, tellsRole) {
  /** @type {Column<AgentReport>[]} */
  const columns = [
    { title: "Agent", cell: (it) => agentLink(it.id, it.name) },
    { title: "Free", cell: (it) => (it.free ? h("code", {}, name(it.free)) : NOTHING) },
    { title: "Detail", style: "prose", cell: (it) => it.detail },
  ];
  const line = h(
    "summary",
    {},
    badge(cause),
    h("bdi.text", {}, text, tellsRole && quiet(` (role ${role})`)),
    h("span.usage", {}, meter(count / total), h("span", {}, counted(count, "agent"))),
  );
  return h(
    "details.cause",
    { key: `${role}\n${text}` },
    line,
    table("Agents with this cause", columns, agents, (it) => it.id),
    count > agents.length && h("p.more", {}, `And ${number(count - agents.length)} more.`),
  );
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
