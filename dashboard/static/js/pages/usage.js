// The usage record: a month's hours by queue, user, namespace or GPU model, and how they came about.

import { get } from "../api.js";
import { bars } from "../chart.js";
import { h } from "../dom.js";
import { hours, moment, percent } from "../format.js";
import { choice, empty, heading, pager, panel, table, tabs, tile } from "../parts.js";

const KEYS = [["queue", "Queue"], ["user", "User"], ["namespace", "Namespace"], ["model", "GPU model"]];
const FIGURES = [["gpuHours", "GPU-hours"], ["cpuHours", "CPU-hours"], ["memoryGibHours", "Memory GiB-hours"], ["lostGpuHours", "Lost GPU-hours"]];
const STEPS = [["day", "By day"], ["hour", "Last 48 hours"]];
const LOOKS = ["blue", "orange", "green", "violet", "teal", "pink", "amber", "grey"];

const named = (name) => name || "No GPU";
const day = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 10);
const hour = (seconds) => `${new Date(seconds * 1000).toISOString().slice(5, 16).replace("T", " ")} UTC`;

export const title = () => "Usage";
export const load = ({ query }) => get(["usage"], query);

export function draw(data, { query }) {
  const { month, months, queues, figure, sums, staleSince, chart, items } = data;
  const by = query.by ?? "queue";
  const series = chart.series.map(({ name, values }, at) => ({ name: named(name), values, look: name === "(other)" ? "grey" : LOOKS[at] }));
  const columns = [
    [new Map(KEYS).get(by), (row) => named(row[by]), "name"],
    ...[...FIGURES, ["lostCpuHours", "Lost CPU-hours"]].map(([key, text]) => [text, (row) => hours(row[key]), "figure"]),
  ];
  return [
    heading("Usage", tabs("Group by", "by", KEYS)),
    staleSince && h("p.notice.warn", { role: "alert" }, `Usage is recorded only up to ${moment(staleSince)}. Are the controllers down?`),
    h(
      "div.filters",
      {},
      choice("Month", "month", months.map((each) => [each, each]), month),
      choice("Queue", "queue", [["", "All queues"], ...queues.map((each) => [each, `${each} and below`])]),
      choice("Figure", "figure", FIGURES, figure),
    ),
    h(
      "div.tiles",
      {},
      FIGURES.slice(0, 3).map(([key, text]) => tile(text, hours(sums[key]), `in ${month}`)),
      tile("Lost to eviction", hours(sums.lostGpuHours), `GPU-hours, ${percent(sums.lostGpuHours, sums.gpuHours)} of all`),
    ),
    panel(
      "Over time",
      series.length ? bars(chart.starts, series, hours, query.step === "hour" ? hour : day) : empty("Nothing is recorded for this time."),
      tabs("Step", "step", STEPS),
    ),
    panel(`Total for ${month}`, [table(columns, items, (row) => row[by], "No usage is recorded."), pager(data)]),
  ];
}
