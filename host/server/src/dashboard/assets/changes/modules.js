// The dialogs that store and remove modules.

import { shortDigest } from "../format.js";
import { h } from "../view.js";
import { digest, name } from "../widgets/text.js";
import { ask } from "./dialog.js";
import { note, readFile, readText, textField } from "./fields.js";

/** @import { Module, Status } from "../types.js" */

/** @param {Module} module */
const label = (module) => `${module.name} (${shortDigest(module.digest)})`;

/** @param {Module} module */
const stored = (module) =>
  module.stock
    ? `That is the stock module ${label(module)}, which is built into the master.`
    : `Stored ${label(module)}.`;

/** @param {Status} status */
export function upload(status) {
  ask(status, {
    title: "Upload a module",
    verb: "Upload",
    body: () => [
      note("The master checks and stores it. It decides nothing until you activate it."),
      textField("module", "Module", { type: "file", accept: ".wasm", required: true }, [
        "The .wasm file that ",
        h("code", {}, "proffer policy build"),
        " makes.",
      ]),
      textField(
        "signature",
        "Signature",
        { type: "file", accept: ".minisig" },
        "Its .minisig file. Needed only if the master has trusted keys.",
      ),
    ],
    act: async (form, send) => {
      const signature = await readFile(form, "signature").text();
      return stored(await send.post("modules", readFile(form, "module"), { signature }));
    },
  });
}

/** @param {Status} status */
export function pull(status) {
  ask(status, {
    title: "Pull a module from a registry",
    verb: "Pull",
    body: () => [
      note("The master fetches, checks and stores it. It decides nothing until you activate it."),
      textField("reference", "Reference", {
        required: true,
        placeholder: "oci://HOST/REPOSITORY:TAG",
      }),
    ],
    act: async (form, send) =>
      stored(await send.post("registry/pull", { reference: readText(form, "reference") })),
  });
}

/**
 * @param {Status} status
 * @param {Module} module
 */
export function removeModule(status, module) {
  ask(status, {
    title: "Remove a module",
    verb: "Remove",
    body: () => note(name(module.name), " ", digest(module), " is deleted from the store."),
    act: async (_, send) => {
      await send.delete(`modules/${module.digest}`);
      return `Removed ${label(module)}.`;
    },
  });
}
