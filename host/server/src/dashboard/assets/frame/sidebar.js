// The menu, and what is known of the master and the caller.

import { current, link, refresh } from "../address.js";
import { h } from "../view.js";
import { button } from "../widgets/buttons.js";
import { DESTINATIONS, destination } from "./destinations.js";

/** @import { Cluster, Connection, Context } from "../types.js" */

/** @param {Connection} connection */
export function sidebar(connection) {
  const context = connection.known?.context;
  const icon = h("img", { src: "dashboard/icon.svg", alt: "", width: 24, height: 24 });
  return h(
    "aside",
    {},
    h("a.brand", { href: link("") }, icon, "Proffer"),
    menu(context),
    h("footer", {}, pulse(connection), context && about(context.cluster)),
  );
}

/** @param {Context} [context] */
function menu(context) {
  const here = destination().within ?? current().page;
  const entries = DESTINATIONS.filter(([, it]) => !it.within).map(
    ([path, { title, section, note }]) => [
      section && h("span.section", {}, section),
      h(
        "a",
        { href: link(path), "aria-current": path === here && "page" },
        title,
        context && note && h("span.note", {}, note(context)),
      ),
    ],
  );
  return h("nav", { "aria-label": "Pages" }, entries);
}

/** @param {Connection} connection */
function pulse(connection) {
  const { lost, isPaused, known } = connection;
  const state = lost ? "lost" : isPaused ? "paused" : known ? "live" : "connecting";
  const toggle = () => {
    connection.isPaused = !isPaused;
    refresh();
  };
  return h(
    "p.pulse",
    { class: state },
    h("span", {}, state),
    button(isPaused ? "Resume" : "Pause", toggle, { style: "small", about: "updates" }),
  );
}

/** @param {Cluster} cluster */
function about({ master, principal, user, may_operate, version }) {
  const caller = principal ?? user;
  return [
    h("p.quiet", {}, master),
    caller && h("p.quiet", {}, caller, !may_operate && " (not an operator)"),
    h(
      "p.quiet",
      {},
      `${version} · `,
      h("a", { href: "metrics" }, "Metrics"),
      " · ",
      h("a", { href: "proffer/v1/openapi.json" }, "API"),
    ),
  ];
}
