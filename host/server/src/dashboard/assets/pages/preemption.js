// The room that a policy has wanted made for frameworks, and what came of it.

import { number } from "../format.js";
import { h } from "../view.js";
import { card } from "../widgets/layout.js";
import { table } from "../widgets/table.js";
import { ago, badge, frameworkLink, quiet } from "../widgets/text.js";

/** @import { Proposal, Status } from "../types.js" */
/** @import { Column } from "../widgets/table.js" */

/** @param {Status} status */
export function activeProposals({ active, preemption, now }) {
  const isHeldBack = !active.allow_preemption && preemption.some((it) => it.refusal === null);
  return proposalCard(
    preemption,
    now,
    isHeldBack && 'nothing is killed unless it is activated with "Allow preemption"',
  );
}

/**
 * @param {Proposal[]} proposals Oldest first.
 * @param {number} now
 * @param {string | false} caveat Why what it would take is not taken.
 */
export function proposalCard(proposals, now, caveat) {
  if (proposals.length === 0) return null;
  /** @type {Column<Proposal>[]} */
  const columns = [
    { title: "When", cell: (it) => ago(it.at, now) },
    { title: "For", cell: (it) => frameworkLink(it.framework_id, it.framework) },
    { title: "Outcome", cell: (it) => badge(outcome(it)) },
    { title: "What", style: "prose", cell: what },
  ];
  // A framework has at most one that is not granted, and its time moves on with every round.
  const key = (/** @type {Proposal} */ it) => `${it.framework_id} ${it.is_granted && it.at}`;
  return card(
    "Preemption",
    caveat && quiet(caveat),
    table("Proposals", columns, proposals.toReversed(), key),
  );
}

/** @param {Proposal} proposal */
const outcome = ({ refusal, is_granted }) =>
  refusal !== null ? "refused" : is_granted ? "took" : "would take";

/** @param {Proposal} proposal */
function what({ refusal, victims, victim_count }) {
  if (refusal !== null) return ["Nothing is taken, since ", h("bdi", {}, refusal)];
  const more = victim_count - victims.length;
  const named = victims.map((it, index) => [index > 0 && ", ", h("bdi", {}, it)]);
  return [named, more > 0 && quiet(` and ${number(more)} more`)];
}
