// The dialogs that act on an agent.

import { route } from "../api.js";
import { counted } from "../format.js";
import { h } from "../view.js";
import { banner } from "../widgets/layout.js";
import { name } from "../widgets/text.js";
import { ask } from "./dialog.js";
import { checkbox, field, note, readText, readTime, timeField } from "./fields.js";

/** @import { AgentRow, Status } from "../types.js" */
/** @import { Question } from "./dialog.js" */
/** @import { Entered } from "./fields.js" */

/**
 * @param {string[]} lines Each is `KEY=VALUE`, or `KEY:VALUE` as the master shows it.
 * @returns {Map<string, string>}
 */
function parseAttributes(lines) {
  const pair = (/** @type {string} */ line) => {
    const [, key, value] = line.match(/^([^=:]+)[=:](.+)$/s) ?? [];
    if (!key || !value) throw new Error(`Write "${line}" as KEY:VALUE`);
    return /** @type {const} */ ([key.trim(), value.trim()]);
  };
  return new Map(
    lines
      .map((line) => line.trim())
      .filter(Boolean)
      .map(pair),
  );
}

/**
 * @param {Status} status
 * @param {AgentRow} agent
 */
export function label(status, agent) {
  const shown = agent.attributes.join("\n");
  ask(status, {
    title: "Label an agent",
    verb: "Save labels",
    body: () => [
      note("The tasks of ", name(agent.name), " run on. Its open offers are rescinded."),
      field(
        "attributes",
        "Attributes",
        (it) => h("textarea", { ...it, rows: 6, spellcheck: "false" }, shown),
        "One on each line, as in rack:a. Delete a line to remove that attribute.",
      ),
    ],
    act: async (form, send) => {
      // Only edited lines are read and sent, so the agent's own flag still rules the others.
      const [old, lines] = [agent.attributes, readText(form, "attributes").split(/\r?\n/)];
      const set = parseAttributes(lines.filter((line) => !old.includes(line)));
      const remove = old
        .filter((line) => !lines.includes(line))
        .map((line) => line.replace(/:.*/s, ""))
        .filter((key) => !set.has(key));
      if (set.size + remove.length === 0) throw new Error("Add, change or delete a line first");
      await send.post(route`cluster/agents/${agent.id}/attributes`, {
        set: Object.fromEntries(set),
        remove,
      });
      return `Labelled ${agent.name}.`;
    },
  });
}

/** @type {(agent: AgentRow, state: string) => Question["act"]} */
const setState = (agent, state) => (_, send) =>
  send.changeCluster(route`cluster/agents/${agent.id}/state`, { state });

/**
 * @param {Status} status
 * @param {AgentRow} agent
 */
export function deactivate(status, agent) {
  ask(status, {
    title: "Deactivate an agent",
    verb: "Deactivate",
    body: () =>
      note(name(agent.name), " is not offered until you reactivate it. Its tasks run on."),
    act: setState(agent, "deactivated"),
  });
}

/**
 * @param {Status} status
 * @param {AgentRow} agent
 */
export function reactivate(status, agent) {
  ask(status, {
    title: "Reactivate an agent",
    verb: "Reactivate",
    body: () => note(name(agent.name), " is offered again."),
    act: setState(agent, "active"),
  });
}

/**
 * @param {Status} status
 * @param {AgentRow} agent
 */
export function drain(status, agent) {
  let isAtOnce = false;
  const oninput = (/** @type {Entered} */ { target }) => (isAtOnce = target.checked);
  ask(status, {
    title: "Drain an agent",
    verb: "Drain",
    body: () => [
      note(
        name(agent.name),
        ` is emptied, and is not offered until you reactivate it. It has ${counted(agent.tasks, "task")}.`,
        agent.state === "draining" && " This replaces its present drain.",
      ),
      !isAtOnce &&
        timeField(
          "deadline",
          "Deadline",
          [10, "minutes"],
          "Its frameworks are asked to leave. Tasks that stay are killed in time to have ended by then.",
        ),
      checkbox("at_once", "No deadline: kill its tasks at once", { oninput }),
    ],
    caution: () => isAtOnce && banner("warn", null, "Every task on it is killed now."),
    act: (form, send) =>
      send.changeCluster(route`cluster/agents/${agent.id}/drain`, {
        deadline_seconds: readTime(form, "deadline"),
      }),
  });
}

/**
 * @param {Status} status
 * @param {AgentRow} agent
 */
export function cancelDrain(status, agent) {
  ask(status, {
    title: "Cancel a drain",
    verb: "Reactivate",
    body: () =>
      note(name(agent.name), " is offered again. Tasks that have not yet been told to end run on."),
    act: setState(agent, "active"),
  });
}

/**
 * @param {Status} status
 * @param {AgentRow} agent
 */
export function removeAgent(status, agent) {
  ask(status, {
    title: "Remove an agent",
    verb: "Remove",
    body: () =>
      note(
        name(agent.name),
        ` is marked as gone, and its tasks end. It has ${counted(agent.tasks, "task")}.`,
      ),
    loss: "I understand that it can never join with this id again",
    act: setState(agent, "gone"),
  });
}
