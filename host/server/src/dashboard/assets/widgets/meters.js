// Bars that show how much of something is taken.

import { amount, percent } from "../format.js";
import { h } from "../view.js";
import { NOTHING, quiet } from "./text.js";

/**
 * @param {number} used A share from 0 to 1.
 * @param {number} [offered] Another.
 */
export function meter(used, offered = 0) {
  const part = (/** @type {string} */ kind, /** @type {number} */ share) =>
    h("span", { class: kind, style: `width: ${Math.min(share, 1) * 100}%` });
  return h("span.meter", { "aria-hidden": "true" }, part("used", used), part("offered", offered));
}

/**
 * How much of one resource is allocated and on offer, as a bar and a figure.
 * @param {string} resource
 * @param {{ used: Record<string, number>, offered: Record<string, number> }} holder
 * @param {Record<string, number>} totals
 * @param {boolean} [tellsTotal]
 */
export function usage(resource, holder, totals, tellsTotal = false) {
  const [used = 0, offered = 0, total = 0] = [holder.used, holder.offered, totals].map(
    (it) => it[resource],
  );
  if (total === 0) return NOTHING;
  const title = `${percent(used / total)} allocated, ${percent(offered / total)} on offer`;
  const figure = [amount(resource, used), tellsTotal && quiet(` / ${amount(resource, total)}`)];
  return h("span.usage", { title }, meter(used / total, offered / total), h("span", {}, figure));
}
