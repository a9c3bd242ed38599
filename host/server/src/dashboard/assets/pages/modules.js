// The modules that the master has.

import { activate, experimentInTheWay } from "../changes/activation.js";
import { pull, removeModule, upload } from "../changes/modules.js";
import { startShadow } from "../changes/shadow.js";
import { bytes, shortDigest } from "../format.js";
import { h } from "../view.js";
import { changeButton } from "../widgets/buttons.js";
import { card } from "../widgets/layout.js";
import { policyText, usesModule } from "../widgets/policy.js";
import { actionColumn, table } from "../widgets/table.js";
import { ago, badge, digest, name, quiet } from "../widgets/text.js";

/** @import { Context, Module, PolicyId, Status } from "../types.js" */
/** @import { Column } from "../widgets/table.js" */

/**
 * @param {Context} context
 * @param {Module[]} modules
 */
export function moduleCard(context, modules) {
  const { status } = context;
  /** @type {Column<Module>[]} */
  const columns = [
    {
      title: "Module",
      style: "nowrap",
      cell: (it) => [h("strong", {}, name(it.name)), " ", quiet(it.version), standing(it, status)],
    },
    { title: "Description", style: "prose", cell: (it) => it.description },
    { title: "Digest", cell: digest },
    { title: "Size", style: "number", cell: (it) => bytes(it.size) },
    { title: "Source", cell: (it) => origin(it, status.now) },
    actionColumn((it) => actions(context, it)),
  ];
  const uploadsFirst = modules.toSorted((a, b) => Number(a.stock) - Number(b.stock));
  return card(
    "Modules",
    [
      changeButton(context, "Pull from a registry", () => pull(status)),
      changeButton(context, "Upload a module", () => upload(status)),
    ],
    table("Modules", columns, uploadsFirst, (it) => it.digest),
  );
}

/**
 * @param {Context} context
 * @param {Module} module
 */
function actions(context, module) {
  const { status } = context;
  const options = { style: "small", about: `${module.name} ${shortDigest(module.digest)}` };
  const from = module.digest === status.active.digest ? "active" : undefined;
  const candidate = from ? status.active : module;
  return [
    !module.stock &&
      changeButton(context, "Remove", () => removeModule(status, module), {
        ...options,
        hindrance: whyKept(module, status),
      }),
    changeButton(context, "Shadow", () => startShadow(status, candidate), options),
    changeButton(context, "Activate", () => activate(status, candidate, from), {
      ...options,
      hindrance: experimentInTheWay(status),
    }),
  ];
}

/**
 * @param {Module} module
 * @param {Status} status
 */
function whyKept(module, { active, previous, shadow, experiment }) {
  const isIn = (/** @type {PolicyId | null | undefined} */ policy) => usesModule(policy, module);
  const why =
    (experiment?.turn && (isIn(experiment.a) || isIn(experiment.b)) && "it is in the experiment") ||
    (isIn(active) && "it is active") ||
    (isIn(shadow?.policy) && "it is in shadow") ||
    (isIn(previous) && "a rollback would return to it");
  return why && `${module.name} cannot be removed while ${why}`;
}

/**
 * @param {Module} module
 * @param {number} now
 */
function origin({ stock, stored, by, signature, source }, now) {
  if (stock) return quiet("stock");
  return [
    ago(stored, now),
    by && [" by ", name(by)],
    signature && quiet(", with a signature"),
    source && h("div.quiet", {}, name(source)),
  ];
}

/**
 * @param {Module} module
 * @param {Status} status
 */
function standing(module, { active, shadow, ejected, untrusted }) {
  const uses = { active: [active], shadow: shadow ? [shadow.policy] : [], ejected, untrusted };
  return Object.entries(uses).map(([use, all]) => {
    const own = all.filter((it) => usesModule(it, module));
    return own.length > 0 && h("span", { title: own.map(policyText).join("\n") }, " ", badge(use));
  });
}
