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
  history.replaceState(history.state, "", linkHere(changes));
  refresh();
}

/**
 * Moves to another part of this page, as a link does, so that Back returns.
 * @param {Query} changes
 */
export function turnTo(changes) {
  location.hash = linkHere(changes);
}

/** @param {Query} changes */
export function linkHere(changes) {
  const { page, query } = current();
  return link(page, { ...query, ...changes });
}

/**
 * Anyone can edit an address, so what is no such number counts as absent.
 * @param {string | undefined} text
 */
export const wholeNumber = (text) => (/^\d{1,9}$/.test(text ?? "") ? Number(text) : undefined);
