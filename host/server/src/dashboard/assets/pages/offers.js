// The table of open offers.

import { span } from "../format.js";
import { empty } from "../widgets/layout.js";
import { agentLink, ago, frameworkLink, name, quiet } from "../widgets/text.js";
import { amountColumns } from "./columns.js";
import { listing } from "./listing.js";

/** @import { OfferRow } from "../types.js" */
/** @import { Layout } from "./listing.js" */

/** @type {Layout<OfferRow>} */
const OFFERS = {
  title: "Open offers",
  noun: "offers",
  key: (it) => it.id,
  whenEmpty: () =>
    empty(
      "No open offers",
      "An offer stays here until its framework answers, which is usually at once.",
    ),
  columns: (_, now) => [
    { title: "Agent", sort: "name", cell: (it) => agentLink(it.agent_id, it.agent) },
    {
      title: "Framework",
      sort: "framework",
      cell: (it) => frameworkLink(it.framework_id, it.framework),
    },
    { title: "Role", cell: (it) => name(it.role) },
    ...amountColumns(),
    { title: "Made", sort: "since", cell: (it) => ago(it.since, now) },
    {
      title: "Expires",
      cell: (it) => (it.expires === null ? quiet("never") : `in ${span(it.expires - now)}`),
    },
  ],
};

export const offers = listing(OFFERS);
