// The queue tree, with a bar for each resource.

import { get } from "../api.js";
import { act, actionButton } from "../dialogs.js";
import { h } from "../dom.js";
import { amount, number, resourceName } from "../format.js";
import { badge, heading, legend, share, table } from "../parts.js";
import { link, varied } from "../route.js";
import { drawLine } from "./line.js";

const LEGEND = [["blue", "Used"], ["orange", "Borrowed"], ["deserved", "Deserved"], ["capability", "Capability"]];

const PER_USER = new Map([["gpus", "GPUs"], ["running", "Running jobs"], ["cpu", "CPUs"], ["memory", "Memory"]]);
const SETTINGS = new Map([
  ["quota", (model) => (model === "gpus" ? "GPUs" : `${model} GPUs`)],
  ["per-user", (key) => `${PER_USER.get(key)} per user`],
  ["max-running-jobs", () => "Running jobs"],
  ["max-run-time", () => "Time limit"],
  ["min-run-time", () => "Not evicted for"],
  ["preemptible", () => "Preemptible"],
  ["max-priority", () => "Highest priority"],
  ["provisioning-class", () => "Provisioning class"],
  ["provisioning-parameters", () => "Provisioning parameters"],
  ["allow-user", () => "Users"],
  ["allow-group", () => "Groups"],
  ["allow-namespace", () => "Namespaces"],
]);

export const title = () => "Queues";
export const load = ({ query }) => get(["queues"], query);

export function draw(data) {
  const hidden = [heading("Queues"), h("p.notice", {}, "You may not list queues, so only the lines of your own work are shown.")];
  return [data.queues ? tree(data) : hidden, data.line && drawLine(data)];
}

function tree({ queues, capacity, sharesHidden, mayCommand }) {
  const resources = [...new Set(queues.flatMap((queue) => Object.keys(queue.bars)))].sort();
  const columns = [
    ["Queue", name],
    ...resources.map((resource) => meters(resource, queues, capacity?.[resource])),
    ...(queues.some((queue) => queue.policy.length) ? [["Policy", policy]] : []),
    [h("span.unseen", {}, "Action"), (queue) => !queue.root && button(queue, mayCommand), "figure"],
  ];
  return [
    heading("Queues", legend(LEGEND)),
    sharesHidden && h("p.notice", {}, "You may not read the scheduler's state, so the deserved shares are those that the queues themselves state."),
    !capacity && h("p.notice", {}, "You may not list nodes, so the bars only compare the queues with each other."),
    h("section.panel", {}, table(columns, queues, (queue) => queue.uid, "There are no queues.")),
  ];
}

function name(queue) {
  const borrowing = !queue.root && Object.values(queue.bars).some((bar) => bar.borrowed);
  const onclick = () => document.querySelector("[aria-label=Line]")?.scrollIntoView();
  const text = `${number(queue.waiting)} waiting`;
  const waiting = queue.waiting ? h("a.more", { href: varied({ line: queue.name }), title: "Show its line", onclick }, text) : text;
  const href = queue.leaf && link(["podgroups"], { queue: queue.name });
  return h(
    "div.queue",
    { class: queue.depth && "child", style: { "--depth": queue.depth } },
    h("div", {}, h("a", { href }, queue.name), badge(queue.state), borrowing && badge("Borrowing", "accent")),
    h("span.muted", {}, `${number(queue.running)} running · `, waiting, !queue.root && ` · weight ${queue.weight}`),
    queue.warnings.map((warning) => h("p.notice.warn", {}, warning)),
  );
}

/** A queue's own settings. They hold for the queues under it too. */
function policy(queue) {
  const line = ({ setting, of, limit, used }) => {
    const label = SETTINGS.get(setting)(of);
    const use = setting === "per-user" ? [h("strong", {}, limit), ` (largest user: ${used})`] : [h("strong", {}, used || limit), used && ` of ${limit}`];
    return h("li", {}, h("span.muted", {}, `${label}: `), use);
  };
  return h("ul.policy", {}, queue.policy.map(line));
}

/** A column's bars share one scale, which is the cluster's capacity unless something exceeds it. */
function meters(resource, queues, capacity) {
  const bars = queues.map((queue) => queue.bars[resource]).filter(Boolean);
  const scale = Math.max(capacity ?? 0, ...bars.map((bar) => Math.max(bar.used, bar.deserved ?? 0)));
  const cell = ({ root, bars: { [resource]: bar } }) => {
    if (!bar) return null;
    const [figure, track, limits] = meter(resource, bar, scale, root && capacity);
    const hasScale = !root || capacity || bar.capability; // the root's use alone would always fill its bar
    return [figure, hasScale && track, limits];
  };
  return [resourceName(resource), cell, "meter"];
}

function meter(resource, { used, deserved, capability, borrowed }, scale, capacity) {
  const whole = Math.max(scale, capability ?? 0);
  const text = (value) => amount(resource, value);
  const mark = (look, value) => value != null && h("b", { key: look, class: look, style: { left: share(value, whole) } });
  const limits = [capacity && `of ${text(capacity)} in the cluster`, deserved != null && `deserves ${text(deserved)}`, capability != null && `at most ${text(capability)}`];
  return [
    h("div", {}, h("strong", {}, text(used)), borrowed > 0 && h("span.borrowed", {}, ` ${text(borrowed)} borrowed`)),
    h(
      "div.track",
      {},
      h("i.blue", { style: { width: share(used - borrowed, whole) } }),
      h("i.orange", { style: { width: share(borrowed, whole) } }),
      mark("deserved", deserved),
      mark("capability", capability),
    ),
    h("div.limits.muted", {}, limits.filter(Boolean).map((each) => h("span", {}, each))),
  ];
}

function button({ name: queue, uid, state }, allowed) {
  const verb = state === "Open" ? "Close" : "Open";
  const warning = verb === "Close" && "It and the queues under it will take no new work. Running work goes on.";
  const onclick = () => act(["queues", queue], uid, verb, warning);
  return actionButton(verb, uid, allowed, onclick, { "aria-label": `${verb} ${queue}` });
}
