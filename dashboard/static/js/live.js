// Keeps the current page fresh, and says when it is not. A hidden tab asks for nothing.

import { lag } from "./api.js";
import { h, render } from "./dom.js";
import { moment } from "./format.js";

const PERIOD = 2000;
const OVERDUE = 6000; // without a good answer for this long, a page is out of date
const main = document.getElementById("main");
const problem = document.getElementById("problem");

let shown = null;
let drawn = null; // the last good answer: its data, and when that was true
let latest = 0;
let timer, watchdog;

/**
 * `view` has `key`, `title`, `load()`, `draw(data)` and `onSignedOut()`. With `needsNoData` it is
 * drawn at once. Null stops updates.
 */
export function show(view) {
  const moved = shown !== null && view?.key !== shown.key;
  if (view?.key !== shown?.key) {
    drawn = null;
    render(main, h("p.empty", { key: "loading" }, "Loading…"));
    expectAnswer();
  }
  if (moved) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  shown = view;
  if (view?.needsNoData) redraw();
  return refresh();
}

export async function refresh() {
  clearTimeout(timer);
  const [view, turn] = [shown, ++latest];
  if (!view) {
    clearTimeout(watchdog);
    return report("");
  }
  const outcome = await view.load().then((data) => ({ data }), (error) => ({ error }));
  if (turn !== latest) return;
  timer = setTimeout(() => document.hidden || refresh(), PERIOD);
  if (outcome.error) return fail(view, outcome.error);
  drawn = { data: outcome.data, at: Date.now() / 1000 - (lag() ?? 0) };
  report(lag() === null ? "" : "The dashboard has lost touch with the cluster.");
  expectAnswer();
  redraw();
}

/** Draw the last answer again, for a change that is the page's own. */
export function redraw() {
  if (!drawn && !shown?.needsNoData) return;
  render(main, h("div.page", { key: shown.key }, silence(drawn?.data?.scheduler), shown.draw(drawn?.data)));
}

function silence(scheduler) {
  if (!scheduler?.silence) return null;
  const tone = scheduler.silence === "NotRunning" ? "bad" : "warn";
  const stored = !shown.needsNoData && scheduler.silence !== "NotServed" && " Any reasons, shares and reservations here are those that it last stored.";
  return h("p.notice", { key: "scheduler", class: tone, role: "alert" }, h("strong", {}, scheduler.notice), stored);
}

function expectAnswer() {
  clearTimeout(watchdog);
  watchdog = setTimeout(() => problem.hidden && report("No answer has come for a while."), OVERDUE);
}

function fail(view, { status, message, wantsSecret }) {
  if (status === 401) return view.onSignedOut(message, wantsSecret);
  const refused = status >= 400 && status < 500 && status !== 429;
  if (!refused) return report(message);
  // An API server that is starting refuses what it will soon allow.
  if (lag() !== null) return report("The dashboard has lost touch with the cluster.");
  drawn = null;
  report("");
  expectAnswer();
  const content = [h("h1", {}, view.title), h("section.panel", {}, h("p.empty", { role: "alert" }, message))];
  render(main, h("div.page", { key: "refused" }, content));
}

function report(cause) {
  const dated = drawn && !shown.needsNoData;
  const age = dated ? `This page is out of date: it shows the cluster as of ${moment(drawn.at)}.` : "This page may be out of date.";
  // The first time stands, so that the alert is not read out again at each refresh.
  if (!cause || problem.cause !== cause || problem.view !== shown.key) render(problem, cause && `${age} ${cause} Trying again.`);
  Object.assign(problem, { hidden: !cause, cause, view: shown?.key });
}

document.addEventListener("visibilitychange", () => document.hidden || refresh());
