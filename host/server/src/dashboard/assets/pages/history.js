// The history: who changed what, when and why.

import { choose, turnTo, wholeNumber } from "../address.js";
import { experimentInTheWay, rollBackTo } from "../changes/activation.js";
import { counted, moment } from "../format.js";
import { HistoryReader, isAboutPolicy, isActivation } from "../history.js";
import { h } from "../view.js";
import { button, changeButton, segments } from "../widgets/buttons.js";
import { empty, heading } from "../widgets/layout.js";
import { isSamePolicy, policyName, preemptionMark } from "../widgets/policy.js";
import { actionColumn, table } from "../widgets/table.js";
import { NOTHING, actionBadge, ago, optional, quiet } from "../widgets/text.js";

/** @import { Context, Entry, Page } from "../types.js" */
/** @import { Column } from "../widgets/table.js" */

const ROWS = 50;
/** @type {[string, string][]} */
const SUBJECTS = [
  ["", "All"],
  ["policy", "Policies"],
  ["cluster", "Cluster"],
];

const reader = new HistoryReader();

/** @type {Page} */
export async function history(context) {
  const { status, query, get } = context;
  const about = SUBJECTS.find(([it]) => it === query.about)?.[0] ?? "";
  const before = wholeNumber(query.before);
  const version = [
    about === "policy" ? status.policy_revision : status.revision,
    status.activation?.at,
  ];
  // One more than is shown tells whether there are older ones.
  const fetched = await reader.read(get, version, { about, before, limit: ROWS + 1 });
  const entries = fetched.slice(0, ROWS);
  const steps = [
    button("Newest", () => turnTo({ before: null }), {
      style: "small",
      hindrance: before === undefined && "These are the newest",
    }),
    button("Older", () => turnTo({ before: entries.at(-1)?.revision }), {
      style: "small",
      hindrance: fetched.length <= ROWS && "These are the oldest",
    }),
  ];
  return () => [
    heading(
      "History",
      segments("Changes shown", SUBJECTS, about, (about) => choose({ about, before: null })),
    ),
    h(
      "div.card",
      {},
      entries.length > 0 ? fullHistory(context, entries) : empty("No such changes"),
      h("footer.pager", {}, quiet(counted(entries.length, "change")), h("div.tools", {}, steps)),
    ),
  ];
}

/** @param {Entry} entry */
const swap = ({ replaced, policy }) => [
  replaced && h("span.quiet.nowrap", {}, policyName(replaced), " →"),
  " ",
  h("span.nowrap", {}, policyName(policy)),
  preemptionMark(policy),
];

/**
 * @param {Context} context
 * @param {Entry[]} entries
 */
function fullHistory(context, entries) {
  const { status } = context;
  const what = (/** @type {Entry} */ it) =>
    isAboutPolicy(it)
      ? [swap(it), it.detail && h("div.quiet", {}, it.detail)]
      : h("bdi", {}, it.detail);
  const returnTo = (/** @type {Entry} */ it) =>
    isActivation(it) &&
    (!isSamePolicy(it.policy, status.active) ||
      it.policy.allow_preemption !== status.active.allow_preemption) &&
    changeButton(context, "Roll back to this", () => rollBackTo(status, it), {
      style: "small",
      about: `revision, ${it.revision}`,
      hindrance: experimentInTheWay(status),
    });
  /** @type {Column<Entry>[]} */
  const columns = [
    { title: "Revision", style: "number", cell: (it) => quiet(it.revision) },
    { title: "When", style: "nowrap", cell: (it) => moment(it.at) },
    { title: "By", cell: (it) => optional(it.by) },
    { title: "Change", cell: (it) => actionBadge(it.action) },
    { title: "What", style: "prose", cell: what },
    {
      title: "Message",
      style: "wraps",
      cell: (it) => (it.message ? h("bdi", {}, it.message) : NOTHING),
    },
    actionColumn(returnTo),
  ];
  return table("History", columns, entries, (it) => it.revision);
}

/**
 * @param {Entry[]} entries Changes of policy.
 * @param {number} now
 */
export function briefHistory(entries, now) {
  /** @type {Column<Entry>[]} */
  const columns = [
    { title: "When", cell: (it) => ago(it.at, now) },
    {
      title: "Change",
      cell: (it) => h("span", { title: it.message ?? it.detail }, actionBadge(it.action)),
    },
    { title: "Policy", cell: swap },
  ];
  return table("History", columns, entries, (it) => it.revision);
}
