// Showing what a form means while it is being filled in.

import { showConnection } from "./messages.js";
import { ask } from "./server.js";
import { updateParts } from "./update.js";

/** The preview waits for a pause in typing of this length. */
const PAUSE_MS = 150;
const TIMEOUT_MS = 8000;
const RETRY_MS = 3000;

let timer = 0;
/** Counts the changes and the requests, so that a late answer does not replace a newer one. */
let latest = 0;

export function showPreviews() {
  addEventListener("input", (event) => {
    const form = event.target instanceof Element ? event.target.closest("form[data-preview]") : null;
    if (form instanceof HTMLFormElement) {
      latest += 1;
      warnOfSendingNow(form);
      plan(form, PAUSE_MS);
    }
  });
}

/**
 * Once the time is cleared, the button must say that the post goes at once. That cannot wait for a slow network.
 *
 * @param {HTMLFormElement} form
 */
function warnOfSendingNow(form) {
  const button = form.querySelector("button[data-without-time]");
  if (button instanceof HTMLElement && new FormData(form).get("at") === "") {
    button.textContent = button.dataset.withoutTime ?? "";
  }
}

/**
 * @param {HTMLFormElement} form
 * @param {number} delayMs
 */
function plan(form, delayMs) {
  clearTimeout(timer);
  timer = setTimeout(() => preview(form), delayMs);
}

/** @param {HTMLFormElement} form */
async function preview(form) {
  latest += 1;
  const own = latest;
  const reply = await ask(form.dataset.preview ?? "", TIMEOUT_MS, form);
  if (own !== latest) {
    return;
  }
  showConnection(reply);
  if (reply.kind === "ok") {
    updateParts([...reply.page.body.children]);
  } else {
    plan(form, RETRY_MS);
  }
}
