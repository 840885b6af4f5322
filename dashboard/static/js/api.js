// Calls to the server. A viewer's token lives in this tab only, and travels only in a header.

import { secret } from "./secret.js";

const TOKEN = "pyroclast-token";

export class Refusal extends Error {
  constructor(status, message, wantsSecret = false) {
    super(message);
    this.status = status;
    this.wantsSecret = wantsSecret;
  }
}

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

export const get = (parts, query = {}) => call(parts, query, {});

export const post = (parts, body) =>
  call(parts, {}, { method: "POST", body: JSON.stringify(body) });

async function call(parts, query, options) {
  const headers = { "Content-Type": "application/json" };
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  else if (secret.get()) headers.Authorization = `Token ${secret.get()}`;
  const url = `api/${parts.map(encodeURIComponent).join("/")}?${new URLSearchParams(query)}`;
  let response;
  try {
    response = await fetch(url, { ...options, headers, signal: AbortSignal.timeout(120_000) });
  } catch {
    throw new Refusal(0, "The dashboard's server does not answer.");
  }
  const body = await response.json().catch(() => null);
  if (response.ok && body !== null) return body;
  const wantsSecret = /^token\b/i.test(response.headers.get("WWW-Authenticate") ?? "");
  throw new Refusal(response.status, body?.error ?? `The server answered ${response.status}.`, wantsSecret);
}
