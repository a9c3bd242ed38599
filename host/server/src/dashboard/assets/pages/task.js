// One task: what it runs, what became of it, and what it wrote.

import { Refused, keepRefusal, route } from "../api.js";
import { kill } from "../changes/work.js";
import { amounts, moment, words } from "../format.js";
import { h } from "../view.js";
import { button, changeButton } from "../widgets/buttons.js";
import { card, empty, emptyPage, facts, heading } from "../widgets/layout.js";
import { table } from "../widgets/table.js";
import { NOTHING, ago, badge, chips, frameworkLink, name, optional } from "../widgets/text.js";
import { fileCard } from "./files.js";
import { outputCard } from "./output.js";
import { agentOf } from "./tasks.js";

/** @import { Context, Page, Task, TaskStatus } from "../types.js" */
/** @import { Column } from "../widgets/table.js" */

/** @type {Page} */
export async function task(context) {
  const { framework, id } = context.query;
  /** @type {Task | Refused | undefined} */
  const found =
    id && framework
      ? await context.get(route`cluster/tasks/${id}`, { framework }).catch(keepRefusal)
      : undefined;
  if (found instanceof Refused && found.status !== 404) throw found;
  if (!found || found instanceof Refused) {
    return () => emptyPage("Task", "The master knows no such task", "It may have ended long ago.");
  }
  const sandbox = found.may_read_output
    ? await Promise.all([
        outputCard(context, found, "stdout"),
        outputCard(context, found, "stderr"),
        fileCard(context, found),
      ])
    : undefined;
  return () => [
    heading(
      found.name || found.id,
      !found.has_ended && killButton(context, found),
      h("code", {}, found.id),
    ),
    summary(found, context.status.now),
    sandbox
      ? h("div.pair", {}, sandbox[0], sandbox[1])
      : h("div.card", {}, empty("You may not read this task's output or files")),
    card("Statuses", null, statuses(found)),
    sandbox?.[2],
  ];
}

/**
 * @param {Context} context
 * @param {Task} task
 */
function killButton(context, task) {
  const act = () => kill(context.status, task);
  // A tenant may kill its own, without the right to operate.
  return task.may_kill ? button("Kill", act) : changeButton(context, "Kill", act);
}

/**
 * @param {Task} task
 * @param {number} now
 */
function summary(task, now) {
  const figures = facts([
    ["State", badge(task.state)],
    ["Framework", frameworkLink(task.framework_id, task.framework)],
    ["Role", name(task.role)],
    ["Agent", agentOf(task)],
    ["User", optional(task.user)],
    ["Executor", optional(task.executor_id)],
    ["Launched", ago(task.since, now)],
    ["Resources", amounts(task.resources) || NOTHING],
  ]);
  return h(
    "div.card.padded",
    {},
    figures,
    task.message && h("p.wraps", {}, h("bdi", {}, task.message)),
    task.command !== null &&
      h("pre.command", { role: "group", "aria-label": "Command", tabindex: 0 }, task.command),
    task.labels.length > 0 &&
      h("div.tools", { role: "group", "aria-label": "Labels" }, chips(task.labels)),
  );
}

/** @param {Task} task */
function statuses({ statuses }) {
  if (statuses.length === 0) return empty("None yet");
  const term = (/** @type {string | null} */ text) =>
    text ? words(text.replace(/^(REASON|SOURCE)_/, "")) : NOTHING;
  /** @type {Column<TaskStatus>[]} */
  const columns = [
    { title: "When", style: "nowrap", cell: (it) => (it.at === null ? NOTHING : moment(it.at)) },
    { title: "State", cell: (it) => badge(it.state) },
    { title: "From", cell: (it) => term(it.source) },
    { title: "Reason", cell: (it) => term(it.reason) },
    {
      title: "Message",
      style: "prose",
      cell: (it) => (it.message ? h("bdi", {}, it.message) : NOTHING),
    },
  ];
  return table("Statuses", columns, statuses, (it) => statuses.indexOf(it));
}
