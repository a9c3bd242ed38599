// Requests to the master's own routes.

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/** The master answered, and said no. */
export class Refused extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Another master leads. The security policy keeps this page from talking to it. */
export class NotLeading extends Error {
  constructor() {
    super("This master no longer leads.");
  }
}

/**
 * @param {Query} query
 * @returns {string} With its `?`, or empty.
 */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text}`;
}

/**
 * @param {string} method
 * @param {string} path Under `/proffer/v1/`.
 * @param {{ query?: Query, body?: Blob | object, signal?: AbortSignal }} [options]
 * @returns {Promise<any>}
 */
export async function request(method, path, { query = {}, body, signal } = {}) {
  // Not relative to the page, whose address may hold a password, which `fetch` refuses.
  const url = new URL(
    `proffer/v1/${path}${queryString(query)}`,
    location.origin + location.pathname,
  );
  const isFile = body instanceof Blob;
  const response = await fetch(url, {
    method,
    headers: body
      ? { "Content-Type": isFile ? "application/octet-stream" : "application/json" }
      : {},
    body: isFile ? body : body && JSON.stringify(body),
    redirect: "manual",
    cache: "no-store",
    signal,
  });
  if (response.type === "opaqueredirect") throw new NotLeading();
  if (response.ok) return response.json();
  const isJson = response.headers.get("Content-Type") === "application/json";
  const message = isJson ? (await response.json()).error : await response.text();
  throw new Refused(response.status, message || `the master answered ${response.status}`);
}

/**
 * @param {unknown} error
 * @returns {string}
 */
export function reason(error) {
  if (error instanceof TypeError) return "The master did not answer.";
  if (error instanceof DOMException && error.name === "TimeoutError") {
    return "The master did not answer in time.";
  }
  return error instanceof Error ? error.message : String(error);
}
