// Buttons.

import { sentence } from "../format.js";
import { h } from "../view.js";
import { tell } from "./notice.js";

/** @import { Context } from "../types.js" */

/**
 * @typedef {object} Options
 * @property {string} [style]
 * @property {string} [about] Tells it from others of the same label, for those who cannot see.
 * @property {string | false | null} [hindrance] Why it cannot be used now.
 */

/**
 * A button that stays in the order of tabs when it cannot be used, and says why if it is pressed.
 * @param {string} label
 * @param {() => unknown} act
 * @param {Options} [options]
 */
export function button(label, act, { style, about, hindrance } = {}) {
  const attributes = {
    type: "button",
    class: style,
    title: hindrance,
    "aria-label": about && `${label} ${about}`,
    "aria-disabled": hindrance ? "true" : null,
    onclick: hindrance ? () => tell(sentence(hindrance)) : act,
  };
  return h("button", attributes, label);
}

/**
 * A button that needs the right to operate. Someone who has not signed in may try, and the browser
 * will ask.
 * @param {Context} context
 * @param {Parameters<typeof button>} button
 */
export function changeButton({ cluster }, ...[label, act, options]) {
  const caller = cluster.principal ?? cluster.user;
  const isRefused = caller !== null && !cluster.may_operate;
  const hindrance = isRefused ? `${caller} lacks the right to operate` : options?.hindrance;
  return button(label, act, { ...options, hindrance });
}

/**
 * Buttons of which one is chosen.
 * @param {string} label
 * @param {[string, string][]} choices Each value with its label.
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
export function segments(label, choices, chosen, choose) {
  const segment = (/** @type {[string, string]} */ [value, text]) =>
    h(
      "button.small",
      { "aria-pressed": String(value === chosen), onclick: () => choose(value) },
      text,
    );
  return h("div.segments", { role: "group", "aria-label": label }, choices.map(segment));
}
