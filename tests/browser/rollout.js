// An operator takes a module from upload to rollback, tries one in shadow and in an experiment,
// and builds a chain that reads a table.

import assert from "node:assert/strict";
import { asBen, confirm, given, master, press, visit, withDashboard } from "./browser.js";

const [modulePath, reason] = given;

await withDashboard("ana", async (page) => {
  await visit(page, "Policies");
  let dialog = await press(page, "Upload a module");
  const file = dialog.getByLabel("Module", { exact: true });
  await file.setInputFiles({
    name: "a.wasm",
    mimeType: "application/wasm",
    buffer: Buffer.from("text"),
  });
  await press(dialog, "Upload");
  await dialog.getByRole("alert").getByText("WebAssembly").waitFor();
  await file.setInputFiles(modulePath);
  await confirm(dialog, "Upload", "Stored patient");

  dialog = await press(page, "Activate patient");
  await dialog.getByLabel("max_open_offers").fill("many");
  await press(dialog, "Activate");
  await dialog.getByRole("alert").getByText("a whole number").waitFor();
  await dialog.getByLabel("max_open_offers").fill("1");
  await dialog.getByLabel("Guard").check();
  await dialog.getByLabel("Watch for: unit").selectOption("hours");
  await dialog.getByLabel("Stall after: unit").selectOption("minutes");
  await confirm(dialog, "Activate", "patient:max_open_offers=1 now decides");
  assert.equal((await asBen("policy")).guard.stall_after_seconds, 1800);
  console.log("activated");

  await visit(page, "Frameworks");
  await page.getByRole("link", { name: "Why no offers" }).press("Enter");
  const why = page.getByRole("region", { name: "Why no offers?" });
  await why.getByText("under the framework's own decline filter").first().waitFor();
  await confirm(await press(page, "Clear filters"), "Clear filters", "Cleared 1 filter.");
  await why.locator("summary", { hasText: `says: ${reason}` }).press("Enter");
  await why.getByRole("link", { name: "declined" }).waitFor();
  assert.equal(await why.locator("img, script").count(), 0);
  const metrics = await page.request.get(`${master}/metrics`).then((it) => it.text());
  assert.match(metrics, /policy_info\{mode="active",name="patient"/);
  assert.doesNotMatch(metrics, /alert/);

  await visit(page, "Overview");
  await confirm(await press(page, "Roll back"), "Roll back", "drf now decides");
  await page.getByRole("region", { name: "Latest changes" }).getByText("rolled back").waitFor();
  await page.locator('.swap[title$="activate: patient:max_open_offers=1"]').waitFor();
  console.log("rolled back");

  await visit(page, "Shadow");
  dialog = await press(page, "Start a shadow");
  const { digest } = await asBen("modules/patient");
  await dialog.getByLabel("Policy", { exact: true }).selectOption(digest);
  await confirm(dialog, "Start shadow", "patient is in shadow");
  await page.getByRole("region", { name: "In shadow" }).waitFor();
  await visit(page, "Experiment");
  await confirm(await press(page, "Start an experiment"), "Start experiment", "has started");
  await page.getByRole("region", { name: "Results" }).getByText("too little data").waitFor();
  await confirm(await press(page, "Promote B"), "Promote", "patient now decides");

  await visit(page, "Policies");
  dialog = await press(page, "Change policy or settings");
  await press(dialog, "Add a link");
  await dialog.getByLabel("Then, link 2").selectOption((await asBen("modules/cheapest")).digest);
  await dialog.getByLabel("max_hold").fill("10s");
  await dialog.getByLabel("table", { exact: true }).fill("costs");
  await confirm(dialog, "Activate", "patient:max_hold=10+cheapest:table=costs now decides");
  const active = page.getByRole("region", { name: "Active policy" });
  await active.getByRole("row", { name: "2 cheapest table=costs" }).waitFor();
  const warning = active.getByText(/^cheapest: .*table/);
  await warning.waitFor();
  dialog = await press(page, "Publish a table");
  await dialog.getByLabel("Name").fill("costs");
  const buffer = Buffer.from("zone,price\na,1\n");
  await dialog.getByLabel("File").setInputFiles({ name: "a.csv", mimeType: "text/csv", buffer });
  await confirm(dialog, "Publish", "Published costs");
  await page.getByRole("row", { name: "costs zone, price 1" }).waitFor();
  await warning.waitFor({ state: "hidden" });
  dialog = await press(page, "Change policy or settings");
  await press(dialog, "Remove link 1");
  await confirm(dialog, "Activate", /^cheapest:table=costs now decides/);
});
