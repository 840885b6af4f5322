// Whose the tab is. A viewer's draft and addresses are kept for them, and for nobody else.

const VIEWER = "pyroclast-viewer";
const DRAFT = "pyroclast-draft";
const NOTICE = "pyroclast-notice";

export const draft = {
  get: () => sessionStorage.getItem(DRAFT),
  set(text) {
    try {
      sessionStorage.setItem(DRAFT, text);
    } catch {
      sessionStorage.removeItem(DRAFT); // too large to outlive a reload
    }
  },
};

/** Give the tab to this viewer. Returns whether it was another's. */
export function handOver(viewer) {
  const before = sessionStorage.getItem(VIEWER);
  sessionStorage.setItem(VIEWER, viewer);
  if (before === null || before === viewer) return false;
  sessionStorage.removeItem(DRAFT);
  return true;
}

/** A page cannot erase the tab's history, so each entry is marked, and opens only for its viewer. */
export function leaveOthersAddress(viewer) {
  if (history.state && history.state !== viewer) history.replaceState(null, "", "#/");
}

export const markAddress = (viewer) => history.replaceState(viewer, "");

/** Only a reload is sure to drop all that the page holds: dialogs, results, answers on their way. */
export function startAfresh(notice = "") {
  sessionStorage.setItem(NOTICE, notice);
  location.reload();
}

/** What `startAfresh` left to be said. */
export function takeNotice() {
  const notice = sessionStorage.getItem(NOTICE);
  sessionStorage.removeItem(NOTICE);
  return notice;
}

export function signOut() {
  sessionStorage.clear();
  history.replaceState(null, "", "#/");
  startAfresh();
}
