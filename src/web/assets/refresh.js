// Fetching the page again and again, and saying so when that fails.

import { showConnection } from "./messages.js";
import { ask } from "./server.js";
import { updatePage } from "./update.js";

const TIMEOUT_MS = 8000;
/** While the page cannot be fetched, it is tried at least this often. */
const RETRY_MS = 3000;

let timer = 0;
/** Counts the refreshes and actions that have begun. Only the latest one's view of the page may be shown. */
let latest = 0;
let actionsUnderWay = 0;

export function keepFresh() {
  // A phone wakes a tab that has slept for hours, and the Back button shows a page as it was left.
  document.addEventListener("visibilitychange", refresh);
  addEventListener("online", refresh);
  addEventListener("pageshow", (event) => {
    if (event.persisted) {
      actionsUnderWay = 0;
      refresh();
    }
  });
  planRefresh();
}

function intervalMs() {
  return 1000 * Number(document.getElementById("main")?.dataset.refresh ?? 0);
}

function planRefresh() {
  clearTimeout(timer);
  if (intervalMs() > 0) {
    const isStale = document.body.classList.contains("stale");
    timer = setTimeout(refresh, isStale ? Math.min(intervalMs(), RETRY_MS) : intervalMs());
  }
}

export async function refresh() {
  if (intervalMs() === 0 || document.hidden || actionsUnderWay > 0) {
    return;
  }
  latest += 1;
  const own = latest;
  const reply = await ask(location.href, TIMEOUT_MS);
  if (own !== latest) {
    return;
  }
  try {
    if (reply.kind === "ok") {
      updatePage(reply.page);
    }
    showConnection(reply);
  } finally {
    planRefresh();
  }
}

/**
 * Runs an action. Meanwhile no refresh is shown, since it could bring back the page as it was before.
 *
 * @param {() => Promise<void>} action
 */
export async function withoutRefresh(action) {
  latest += 1;
  actionsUnderWay += 1;
  try {
    await action();
  } finally {
    actionsUnderWay = Math.max(0, actionsUnderWay - 1);
    planRefresh();
  }
}
