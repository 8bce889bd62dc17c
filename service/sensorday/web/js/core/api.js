// The dashboard's only way to the service: the public API, with the signed-in token.

import { parseExact } from "./numbers.js";
import { pointerReleased } from "./pointer.js";

// A browser runs six requests at a time, and the wait of the others would count towards their timeout.
const AT_ONCE = 4;
const BUSY_ATTEMPTS = 20;
const TIMEOUT_MS = 20_000;

/** The folder of this page, so that the service can live under a path of a proxy. */
export const serviceUrl = new URL("./", location.href).href;

let bearer = null;

export function useToken(token) {
  bearer = token;
}

export function authorization(token = bearer) {
  return token ? { Authorization: `Bearer ${token}` } : {};
}

export class ApiError extends Error {
  constructor(message, status, code) {
    super(message);
    this.status = status;
    this.code = code;
  }

  /** Whether the same request may succeed later. Status 0 stands for no answer. */
  get isTemporary() {
    return this.status === 0 || this.status === 408 || this.status === 429 || this.status >= 500;
  }
}

/** Escapes all but letters, digits and `-_.`, which is also safe inside any shell, Python or C string. */
export function pathSegment(text) {
  if (text === "." || text === "..") {
    throw new Error(`A browser cannot address the id "${text}". Use an id with a letter or a digit in it.`);
  }
  return encodeURIComponent(text).replace(/[!'()*~]/g, (char) => `%${char.charCodeAt(0).toString(16).toUpperCase()}`);
}

export function devicePath(deviceId, ...rest) {
  return ["devices", ...[deviceId, ...rest].map(pathSegment)].join("/");
}

/** An array repeats its parameter; null, undefined and "" leave it out. */
export function queryString(query) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return new URLSearchParams(pairs.filter(([, value]) => (value ?? "") !== "")).toString();
}

/**
 * One whole answer, as `{response, blob}`. It fails once nothing has come for `timeout` ms, so a long download goes on
 * for as long as it makes progress.
 */
async function fetchWhole(url, init, { signal, timeout = TIMEOUT_MS, onProgress }) {
  const stalled = new AbortController();
  let timer;
  const restartTimer = () => {
    clearTimeout(timer);
    timer = setTimeout(() => stalled.abort(), timeout);
  };
  const chunks = [];
  try {
    restartTimer();
    const response = await fetch(url, { ...init, signal: AbortSignal.any([stalled.signal, signal ?? []].flat()) });
    const reader = response.body?.getReader();
    for (let chunk; (chunk = (await reader?.read())?.value);) {
      restartTimer();
      chunks.push(chunk);
      onProgress?.(chunk.length, chunk);
    }
    return { response, blob: new Blob(chunks, { type: response.headers.get("Content-Type") ?? "" }) };
  } catch {
    signal?.throwIfAborted();
    const cause = chunks.length ? "The service’s answer broke off" : "The service does not answer";
    throw new ApiError(`${cause}. Check that it is running and that you are online.`, 0);
  } finally {
    clearTimeout(timer);
  }
}

/**
 * The body of a successful answer, as a Blob. `onProgress(bytes, piece)` is called for each piece of it.
 * A `body` goes as JSON, unless it is a Blob. Requests with the same `key` make one note, user or token between them.
 * A read waits out a 503, which is how a cold range answers while it is being packed.
 */
export async function request(path, { method = "GET", query = {}, body, token = bearer, key, ...options } = {}) {
  const url = new URL(`v1/${path}`, serviceUrl);
  url.search = queryString(query);
  const isJson = body && !(body instanceof Blob);
  const headers = {
    ...authorization(token),
    ...(isJson && { "Content-Type": "application/json" }),
    ...(key && { "Idempotency-Key": key }),
  };
  // Chromium's cache would make a request wait behind a hung one for the same address.
  const init = { method, headers, body: isJson ? JSON.stringify(body) : body, cache: "no-store" };
  for (let attempt = 1; ; attempt++) {
    const { response, blob } = await fetchWhole(url, init, options);
    if (response.ok) return blob;
    const waitSeconds = Number.parseFloat(response.headers.get("Retry-After"));
    if (response.status === 503 && method === "GET" && waitSeconds >= 0 && attempt < BUSY_ATTEMPTS) {
      await new Promise((resolve) => setTimeout(resolve, waitSeconds * 1000));
      continue;
    }
    const problem = await new Response(blob).json().catch(() => null);
    const message = problem?.detail ?? `The service answered ${response.status}. Its log has the cause.`;
    const error = new ApiError(message, response.status, problem?.code);
    if (error.status === 401 && token && token === bearer) {
      dispatchEvent(new CustomEvent("tokenrefused", { detail: error }));
    }
    throw error;
  }
}

export async function send(method, path, options) {
  const text = await (await request(path, { method, ...options })).text();
  await pointerReleased();
  options?.signal?.throwIfAborted();
  return text ? parseExact(text) : null;
}

export function get(path, query, signal) {
  return send("GET", path, { query, signal });
}

/** Up to `query.limit` entries of the list `name`. Pages may be short or empty, so this follows the cursor. */
export async function getPage(path, name, query, signal) {
  const entries = [];
  let cursor = query.cursor;
  do {
    const page = await get(path, { ...query, cursor, limit: query.limit - entries.length }, signal);
    entries.push(...page[name]);
    cursor = page.nextCursor;
  } while (cursor !== null && entries.length < query.limit);
  return { entries, cursor };
}

export function getReadings(deviceId, query, signal) {
  return getPage(devicePath(deviceId, "readings"), "readings", query, signal);
}

/** Like `Promise.all(items.map(work))`, a few at a time. */
export async function mapFew(items, work) {
  const results = [];
  let next = 0;
  const runner = async () => {
    for (let place; (place = next++) < items.length;) results[place] = await work(items[place]);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, runner));
  return results;
}

/** For `.catch`: null for a device that has been deleted, or has left the token's reach. */
export function nullIfUnreachable(error) {
  return error.status === 403 ? null : nullIfMissing(error);
}

/** For `.catch`: null in place of a 404. */
export function nullIfMissing(error) {
  if (error.status === 404) return null;
  throw error;
}
