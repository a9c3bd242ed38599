// The dialogs that start and stop a shadow.

import { banner } from "../widgets/layout.js";
import { policyLabel, policyName } from "../widgets/policy.js";
import { ask } from "./dialog.js";
import { note } from "./fields.js";
import { PolicyPicker } from "./picker.js";

/** @import { Status } from "../types.js" */
/** @import { Candidate } from "./picker.js" */

/**
 * @param {Status} status
 * @param {Candidate} [candidate]
 */
export function startShadow(status, candidate) {
  const picker = new PolicyPicker("policy", "Policy", candidate);
  ask(status, {
    title: "Put a policy in shadow",
    verb: "Start shadow",
    body: ({ active, shadow }) => [
      note(
        "It plans each round beside ",
        policyName(active),
        ", and offers nothing.",
        shadow && [" It replaces the shadow of ", policyName(shadow.policy), "."],
      ),
      picker.describe(),
    ],
    caution: ({ active }) =>
      picker.isSameAs(active) &&
      banner(
        "warn",
        "This is an A/A test.",
        "The active policy is compared with itself, so expect no difference.",
      ),
    act: async (_, send) => {
      const { shadow } = await send.changePolicy("shadow/start", picker.read());
      return `${shadow ? policyLabel(shadow.policy) : "The policy"} is in shadow.`;
    },
  });
}

/** @param {Status} status */
export function stopShadow(status) {
  ask(status, {
    title: "Stop the shadow",
    verb: "Stop shadow",
    body: () => note("Its figures are dropped. The history keeps how many rounds differed."),
    act: (_, send) => send.changePolicy("shadow/stop").then(() => "The shadow has stopped."),
  });
}
