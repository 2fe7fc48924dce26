// Requests to the native API.

import { noteTime } from "./clock.js";
import { session } from "./session.js";

export class ApiError extends Error {
  /** `mayHaveActed` says that the request may have done its work in spite of the error. */
  constructor({ code, message, retry, mayHaveActed = false }) {
    super(message);
    Object.assign(this, { code, retry, mayHaveActed });
  }
}

const unansweredKeys = new Map(); // By request.

/** Takes fetch's options, `query`, `json`, and `via` for fetch. Returns a good response or throws. */
export async function request(
  method,
  path,
  { query, json, headers, via = fetch, ...options } = {},
) {
  const url = query ? `${path}?${new URLSearchParams(query)}` : path;
  const asked = Date.now();
  const response = await via(url, {
    method,
    headers: {
      ...session.headers,
      ...(json && { "Content-Type": "application/json" }),
      ...headers,
    },
    body: json && JSON.stringify(json),
    credentials: "omit",
    ...options,
  }).catch((error) => {
    throw options.signal?.aborted ? error : unreachable("The server cannot be reached.");
  });
  noteTime(response, asked);
  if (response.ok) return response;
  if (response.status === 401 && session.me) session.signOut();
  const body = await response.json().catch(() => null);
  if (!body?.message) throw unreachable(`The answer was ${response.status}.`);
  const mayHaveActed = response.status >= 500 && !response.headers.has("Retry-After");
  throw new ApiError({ ...body, mayHaveActed });
}

export async function call(method, path, options) {
  const response = await request(method, path, options);
  if (response.status === 204) return null;
  return response.json().catch((error) => {
    throw options?.signal?.aborted ? error : unreachable("The answer was cut short.");
  });
}

/** For a route that takes an Idempotency-Key. A repeat after a lost answer makes nothing new. */
export async function callOnce(method, path, options) {
  const name = JSON.stringify([method, path, options?.json]);
  const key = unansweredKeys.get(name) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  const wasUnanswered = unansweredKeys.delete(name);
  try {
    return await call(method, path, { ...options, headers: { "Idempotency-Key": key } });
  } catch (error) {
    if (error.mayHaveActed || wasUnanswered) unansweredKeys.set(name, key);
    throw error;
  }
}

/** A DELETE. What has already gone, as it has after a lost answer, counts as deleted. */
export async function remove(path, options) {
  try {
    await call("DELETE", path, options);
  } catch (error) {
    if (error.code !== "not_found") throw error;
  }
  return true;
}

export const get = (path, options) => call("GET", path, options);

/** A response's body, piece by piece. Leaving the loop early ends the transfer. */
export async function* chunksOf(response) {
  const reader = response.body.getReader();
  try {
    for (let next; !(next = await reader.read()).done;) yield next.value;
  } finally {
    reader.cancel().catch(() => {});
  }
}

const unreachable = (message) =>
  new ApiError({ code: "unreachable", message, retry: true, mayHaveActed: true });
