// The fields of a form: lengths of time, and a module with the settings that it declares.

import { reason, request } from "../api.js";
import { sentence, shortDigest, typed } from "../format.js";
import { h } from "../view.js";
import { redrawDialog } from "./dialog.js";

/** @import { Attributes, Child } from "../view.js" */
/** @import { Module, ModuleDetails, Setting, Settings } from "../types.js" */

const UNITS = { seconds: 1, minutes: 60, hours: 3600 };

/** @type {Record<string, string>} */
const HINTS = {
  integer: "whole number",
  list: "list: a, b",
  map: "map: a:1, b:2",
  any: "JSON or text",
};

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

/** Chooses a module and its settings. The master reads each value as the setting's type. */
export class PolicyPicker {
  /** @type {Module[]} */
  #modules = [];
  /** @type {ModuleDetails | undefined} */
  #details;
  /** @type {string | undefined} */
  #error;
  #id;
  #label;
  #initial;
  #digest;

  /**
   * @param {string} id
   * @param {string} label
   * @param {{ digest: string, settings?: Settings }} initial
   */
  constructor(id, label, initial) {
    this.#id = id;
    this.#label = label;
    this.#initial = initial;
    this.#digest = initial.digest;
    void this.#choose(initial.digest);
  }

  /** @param {string} digest */
  async #choose(digest) {
    [this.#digest, this.#details, this.#error] = [digest, undefined, undefined];
    try {
      if (this.#modules.length === 0) this.#modules = await request("GET", "modules");
      redrawDialog();
      const details = await request("GET", `modules/${digest}`);
      if (digest === this.#digest) this.#details = details;
    } catch (error) {
      if (digest === this.#digest) this.#error = reason(error);
    }
    redrawDialog();
  }

  describe() {
    const options = this.#modules.map(({ name, version, digest }) =>
      h(
        "option",
        { value: digest, selected: digest === this.#initial.digest },
        `${name} ${version} · ${shortDigest(digest)}`,
      ),
    );
    const onchange = (/** @type {{ target: HTMLSelectElement }} */ { target }) =>
      this.#choose(target.value);
    const chosen = this.#modules.find((module) => module.digest === this.#digest);
    return h(
      "div.picker",
      { role: "group", "aria-label": `${this.#label} and its settings` },
      field(
        this.#id,
        this.#label,
        (it) => h("select", { ...it, onchange }, options),
        chosen?.description,
      ),
      h("div.settings", { key: this.#digest }, this.#settings()),
    );
  }

  /** @returns {Child} */
  #settings() {
    if (this.#error) return h("p.banner.bad", {}, sentence(this.#error));
    if (!this.#details) return h("p.help", {}, "Reading its settings…");
    const given = this.#digest === this.#initial.digest ? (this.#initial.settings ?? {}) : {};
    const { settings } = this.#details;
    if (settings === null) {
      const control = (/** @type {Attributes} */ it) =>
        h("textarea", { ...it, rows: 3 }, JSON.stringify(given));
      return field(
        `${this.#id}-json`,
        "Settings",
        control,
        "A JSON object. This module does not declare its settings.",
      );
    }
    if (settings.length === 0) return h("p.help", {}, "It has no settings.");
    return settings.map((it, index) => settingField(`${this.#id}-${index}`, it, given[it.name]));
  }

  /**
   * @param {FormData} form
   * @returns {{ policy: string, settings: Settings }}
   */
  read(form) {
    if (!this.#details)
      throw new Error(this.#error ?? "The module's settings are still being read");
    const declared = this.#details.settings;
    if (declared === null) {
      return {
        policy: this.#digest,
        settings: JSON.parse(String(form.get(`${this.#id}-json`)).trim() || "{}"),
      };
    }
    const pairs = declared.map(({ name }, index) => [
      name,
      String(form.get(`${this.#id}-${index}`)),
    ]);
    return {
      policy: this.#digest,
      settings: Object.fromEntries(pairs.filter(([, text]) => text?.trim())),
    };
  }
}

/**
 * An empty field leaves the setting at its default.
 * @param {string} id
 * @param {Setting} setting
 * @param {unknown} given
 */
function settingField(id, { name, type, description, default: usual }, given) {
  const isUnset = given === undefined || (given === null && type === "text");
  // Text of no declared type is quoted, or "1" would come back as a number.
  const value = isUnset ? "" : type === "any" ? JSON.stringify(given) : typed(given);
  const placeholder = usual === undefined ? "default" : `default: ${typed(usual)}`;
  const choices = [
    ["", placeholder],
    ["true", "true"],
    ["false", "false"],
  ];
  const control = (/** @type {Attributes} */ attributes) => [
    type === "boolean"
      ? h(
          "select",
          attributes,
          choices.map(([it, label]) => h("option", { value: it, selected: it === value }, label)),
        )
      : h("input", { ...attributes, value, placeholder, spellcheck: "false" }),
    h("span.type", {}, HINTS[type] ?? type),
  ];
  return field(id, h("code", {}, name), control, description);
}
