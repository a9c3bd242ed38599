// Requests to the master's own routes.

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */
/** @typedef {{ query?: Query, body?: Blob | object, signal?: AbortSignal }} Options */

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

/** The request may or may not have reached the master. */
export class Unanswered extends Error {
  /** @param {unknown} cause */
  constructor(cause) {
    const isLate = cause instanceof DOMException && cause.name === "TimeoutError";
    super(`The master did not answer${isLate ? " in time" : ""}.`, { cause });
  }
}

/** Another master leads. The security policy keeps this page from talking to it. */
export class NotLeading extends Error {
  constructor() {
    super("This master no longer leads.");
  }
}

/**
 * A tag for paths, which encodes each value as one segment.
 * @param {TemplateStringsArray} parts
 * @param {string[]} segments
 */
export const route = (parts, ...segments) => String.raw(parts, ...segments.map(encodeURIComponent));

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
 * @param {string} path Under `/proffer/v1/`.
 * @param {Query} query
 */
export function url(path, query) {
  // The page's own address may hold a password, which `fetch` refuses.
  const base = location.origin + location.pathname;
  return new URL(`proffer/v1/${path}${queryString(query)}`, base).href;
}

/** @param {unknown} cause */
const unanswered = (cause) => Promise.reject(new Unanswered(cause));

/**
 * Gives a successful answer, whose body is yet to be read.
 * @param {string} method
 * @param {string} path
 * @param {Options} [options]
 */
async function open(method, path, { query = {}, body, signal } = {}) {
  const isFile = body instanceof Blob;
  const type = isFile ? "application/octet-stream" : "application/json";
  const response = await fetch(url(path, query), {
    method,
    headers: body ? { "Content-Type": type } : {},
    body: isFile ? body : body && JSON.stringify(body),
    redirect: "manual",
    cache: "no-store",
    signal,
  }).catch(unanswered);
  if (response.type === "opaqueredirect") throw new NotLeading();
  if (response.ok) return response;
  const text = await response.text().catch(unanswered);
  const isJson = response.headers.get("Content-Type") === "application/json";
  const message = isJson ? JSON.parse(text).error : text;
  throw new Refused(response.status, message || `the master answered ${response.status}`);
}

/**
 * @param {Parameters<typeof open>} asked
 * @returns {Promise<any>}
 */
export async function request(...asked) {
  return (await open(...asked)).json().catch(unanswered);
}

/**
 * @param {string} path
 * @param {Options} [options]
 */
export async function requestFile(path, options) {
  const response = await open("GET", path, options);
  return { headers: response.headers, blob: await response.blob().catch(unanswered) };
}

/**
 * For `catch`, where a refusal is something to show in place of the answer.
 * @param {unknown} error
 */
export function keepRefusal(error) {
  if (error instanceof Refused) return error;
  throw error;
}

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));
