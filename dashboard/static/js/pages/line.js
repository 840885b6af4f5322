// One queue's line, as the scheduler has it now.

import { h } from "../dom.js";
import { count, moment, number, period, reasonText } from "../format.js";
import { choice, empty, panel, since, table } from "../parts.js";
import { link } from "../route.js";

export function drawLine({ line: { queue, namespace, choices, found }, scheduler }) {
  const chooser = queue && choice("Queue", "line", choices.map((each) => [each, each]), queue);
  return panel("Line", content(queue, namespace, found, scheduler), chooser);
}

const named = ({ namespace, name, job }) => h("a", { href: link([job ? "jobs" : "podgroups", namespace, job || name]) }, job || name);

function content(queue, namespace, found, scheduler) {
  if (!queue) return empty(namespace ? `No job of namespace ${namespace} waits to start.` : "No job waits to start.");
  if (scheduler.silence) return empty("Only the scheduler knows the order.");
  if (!found) return empty(scheduler.answers ? `There is no queue ${queue}.` : "Asking the scheduler…");
  const { items, own, length, partlyStarted } = found;
  const rest = partlyStarted.length > 0 && h("p.notice", {}, "Running, with more pods waiting: ", partlyStarted.map((row, at) => [at > 0 && ", ", named(row)]));
  if (!length) return [empty(`No job waits to start in queue ${queue}.`), rest];
  const columns = [
    ["Place", (each) => number(each.place), "time"],
    ["Name", ({ row }) => named(row), "name"],
    ["Namespace", ({ row }) => row.namespace],
    items.some((each) => each.queue !== queue) && ["Queue", (each) => each.queue],
    ["Why it waits", (each) => reasonText(each.reason)],
    ["Expected start", ({ start }) => (start ? h("span", { title: moment(start) }, startsIn(start, found.at)) : h("span.muted", {}, "Unknown"))],
    ["Age", ({ row }) => since(row.created), "figure"],
  ];
  const others = own < length ? `, of which ${number(length - own)} in other namespaces` : "";
  const cut = items.length < own ? ` The first ${number(items.length)} are listed.` : "";
  return [
    h("p.muted", {}, `${count(length, "job")} in line${others}.${cut}`),
    table(columns.filter(Boolean), items, ({ row }) => row.uid, `None is of namespace ${namespace}.`),
    rest,
  ];
}

/** Both times are by the scheduler's clock. */
export function startsIn(start, now) {
  const left = start - now;
  return `in ${period(left < 60 ? left : 60 * Math.round(left / 60))}`;
}
