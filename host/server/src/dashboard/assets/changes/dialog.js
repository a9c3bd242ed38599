// Asks before a change, sends it, and says truly what came of it.

import { refresh } from "../address.js";
import { Refused, Unanswered, reason } from "../api.js";
import { sentence } from "../format.js";
import { draw, h } from "../view.js";
import { button } from "../widgets/buttons.js";
import { banner } from "../widgets/layout.js";
import { insist, tell } from "../widgets/notice.js";
import { catchUp, conflict } from "./conflict.js";
import { checkbox, textField } from "./fields.js";
import { Sender } from "./sender.js";

/** @import { Child } from "../view.js" */
/** @import { Entry, Status } from "../types.js" */

/** After this long the operator is told that the master has not answered. */
const PATIENCE_SECONDS = 10;
const MAY_HAPPEN = "It may still be made, even if you leave this page. The history will show it.";

const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("dialog"));

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} verb What the button says.
 * @property {(status: Status) => Child} body
 * @property {(form: FormData, send: Sender) => Promise<string | undefined>} act Gives the notice to
 *   show, or nothing if the dialog has more to ask.
 * @property {(status: Status) => Child} [caution] Stays in sight, however the fields are scrolled.
 * @property {string} [loss] What cannot be had back. The operator must tick it.
 * @property {boolean} [isHarmless] Whether `act` will change nothing this time.
 */

/**
 * @typedef {object} Asking
 * @property {Question} question
 * @property {Status} status What the operator has been shown. It never moves on by itself.
 * @property {Entry[]} missed What others did since the dialog opened.
 * @property {"sent" | "late"} [progress] Present while the master has yet to answer.
 * @property {string} [error]
 */

/** What the open dialog is about. @type {Asking | undefined} */
let asking;

/**
 * @param {Status} status
 * @param {Question} question
 */
export function ask(status, question) {
  draw(dialog, null);
  asking = { question, status, missed: [] };
  redrawDialog();
  dialog.showModal();
  // The browser would give the focus to the box around the fields, if that scrolls.
  const first = dialog.querySelector("input:not([readonly]), select, textarea");
  if (first instanceof HTMLElement) first.focus();
}

export function closeDialog() {
  if (asking?.progress && !asking.question.isHarmless) {
    insist(`${asking.question.title}: the change was sent, and has no answer yet. ${MAY_HAPPEN}`);
  }
  asking = undefined;
  dialog.close();
}

// Escape closes it without asking us.
dialog.addEventListener("close", () => dialog.open || closeDialog());

export function redrawDialog() {
  if (!asking) return;
  const { question, status, progress } = asking;
  const submit = h(
    "button",
    { class: question.loss ? "danger" : "primary", "aria-disabled": progress && "true" },
    progress ? { sent: "Working…", late: "No answer yet" }[progress] : question.verb,
  );
  const fields = [
    question.body(status),
    textField("message", "Message", {
      maxlength: 1000,
      placeholder: "Optional: why, for the history",
      spellcheck: null,
    }),
    question.loss && checkbox("loss", question.loss, { required: true }),
  ];
  const form = h(
    "form",
    {
      autocomplete: "off",
      onsubmit: send.bind(null, asking),
      oninput: redrawDialog,
      onchange: redrawDialog,
    },
    h("h2", { id: "dialog-title" }, question.title),
    h("div.fields", {}, fields),
    h("div.outcome", { role: "alert" }, outcome(asking)),
    // What has been sent cannot be cancelled.
    h("footer.tools", {}, button(progress ? "Close" : "Cancel", closeDialog), submit),
  );
  draw(dialog, form);
}

/** @param {Asking} asked */
function outcome({ question, status, missed, progress, error }) {
  const silence = `The master has not answered for ${PATIENCE_SECONDS} seconds.`;
  return [
    question.caution?.(status),
    missed.length > 0 && conflict(missed, status),
    progress === "late" &&
      banner("warn", silence, !question.isHarmless && `The change was sent. ${MAY_HAPPEN}`),
    error && banner("bad", null, error),
  ];
}

/**
 * A request is never abandoned. That would not take it back, and would lose the answer.
 * @param {Asking} asked
 * @param {SubmitEvent} event
 */
async function send(asked, event) {
  event.preventDefault();
  if (asked.progress) return;
  const form = new FormData(/** @type {HTMLFormElement} */ (event.target));
  const sender = new Sender(asked.status, String(form.get("message")).trim());
  Object.assign(asked, { progress: "sent", error: undefined });
  redrawDialog();
  const timer = setTimeout(() => {
    asked.progress = "late";
    redrawDialog();
  }, PATIENCE_SECONDS * 1000);
  const notice = await asked.question.act(form, sender).catch((it) => fail(asked, sender, it));
  clearTimeout(timer);
  asked.progress = undefined;
  if (notice && asking === asked) closeDialog();
  if (notice) tell(notice);
  redrawDialog();
  refresh();
}

/**
 * @param {Asking} asked
 * @param {Sender} sender
 * @param {unknown} error
 */
async function fail(asked, sender, error) {
  const mayBeStale = error instanceof Refused && error.status === 409 && sender.hasPinned;
  const news = mayBeStale && (await catchUp(asked.status).catch(() => null));
  const isInDoubt = error instanceof Unanswered && !asked.question.isHarmless;
  const doubt = isInDoubt ? " The change may have been made all the same: see the history." : "";
  const why = sentence(reason(error)) + doubt;
  Object.assign(asked, news || { error: why });
  if (asking !== asked) insist(`${asked.question.title}: ${why}`);
}
