// An operator looks after roles, an agent and its volumes, and the cluster file.

import assert from "node:assert/strict";
import {
  asBen,
  confirm,
  file,
  fill,
  follow,
  given,
  master,
  press,
  refuse,
  region,
  row,
  save,
  signIn,
  visit,
  withDashboard,
} from "./browser.js";

/** The agent's `HOST:PORT`. */
const [address] = given;
const [host] = address.split(":");
const ROLE = "eng/web";

await withDashboard("ana", async (page) => {
  await setWeightAndQuota(page);
  await labelAndDeactivate(page);
  await reserveAndCreate(page);
  await exportAndApply(page);
  await onlyRead(await signIn(page, "rex"));
  await loseTheAgent(page);
});

async function role() {
  return (await asBen("cluster/roles")).rows.find((it) => it.name === ROLE);
}

async function setWeightAndQuota(page) {
  await visit(page, "Roles");
  let dialog = await fill(await press(page, "Set a weight"), { Role: ROLE, Weight: "2.5" });
  await confirm(dialog, "Set weight", "Weight set");
  dialog = await fill(await press(page, `Quota of ${ROLE}`), { Limit: "lots" });
  await refuse(dialog, "Set quota", "lots");
  await confirm(await fill(dialog, { Limit: "cpus:4;mem:1G" }), "Set quota", "Quota set");
  await row(page, `${ROLE} 2.5`).getByText("1 GB mem").waitFor();
  dialog = await fill(await press(page, `Quota of ${ROLE}`), { Limit: "" });
  await confirm(dialog, "Set quota", "Quota set");
  assert.deepEqual((await role()).limits, {});
}

async function labelAndDeactivate(page) {
  await visit(page, "Agents");
  await page.getByRole("searchbox").fill(`${host}:0`);
  await page.getByText("No agents match").waitFor();
  await page.getByRole("searchbox").fill(address);
  await follow(page, host, address);
  const dialog = await fill(await press(page, "Label"), { Attributes: "rack:a\nspot" });
  await refuse(dialog, "Save labels", 'Write "spot" as KEY:VALUE');
  await confirm(await fill(dialog, { Attributes: "rack:a\ntype=spot" }), "Save labels", "Labelled");
  assert.deepEqual((await asBen("cluster/agents")).rows[0].attributes.sort(), [
    "rack:a",
    "type:spot",
  ]);
  for (const [verb, state] of [
    ["Deactivate", "deactivated"],
    ["Reactivate", "active"],
  ]) {
    await confirm(await press(page, verb), verb, `${verb}d`);
    await page.locator(".facts").getByText(state, { exact: true }).waitFor();
  }
}

async function reserveAndCreate(page) {
  let dialog = await fill(await press(page, "Reserve"), {
    Role: ROLE,
    Resources: "cpus:1;disk:64",
  });
  await confirm(dialog, "Reserve", "Reserved");
  await row(region(page, "Reservations"), ROLE).waitFor();

  await visit(page, "Volumes");
  dialog = await press(page, "Create a volume");
  await fill(dialog, { Agent: host, Id: "db", Role: ROLE, Size: "32", Path: "data" });
  await confirm(dialog, "Create", "Volume created");
  dialog = await press(row(page, `db ${host} ${ROLE} 32 MB data`), "Destroy");
  await dialog.getByLabel("I understand").check();
  await confirm(dialog, "Destroy", "Volume destroyed");
  await page.getByText("No volumes").waitFor();

  await visit(page, "Reservations");
  await confirm(await press(page, "Unreserve"), "Unreserve", "Unreserved");
  await page.getByText("No reservations").waitFor();
}

async function exportAndApply(page) {
  await visit(page, "Administration");
  const saved = (name) => save(page.getByRole("button", { name, exact: true }));
  assert.ok((await saved("Download a backup")).content.length > 0);
  assert.match((await saved("Capture the next round")).name, /\.capture$/);
  assert.equal((await saved("Export with modules")).name, "cluster.toml");
  const exported = String((await saved("Export")).content);

  const dialog = await press(page, "Apply a file");
  const choose = (text) => dialog.getByLabel("File").setInputFiles(file("cluster.toml", text));
  await choose(exported);
  await press(dialog, "Show the changes");
  await dialog.getByText("Nothing to change").waitFor();
  await choose(exported.replace("= 2.5", "= 7.5"));
  await press(dialog, "Show the changes");
  await row(dialog, "2.5 7.5").waitFor();
  assert.equal((await role()).weight, 2.5);

  await asBen(`cluster/roles/${encodeURIComponent(ROLE)}/weight`, { weight: 3.5 });
  const read = dialog.getByLabel("I have read these changes");
  await read.check();
  await press(dialog, "Apply 1 change");
  await dialog.getByText("The cluster changed meanwhile").waitFor();
  assert.equal((await role()).weight, 3.5);
  assert.equal(await dialog.locator("form").evaluate((form) => form.checkValidity()), false);
  await read.check();
  await confirm(dialog, "Apply 1 change", "Applied 1 change");
  assert.equal((await role()).weight, 7.5);
}

async function onlyRead(page) {
  await page.goto(`${master}/#/roles`);
  await page.getByRole("button", { name: "Set a weight", disabled: true }).press("Enter");
  await page.getByRole("status").getByText("rex lacks the right to operate").waitFor();
  await page.close();
}

async function loseTheAgent(page) {
  await visit(page, "Overview");
  await page.getByText("cpus: 2 in all").waitFor();
  console.log("waiting for the agent to stop");
  await page.getByText("No agent is connected").waitFor();
  await page.getByText("cpus: 0 in all").waitFor();
  await page.getByRole("main").getByRole("link", { name: "Agents 0" }).waitFor();
  await follow(page, "See which", "Agents");
  await follow(page, host, address);
  const dialog = await press(page, "Remove");
  await dialog.getByLabel("I understand").check();
  await confirm(dialog, "Remove", "Agent removed");
  await page.getByText("The master has no such agent").waitFor();
}
