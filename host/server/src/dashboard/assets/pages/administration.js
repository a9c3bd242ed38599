// What goes into and comes out of the master as a file.

import { applyFile } from "../changes/apply.js";
import { download } from "../download.js";
import { h } from "../view.js";
import { button, changeButton } from "../widgets/buttons.js";
import { card, heading } from "../widgets/layout.js";

/** @import { Page } from "../types.js" */
/** @import { Child } from "../view.js" */

/** @param {boolean} fault Whether it is of the latest round that faulted, or else of the next. */
export const downloadCapture = (fault) =>
  download(`${fault ? "fault" : "round"}.capture`, "policy/capture", { fault });

/** @type {Page} */
export async function administration(context) {
  const text = (/** @type {Child[]} */ ...content) =>
    h("p.padded.quiet", {}, h("span", {}, content));
  const backUp = () => download("proffer.backup", "backup");
  return () => [
    heading("Administration"),
    card(
      "Cluster file",
      [
        button("Export", () => download("cluster.toml", "cluster/export")),
        changeButton(context, "Export with modules", () =>
          download("cluster.toml", "cluster/export", { with_modules: true }),
        ),
        changeButton(context, "Apply a file", () => applyFile(context.status)),
      ],
      text(
        "How the cluster is set up, as one TOML file to keep under version control. With its modules, it can set up another master. Applying a file first shows what would change.",
      ),
    ),
    card(
      "Backup",
      changeButton(context, "Download a backup", backUp),
      text("A copy of all that the master has stored. Keep it private."),
    ),
    card(
      "Captures",
      [
        changeButton(context, "Capture the next round", () => downloadCapture(false)),
        changeButton(context, "Capture the latest fault", () => downloadCapture(true)),
      ],
      text(
        "One round with its modules and every framework's labels, for ",
        h("code", {}, "proffer policy replay"),
        ".",
      ),
    ),
  ];
}
