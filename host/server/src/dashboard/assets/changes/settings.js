// The fields for one module's settings. The master reads each text as the setting's type.

import { typed } from "../format.js";
import { h } from "../view.js";
import { field } from "./fields.js";

/** @import { Attributes, Child } from "../view.js" */
/** @import { ModuleDetails, Setting, Settings } from "../types.js" */
/** @import { Entered } from "./fields.js" */

/** @type {Record<string, string>} */
const HINTS = {
  integer: "whole number",
  list: "list: a, b",
  map: "map: a:1, b:2",
  any: "JSON or text",
};

export class SettingsForm {
  /** The text of each field that has been edited. @type {Map<string, string>} */
  #edits = new Map();
  /** All the settings of a module that declares none. */
  #json;
  #id;
  #module;
  #given;

  /**
   * @param {string} id
   * @param {ModuleDetails} module
   * @param {Settings} given
   */
  constructor(id, module, given) {
    this.#id = id;
    this.#module = module;
    this.#given = given;
    this.#json = JSON.stringify(given);
  }

  /** @returns {Child} */
  describe() {
    const declared = this.#module.settings;
    if (declared === null) {
      const oninput = (/** @type {Entered} */ { target }) => (this.#json = target.value);
      return field(
        `${this.#id}-json`,
        "Settings",
        (it) => h("textarea", { ...it, rows: 3, oninput }, JSON.stringify(this.#given)),
        "A JSON object. This module does not declare its settings.",
      );
    }
    if (declared.length === 0) return h("p.help", {}, "It has no settings.");
    return declared.map((setting, index) =>
      settingField(`${this.#id}-${index}`, setting, this.#initialText(setting), (text) =>
        this.#edits.set(setting.name, text),
      ),
    );
  }

  /** @param {Setting} setting */
  #initialText({ name, type }) {
    const given = Object.hasOwn(this.#given, name) ? this.#given[name] : undefined;
    if (given === undefined || (given === null && type === "text")) return "";
    // Text of no declared type is quoted, or "1" would come back as a number.
    return type === "any" ? JSON.stringify(given) : typed(given);
  }

  /**
   * A setting that was not edited keeps its very value, and an empty one has its default.
   * @returns {Settings}
   */
  read() {
    if (this.#module.settings === null) return parseObject(this.#json, this.#module.name);
    const kept = Object.entries(this.#given).filter(([name]) => !this.#edits.has(name));
    return Object.fromEntries([...kept, ...[...this.#edits].filter(([, text]) => text.trim())]);
  }

  /** @param {Settings} other */
  isSameAs(other) {
    const defaults = Object.fromEntries(
      (this.#module.settings ?? []).map((it) => [it.name, it.default]),
    );
    const texts = (/** @type {Settings} */ settings) =>
      Object.entries({ ...defaults, ...settings })
        .map(([name, value]) => `${name}=${typed(value)}`.trim())
        .sort()
        .join("\n");
    return texts(this.read()) === texts(other);
  }
}

/**
 * @param {string} text
 * @param {string} module
 * @returns {Settings}
 */
function parseObject(text, module) {
  let parsed;
  try {
    parsed = JSON.parse(text.trim() || "{}");
  } catch {
    // Each browser has its own words for this, and none says what is wanted.
  }
  if (parsed && typeof parsed === "object" && !Array.isArray(parsed)) return parsed;
  throw new Error(
    `The settings of ${module} must be a JSON object, such as {"limit": 3, "zone": "a"}`,
  );
}

/**
 * @param {string} id
 * @param {Setting} setting
 * @param {string} value
 * @param {(text: string) => void} edit
 */
function settingField(id, { name, type, description, default: usual }, value, edit) {
  const placeholder = usual === undefined ? "default" : `default: ${typed(usual)}`;
  const oninput = (/** @type {Entered} */ { target }) => edit(target.value);
  const choices = ["", "true", "false"].map((it) =>
    h("option", { value: it, selected: it === value }, it || placeholder),
  );
  const control = (/** @type {Attributes} */ attributes) => [
    type === "boolean"
      ? h("select", { ...attributes, oninput }, choices)
      : h("input", { ...attributes, value, placeholder, spellcheck: "false", oninput }),
    h("span.type", {}, HINTS[type] ?? type),
  ];
  return field(id, h("code", {}, name), control, description);
}
