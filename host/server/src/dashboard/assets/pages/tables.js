// The columns of the cluster's tables.

import { link } from "../address.js";
import { amount, amounts, number, span } from "../format.js";
import { h } from "../view.js";
import {
  NOTHING,
  agentLink,
  ago,
  badge,
  countLink,
  empty,
  frameworkLink,
  name,
  quiet,
  usage,
} from "../widgets.js";
import { listing } from "./listing.js";

/** @import { Column } from "../widgets.js" */
/** @import { Layout } from "./listing.js" */
/** @import { AgentRow, Amounts, Cluster, FrameworkRow, OfferRow, RoleRow, TaskRow } from "../types.js" */

/** The resources that have columns of their own. */
const MAIN = ["cpus", "mem"];

/** @param {Cluster} cluster */
export const noAgents = ({ master }) =>
  empty(
    "No agents yet",
    "Add this machine with ",
    h("code", {}, `proffer agent --master ${master} --work-dir agent`),
  );

/** @param {Cluster} cluster */
export const noFrameworks = ({ master }) =>
  empty(
    "No frameworks",
    "Try one with ",
    h("code", {}, `proffer run --master ${master} -- sleep 60`),
  );

/** @param {FrameworkRow} row */
export function whyLink({ id, name, state }) {
  const attributes = {
    href: link("framework", { id }),
    "aria-label": `Why no offers for ${name}?`,
  };
  return state !== "ended" && h("a.nowrap", attributes, "Why no offers?");
}

/** @param {string} text */
const optional = (text) => (text ? name(text) : NOTHING);

/**
 * @template {{ used: Amounts, offered: Amounts, total?: Amounts }} Row
 * @param {Cluster} cluster
 * @returns {Column<Row>[]}
 */
const usageColumns = (cluster) =>
  MAIN.map((title) => ({
    title,
    sort: title,
    cell: (it) => usage(title, it, it.total ?? cluster.total, "total" in it),
  }));

/**
 * @template {{ resources: Amounts }} Row
 * @returns {Column<Row>[]}
 */
const amountColumns = () => [
  ...MAIN.map((title) => ({
    title,
    sort: title,
    style: "number",
    cell: (/** @type {Row} */ it) => amount(title, it.resources[title]),
  })),
  { title: "Other", cell: (it) => optional(amounts(it.resources, MAIN)) },
];

/** @type {Layout<FrameworkRow>} */
const FRAMEWORKS = {
  title: "Frameworks",
  noun: "frameworks",
  hasEnded: true,
  key: (it) => it.id,
  whenEmpty: noFrameworks,
  columns: (cluster, now) => [
    { title: "Framework", sort: "name", cell: (it) => frameworkLink(it.id, it.name) },
    { title: "State", sort: "state", cell: (it) => badge(it.state) },
    { title: "Roles", cell: (it) => optional(it.roles.join(", ")) },
    ...usageColumns(cluster),
    {
      title: "Tasks",
      sort: "tasks",
      style: "number",
      cell: (it) => countLink(it.tasks, link("tasks", { framework: it.id })),
    },
    {
      title: "Offers",
      sort: "offers",
      style: "number",
      cell: (it) => countLink(it.offers, link("offers", { framework: it.id })),
    },
    {
      title: "Last offer",
      sort: "last_offer",
      cell: (it) => (it.state === "ended" ? NOTHING : ago(it.last_offer, now)),
    },
    { title: "Explanation", style: "unlabelled", cell: whyLink },
  ],
};

/** @type {Layout<RoleRow>} */
const ROLES = {
  title: "Roles",
  noun: "roles",
  key: (it) => it.name,
  whenEmpty: () =>
    empty(
      "No roles",
      "A role appears once it has a framework, a weight, a quota or a reservation.",
    ),
  columns: (cluster) => [
    { title: "Role", sort: "name", cell: (it) => h("strong", {}, name(it.name)) },
    { title: "Weight", style: "number", cell: (it) => number(it.weight) },
    { title: "Frameworks", style: "number", cell: (it) => number(it.frameworks) },
    ...usageColumns(cluster),
    { title: "Guarantee", cell: (it) => optional(amounts(it.guarantees)) },
    { title: "Limit", cell: (it) => optional(amounts(it.limits)) },
    { title: "Reserved", cell: (it) => optional(amounts(it.reserved)) },
  ],
};

/** @type {Layout<AgentRow>} */
const AGENTS = {
  title: "Agents",
  noun: "agents",
  key: (it) => it.id,
  whenEmpty: noAgents,
  columns: (cluster, now) => [
    {
      title: "Agent",
      sort: "name",
      style: "nowrap",
      cell: (it) => [
        h("strong", {}, name(it.name)),
        h("span.quiet", { title: it.id }, `:${it.port}`),
      ],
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

/** @type {Layout<TaskRow>} */
const TASKS = {
  title: "Tasks",
  noun: "tasks",
  sort: "since",
  hasEnded: true,
  // A framework may use an id again once its task has ended.
  key: (it) => [it.framework_id, it.id, it.since].join("\n"),
  whenEmpty: () => empty("No tasks", "They appear when a framework accepts an offer."),
  columns: (_, now) => [
    {
      title: "Task",
      sort: "name",
      cell: (it) => [
        h("strong", {}, name(it.name || it.id)),
        it.name && it.name !== it.id && h("div.quiet", {}, name(it.id)),
      ],
    },
    {
      title: "State",
      sort: "state",
      cell: (it) => [badge(it.state), it.message && h("div.quiet", {}, name(it.message))],
    },
    {
      title: "Framework",
      sort: "framework",
      cell: (it) => frameworkLink(it.framework_id, it.framework),
    },
    { title: "Role", cell: (it) => name(it.role) },
    {
      title: "Agent",
      cell: (it) =>
        it.agent === null ? quiet(name(it.agent_id)) : agentLink(it.agent_id, it.agent),
    },
    ...amountColumns(),
    { title: "Launched", sort: "since", cell: (it) => ago(it.since, now) },
  ],
};

/** @type {Layout<OfferRow>} */
const OFFERS = {
  title: "Open offers",
  noun: "offers",
  key: (it) => it.id,
  whenEmpty: () =>
    empty(
      "No open offers",
      "An offer stays here until its framework answers, which is usually at once.",
    ),
  columns: (_, now) => [
    { title: "Agent", sort: "name", cell: (it) => agentLink(it.agent_id, it.agent) },
    {
      title: "Framework",
      sort: "framework",
      cell: (it) => frameworkLink(it.framework_id, it.framework),
    },
    { title: "Role", cell: (it) => name(it.role) },
    ...amountColumns(),
    { title: "Made", sort: "since", cell: (it) => ago(it.since, now) },
    {
      title: "Expires",
      cell: (it) => (it.expires === null ? quiet("never") : `in ${span(it.expires - now)}`),
    },
  ],
};

export const frameworks = listing(FRAMEWORKS);
export const roles = listing(ROLES);
export const agents = listing(AGENTS);
export const tasks = listing(TASKS);
export const offers = listing(OFFERS);
