// One Job or PodGroup: its state, why it waits, and what can be done to it.

import { get } from "../api.js";
import { act, actionButton } from "../dialogs.js";
import { h } from "../dom.js";
import { age, amounts, moment, number, reasonText } from "../format.js";
import { badge, heading, panel, phaseBadge, table, tile } from "../parts.js";
import { current, go, link } from "../route.js";
import { drawAttempts } from "./attempts.js";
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
    data.why && why(data.why),
    note && h("p.notice", { key: "note" }, note),
    h(
      "div.tiles",
      { key: "facts" },
      tile("Queue", h("a", { href: link([place.parts[0]], { queue: row.queue }) }, row.queue), row.priority && `Priority ${row.priority}`),
      data.why?.place && tile("Place in line", number(data.why.place), "when the reason was stored"),
      tile("Running pods", number(row.running), `${number(data.minimum)} must start together`),
      isJob && tile("Restarts", number(data.retries)),
      tile("Age", age(row.created), moment(row.created)),
    ),
    (isJob || data.tasks.length > 0 || amounts(data.needs)) && panel("Tasks", tasks(data.tasks), !isJob && h("span.muted", {}, amounts(data.needs))),
    drawTab(data, place),
    isJob && drawAttempts(data.attempts, place),
  ];
}

function relative({ row, group, owner }, isJob) {
  const ownerName = owner?.isJob ? h("a", { href: link(["jobs", row.namespace, owner.name]) }, owner.name) : owner?.name;
  return [
    owner && [` · made by ${owner.kind} `, ownerName],
    isJob && group && [" · ", h("a", { href: link(["podgroups", row.namespace, group]) }, "its PodGroup")],
  ];
}

function why({ reason, standing, explanation, advice, asOf }) {
  return h(
    "section.why",
    { key: "why", class: standing && "standing", "aria-label": "Why it waits" },
    h("h2", {}, reasonText(reason), standing && badge("needs a change", "bad")),
    h("p", {}, explanation),
    advice && h("p", {}, h("strong", {}, "What would help: "), advice),
    asOf && h("p.muted", {}, `${reason} · figures as of ${moment(Date.parse(asOf) / 1000)}`),
  );
}

/** A PodGroup that a Job made is controlled through that Job. */
function actions({ row, uid, owner, mayCommand, mayDelete }, path, isJob) {
  if (!isJob && owner?.isJob) return h("a.button", { href: link(["jobs", row.namespace, owner.name]) }, "Open its Job");
  const button = (verb, allowed, onclick) => actionButton(verb, uid, allowed, onclick, { key: verb === "Delete" });
  const remove = async () => {
    const loss = isJob ? "Its pods and their logs go with it." : "Those of its pods that have not started will wait for it.";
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
  const columns = [
    ["Task", (task) => task.name, "name"],
    ["Image", (task) => task.images.join(", ")],
    ["Each pod asks for", (task) => amounts(task.request)],
    ["Pods", (task) => Object.entries(task.phases).map(([phase, pods]) => [badge(phase), ` ${number(pods)} `])],
    ["Minimum / replicas", (task) => `${number(task.minimum)} / ${number(task.replicas)}`, "figure"],
  ];
  return table(columns, rows, (task) => task.name, "Its pods name no tasks.");
}
