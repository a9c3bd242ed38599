// Opens the dashboard of the master that tests/e2e/dashboard.rs has started.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFile } from "node:fs/promises";
import { chromium } from "playwright-core";

export const [master, ...given] = process.argv.slice(2);

const PATIENCE_MS = 60_000;

/** Keeps Chromium from reaching anything but this machine. */
const OFFLINE = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-gpu",
  "--disable-quic",
  "--disable-sync",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  "--no-first-run",
  "--no-proxy-server",
];

/** Each principal's secret is its name twice. */
async function newPage(browser, principal) {
  const httpCredentials = { username: principal, password: principal.repeat(2) };
  const context = await browser.newContext({ httpCredentials });
  context.setDefaultTimeout(PATIENCE_MS);
  return context.newPage();
}

/** Gives an empty page for another principal, in the browser of `page`. */
export const signIn = (page, principal) => newPage(page.context().browser(), principal);

/** Runs `scenario` as a principal, and fails if the page reports a problem. */
export async function withDashboard(principal, scenario, { flags = [], otherMasters = [] } = {}) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], {
    encoding: "utf8",
  }).trim();
  const browser = await chromium.launch({
    executablePath,
    args: [...OFFLINE, ...flags],
    timeout: PATIENCE_MS,
  });
  try {
    const page = await newPage(browser, principal);
    const problems = [];
    page.on("pageerror", (error) => problems.push(error));
    const origins = [master, ...otherMasters];
    page.on(
      "request",
      (it) => origins.includes(new URL(it.url()).origin) || problems.push(it.url()),
    );
    page.on(
      "console",
      (it) => /Security Policy|Trusted/.test(it.text()) && problems.push(it.text()),
    );
    await page.goto(master);
    await region(page, "Active policy").waitFor();
    await scenario(page).catch(async (error) => {
      console.error(problems, await page.locator("body").innerText());
      throw error;
    });
    assert.deepEqual(problems, []);
  } finally {
    await browser.close();
  }
}

export const region = (page, name) => page.getByRole("region", { name, exact: true });

/** Finds the rows whose cells, read in order, hold `name`. */
export const row = (scope, name) => scope.getByRole("row", { name });

/** Follows a link by keyboard, and waits until the page has taken the focus. */
export async function follow(scope, name, title = name) {
  await scope.getByRole("link", { name, exact: true }).press("Enter");
  await (scope.page?.() ?? scope).locator("h1:focus", { hasText: title }).waitFor();
}

/** Follows the menu, and waits until the page has taken the focus. */
export async function visit(page, title) {
  await page.getByRole("navigation").getByRole("link", { name: title }).press("Enter");
  await page.locator("h1:focus", { hasText: title }).waitFor();
}

/** Presses a button by keyboard, and gives the dialog. */
export async function press(scope, name) {
  await scope.getByRole("button", { name, disabled: false }).press("Enter");
  return (scope.page?.() ?? scope).getByRole("dialog");
}

/** Types into each field, given by its label. */
export async function fill(dialog, fields) {
  for (const [label, text] of Object.entries(fields)) {
    await dialog.getByLabel(label, { exact: true }).fill(text);
  }
  return dialog;
}

/** Chooses a module in the field with this label. */
export async function pick(dialog, label, module) {
  const { digest } = await asBen(`modules/${module}`);
  await dialog.getByLabel(label, { exact: true }).selectOption(digest);
}

/** A file for a field, made of `content`. */
export const file = (name, content) => ({
  name,
  mimeType: "application/octet-stream",
  buffer: Buffer.from(content),
});

export const notice = (page, text) => page.locator("#notice").getByText(text).waitFor();

async function submit(dialog, verb) {
  await dialog.getByText("Reading its settings").first().waitFor({ state: "hidden" });
  await press(dialog, verb);
}

/** Sends a dialog, and waits for it to close with this notice. */
export async function confirm(dialog, verb, text) {
  await submit(dialog, verb);
  await dialog.waitFor({ state: "hidden" });
  await notice(dialog.page(), text);
}

/** Sends a dialog, and waits for it to say why nothing changed. */
export async function refuse(dialog, verb, text) {
  await submit(dialog, verb);
  await dialog.getByRole("alert").getByText(text).waitFor();
}

/** Presses a button or a link, and gives the file that the browser saves. */
export async function save(control) {
  const [download] = await Promise.all([
    control.page().waitForEvent("download"),
    control.press("Enter"),
  ]);
  return { name: download.suggestedFilename(), content: await readFile(await download.path()) };
}

/** One of the master's own routes, as the operator ben. */
export async function asBen(path, body) {
  const response = await fetch(`${master}/proffer/v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Basic ${btoa("ben:benben")}` },
    body: body instanceof Buffer ? body : body && JSON.stringify(body),
  });
  assert.equal(response.status, 200, await response.clone().text());
  return response.json();
}
