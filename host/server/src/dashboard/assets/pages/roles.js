// The table of roles.

import { setQuota, setWeight } from "../changes/roles.js";
import { amounts, number } from "../format.js";
import { h } from "../view.js";
import { changeButton } from "../widgets/buttons.js";
import { empty } from "../widgets/layout.js";
import { actionColumn } from "../widgets/table.js";
import { NOTHING, name } from "../widgets/text.js";
import { usageColumns } from "./columns.js";
import { listing } from "./listing.js";

/** @import { Amounts, RoleRow } from "../types.js" */
/** @import { Layout } from "./listing.js" */

/** @param {Amounts} all */
function amountList(all) {
  const lines = Object.entries(all).map(([key, value]) =>
    h("div.nowrap", { key }, name(amounts({ [key]: value }))),
  );
  return lines.length > 0 ? lines : NOTHING;
}

/** @param {RoleRow} role */
const againstQuota = ({ guarantees, limits, consumed }) =>
  Object.fromEntries(
    Object.keys({ ...guarantees, ...limits }).map((it) => [it, consumed[it] ?? 0]),
  );

/** @type {Layout<RoleRow>} */
const ROLES = {
  title: "Roles",
  noun: "roles",
  key: (it) => it.name,
  whenEmpty: () =>
    empty(
      "No roles",
      "A role appears once it has a framework, a weight, a quota or a reservation.",
    ),
  tools: (context) => [
    changeButton(context, "Set a weight", () => setWeight(context.status)),
    changeButton(context, "Set a quota", () => setQuota(context.status)),
  ],
  columns: (context) => [
    { title: "Role", sort: "name", cell: (it) => h("strong", {}, name(it.name)) },
    { title: "Weight", style: "number", cell: (it) => number(it.weight) },
    { title: "Frameworks", style: "number", cell: (it) => number(it.frameworks) },
    ...usageColumns(context.cluster),
    { title: "Guarantee", cell: (it) => amountList(it.guarantees) },
    { title: "Limit", cell: (it) => amountList(it.limits) },
    { title: "Counts against quota", cell: (it) => amountList(againstQuota(it)) },
    { title: "Reserved", cell: (it) => amountList(it.reserved) },
    actionColumn((it) => {
      const options = { style: "small", about: `of ${it.name}` };
      return [
        changeButton(context, "Weight", () => setWeight(context.status, it), options),
        changeButton(context, "Quota", () => setQuota(context.status, it), options),
      ];
    }),
  ],
};

export const roles = listing(ROLES);
