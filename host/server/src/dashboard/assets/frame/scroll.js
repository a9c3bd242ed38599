// Keeps each place in the browser's history scrolled as it was left. The browser cannot, since it
// tries before the page has been fetched.

import { recall, remember } from "../storage.js";

/** Names the entry that is shown. @type {string | undefined} */
let entry;

function leave() {
  if (entry) remember("sessionStorage", entry, scrollY);
}

/** Call it before the old page is taken down. It gives how far to scroll the new one. */
export function changeEntry() {
  leave();
  const arrived = String(history.state ?? `scroll ${Math.random()}`);
  history.replaceState(arrived, "");
  entry = arrived;
  return recall("sessionStorage", arrived);
}

history.scrollRestoration = "manual";
window.addEventListener("pagehide", leave);
