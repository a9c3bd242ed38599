// A page from another origin tries to roll back, in a browser where an operator has signed in.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { asBen, master, withDashboard } from "./browser.js";

const rollback = `${master}/proffer/v1/policy/rollback`;
const html = `<!doctype html>
  <button onclick="fetch('${rollback}', { method: 'POST', mode: 'no-cors', credentials: 'include' })">script</button>
  <form method="post" action="${rollback}"><button>form</button></form>
  <iframe src="${master}"></iframe>`;

const server = createServer((_, response) =>
  response.setHeader("Content-Type", "text/html").end(html),
);
await once(server.listen(0, "127.0.0.1").unref(), "listening");

await withDashboard("ana", async (dashboard) => {
  const { revision } = await asBen("policy/activate", { policy: "random" });
  const page = await dashboard.context().newPage();
  // The browser hides the answer to the script from the page, but not from its own network log.
  const network = await page.context().newCDPSession(page);
  await network.send("Network.enable");
  await page.goto(`http://127.0.0.1:${server.address().port}`);
  assert.equal(page.frames()[1].url(), "chrome-error://chromewebdata/", "it cannot be framed");

  for (const name of ["script", "form"]) {
    const answered = new Promise((resolve) =>
      network.on(
        "Network.responseReceivedExtraInfo",
        (it) => it.headers["content-type"] === "application/json" && resolve(it.statusCode),
      ),
    );
    await page.getByRole("button", { name }).click();
    assert.equal(await answered, 403, name);
  }
  await page.getByText("a page from another site may not change anything").waitFor();
  assert.equal((await asBen("policy")).revision, revision);

  const fromOwnPage = (url) => fetch(url, { method: "POST" }).then((it) => it.status);
  assert.equal(await dashboard.evaluate(fromOwnPage, rollback), 200);
});
