// The table of frameworks.

import { link } from "../address.js";
import { h } from "../view.js";
import { empty } from "../widgets/layout.js";
import { NOTHING, ago, badge, countLink, frameworkLink, optional } from "../widgets/text.js";
import { usageColumns } from "./columns.js";
import { listing } from "./listing.js";

/** @import { Cluster, FrameworkRow } from "../types.js" */
/** @import { Layout } from "./listing.js" */

/** @param {Cluster} cluster */
export const noFrameworks = ({ master }) =>
  empty(
    "No frameworks",
    "Try one with ",
    h("code", {}, `proffer run --master ${master} -- sleep 60`),
  );

/** @param {FrameworkRow} row */
export function whyLink({ id, name, state }) {
  const attributes = {
    href: link("framework", { id }),
    "aria-label": `Why no offers for ${name}?`,
  };
  return state !== "ended" && h("a.nowrap", attributes, "Why no offers?");
}

/** @type {Layout<FrameworkRow>} */
const FRAMEWORKS = {
  title: "Frameworks",
  noun: "frameworks",
  hasEnded: true,
  key: (it) => it.id,
  whenEmpty: noFrameworks,
  columns: ({ cluster }, now) => [
    {
      title: "Framework",
      sort: "name",
      style: "fills",
      cell: (it) => frameworkLink(it.id, it.name),
    },
    { title: "State", sort: "state", cell: (it) => badge(it.state) },
    { title: "Roles", cell: (it) => optional(it.roles.join(", ")) },
    ...usageColumns(cluster),
    {
      title: "Tasks",
      sort: "tasks",
      style: "number",
      cell: (it) => countLink(it.tasks, link("tasks", { framework: it.id })),
    },
    {
      title: "Offers",
      sort: "offers",
      style: "number",
      cell: (it) => countLink(it.offers, link("offers", { framework: it.id })),
    },
    {
      title: "Last offer",
      sort: "last_offer",
      cell: (it) => (it.state === "ended" ? NOTHING : ago(it.last_offer, now)),
    },
    { title: "Explanation", style: "unlabelled", cell: whyLink },
  ],
};

export const frameworks = listing(FRAMEWORKS);
