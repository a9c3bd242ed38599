// The names of policies. Those that share a name are told apart by their digests.

import { shortDigest, typed } from "../format.js";
import { h } from "../view.js";
import { badge, digest } from "./text.js";

/** @import { PolicyId, Status } from "../types.js" */

/** Each digest that has been seen under a name. @type {Map<string, Set<string>>} */
const digests = new Map();

/** @param {({ name: string, digest: string } | null | undefined)[]} policies */
export function learnNames(policies) {
  for (const it of policies) {
    if (it) digests.set(it.name, (digests.get(it.name) ?? new Set()).add(it.digest));
  }
}

/** @param {Status} status */
export function learnNamesOf({ active, previous, shadow, experiment, faults }) {
  learnNames([active, previous, shadow?.policy, experiment?.a, experiment?.b]);
  learnNames(faults.map((it) => it.policy));
}

/** @param {PolicyId} policy */
export const hasNamesake = ({ name }) => (digests.get(name)?.size ?? 0) > 1;

/**
 * @param {PolicyId} policy
 * @returns {string} As on the command line: `backoff:step=3+pack`.
 */
export function policyText({ name, settings, links }) {
  if (links) return links.map(policyText).join("+");
  const pairs = Object.entries(settings).map(([key, value]) => `${key}=${typed(value)}`);
  return pairs.length > 0 ? `${name}:${pairs.join(",")}` : name;
}

/** @param {PolicyId} policy */
export const policyLabel = (policy) =>
  policyText(policy) + (hasNamesake(policy) ? ` (${shortDigest(policy.digest)})` : "");

/**
 * @param {PolicyId} policy
 * @param {boolean} [tellsDigest]
 */
export function policyName(policy, tellsDigest = hasNamesake(policy)) {
  const title = `${policyText(policy)} ${policy.version} ${policy.digest}`;
  return [
    h("bdi.name.policy", { title }, policyText(policy)),
    tellsDigest && [" ", digest(policy)],
  ];
}

/** @param {PolicyId} policy */
export const preemptionMark = ({ allow_preemption }) =>
  allow_preemption && [" ", badge("preempts", "may preempt")];

/**
 * Whether they are the same modules with the same settings.
 * @param {PolicyId} one
 * @param {PolicyId | null | undefined} other
 */
export const isSamePolicy = (one, other) =>
  one.digest === other?.digest && policyText(one) === policyText(other);

/**
 * @param {PolicyId | null | undefined} policy
 * @param {{ digest: string }} module
 */
export const usesModule = (policy, { digest }) =>
  (policy?.links ?? [policy]).some((link) => link?.digest === digest);
