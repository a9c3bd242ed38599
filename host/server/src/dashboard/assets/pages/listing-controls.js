// What searches, sorts and pages one of the cluster's tables.

import { choose, turnTo } from "../address.js";
import { number } from "../format.js";
import { h } from "../view.js";
import { button } from "../widgets/buttons.js";
import { plainHeader } from "../widgets/table.js";
import { name, quiet } from "../widgets/text.js";

/** @import { Entered } from "../changes/fields.js" */
/** @import { Listing } from "../types.js" */
/** @import { Child } from "../view.js" */

export const ROWS = 50;
const TYPING_PAUSE_MS = 150;

/** @type {ReturnType<typeof setTimeout> | undefined} */
let typing;

/** @param {number} count */
export const lastOffset = (count) => Math.floor((count - 1) / ROWS) * ROWS;

/**
 * @param {{ noun: string, hasEnded?: boolean }} layout
 * @param {import("./listing.js").Selection} selection
 */
export function controls({ noun, hasEnded }, selection) {
  const oninput = (/** @type {Entered} */ { target }) => {
    clearTimeout(typing);
    typing = setTimeout(
      () => target.isConnected && choose({ search: target.value, offset: null }),
      TYPING_PAUSE_MS,
    );
  };
  const onchange = (/** @type {Entered} */ { target }) =>
    choose({ ended: target.checked, offset: null });
  const narrowings = /** @type {const} */ (["framework", "agent"]).map((kind) => {
    const id = selection[kind];
    const lift = {
      "aria-label": `Show every ${kind}`,
      onclick: () => choose({ [kind]: null, offset: null }),
    };
    return id && h("button.narrowing", lift, quiet(kind), name(id), "×");
  });
  const label = `Search ${noun}`;
  return [
    narrowings,
    hasEnded &&
      h(
        "label.check",
        {},
        h("input", { type: "checkbox", checked: selection.ended, onchange }),
        "Include ended",
      ),
    h("input", {
      type: "search",
      value: selection.search,
      placeholder: label,
      "aria-label": label,
      spellcheck: "false",
      oninput,
    }),
  ];
}

/**
 * @param {{ title: string, style?: string, sort?: string }} column
 * @param {string} sorted
 * @param {boolean} descending
 */
export function sortHeader(column, sorted, descending) {
  const { title, style, sort } = column;
  if (!sort) return plainHeader(column);
  const onclick = () =>
    choose({ sort, descending: sort === sorted ? !descending : null, offset: null });
  const order = sort === sorted && (descending ? "descending" : "ascending");
  return h(
    "th",
    { scope: "col", class: style, "aria-sort": order },
    h("button", { onclick }, title),
  );
}

/**
 * @param {number} offset
 * @param {Listing<unknown>} page
 */
export function pager(offset, { rows, count }) {
  const end = offset + rows.length;
  /** @type {(label: string, to: number, hindrance: string | false) => Child} */
  const step = (label, to, hindrance) =>
    button(label, () => turnTo({ offset: to || null }), {
      style: "small",
      about: "page",
      hindrance,
    });
  const [atStart, atEnd] = [
    offset === 0 && "This is the first page",
    end >= count && "This is the last page",
  ];
  const steps = [
    step("First", 0, atStart),
    step("Previous", Math.max(offset - ROWS, 0), atStart),
    step("Next", end, atEnd),
    step("Last", lastOffset(count), atEnd),
  ];
  return h(
    "footer.pager",
    {},
    quiet(`${number(offset + 1)}–${number(end)} of ${number(count)}`),
    rows.length < count && h("div.tools", {}, steps),
  );
}
