// The master speaks only TLS, and takes only signed modules.

import assert from "node:assert/strict";
import { X509Certificate, createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { confirm, given, press, refuse, row, visit, withDashboard } from "./browser.js";

const path = (name) => join(given[0], name);

// The browser accepts this one key, and checks any other certificate as usual.
const { publicKey } = new X509Certificate(await readFile(path("cert.pem")));
const pin = createHash("sha256")
  .update(publicKey.export({ type: "spki", format: "der" }))
  .digest("base64");

async function uploadSigned(page) {
  assert.equal(await page.evaluate(() => location.protocol), "https:");
  await visit(page, "Policies");
  const dialog = await press(page, "Upload a module");
  await dialog.getByLabel("Module", { exact: true }).setInputFiles(path("m.wasm"));
  await refuse(dialog, "Upload", "only signed modules");
  await dialog.getByLabel("Signature").setInputFiles(path("stranger.minisig"));
  await refuse(dialog, "Upload", "not among this master's --trusted-key");
  await dialog.getByLabel("Signature").setInputFiles(path("team.minisig"));
  await confirm(dialog, "Upload", "Stored patient");
  await confirm(
    await press(row(page, "with a signature"), "Activate"),
    "Activate",
    "patient now decides",
  );
}

await withDashboard("ana", uploadSigned, {
  flags: [`--ignore-certificate-errors-spki-list=${pin}`],
});
