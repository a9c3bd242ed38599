// An experiment's metrics, each with its interval.

import { rough, signed, words } from "../format.js";
import { h } from "../view.js";
import { table } from "../widgets/table.js";
import { NOTHING, badge } from "../widgets/text.js";

/** @import { Finding } from "../types.js" */
/** @import { Column } from "../widgets/table.js" */

/** @type {Record<string, { title: string, format: (value: number) => string }>} */
const METRICS = {
  utilisation: { title: "Utilisation", format: (it) => `${(it * 100).toFixed(1)}%` },
  offer_wait_seconds: { title: "Time to an offer", format: (it) => `${it.toFixed(2)} s` },
  launches_per_minute: { title: "Launches a minute", format: (it) => it.toFixed(1) },
  declines_per_minute: { title: "Declines a minute", format: (it) => it.toFixed(1) },
};

/** @param {Finding[]} all */
export function findings(all) {
  const format = (/** @type {Finding} */ { name }) => METRICS[name]?.format ?? rough;
  const bounds = (/** @type {Finding} */ it) =>
    it.interval
      ? `${signed(it.interval.low, format(it))} to ${signed(it.interval.high, format(it))}`
      : NOTHING;
  /** @type {Column<Finding>[]} */
  const columns = [
    { title: "Metric", style: "nowrap", cell: (it) => METRICS[it.name]?.title ?? words(it.name) },
    { title: "A", style: "number", cell: (it) => format(it)(it.baseline) },
    { title: "B", style: "number", cell: (it) => format(it)(it.candidate) },
    {
      title: "B − A",
      style: "number",
      cell: (it) => h("strong", {}, signed(it.difference, format(it))),
    },
    { title: "Interval", style: "number", cell: bounds },
    { title: "The interval against zero", style: "unlabelled", cell: whisker },
    { title: "Verdict on B", cell: (it) => badge(it.verdict) },
  ];
  return table("Results", columns, all, (it) => it.name);
}

/**
 * The interval on a scale of its own, with zero in the middle.
 * @param {Finding} finding
 */
function whisker({ interval, difference, verdict }) {
  if (!interval) return null;
  const reach = Math.max(Math.abs(interval.low), Math.abs(interval.high));
  const place = (/** @type {number} */ value) => 50 + (value / reach) * 50;
  return h(
    "span.whisker",
    { class: verdict, "aria-hidden": "true" },
    h("span.range", {
      style: `left: ${place(interval.low)}%; right: ${100 - place(interval.high)}%`,
    }),
    h("span.estimate", { style: `left: ${place(difference)}%` }),
  );
}
