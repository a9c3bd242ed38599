// Columns that several of the cluster's tables have.

import { amount, amounts } from "../format.js";
import { usage } from "../widgets/meters.js";
import { optional } from "../widgets/text.js";

/** @import { Amounts, Cluster } from "../types.js" */
/** @import { Column } from "../widgets/table.js" */

/** The resources that have columns of their own. */
export const MAIN = ["cpus", "mem"];

/**
 * @template {{ used: Amounts, offered: Amounts, total?: Amounts }} Row
 * @param {Cluster} cluster
 * @returns {Column<Row>[]}
 */
export const usageColumns = (cluster) =>
  MAIN.map((resource) => ({
    title: `${resource} allocated`,
    sort: resource,
    cell: (it) => usage(resource, it, it.total ?? cluster.total, "total" in it),
  }));

/**
 * @template {{ resources: Amounts }} Row
 * @returns {Column<Row>[]}
 */
export const amountColumns = () => [
  ...MAIN.map((title) => ({
    title,
    sort: title,
    style: "number",
    cell: (/** @type {Row} */ it) => amount(title, it.resources[title]),
  })),
  { title: "Other", cell: (it) => optional(amounts(it.resources, MAIN)) },
];
