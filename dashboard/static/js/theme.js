// Light or dark: the system's choice until the viewer makes one.

const KEY = "pyroclast-theme";
const root = document.documentElement;

export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  if (root.dataset.theme === system) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, root.dataset.theme);
}

root.dataset.theme = localStorage.getItem(KEY) ?? "";
