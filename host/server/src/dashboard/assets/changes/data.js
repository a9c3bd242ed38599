// The dialogs that publish and remove data tables.

import { route } from "../api.js";
import { name } from "../widgets/text.js";
import { ask } from "./dialog.js";
import { note, readFile, readText, textField } from "./fields.js";

/** @import { Status } from "../types.js" */

/**
 * @param {Status} status
 * @param {string} [table] Its name, unless it is new.
 */
export function publishTable(status, table) {
  ask(status, {
    title: "Publish a table",
    verb: "Publish",
    body: () => [
      note("Policies read it from the next round on, in place of any table of that name."),
      textField("name", "Name", { value: table, required: true }),
      textField(
        "file",
        "File",
        { type: "file", required: true },
        "CSV whose first column names the rows, or JSON.",
      ),
    ],
    act: async (form, send) => {
      const name = readText(form, "name");
      const { notes } = await send.post(route`data/${name}`, readFile(form, "file"));
      return [`Published ${name}.`, ...notes].join(" ");
    },
  });
}

/**
 * @param {Status} status
 * @param {string} table
 */
export function removeTable(status, table) {
  ask(status, {
    title: "Remove a table",
    verb: "Remove",
    body: () => note("From the next round on, policies find no rows in ", name(table), "."),
    act: (_, send) => send.delete(route`data/${table}`).then(() => `Removed ${table}.`),
  });
}
