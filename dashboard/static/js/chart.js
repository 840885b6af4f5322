// Line and bar charts over time, with a read-out under the pointer. A missing value leaves a gap.

import { h, render } from "./dom.js";
import { clock, moment } from "./format.js";
import { legend, share } from "./parts.js";

const SHORTEST = 60;
const tip = document.body.appendChild(h("div.tip", { hidden: true }));

/** Each series has `name`, `look` and `value(point)`. Points have `at`, `step` seconds apart. */
export function chart(points, step, series, label) {
  const end = points.at(-1).at;
  const start = Math.min(points[0].at, end - SHORTEST);
  const top = ceiling(Math.max(...series.flatMap(({ value }) => points.map((point) => value(point) ?? 0))));
  const place = (point, value) => [(1000 * (point.at - start)) / (end - start), 100 - (100 * value) / top];
  const paths = series.map((each) => runs(points, step, each.value).map((run) => line(run, each, place)));
  const readings = (point) => series.map(({ name, look, value }) => [look, `${name} ${value(point) == null ? "–" : label(value(point))}`]);
  const onpointermove = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const at = start + ((event.clientX - box.left) / box.width) * (end - start);
    const nearest = points.reduce((a, b) => (Math.abs(b.at - at) < Math.abs(a.at - at) ? b : a));
    showTip(event, moment(nearest.at), readings(nearest));
  };
  const plot = h("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none", "aria-hidden": "true", onpointermove, onpointerleave: hideTip }, paths);
  const rules = [0, top / 2, top].map((value) => h("div.rule", { style: { bottom: share(value, top) } }, h("span", {}, label(value))));
  const times = h("div.times", {}, [start, (start + end) / 2].map((at) => h("span", {}, clock(at))), h("span", {}, "now"));
  return h("figure.chart", { class: series.length > 2 && "crowded" }, h("div.plot", {}, rules, plot), times, h("figcaption", {}, legend(readings(points.at(-1)))));
}

/** Stacked bars, one for each of `starts`. Each series has `name`, `look` and a value for each bar in `values`. */
export function bars(starts, series, label, when) {
  const sum = (values) => values.reduce((a, b) => a + b, 0);
  const highest = Math.max(...starts.map((_, at) => sum(series.map(({ values }) => values[at]))));
  const unit = 10 ** Math.floor(Math.log10(highest) - 1);
  const top = unit * ceiling(highest / unit);
  const bar = (start, at) => {
    const present = series.filter(({ values }) => values[at]);
    const readings = present.map(({ name, look, values }) => [look, `${name} ${label(values[at])}`]);
    const parts = present.map(({ look, values }) => h("i", { class: look, style: { height: share(values[at], top) } }));
    const text = `${when(start)}: ${readings.map(([, reading]) => reading).join(", ") || "nothing"}`;
    return h("div", { key: start, role: "img", "aria-label": text, onpointermove: (event) => showTip(event, when(start), readings) }, parts);
  };
  const rules = [0, top / 2, top].map((value) => h("div.rule", { style: { bottom: share(value, top) } }, h("span", {}, label(value))));
  const times = h("div.times", {}, [starts[0], starts[starts.length >> 1], starts.at(-1)].map((at) => h("span", {}, when(at))));
  const totals = series.map(({ name, look, values }) => [look, `${name} ${label(sum(values))}`]);
  return h("figure.chart", {}, h("div.plot", {}, rules, h("div.bars", { onpointerleave: hideTip }, starts.map(bar))), times, h("figcaption", {}, legend(totals)));
}

/** A round number at or above `value`, whose half is whole. */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  const tops = [1, 2, 4, 6, 8, 10].map((times) => times * unit);
  return tops.find((top) => top >= Math.max(value, 2));
}

function runs(points, step, value) {
  const found = [];
  let last = -Infinity;
  for (const point of points.filter((each) => value(each) != null)) {
    if (point.at - last > 3 * step) found.push([]);
    found.at(-1).push(point);
    last = point.at;
  }
  return found;
}

function line(run, { look, value }, place) {
  const spots = run.map((point) => place(point, value(point)));
  const d = `M${spots.join("L")}h0`;
  return [h("path.area", { class: look, d: `${d}V100H${spots[0][0]}Z` }), h("path.line", { class: look, d })];
}

function showTip(event, title, readings) {
  render(tip, h("span.muted", {}, title), legend(readings));
  tip.hidden = false;
  tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8)}px`;
  tip.style.top = `${event.clientY + 14}px`;
}

function hideTip() {
  tip.hidden = true;
}

addEventListener("hashchange", hideTip);
