// Calls to the server. A viewer's token lives in this tab only, and travels only in a header.

import { secret } from "./secret.js";

const TOKEN = "pyroclast-token";

let staleFor = null;

/** By how many seconds the server's copy of the cluster was behind at its last answer, or null. */
export const lag = () => staleFor;

/** With `unsure`, what was asked for may have been done all the same. */
export class Refusal extends Error {
  constructor(status, message, { wantsSecret = false, unsure = false }) {
    super(message);
    Object.assign(this, { status, wantsSecret, unsure });
  }
}

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

export const get = (parts, query = {}) => call(parts, query, { signal: AbortSignal.timeout(30_000) });

export const post = (parts, body) =>
  call(parts, {}, { method: "POST", body: JSON.stringify(body), signal: AbortSignal.timeout(120_000) });

async function call(parts, query, options) {
  const headers = { "Content-Type": "application/json" };
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  else if (secret.get()) headers.Authorization = `Token ${secret.get()}`;
  const url = `api/${parts.map(encodeURIComponent).join("/")}?${new URLSearchParams(query)}`;
  let response;
  try {
    response = await fetch(url, { ...options, headers });
  } catch {
    throw new Refusal(0, "The dashboard's server does not answer.", { unsure: true });
  }
  const body = await response.json().catch(() => null);
  const age = response.headers.get("Pyroclast-Stale-For");
  staleFor = age && Number(age);
  if (response.ok && body !== null) return body;
  const wantsSecret = /^token\b/i.test(response.headers.get("WWW-Authenticate") ?? "");
  const unsure = response.status === 504 || (!body?.error && (response.ok || response.status >= 500));
  throw new Refusal(response.status, body?.error ?? `The server answered ${response.status}.`, { wantsSecret, unsure });
}
