// A Job's attempts. One of them has its pods listed: the chosen one, or the latest if the pods are gone.

import { h } from "../dom.js";
import { count, moment, number, period } from "../format.js";
import { badge, panel, table } from "../parts.js";
import { varied } from "../route.js";

const NAMED = 4;

export function drawAttempts({ attempts: { items, leftOut }, pods: existing }, { query }) {
  if (!items.length) return null;
  const opened = items.find((each) => String(each.number) === query.attempt) ?? (existing?.total ? null : items.find((each) => each.pods.length));
  const columns = [
    ["Attempt", (each) => number(each.number), "name"],
    ...times,
    ["Nodes", (each) => listed(each.nodes, each.nodeCount, "node")],
    ["GPUs", gpus],
    ["Outcome", (each) => outcome(each, each.culprit ? `Pod ${each.culprit}` : "It"), "outcome"],
    [h("span.unseen", {}, "Pods"), (each) => each.pods.length > 0 && each !== opened && podsLink(each, query), "figure"],
  ];
  const dropped = Object.entries(leftOut).map(([reason, often]) => `${number(often)} ${reason}`);
  const aside = dropped.length > 0 && h("span.muted", {}, `Not kept: ${dropped.join(", ")}`);
  return panel("Attempts", [table(columns, items, (each) => each.number), opened && pods(opened)], aside);
}

const times = [
  ["Started", ({ started }) => started && moment(started), "time"],
  ["Ran for", ({ started, ended }) => started && period((ended ?? Date.now() / 1000) - started), "time"],
];
const gpus = (run) => listed(run.gpus, run.gpuCount, "GPU");
const podsLink = (attempt, { page }) => h("a.more", { href: varied({ attempt: attempt.number, page }) }, "Its pods");

function pods({ number: attempt, culprit, pods: runs, podsLeftOut }) {
  const above = (run) => run.name === culprit && run === runs[0]; // its message is the attempt's
  const columns = [
    ["Pod", (run) => run.name, "name"],
    ...times,
    ["Node", (run) => run.node],
    ["GPUs", gpus],
    ["Outcome", (run) => outcome(above(run) ? { ...run, message: "" } : run, "It"), "outcome"],
  ];
  const title = `Pods that ended in attempt ${attempt}`;
  return h(
    "section.runs",
    { "aria-label": title },
    h("div.panel-head", {}, h("h2", {}, title), podsLeftOut > 0 && h("span.muted", {}, `${number(podsLeftOut)} more are not kept`)),
    table(columns, runs, (run) => run.name, "None has."),
  );
}

function outcome({ reason, failed, uneventful, phrase, message, messageLeftOut }, subject) {
  const tone = failed ? "bad" : reason && !uneventful ? "warn" : undefined;
  return [
    h("p", {}, badge(reason || "Running", tone), ` ${subject} ${phrase}.`),
    message && h("pre", { tabindex: 0, "aria-label": "Message" }, messageLeftOut > 0 && "…", message),
  ];
}

function listed(names, total, noun) {
  if (!names.length) return total > 0 && count(total, noun);
  const shown = names.slice(0, NAMED);
  return h("span", { title: names.join(", ") }, shown.join(", "), total > shown.length && ` and ${number(total - shown.length)} more`);
}
