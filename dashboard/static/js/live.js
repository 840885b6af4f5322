// Keeps the current page fresh. A hidden tab asks for nothing.

import { h, render } from "./dom.js";

const PERIOD = 2000;
const main = document.getElementById("main");
const problem = document.getElementById("problem");

let shown = null;
let latest = 0;
let timer;

/** `view` has `key`, `title`, `load()`, `draw(data)` and `onSignedOut()`. Null stops updates. */
export function show(view) {
  const moved = shown !== null && view?.key !== shown.key;
  if (view?.key !== shown?.key) render(main, h("p.empty", { key: "loading" }, "Loading…"));
  if (moved) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  shown = view;
  return refresh();
}

export async function refresh() {
  clearTimeout(timer);
  const [view, turn] = [shown, ++latest];
  if (!view) return report("");
  const outcome = await view.load().then((data) => ({ data }), (error) => ({ error }));
  if (turn !== latest) return;
  timer = setTimeout(() => document.hidden || refresh(), PERIOD);
  if (outcome.error) return fail(view, outcome.error);
  report("");
  render(main, h("div.page", { key: view.key }, view.draw(outcome.data)));
}

function fail(view, { status, message, wantsSecret }) {
  if (status === 401) return view.onSignedOut(message, wantsSecret);
  const refused = status >= 400 && status < 500 && status !== 429;
  if (!refused) return report(`${message} Trying again; what you see may be out of date.`);
  report("");
  const content = [h("h1", {}, view.title), h("section.panel", {}, h("p.empty", { role: "alert" }, message))];
  render(main, h("div.page", { key: "refused" }, content));
}

function report(text) {
  render(problem, text);
  problem.hidden = !text;
}

document.addEventListener("visibilitychange", () => document.hidden || refresh());
