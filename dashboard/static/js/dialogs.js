// Asking before an action, carrying it out, and saying how it went.

import { post } from "./api.js";
import { h, render } from "./dom.js";
import { refresh } from "./live.js";

const toast = document.getElementById("toast");
let timer;

/** Resolves to whether the viewer chose `verb`. Without a verb, the dialog only informs. */
export function ask(title, content, verb) {
  const dialog = h("dialog", { "aria-labelledby": "dialog-title" });
  const buttons = h(
    "div.actions",
    {},
    h("button", { onclick: () => dialog.close(), autofocus: true }, verb ? "Cancel" : "Close"),
    verb && h("button.primary", { onclick: () => dialog.close("yes") }, verb),
  );
  dialog.append(h("h2", { id: "dialog-title" }, title), content, buttons);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

/** Do `verb` to the object at `path`, after asking if there is a `warning`. True if it was sent. */
export async function act(path, uid, verb, warning) {
  const name = path.at(-1);
  if (warning && !(await ask(`${verb} ${name}?`, h("p", {}, warning), verb))) return false;
  try {
    await post(path, { action: verb.toLowerCase(), uid });
  } catch (error) {
    await ask(`Cannot ${verb.toLowerCase()} ${name}`, h("p", {}, error.message));
    return false;
  }
  render(toast, `Asked the cluster to ${verb.toLowerCase()} ${name}.`);
  clearTimeout(timer);
  timer = setTimeout(() => render(toast), 4000);
  refresh();
  return true;
}
