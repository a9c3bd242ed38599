// The part of the address after `#`, which holds the page and all that is chosen on it.

import { queryString } from "./api.js";

/** @import { Query } from "./api.js" */

/** Tells the application that the page should be fetched again, or only drawn again. */
export const requests = new EventTarget();

export const refresh = () => requests.dispatchEvent(new Event("refresh"));
export const redraw = () => requests.dispatchEvent(new Event("redraw"));

/** @returns {{ page: string, query: Record<string, string> }} */
export function current() {
  const [page = "", ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { page, query: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

/**
 * @param {string} page
 * @param {Query} [query]
 * @returns {string}
 */
export function link(page, query = {}) {
  return `#/${page}${queryString(query)}`;
}

/**
 * Changes a choice on this page, without moving the focus or adding to the browser's history.
 * @param {Query} changes
 */
export function choose(changes) {
  const { page, query } = current();
  history.replaceState(null, "", link(page, { ...query, ...changes }));
  refresh();
}
