// What happens around an open page: hostile names, another operator, and the loss of the master.

import assert from "node:assert/strict";
import { asBen, confirm, given, press, visit, withDashboard } from "./browser.js";

const [hostile] = given;

await withDashboard("ana", async (page) => {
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

  await visit(page, "Agents");
  await press(page, "Next page");
  await page.getByText("51–61 of 61").waitFor();
  await page.getByRole("searchbox").pressSequentially("node5");
  await page.getByText("1–11 of 11").waitFor();
  await page.keyboard.press("ArrowLeft");
  await asBen("shadow/start", { policy: "drf" });
  await page.getByRole("link", { name: "Shadow on" }).waitFor();
  await page.keyboard.type("4");
  await page.getByRole("cell", { name: "node45" }).waitFor();
  console.log("searched");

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

  console.log("waiting for the master to stop");
  await page.getByText("Lost the master").waitFor();
  await page.getByRole("table", { name: "Modules" }).waitFor();
  console.log("waiting for the master to return");
  await page.getByText("Lost the master").waitFor({ state: "hidden" });
});
