// The active policy, the modules that could replace it, its faults and its history.

import { choose } from "../address.js";
import { activate, remove, startShadow, upload } from "../changes/actions.js";
import { policyText, rough, shortDigest } from "../format.js";
import { h } from "../view.js";
import {
  ago,
  badge,
  button,
  card,
  changeButton,
  digest,
  heading,
  name,
  policyName,
  quiet,
  table,
} from "../widgets.js";
import { activeCard, experimentInTheWay } from "./active.js";
import { dataCard } from "./data.js";
import { historyTable } from "./history.js";

/** @import { Column } from "../widgets.js" */
/** @import { Context, Entry, Fault, Module, Page, Status } from "../types.js" */

const HISTORY_ROWS = 20;

/** @type {Page} */
export async function policies(context) {
  const { status, query, get } = context;
  /** @type {[Module[], Entry[]]} */
  const [modules, history] = await Promise.all([
    get("modules"),
    get("policy/history", { limit: HISTORY_ROWS, before: query.before }),
  ]);
  const oldest = history.at(-1)?.revision ?? 1;
  const newer = Number(query.before) + HISTORY_ROWS;
  const pager = [
    button("Newer", () => choose({ before: newer > status.revision ? null : newer }), {
      style: "small",
      hindrance: !query.before && "These are the newest",
    }),
    button("Older", () => choose({ before: oldest }), {
      style: "small",
      hindrance: oldest === 1 && "These are the oldest",
    }),
  ];
  return () => [
    heading("Policies"),
    activeCard(context),
    status.faults.length > 0 && card("Recent faults", null, faultTable(status)),
    dataCard(context),
    card(
      "Modules",
      changeButton(context, "Upload a module", () => upload(status)),
      moduleTable(context, modules),
    ),
    card("History", pager, historyTable(history, status.now, "full")),
  ];
}

/**
 * @param {Context} context
 * @param {Module[]} modules
 */
function moduleTable(context, modules) {
  const { status } = context;
  const actions = (/** @type {Module} */ module) => {
    const options = { style: "small", about: `${module.name} ${shortDigest(module.digest)}` };
    const candidate = module.digest === status.active.digest ? status.active : module;
    return h(
      "div.tools",
      {},
      !module.stock && changeButton(context, "Remove", () => remove(status, module), options),
      changeButton(context, "Shadow", () => startShadow(status, candidate), options),
      changeButton(context, "Activate", () => activate(status, candidate), {
        ...options,
        hindrance: experimentInTheWay(status),
      }),
    );
  };
  const source = (/** @type {Module} */ { stock, stored, by, signature }) =>
    stock
      ? quiet("stock")
      : [
          ago(stored, status.now),
          by && [" by ", name(by)],
          signature && quiet(", with a signature"),
        ];
  /** @type {Column<Module>[]} */
  const columns = [
    {
      title: "Module",
      style: "nowrap",
      cell: (it) => [h("strong", {}, name(it.name)), " ", quiet(it.version), standing(it, status)],
    },
    { title: "Description", style: "prose", cell: (it) => it.description },
    { title: "Digest", cell: digest },
    { title: "Size", style: "number", cell: (it) => `${rough(it.size / 1024)} KB` },
    { title: "Source", cell: source },
    { title: "Actions", style: "unlabelled", cell: actions },
  ];
  const uploadsFirst = modules.toSorted((a, b) => Number(a.stock) - Number(b.stock));
  return table("Modules", columns, uploadsFirst, (it) => it.digest);
}

/**
 * @param {Module} module
 * @param {Status} status
 */
function standing({ digest }, { active, shadow, ejected, untrusted }) {
  const uses = { active: [active], shadow: shadow ? [shadow.policy] : [], ejected, untrusted };
  return Object.entries(uses).map(([use, all]) => {
    const own = all.filter((it) => (it.links ?? [it]).some((link) => link.digest === digest));
    return own.length > 0 && h("span", { title: own.map(policyText).join("\n") }, " ", badge(use));
  });
}

/** @param {Status} status */
function faultTable({ faults, now }) {
  /** @type {Column<Fault>[]} */
  const columns = [
    { title: "When", cell: (it) => ago(it.at, now) },
    { title: "Policy", cell: (it) => policyName(it.policy) },
    { title: "Kind", cell: (it) => badge("failed", it.kind) },
    { title: "What went wrong", style: "prose", cell: (it) => it.message },
  ];
  return table("Faults", columns, faults.toReversed(), (it) => faults.indexOf(it));
}
