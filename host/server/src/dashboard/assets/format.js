// Numbers, amounts and times in words.

/** @import { Amounts } from "./types.js" */

const PLAIN = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const ROUGH = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 3,
  roundingPriority: "morePrecision",
  maximumFractionDigits: 0,
});
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @param {number} value */
export const number = (value) => PLAIN.format(value);

/** @param {number} value To three figures, or to the nearest whole number if that says more. */
export const rough = (value) => ROUGH.format(value);

/** @param {number} value */
export const compact = (value) => COMPACT.format(value);

/** @param {number} share From 0 to 1. */
export const percent = (share) => `${Math.round(share * 100)}%`;

/** @param {number} at Seconds since the epoch. */
export const clock = (at) => CLOCK.format(at * 1000);

/** @param {number} at Seconds since the epoch. */
export const moment = (at) => MOMENT.format(at * 1000);

/** @param {string} digest */
export const shortDigest = (digest) => digest.slice(0, 12);

/** @param {string} name Such as `guard_tripped` or `TASK_RUNNING`. */
export const words = (name) =>
  name
    .replace(/^TASK_/, "")
    .replaceAll("_", " ")
    .toLowerCase();

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/**
 * @param {number} value
 * @param {(size: number) => string} format
 */
export function signed(value, format) {
  return `${value > 0 ? "+" : value < 0 ? "−" : ""}${format(Math.abs(value))}`;
}

/** @param {number} seconds */
export function span(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  const parts = [
    `${Math.floor(whole / 86_400)}d`,
    `${Math.floor(whole / 3600) % 24}h`,
    `${Math.floor(whole / 60) % 60}m`,
    `${whole % 60}s`,
  ];
  const isCounted = (/** @type {string} */ part) => !part.startsWith("0");
  return parts.slice(parts.findIndex(isCounted)).slice(0, 2).filter(isCounted).join(" ") || "0s";
}

/**
 * @param {string} resource
 * @param {number} [value]
 */
export function amount(resource, value = 0) {
  if ((resource !== "mem" && resource !== "disk") || value === 0) return number(value);
  const power = Math.min(Math.max(Math.floor(Math.log2(value) / 10), 0), 3);
  return `${rough(value / 1024 ** power)} ${["MB", "GB", "TB", "PB"][power]}`;
}

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), 4);
  return `${rough(count / 1024 ** power)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

/**
 * @param {Amounts} all
 * @param {string[]} [except] Those that have a column of their own.
 */
export function amounts(all, except = []) {
  const shown = Object.entries(all).filter(([name]) => !except.includes(name));
  return shown.map(([name, value]) => `${amount(name, value)} ${name}`).join(", ");
}

/** @param {unknown} value A setting's, as one would type it. */
export const typed = (value) =>
  value === null ? "none" : typeof value === "string" ? value : JSON.stringify(value);

/** @param {string} text The master leaves the full stop off most messages. */
export function sentence(text) {
  return /[.?!]$/.test(text) ? text : `${text}.`;
}

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
