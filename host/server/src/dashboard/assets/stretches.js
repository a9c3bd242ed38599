// Works out from the history which policy ran when.

import { RECENT_CHANGES, isActivation } from "./history.js";
import { policyLabel } from "./widgets/policy.js";
import { actionText } from "./widgets/text.js";

/** @import { Entry, Status } from "./types.js" */

/** @typedef {{ key: number, from: number, to: number, label: string, cause?: string }} Stretch */

const EXPERIMENT = "experiment";

/** @param {Entry} entry */
const isSwap = (entry) => isActivation(entry) || entry.action.startsWith("experiment");

/** @param {Entry} swap */
const after = ({ action, policy }) =>
  action === "experiment_started" ? EXPERIMENT : policyLabel(policy);

/** @param {Entry} swap The start of an experiment does not say what it interrupted. */
function before({ action, replaced }) {
  if (action === "promote" || action === "experiment_stopped") return EXPERIMENT;
  return replaced ? policyLabel(replaced) : "";
}

/**
 * @param {Entry[]} changes The newest first.
 * @param {Status} status
 * @param {number} start Of the time that is shown.
 * @returns {Stretch[]} The oldest first.
 */
export function stretches(changes, { active, experiment, now }, start) {
  const swaps = changes.filter(isSwap).reverse();
  // What ran before the oldest change that was fetched is not known.
  const known = changes.length < RECENT_CHANGES ? -Infinity : (changes.at(-1)?.at ?? now);
  const present = experiment?.turn ? EXPERIMENT : policyLabel(active);
  const beginnings = [
    { key: 0, from: known, label: swaps[0] ? before(swaps[0]) : present, cause: undefined },
    ...swaps.map((it) => ({
      key: it.revision,
      from: it.at,
      label: after(it),
      cause: actionText(it.action),
    })),
  ];
  return beginnings
    .map((it, index) => ({ ...it, to: Math.min(beginnings[index + 1]?.from ?? now, now) }))
    .filter((it) => it.label && it.to > start)
    .map((it) => (it.from < start ? { ...it, from: start, cause: undefined } : it));
}
