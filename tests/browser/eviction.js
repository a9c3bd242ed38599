// An operator sees what tasks really use, lets a policy preempt one, and drains the other's agent.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  asBen,
  confirm,
  fill,
  follow,
  given,
  master,
  press,
  refuse,
  region,
  row,
  visit,
  withDashboard,
} from "./browser.js";

const [binary, hostile] = given;
const HOST = "127.0.0.1";
const ALLOW = "Allow preemption: it kills running tasks";

/** Runs a command as ben, and gives its exit status. */
async function proffer(...words) {
  const env = { PROFFER_MASTER: master, PROFFER_PRINCIPAL: "ben", PROFFER_SECRET: "benben" };
  const child = spawn(binary, words, { env, stdio: ["ignore", "ignore", "inherit"] });
  process.on("exit", () => child.kill());
  return (await once(child, "exit"))[0];
}

const running = async () => (await asBen("cluster/tasks?search=running")).count;

await withDashboard("ana", async (page) => {
  const batch = ["--name", hostile, "--cpus", "1", "--count", "2", "exec sleep 600"];
  assert.equal(await proffer("run", "--detach", ...batch), 0);
  await compareUse(page);
  await preempt(page);
  await showOtherProposals(page);
  await withdrawPreemption(page);
  await scheduleMaintenance(page);
  await drain(page);
});

async function compareUse(page) {
  const tile = (name) => page.getByRole("group", { name, exact: true });
  await tile("cpus")
    .getByText(/Allocated\s*100%\s*2\s*Measured use\s*\d%/)
    .waitFor();
  await tile("mem")
    .getByText(/Allocated\s*50%\s*512 MB\s*Measured use\s*\d%/)
    .waitFor();
  await visit(page, "Agents");
  await row(page, "cpus allocated mem allocated Measured use").waitFor();
  await row(page, /2 \/ 2 512 MB \/ 1 GB 0[.\d]* cpus, [.\d]+ MB mem/).waitFor();
}

async function preempt(page) {
  const proposals = region(page, "Preemption");
  const proposal = (outcome) =>
    row(proposals, `urgent ${hostile} ${outcome}`).getByText(`of ${hostile} on ${HOST}`);
  assert.equal(await proffer("quota", "set", "prod", "--guarantee", "cpus:1"), 0);
  await asBen("shadow/start", { policy: "preempt", settings: { grace: 0 } });
  const name = `urgent ${hostile}`;
  const urgent = proffer("run", "--name", name, "--role", "prod", "--cpus", "1", "true");
  await visit(page, "Shadow");
  await proposal("would take").waitFor();
  assert.equal(await page.locator("main img, main script").count(), 0);

  let dialog = await press(page, "Promote");
  assert.equal(await dialog.getByLabel(ALLOW).isChecked(), false);
  await confirm(dialog, "Promote", "now decides");
  await visit(page, "Overview");
  await proposal("would take").waitFor();
  await proposals.getByText("nothing is killed unless").waitFor();
  assert.equal(await page.getByText("may preempt").count(), 0);
  assert.equal(await running(), 2);

  await visit(page, "Policies");
  dialog = await press(page, "Change policy or settings");
  await dialog.getByLabel(ALLOW).check();
  await confirm(dialog, "Activate", "now decides");
  await page.locator(".identity").getByText("may preempt").waitFor();
  await proposal("took").waitFor();
  assert.equal(await proposals.getByText("nothing is killed unless").count(), 0);
  assert.equal(await urgent, 0);
  assert.equal(await running(), 1);
}

/** One small agent brings about neither of these, so they are put into the master's answer. */
async function showOtherProposals(page) {
  const route = `${master}/proffer/v1/policy`;
  const status = await asBen("policy");
  const [real] = status.preemption;
  status.preemption = [
    { ...real, victims: ["a", "b"], victim_count: 12 },
    { ...real, victims: [], victim_count: 0, is_granted: false, refusal: hostile },
  ];
  await page.route(route, (it) => it.fulfill({ json: status }));
  await row(page, "took a, b and 10 more").waitFor();
  await row(page, `refused Nothing is taken, since ${hostile}`).waitFor();
  assert.equal(await page.locator("main img, main script").count(), 0);
  await page.unroute(route);
}

async function withdrawPreemption(page) {
  let dialog = await press(page, "Change policy or settings");
  assert.equal(await dialog.getByLabel(ALLOW).isChecked(), false);
  await dialog.getByText("That ends unless you tick").waitFor();
  await confirm(dialog, "Activate", "now decides");
  await page.locator(".identity").getByText("may preempt").waitFor({ state: "hidden" });
  assert.ok(!(await asBen("policy")).active.allow_preemption);

  dialog = await press(page, "Roll back");
  await dialog.getByText("it may kill running tasks").waitFor();
  await press(dialog, "Cancel");
  await visit(page, "History");
  dialog = await press(row(page, "may preempt"), "Roll back to this");
  await dialog.getByText("it may kill running tasks").waitFor();
  await confirm(dialog, "Roll back", "now decides");
  assert.ok((await asBen("policy")).active.allow_preemption);
}

async function scheduleMaintenance(page) {
  const start = { nanoseconds: (Date.now() + 49.5 * 3_600_000) * 1e6 };
  const windows = [{ machine_ids: [{ hostname: HOST, ip: HOST }], unavailability: { start } }];
  const response = await fetch(`${master}/maintenance/schedule`, {
    method: "POST",
    headers: { Authorization: `Basic ${btoa("ben:benben")}`, "Content-Type": "application/json" },
    body: JSON.stringify({ windows }),
  });
  assert.equal(response.status, 200, await response.text());
  await row(page, "ben maintenance changed").waitFor();
  await visit(page, "Agents");
  await row(page, "active Maintenance in 2d 1h").waitFor();
}

async function drain(page) {
  const state = (name) => page.locator(".facts").getByText(name, { exact: true }).waitFor();
  await follow(page, HOST);
  let dialog = await fill(await press(page, "Drain"), { Deadline: "1000000" });
  await refuse(dialog, "Drain", "between zero and a year");
  await confirm(await fill(dialog, { Deadline: "90", Message: "new disk" }), "Drain", "Draining");
  await state("draining");
  await visit(page, "Agents");
  await row(page, /draining Deadline in 1h 2\dm/).waitFor();

  await follow(page, HOST);
  await confirm(await press(page, "Cancel the drain"), "Reactivate", "Reactivated");
  await state("active");
  assert.equal(await running(), 1);

  await confirm(await press(page, "Drain"), "Drain", "Draining");
  dialog = await press(page, "Change the deadline");
  await dialog.getByLabel("kill its tasks at once").check();
  await dialog.getByText("Every task on it is killed now").waitFor();
  await confirm(dialog, "Drain", "Draining");
  await page.locator(".facts").getByText("0 / 2", { exact: true }).waitFor();
  assert.equal(await running(), 0);
  await state("drained");
  await confirm(await press(page, "Reactivate"), "Reactivate", "Reactivated");
  await state("active");

  await visit(page, "History");
  await row(page, /ana agent draining .* new disk/).waitFor();
}
