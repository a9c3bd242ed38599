// Why a framework has no offers, by cause.

import { Refused } from "../api.js";
import { counted, number, sentence } from "../format.js";
import { h } from "../view.js";
import { card, empty } from "../widgets/layout.js";
import { meter } from "../widgets/meters.js";
import { policyName } from "../widgets/policy.js";
import { table } from "../widgets/table.js";
import { NOTHING, agentLink, badge, name, quiet } from "../widgets/text.js";

/** @import { AgentReport, Group, Report } from "../types.js" */
/** @import { Column } from "../widgets/table.js" */

const CAUSES_LISTED = 50;

/** @param {Report | Refused} report */
export function explanation(report) {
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
