// One Job or PodGroup: its state, why it waits, and what can be done to it.

import { get } from "../api.js";
import { act, actionButton } from "../dialogs.js";
import { h } from "../dom.js";
import { age, amounts, moment, number, reasonText } from "../format.js";
import { badge, heading, panel, phaseBadge, table, tile } from "../parts.js";
import { current, go, link } from "../route.js";
import { drawAttempts } from "./attempts.js";
import { startsIn } from "./line.js";
import { drawTab, loadTab } from "./detail_tabs.js";

export const title = ({ parts }) => parts[2];

export async function load(place) {
  const data = await get(place.parts, { page: place.query.page ?? "" });
  return { ...data, tab: await loadTab(data, place) };
}

export function draw(data, place) {
  const { row } = data;
  const isJob = place.parts[0] === "jobs";
  const note = row.suspended ? "It is suspended: it has no running pods and no place in line until it is resumed." : data.note;
  return [
    h("p.crumbs", {}, h("a", { href: link([place.parts[0]]) }, isJob ? "Jobs" : "PodGroups"), ` / ${row.namespace}`, relative(data, isJob)),
    heading(row.name, data.deleting ? badge("Deleting") : phaseBadge(row), h("div.actions", {}, actions(data, place.parts, isJob))),
    data.why && why(data.why, data.scheduler),
    !data.why && data.scheduler && !data.scheduler.silence && h("p.notice", { key: "unexplained" }, unexplained(data, isJob)),
    note && h("p.notice", { key: "note" }, note),
    h(
      "div.tiles",
      { key: "facts" },
      tile("Queue", h("a", { href: link([place.parts[0]], { queue: row.queue }) }, row.queue), row.priority && `Priority ${row.priority}`),
      data.place && inLine(data.place, data.answeredAt),
      row.progress ? trials(data) : tile("Running pods", number(row.running), `${number(data.minimum)} must start together`),
      isJob && !row.progress && tile("Restarts", number(data.retries)),
      tile("Age", age(row.created), moment(row.created)),
    ),
    (isJob || data.tasks.length > 0 || amounts(data.needs)) && panel("Tasks", tasks(data.tasks), !isJob && h("span.muted", {}, amounts(data.needs))),
    isJob && !row.progress && drawAttempts(data, place),
    drawTab(data, place),
  ];
}

function relative({ row, group, owner }, isJob) {
  const ownerName = owner?.isJob ? h("a", { href: link(["jobs", row.namespace, owner.name]) }, owner.name) : owner?.name;
  return [
    owner && [` · made by ${owner.kind} `, ownerName],
    isJob && group && [" · ", h("a", { href: link(["podgroups", row.namespace, group]) }, "its PodGroup")],
  ];
}

function trials({ row, failures }) {
  const listed = h("a", { href: link(["jobs"], { array: `${row.namespace}/${row.name}` }) }, number(row.size));
  return [tile("Trials", listed, row.progress), failures.count > 0 && tile("Failed trials", number(failures.count), `Indexes: ${failures.indexes}`)];
}

function inLine({ position, length, start }, now) {
  return [
    tile("Place in line", number(position), `of ${number(length)} in its queue`),
    start ? tile("Expected start", startsIn(start, now), h("span", { title: moment(start) }, "by declared run times")) : tile("Expected start", "–", "Declared run times do not tell"),
  ];
}

function unexplained({ group, heldBack }, isJob) {
  if (heldBack === false) return "The scheduler holds none of its pods back.";
  if (isJob && !group) return "It has no PodGroup that you can see. If that lasts, check that the controllers are running.";
  return "The scheduler has not said why it waits.";
}

function why({ source, reason, standing, explanation, advice, asOf, rest }, scheduler) {
  const when = asOf ? ` at ${moment(Date.parse(asOf) / 1000)}` : "";
  const awaited = scheduler && !scheduler.answers && !scheduler.silence ? "The scheduler has not answered yet. " : "";
  const origin = {
    scheduler: `The scheduler's answer${when}.`,
    stored: `${awaited}This is the stored reason${asOf ? `, as it was${when}` : ""}. It may be out of date.`,
    controllers: "As the Job controller reports it.",
  };
  return h(
    "section.why",
    { key: "why", class: standing && "standing", "aria-label": "Why it waits" },
    h("h2", {}, rest && `${number(rest.waiting)} of its ${number(rest.of)} pods ${rest.waiting === 1 ? "waits" : "wait"}: `, reasonText(reason), standing && badge("needs a change", "bad")),
    h("p", {}, explanation),
    advice && h("p", {}, h("strong", {}, "What would help: "), advice),
    h("p.muted", {}, `${reason} · ${origin[source]}`),
  );
}

/** A PodGroup that a Job made is controlled through that Job. */
function actions({ row, uid, owner, mayCommand, mayDelete }, path, isJob) {
  if (!isJob && owner?.isJob) return h("a.button", { href: link(["jobs", row.namespace, owner.name]) }, "Open its Job");
  const button = (verb, allowed, onclick) => actionButton(verb, uid, allowed, onclick, { key: verb === "Delete" });
  const remove = async () => {
    const loss = isJob ? `Its ${row.progress ? "trials" : "pods"} and their logs go with it.` : "Those of its pods that have not started will wait for it.";
    const done = await act(path, uid, "Delete", `${loss} This cannot be undone.`);
    if (done && String(current().parts) === String(path)) go(link([path[0]]));
  };
  const suspend = () => act(path, uid, "Suspend", "Its pods are stopped. When you resume it, they start from the beginning.");
  return [
    isJob && ["Pending", "Running", "Restarting"].includes(row.phase) && button("Suspend", mayCommand, suspend),
    isJob && ["Aborting", "Aborted"].includes(row.phase) && button("Resume", mayCommand, () => act(path, uid, "Resume")),
    button("Delete", mayDelete, remove),
  ];
}

function tasks(rows) {
  const waitsFor = ({ waitsFor: names = [] }) => names.length > 0 && `Waits for ${names.length > 1 ? "tasks" : "task"} ${names.join(", ")}`;
  const columns = [
    ["Task", (task) => task.name, "name"],
    ["Image", (task) => task.images.join(", ")],
    ["Each pod asks for", (task) => [amounts(task.request), ...(task.claims ?? [])].filter(Boolean).join(" · ")],
    ["Pods", (task) => [Object.entries(task.phases).map(([phase, pods]) => [badge(phase), ` ${number(pods)} `]), waitsFor(task)]],
    ["Minimum / replicas", (task) => `${number(task.minimum)} / ${number(task.replicas)}`, "figure"],
  ];
  return table(columns, rows, (task) => task.name, "Its pods name no tasks.");
}
