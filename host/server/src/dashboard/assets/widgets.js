// The parts that pages are made of.

import { link } from "./address.js";
import { amount, moment, number, percent, policyText, shortDigest, span, words } from "./format.js";
import { h } from "./view.js";

/** @import { Child } from "./view.js" */
/** @import { Context, PolicyId } from "./types.js" */

/** @type {Record<string, string[]>} */
const TONES = {
  good: ["active", "running", "better", "activate", "promote", "guard passed", "would offer"],
  warn: ["deactivated", "disconnected", "killing", "unreachable", "rollback", "guarded", "warning"],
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
  ],
  info: ["staging", "starting", "shadow", "shadow started", "experiment started", "policy"],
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

/** @param {PolicyId} policy */
export function policyName(policy) {
  const title = `${policyText(policy)} ${policy.version} ${policy.digest}`;
  return h("bdi.name.policy", { title }, policyText(policy));
}

/**
 * @param {string} id
 * @param {string} label
 */
export const frameworkLink = (id, label) =>
  h("a", { href: link("framework", { id }) }, name(label));

/**
 * @param {string} agent An id.
 * @param {string} label
 */
export const agentLink = (agent, label) => h("a", { href: link("agents", { agent }) }, name(label));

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
 * @param {string} title
 * @param {Child} [tools]
 * @param {Child} [lead] A line under the title.
 */
export function heading(title, tools, lead) {
  const text = h("div", {}, h("h1", { tabindex: -1 }, name(title)), lead && h("p.quiet", {}, lead));
  return h("header.heading", {}, text, h("div.tools", {}, tools));
}

/**
 * @param {string} title
 * @param {Child} tools
 * @param {Child[]} content
 */
export function card(title, tools, ...content) {
  const head = h("header", {}, h("h2", {}, title), h("div.tools", {}, tools));
  return h("section.card", { "aria-label": title }, head, content);
}

/**
 * @param {string} title
 * @param {Child[]} advice
 */
export const empty = (title, ...advice) =>
  h("div.empty", {}, h("strong", {}, title), h("p", {}, advice));

/** @param {[string, Child][]} pairs */
export function facts(pairs) {
  const fact = (/** @type {[string, Child]} */ [term, value]) =>
    h("div", { key: term }, h("dt", {}, term), h("dd", {}, value));
  return h("dl.facts", {}, pairs.map(fact));
}

/**
 * A button that stays in the order of tabs when it cannot be used, and says why.
 * @param {string} label
 * @param {() => unknown} act
 * @param {{ style?: string, about?: string, hindrance?: string | false | null }} [options]
 */
export function button(label, act, { style, about, hindrance } = {}) {
  const attributes = {
    type: "button",
    class: style,
    title: hindrance,
    "aria-label": about && `${label} ${about}`,
    "aria-disabled": hindrance ? "true" : null,
    onclick: hindrance ? null : act,
  };
  return h("button", attributes, label);
}

/**
 * A button for a change. Someone who has not signed in may try, and the browser will ask.
 * @param {Context} context
 * @param {Parameters<typeof button>} button
 */
export function changeButton({ cluster }, ...[label, act, options]) {
  const caller = cluster.principal ?? cluster.user;
  const isReader = caller !== null && !cluster.may_operate;
  const hindrance = isReader ? `${caller} may only read` : options?.hindrance;
  return button(label, act, { ...options, hindrance });
}

/**
 * @param {number} used A share from 0 to 1.
 * @param {number} [offered] Another.
 */
export function meter(used, offered = 0) {
  const part = (/** @type {string} */ kind, /** @type {number} */ share) =>
    h("span", { class: kind, style: `width: ${Math.min(share, 1) * 100}%` });
  return h("span.meter", { "aria-hidden": "true" }, part("used", used), part("offered", offered));
}

/**
 * How much of one resource is used and on offer, as a bar and a figure.
 * @param {string} resource
 * @param {{ used: Record<string, number>, offered: Record<string, number> }} holder
 * @param {Record<string, number>} totals
 * @param {boolean} [tellsTotal]
 */
export function usage(resource, holder, totals, tellsTotal = false) {
  const [used = 0, offered = 0, total = 0] = [holder.used, holder.offered, totals].map(
    (it) => it[resource],
  );
  if (total === 0) return NOTHING;
  const title = `${percent(used / total)} used, ${percent(offered / total)} on offer`;
  const figure = [amount(resource, used), tellsTotal && quiet(` / ${amount(resource, total)}`)];
  return h("span.usage", { title }, meter(used / total, offered / total), h("span", {}, figure));
}

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {string} [style] A class for its cells.
 * @property {string} [sort] Its name, if the master can sort by it.
 */

/**
 * @template Row
 * @param {string} label
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => string | number} key
 * @param {(column: Column<Row>) => Child} [header]
 */
export function table(label, columns, rows, key, header = plainHeader) {
  const line = (/** @type {Row} */ row) =>
    h(
      "tr",
      { key: key(row) },
      columns.map((it) => h("td", { class: it.style }, it.cell(row))),
    );
  const head = h("thead", {}, h("tr", {}, columns.map(header)));
  return h(
    "div.scroll",
    {},
    h("table", { "aria-label": label }, head, h("tbody", {}, rows.map(line))),
  );
}

/** @param {{ title: string, style?: string }} column */
export const plainHeader = ({ title, style }) => h("th", { scope: "col", class: style }, title);
