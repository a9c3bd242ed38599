// The data tables that policies read.

import { publishTable, removeTable } from "../changes/actions.js";
import { number } from "../format.js";
import { h } from "../view.js";
import { ago, card, changeButton, digest, empty, name, table } from "../widgets.js";

/** @import { Column } from "../widgets.js" */
/** @import { Context, DataTable } from "../types.js" */

/** @param {Context} context */
export function dataCard(context) {
  const { status } = context;
  const actions = (/** @type {DataTable} */ { name }) => {
    const options = { style: "small", about: `table ${name}` };
    return h(
      "div.tools",
      {},
      changeButton(context, "Remove", () => removeTable(status, name), options),
      changeButton(context, "Replace", () => publishTable(status, name), options),
    );
  };
  /** @type {Column<DataTable>[]} */
  const columns = [
    { title: "Table", cell: (it) => h("strong", {}, name(it.name)) },
    { title: "Columns", style: "prose", cell: (it) => name(it.columns.join(", ")) },
    { title: "Rows", style: "number", cell: (it) => number(it.row_count) },
    { title: "Digest", cell: digest },
    { title: "Published", cell: (it) => ago(it.published, status.now) },
    { title: "Actions", style: "unlabelled", cell: actions },
  ];
  return card(
    "Data tables",
    changeButton(context, "Publish a table", () => publishTable(status, "")),
    status.tables.length > 0
      ? table("Data tables", columns, status.tables, (it) => it.name)
      : empty("No table is published", "A policy such as cheapest reads its prices from one."),
  );
}
