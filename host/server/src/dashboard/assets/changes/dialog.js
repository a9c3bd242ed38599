// Asks before a change, and makes it only if the policies are still as they were shown.

import { refresh } from "../address.js";
import { Refused, reason, request } from "../api.js";
import { clock, sentence } from "../format.js";
import { actionBadge } from "../pages/history.js";
import { draw, h } from "../view.js";
import { button, name, policyName } from "../widgets.js";

/** @import { Child } from "../view.js" */
/** @import { Entry, Status } from "../types.js" */

const NOTICE_MS = 6000;
const MISSED_CHANGES_SHOWN = 5;

const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("dialog"));
const notice = /** @type {HTMLElement} */ (document.getElementById("notice"));

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} verb What the button says.
 * @property {(status: Status) => Child} body
 * @property {(form: FormData, revision: number) => Promise<string>} act Gives the notice to show.
 * @property {boolean} [ignoresRevision] For a change that cannot overwrite another.
 */

/**
 * @typedef {object} Asking
 * @property {number} serial
 * @property {Question} question
 * @property {Status} status What the operator has been shown. It never moves on by itself.
 * @property {Entry[]} missed What others did since the dialog opened.
 * @property {boolean} isBusy
 * @property {string} [error]
 */

/** @type {Asking | undefined} */
let asking;
/** @type {ReturnType<typeof setTimeout> | undefined} */
let noticeTimer;

/**
 * @param {Status} status
 * @param {Question} question
 */
export function ask(status, question) {
  asking = { serial: (asking?.serial ?? 0) + 1, question, status, missed: [], isBusy: false };
  redrawDialog();
  dialog.showModal();
}

export function redrawDialog() {
  if (!asking) return;
  const { serial, question, status, missed, isBusy, error } = asking;
  const submit = h(
    "button.primary",
    { "aria-disabled": isBusy && "true" },
    isBusy ? "Working…" : question.verb,
  );
  const form = h(
    "form",
    { key: serial, autocomplete: "off", onsubmit: send.bind(null, asking), onchange: redrawDialog },
    h("h2", { id: "dialog-title" }, question.title),
    h("div.fields", {}, question.body(status)),
    h(
      "div.outcome",
      { role: "alert" },
      missed.length > 0 && conflict(missed, status),
      error && h("p.banner.bad", {}, sentence(error)),
    ),
    h(
      "footer.tools",
      {},
      button("Cancel", () => dialog.close()),
      submit,
    ),
  );
  draw(dialog, form);
}

/**
 * @param {Entry[]} missed
 * @param {Status} status
 */
function conflict(missed, { revision }) {
  const line = (/** @type {Entry} */ { at, action, policy, by }) =>
    h(
      "li",
      {},
      `${clock(at)} `,
      actionBadge(action),
      " ",
      policyName(policy),
      by && [" by ", name(by)],
    );
  // Unticked again after each conflict, so that no repeated Enter can overwrite anything.
  const seen = h("input", { type: "checkbox", required: true });
  return h(
    "div.banner.warn",
    { key: revision },
    h("strong", {}, "Conflict: the policies changed after you opened this."),
    " Your change was not made.",
    h("ul", {}, missed.map(line)),
    h("label.check", {}, seen, "I have seen this, and still want my change"),
  );
}

/**
 * @param {Asking} asked
 * @param {SubmitEvent} event
 */
async function send(asked, event) {
  event.preventDefault();
  if (asked.isBusy) return;
  const form = new FormData(/** @type {HTMLFormElement} */ (event.target));
  Object.assign(asked, { isBusy: true, error: undefined });
  redrawDialog();
  const isShown = () => asking === asked && dialog.open;
  try {
    tell(await asked.question.act(form, asked.status.revision));
    if (isShown()) dialog.close();
  } catch (error) {
    const mayBeStale =
      error instanceof Refused && error.status === 409 && !asked.question.ignoresRevision;
    const isStale = mayBeStale && (await catchUp(asked).catch(() => false));
    const doubt = error instanceof TypeError ? " The change may have been made all the same." : "";
    if (!isStale) asked.error = reason(error) + doubt;
    if (!isShown()) tell(`${asked.question.verb} failed: ${reason(error)}`);
  }
  asked.isBusy = false;
  redrawDialog();
  refresh();
}

/**
 * Learns what others have changed, and says whether there was anything.
 * @param {Asking} asked
 */
async function catchUp(asked) {
  /** @type {Status} */
  const status = await request("GET", "policy");
  const limit = Math.min(status.revision - asked.status.revision, MISSED_CHANGES_SHOWN);
  if (limit <= 0) return false;
  const query = { limit, before: status.revision + 1 };
  Object.assign(asked, { status, missed: await request("GET", "policy/history", { query }) });
  return true;
}

/** @param {string} text */
function tell(text) {
  draw(notice, h("p", {}, text));
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => draw(notice, null), NOTICE_MS);
}
