// The dialogs that make and undo reservations and volumes.

import { route } from "../api.js";
import { amount } from "../format.js";
import { h } from "../view.js";
import { name } from "../widgets/text.js";
import { ask } from "./dialog.js";
import { checkbox, note, readText, textField } from "./fields.js";

/** @import { AgentRow, ReservationRow, Status, VolumeRow } from "../types.js" */

const REQUIRED = { required: true };

/** @param {AgentRow} [agent] */
const agentField = (agent) =>
  !agent && textField("agent", "Agent", REQUIRED, "Its host name or its id.");

/** @param {AgentRow} [agent] */
const where = (agent) => (agent ? name(agent.name) : "one agent");

/**
 * @param {Status} status
 * @param {AgentRow} [agent] Without one, the operator names it.
 */
export function reserve(status, agent) {
  ask(status, {
    title: "Reserve resources",
    verb: "Reserve",
    body: () => [
      note("Part of ", where(agent), " is then offered only to the role, and to those below it."),
      agentField(agent),
      textField("role", "Role", REQUIRED),
      textField("resources", "Resources", REQUIRED, "As in cpus:2;mem:512;disk:4G."),
    ],
    act: (form, send) =>
      send.changeCluster(route`cluster/agents/${agent?.id ?? readText(form, "agent")}/reserve`, {
        role: readText(form, "role"),
        resources: readText(form, "resources"),
      }),
  });
}

/**
 * @param {Status} status
 * @param {ReservationRow} reservation
 */
export function unreserve(status, { agent, agent_id, role, resources }) {
  ask(status, {
    title: "Undo a reservation",
    verb: "Unreserve",
    body: () => [
      note(name(role), " has ", h("code", {}, resources), " on ", name(agent), "."),
      textField(
        "resources",
        "Resources",
        {},
        "What to give back. If empty, all that was reserved for the role there and is in no volume.",
      ),
    ],
    act: (form, send) =>
      send.changeCluster(route`cluster/agents/${agent_id}/unreserve`, {
        role,
        resources: readText(form, "resources") || undefined,
      }),
  });
}

/**
 * @param {Status} status
 * @param {AgentRow} [agent] Without one, the operator names it.
 */
export function createVolume(status, agent) {
  ask(status, {
    title: "Create a volume",
    verb: "Create",
    body: () => [
      note(
        "It keeps its data on ",
        where(agent),
        " when tasks end. Reserve disk for the role first.",
      ),
      agentField(agent),
      textField("volume", "Id", REQUIRED),
      textField("role", "Role", REQUIRED),
      textField("size", "Size", REQUIRED, "In MB, or as in 4G."),
      textField("path", "Path", REQUIRED, "Where it appears in a task's sandbox, as in data."),
      checkbox("shared", "Shared: several tasks may use it at once"),
    ],
    act: (form, send) =>
      send.changeCluster(route`cluster/agents/${agent?.id ?? readText(form, "agent")}/volumes`, {
        id: readText(form, "volume"),
        role: readText(form, "role"),
        size: readText(form, "size"),
        path: readText(form, "path"),
        shared: form.has("shared"),
      }),
  });
}

/**
 * @param {Status} status
 * @param {VolumeRow} volume
 */
export function destroyVolume(status, { id, agent, agent_id, role, size }) {
  ask(status, {
    title: "Destroy a volume",
    verb: "Destroy",
    body: () =>
      note(
        name(id),
        " is deleted from ",
        name(agent),
        `. Its ${amount("disk", size)} stay reserved for `,
        name(role),
        ".",
      ),
    loss: "I understand that its data is deleted for good",
    act: (_, send) =>
      send.changeCluster(route`cluster/volumes/${id}/destroy`, {
        agent: agent_id,
        role,
      }),
  });
}
