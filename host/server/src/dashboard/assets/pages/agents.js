// The table of agents.

import { link } from "../address.js";
import { amount, amounts } from "../format.js";
import { h } from "../view.js";
import { empty } from "../widgets/layout.js";
import { agentLink, ago, badge, countLink, optional, quiet, when } from "../widgets/text.js";
import { MAIN, usageColumns } from "./columns.js";
import { listing } from "./listing.js";

/** @import { AgentRow, Cluster } from "../types.js" */
/** @import { Child } from "../view.js" */
/** @import { Layout } from "./listing.js" */

/** @param {Cluster} cluster */
export const noAgents = ({ master }) =>
  empty(
    "No agents yet",
    "Add this machine with ",
    h("code", {}, `proffer agent --master ${master} --work-dir agent`),
  );

/**
 * The deadline of its drain and the start of its maintenance, each with its title.
 * @param {AgentRow} agent
 * @param {number} now
 */
export function plans({ state, drain_deadline, maintenance }, now) {
  /** @type {[string, Child][]} */
  const all = [];
  if (drain_deadline !== null && state !== "drained") {
    all.push(["Deadline", when(drain_deadline, now)]);
  }
  if (maintenance !== null) {
    all.push([maintenance > now ? "Maintenance" : "Maintenance began", when(maintenance, now)]);
  }
  return all;
}

/**
 * What it has seen its tasks use, whatever they hold.
 * @param {AgentRow} agent
 */
export function measuredUse({ measured: { cpus, mem } }) {
  if (cpus === undefined) return quiet("no report");
  const part = (/** @type {string} */ text) => h("span.nowrap", {}, text);
  return [part(`${amount("cpus", cpus)} cpus,`), " ", part(`${amount("mem", mem)} mem`)];
}

/** @type {Layout<AgentRow>} */
const AGENTS = {
  title: "Agents",
  noun: "agents",
  key: (it) => it.id,
  whenEmpty: noAgents,
  columns: ({ cluster }, now) => [
    {
      title: "Agent",
      sort: "name",
      style: "nowrap",
      cell: (it) => [agentLink(it.id, it.name), h("span.quiet", { title: it.id }, `:${it.port}`)],
    },
    {
      title: "State",
      sort: "state",
      cell: (it) => [
        badge(it.state),
        plans(it, now).map(([what, time]) => h("div.quiet", {}, what, " ", time)),
      ],
    },
    ...usageColumns(cluster),
    { title: "Measured use", cell: measuredUse },
    { title: "Other", cell: (it) => optional(amounts(it.total, MAIN)) },
    {
      title: "Tasks",
      sort: "tasks",
      style: "number",
      cell: (it) => countLink(it.tasks, link("tasks", { agent: it.id })),
    },
    {
      title: "Offers",
      sort: "offers",
      style: "number",
      cell: (it) => countLink(it.offers, link("offers", { agent: it.id })),
    },
    { title: "Attributes", cell: (it) => optional(it.attributes.join(", ")) },
    { title: "Joined", sort: "since", cell: (it) => ago(it.since, now) },
  ],
};

export const agents = listing(AGENTS);
