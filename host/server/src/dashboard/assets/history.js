// Reads the history. That can be costly, so it is read again only when the revision has changed.

import { learnNames } from "./widgets/policy.js";

/** @import { Query } from "./api.js" */
/** @import { Context, Entry } from "./types.js" */

/** How many changes of policy every page is given. */
export const RECENT_CHANGES = 100;

const ABOUT_POLICY = [
  "activate",
  "rollback",
  "eject",
  "promote",
  "guard_tripped",
  "guard_passed",
  "shadow_started",
  "shadow_stopped",
  "experiment_started",
  "experiment_stopped",
];

/** @param {Entry} entry The policy of any other is only the one that was deciding. */
export const isAboutPolicy = ({ action }) => ABOUT_POLICY.includes(action);

/** @param {Entry} entry The first of all replaces nothing. */
export const isActivation = (entry) => entry.replaced !== null || entry.action === "activate";

/** Remembers its last answer. */
export class HistoryReader {
  /** @type {Entry[]} */
  entries = [];
  #asked = "";

  /**
   * @param {Context["get"]} get
   * @param {unknown} version Differs whenever the answer would.
   * @param {Query} query
   */
  async read(get, version, query) {
    const asked = JSON.stringify([version, query]);
    if (asked !== this.#asked) {
      this.entries = await get("policy/history", query);
      this.#asked = asked;
      learnNames(this.entries.flatMap((it) => [it.policy, it.replaced]));
    }
    return this.entries;
  }
}
