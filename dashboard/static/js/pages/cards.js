// Every node's GPUs, drawn to scale, with the slices on each.

import { get } from "../api.js";
import { h } from "../dom.js";
import { cardMemory, count, number, percent } from "../format.js";
import { badge, choice, empty, heading, legend, pager, panel, searchField, share, table, tile } from "../parts.js";
import { link } from "../route.js";
import { groupLabel } from "./work.js";

const ONLY = [["", "All nodes"], ["free", "With free memory"], ["stranded", "With stranded memory"], ["claimed", "With reservations"], ["faulty", "Closed or faulty"]];
const PURPOSES = new Map([
  ["repair", "To replace a lost pod"],
  ["eviction", "It has evicted for these"],
  ["seniority", "It has waited longest"],
  ["stage", "For a later stage of its Job"],
]);
const IDLE_FOR = new Map([
  ["repair", "lost pods"],
  ["eviction", "jobs that have evicted"],
  ["seniority", "long waits"],
  ["stage", "later stages"],
  ["move", "moved pods"],
]);
const LOOKS = ["blue", "violet", "green", "teal", "pink"];

export const title = () => "GPUs";
export const load = ({ query }) => get(["cards"], query);

export function draw(data) {
  const { totals, claims, reservedIdle, complete, slicesHidden } = data;
  return [
    heading("GPUs", legend([["blue", "Slice"], ["free", "Free"], ["stranded", "Stranded"], ["claimed", "Reserved"]])),
    !complete && h("p.notice", {}, "You may not list every pod or ResourceClaim. Only the chosen namespace's slices are shown, and what is free is unknown."),
    slicesHidden && h("p.notice", {}, "You may not list ResourceSlices, so any GPUs that come through DRA are not shown."),
    h("div.tiles", { key: "totals" }, tiles(totals, claims, complete), reservedIdle && reservedIdleTile(reservedIdle)),
    h("div.pair", { key: "held" }, complete && strandedPanel(totals.stranded), claims && claimsPanel(claims)),
    h("div.filters", { key: "filters" }, searchField("Search nodes, models, GPUs and pods"), choice("Show", "only", ONLY)),
    data.total ? h("div.nodes", { key: "nodes" }, data.items.map((each) => node(each, complete))) : empty(totals.nodes ? "No node matches." : "No node has GPUs."),
    pager(data),
  ];
}

function tiles(totals, claims, complete) {
  const memory = totals["card-memory"];
  const stranded = totals.stranded.reduce((sum, [, size]) => sum + size, 0);
  return [
    tile("GPUs", number(totals.cards), `on ${count(totals.nodes, "node")}${totals.unhealthy ? `, ${number(totals.unhealthy)} unhealthy` : ""}${totals.cordoned ? `, ${number(totals.cordoned)} cordoned` : ""}`),
    complete && tile("Idle GPUs", number(totals.idle), "with no tenant"),
    complete && memory > 0 && [
      tile("Memory in use", percent(memory - totals.free, memory), `${cardMemory(memory - totals.free)} of ${cardMemory(memory)}`),
      tile("Stranded", cardMemory(stranded), `${percent(stranded, totals.free)} of what is free`),
    ],
    tile("Reservations", claims ? number(claims.total) : "–", claims ? "for waiting work" : "You may not read the scheduler's state"),
  ];
}

function reservedIdleTile(byPurpose) {
  const held = Object.entries(byPurpose).filter(([, gpus]) => gpus > 0);
  const total = held.reduce((sum, [, gpus]) => sum + gpus, 0);
  const parts = held.map(([purpose, gpus]) => `${number(gpus)} for ${IDLE_FOR.get(purpose) ?? purpose}`);
  return tile("Idle and reserved", count(total, "GPU"), parts.join(", ") || "No free GPU is held back");
}

function strandedPanel(causes) {
  const columns = [["Free, but", ([cause]) => cause], ["Memory", ([, size]) => cardMemory(size), "figure"]];
  return panel("Stranded capacity", table(columns, causes, ([cause]) => cause, "All free GPU memory can be used."));
}

function claimsPanel(claims) {
  const nodes = ({ nodes: names }) => (names.length > 3 ? count(names.length, "node") : names.join(", "));
  const columns = [
    ["For", (claim) => h("a", { href: link(["podgroups", claim.namespace, claim.name]) }, groupLabel(claim.name)), "name"],
    ["Why", (claim) => PURPOSES.get(claim.purpose) ?? claim.purpose],
    ["On", nodes],
    ["GPUs", (claim) => number(claim.cards), "figure"],
  ];
  const more = claims.pages > 1 && h("span.muted", {}, `The first ${claims.items.length}`);
  return panel("Reservations", table(columns, claims.items, (claim) => `${claim.namespace}/${claim.name}`, "Nothing is reserved."), more);
}

function node({ name, closed, problem, maintenance, cards }, complete) {
  const models = [...new Set(cards.map((each) => each.model))].join(", ");
  return h(
    "section.panel.node",
    { key: name, "aria-label": name },
    h("div.panel-head", {}, h("h2", {}, name, closed && badge(closed, "bad")), h("span.muted", {}, models)),
    problem && h("p.notice.bad", {}, problem),
    maintenance && h("p.muted", {}, maintenance),
    cards.map((each, index) => card(each, index, complete)),
  );
}

function card({ id, memory, healthy, tenants, claims, free, stranded, cordon }, index, complete) {
  const claimants = claims.map((key) => groupLabel(key.split("/").at(-1))).join(", ");
  const rest = !healthy ? cordon || "unhealthy" : claimants ? `reserved for ${claimants}` : stranded;
  const room = memory ? (free ? `${cardMemory(free)} free` : "full") : tenants.length ? "in use" : "idle";
  return h(
    "div.card",
    { title: [id, rest].filter(Boolean).join(": ") },
    h("span.muted", {}, index),
    h(
      "div.slices",
      { class: !healthy ? "broken" : claimants ? "claimed" : stranded && "stranded" },
      tenants.map((each) => slice(each, memory)),
      rest && h("span", { title: rest }, h("span", {}, rest)),
    ),
    h("span.muted", {}, cordon ? cordon.split(":")[0] : healthy && complete ? room : memory > 0 && cardMemory(memory)),
  );
}

function slice({ namespace, pod, job, group, memory, cores, instance, claim }, whole) {
  const size = claim ? [whole && cardMemory(memory), `ResourceClaim ${claim}`] : whole ? [cardMemory(memory), cores && `${cores}% of cores`, instance && `MIG ${instance}`] : [cores < 100 ? "a time slice" : "the whole GPU"];
  const about = `${namespace}/${pod}: ${size.filter(Boolean).join(", ")}`;
  const href = job ? link(["jobs", namespace, job]) : group && link(["podgroups", namespace, group]);
  const look = LOOKS[[...(job || group)].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 0) % LOOKS.length];
  const style = { width: whole ? share(memory, whole) : share(cores, 100) };
  return h("a.slice", { key: `${namespace}/${pod} ${claim}`, class: look, href: href || null, title: about, "aria-label": about, style }, job || pod);
}
