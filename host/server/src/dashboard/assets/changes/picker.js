// Chooses a policy: one module or a chain of them.

import { h } from "../view.js";
import { button } from "../widgets/buttons.js";
import { redrawDialog } from "./dialog.js";
import { LinkPicker } from "./link.js";

/** @import { Settings } from "../types.js" */
/** @typedef {{ digest: string, settings?: Settings, links?: Candidate[] }} Candidate */

const MAX_LINKS = 8;

export class PolicyPicker {
  /** @type {LinkPicker[]} */
  #links = [];
  #added = 0;
  #id;
  #label;

  /**
   * @param {string} id
   * @param {string} label
   * @param {Candidate} [initial] Without one, the operator must choose.
   */
  constructor(id, label, initial) {
    this.#id = id;
    this.#label = label;
    (initial?.links ?? [initial]).forEach((link) => this.#add(link));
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

  /** What is chosen. It throws if that is not yet a policy. */
  #chosen() {
    return this.#links.map((link) => link.read());
  }

  /** @returns {{ policy: string, settings: Settings }} */
  read() {
    const links = this.#chosen();
    return { policy: links.map((link) => link.digest).join("+"), settings: flatten(links) };
  }

  /**
   * What turns `base` into the choice, unless their modules differ.
   * @param {Candidate} base
   */
  changesFrom(base) {
    const [before, links] = [base.links ?? [base], this.#chosen()];
    if (String(before.map((it) => it.digest)) !== String(links.map((it) => it.digest))) return null;
    const [old, chosen] = [flatten(before), flatten(links)];
    const changed = Object.entries(chosen).filter(
      ([key, value]) => JSON.stringify(value) !== JSON.stringify(old[key]),
    );
    const unset = Object.keys(old).filter((key) => !Object.hasOwn(chosen, key));
    return { settings: Object.fromEntries(changed), unset };
  }

  /**
   * Whether the same modules are chosen with the same settings, counting defaults.
   * @param {Candidate | PolicyPicker} other
   */
  isSameAs(other) {
    try {
      const links = other instanceof PolicyPicker ? other.#chosen() : (other.links ?? [other]);
      return (
        links.length === this.#links.length &&
        links.every((it, index) => this.#links[index]?.isSameAs(it))
      );
    } catch {
      // An unfinished choice is like no other.
      return false;
    }
  }
}

/**
 * In a chain, each key starts with the position of its link.
 * @param {Candidate[]} links
 * @returns {Settings}
 */
function flatten(links) {
  const pairs = links.flatMap(({ settings = {} }, index) =>
    Object.entries(settings).map(([key, value]) => [
      links.length > 1 ? `${index + 1}.${key}` : key,
      value,
    ]),
  );
  return Object.fromEntries(pairs);
}
