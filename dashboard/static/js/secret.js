// The secret in the link that `pyroclast dashboard` prints. It is kept for as long as the tab.

import { current, varied } from "./route.js";

const SECRET = "pyroclast-secret";
const tabs = new BroadcastChannel(SECRET);
let onGiven = null;

export const secret = {
  get: () => sessionStorage.getItem(SECRET),
  forget: () => sessionStorage.removeItem(SECRET),
};

/** Keep the secret in a link, or one given alone. Returns whether it could be one. */
export function keep(text) {
  const value = text.trim().replace(/^.*[?&]token=/, "");
  if (!/^[\w-]+$/.test(value)) return false;
  sessionStorage.setItem(SECRET, value);
  onGiven = null;
  return true;
}

/** Move the secret out of the address, so that the address can be shown and shared. */
export function takeFromAddress() {
  const { token, page } = current().query;
  if (!token) return false;
  history.replaceState(null, "", varied({ token: "", page }));
  return keep(token);
}

/** A link that is opened in a new tab has no secret. This dashboard's other tabs can give it. */
export function askOtherTabs(then) {
  onGiven = then;
  tabs.postMessage(null);
}

tabs.onmessage = ({ data }) => {
  const then = onGiven;
  if (data === null && secret.get()) tabs.postMessage(secret.get());
  else if (data && then && keep(data)) then();
};
