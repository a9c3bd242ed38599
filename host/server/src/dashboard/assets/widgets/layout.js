// The boxes that pages are made of.

import { h } from "../view.js";
import { name } from "./text.js";

/** @import { Child } from "../view.js" */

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
 * A page that has only something to say.
 * @param {string} title
 * @param {Parameters<typeof empty>} message
 */
export const emptyPage = (title, ...message) => [
  heading(title),
  h("div.card", {}, empty(...message)),
];

/**
 * @param {"info" | "warn" | "bad"} tone
 * @param {Child} title
 * @param {Child[]} text
 */
export const banner = (tone, title, ...text) =>
  h("p.banner", { class: tone }, title && [h("strong", {}, title), " "], text);

/**
 * A line at the foot of a card.
 * @param {Child} mark
 * @param {Child[]} text
 */
export const remark = (mark, ...text) => h("p.remark", {}, mark, h("span", {}, text));
