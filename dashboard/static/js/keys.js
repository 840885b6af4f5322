// Keyboard shortcuts. Everything is also reachable with Tab and Enter.

import { ask } from "./dialogs.js";
import { h } from "./dom.js";
import { go, link } from "./route.js";
import { switchTheme } from "./theme.js";

export const PLACES = ["Overview", "Queues", "Jobs", "PodGroups", "GPUs", "Submit", "Usage"].map((name) => ({
  name,
  path: name === "GPUs" ? "cards" : name.toLowerCase(),
}));

const find = (selector) => document.querySelector(selector);
const SHORTCUTS = [
  ...PLACES.map(({ name, path }, at) => [String(at + 1), name, () => go(link([path]))]),
  ["/", "Search", () => find("input[type=search]")?.focus()],
  ["n", "Choose a namespace", () => find("#namespace")?.select()],
  ["j", "Next row", () => step(1)],
  ["k", "Previous row", () => step(-1)],
  ["]", "Next page", () => find("[rel=next]")?.click()],
  ["[", "Previous page", () => find("[rel=prev]")?.click()],
  ["t", "Light or dark", switchTheme],
  ["?", "This list", showKeys],
];

export function listenForKeys() {
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || find("dialog[open]")) return;
    if (event.target.matches("input, select, textarea")) {
      if (event.key !== "Escape") return;
      event.preventDefault(); // Escape would also empty a search field
      return find("main").focus({ preventScroll: true });
    }
    const shortcut = SHORTCUTS.find(([key]) => key === event.key);
    if (!shortcut) return;
    event.preventDefault();
    shortcut[2]();
  });
}

export function showKeys() {
  const rows = [...SHORTCUTS, ["Esc", "Leave a field"]];
  ask("Keyboard", h("dl.keys", {}, rows.map(([key, what]) => [h("dt", {}, h("kbd", {}, key)), h("dd", {}, what)])));
}

function step(by) {
  const rows = [...document.querySelectorAll("main tbody tr, main .node")].filter((row) => row.querySelector("a"));
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[Math.max(at + by, 0)]?.querySelector("a").focus();
}
