// Badges, names, links and times.

import { link } from "../address.js";
import { moment, number, shortDigest, span, words } from "../format.js";
import { h } from "../view.js";

/** @import { Child } from "../view.js" */

/** @type {Record<string, string[]>} */
const TONES = {
  good: [
    "active",
    "running",
    "finished",
    "better",
    "activate",
    "promote",
    "guard passed",
    "would offer",
  ],
  warn: [
    "deactivated",
    "disconnected",
    "killing",
    "unreachable",
    "rollback",
    "guarded",
    "warning",
    "draining",
    "drained",
    "agent draining",
    "maintenance changed",
    "preempts",
    "took",
  ],
  bad: [
    "failed",
    "error",
    "lost",
    "dropped",
    "gone",
    "worse",
    "eject",
    "ejected",
    "untrusted",
    "guard tripped",
    "change failed",
  ],
  info: [
    "staging",
    "starting",
    "shadow",
    "shadow started",
    "experiment started",
    "policy",
    "would take",
  ],
};

/**
 * @param {string} state
 * @param {string} [label]
 */
export function badge(state, label = words(state)) {
  const tone = Object.keys(TONES).find((name) => TONES[name]?.includes(words(state)));
  return h("span.badge", { class: tone }, label);
}

/**
 * Text that someone else chose. It cannot reorder or crowd out what is around it.
 * @param {string} text
 */
export const name = (text) => h("bdi.name", { title: text }, text || "(no name)");

/** @param {Child[]} content */
export const quiet = (...content) => h("span.quiet", {}, content);

export const NOTHING = quiet("–");

/** @param {{ digest: string }} module */
export const digest = ({ digest }) => h("code.quiet", { title: digest }, shortDigest(digest));

/** @param {string | null | undefined} text */
export const optional = (text) => (text ? name(text) : NOTHING);

/** @param {string[]} texts */
export const chips = (texts) => texts.map((it) => [h("code.chip", {}, name(it)), " "]);

/**
 * @param {string} id
 * @param {string} label
 */
export const frameworkLink = (id, label) =>
  h("a", { href: link("framework", { id }) }, name(label));

/**
 * @param {string} id
 * @param {string} label
 */
export const agentLink = (id, label) => h("a", { href: link("agent", { id }) }, name(label));

/**
 * @param {number} count
 * @param {string} href
 */
export const countLink = (count, href) => (count ? h("a", { href }, number(count)) : quiet("0"));

/**
 * @param {number | null} at
 * @param {number} now
 */
export function ago(at, now) {
  return at === null
    ? quiet("never")
    : h("span.nowrap", { title: moment(at) }, `${span(now - at)} ago`);
}

/**
 * A time that may be ahead or past.
 * @param {number} at
 * @param {number} now
 */
export function when(at, now) {
  return at > now ? h("span.nowrap", { title: moment(at) }, `in ${span(at - now)}`) : ago(at, now);
}

/** @type {Record<string, string>} */
const PAST_TENSE = {
  activate: "activated",
  rollback: "rolled back",
  eject: "ejected",
  promote: "promoted",
};

/** @param {string} action That of an entry in the history. */
export const actionText = (action) => PAST_TENSE[action] ?? words(action);

/** @param {string} action */
export const actionBadge = (action) => badge(action, actionText(action));
