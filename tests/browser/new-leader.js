// The master whose page is open stops, and returns as a standby.

import assert from "node:assert/strict";
import { asBen, confirm, given, press, row, visit, withDashboard } from "./browser.js";

const [successor] = given;

async function followTheLeader(page) {
  await asBen("policy/activate", { policy: "fifo" });
  console.log("waiting for the leader to stop");
  await page.getByText("Lost the master").waitFor();
  await visit(page, "History");
  await page.getByText("This page needs the master").waitFor();

  console.log("waiting for it to stand by");
  await page.getByText("This master no longer leads").waitFor();
  await press(page, "Go to the leader");
  await row(page, "ben activated drf → fifo").waitFor();
  assert.equal(page.url(), `${successor}/#/history`);
  await confirm(await press(page, "Roll back to this revision, 1"), "Roll back", "drf now decides");
}

await withDashboard("ana", followTheLeader, { otherMasters: [successor] });
