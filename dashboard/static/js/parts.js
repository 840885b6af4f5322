// Small pieces that several pages use.

import { h } from "./dom.js";
import { age, moment, number } from "./format.js";
import { current, varied, vary } from "./route.js";

const TONES = new Map(
  Object.entries({
    good: "Running Open",
    warn: "Pending Inqueue Restarting Closing Unknown Warning",
    bad: "Failed Terminated",
    done: "Completed Succeeded Completing",
  }).flatMap(([tone, states]) => states.split(" ").map((state) => [state, tone])),
);
let typing;

export const badge = (text, tone = TONES.get(text)) => h("span.badge", { class: tone }, text);
export const phaseBadge = ({ phase, suspended }) => badge(!suspended ? phase : phase === "Aborted" ? "Suspended" : "Suspending");
export const empty = (text) => h("p.empty", {}, text);
export const since = (seconds) => h("span", { title: moment(seconds) }, age(seconds));
export const share = (part, whole) => `${whole ? Math.min(100, (100 * part) / whole) : 0}%`;
export const legend = (items) => h("ul.legend", {}, items.map(([look, text]) => h("li", {}, h("i", { class: look }), text)));

export function heading(title, ...beside) {
  return h("div.heading", {}, h("h1", {}, title), beside);
}

export function panel(title, content, aside) {
  return h("section.panel", { key: title, "aria-label": title }, h("div.panel-head", {}, h("h2", {}, title), aside), content);
}

export function tile(label, value, note) {
  return h("div.tile", { role: "group", "aria-label": label }, h("span.muted", {}, label), h("strong", {}, value), h("span.muted", {}, note));
}

/** Each column is `[heading, cell(row), class]`. */
export function table(columns, rows, keyOf, otherwise) {
  if (!rows.length) return empty(otherwise);
  const head = h("tr", {}, columns.map(([title, , look]) => h("th", { scope: "col", class: look }, title)));
  const line = (row) => h("tr", { key: keyOf(row) }, columns.map(([, cell, look]) => h("td", { class: look }, cell(row))));
  return h("div.scroll", {}, h("table", {}, h("thead", {}, head), h("tbody", {}, rows.map(line))));
}

export function pager({ page, pages, total }) {
  if (pages < 2) return null;
  const turn = (rel, text, to) =>
    h("button", { rel, "aria-disabled": String(to < 1 || to > pages), onclick: () => to >= 1 && to <= pages && vary({ page: to }) }, text);
  const where = h("span.muted", {}, `Page ${number(page)} of ${number(pages)} · ${number(total)} in all`);
  return h("div.pager", { key: "pager" }, where, turn("prev", "Previous", page - 1), turn("next", "Next", page + 1));
}

export function searchField(placeholder) {
  const oninput = ({ target }) => {
    const q = target.value;
    clearTimeout(typing);
    typing = setTimeout(() => target.isConnected && vary({ q }), 150);
  };
  return h("input", { type: "search", "aria-label": "Search", placeholder, value: current().query.q ?? "", oninput });
}

/** A list that sets `setting` in the address. Options are `[value, text]`. */
export function choice(label, setting, options, chosen = current().query[setting] ?? "", also = {}) {
  const all = options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen]];
  const option = ([value, text]) => h("option", { key: value, value, selected: value === chosen }, text);
  const onchange = ({ target }) => vary({ [setting]: target.value, ...also });
  return h("select", { key: setting, "aria-label": label, onchange }, all.map(option));
}

/** Links that set `setting` in the address. The first is the default. */
export function tabs(label, setting, options) {
  const chosen = current().query[setting] ?? options[0][0];
  const tab = ([value, text]) => h("a", { href: varied({ [setting]: value }), "aria-current": value === chosen && "true" }, text);
  return h("nav.tabs", { "aria-label": label }, options.map(tab));
}
