// Chooses a policy: one module or a chain of them, each with the settings that it declares.

import { reason, request } from "../api.js";
import { sentence, shortDigest, typed } from "../format.js";
import { h } from "../view.js";
import { button } from "../widgets.js";
import { redrawDialog } from "./dialog.js";
import { field } from "./fields.js";

/** @import { Attributes, Child } from "../view.js" */
/** @import { Module, ModuleDetails, Setting, Settings } from "../types.js" */
/** @typedef {{ digest: string, settings?: Settings, links?: Candidate[] }} Candidate */

const MAX_LINKS = 8;

/** @type {Record<string, string>} */
const HINTS = {
  integer: "whole number",
  list: "list: a, b",
  map: "map: a:1, b:2",
  any: "JSON or text",
};

export class PolicyPicker {
  /** @type {LinkPicker[]} */
  #links = [];
  #added = 0;
  #id;
  #label;

  /**
   * @param {string} id
   * @param {string} label
   * @param {Candidate} initial
   */
  constructor(id, label, initial) {
    this.#id = id;
    this.#label = label;
    (initial.links ?? [initial]).forEach((link) => this.#add(link));
  }

  /** @param {Candidate} [initial] */
  #add(initial) {
    this.#links.push(new LinkPicker(`${this.#id}-link${this.#added++}`, initial));
  }

  describe() {
    const links = this.#links.map((link, index) => {
      const remove = () => {
        this.#links.splice(index, 1);
        redrawDialog();
      };
      const options = { style: "small", about: `link ${index + 1} of ${this.#label}` };
      return link.describe(
        index === 0 ? this.#label : `Then, link ${index + 1}`,
        this.#links.length > 1 && button("Remove", remove, options),
      );
    });
    const add = () => {
      this.#add();
      redrawDialog();
    };
    const options = {
      style: "small",
      about: `to ${this.#label}`,
      hindrance: links.length === MAX_LINKS && `A chain has at most ${MAX_LINKS} links`,
    };
    return h(
      "div.picker",
      { role: "group", "aria-label": `${this.#label} and its settings` },
      links,
      h("div", {}, button("Add a link", add, options)),
    );
  }

  /**
   * @param {FormData} form
   * @returns {{ policy: string, settings: Settings }}
   */
  read(form) {
    const links = this.#links.map((link) => link.read(form));
    const pairs = links.flatMap(({ settings }, index) =>
      Object.entries(settings).map(([key, value]) => [
        links.length > 1 ? `${index + 1}.${key}` : key,
        value,
      ]),
    );
    return {
      policy: links.map((link) => link.policy).join("+"),
      settings: Object.fromEntries(pairs),
    };
  }
}

/** The master reads each value as the setting's type. */
class LinkPicker {
  /** @type {Module[]} */
  #modules = [];
  /** @type {ModuleDetails | undefined} */
  #details;
  /** @type {string | undefined} */
  #error;
  #id;
  #initial;
  #digest;

  /**
   * @param {string} id
   * @param {Candidate} [initial]
   */
  constructor(id, initial = { digest: "" }) {
    this.#id = id;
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
      const details = digest ? await request("GET", `modules/${digest}`) : undefined;
      if (digest === this.#digest) this.#details = details;
    } catch (error) {
      if (digest === this.#digest) this.#error = reason(error);
    }
    redrawDialog();
  }

  /**
   * @param {string} label
   * @param {Child} tools
   */
  describe(label, tools) {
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
    const prompt = !this.#initial.digest && h("option", { value: "" }, "Choose a module");
    const control = (/** @type {Attributes} */ it) => [
      h("select", { ...it, required: true, onchange }, prompt, options),
      tools,
    ];
    return h(
      "div.link",
      { key: this.#id },
      field(this.#id, label, control, chosen?.description),
      this.#digest && h("div.settings", { key: this.#digest }, this.#settings()),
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
