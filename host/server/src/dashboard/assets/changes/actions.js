// Each change that the dashboard can make, as the dialog that asks for it.

import { request } from "../api.js";
import { counted, policyText, shortDigest } from "../format.js";
import { h } from "../view.js";
import { name, policyName } from "../widgets.js";
import { ask } from "./dialog.js";
import { field, goalField, readTime, timeField } from "./fields.js";
import { PolicyPicker } from "./picker.js";

/** @import { Child } from "../view.js" */
/** @import { Arm, FrameworkRow, Module, Status } from "../types.js" */
/** @import { Candidate } from "./picker.js" */

/** @param {Child[]} text */
const note = (...text) => h("p", {}, text);

/** @param {Status} status */
const decides = (status) => `${policyText(status.active)} now decides.`;

/**
 * @param {string} path
 * @param {number} revision
 * @param {object} [body]
 * @returns {Promise<Status>}
 */
const change = (path, revision, body) =>
  request("POST", path, { body: { ...body, if_revision: revision } });

/**
 * @param {Status} status
 * @param {Candidate} candidate
 */
export function activate(status, candidate) {
  const picker = new PolicyPicker("policy", "Policy", candidate);
  let isGuarded = false;
  /** @param {NonNullable<Status["guard"]>} guard */
  const runningGuard = (guard) => [
    note(
      "The present guard goes on over a policy of the same name, and another policy ends it. ",
      policyName(guard.previous),
      " stays the one to return to.",
    ),
    h("label.check", {}, h("input", { type: "checkbox", name: "no_guard" }), "End it in any case"),
  ];
  const onchange = (/** @type {{ target: HTMLInputElement }} */ { target }) =>
    (isGuarded = target.checked);
  ask(status, {
    title: "Activate a policy",
    verb: "Activate",
    body: ({ active, guard }) => [
      note(
        "It takes over from ",
        policyName(active),
        " at once. Tasks and open offers are left alone.",
      ),
      picker.describe(),
      h(
        "label.check",
        {},
        h("input", { type: "checkbox", name: "withhold", checked: active.on_fault === "withhold" }),
        "Withhold: if it faults on a framework or an agent, no other policy serves that one",
      ),
      h(
        "label.check",
        {},
        h("input", { type: "checkbox", onchange }),
        "Guard: roll back by itself on a fault or a stall",
      ),
      guard && !isGuarded && runningGuard(guard),
      isGuarded && [
        timeField("guard", "Watch for", [5, "minutes"], "After this, the policy stays."),
        timeField(
          "stall",
          "Stall after",
          [30, "seconds"],
          "How long a framework may go without offers that the previous policy would have made.",
        ),
        goalField("Optional: what must hold over any such time, as in prod.offer_wait_seconds<10."),
      ],
    ],
    act: async (form, revision) => {
      const terms = {
        guard_seconds: readTime(form, "guard"),
        stall_after_seconds: readTime(form, "stall"),
        goal: form.get("goal") || undefined,
        no_guard: form.has("no_guard"),
        on_fault: form.has("withhold") ? "withhold" : "fallback",
      };
      return decides(await change("policy/activate", revision, { ...picker.read(form), ...terms }));
    },
  });
}

/** @param {Status} status */
export function rollBack(status) {
  ask(status, {
    title: "Roll back",
    verb: "Roll back",
    body: ({ active, previous, experiment }) => {
      if (!previous) return note("There is no earlier policy.");
      const leaving = experiment?.turn ? "the experiment" : policyName(active);
      return note(policyName(previous), " takes over from ", leaving, " at once.");
    },
    act: async (_, revision) => decides(await change("policy/rollback", revision)),
  });
}

/**
 * @param {Status} status
 * @param {Candidate} candidate
 */
export function startShadow(status, candidate) {
  const picker = new PolicyPicker("policy", "Policy", candidate);
  ask(status, {
    title: "Put a policy in shadow",
    verb: "Start shadow",
    body: ({ active, shadow }) => [
      note(
        "It plans each round beside ",
        policyName(active),
        ", and offers nothing.",
        shadow && [" It replaces the shadow of ", policyName(shadow.policy), "."],
      ),
      picker.describe(),
    ],
    act: async (form, revision) => {
      const { shadow } = await change("shadow/start", revision, picker.read(form));
      return `${shadow ? policyText(shadow.policy) : "The policy"} is in shadow.`;
    },
  });
}

/** @param {Status} status */
export function stopShadow(status) {
  ask(status, {
    title: "Stop the shadow",
    verb: "Stop shadow",
    body: () => note("Its figures are dropped. The history keeps how many rounds differed."),
    act: (_, revision) => change("shadow/stop", revision).then(() => "The shadow has stopped."),
  });
}

