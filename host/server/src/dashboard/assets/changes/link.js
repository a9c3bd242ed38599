// Chooses one module of a policy, and fetches the settings that it declares.

import { Refused, reason, request } from "../api.js";
import { sentence, shortDigest } from "../format.js";
import { h } from "../view.js";
import { banner } from "../widgets/layout.js";
import { redrawDialog } from "./dialog.js";
import { field } from "./fields.js";
import { SettingsForm } from "./settings.js";

/** @import { Attributes, Child } from "../view.js" */
/** @import { Module, ModuleDetails } from "../types.js" */
/** @import { Entered } from "./fields.js" */
/** @import { Candidate } from "./picker.js" */

const RETRY_MS = 1000;
/** The master may have to compile the module first. */
const PATIENCE_MS = 60_000;

/** @param {string} path */
const get = (path) => request("GET", path, { signal: AbortSignal.timeout(PATIENCE_MS) });

export class LinkPicker {
  /** @type {Module[] | undefined} */
  #modules;
  /** @type {SettingsForm | undefined} */
  #settings;
  /** @type {string | undefined} */
  #error;
  #needsFetch = true;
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
  }

  /** Only drawing starts this, so the retries end when the dialog closes. */
  async #fetch() {
    this.#needsFetch = false;
    const digest = this.#digest;
    try {
      this.#modules ??= await get("modules");
      if (digest) redrawDialog();
      /** @type {ModuleDetails | undefined} */
      const details = digest ? await get(`modules/${digest}`) : undefined;
      if (digest !== this.#digest) return;
      const given = digest === this.#initial.digest ? this.#initial.settings : undefined;
      this.#settings ??= details && new SettingsForm(this.#id, details, given ?? {});
      this.#error = undefined;
    } catch (error) {
      if (digest !== this.#digest) return;
      const isFinal = error instanceof Refused && error.status < 500;
      this.#error = sentence(reason(error)) + (isFinal ? "" : " Trying again.");
      if (!isFinal) setTimeout(() => this.#fetchAgain(), RETRY_MS);
    }
    redrawDialog();
  }

  #fetchAgain() {
    this.#needsFetch = true;
    redrawDialog();
  }

  /**
   * @param {string} label
   * @param {Child} tools
   */
  describe(label, tools) {
    if (this.#needsFetch) queueMicrotask(() => this.#needsFetch && this.#fetch());
    const options = this.#modules?.map(({ name, version, digest }) =>
      h(
        "option",
        { key: digest, value: digest, selected: digest === this.#initial.digest },
        `${name} ${version} · ${shortDigest(digest)}`,
      ),
    );
    const onchange = (/** @type {Entered} */ { target }) => {
      [this.#digest, this.#settings, this.#error] = [target.value, undefined, undefined];
      this.#fetchAgain();
    };
    const chosen = this.#modules?.find((module) => module.digest === this.#digest);
    const isOffered = this.#modules?.some((module) => module.digest === this.#initial.digest);
    const prompt = !isOffered && h("option", { value: "" }, options ? "Choose a module" : "…");
    const control = (/** @type {Attributes} */ it) => [
      h("select", { ...it, required: true, onchange }, prompt, options),
      tools,
    ];
    return h(
      "div.link",
      { key: this.#id },
      field(this.#id, label, control, chosen?.description),
      this.#error
        ? banner("bad", null, this.#error)
        : this.#digest &&
            h(
              "div.settings",
              { key: this.#digest },
              this.#settings?.describe() ?? h("p.help", {}, "Reading its settings…"),
            ),
    );
  }

  read() {
    if (!this.#settings)
      throw new Error(this.#error ?? "The module's settings are still being read");
    return { digest: this.#digest, settings: this.#settings.read() };
  }

  /** @param {Candidate} other */
  isSameAs({ digest, settings = {} }) {
    return digest === this.#digest && Boolean(this.#settings?.isSameAs(settings));
  }
}
