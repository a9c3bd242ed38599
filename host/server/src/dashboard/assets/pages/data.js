// The data tables that policies read.

import { choose, link } from "../address.js";
import { route } from "../api.js";
import { publishTable, removeTable } from "../changes/data.js";
import { counted, number } from "../format.js";
import { h } from "../view.js";
import { button, changeButton } from "../widgets/buttons.js";
import { card, empty, emptyPage, heading } from "../widgets/layout.js";
import { actionColumn, table } from "../widgets/table.js";
import { ago, digest, name, optional, quiet } from "../widgets/text.js";

/** @import { Context, DataTable, Page } from "../types.js" */
/** @import { Column } from "../widgets/table.js" */

const FEW_ROWS = 100;
const MANY_ROWS = 1000;

/**
 * @param {Context} context
 * @param {string} table
 * @param {string} [style]
 */
function actions(context, table, style) {
  const options = { style, about: `table ${table}` };
  return [
    changeButton(context, "Remove", () => removeTable(context.status, table), options),
    changeButton(context, "Replace", () => publishTable(context.status, table), options),
  ];
}

/** @param {Context} context */
export function dataCard(context) {
  const { status } = context;
  /** @type {Column<DataTable>[]} */
  const columns = [
    {
      title: "Table",
      cell: (it) => h("a", { href: link("table", { name: it.name }) }, name(it.name)),
    },
    { title: "Columns", style: "prose", cell: (it) => name(it.columns.join(", ")) },
    { title: "Rows", style: "number", cell: (it) => number(it.row_count) },
    { title: "Digest", cell: digest },
    { title: "Published", cell: (it) => ago(it.published, status.now) },
    actionColumn((it) => actions(context, it.name, "small")),
  ];
  return card(
    "Data tables",
    changeButton(context, "Publish a table", () => publishTable(status)),
    status.tables.length > 0
      ? table("Data tables", columns, status.tables, (it) => it.name)
      : empty("No table is published", "A policy such as cheapest reads its prices from one."),
  );
}

/** Kept until the table changes. @type {{ digest: string, limit: number, rows: string[][] } | undefined} */
let fetched;

/** @type {Page} */
export async function dataTable(context) {
  const { status, query, get } = context;
  const known = status.tables.find((it) => it.name === query.name);
  if (!known)
    return () => emptyPage("Table", "There is no such table", "It may have been removed.");
  const limit = query.more ? MANY_ROWS : FEW_ROWS;
  if (fetched?.digest !== known.digest || fetched.limit !== limit) {
    fetched = { limit, ...(await get(route`data/${known.name}`, { limit })) };
  }
  const rows = fetched?.rows ?? [];
  /** @type {Column<string[]>[]} */
  const columns = known.columns.map((title, index) => ({
    title,
    cell: (row) => optional(row[index]),
  }));
  const more =
    !query.more &&
    rows.length < known.row_count &&
    button("Show more", () => choose({ more: true }), { style: "small" });
  return () => [
    heading(known.name, actions(context, known.name), [
      digest(known),
      ", published ",
      ago(known.published, status.now),
    ]),
    h(
      "div.card",
      {},
      table("Rows", columns, rows, (row) => row[0] ?? ""),
      h(
        "footer.pager",
        {},
        quiet(`${number(rows.length)} of ${counted(known.row_count, "row")}`),
        more,
      ),
    ),
  ];
}
