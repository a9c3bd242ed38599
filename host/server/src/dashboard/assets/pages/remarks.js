// What goes on around the active policy: warnings, faults, a guard, a shadow and an experiment.

import { link } from "../address.js";
import { counted, number, span } from "../format.js";
import { h } from "../view.js";
import { remark } from "../widgets/layout.js";
import { isSamePolicy, policyName } from "../widgets/policy.js";
import { badge, chips, name } from "../widgets/text.js";

/** @import { Experiment, Guard, Shadow, Status } from "../types.js" */

/** @param {Status} status */
export function remarks(status) {
  const { warnings, guard, shadow, experiment, now } = status;
  return [
    warnings.map((it) => remark(badge("warning"), h("bdi", {}, it))),
    setAside(status),
    guard && guarding(guard, now),
    shadow && shadowing(shadow),
    experiment?.turn && experimenting(experiment),
  ];
}

/** @param {string} page */
const more = (page) => h("a", { href: link(page) }, `See the ${page}`);

/** @param {Status} status */
function setAside({ set_aside, active }) {
  const outcome = active.on_fault === "withhold" ? "has no offers" : "is served by the fallback";
  return set_aside.map((it) =>
    remark(
      badge("failed", "set aside"),
      `The ${it.kind} `,
      name(it.name),
      ` ${outcome}: `,
      h("bdi", {}, it.fault),
    ),
  );
}

/**
 * @param {Guard} guard
 * @param {number} now
 */
function guarding(guard, now) {
  const { goal, cannot_compare, exempt_roles = [] } = guard;
  const fault = goal ? `A miss of ${goal}, a fault,` : "A fault,";
  const causes = guard.faults_only
    ? "Only a fault"
    : `${fault} or a stall of ${span(guard.stall_after_seconds)},`;
  return [
    remark(
      badge("guarded"),
      cannot_compare ? "Until it can compare" : `For another ${span(guard.until - now)}`,
      `. ${causes} brings back `,
      policyName(guard.previous),
      ".",
      exempt_roles.length > 0 && [" These roles may stall: ", chips(exempt_roles)],
    ),
    cannot_compare && remark(badge("failed", "cannot compare"), cannot_compare),
  ];
}

/** @param {Shadow} shadow */
function shadowing({ policy, baseline, rounds, rounds_differing, faults, last_fault }) {
  const compared = [
    " differed",
    baseline && [" from ", policyName(baseline)],
    ` in ${number(rounds_differing)} of ${counted(rounds, "round")}`,
  ];
  const faulted = [
    ` faulted in ${rounds === 0 ? "every round" : counted(faults, "round")}`,
    last_fault && [": ", h("bdi", {}, last_fault.message.replace(/\.$/, ""))],
  ];
  const account =
    rounds > 0
      ? [compared, faults > 0 && [", and", faulted]]
      : faults > 0
        ? faulted
        : " has planned no round yet";
  return remark(
    badge(faults > 0 ? "failed" : "shadow", "shadow"),
    policyName(policy),
    account,
    isSamePolicy(policy, baseline) ? ". This is an A/A test. " : ". ",
    more("shadow"),
  );
}

/** @param {Experiment} experiment */
const experimenting = ({ a, b, summary }) =>
  remark(
    badge("shadow", "experiment"),
    policyName(a),
    isSamePolicy(a, b) ? " against itself, as an A/A test" : [" against ", policyName(b)],
    `: ${summary}. `,
    more("experiment"),
  );
