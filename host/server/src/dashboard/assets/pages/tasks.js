// The table of tasks.

import { link } from "../address.js";
import { h } from "../view.js";
import { empty } from "../widgets/layout.js";
import { agentLink, ago, badge, frameworkLink, name, quiet } from "../widgets/text.js";
import { amountColumns } from "./columns.js";
import { listing } from "./listing.js";

/** @import { TaskRow } from "../types.js" */
/** @import { Layout } from "./listing.js" */

/** @param {TaskRow} task Its agent has no name once it has gone. */
export const agentOf = ({ agent, agent_id }) =>
  agent === null ? quiet(name(agent_id)) : agentLink(agent_id, agent);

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
        h(
          "a",
          { href: link("task", { framework: it.framework_id, id: it.id }) },
          name(it.name || it.id),
        ),
        it.name && it.name !== it.id && h("div.quiet", {}, name(it.id)),
      ],
    },
    {
      title: "State",
      sort: "state",
      cell: (it) => [
        badge(it.state),
        it.message && h("div.quiet.reason", { title: it.message }, h("bdi", {}, it.message)),
      ],
    },
    {
      title: "Framework",
      sort: "framework",
      cell: (it) => frameworkLink(it.framework_id, it.framework),
    },
    { title: "Role", cell: (it) => name(it.role) },
    { title: "Agent", cell: agentOf },
    ...amountColumns(),
    { title: "Launched", sort: "since", cell: (it) => ago(it.since, now) },
  ],
};

export const tasks = listing(TASKS);
