// The lists of Jobs and of PodGroups. The server searches, sorts and pages them.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, number, reasonText } from "../format.js";
import { choice, heading, pager, phaseBadge, searchField, since, table } from "../parts.js";
import { link, varied } from "../route.js";

export const title = ({ parts }) => (parts[0] === "jobs" ? "Jobs" : "PodGroups");
export const load = ({ parts, query }) => get([parts[0]], query);

/** A group's name without the UID that a controller put at its end. */
export const groupLabel = (name) => name.replace(/(?<!^podgroup)-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/, "");

export function draw(data, place) {
  const filtered = ["q", "phase", "queue", "reason", "array"].some((name) => place.query[name]);
  const filter = (label, name, all, text = String) => {
    const options = data.choices[name].filter(([value]) => value).map(([value, rows]) => [value, `${text(value)} (${number(rows)})`]);
    return choice(label, name, [["", all], ...options]);
  };
  return [
    heading(place.query.array ? `Trials of ${place.query.array}` : title(place), h("span.muted", { role: "status" }, `${number(data.total)} ${filtered ? "found" : "in all"}`)),
    h(
      "div.filters",
      {},
      searchField("Search names, namespaces and queues"),
      filter("Phase", "phase", "Any phase", (phase) => (phase === "Aborted" ? "Suspended or aborted" : phase)),
      filter("Queue", "queue", "Any queue"),
      filter("Reason", "reason", "Any reason", reasonText),
      filtered && h("a", { href: link([place.parts[0]]) }, "Clear"),
    ),
    h(
      "section.panel",
      {},
      table(columns(place), data.items, (row) => `${row.namespace}/${row.name}`, filtered ? "Nothing matches." : `There are no ${title(place)} here.`),
      pager(data),
    ),
  ];
}

function columns({ parts: [plural], query }) {
  const sorter = (text, sort) => {
    const active = (query.sort ?? "age") === sort;
    const href = varied({ sort, reverse: active && !query.reverse ? "true" : "" });
    return h("a", { href, title: `Sort by ${sort}` }, text, active && (query.reverse ? " ↓" : " ↑"));
  };
  const name = (row) => h("a", { href: link([plural, row.namespace, row.name]), title: row.name }, plural === "jobs" ? row.name : groupLabel(row.name));
  const rest = ({ phase, pending, progress }) => !progress && phase === "Running" && pending > 0 && `${count(pending, "pod")} yet to start`;
  return [
    [sorter("Name", "name"), name, "name"],
    ["Namespace", (row) => row.namespace],
    [sorter("Phase", "phase"), phaseBadge],
    [sorter("Queue", "queue"), (row) => row.queue],
    ["Priority", (row) => row.priority],
    [sorter("Why it waits", "reason"), (row) => reasonText(row.reason) || rest(row)],
    [plural === "jobs" ? "Running / pods" : "Running / minimum", (row) => row.progress || `${number(row.running)} / ${number(row.size)}`, "figure"],
    [sorter("Age", "age"), (row) => since(row.created), "figure"],
  ];
}
