// The lower half of a detail page: pods, events, logs or YAML. Only the open tab is loaded.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, number } from "../format.js";
import { badge, choice, empty, pager, since, table, tabs } from "../parts.js";
import { link, varied } from "../route.js";

const TABS = new Map([
  ["pods", { name: "Pods", load: async () => null, draw: pods }],
  ["events", { name: "Events", load: (_, { parts }) => get([...parts, "events"]), draw: events }],
  ["logs", { name: "Logs", load: loadLog, draw: log }],
  ["yaml", { name: "YAML", load: (_, { parts }) => get([...parts, "yaml"]), draw: yaml }],
]);
const LINES = ["500", "2000", "10000"];
const opened = ({ query }) => TABS.get(query.tab) ?? TABS.get("pods");

/** A tab that cannot be loaded says why, and leaves the rest of the page working. */
export function loadTab(data, place) {
  return opened(place).load(data, place).then((value) => ({ value }), (error) => ({ problem: error.message }));
}

export function drawTab(data, place) {
  const tab = opened(place);
  const head = h("div.panel-head", {}, tabs("Details", "tab", [...TABS].map(([value, { name }]) => [value, name])));
  return h("section.panel", { key: "tabs" }, head, h("div", { key: tab.name }, tab.draw(data, place)));
}

/** As `gpu-0, gpu-1 of gpu.nvidia.com/node-1`. */
function claimed(ids) {
  const byPool = new Map();
  for (const id of ids) {
    const at = id.lastIndexOf("/");
    byPool.set(id.slice(0, at), [...(byPool.get(id.slice(0, at)) ?? []), id.slice(at + 1)]);
  }
  return [...byPool].map(([pool, names]) => `${names.join(", ")} of ${pool}`).join("; ");
}

/** A finished pod's annotations may be gone, and NVIDIA's own plugin writes none. */
function gpus(pod, attempts, devices) {
  if (devices) return claimed(devices);
  if (pod.slices.length) return pod.slices.map(([id]) => id).join(", ");
  const runs = ["Succeeded", "Failed"].includes(pod.phase) ? (attempts?.items ?? []).flatMap((each) => each.pods) : [];
  const run = runs.find((each) => each.name === pod.name);
  const total = run?.gpuCount ?? pod.holds["nvidia.com/gpu"];
  return run?.gpus.join(", ") || (total > 0 && count(total, "GPU"));
}

function pods({ pods: page, attempts, devices }) {
  if (!page) return empty("You may not list pods here.");
  const columns = [
    ["Pod", (pod) => h("a", { href: varied({ tab: "logs", pod: pod.name, container: "", page: page.page }), title: "Show its log" }, pod.name), "name"],
    ["Phase", (pod) => [badge(pod.phase), " ", pod.reason]],
    ["Node", (pod) => (pod.node && (pod.slices.length || devices[pod.uid]) ? h("a", { href: link(["cards"], { q: pod.node }) }, pod.node) : pod.node)],
    [Object.keys(devices).length ? "Devices" : "GPUs", (pod) => gpus(pod, attempts, devices[pod.uid])],
    ["Restarts", (pod) => number(pod.restarts), "figure"],
    ["Age", (pod) => since(pod.created), "figure"],
  ];
  return [table(columns, page.items, (pod) => pod.uid, "It has no pods."), pager(page)];
}

function events({ tab }) {
  const columns = [
    ["Age", (event) => since(event.seen)],
    ["Reason", (event) => badge(event.reason, event.type === "Warning" ? "warn" : "")],
    ["About", (event) => (event.kind === "Pod" ? event.name : event.kind)],
    ["Message", (event) => event.message, "prose"],
    ["Count", (event) => number(event.count), "figure"],
  ];
  return tab.problem ? empty(tab.problem) : table(columns, tab.value, (event) => event.id, "There are no recent events.");
}

function yaml({ tab }) {
  return tab.problem ? empty(tab.problem) : h("pre", { tabindex: 0, "aria-label": "YAML" }, tab.value.text);
}

function logSource(data, { query }) {
  const listed = data.pods?.items ?? [];
  const name = query.pod ?? listed[0]?.name;
  const containers = listed.find((pod) => pod.name === name)?.containers ?? [];
  return { listed, name, containers, container: query.container ?? containers[0] ?? "" };
}

async function loadLog(data, place) {
  const { name, container } = logSource(data, place);
  const { lines = "", previous = "" } = place.query;
  return name && get(["pods", place.parts[1], name, "log"], { container, lines, previous });
}

function log(data, place) {
  const { listed, name, containers, container } = logSource(data, place);
  if (!name) return empty(data.pods ? "It has no pods, so it has no logs." : "You may not list pods here.");
  const { value, problem } = data.tab;
  const stay = { page: place.query.page };
  const filters = h(
    "div.filters",
    {},
    choice("Pod", "pod", listed.map((pod) => [pod.name, pod.name]), name, { ...stay, container: "" }),
    choice("Container", "container", containers.map((each) => [each, each]), container, stay),
    choice("Run", "previous", [["", "This run"], ["true", "The run before"]], undefined, stay),
    choice("Lines", "lines", LINES.map((each) => [each, `Last ${number(Number(each))} lines`]), place.query.lines ?? LINES[0], stay),
  );
  if (problem || !value.text) return [filters, empty(problem ?? "The log is empty.")];
  return [
    filters,
    value.cut && h("p.notice", {}, "These lines exceed 1 MiB, so the latest are left out. Use kubectl logs to read them."),
    h("div.log", { key: name, tabindex: 0, role: "log", "aria-live": "off", "aria-label": "Log" }, h("pre", {}, value.text)),
  ];
}
