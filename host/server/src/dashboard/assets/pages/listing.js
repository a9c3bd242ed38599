// A page that shows one of the cluster's tables. The master searches, sorts and pages it.

import { choose } from "../address.js";
import { number } from "../format.js";
import { h } from "../view.js";
import { button, empty, heading, name, plainHeader, quiet, table } from "../widgets.js";

/** @import { Child } from "../view.js" */
/** @import { Column } from "../widgets.js" */
/** @import { Cluster, Context, Listing, Page } from "../types.js" */

const ROWS = 50;
const TYPING_PAUSE_MS = 150;
/** These read best from A to Z, or from the oldest. Other columns start with the greatest. */
const ASCENDING = ["name", "state", "framework", "last_offer"];

/** @type {ReturnType<typeof setTimeout> | undefined} */
let typing;

/**
 * @template Row
 * @typedef {object} Layout
 * @property {string} title
 * @property {string} noun Its route, too.
 * @property {string} [sort] The column that it is sorted by at first.
 * @property {boolean} [hasEnded] Whether rows that have ended can be asked for.
 * @property {(row: Row) => string} key
 * @property {(cluster: Cluster, now: number) => Column<Row>[]} columns
 * @property {(cluster: Cluster) => Child} whenEmpty
 */

/**
 * @template Row
 * @param {Layout<Row>} layout
 * @returns {Page}
 */
export function listing(layout) {
  return async ({ cluster, query, get }) => {
    const sort = query.sort ?? layout.sort ?? "name";
    const descending = query.descending ? query.descending === "true" : !ASCENDING.includes(sort);
    const pageAt = (/** @type {number} */ offset) =>
      get(`cluster/${layout.noun}`, { ...query, sort, descending, offset, limit: ROWS });
    let offset = Number(query.offset ?? 0);
    /** @type {Listing<Row>} */
    let page = await pageAt(offset);
    if (page.rows.length === 0 && page.count > 0) {
      // The table has shrunk under the reader.
      offset = lastOffset(page.count);
      page = await pageAt(offset);
    }
    const isNarrowed = query.search || query.framework || query.agent;
    const nothing = isNarrowed ? empty(`No ${layout.noun} match`) : layout.whenEmpty(cluster);
    const header = (/** @type {Column<Row>} */ column) => sortHeader(column, sort, descending);
    return () => [
      heading(layout.title, controls(layout, query)),
      h(
        "div.card",
        {},
        page.count === 0
          ? nothing
          : [
              table(layout.title, layout.columns(cluster, page.now), page.rows, layout.key, header),
              pager(offset, page),
            ],
      ),
    ];
  };
}

/** @param {number} count */
const lastOffset = (count) => Math.floor((count - 1) / ROWS) * ROWS;

/**
 * @param {{ noun: string, hasEnded?: boolean }} layout
 * @param {Context["query"]} query
 */
function controls({ noun, hasEnded }, query) {
  /** @typedef {{ target: HTMLInputElement }} Entered */
  const oninput = (/** @type {Entered} */ { target }) => {
    clearTimeout(typing);
    typing = setTimeout(
      () => target.isConnected && choose({ search: target.value, offset: null }),
      TYPING_PAUSE_MS,
    );
  };
  const onchange = (/** @type {Entered} */ { target }) =>
    choose({ ended: target.checked || null, offset: null });
  const narrowings = ["framework", "agent"].map((kind) => {
    const id = query[kind];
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
        h("input", { type: "checkbox", checked: query.ended === "true", onchange }),
        "Include ended",
      ),
    h("input", {
      type: "search",
      value: query.search,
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
function sortHeader(column, sorted, descending) {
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
function pager(offset, { rows, count }) {
  const end = offset + rows.length;
  /** @type {(label: string, to: number, hindrance: string | false) => Child} */
  const step = (label, to, hindrance) =>
    button(label, () => choose({ offset: to || null }), {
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
