// An operator takes a module from upload to rollback, tries one in shadow and in an experiment,
// and builds a chain that reads a table.

import assert from "node:assert/strict";
import {
  asBen,
  confirm,
  file,
  fill,
  follow,
  given,
  master,
  pick,
  press,
  refuse,
  region,
  row,
  visit,
  withDashboard,
} from "./browser.js";

const [modulePath, reason] = given;

await withDashboard("ana", async (page) => {
  await visit(page, "Policies");
  let dialog = await press(page, "Upload a module");
  const module = dialog.getByLabel("Module", { exact: true });
  await module.setInputFiles(file("a.wasm", "text"));
  await refuse(dialog, "Upload", "WebAssembly");
  await module.setInputFiles(modulePath);
  await confirm(dialog, "Upload", "Stored patient");

  dialog = await press(page, "Activate patient");
  await dialog.getByLabel("max_open_offers").fill("many");
  await refuse(dialog, "Activate", "a whole number");
  await dialog.getByLabel("max_open_offers").fill("1");
  await dialog.getByLabel("Guard").check();
  await dialog.getByLabel("Watch for: unit").selectOption("hours");
  await dialog.getByLabel("Stall after: unit").selectOption("minutes");
  await fill(dialog, { "Exempt roles": "batch, test" });
  await confirm(dialog, "Activate", "patient:max_open_offers=1 now decides");
  const { guard } = await asBen("policy");
  assert.deepEqual([guard.stall_after_seconds, guard.exempt_roles], [1800, ["batch", "test"]]);
  await page.getByText("These roles may stall: batch test").waitFor();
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
  const stretches = page.locator(".stretch");
  await stretches.first().waitFor({ state: "attached" });
  assert.deepEqual(await stretches.allTextContents(), ["drf", "patient:max_open_offers=1", "drf"]);
  const edges = await stretches.evaluateAll((all) =>
    all.map((it) => it.firstChild.getBoundingClientRect()).flatMap((box) => [box.left, box.right]),
  );
  assert.deepEqual(
    edges.slice(1, -1),
    edges.slice(1, -1).toSorted((a, b) => a - b),
    "no label lies over another's stretch",
  );
  console.log("rolled back");

  await visit(page, "Shadow");
  dialog = await press(page, "Start a shadow");
  await dialog
    .getByRole("option", { name: "Choose a module", selected: true })
    .waitFor({ state: "attached" });
  await pick(dialog, "Policy", "drf");
  await dialog.getByText("This is an A/A test").waitFor();
  await pick(dialog, "Policy", "patient");
  await dialog.getByText("This is an A/A test").waitFor({ state: "hidden" });
  await confirm(dialog, "Start shadow", "patient is in shadow");
  await page.getByRole("region", { name: "In shadow" }).waitFor();
  await visit(page, "Experiment");
  await confirm(await press(page, "Start an experiment"), "Start experiment", "has started");
  await page.getByRole("region", { name: "Results" }).getByText("too little data").waitFor();
  await confirm(await press(page, "Promote B"), "Promote", "patient now decides");
  await region(page, "The last experiment")
    .getByText(/by ana\. patient became the active policy/)
    .waitFor();

  dialog = await press(page, "Start an experiment");
  await dialog
    .getByRole("option", { name: "Choose a module", selected: true })
    .waitFor({ state: "attached" });
  await pick(dialog, "B, the candidate", "patient");
  await dialog.getByText("This is an A/A test").waitFor();
  await dialog.getByLabel("max_hold").last().fill("7");
  await dialog.getByText("This is an A/A test").waitFor({ state: "hidden" });
  await press(dialog, "Cancel");

  await visit(page, "Policies");
  dialog = await press(page, "Change policy or settings");
  await press(dialog, "Add a link");
  await pick(dialog, "Then, link 2", "cheapest");
  await dialog.getByLabel("max_hold").fill("10s");
  await dialog.getByLabel("table", { exact: true }).fill("costs");
  await confirm(dialog, "Activate", "patient:max_hold=10+cheapest:table=costs now decides");
  const active = page.getByRole("region", { name: "Active policy" });
  await active.getByRole("row", { name: "2 cheapest table=costs" }).waitFor();
  const warning = active.getByText(/^cheapest: .*table/);
  await warning.waitFor();
  dialog = await press(page, "Publish a table");
  await dialog.getByLabel("Name").fill("costs");
  await dialog.getByLabel("File").setInputFiles(file("a.csv", "zone,price\nnorth,1\n"));
  await confirm(dialog, "Publish", "Published costs");
  await page.getByRole("row", { name: "costs zone, price 1" }).waitFor();
  await warning.waitFor({ state: "hidden" });
  dialog = await press(page, "Change policy or settings");
  await press(dialog, "Remove link 1");
  await confirm(dialog, "Activate", /^cheapest:table=costs now decides/);

  await follow(page, "costs");
  await row(page, "north 1").waitFor();
  await confirm(await press(page, "Remove table costs"), "Remove", "Removed costs");
  await page.getByText("There is no such table").waitFor();
});
