// Utilisation over time, with each change of policy marked.

import { redraw } from "./address.js";
import { clock, percent, policyText, span, words } from "./format.js";
import { h } from "./view.js";

/** @import { Entry, Point, Series } from "./types.js" */

const RESOURCES = ["cpus", "mem", "disk", "gpus"];
const LEVELS = [0, 0.25, 0.5, 0.75, 1];
/** The part of the width that a swap's label needs. */
const LABEL_ROOM = 0.11;
/** A line is broken where this many steps are missing. */
const GAP_STEPS = 5;

/** The time that is being pointed at, if any. @type {number | null} */
let cursor = null;

/**
 * @param {Series} series
 * @param {Entry[]} history
 * @param {number} now
 */
export function chart(series, history, now) {
  const { points, step_seconds: step } = series;
  // A young master's few points get the whole width, from a minute upwards.
  const age = now - (points[0]?.at ?? now);
  const reach = Math.min(series.span_seconds, Math.max(60, Math.ceil(age / 60) * 60, step * 60));
  const place = (/** @type {number} */ at) => Math.max(0, 1 - (now - at) / reach);
  const shown = RESOURCES.filter((name) => points.some((point) => name in point.used));
  const pointed = cursor === null ? undefined : points.findLast((it) => it.at <= Number(cursor));
  const told = pointed ?? points.at(-1);
  const swaps = history.filter((it) => isSwap(it) && it.at > now - reach).reverse();

  const plot = h(
    "div.plot",
    {
      tabindex: 0,
      role: "img",
      "aria-label": `Utilisation over the last ${span(reach)}. The arrow keys read earlier values.`,
      onpointermove: (/** @type {PointerEvent} */ event) => {
        const box = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
        point(now - reach * ((box.right - event.clientX) / box.width));
      },
      onkeydown: (/** @type {KeyboardEvent} */ event) => {
        const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
        if (!direction || !told) return;
        event.preventDefault();
        point((points[points.indexOf(told) + direction] ?? told).at);
      },
      onpointerleave: () => point(null),
      onblur: () => point(null),
    },
    LEVELS.map((level) =>
      h("span.level", { style: `bottom: ${level * 100}%` }, h("span", {}, percent(level))),
    ),
    h(
      "svg",
      { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
      h("path.turn", { d: turnsOfB(points, (at) => place(Math.min(at, now)), step) }),
      shown
        .toReversed()
        .map((name) => h("path.line", { key: name, class: name, d: line(series, name, place) })),
    ),
    swaps.map((swap, index) => mark(swap, place(swap.at), place(swaps[index + 1]?.at ?? Infinity))),
    pointed && h("span.cursor", { style: `left: ${place(pointed.at) * 100}%` }),
  );
  const times = [1, 0.75, 0.5, 0.25].map((part) => h("span", {}, `${span(reach * part)} ago`));
  const legend = h(
    "p.legend",
    { "aria-live": pointed ? "polite" : "off" },
    shown.map((name) =>
      h(
        "span.key",
        { key: name, class: name },
        `${name} `,
        h("strong", {}, percent(told?.used[name] ?? 0)),
      ),
    ),
    points.some((it) => it.turn === "b") && h("span.key.turn", {}, "B's turns"),
    pointed && h("span.quiet", {}, `at ${clock(pointed.at)}`),
  );
  return h(
    "div.chart",
    {},
    plot,
    h("div.times", { "aria-hidden": "true" }, times, h("span", {}, "now")),
    legend,
  );
}

/** @param {number | null} at */
function point(at) {
  cursor = at;
  redraw();
}

/** @param {Entry} entry */
const isSwap = (entry) => entry.replaced !== null || entry.action.startsWith("experiment");

/**
 * @param {Entry} swap
 * @param {number} left From 0 to 1.
 * @param {number} next Where the next mark is.
 */
function mark(swap, left, next) {
  const title = `${clock(swap.at)} ${words(swap.action)}: ${policyText(swap.policy)}`;
  const label = swap.action === "experiment_started" ? "experiment" : swap.policy.name;
  // A label lies before its mark where there is no room after it, and so gives way sooner.
  const isFlipped = left > 1 - LABEL_ROOM;
  const hasRoom = next - left > LABEL_ROOM * (next > 1 - LABEL_ROOM ? 2 : 1);
  const attributes = {
    key: swap.revision,
    class: isFlipped && "flipped",
    title,
    style: `left: ${left * 100}%`,
  };
  return h("span.swap", attributes, hasRoom && h("span", {}, label));
}

/**
 * @param {Series} series
 * @param {string} resource
 * @param {(at: number) => number} place
 */
function line({ points, step_seconds: step }, resource, place) {
  let last = -Infinity;
  const moves = points.map(({ at, used }) => {
    const share = used[resource];
    if (share === undefined) return "";
    const to = `${place(at).toFixed(4)} ${(1 - share).toFixed(4)}`;
    const move = at - last > step * GAP_STEPS ? `M${to}L${to}` : `L${to}`;
    last = at;
    return move;
  });
  return moves.join("");
}

/**
 * @param {Point[]} points
 * @param {(at: number) => number} place
 * @param {number} step
 */
function turnsOfB(points, place, step) {
  const band = (/** @type {Point} */ { at, turn }, /** @type {number} */ index) =>
    turn === "b"
      ? `M${place(at)} 0H${place(points[index + 1]?.at ?? at + step)}V1H${place(at)}Z`
      : "";
  return points.map(band).join("");
}
