// A table, from its columns and its rows.

import { h } from "../view.js";

/** @import { Child } from "../view.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {string} [style] A class for its cells.
 * @property {string} [sort] Its name, if the master can sort by it.
 */

/**
 * @template Row
 * @param {string} label
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => string | number} key
 * @param {(column: Column<Row>) => Child} [header]
 */
export function table(label, columns, rows, key, header = plainHeader) {
  const line = (/** @type {Row} */ row) =>
    h(
      "tr",
      { key: key(row) },
      columns.map((it) => h("td", { class: it.style }, it.cell(row))),
    );
  const head = h("thead", {}, h("tr", {}, columns.map(header)));
  return h(
    "div.scroll",
    {},
    h("table", { "aria-label": label }, head, h("tbody", {}, rows.map(line))),
  );
}

/** @param {{ title: string, style?: string }} column */
export const plainHeader = ({ title, style }) => h("th", { scope: "col", class: style }, title);

/**
 * The last column, of buttons.
 * @template Row
 * @param {(row: Row) => Child} buttons
 * @returns {Column<Row>}
 */
export const actionColumn = (buttons) => ({
  title: "Actions",
  style: "unlabelled",
  cell: (row) => h("div.tools", {}, buttons(row)),
});
