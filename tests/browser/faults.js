// A policy faults under guard, in shadow, in an experiment and alone. The dashboard says so.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import {
  asBen,
  confirm,
  fill,
  given,
  master,
  notice,
  press,
  refuse,
  region,
  save,
  visit,
  withDashboard,
} from "./browser.js";

/** The module faults in any round that has a framework named `victim`. */
const [modulePath, victim] = given;
const FAULT = "forged line";

/** Subscribes the victim, and gives a function that removes it. */
async function provoke() {
  const call = {
    type: "SUBSCRIBE",
    subscribe: { framework_info: { user: "nobody", name: victim } },
  };
  const response = await fetch(`${master}/api/v1/scheduler`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(call),
  });
  assert.equal(response.status, 200);
  const events = response.body.getReader();
  await events.read();
  const [{ id }] = (await asBen("cluster/frameworks")).rows;
  return async () => {
    await asBen(`cluster/frameworks/${id}/teardown`, {});
    await events.cancel();
  };
}

await withDashboard("ana", async (page) => {
  const alert = page.locator(".banners");
  await asBen("modules", await readFile(modulePath));
  await visit(page, "Administration");
  await press(page, "Capture the latest fault");
  await notice(page, "Nothing was downloaded: no policy has faulted");

  await visit(page, "Policies");
  const dialog = await press(page, "Activate failure");
  await refuse(await fill(dialog, { Settings: "{oops" }), "Activate", "must be a JSON object");
  await fill(dialog, { Settings: "" });
  await dialog.getByLabel("Guard").check();
  await confirm(dialog, "Activate", "failure now decides");
  let calm = await provoke();
  await alert.getByText("The guard over failure tripped").waitFor();
  await page.reload();
  await alert.getByText(FAULT).waitFor();
  await region(page, "Active policy").getByText("Brought back by a guard").waitFor();
  await press(alert, "Dismiss");
  await page.reload();
  await region(page, "Recent faults").waitFor();
  assert.equal(await alert.innerText(), "");
  const capture = await save(page.getByRole("button", { name: "Capture the latest" }));
  assert.match(capture.name, /\.capture$/);
  assert.ok(capture.content.length > 0);

  await confirm(await press(page, "Shadow failure"), "Start shadow", "failure is in shadow");
  await region(page, "Active policy")
    .getByText(new RegExp(`faulted in every round: .*${FAULT}`))
    .waitFor();
  await visit(page, "Shadow");
  await page.getByText("It has faulted in every round").waitFor();
  await region(page, "In shadow").getByText(FAULT).waitFor();
  await (await press(page, "Promote")).getByText("In shadow, this policy has faulted").waitFor();
  await page.keyboard.press("Escape");
  await confirm(await press(page, "Stop the shadow"), "Stop shadow", "has stopped");
  await calm();

  const arm = { policy: "failure" };
  await asBen("experiment/start", { a: arm, b: arm, period_seconds: 600 });
  await visit(page, "Experiment");
  await region(page, "Running").getByText("A/A test").waitFor();
  calm = await provoke();
  await region(page, "The last experiment")
    .getByText(new RegExp(`drf decided again.*${FAULT}`))
    .waitFor();
  await calm();

  await asBen("policy/activate", arm);
  calm = await provoke();
  await alert.getByText("failure was ejected").waitFor();
  await calm();
});
