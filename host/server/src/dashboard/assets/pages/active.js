// The policy that decides, and what can be done about it.

import { link } from "../address.js";
import { activate, experimentInTheWay, rollBack } from "../changes/activation.js";
import { compact, number, typed } from "../format.js";
import { h } from "../view.js";
import { changeButton } from "../widgets/buttons.js";
import { card, facts } from "../widgets/layout.js";
import { policyName, preemptionMark } from "../widgets/policy.js";
import { table } from "../widgets/table.js";
import { NOTHING, ago, badge, chips, digest, name, quiet } from "../widgets/text.js";
import { remarks } from "./remarks.js";

/** @import { Context, PolicyId, Status } from "../types.js" */
/** @import { Column } from "../widgets/table.js" */

/** @type {Record<string, string>} */
const SINCE = {
  rollback: "Restored",
  promote: "Promoted",
  guard_tripped: "Brought back by a guard",
  eject: "Took over after an ejection",
};

/** @param {Context} context */
export function activeCard(context) {
  const { status } = context;
  const { active, activation, previous, faults, now } = status;
  const isUntrusted = status.untrusted.some((it) => it.digest === previous?.digest);
  const tools = [
    changeButton(context, "Roll back", () => rollBack(status), {
      hindrance: previous
        ? isUntrusted && "The earlier policy is no longer trusted"
        : "There is no earlier policy",
    }),
    changeButton(context, "Change policy or settings", () => activate(status, active, "active"), {
      style: "primary",
      hindrance: experimentInTheWay(status),
    }),
  ];
  const own = faults.filter((it) => it.policy.digest === active.digest).length;
  const identity = h(
    "div.identity",
    {},
    h("strong", {}, active.name),
    quiet(active.version),
    digest(active),
    settingChips(active),
    preemptionMark(active),
  );
  return card(
    "Active policy",
    tools,
    h(
      "div.active",
      {},
      identity,
      facts([
        [
          SINCE[activation?.action ?? ""] ?? "Activated",
          activation && !status.experiment?.turn
            ? [ago(activation.at, now), activation.by && [" by ", name(activation.by)]]
            : quiet("for this turn"),
        ],
        [
          "Rolls back to",
          previous
            ? [
                policyName(previous),
                preemptionMark(previous),
                isUntrusted && [" ", badge("untrusted")],
              ]
            : quiet("nothing"),
        ],
        ["Rounds", number(status.rounds)],
        ["Fuel a round", compact(Math.round(status.fuel / Math.max(status.rounds, 1)))],
        [
          "Recent faults",
          own > 0 ? h("a", { href: link("policies") }, badge("failed", number(own))) : "0",
        ],
      ]),
    ),
    links(status),
    remarks(status),
  );
}

/** @param {PolicyId} policy */
const settingChips = ({ settings }) =>
  chips(Object.entries(settings).map(([key, value]) => `${key}=${typed(value)}`));

/**
 * One module has a row only if it keeps a state, since the card says the rest.
 * @param {Status} status
 */
function links({ active, links, rounds }) {
  if (!active.links && !links.some((it) => it.state_bytes > 0)) return null;
  const rows = links.map((it, index) => ({ ...it, index, id: active.links?.[index] ?? active }));
  /** @type {Column<(typeof rows)[number]>[]} */
  const columns = [
    { title: "Link", style: "nowrap", cell: (it) => [quiet(it.index + 1), " ", name(it.name)] },
    { title: "Settings", style: "prose", cell: (it) => settingChips(it.id) },
    {
      title: "Fuel a round",
      style: "number",
      cell: (it) => compact(Math.round(it.fuel / Math.max(rounds, 1))),
    },
    { title: "Faults", style: "number", cell: (it) => number(it.faults) },
    { title: "Remembers", cell: (it) => (it.state ? h("code", {}, name(it.state)) : NOTHING) },
  ];
  return table("Links", columns, rows, (it) => it.index);
}
