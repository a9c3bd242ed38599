// Numbers that the browser keeps. If it is set to keep nothing, they last as long as the page.

/** @type {Map<string, number>} */
const unsaved = new Map();

/**
 * @param {"localStorage" | "sessionStorage"} place
 * @param {string} key
 * @param {number} value
 */
export function remember(place, key, value) {
  try {
    window[place].setItem(key, String(value));
  } catch {
    unsaved.set(key, value);
  }
}

/**
 * @param {"localStorage" | "sessionStorage"} place
 * @param {string} key
 * @returns {number} Zero if there is none.
 */
export function recall(place, key) {
  try {
    return unsaved.get(key) ?? (Number(window[place].getItem(key)) || 0);
  } catch {
    return 0;
  }
}
