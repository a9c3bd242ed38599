// The dialogs that start and end an experiment.

import { banner } from "../widgets/layout.js";
import { isSamePolicy, policyName } from "../widgets/policy.js";
import { decides } from "./activation.js";
import { ask } from "./dialog.js";
import { checkbox, note, readText, readTime, textField, timeField } from "./fields.js";
import { PolicyPicker } from "./picker.js";

/** @import { Arm, Status } from "../types.js" */

/** @param {Status} status */
export function startExperiment(status) {
  const shadow = status.shadow?.policy;
  const a = new PolicyPicker("a", "A, the baseline", status.active);
  const b = new PolicyPicker(
    "b",
    "B, the candidate",
    isSamePolicy(status.active, shadow) ? undefined : shadow,
  );
  ask(status, {
    title: "Start an experiment",
    verb: "Start experiment",
    body: () => [
      note("The two take turns at making real offers, in a random order."),
      a.describe(),
      b.describe(),
      timeField(
        "period",
        "Period",
        [5, "minutes"],
        "How long each turn lasts. Make it longer than most tasks.",
      ),
      timeField(
        "washout",
        "Washout",
        [null, "seconds"],
        "The start of each turn is not measured. A fifth of the period if empty.",
      ),
      textField(
        "goal",
        "Goal",
        {},
        "Optional: the metric that picks the winner, as in prod.offer_wait_seconds.",
      ),
      timeField("duration", "End after", [null, "minutes"], "If empty, it runs until you end it."),
      checkbox("until_decided", "End as soon as there is a winner"),
    ],
    caution: () =>
      a.isSameAs(b) &&
      banner(
        "warn",
        "This is an A/A test.",
        "A and B are the same, so it measures only the noise.",
      ),
    act: async (form, send) => {
      await send.changePolicy("experiment/start", {
        a: a.read(),
        b: b.read(),
        goal: readText(form, "goal") || undefined,
        duration_seconds: readTime(form, "duration"),
        until_decided: form.has("until_decided"),
        period_seconds: readTime(form, "period"),
        washout_seconds: readTime(form, "washout"),
      });
      return "The experiment has started.";
    },
  });
}

/** @param {Status} status */
export function stopExperiment(status) {
  ask(status, {
    title: "Stop the experiment",
    verb: "Stop experiment",
    body: ({ previous }) =>
      note(previous && [policyName(previous), " decides again. "], "The results are kept."),
    act: async (_, send) => decides(await send.changePolicy("experiment/stop")),
  });
}

/**
 * @param {Status} status
 * @param {Arm} arm
 */
export function promote(status, arm) {
  ask(status, {
    title: `Promote ${arm.toUpperCase()}`,
    verb: "Promote",
    body: ({ experiment }) =>
      experiment && [
        note(
          "The experiment ends, and ",
          policyName(experiment[arm]),
          " becomes the active policy.",
        ),
        experiment.winner !== arm && banner("warn", null, `It has not won: ${experiment.summary}.`),
      ],
    act: async (_, send) => decides(await send.changePolicy("experiment/promote", { arm })),
  });
}
