// The fields of a form.

import { h } from "../view.js";

/** @import { Attributes, Child } from "../view.js" */

/** @typedef {{ target: HTMLInputElement }} Entered */

const UNITS = { seconds: 1, minutes: 60, hours: 3600 };

/**
 * @param {string} id
 * @param {Child} label
 * @param {(attributes: Attributes) => Child} control
 * @param {Child} [help]
 */
export function field(id, label, control, help) {
  const attributes = { id, name: id, "aria-describedby": Boolean(help) && `${id}-help` };
  return h(
    "div.field",
    { key: id },
    h("label", { for: id }, label),
    h("div.control", {}, control(attributes)),
    help && h("p.help", { id: `${id}-help` }, help),
  );
}

/**
 * @param {string} id
 * @param {string} label
 * @param {[number | null, keyof typeof UNITS]} initial Without a number it may be left empty.
 * @param {string} help
 */
export function timeField(id, label, [value, unit], help) {
  const units = Object.entries(UNITS).map(([name, seconds]) =>
    h("option", { value: seconds, selected: name === unit }, name),
  );
  const control = (/** @type {Attributes} */ attributes) => [
    h("input", {
      ...attributes,
      type: "number",
      min: 0,
      step: "any",
      value,
      required: value !== null,
    }),
    h("select", { name: `${id}-unit`, "aria-label": `${label}: unit` }, units),
  ];
  return field(id, label, control, help);
}

/**
 * @param {FormData} form
 * @param {string} id
 * @returns {number | undefined} In seconds.
 */
export function readTime(form, id) {
  return form.get(id) ? Number(form.get(id)) * Number(form.get(`${id}-unit`)) : undefined;
}

/**
 * @param {string} id
 * @param {string} label
 * @param {Attributes} [own] Those of the input, which may give it another type.
 * @param {Child} [help]
 */
export function textField(id, label, own, help) {
  return field(id, label, (it) => h("input", { ...it, spellcheck: "false", ...own }), help);
}

/**
 * @param {FormData} form
 * @param {string} id
 */
export const readText = (form, id) => String(form.get(id) ?? "").trim();

/**
 * @param {FormData} form
 * @param {string} id That of an input whose type is `file`.
 */
export const readFile = (form, id) => /** @type {File} */ (form.get(id));

/**
 * @param {string} name
 * @param {string} label
 * @param {Attributes} [own]
 */
export const checkbox = (name, label, own) =>
  h("label.check", { key: name }, h("input", { type: "checkbox", name, ...own }), label);

/** @param {Child[]} text */
export const note = (...text) => h("p", {}, text);
