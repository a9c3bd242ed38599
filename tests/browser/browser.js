// Opens the dashboard of the master that tests/e2e/dashboard.rs has started.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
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

/** Runs `scenario` as a principal whose secret is its name twice. */
export async function withDashboard(principal, scenario) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], {
    encoding: "utf8",
  }).trim();
  const browser = await chromium.launch({
    executablePath,
    args: OFFLINE,
    timeout: PATIENCE_MS,
  });
  try {
    const httpCredentials = { username: principal, password: principal.repeat(2) };
    const context = await browser.newContext({ httpCredentials });
    context.setDefaultTimeout(PATIENCE_MS);
    const page = await context.newPage();
    const problems = [];
    page.on("pageerror", (error) => problems.push(error));
    page.on("request", (it) => it.url().startsWith(master) || problems.push(it.url()));
    page.on(
      "console",
      (it) => /Security Policy|Trusted/.test(it.text()) && problems.push(it.text()),
    );
    await page.goto(master);
    await page.getByRole("heading", { name: "Overview" }).waitFor();
    await scenario(page).catch(async (error) => {
      console.error(problems, await page.locator("body").innerText());
      throw error;
    });
    assert.deepEqual(problems, []);
  } finally {
    await browser.close();
  }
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

/** Sends a dialog, and waits for the notice that it worked. */
export async function confirm(dialog, verb, notice) {
  await dialog.getByText("Reading its settings").first().waitFor({ state: "hidden" });
  await press(dialog, verb);
  await dialog.page().getByRole("status").getByText(notice).waitFor();
}

/** One of the master's own routes, as the operator ben. */
export async function asBen(path, body) {
  const response = await fetch(`${master}/proffer/v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Basic ${btoa("ben:benben")}` },
    body: body && JSON.stringify(body),
  });
  assert.equal(response.status, 200);
  return response.json();
}
