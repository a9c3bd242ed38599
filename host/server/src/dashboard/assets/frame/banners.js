// What must be seen on every page.

import { link, redraw } from "../address.js";
import { NotLeading, reason } from "../api.js";
import { capital, clock, counted, moment, sentence } from "../format.js";
import { recall, remember } from "../storage.js";
import { h } from "../view.js";
import { button } from "../widgets/buttons.js";
import { banner } from "../widgets/layout.js";
import { policyName } from "../widgets/policy.js";

/** @import { Connection, Context } from "../types.js" */

/** The time of the latest setback that has been dismissed. */
const DISMISSED = "dismissed until";

/**
 * @param {Connection} connection
 * @param {boolean} hasPage Whether anything that was fetched is shown.
 */
export function banners(connection, hasPage) {
  const { known, lost, failure } = connection;
  const others = [
    known?.context.status.alarm &&
      banner(
        "bad",
        "Nothing is being offered.",
        "Every policy failed the latest round. ",
        h("a", { href: link("policies") }, "See the faults"),
      ),
    known && setback(known.context),
    Boolean(failure) &&
      banner("warn", "This page could not be fetched.", capital(sentence(reason(failure)))),
  ];
  return h("div.banners", { role: "alert" }, lost ? loss(connection, hasPage) : others);
}

/**
 * @param {Connection} connection
 * @param {boolean} hasPage
 */
function loss({ known, lost, isPaused }, hasPage) {
  const asOf = known && hasPage && ` What you see is from ${clock(known.at)}.`;
  if (lost instanceof NotLeading) {
    // A page that is loaded again follows the redirect.
    const follow = button("Go to the leader", () => location.reload(), { style: "small" });
    return banner("warn", lost.message, asOf, " ", follow);
  }
  const why = capital(sentence(reason(lost)));
  return banner("bad", "Lost the master.", why, asOf, !isPaused && " Trying again.");
}

/**
 * The master has taken a policy out by itself, perhaps while nobody was looking.
 * @param {Context} context
 */
function setback({ changes }) {
  const dismissed = recall("localStorage", DISMISSED);
  const [latest, ...earlier] = changes.filter(
    (it) => ["guard_tripped", "eject"].includes(it.action) && it.at > dismissed,
  );
  if (!latest) return null;
  const { action, policy, replaced, detail, at } = latest;
  const dismiss = () => {
    remember("localStorage", DISMISSED, at);
    redraw();
  };
  const culprit = policyName(replaced ?? policy);
  const what =
    action === "eject" ? [culprit, " was ejected"] : ["The guard over ", culprit, " tripped"];
  const more = h(
    "a",
    { href: link("history", { about: "policy" }) },
    counted(earlier.length, "earlier alert"),
  );
  return h(
    "div.banner.bad.spread",
    {},
    h(
      "p",
      {},
      h("strong", {}, what, ` on ${moment(at)}.`),
      detail && [" ", h("bdi", {}, "Cause: ", sentence(detail))],
      replaced && [" ", policyName(policy), " took over."],
      earlier.length > 0 && [" See ", more, "."],
    ),
    button("Dismiss", dismiss, { style: "small", about: "the alert" }),
  );
}
