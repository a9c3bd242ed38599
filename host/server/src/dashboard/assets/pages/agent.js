// One agent, with what is reserved on it.

import { link } from "../address.js";
import {
  cancelDrain,
  deactivate,
  drain,
  label,
  reactivate,
  removeAgent,
} from "../changes/agents.js";
import { createVolume, reserve } from "../changes/reservations.js";
import { number } from "../format.js";
import { h } from "../view.js";
import { changeButton } from "../widgets/buttons.js";
import { card, emptyPage, facts, heading } from "../widgets/layout.js";
import { usage } from "../widgets/meters.js";
import { table } from "../widgets/table.js";
import { ago, badge, chips, countLink } from "../widgets/text.js";
import { measuredUse, plans } from "./agents.js";
import { RESERVATIONS, VOLUMES } from "./reservations.js";

/** @import { AgentRow, Context, Listing, Page, ReservationRow, VolumeRow } from "../types.js" */
/** @import { Child } from "../view.js" */
/** @import { Layout } from "./listing.js" */

/** @type {Page} */
export async function agent(context) {
  const { query, get } = context;
  /** @type {[Listing<AgentRow>, Listing<ReservationRow>, Listing<VolumeRow>]} */
  const [{ rows, now }, reservations, volumes] = await Promise.all([
    get("cluster/agents", { agent: query.id, limit: 1 }),
    get("cluster/reservations", { agent: query.id }),
    get("cluster/volumes", { agent: query.id }),
  ]);
  const row = rows.find((it) => it.id === query.id);
  if (!row) {
    return () =>
      emptyPage(
        "Agent",
        "The master has no such agent",
        "It may have been removed, or be unreachable.",
      );
  }
  const { status } = context;
  return () => [
    heading(`${row.name}:${row.port}`, tools(context, row), h("code", {}, row.id)),
    summary(row, now),
    held(
      context,
      RESERVATIONS,
      reservations,
      changeButton(context, "Reserve", () => reserve(status, row)),
    ),
    held(
      context,
      VOLUMES,
      volumes,
      changeButton(context, "Create a volume", () => createVolume(status, row)),
    ),
  ];
}

/**
 * @param {Context} context
 * @param {AgentRow} row
 */
function tools(context, row) {
  const { status } = context;
  const { state } = row;
  return [
    changeButton(context, "Label", () => label(status, row)),
    // The row of a disconnected agent does not say whether it is deactivated too.
    (state === "active" || state === "disconnected") &&
      changeButton(context, "Deactivate", () => deactivate(status, row)),
    state !== "drained" &&
      changeButton(context, state === "draining" ? "Change the deadline" : "Drain", () =>
        drain(status, row),
      ),
    state === "draining"
      ? changeButton(context, "Cancel the drain", () => cancelDrain(status, row))
      : state !== "active" && changeButton(context, "Reactivate", () => reactivate(status, row)),
    changeButton(context, "Remove", () => removeAgent(status, row)),
  ];
}

/**
 * @param {AgentRow} row
 * @param {number} now
 */
function summary(row, now) {
  const agent = row.id;
  const figures = facts([
    ["State", badge(row.state)],
    ...plans(row, now),
    ["Joined", ago(row.since, now)],
    [
      "Tasks",
      h("a", { href: link("tasks", { agent, ended: row.tasks === 0 || null }) }, number(row.tasks)),
    ],
    ["Open offers", countLink(row.offers, link("offers", { agent }))],
    ...Object.keys(row.total).map(
      (it) => /** @type {[string, Child]} */ ([`${it} allocated`, usage(it, row, row.total, true)]),
    ),
    ["Measured use", measuredUse(row)],
  ]);
  const attributes =
    row.attributes.length > 0 &&
    h("div.tools", { role: "group", "aria-label": "Attributes" }, chips(row.attributes));
  return h("div.card.padded", {}, figures, attributes);
}

/**
 * @template Row
 * @param {Context} context
 * @param {Layout<Row>} layout
 * @param {Listing<Row>} listed
 * @param {Child} tools
 */
function held(context, { title, noun, key, columns, whenEmpty }, { rows, count, now }, tools) {
  const own = columns(context, now).filter((it) => it.title !== "Agent");
  const all = h("a", { href: link(noun, { agent: context.query.id }) }, `See all ${number(count)}`);
  return card(
    title,
    tools,
    count === 0 ? whenEmpty(context.cluster) : table(title, own, rows, key),
    count > rows.length && h("p.more", {}, all),
  );
}
