// The terms of a guard, as part of the dialog that activates a policy.

import { policyName } from "../widgets/policy.js";
import { checkbox, note, readText, readTime, textField, timeField } from "./fields.js";

/** @import { Guard } from "../types.js" */
/** @import { Entered } from "./fields.js" */

export class GuardForm {
  #isWanted = false;
  #isForFaultsOnly = false;

  /** @param {Guard | null} running */
  describe(running) {
    const oninput = (/** @type {Entered} */ { target }) => (this.#isWanted = target.checked);
    return [
      checkbox("guarded", "Guard: roll back by itself on a fault or a stall", { oninput }),
      this.#isWanted ? this.#terms() : running && whatBecomesOf(running),
    ];
  }

  #terms() {
    const oninput = (/** @type {Entered} */ { target }) => (this.#isForFaultsOnly = target.checked);
    return [
      timeField("guard", "Watch for", [5, "minutes"], "After this, the policy stays."),
      checkbox("faults_only", "Faults only: for a policy that is meant to hold offers back", {
        checked: this.#isForFaultsOnly,
        oninput,
      }),
      !this.#isForFaultsOnly && [
        timeField(
          "stall",
          "Stall after",
          [30, "seconds"],
          "How long a framework may go without offers that the previous policy would have made.",
        ),
        textField(
          "exempt",
          "Exempt roles",
          {},
          "Optional: roles that may stall, as in batch, test.",
        ),
        textField(
          "goal",
          "Goal",
          {},
          "Optional: what must hold over any such time, as in prod.offer_wait_seconds<10.",
        ),
      ],
    ];
  }

  /** @param {FormData} form */
  read(form) {
    const exempt = readText(form, "exempt")
      .split(/[\s,]+/)
      .filter(Boolean);
    return {
      guard_seconds: readTime(form, "guard"),
      stall_after_seconds: readTime(form, "stall"),
      goal: readText(form, "goal") || undefined,
      exempt_roles: exempt.length > 0 ? exempt : undefined,
      faults_only: form.has("faults_only") || undefined,
      no_guard: form.has("no_guard"),
    };
  }
}

/** @param {Guard} running */
const whatBecomesOf = (running) => [
  note(
    "The present guard goes on over a policy of the same name, and another policy ends it. ",
    policyName(running.previous),
    " stays the one to return to.",
  ),
  checkbox("no_guard", "End it in any case"),
];
