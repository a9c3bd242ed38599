// The dialogs that act on frameworks and their tasks.

import { route } from "../api.js";
import { counted } from "../format.js";
import { name } from "../widgets/text.js";
import { ask } from "./dialog.js";
import { note, readTime, timeField } from "./fields.js";

/** @import { FrameworkRow, Status, Task } from "../types.js" */

/**
 * @param {Status} status
 * @param {FrameworkRow} framework
 */
export function clearFilters(status, framework) {
  ask(status, {
    title: "Clear decline filters",
    verb: "Clear filters",
    body: () => note(name(framework.name), " may be offered again all that it has declined."),
    act: async (_, send) => {
      const { cleared } = await send.delete("filters", { framework: framework.id });
      return `Cleared ${counted(cleared, "filter")}.`;
    },
  });
}

/**
 * @param {Status} status
 * @param {FrameworkRow} framework
 */
export function tearDown(status, framework) {
  ask(status, {
    title: "Tear down a framework",
    verb: "Tear down",
    body: () =>
      note(
        name(framework.name),
        ` is removed, and its tasks are killed. It has ${counted(framework.tasks, "task")}.`,
      ),
    loss: "I understand that it can never subscribe with this id again",
    act: (_, send) => send.changeCluster(route`cluster/frameworks/${framework.id}/teardown`),
  });
}

/**
 * @param {Status} status
 * @param {Task} task
 */
export function kill(status, task) {
  ask(status, {
    title: "Kill a task",
    verb: "Kill",
    body: () => [
      note(name(task.name || task.id), " is told to end. Its framework may launch another."),
      timeField(
        "grace",
        "Grace",
        [null, "seconds"],
        "How long it has before it is ended by force. The task's own if empty.",
      ),
    ],
    act: (form, send) =>
      send.changeCluster(route`cluster/tasks/${task.id}/kill`, {
        framework: task.framework_id,
        grace_seconds: readTime(form, "grace"),
      }),
  });
}
