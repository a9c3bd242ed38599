// The message in the corner of the window.

import { draw, h } from "../view.js";

const NOTICE_MS = 6000;

const notice = /** @type {HTMLElement} */ (document.getElementById("notice"));

/** @type {ReturnType<typeof setTimeout> | undefined} */
let timer;

const clear = () => draw(notice, null);

/** @param {string} text Goes away by itself. */
export function tell(text) {
  clearTimeout(timer);
  draw(notice, h("p", {}, h("span", {}, text)));
  timer = setTimeout(clear, NOTICE_MS);
}

/** @param {string} text Stays until it is closed or replaced, since it must not be missed. */
export function insist(text) {
  clearTimeout(timer);
  const close = h("button.small", { onclick: clear, "aria-label": "Close the notice" }, "Close");
  draw(notice, h("p", {}, h("span", {}, text), close));
}
