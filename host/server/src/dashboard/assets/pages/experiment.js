// What an experiment has found.

import { link } from "../address.js";
import { experimentInTheWay } from "../changes/activation.js";
import { promote, startExperiment, stopExperiment } from "../changes/experiment.js";
import { capital, number, rough, sentence, span } from "../format.js";
import { h } from "../view.js";
import { changeButton } from "../widgets/buttons.js";
import { card, empty, facts, heading, remark } from "../widgets/layout.js";
import { isSamePolicy, policyName } from "../widgets/policy.js";
import { actionBadge, ago, badge, digest, name, quiet } from "../widgets/text.js";
import { findings } from "./findings.js";

/** @import { Arm, Context, Experiment, Page } from "../types.js" */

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
        h("strong", {}, policyName(experiment[arm], false)),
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
      isSamePolicy(experiment.a, experiment.b) &&
        remark(badge("warning", "A/A test"), "A and B are the same, so any difference is noise."),
      experiment.turn ? plannedEnd(experiment, status.now) : ending(experiment, context),
    ),
    card(
      "Results",
      quiet("the intervals hold together with 95% confidence"),
      h("p.padded.summary", {}, sentence(experiment.summary)),
      experiment.pairs > 0 && findings(experiment.metrics),
    ),
  ];
}

/**
 * @param {Experiment} experiment
 * @param {number} now
 */
function plannedEnd({ until, until_decided }, now) {
  const ends = [
    until_decided && "as soon as there is a winner",
    until !== null && `in about ${span(until - now)}`,
  ];
  return (
    ends.some(Boolean) && remark(badge("ends"), `By itself, ${ends.filter(Boolean).join(", or ")}.`)
  );
}

/**
 * @param {Experiment} experiment
 * @param {Context} context
 */
function ending({ since, summary }, { changes, status }) {
  const end = changes.find(
    (it) => ["experiment_stopped", "promote"].includes(it.action) && it.at >= since,
  );
  if (!end) {
    return remark(
      badge("ended"),
      "The ",
      h("a", { href: link("history", { about: "policy" }) }, "history"),
      " says how.",
    );
  }
  const { action, at, by, policy, detail, message } = end;
  // The results below give the summary.
  const cause = detail?.replace(summary, "").replace(/: $/, "");
  return remark(
    actionBadge(action),
    ago(at, status.now),
    by && [" by ", name(by)],
    ". ",
    policyName(policy),
    action === "promote" ? " became the active policy." : " decided again.",
    cause && [" ", h("bdi", {}, capital(sentence(cause)))],
    message && [" ", h("q", {}, message)],
  );
}
