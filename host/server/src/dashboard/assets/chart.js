// Utilisation over time, with the policy that ran in each stretch.

import { redraw } from "./address.js";
import { clock, percent, span } from "./format.js";
import { stretches } from "./stretches.js";
import { h } from "./view.js";

/** @import { Context, Point, Series } from "./types.js" */

const RESOURCES = ["cpus", "mem", "disk", "gpus"];
const LEVELS = [0, 0.25, 0.5, 0.75, 1];
/** A line is broken where this many steps are missing. */
const GAP_STEPS = 5;

/** The time that is being pointed at, if any. @type {number | null} */
let cursor = null;

/**
 * @param {Series} series
 * @param {Context} context
 */
export function chart(series, { changes, status }) {
  const { now } = status;
  const { points, step_seconds: step } = series;
  // A young master's few points get the whole width, from a minute upwards.
  const age = now - (points[0]?.at ?? now);
  const reach = Math.min(series.span_seconds, Math.max(60, Math.ceil(age / 60) * 60, step * 60));
  const place = (/** @type {number} */ at) => Math.max(0, 1 - (now - at) / reach);
  const shown = RESOURCES.filter((name) => points.some((point) => name in point.used));
  const pointed = cursor === null ? undefined : points.findLast((it) => it.at <= Number(cursor));
  const told = pointed ?? points.at(-1);
  const ran = stretches(changes, status, Math.max(now - reach, points[0]?.at ?? now));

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
    ran.map((it) => band(it, place)),
    pointed && h("span.cursor", { style: `left: ${place(pointed.at) * 100}%` }),
  );
  const times = [1, 0.75, 0.5, 0.25].map((part) => h("span", {}, `${span(reach * part)} ago`));
  const under = pointed && ran.findLast((it) => it.from <= pointed.at);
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
    pointed && h("span.quiet", {}, `at ${clock(pointed.at)}`, under && `, under ${under.label}`),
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

/**
 * The label lies within its own stretch, and is cut short where that is narrow.
 * @param {import("./stretches.js").Stretch} stretch
 * @param {(at: number) => number} place
 */
function band({ key, from, to, label, cause }, place) {
  const attributes = {
    key,
    class: cause && "swapped",
    title: cause ? `${label}: ${cause} at ${clock(from)}` : label,
    style: `left: ${place(from) * 100}%; right: ${(1 - place(to)) * 100}%`,
  };
  return h("span.stretch", attributes, h("span", {}, label));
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
