// The files in a task's sandbox.

import { choose } from "../address.js";
import { Refused, keepRefusal, route, url } from "../api.js";
import { bytes, capital, number, sentence } from "../format.js";
import { h } from "../view.js";
import { card, empty } from "../widgets/layout.js";
import { actionColumn, table } from "../widgets/table.js";
import { ago, name, quiet } from "../widgets/text.js";

/** @import { Context, Directory, FileEntry, Task } from "../types.js" */
/** @import { Child } from "../view.js" */
/** @import { Column } from "../widgets/table.js" */

/**
 * A plain link, so that the browser streams a file of any size.
 * @param {Task} task
 * @param {string} path
 */
export function downloadLink({ id, framework_id: framework }, path) {
  const href = url(route`cluster/tasks/${id}/file`, { framework, path });
  return h(
    "a",
    { href, download: path.split("/").at(-1), "aria-label": `Download ${path}` },
    "Download",
  );
}

/**
 * @param {Child} label
 * @param {string[]} parts
 */
const opener = (label, parts) =>
  h("button.plain", { onclick: () => choose({ path: parts.join("/") }) }, label);

/**
 * @param {Context} context
 * @param {Task} task
 */
export async function fileCard({ query, status, get }, task) {
  const parts = (query.path ?? "").split("/").filter(Boolean);
  /** @type {Directory | Refused} */
  const directory = await get(route`cluster/tasks/${task.id}/files`, {
    framework: task.framework_id,
    path: parts.join("/"),
  }).catch(keepRefusal);
  const trail = ["sandbox", ...parts].map((part, depth) => [
    depth > 0 && quiet("/"),
    depth < parts.length ? opener(name(part), parts.slice(0, depth)) : name(part),
  ]);
  if (directory instanceof Refused) {
    return card("Files", trail, empty("Not available", capital(sentence(directory.message))));
  }
  const { entries, count } = directory;
  /** @type {Column<FileEntry>[]} */
  const columns = [
    {
      title: "Name",
      style: "fills",
      cell: (it) => {
        if (it.kind === "directory") return opener(name(`${it.name}/`), [...parts, it.name]);
        // A link may lead to a directory, as a volume's does, or to a file.
        return it.kind === "link" ? opener(name(it.name), [...parts, it.name]) : name(it.name);
      },
    },
    {
      title: "Size",
      style: "number",
      cell: (it) => (it.kind === "file" ? bytes(it.size) : quiet(it.kind)),
    },
    { title: "Changed", cell: (it) => ago(it.modified, status.now) },
    actionColumn(
      (it) =>
        ["file", "link"].includes(it.kind) && downloadLink(task, [...parts, it.name].join("/")),
    ),
  ];
  return card(
    "Files",
    trail,
    count === 0
      ? empty("This directory is empty")
      : table("Files", columns, entries, (it) => it.name),
    count > entries.length && h("p.more", {}, `And ${number(count - entries.length)} more.`),
  );
}
