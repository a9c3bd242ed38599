// What a shadow has found.

import { activate, experimentInTheWay } from "../changes/activation.js";
import { startShadow, stopShadow } from "../changes/shadow.js";
import { amount, compact, counted, number, percent, sentence, signed } from "../format.js";
import { h } from "../view.js";
import { changeButton } from "../widgets/buttons.js";
import { card, empty, facts, heading, remark } from "../widgets/layout.js";
import { isSamePolicy, policyName } from "../widgets/policy.js";
import { table } from "../widgets/table.js";
import { NOTHING, ago, badge, digest, frameworkLink, name, quiet } from "../widgets/text.js";
import { proposalCard } from "./preemption.js";

/** @import { Balance, Context, Difference, Page, Shadow } from "../types.js" */
/** @import { Child } from "../view.js" */
/** @import { Column } from "../widgets/table.js" */

/** @type {Page} */
export async function shadow(context) {
  const { status } = context;
  const lead =
    "A shadow plans each round from the same state and seed as the active policy, and offers nothing.";
  const start = changeButton(
    context,
    status.shadow ? "Shadow another" : "Start a shadow",
    () => startShadow(status),
    { style: status.shadow ? undefined : "primary" },
  );
  return () => [
    heading("Shadow", start, lead),
    status.shadow
      ? shadowResults(context, status.shadow)
      : h(
          "div.card",
          {},
          empty(
            "No policy is in shadow",
            "Start one to see what it would offer, at no risk to the cluster.",
          ),
        ),
  ];
}

/**
 * @param {Context} context
 * @param {Shadow} shadow
 */
function shadowResults(context, shadow) {
  const { status } = context;
  const {
    policy,
    rounds,
    rounds_differing: differing,
    last_fault: fault,
    first_difference: first,
  } = shadow;
  const tools = [
    changeButton(context, "Stop", () => stopShadow(status), { about: "the shadow" }),
    changeButton(context, "Promote", () => activate(status, policy, "shadow"), {
      style: "primary",
      hindrance: experimentInTheWay(status),
    }),
  ];
  const figures = facts([
    ["Baseline", shadow.baseline ? policyName(shadow.baseline) : NOTHING],
    ["Counting since", ago(shadow.since, status.now)],
    ["Rounds compared", number(rounds)],
    ["Differing", [number(differing), rounds > 0 && quiet(` (${percent(differing / rounds)})`)]],
    ["Skipped", number(shadow.rounds_skipped)],
    ["Fuel a round", compact(Math.round(shadow.fuel / Math.max(rounds, 1)))],
    ["Faults", shadow.faults > 0 ? badge("failed", number(shadow.faults)) : "0"],
  ]);
  const identity = h(
    "div.identity",
    {},
    h("strong", {}, policyName(policy, false)),
    quiet(policy.version),
    digest(policy),
    isSamePolicy(policy, shadow.baseline) && badge("warning", "A/A test"),
  );
  return [
    card(
      "In shadow",
      tools,
      h("div.active", {}, identity, figures),
      fault &&
        remark(
          badge("failed", fault.kind),
          h("bdi", {}, sentence(fault.message)),
          " ",
          quiet(ago(fault.at, status.now)),
        ),
      shadow.warnings.map((it) => remark(badge("warning"), h("bdi", {}, it))),
    ),
    proposalCard(shadow.preemption, status.now, "a shadow kills nothing"),
    card(
      "First difference",
      first && quiet(ago(first.at, status.now)),
      first ? difference(first) : noDifference(shadow),
    ),
    shadow.frameworks.length > 0 &&
      card(
        "Each framework's gain or loss",
        quiet("summed over all rounds"),
        balances(shadow.frameworks),
      ),
  ];
}

/** @param {Shadow} shadow */
function noDifference({ rounds, faults, rounds_skipped }) {
  if (rounds > 0)
    return empty("None so far", `Both planned the same offers in ${counted(rounds, "round")}.`);
  if (faults > 0)
    return empty("It has faulted in every round", "So it has made no plan to compare.");
  if (rounds_skipped > 0)
    return empty("Every round was skipped", "It was too slow, or the master could not run it.");
  return empty(
    "No round to compare yet",
    "Rounds run only while a framework wants offers and an agent has something free.",
  );
}

/** @param {Difference} first */
function difference(first) {
  const side = (/** @type {string} */ title, /** @type {string} */ text) =>
    h("div.side", {}, quiet(title), h("p", {}, text));
  return h(
    "div.padded",
    {},
    h(
      "p",
      {},
      "For ",
      frameworkLink(first.framework_id, first.framework),
      " in role ",
      name(first.role),
      " on ",
      name(first.agent),
    ),
    h("div.pair", {}, side("Active policy", first.active), side("Shadow", first.shadow)),
  );
}

/** @param {Balance[]} all */
function balances(all) {
  /** @type {(value: number, format: (size: number) => string) => Child} */
  const change = (value, format) =>
    value ? h("span", { class: value > 0 ? "gain" : "loss" }, signed(value, format)) : NOTHING;
  const resources = [...new Set(all.flatMap((it) => Object.keys(it.resources)))].sort();
  /** @type {Column<Balance>[]} */
  const columns = [
    { title: "Framework", cell: (it) => frameworkLink(it.id, it.name) },
    { title: "Offers", style: "number", cell: (it) => change(it.offers, number) },
    ...resources.map((title) => ({
      title,
      style: "number",
      cell: (/** @type {Balance} */ it) =>
        change(it.resources[title] ?? 0, (size) => amount(title, size)),
    })),
  ];
  return table(
    "Gains and losses",
    columns,
    all.toSorted((a, b) => a.offers - b.offers),
    (it) => it.id,
  );
}
