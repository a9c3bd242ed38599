// What happens around an open page: hostile names, another operator, and the loss of the master.

import assert from "node:assert/strict";
import { readFile, readdir } from "node:fs/promises";
import {
  asBen,
  confirm,
  follow,
  given,
  master,
  notice,
  press,
  row,
  visit,
  withDashboard,
} from "./browser.js";

const [hostile, masterPid] = given;

await withDashboard("ana", async (page) => {
  await showHostileNames(page);
  await moveAbout(page);
  await meetAnotherOperator(page);
  await waitForAHungMaster(page);
  await loseTheMaster(page);
});

async function showHostileNames(page) {
  await page.getByRole("group", { name: "cpus" }).getByText("no report").waitFor();
  const why = await page.getByRole("link", { name: "Why no offers" }).evaluate((link) => ({
    end: link.getBoundingClientRect().right,
    edge: link.closest(".card").getBoundingClientRect().right,
  }));
  assert.ok(why.end <= why.edge, "a long name leaves room for the link");

  for (const title of ["Agents", "Tasks", "Offers", "Frameworks"]) {
    await visit(page, title);
    await page.getByRole("table").getByText(hostile, { exact: true }).first().waitFor();
    assert.equal(await page.locator("main img, main script").count(), 0);
  }
  await page.getByRole("link", { name: hostile, exact: true }).click();
  await page.getByRole("heading", { name: hostile }).waitFor();
  await page.getByText(`note=${hostile}`, { exact: true }).waitFor();
  await page.locator("summary", { hasText: "on offer to" }).waitFor();
  assert.equal(await page.locator("main img, main script").count(), 0);
  // On a page of its own, since the browser reports the attempt as a problem.
  const probe = await page.context().newPage();
  await probe.goto(page.url());
  await assert.rejects(
    probe.evaluate(() => (document.body.innerHTML = "<b>")),
    /TrustedHTML/,
  );
  await probe.close();

  await visit(page, "Tasks");
  await follow(page.getByRole("cell").first(), hostile);
  assert.equal(await page.locator("main img, main script").count(), 0);
}

async function moveAbout(page) {
  const scroll = () => page.evaluate(() => scrollY);
  await page.goto(`${master}/#/agents?sort=bogus&descending=maybe&offset=-1`);
  await page.locator('th[aria-sort="ascending"]', { hasText: "Agent" }).waitFor();
  await page.getByRole("button", { name: "Next page" }).focus();
  const bottom = await scroll();
  assert.ok(bottom > 0);
  // A short window, so that the next page could be left scrolled too.
  await page.setViewportSize({ width: 1280, height: 300 });
  await page.keyboard.press("Enter");
  await page.getByText("51–61 of 61").waitFor();
  assert.equal(await scroll(), 0);
  await page.goBack();
  await page.getByText("1–50 of 61").waitFor();
  assert.equal(await scroll(), bottom);
  await page.setViewportSize({ width: 1280, height: 720 });

  await visit(page, "Roles");
  const dialog = await press(page, "Set a weight");
  await dialog.waitFor();
  await page.goBack();
  await dialog.waitFor({ state: "hidden" });

  await press(page, "Next page");
  await page.getByText("51–61 of 61").waitFor();
  await page.getByRole("searchbox").pressSequentially("node5");
  await page.getByText("1–11 of 11").waitFor();
  await page.keyboard.press("ArrowLeft");
  await asBen("shadow/start", { policy: "drf" });
  await page.getByRole("link", { name: "Shadow on" }).waitFor();
  await page.keyboard.type("4");
  await page.getByRole("cell", { name: "node45" }).waitFor();
  // These agents measure nothing, which is not the same as using nothing.
  await row(page, "node45").getByText("no report").waitFor();
}

async function meetAnotherOperator(page) {
  await visit(page, "Policies");
  const dialog = await press(page, "Activate backoff");
  await dialog.getByLabel("max_open_offers").fill("7");
  await asBen("policy/activate", { policy: "random" });
  await page.locator(".identity", { hasText: "random" }).waitFor();
  await page.keyboard.press("Enter");
  await dialog.getByRole("alert").getByText("Conflict").waitFor();
  await dialog.getByRole("listitem").filter({ hasText: "random by ben" }).waitFor();
  assert.equal(await dialog.locator("form").evaluate((form) => form.checkValidity()), false);
  assert.equal((await asBen("policy")).active.name, "random");
  await dialog.getByLabel("I have seen this").check();
  await confirm(dialog, "Activate", "backoff:max_open_offers=7 now decides");
}

async function pauseTheMaster() {
  process.kill(Number(masterPid), "SIGSTOP");
  // On a busy machine its threads run on for a moment.
  const threads = `/proc/${masterPid}/task`;
  const state = (id) => readFile(`${threads}/${id}/status`, "utf8").catch(() => "");
  let states;
  do states = await Promise.all((await readdir(threads)).map(state));
  while (!states.every((it) => it.includes("T (stopped)")));
}

async function waitForAHungMaster(page) {
  await page.locator(".identity", { hasText: "backoff" }).waitFor();
  const dialog = await press(page, "Roll back");
  await pauseTheMaster();
  await press(dialog, "Roll back");
  await dialog.getByRole("alert").getByText("It may still be made").waitFor();
  assert.equal(await dialog.getByRole("button", { name: "Cancel" }).count(), 0);
  await press(dialog, "Close");
  await notice(page, "the change was sent, and has no answer yet");
  process.kill(Number(masterPid), "SIGCONT");
  await notice(page, "random now decides");
  await page.locator(".identity", { hasText: "random" }).waitFor();
}

async function loseTheMaster(page) {
  console.log("waiting for the master to stop");
  await page.getByText("Lost the master").waitFor();
  await page.getByRole("table", { name: "Modules" }).waitFor();
  const dialog = await press(page, "Activate backoff");
  await dialog.getByText("The master did not answer. Trying again.").waitFor();
  console.log("waiting for the master to return");
  await dialog.getByLabel("max_open_offers").waitFor();
  await page.getByText("Lost the master").waitFor({ state: "hidden" });
  await confirm(dialog, "Activate", "backoff now decides");
}
