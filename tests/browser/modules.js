// An operator manages modules and settings, and reads the history.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import {
  asBen,
  confirm,
  file,
  fill,
  given,
  notice,
  press,
  refuse,
  region,
  row,
  visit,
  withDashboard,
} from "./browser.js";
import { serveModule } from "./registry.js";

const [stockPath, rebuiltPath, newPath] = given;
const MESSAGE = "<b>Ticket 7</b> & more";

await withDashboard("ana", async (page) => {
  await visit(page, "Policies");
  await tellBuildsApart(page);
  await pullFromARegistry(page);
  await changeSettings(page);
  await readTheHistory(page);
});

async function upload(page, path, text) {
  const dialog = await press(page, "Upload a module");
  await dialog
    .getByLabel("Module", { exact: true })
    .setInputFiles(file("a.wasm", await readFile(path)));
  await confirm(dialog, "Upload", text);
}

async function tellBuildsApart(page) {
  const stock = (await asBen("policy/activate", { policy: "spread" })).active.digest.slice(0, 12);
  await upload(page, stockPath, "That is the stock module spread");
  await upload(page, rebuiltPath, "Stored spread");
  const { digest } = (await asBen("modules")).find((it) => !it.stock);
  const rebuilt = digest.slice(0, 12);
  await confirm(
    await press(page, `Activate spread ${rebuilt}`),
    "Activate",
    `spread (${rebuilt}) now decides`,
  );
  await region(page, "Active policy").locator(".identity", { hasText: rebuilt }).waitFor();
  await page.getByRole("button", { name: "Remove spread" }).press("Enter");
  await notice(page, "spread cannot be removed while it is active");

  await asBen("policy/activate", { policy: "fifo" });
  await asBen("policy/activate", { policy: "drf" });
  const dialog = await press(page, "Remove spread");
  await refuse(dialog, "Remove", `spread (${rebuilt})`);
  assert.ok(!(await dialog.innerText()).includes(digest));
  await press(dialog, "Cancel");

  await visit(page, "Overview");
  await row(page, `spread ${stock} → spread ${rebuilt}`).waitFor();
}

async function pullFromARegistry(page) {
  const repository = await serveModule(await readFile(newPath), "v1");
  await visit(page, "Policies");
  let dialog = await press(page, "Pull from a registry");
  await refuse(await fill(dialog, { Reference: `${repository}:v2` }), "Pull", `${repository}:v2`);
  await confirm(await fill(dialog, { Reference: `${repository}:v1` }), "Pull", "Stored patient");
  dialog = await press(row(page, repository), "Remove");
  await confirm(dialog, "Remove", "Removed patient");
  await row(page, repository).waitFor({ state: "hidden" });
}

async function changeSettings(page) {
  await asBen("shadow/start", { policy: "backoff:step=3,max_hold=9,max_open_offers=2" });
  await visit(page, "Shadow");
  await confirm(await press(page, "Promote"), "Promote", "now decides");
  assert.deepEqual((await asBen("policy")).active.settings, {
    step: 3,
    max_hold: 9,
    max_open_offers: 2,
  });

  await visit(page, "Overview");
  const dialog = await press(page, "Change policy or settings");
  await fill(dialog, { step: "4", max_hold: "", Message: MESSAGE });
  await dialog.getByLabel("Guard").check();
  await dialog.getByLabel("Faults only").check();
  // A change that is not about policies is no conflict.
  await asBen("cluster/roles/web/weight", { weight: 2 });
  await confirm(dialog, "Activate", "now decides");
  assert.deepEqual((await asBen("policy")).active.settings, { step: 4, max_open_offers: 2 });
  await page.getByText("Only a fault brings back").waitFor();
}

async function readTheHistory(page) {
  await visit(page, "History");
  await row(page, "ana activated").getByText(MESSAGE, { exact: true }).waitFor();
  await press(page, "Cluster");
  await page.getByText(MESSAGE).waitFor({ state: "hidden" });
  await row(page, "ben weight set").waitFor();
  await press(page, "Policies");
  await row(page, "ben weight set").waitFor({ state: "hidden" });
  await confirm(await press(row(page, "→ fifo"), "Roll back to"), "Roll back", "fifo now decides");
}
