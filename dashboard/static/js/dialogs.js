// Asking before an action, carrying it out, and saying how it went.

import { post } from "./api.js";
import { h, render } from "./dom.js";
import { redraw, refresh } from "./live.js";

const toast = document.getElementById("toast");
const DONE = { Suspend: "Suspended", Resume: "Resumed", Delete: "Deleted", Open: "Opened", Close: "Closed" };
const underWay = new Set();
let timer;

/** The second click of a double click would repeat an action, or hit what the first put there. */
export function ignoreSecondClicks() {
  const ignore = (event) => {
    if (event.detail < 2 || !event.target.closest("a, button:not([rel], .quiet)")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("click", ignore, { capture: true });
}

/** A button for `act`. It is off while another action on that object is under way. */
export function actionButton(verb, uid, allowed, onclick, props = {}) {
  const state = { disabled: !allowed, title: !allowed && "You may not do this", "aria-disabled": underWay.has(uid) && "true" };
  return h("button", { ...props, ...state, onclick }, verb);
}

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

/** Do `verb` to the object at `path`, after asking if there is a `warning`. True if it was done. */
export async function act(path, uid, verb, warning) {
  if (underWay.has(uid)) return false;
  underWay.add(uid);
  redraw();
  const confirmed = !warning || (await ask(`${verb} ${path.at(-1)}?`, h("p", {}, warning), verb));
  const done = confirmed && (await send(path, uid, verb));
  underWay.delete(uid);
  refresh();
  return done;
}

async function send(path, uid, verb) {
  const [name, action] = [path.at(-1), verb.toLowerCase()];
  const { done, error } = await post(path, { action, uid }).catch((failure) => ({ error: failure }));
  const tell = (title, text) => ask(title, h("p", {}, text));
  if (error?.unsure) tell(`No answer about ${name}`, `${error.message} The request to ${action} it may have been carried out.`);
  else if (error) tell(`Cannot ${action} ${name}`, error.message);
  else if (!done) tell(`${name} is not ${DONE[verb].toLowerCase()} yet`, "The request is stored, and waits for the controllers. If that lasts, check that they are running.");
  else {
    render(toast, `${DONE[verb]} ${name}.`);
    clearTimeout(timer);
    timer = setTimeout(() => render(toast), 4000);
  }
  return Boolean(done);
}
