// An operator finds out why a task failed, watches another, and ends it and its framework.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import {
  asBen,
  confirm,
  fill,
  follow,
  given,
  master,
  press,
  region,
  row,
  save,
  signIn,
  visit,
  withDashboard,
} from "./browser.js";

const [binary, directory] = given;
const gate = join(directory, "gate");

function run(flags, script, principal = "ben") {
  const env = { PROFFER_PRINCIPAL: principal, PROFFER_SECRET: principal.repeat(2) };
  return spawnSync(binary, ["run", "--master", master, ...flags, "--", "sh", "-c", script], {
    env,
    encoding: "utf8",
  });
}

await withDashboard("ana", async (page) => {
  await findAFailure(page);
  await watchAndKill(page);
  await beATenant(page);
});

async function findAFailure(page) {
  const ended = run(
    ["--name", "broken"],
    "mkdir 'a b'; echo kept > 'a b/c#d'; echo '<i>oops</i>' >&2; exit 3",
  );
  assert.equal(ended.status, 3, ended.stderr);
  await visit(page, "Tasks");
  await page.getByText("1 that has ended is left out").waitFor();
  await page.getByRole("searchbox").fill("failed");
  await row(page, "broken").waitFor();
  await page.getByRole("searchbox").fill("nonsense");
  await page.getByText("No tasks match").waitFor();
  await page.getByRole("searchbox").fill("exited status");
  await follow(row(page, "broken").getByRole("cell").first(), "broken");

  await page.getByRole("group", { name: "Command" }).getByText("exit 3").waitFor();
  await row(region(page, "Statuses"), /failed .*status 3/).waitFor();
  await region(page, "stderr").getByText("<i>oops</i>").waitFor();
  assert.equal(await page.getByRole("button", { name: "Kill" }).count(), 0);
  const files = region(page, "Files");
  await press(files, "a b/");
  const { name, content } = await save(files.getByRole("link", { name: "Download a b/c#d" }));
  assert.deepEqual([name, String(content)], ["c#d", "kept\n"]);
  await press(files, "sandbox");
  await row(files, "stdout").waitFor();
}

async function watchAndKill(page) {
  const wait = (step) => `until [ -e '${gate}${step}' ]; do sleep 0.05; done`;
  const script = `echo first; ${wait(1)}; echo second; ${wait(2)}; seq 30000; exec sleep 600`;
  const started = run(["--name", "talker", "--detach"], script);
  assert.equal(started.status, 0, started.stderr);
  await visit(page, "Tasks");
  await follow(row(page, "talker").getByRole("cell").first(), "talker");
  const output = page.getByRole("group", { name: "Text of stdout" });
  await output.getByText("first").waitFor();
  await writeFile(`${gate}1`, "");
  await output.getByText("second").waitFor();
  assert.match(await output.textContent(), /(^|\n)first\nsecond\n$/);
  await writeFile(`${gate}2`, "");
  await output.getByText(/29999\s30000/).waitFor();
  await page.getByText("the last 64 KB of 165 KB").waitFor();
  assert.ok(
    await output.evaluate((it) => it.scrollTop + it.clientHeight > it.scrollHeight - 2),
    "it shows the end",
  );
  const { content } = await save(region(page, "stdout").getByRole("link", { name: "Download" }));
  assert.match(String(content), /first\nsecond\n1\n.*\n30000\n$/s);

  await confirm(
    await fill(await press(page, "Kill"), { Grace: "0", Message: "too loud" }),
    "Kill",
    "Task killed",
  );
  await page.locator(".facts").getByText("killed").waitFor();
  const [{ action, by, message }] = await asBen("policy/history?limit=1");
  assert.deepEqual([action, by, message], ["task_killed", "ana", "too loud"]);

  await follow(page.locator(".facts"), "talker");
  const dialog = await press(page, "Tear down");
  assert.equal(await dialog.locator("form").evaluate((form) => form.checkValidity()), false);
  await dialog.getByLabel("I understand").check();
  await confirm(dialog, "Tear down", "Framework removed");
  await page.locator(".facts").getByText("ended").waitFor();
}

async function beATenant(operatorsPage) {
  const page = await signIn(operatorsPage, "tia");
  const open = async (name, principal) => {
    const started = run(["--name", name, "--detach"], "echo hello; exec sleep 600", principal);
    assert.equal(started.status, 0, started.stderr);
    const [{ id, framework_id: framework }] = (await asBen(`cluster/tasks?search=${name}`)).rows;
    await page.goto(`${master}/#/task?${new URLSearchParams({ framework, id })}`);
  };
  await open("foreign", "ben");
  await page.getByText("You may not read this task's output").waitFor();
  await page.getByRole("button", { name: "Kill", disabled: true }).waitFor();

  await open("tenants", "tia");
  await region(page, "stdout").getByText("hello").waitFor();
  await confirm(await press(page, "Kill"), "Kill", "Task killed");
  await follow(page.locator(".facts"), "tenants");
  const dialog = await press(page, "Tear down");
  await dialog.getByLabel("I understand").check();
  await confirm(dialog, "Tear down", "Framework removed");
}
