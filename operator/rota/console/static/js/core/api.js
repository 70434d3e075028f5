// Calls the console's server. Each request carries the key from the link that `rota console` printed. The gateway
// uses a cookie instead, and takes the header as proof that one of its own pages sent the request.

import { signInSoon } from "./sign-in.js";

const STORED_KEY = "rota.key";

export class RequestError extends Error {
  /** A status of 0 means that the server gave no answer. */
  constructor(status, message, field = "") {
    super(message);
    Object.assign(this, { status, field });
  }
}

/** Moves the key from the URL into local storage, because people copy and share URLs. */
export function storeKeyFromUrl() {
  const found = location.hash.match(/^#key=([\w-]+)/);
  if (!found) return false;
  localStorage.setItem(STORED_KEY, found[1]);
  history.replaceState(null, "", "#/");
  return true;
}

export function queryText(query) {
  const entries = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return entries.length ? `?${new URLSearchParams(entries)}` : "";
}

export const get = async (path, query = {}, signal) =>
  (await send(path + queryText(query), { signal })).json();

export const post = async (path, body) =>
  (await send(path, { method: "POST", body: JSON.stringify(body) })).json();

/** Yields each line of a response, parsed as JSON, as it arrives. */
export async function* getLines(path, query, signal) {
  const reader = (await send(path + queryText(query), { signal })).body
    .pipeThrough(new TextDecoderStream())
    .getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    for (const line of lines) yield JSON.parse(line);
  }
}

async function send(path, options) {
  const headers = { "X-Rota-Key": localStorage.getItem(STORED_KEY) ?? "none" };
  const response = await fetch(`/api/${path}`, { ...options, headers }).catch(() => {
    throw new RequestError(0, "The console's server does not answer. Is it still running?");
  });
  if (response.ok) return response;
  const { message, field, signIn } = await response.json().catch(() => ({}));
  if (signIn) signInSoon(signIn);
  throw new RequestError(
    response.status,
    message ?? `The console's server answered ${response.status}; see its log`,
    field,
  );
}
