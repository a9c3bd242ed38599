// The table of agents.

import { link } from "../address.js";
import { amounts } from "../format.js";
import { h } from "../view.js";
import { empty } from "../widgets/layout.js";
import { agentLink, ago, badge, countLink, optional } from "../widgets/text.js";
import { MAIN, usageColumns } from "./columns.js";
import { listing } from "./listing.js";

/** @import { AgentRow, Cluster } from "../types.js" */
/** @import { Layout } from "./listing.js" */

/** @param {Cluster} cluster */
export const noAgents = ({ master }) =>
  empty(
    "No agents yet",
    "Add this machine with ",
    h("code", {}, `proffer agent --master ${master} --work-dir agent`),
  );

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
    { title: "State", sort: "state", cell: (it) => badge(it.state) },
    ...usageColumns(cluster),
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
