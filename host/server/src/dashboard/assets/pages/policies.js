// The active policy, its faults and proposals, and the modules and tables that it could use.

import { link } from "../address.js";
import { h } from "../view.js";
import { changeButton } from "../widgets/buttons.js";
import { card, heading } from "../widgets/layout.js";
import { learnNames, policyName } from "../widgets/policy.js";
import { table } from "../widgets/table.js";
import { ago, badge } from "../widgets/text.js";
import { activeCard } from "./active.js";
import { downloadCapture } from "./administration.js";
import { dataCard } from "./data.js";
import { moduleCard } from "./modules.js";
import { activeProposals } from "./preemption.js";

/** @import { Fault, Module, Page, Status } from "../types.js" */
/** @import { Column } from "../widgets/table.js" */

/** @type {Page} */
export async function policies(context) {
  const { status, get } = context;
  /** @type {Module[]} */
  const modules = await get("modules");
  learnNames(modules);
  const capture = changeButton(context, "Capture the latest", () => downloadCapture(true), {
    about: "fault",
  });
  return () => [
    heading(
      "Policies",
      h("a", { href: link("history", { about: "policy" }) }, "History of policies"),
    ),
    activeCard(context),
    status.faults.length > 0 && card("Recent faults", capture, faultTable(status)),
    activeProposals(status),
    dataCard(context),
    moduleCard(context, modules),
  ];
}

/** @param {Status} status */
function faultTable({ faults, now }) {
  /** @type {Column<Fault>[]} */
  const columns = [
    { title: "When", cell: (it) => ago(it.at, now) },
    { title: "Policy", style: "nowrap", cell: (it) => policyName(it.policy) },
    { title: "Kind", cell: (it) => badge("failed", it.kind) },
    { title: "What went wrong", style: "prose", cell: (it) => it.message },
  ];
  return table("Faults", columns, faults.toReversed(), (it) => faults.indexOf(it));
}
