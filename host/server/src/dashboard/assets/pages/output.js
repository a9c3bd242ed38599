// The end of a task's stdout or stderr, as it grows.

import { Refused, keepRefusal, requestFile, route } from "../api.js";
import { bytes, capital, sentence } from "../format.js";
import { h } from "../view.js";
import { card, empty } from "../widgets/layout.js";
import { quiet } from "../widgets/text.js";
import { downloadLink } from "./files.js";

/** @import { Context, Task } from "../types.js" */

/** How much of the end is shown. */
const WINDOW_BYTES = 64 * 1024;
// eslint-disable-next-line no-control-regex -- A terminal's colours would show as litter.
const TERMINAL_CODES = /\x1b\[[0-9;?]*[A-Za-z]/g;

/** @typedef {{ task: string, offset: number, size: number, content: Uint8Array<ArrayBuffer> }} Part */

/** What has been read of each stream of the task that was shown last. @type {Map<string, Part>} */
const tails = new Map();

/**
 * Asks only for what is new, unless more than a window's worth is.
 * @param {Context} context
 * @param {Task} task
 * @param {string} path
 * @returns {Promise<Part>}
 */
async function readTail({ signal }, { id, framework_id: framework, since }, path) {
  const task = [framework, id, since].join("\n");
  const read = async (/** @type {number} */ offset) => {
    const query = { framework, path, offset, length: WINDOW_BYTES };
    const { headers, blob } = await requestFile(route`cluster/tasks/${id}/file`, { query, signal });
    return {
      task,
      offset: Number(headers.get("Proffer-Offset")),
      size: Number(headers.get("Proffer-Size")),
      content: new Uint8Array(await blob.arrayBuffer()),
    };
  };
  const known = tails.get(path);
  if (known?.task !== task) return read(-WINDOW_BYTES);
  const end = known.offset + known.content.length;
  const next = await read(end);
  if (next.size < end || next.size > end + WINDOW_BYTES) return read(-WINDOW_BYTES);
  const joined = new Uint8Array(known.content.length + next.content.length);
  joined.set(known.content);
  joined.set(next.content, known.content.length);
  const content = joined.subarray(-WINDOW_BYTES);
  return { ...next, content, offset: end + next.content.length - content.length };
}

/**
 * @param {Context} context
 * @param {Task} task
 * @param {"stdout" | "stderr"} stream
 */
export async function outputCard(context, task, stream) {
  const tail = await readTail(context, task, stream).catch(keepRefusal);
  if (tail instanceof Refused) {
    const title = tail.status === 404 && !task.has_ended ? "Nothing yet" : "Not available";
    return card(stream, null, empty(title, capital(sentence(tail.message))));
  }
  tails.set(stream, tail);
  if (tail.size === 0) return card(stream, null, empty(task.has_ended ? "Empty" : "Nothing yet"));
  // As a stream, so that a character of which only a part has been written is held back.
  const text = new TextDecoder().decode(tail.content, { stream: true }).replace(TERMINAL_CODES, "");
  const extent =
    tail.offset > 0
      ? `the last ${bytes(tail.content.length)} of ${bytes(tail.size)}`
      : bytes(tail.size);
  return card(
    stream,
    [quiet(extent), downloadLink(task, stream)],
    h(
      "pre.output",
      { tabindex: 0, role: "group", "aria-label": `Text of ${stream}`, "data-follows": true },
      text,
    ),
  );
}
