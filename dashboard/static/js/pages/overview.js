// Backlog and use over time, and why work waits.

import { get } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { amount, count, number, percent, reasonText, resourceName } from "../format.js";
import { badge, empty, heading, panel, share, since, table, tabs, tile } from "../parts.js";
import { link } from "../route.js";
import { groupLabel } from "./work.js";

const LOOKS = { cpu: "blue", memory: "violet", "card-memory": "orange", "nvidia.com/gpu": "green", "claimed-gpus": "teal" };
const SPANS = [["15m", "15 minutes"], ["2h", "2 hours"], ["24h", "24 hours"]];

export const title = () => "Overview";
export const load = ({ query }) => get(["overview"], query);

export function draw({ points, step, reasons, longest, unbound, scheduler }) {
  const now = points.at(-1);
  const resources = Object.keys(LOOKS).filter((name) => points.some((each) => each.capacity?.[name] || each.use?.[name]));
  const stuck = reasons.filter((each) => each.standing).reduce((sum, each) => sum + each.count, 0);
  const backlog = [
    { name: "Waiting", look: "amber", value: (point) => point.groups && (point.groups.waiting ?? 0) },
    { name: "Running", look: "green", value: (point) => point.groups && (point.groups.running ?? 0) },
  ];
  return [
    heading("Overview", tabs("Time span", "span", SPANS)),
    h(
      "div.tiles",
      {},
      tile("Running", number(now.groups.running), "PodGroups"),
      tile("Waiting", number(now.groups.waiting), stuck ? `PodGroups; ${number(stuck)} cannot start as is` : "PodGroups"),
      now.use && resources.map((name) => useTile(name, now)),
    ),
    h(
      "div.pair",
      {},
      panel("Backlog", chart(points, step, backlog, number)),
      panel("Use", useChart(points, step, resources), h("span.muted", {}, now.capacity ? "Share of the cluster" : "Share of the span's peak")),
      panel("Why work waits", reasons.length ? reasonBars(reasons) : empty(noReasons(scheduler, now.groups.waiting, unbound))),
      panel("Waiting longest", longestTable(longest)),
    ),
  ];
}

function noReasons(scheduler, waiting, unbound) {
  if (!scheduler.answers) return "No reason is stored.";
  if (waiting) return "The scheduler has not said why yet.";
  if (unbound) return `No job waits to start, but running ones have ${count(unbound, "pod")} without a node. Each job's page says why.`;
  return unbound === 0 ? "The scheduler holds nothing back." : "No job waits to start.";
}

function useTile(name, { use, capacity }) {
  const used = amount(name, use[name] ?? 0);
  if (!capacity) return tile(resourceName(name), used, "in use");
  return tile(resourceName(name), percent(use[name] ?? 0, capacity[name]), `${used} of ${amount(name, capacity[name] ?? 0)}`);
}

function useChart(points, step, resources) {
  const now = points.at(-1);
  if (!now.use) return empty("You may not list pods here, so their use is hidden.");
  if (!resources.length) return empty("Nothing is in use.");
  const series = resources.map((name) => {
    const peak = Math.max(...points.map((point) => point.use?.[name] ?? 0));
    const whole = (point) => (now.capacity ? point.capacity?.[name] : peak);
    const value = (point) => (point.use && whole(point) ? (100 * (point.use[name] ?? 0)) / whole(point) : null);
    return { name: resourceName(name), look: LOOKS[name], value };
  });
  return chart(points, step, series, (value) => `${Math.round(value)}%`);
}

function reasonBars(reasons) {
  const bar = ({ reason, count: groups, standing }) =>
    h(
      "li",
      { key: reason },
      h("span", {}, h("a", { href: link(["podgroups"], { reason }) }, reasonText(reason)), standing && badge("needs a change", "bad")),
      h("strong", {}, number(groups)),
      h("div.track", {}, h("i", { class: standing ? "red" : "amber", style: { width: share(groups, reasons[0].count) } })),
    );
  return h("ul.reasons", {}, reasons.map(bar));
}

function longestTable(groups) {
  const columns = [
    ["PodGroup", (row) => h("a", { href: link(["podgroups", row.namespace, row.name]), title: row.name }, groupLabel(row.name)), "name"],
    ["Queue", (row) => row.queue],
    ["Why", (row) => reasonText(row.reason)],
    ["Age", (row) => since(row.created), "figure"],
  ];
  return table(columns, groups, (row) => `${row.namespace}/${row.name}`, "No job waits to start.");
}