/** @param {Status} status */
export function startExperiment(status) {
  const a = new PolicyPicker("a", "A, the baseline", status.active);
  const b = new PolicyPicker("b", "B, the candidate", status.shadow?.policy ?? status.active);
  ask(status, {
    title: "Start an experiment",
    verb: "Start experiment",
    body: () => [
      note("The two take turns at making real offers, in a random order."),
      a.describe(),
      b.describe(),
      timeField(
        "period",
        "Period",
        [5, "minutes"],
        "How long each turn lasts. Make it longer than most tasks.",
      ),
      timeField(
        "washout",
        "Washout",
        [null, "seconds"],
        "The start of each turn is not measured. A fifth of the period if empty.",
      ),
      goalField("Optional: the metric that picks the winner, as in prod.offer_wait_seconds."),
      timeField("duration", "End after", [null, "minutes"], "If empty, it runs until you end it."),
      h(
        "label.check",
        {},
        h("input", { type: "checkbox", name: "until_decided" }),
        "End as soon as there is a winner",
      ),
    ],
    act: async (form, revision) => {
      const terms = {
        goal: form.get("goal") || undefined,
        duration_seconds: readTime(form, "duration"),
        until_decided: form.has("until_decided"),
        period_seconds: readTime(form, "period"),
        washout_seconds: readTime(form, "washout"),
      };
      await change("experiment/start", revision, { a: a.read(form), b: b.read(form), ...terms });
      return "The experiment has started.";
    },
  });
}

/** @param {Status} status */
export function stopExperiment(status) {
  ask(status, {
    title: "Stop the experiment",
    verb: "Stop experiment",
    body: ({ previous }) =>
      note(previous && [policyName(previous), " decides again. "], "The results are kept."),
    act: async (_, revision) => decides(await change("experiment/stop", revision)),
  });
}

/**
 * @param {Status} status
 * @param {Arm} arm
 */
export function promote(status, arm) {
  ask(status, {
    title: `Promote ${arm.toUpperCase()}`,
    verb: "Promote",
    body: ({ experiment }) =>
      experiment && [
        note(
          "The experiment ends, and ",
          policyName(experiment[arm]),
          " becomes the active policy.",
        ),
        experiment.winner !== arm &&
          h("p.banner.warn", {}, `It has not won: ${experiment.summary}.`),
      ],
    act: async (_, revision) => decides(await change("experiment/promote", revision, { arm })),
  });
}

/** @param {Status} status */
export function upload(status) {
  ask(status, {
    title: "Upload a module",
    verb: "Upload",
    ignoresRevision: true,
    body: () => [
      note("The master checks and stores it. It decides nothing until you activate it."),
      field(
        "module",
        "Module",
        (it) => h("input", { ...it, type: "file", accept: ".wasm", required: true }),
        ["The .wasm file that ", h("code", {}, "proffer policy build"), " makes."],
      ),
      field(
        "signature",
        "Signature",
        (it) => h("input", { ...it, type: "file", accept: ".minisig" }),
        "Its .minisig file. Needed only if the master has trusted keys.",
      ),
    ],
    act: async (form) => {
      const [body, signature] = /** @type {[File, File]} */ ([
        form.get("module"),
        form.get("signature"),
      ]);
      /** @type {Module} */
      const module = await request("POST", "modules", {
        body,
        query: { signature: await signature.text() },
      });
      return `Stored ${module.name} as ${shortDigest(module.digest)}.`;
    },
  });
}

/**
 * @param {Status} status
 * @param {Module} module
 */
export function remove(status, module) {
  ask(status, {
    title: "Remove a module",
    verb: "Remove",
    ignoresRevision: true,
    body: () =>
      note(
        `${module.name} ${module.version} (${shortDigest(module.digest)}) is deleted from the store.`,
      ),
    act: () => request("DELETE", `modules/${module.digest}`).then(() => `Removed ${module.name}.`),
  });
}

/**
 * @param {Status} status
 * @param {string} table Its name, or none for a new one.
 */
export function publishTable(status, table) {
  ask(status, {
    title: "Publish a table",
    verb: "Publish",
    ignoresRevision: true,
    body: () => [
      note("Policies read it from the next round on, in place of any table of that name."),
      field("name", "Name", (it) => h("input", { ...it, value: table, required: true })),
      field(
        "file",
        "File",
        (it) => h("input", { ...it, type: "file", required: true }),
        "CSV whose first column names the rows, or JSON.",
      ),
    ],
    act: async (form) => {
      const name = String(form.get("name")).trim();
      const body = /** @type {File} */ (form.get("file"));
      const { notes } = await request("POST", `data/${encodeURIComponent(name)}`, { body });
      return [`Published ${name}.`, ...notes].join(" ");
    },
  });
}

/**
 * @param {Status} status
 * @param {string} table
 */
export function removeTable(status, table) {
  ask(status, {
    title: "Remove a table",
    verb: "Remove",
    ignoresRevision: true,
    body: () => note("From the next round on, policies find no rows in ", name(table), "."),
    act: () => request("DELETE", `data/${table}`).then(() => `Removed ${table}.`),
  });
}

/**
 * @param {Status} status
 * @param {FrameworkRow} framework
 */
export function clearFilters(status, framework) {
  ask(status, {
    title: "Clear decline filters",
    verb: "Clear filters",
    ignoresRevision: true,
    body: () => note(name(framework.name), " may be offered again all that it has declined."),
    act: async () => {
      const { cleared } = await request("DELETE", "filters", {
        query: { framework: framework.id },
      });
      return `Cleared ${counted(cleared, "filter")}.`;
    },
  });
}
