// Saves one of the master's answers as a file. A plain link would hide why the master refused.

import { reason, requestFile } from "./api.js";
import { bytes, sentence } from "./format.js";
import { insist, tell } from "./widgets/notice.js";

/** The browser needs the address only until it has begun to save. */
const KEEP_MS = 60_000;

/**
 * @param {string} name The file's, unless the master gives one.
 * @param {string} path
 * @param {import("./api.js").Query} [query]
 */
export async function download(name, path, query) {
  insist("Fetching the file…");
  try {
    const { headers, blob } = await requestFile(path, { query });
    const given = headers.get("Content-Disposition")?.match(/filename="([^"]+)"/)?.[1];
    const href = URL.createObjectURL(blob);
    Object.assign(document.createElement("a"), { href, download: given ?? name }).click();
    setTimeout(() => URL.revokeObjectURL(href), KEEP_MS);
    tell(`Downloaded ${given ?? name} (${bytes(blob.size)}).`);
  } catch (error) {
    insist(`Nothing was downloaded: ${sentence(reason(error))}`);
  }
}
