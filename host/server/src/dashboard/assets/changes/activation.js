// The dialogs that change which policy decides.

import { counted, moment } from "../format.js";
import { banner } from "../widgets/layout.js";
import { policyLabel, policyName } from "../widgets/policy.js";
import { ask } from "./dialog.js";
import { checkbox, note } from "./fields.js";
import { GuardForm } from "./guard.js";
import { PolicyPicker } from "./picker.js";

/** @import { Entry, PolicyId, Status } from "../types.js" */
/** @import { Entered } from "./fields.js" */
/** @import { Candidate } from "./picker.js" */

/** @param {Status} status */
export const decides = (status) => `${policyLabel(status.active)} now decides.`;

/** @param {Status} status */
export const experimentInTheWay = (status) =>
  status.experiment?.turn && "Stop or promote the experiment first";

/**
 * @param {Status} status
 * @param {Candidate} candidate
 * @param {"active" | "shadow"} [from] Which of those the candidate is, if either.
 */
export function activate(status, candidate, from) {
  const [picker, guard] = [new PolicyPicker("policy", "Policy", candidate), new GuardForm()];
  let mayPreempt = false;
  const oninput = (/** @type {Entered} */ { target }) => (mayPreempt = target.checked);
  const verb = from === "shadow" ? "Promote" : "Activate";
  ask(status, {
    title: from === "shadow" ? "Promote the shadow" : "Activate a policy",
    verb,
    body: (shown) => [
      note(
        "It takes over from ",
        policyName(shown.active),
        mayPreempt ? " at once." : " at once. Tasks and open offers are left alone.",
      ),
      picker.describe(),
      checkbox(
        "withhold",
        "Withhold: if it faults on a framework or an agent, no other policy serves that one",
        { checked: status.active.on_fault === "withhold" },
      ),
      checkbox("preempts", "Allow preemption: it kills running tasks to make room for others", {
        oninput,
      }),
      guard.describe(shown.guard),
    ],
    caution: ({ active, shadow }) => [
      active.allow_preemption &&
        !mayPreempt &&
        banner(
          "info",
          null,
          'The active policy may preempt. That ends unless you tick "Allow preemption".',
        ),
      shadow &&
        shadow.faults > 0 &&
        picker.isSameAs(shadow.policy) &&
        banner(
          "warn",
          null,
          `In shadow, this policy has faulted in ${counted(shadow.faults, "round")}.`,
        ),
    ],
    act: async (form, send) => {
      // The master keeps the other settings exactly, even numbers too large for a browser.
      const base = from && source(send.status, from);
      const changes = base && picker.changesFrom(base);
      const request = {
        ...(changes ? { from, ...changes } : picker.read()),
        on_fault: form.has("withhold") ? "withhold" : "fallback",
        allow_preemption: form.has("preempts"),
        ...guard.read(form),
      };
      return decides(await send.changePolicy("policy/activate", request));
    },
  });
}

/** @type {(status: Status, from: "active" | "shadow") => PolicyId | undefined} */
const source = (status, from) => (from === "active" ? status.active : status.shadow?.policy);

/** @param {PolicyId | null} policy One that returns with the leave that it had. */
const ifItPreempts = (policy) =>
  policy?.allow_preemption &&
  banner("warn", null, "That policy is allowed to preempt, so it may kill running tasks.");

/** @param {Status} status */
export function rollBack(status) {
  ask(status, {
    title: "Roll back",
    verb: "Roll back",
    body: ({ active, previous, experiment }) => {
      if (!previous) return note("There is no earlier policy.");
      const leaving = experiment?.turn ? "the experiment" : policyName(active);
      return note(policyName(previous), " takes over from ", leaving, " at once.");
    },
    caution: ({ previous }) => ifItPreempts(previous),
    act: async (_, send) => decides(await send.changePolicy("policy/rollback")),
  });
}

/**
 * @param {Status} status
 * @param {Entry} entry One that made a policy active.
 */
export function rollBackTo(status, { revision, policy, at }) {
  ask(status, {
    title: `Roll back to revision ${revision}`,
    verb: "Roll back",
    body: ({ active }) =>
      note(
        policyName(policy),
        `, as it was on ${moment(at)}, takes over from `,
        policyName(active),
        " at once.",
      ),
    caution: () => ifItPreempts(policy),
    act: async (_, send) => decides(await send.changePolicy("policy/rollback", { to: revision })),
  });
}
