// What others did to the policies while a dialog was open.

import { request } from "../api.js";
import { clock } from "../format.js";
import { h } from "../view.js";
import { learnNames, policyName } from "../widgets/policy.js";
import { actionBadge, name } from "../widgets/text.js";
import { checkbox } from "./fields.js";

/** @import { Entry, Status } from "../types.js" */

const SHOWN = 5;

/**
 * Gives the present status and the changes of policy that led to it, if there were any.
 * @param {Status} seen
 */
export async function catchUp(seen) {
  /** @type {Status} */
  const status = await request("GET", "policy");
  if (status.policy_revision <= seen.revision) return null;
  const query = { about: "policy", limit: SHOWN, before: status.policy_revision + 1 };
  /** @type {Entry[]} */
  const entries = await request("GET", "policy/history", { query });
  learnNames(entries.map((it) => it.policy));
  return { status, missed: entries.filter((it) => it.revision > seen.revision) };
}

/**
 * @param {Entry[]} missed
 * @param {Status} status
 */
export function conflict(missed, { revision }) {
  const line = (/** @type {Entry} */ { at, action, policy, by, message }) =>
    h(
      "li",
      {},
      `${clock(at)} `,
      actionBadge(action),
      " ",
      policyName(policy),
      by && [" by ", name(by)],
      message && [": ", h("bdi", {}, message)],
    );
  // The key unticks the box after each conflict, so that no repeated Enter overwrites anything.
  return h(
    "div.banner.warn",
    { key: revision },
    h("strong", {}, "Conflict: the policies changed after you opened this."),
    " Your change was not made.",
    h("ul", {}, missed.map(line)),
    checkbox("seen", "I have seen this, and still want my change", { required: true }),
  );
}
