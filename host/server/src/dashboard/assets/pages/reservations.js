// The tables of reservations and of volumes.

import { createVolume, destroyVolume, reserve, unreserve } from "../changes/reservations.js";
import { amount } from "../format.js";
import { h } from "../view.js";
import { changeButton } from "../widgets/buttons.js";
import { empty } from "../widgets/layout.js";
import { actionColumn } from "../widgets/table.js";
import { agentLink, badge, name, optional } from "../widgets/text.js";
import { listing } from "./listing.js";

/** @import { ReservationRow, VolumeRow } from "../types.js" */
/** @import { Layout } from "./listing.js" */

/** @type {Layout<ReservationRow>} */
export const RESERVATIONS = {
  title: "Reservations",
  noun: "reservations",
  key: (it) => [it.agent_id, it.role, it.dynamic, it.principal].join("\n"),
  whenEmpty: () => empty("No reservations", "A reservation keeps part of an agent for one role."),
  tools: (context) => changeButton(context, "Reserve", () => reserve(context.status)),
  columns: (context) => [
    { title: "Agent", cell: (it) => agentLink(it.agent_id, it.agent) },
    { title: "Role", cell: (it) => name(it.role) },
    { title: "Resources", style: "prose", cell: (it) => h("code", {}, it.resources) },
    { title: "Kind", cell: (it) => badge(it.dynamic ? "dynamic" : "static") },
    { title: "By", cell: (it) => optional(it.principal) },
    actionColumn((it) =>
      changeButton(context, "Unreserve", () => unreserve(context.status, it), {
        style: "small",
        about: `for ${it.role} on ${it.agent}`,
        hindrance: !it.dynamic && "A static reservation is part of the agent's own --resources",
      }),
    ),
  ],
};

/** @type {Layout<VolumeRow>} */
export const VOLUMES = {
  title: "Volumes",
  noun: "volumes",
  key: (it) => [it.agent_id, it.role, it.id].join("\n"),
  whenEmpty: () =>
    empty("No volumes", "A volume is reserved disk that keeps its data when tasks end."),
  tools: (context) => changeButton(context, "Create a volume", () => createVolume(context.status)),
  columns: (context) => [
    { title: "Volume", cell: (it) => h("strong", {}, name(it.id)) },
    { title: "Agent", cell: (it) => agentLink(it.agent_id, it.agent) },
    { title: "Role", cell: (it) => name(it.role) },
    { title: "Size", style: "number", cell: (it) => amount("disk", it.size) },
    { title: "Path", cell: (it) => name(it.path) },
    {
      title: "State",
      style: "nowrap",
      cell: (it) => [
        it.in_use ? badge("active", "in use") : badge("unused"),
        it.shared && [" ", badge("shared")],
      ],
    },
    { title: "By", cell: (it) => optional(it.principal) },
    actionColumn((it) =>
      changeButton(context, "Destroy", () => destroyVolume(context.status, it), {
        style: "small",
        about: `${it.id} on ${it.agent}`,
        hindrance: it.in_use && "A task is using it",
      }),
    ),
  ],
};

export const reservations = listing(RESERVATIONS);
export const volumes = listing(VOLUMES);
