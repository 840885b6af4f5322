// Start-up: identify the viewer, then show the page that the address names.

import { get, token } from "./api.js";
import { ignoreSecondClicks } from "./dialogs.js";
import { drawFrame } from "./frame.js";
import { listenForKeys } from "./keys.js";
import { show } from "./live.js";
import * as cards from "./pages/cards.js";
import * as detail from "./pages/detail.js";
import * as overview from "./pages/overview.js";
import * as queues from "./pages/queues.js";
import * as submit from "./pages/submit.js";
import * as usage from "./pages/usage.js";
import * as work from "./pages/work.js";
import { current, varied } from "./route.js";
import { askOtherTabs, secret, takeFromAddress } from "./secret.js";
import { askForLink, askForToken } from "./signin.js";
import { handOver, leaveOthersAddress, markAddress, startAfresh, takeNotice } from "./viewer.js";

const PAGES = new Map(Object.entries({ queues, jobs: work, podgroups: work, cards, submit, usage }));

let session = null;

function navigate() {
  if (!session) return;
  leaveOthersAddress(session.viewer);
  if (!session.everywhere && !current().query.namespace) {
    history.replaceState(null, "", varied({ ...current().query, namespace: session.home }));
  }
  markAddress(session.viewer);
  const place = { ...current(), session };
  const listed = PAGES.get(place.parts[0]) ?? overview;
  const page = listed === work && place.parts.length === 3 ? detail : listed;
  document.title = `${page.title(place)} · Pyroclast`;
  drawFrame(session);
  show({
    key: place.parts.join("/"),
    title: page.title(place),
    needsNoData: page === submit,
    load: () => page.load(place),
    draw: (data) => page.draw(data, place),
    onSignedOut,
  });
}

function onSignedOut(message, wantsSecret) {
  const tried = wantsSecret ? secret.get() : token.get();
  const refusal = wantsSecret ? "That link is not this dashboard's. Each start prints a new one." : message;
  const notice = tried ? refusal : takeNotice();
  token.forget();
  secret.forget();
  if (session) return startAfresh(notice ?? "");
  show(null);
  if (!wantsSecret) return askForToken(notice, start);
  askForLink(notice, start);
  if (!tried) askOtherTabs(start);
}

/** Identifying the viewer is a view like any other, so that it is retried until it works. */
function start() {
  const load = async () => {
    const found = await get(["session"]);
    if (handOver(found.viewer) && session) return startAfresh();
    session = found;
    show(null);
    navigate();
  };
  show({ key: "session", title: "Pyroclast", load, draw: () => [], onSignedOut });
}

addEventListener("hashchange", () => (takeFromAddress() ? start() : navigate()));
takeFromAddress();
listenForKeys();
ignoreSecondClicks();
drawFrame(null);
start();
