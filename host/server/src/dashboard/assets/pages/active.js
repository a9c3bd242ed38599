// The policy that decides, and what can be done about it.

import { link } from "../address.js";
import { activate, rollBack } from "../changes/actions.js";
import { compact, counted, number, span, typed } from "../format.js";
import { h } from "../view.js";
import {
  NOTHING,
  ago,
  badge,
  card,
  changeButton,
  digest,
  facts,
  name,
  policyName,
  quiet,
  table,
} from "../widgets.js";

/** @import { Column } from "../widgets.js" */
/** @import { Context, PolicyId, Status } from "../types.js" */

/** @param {Status} status */
export const experimentInTheWay = (status) =>
  status.experiment?.turn && "Stop or promote the experiment first";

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
    changeButton(context, "Change policy or settings", () => activate(status, active), {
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
          "Activated",
          activation && !status.experiment?.turn
            ? [ago(activation.at, now), activation.by && [" by ", name(activation.by)]]
            : quiet("for this turn"),
        ],
        [
          "Rolls back to",
          previous
            ? [policyName(previous), isUntrusted && [" ", badge("untrusted")]]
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
    status.warnings.map((it) => h("p.trial", { key: it }, badge("warning"), h("bdi", {}, it))),
    setAside(status),
    trials(status),
  );
}

/** @param {PolicyId} policy */
const settingChips = ({ settings }) =>
  Object.entries(settings).map(([key, value]) => [
    h("code.chip", { key }, name(`${key}=${typed(value)}`)),
    " ",
  ]);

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

/** @param {Status} status */
function setAside({ set_aside, active }) {
  const outcome = active.on_fault === "withhold" ? "has no offers" : "is served by the fallback";
  return set_aside.map((it) =>
    h(
      "p.trial",
      { key: `${it.kind} ${it.id}` },
      badge("failed", "set aside"),
      h("span", {}, `The ${it.kind} `, name(it.name), ` ${outcome}: `, h("bdi", {}, it.fault)),
    ),
  );
}

/** @param {Status} status */
function trials({ guard, shadow, experiment, now }) {
  const more = (/** @type {string} */ page) => h("a", { href: link(page) }, `See the ${page}`);
  return [
    guard &&
      h(
        "p.trial",
        {},
        badge("guarded"),
        h(
          "span",
          {},
          guard.cannot_compare
            ? "Until it can compare"
            : `For another ${span(Math.max(guard.until - now, 0))}`,
          guard.goal ? `. A miss of ${guard.goal}, a fault,` : ". A fault,",
          ` or a stall of ${span(guard.stall_after_seconds)}, brings back `,
          policyName(guard.previous),
          ".",
        ),
      ),
    guard?.cannot_compare &&
      h("p.trial", {}, badge("failed", "cannot compare"), h("span", {}, guard.cannot_compare)),
    shadow &&
      h(
        "p.trial",
        {},
        badge("shadow"),
        h(
          "span",
          {},
          policyName(shadow.policy),
          " differed",
          shadow.baseline && [" from ", policyName(shadow.baseline)],
          ` in ${number(shadow.rounds_differing)} of ${counted(shadow.rounds, "round")}. `,
          more("shadow"),
        ),
      ),
    experiment?.turn &&
      h(
        "p.trial",
        {},
        badge("shadow", "experiment"),
        h(
          "span",
          {},
          policyName(experiment.a),
          " against ",
          policyName(experiment.b),
          `: ${experiment.summary}. `,
          more("experiment"),
        ),
      ),
  ];
}
