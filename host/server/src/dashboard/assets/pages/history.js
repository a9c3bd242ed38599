// The history of changes to the policies.

import { h } from "../view.js";
import { NOTHING, ago, badge, name, policyName, quiet, table } from "../widgets.js";

/** @import { Column } from "../widgets.js" */
/** @import { Entry } from "../types.js" */

/** @type {Record<string, string>} */
const PAST_TENSE = {
  activate: "activated",
  rollback: "rolled back",
  eject: "ejected",
  promote: "promoted",
};

/** @param {string} action */
export const actionBadge = (action) => badge(action, PAST_TENSE[action]);

/**
 * @param {Entry[]} entries
 * @param {number} now
 * @param {"brief" | "full"} form
 */
export function historyTable(entries, now, form) {
  /** @type {Column<Entry>[]} */
  const brief = [
    { title: "When", cell: (it) => ago(it.at, now) },
    { title: "Change", cell: (it) => h("span", { title: it.detail }, actionBadge(it.action)) },
    {
      title: "Policy",
      style: "nowrap",
      cell: (it) => [it.replaced && quiet(policyName(it.replaced), " → "), policyName(it.policy)],
    },
  ];
  /** @type {Column<Entry>[]} */
  const full = [
    { title: "Revision", style: "number", cell: (it) => quiet(it.revision) },
    ...brief,
    { title: "By", cell: (it) => (it.by ? name(it.by) : NOTHING) },
    { title: "Detail", style: "prose", cell: (it) => it.detail ?? NOTHING },
  ];
  return table("History", form === "brief" ? brief : full, entries, (it) => it.revision);
}
