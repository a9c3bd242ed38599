// A page that shows one of the cluster's tables. The master searches, sorts and pages it.

import { linkHere, wholeNumber } from "../address.js";
import { number } from "../format.js";
import { h } from "../view.js";
import { empty, heading } from "../widgets/layout.js";
import { table } from "../widgets/table.js";
import { ROWS, controls, lastOffset, pager, sortHeader } from "./listing-controls.js";

/** @import { Cluster, Context, Listing, Page } from "../types.js" */
/** @import { Child } from "../view.js" */
/** @import { Column } from "../widgets/table.js" */

/** These read best from A to Z, or from the oldest. Other columns start with the greatest. */
const ASCENDING = ["name", "state", "framework", "last_offer"];

/**
 * @template Row
 * @typedef {object} Layout
 * @property {string} title
 * @property {string} noun Its route, too.
 * @property {string} [sort] The column that it is sorted by at first.
 * @property {boolean} [hasEnded] Whether rows that have ended can be asked for.
 * @property {(row: Row) => string} key
 * @property {(context: Context) => Child} [tools]
 * @property {(context: Context, now: number) => Column<Row>[]} columns
 * @property {(cluster: Cluster) => Child} whenEmpty
 */

/**
 * @template Row
 * @param {Layout<Row>} layout
 * @returns {Page}
 */
export function listing(layout) {
  return async (context) => {
    const selection = select(layout, context);
    const page = await fetchRows(context, layout.noun, selection);
    return () => [
      heading(layout.title, [controls(layout, selection), layout.tools?.(context)]),
      h("div.card", {}, results(layout, context, selection, page)),
    ];
  };
}

/** @typedef {ReturnType<typeof select>} Selection */

/**
 * What the address asks for. Whatever in it makes no sense has its default.
 * @template Row
 * @param {Layout<Row>} layout
 * @param {Context} context
 */
function select(layout, context) {
  const { search, framework, agent, ...query } = context.query;
  const asked = layout.columns(context, 0).find((it) => it.sort && it.sort === query.sort);
  const sort = asked?.sort ?? layout.sort ?? "name";
  /** @type {(text: string | undefined | false, otherwise: boolean) => boolean} */
  const flag = (text, otherwise) => text === "true" || (text !== "false" && otherwise);
  return {
    search,
    framework,
    agent,
    sort,
    descending: flag(asked && query.descending, !ASCENDING.includes(sort)),
    // Whoever searches wants the thing found, even if it has ended.
    ended: layout.hasEnded && flag(query.ended, Boolean(search)),
    offset: wholeNumber(query.offset) ?? 0,
  };
}

/**
 * @param {Context} context
 * @param {string} noun
 * @param {Selection} selection
 * @returns {Promise<Listing<any> & { offset: number }>}
 */
async function fetchRows({ get }, noun, selection) {
  const from = async (/** @type {number} */ offset) => ({
    ...(await get(`cluster/${noun}`, { ...selection, offset, limit: ROWS })),
    offset,
  });
  const page = await from(selection.offset);
  // The table may have shrunk under the reader.
  return page.rows.length === 0 && page.count > 0 ? from(lastOffset(page.count)) : page;
}

/**
 * @template Row
 * @param {Layout<Row>} layout
 * @param {Context} context
 * @param {Selection} selection
 * @param {Listing<Row> & { offset: number }} page
 */
function results(layout, context, { search, framework, agent, sort, descending }, page) {
  const { title, noun, key } = layout;
  const leftOut = page.ended_left_out ?? 0;
  const ended =
    leftOut > 0 &&
    h(
      "p.more",
      {},
      `${number(leftOut)} that ${leftOut === 1 ? "has ended is" : "have ended are"} left out. `,
      h("a", { href: linkHere({ ended: true, offset: null }) }, `Show ended ${noun}`),
    );
  if (page.count === 0) {
    if (ended) return [empty(`No current ${noun}`), ended];
    return search || framework || agent
      ? empty(`No ${noun} match`)
      : layout.whenEmpty(context.cluster);
  }
  const header = (/** @type {Column<Row>} */ column) => sortHeader(column, sort, descending);
  return [
    table(title, layout.columns(context, page.now), page.rows, key, header),
    pager(page.offset, page),
    ended,
  ];
}
