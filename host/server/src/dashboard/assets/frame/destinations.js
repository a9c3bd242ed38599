// Every page, in the order of the menu.

import { current } from "../address.js";
import { compact } from "../format.js";
import { administration } from "../pages/administration.js";
import { agent } from "../pages/agent.js";
import { agents } from "../pages/agents.js";
import { dataTable } from "../pages/data.js";
import { experiment } from "../pages/experiment.js";
import { framework } from "../pages/framework.js";
import { frameworks } from "../pages/frameworks.js";
import { history } from "../pages/history.js";
import { offers } from "../pages/offers.js";
import { overview } from "../pages/overview.js";
import { policies } from "../pages/policies.js";
import { reservations, volumes } from "../pages/reservations.js";
import { roles } from "../pages/roles.js";
import { shadow } from "../pages/shadow.js";
import { task } from "../pages/task.js";
import { tasks } from "../pages/tasks.js";
import { emptyPage } from "../widgets/layout.js";
import { badge } from "../widgets/text.js";

/** @import { Child } from "../view.js" */
/** @import { Context, Page } from "../types.js" */

/**
 * @typedef {object} Destination
 * @property {string} title
 * @property {Page} page
 * @property {string} [section] A heading above it in the menu.
 * @property {string} [within] The menu's entry for it, if it has none of its own.
 * @property {(context: Context) => Child} [note] Stands beside it in the menu.
 */

/** @param {unknown} isOn */
const lamp = (isOn) => Boolean(isOn) && badge("shadow", "on");

/** @param {Context} context */
function agentCount({ cluster: { agents, disconnected } }) {
  if (disconnected.agents === 0) return compact(agents);
  return badge("warning", `${compact(agents - disconnected.agents)} of ${compact(agents)}`);
}

/** @type {[string, Destination][]} */
export const DESTINATIONS = [
  ["", { title: "Overview", page: overview }],
  ["policies", { title: "Policies", page: policies, section: "Rollout" }],
  ["table", { title: "Table", page: dataTable, within: "policies" }],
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
  ["agents", { title: "Agents", page: agents, note: agentCount }],
  ["agent", { title: "Agent", page: agent, within: "agents" }],
  ["tasks", { title: "Tasks", page: tasks, note: (it) => compact(it.cluster.tasks) }],
  ["task", { title: "Task", page: task, within: "tasks" }],
  ["offers", { title: "Offers", page: offers, note: (it) => compact(it.cluster.offers) }],
  ["reservations", { title: "Reservations", page: reservations }],
  ["volumes", { title: "Volumes", page: volumes }],
  ["history", { title: "History", page: history, section: "Master" }],
  ["administration", { title: "Administration", page: administration }],
];
const PAGES = new Map(DESTINATIONS);

/** @type {Destination} */
const MISSING = {
  title: "Not found",
  page: async () => () =>
    emptyPage("Not found", "There is no such page", "Choose one from the menu."),
};

/** The one that the address names. */
export const destination = () => PAGES.get(current().page) ?? MISSING;
