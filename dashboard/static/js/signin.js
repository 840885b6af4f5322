// The forms with which a viewer gives a Kubernetes token, or the link that the command printed.

import { token } from "./api.js";
import { h, render } from "./dom.js";
import { keep } from "./secret.js";

export function askForToken(problem, then) {
  const field = h("input", { type: "password", id: "token", required: true, autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    const value = field.value.trim().replace(/^Bearer\s+/i, "");
    if (!/^[!-~]+$/.test(value)) return askForToken("A token has no spaces or accented letters.", then);
    token.set(value);
    then();
  };
  const form = h(
    "form.panel.sign-in",
    { onsubmit },
    h("h1", {}, "Sign in"),
    h("p.muted", {}, "You will see and do what Kubernetes lets your token see and do. This tab keeps it until you sign out or close it."),
    !isSecureContext && h("p.notice.bad", {}, "This page is not served over HTTPS, so others on the network could read your token."),
    problem && h("p.notice.bad", { role: "alert" }, problem),
    h("label", { for: "token" }, "Token"),
    field,
    h("p.muted", {}, "For a ServiceAccount: ", h("code", {}, "kubectl create token NAME -n NAMESPACE")),
    h("button.primary", {}, "Sign in"),
  );
  showForm(form, field);
}

export function askForLink(problem, then) {
  const field = h("input", { type: "password", id: "link", required: true, autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    if (keep(field.value)) then();
    else askForLink("Paste the whole link, with the token at its end.", then);
  };
  const form = h(
    "form.panel.sign-in",
    { onsubmit },
    h("h1", {}, "This dashboard needs its link"),
    h("p.muted", {}, "It acts with the kubeconfig of whoever started it. Open the link that ", h("code", {}, "pyroclast dashboard"), " printed, or paste it here."),
    problem && h("p.notice.bad", { role: "alert" }, problem),
    h("label", { for: "link" }, "Link"),
    field,
    h("button.primary", {}, "Open"),
  );
  showForm(form, field);
}

function showForm(form, field) {
  const main = document.getElementById("main");
  render(main);
  render(main, form);
  field.focus();
}
