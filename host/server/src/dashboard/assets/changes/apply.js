// The dialog that applies a cluster file, once it has shown what would change.

import { counted } from "../format.js";
import { h } from "../view.js";
import { banner } from "../widgets/layout.js";
import { table } from "../widgets/table.js";
import { NOTHING } from "../widgets/text.js";
import { ask } from "./dialog.js";
import { checkbox, note, readFile, textField } from "./fields.js";

/** @import { Column } from "../widgets/table.js" */
/** @import { Planned, Status } from "../types.js" */

/** @param {string | null} text */
const value = (text) => (text === null ? NOTHING : h("code", {}, text));

/** @type {Column<Planned>[]} */
const COLUMNS = [
  { title: "What", style: "wraps", cell: (it) => it.subject },
  { title: "Now", style: "wraps", cell: (it) => value(it.before) },
  { title: "Afterwards", style: "wraps", cell: (it) => value(it.after) },
];

/** @param {Status} status */
export function applyFile(status) {
  /** @type {{ file: Blob, changes: Planned[], hasMoved: boolean } | undefined} */
  let plan;
  const oninput = () => (plan = undefined);
  ask(status, {
    title: "Apply a cluster file",
    get isHarmless() {
      return !plan?.changes.length;
    },
    get verb() {
      return plan?.changes.length
        ? `Apply ${counted(plan.changes.length, "change")}`
        : "Show the changes";
    },
    body: () => [
      note("Nothing changes until you have seen what would."),
      textField(
        "file",
        "File",
        { type: "file", accept: ".toml", required: true, oninput },
        "A TOML file, such as Export gives.",
      ),
      checkbox(
        "force",
        "Force: set quotas even if the cluster is too small, or a role is over its limit",
        { oninput },
      ),
      h("div.preview", { role: "status" }, plan && preview(plan.changes, plan.hasMoved)),
    ],
    act: async (form, send) => {
      const [shown, force] = [plan?.changes.length ? plan : undefined, form.has("force")];
      // A copy is applied, since the file on disk may be edited after its changes were shown.
      const file = shown?.file ?? (await copyOf(readFile(form, "file")));
      const { changes, revision } = await send.post("cluster/apply", file, {
        dry_run: true,
        force,
      });
      if (JSON.stringify(changes) !== JSON.stringify(shown?.changes)) {
        plan = { file, changes, hasMoved: Boolean(shown) };
        return undefined;
      }
      const applied = await send.post("cluster/apply", file, { force, if_revision: revision });
      return `Applied ${counted(applied.changes.length, "change")}.`;
    },
  });
}

/** @param {File} file */
async function copyOf(file) {
  const unreadable = () =>
    Promise.reject(new Error(`${file.name} has changed or cannot be read. Choose it again`));
  return new Blob([await file.arrayBuffer().catch(unreadable)]);
}

/**
 * @param {Planned[]} changes
 * @param {boolean} hasMoved
 */
function preview(changes, hasMoved) {
  if (changes.length === 0)
    return banner("info", "Nothing to change.", "The cluster is as the file says.");
  return [
    hasMoved &&
      banner(
        "warn",
        "The cluster changed meanwhile.",
        "Nothing was applied. These are the changes now.",
      ),
    table("Changes", COLUMNS, changes, (it) => changes.indexOf(it)),
    // The same button shows and applies, so a double press must not do both.
    h(
      "div",
      { key: JSON.stringify(changes) },
      checkbox("read", "I have read these changes", { required: true }),
    ),
  ];
}
