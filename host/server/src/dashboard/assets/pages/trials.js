// What a shadow and an experiment have found.

import {
  activate,
  promote,
  startExperiment,
  startShadow,
  stopExperiment,
  stopShadow,
} from "../changes/actions.js";
import {
  amount,
  compact,
  counted,
  number,
  percent,
  rough,
  sentence,
  signed,
  span,
  words,
} from "../format.js";
import { h } from "../view.js";
import {
  NOTHING,
  ago,
  badge,
  card,
  changeButton,
  digest,
  empty,
  facts,
  frameworkLink,
  heading,
  name,
  policyName,
  quiet,
  table,
} from "../widgets.js";
import { experimentInTheWay } from "./active.js";

/** @import { Column } from "../widgets.js" */
/** @import { Arm, Balance, Context, Difference, Experiment, Finding, Page, Shadow } from "../types.js" */

/** @type {Record<string, { title: string, format: (value: number) => string }>} */
const METRICS = {
  utilisation: { title: "Utilisation", format: (it) => `${(it * 100).toFixed(1)}%` },
  offer_wait_seconds: { title: "Time to an offer", format: (it) => `${it.toFixed(2)} s` },
  launches_per_minute: { title: "Launches a minute", format: (it) => it.toFixed(1) },
  declines_per_minute: { title: "Declines a minute", format: (it) => it.toFixed(1) },
};

/** @type {Page} */
export async function shadow(context) {
  const { status } = context;
  const lead =
    "A shadow plans each round from the same state and seed as the active policy, and offers nothing.";
  const start = changeButton(
    context,
    status.shadow ? "Shadow another" : "Start a shadow",
    () => startShadow(status, status.shadow?.policy ?? status.active),
    {
      style: status.shadow ? undefined : "primary",
    },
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
    changeButton(context, "Activate", () => activate(status, policy), {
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
    ["Faults", number(shadow.faults)],
  ]);
  const identity = h(
    "div.identity",
    {},
    h("strong", {}, policyName(policy)),
    quiet(policy.version),
    digest(policy),
  );
  const sameSoFar =
    rounds > 0
      ? empty("None so far", `Both planned the same offers in ${counted(rounds, "round")}.`)
      : empty(
          "No round to compare yet",
          "Rounds run only while a framework wants offers and an agent has something free.",
        );
  return [
    card(
      "In shadow",
      tools,
      h("div.active", {}, identity, figures),
      fault &&
        h(
          "p.trial",
          {},
          badge("failed", fault.kind),
          h("span", {}, sentence(fault.message), " ", quiet(ago(fault.at, status.now))),
        ),
    ),
    card(
      "First difference",
      first && quiet(ago(first.at, status.now)),
      first ? difference(first) : sameSoFar,
    ),
    shadow.frameworks.length > 0 &&
      card(
        "Each framework's gain or loss",
        quiet("summed over all rounds"),
        balances(shadow.frameworks),
      ),
  ];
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
  /** @type {(value: number, format: (size: number) => string) => import("../view.js").Child} */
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

/** @type {Page} */
export async function experiment(context) {
  const { status } = context;
  const lead = "Two policies take turns on the live cluster, in randomised pairs of periods.";
  const start = changeButton(context, "Start an experiment", () => startExperiment(status), {
    style: status.experiment?.turn ? undefined : "primary",
    hindrance: experimentInTheWay(status) || (status.guard && "Wait for the guard to pass"),
  });
  return () => [
    heading("Experiment", start, lead),
    status.experiment
      ? experimentResults(context, status.experiment)
      : h(
          "div.card",
          {},
          empty(
            "No experiment has run",
            "Start one to measure a candidate against the active policy, under real load.",
          ),
        ),
  ];
}

/**
 * @param {Context} context
 * @param {Experiment} experiment
 */
function experimentResults(context, experiment) {
  const { status } = context;
  const arms = /** @type {Arm[]} */ (["a", "b"]);
  const tools = experiment.turn && [
    changeButton(context, "Stop", () => stopExperiment(status), { about: "the experiment" }),
    arms.map((arm) =>
      changeButton(context, `Promote ${arm.toUpperCase()}`, () => promote(status, arm), {
        style: experiment.winner === arm ? "primary" : undefined,
      }),
    ),
  ];
  const side = (/** @type {Arm} */ arm) =>
    h(
      "div.side",
      {},
      quiet(arm === "a" ? "A, the baseline" : "B, the candidate"),
      h(
        "div.identity",
        {},
        h("strong", {}, policyName(experiment[arm])),
        digest(experiment[arm]),
        experiment.turn === arm && badge("shadow", "deciding now"),
        experiment.winner === arm && badge("better", "winner"),
      ),
    );
  const terms = facts([
    ["Started", ago(experiment.since, status.now)],
    ["Period", `${rough(experiment.period_seconds)} s`],
    ["Washout", `${rough(experiment.washout_seconds)} s`],
    ["Goal", experiment.goal ?? "The first three metrics"],
    [
      "Pairs of periods",
      [
        number(experiment.pairs),
        experiment.turn && quiet(` (one each ${span(experiment.period_seconds * 2)})`),
      ],
    ],
  ]);
  return [
    card(
      experiment.turn ? "Running" : "The last experiment",
      tools,
      h("div.padded", {}, h("div.pair", {}, arms.map(side)), terms),
    ),
    card(
      "Results",
      quiet("the intervals hold together with 95% confidence"),
      h("p.padded.summary", {}, sentence(experiment.summary)),
      experiment.pairs > 0 && findings(experiment.metrics),
    ),
  ];
}

/** @param {Finding[]} all */
function findings(all) {
  const format = (/** @type {Finding} */ { name }) => METRICS[name]?.format ?? rough;
  const bounds = (/** @type {Finding} */ it) =>
    it.interval
      ? `${signed(it.interval.low, format(it))} to ${signed(it.interval.high, format(it))}`
      : NOTHING;
  /** @type {Column<Finding>[]} */
  const columns = [
    { title: "Metric", style: "nowrap", cell: (it) => METRICS[it.name]?.title ?? words(it.name) },
    { title: "A", style: "number", cell: (it) => format(it)(it.baseline) },
    { title: "B", style: "number", cell: (it) => format(it)(it.candidate) },
    {
      title: "B − A",
      style: "number",
      cell: (it) => h("strong", {}, signed(it.difference, format(it))),
    },
    { title: "Interval", style: "number", cell: bounds },
    { title: "The interval against zero", style: "unlabelled", cell: whisker },
    { title: "Verdict on B", cell: (it) => badge(it.verdict) },
  ];
  return table("Results", columns, all, (it) => it.name);
}

/**
 * The interval on a scale of its own, with zero in the middle.
 * @param {Finding} finding
 */
function whisker({ interval, difference, verdict }) {
  if (!interval) return null;
  const reach = Math.max(Math.abs(interval.low), Math.abs(interval.high));
  const place = (/** @type {number} */ value) => 50 + (value / reach) * 50;
  return h(
    "span.whisker",
    { class: verdict, "aria-hidden": "true" },
    h("span.range", {
      style: `left: ${place(interval.low)}%; right: ${100 - place(interval.high)}%`,
    }),
    h("span.estimate", { style: `left: ${place(difference)}%` }),
  );
}
