// What surrounds every page: navigation, the namespace, the theme and who is signed in.

import { get, token } from "./api.js";
import { h, render } from "./dom.js";
import { PLACES, showKeys } from "./keys.js";
import { current, link, vary } from "./route.js";
import { switchTheme } from "./theme.js";
import { signOut } from "./viewer.js";

const byId = (id) => document.getElementById(id);
let namespaces = [];

export function drawFrame(session) {
  const here = current().parts[0] ?? "overview";
  const tab = ({ path, name }) => h("a", { href: link([path]), "aria-current": path === here && "page" }, name);
  render(byId("nav"), session && PLACES.map(tab));
  render(
    byId("tools"),
    session && namespaceField(session),
    h("button.quiet", { key: "theme", onclick: switchTheme, "aria-label": "Switch between light and dark" }, "◐"),
    h("button.quiet", { key: "keys", onclick: showKeys, "aria-label": "Keyboard shortcuts" }, "?"),
    session && token.get() && h("button", { key: "out", onclick: signOut }, "Sign out"),
  );
  render(byId("footer"), session && `${session.user || "Connected"} at ${session.server} · Pyroclast ${session.version}`);
}

function namespaceField(session) {
  const suggest = async () => {
    namespaces = await get(["namespaces"]).catch(() => []);
    drawFrame(session);
  };
  const field = h("input", {
    id: "namespace",
    list: "namespaces",
    value: current().query.namespace ?? "",
    placeholder: session.everywhere ? "all" : session.home,
    autocomplete: "off",
    spellcheck: "false",
    onchange: ({ target }) => vary({ namespace: target.value.trim() }),
  });
  field.addEventListener("focus", suggest);
  const options = namespaces.map((value) => h("option", { value }));
  return h("label", {}, "Namespace", field, h("datalist", { id: "namespaces" }, options));
}

byId("skip").onclick = () => byId("main").focus();
