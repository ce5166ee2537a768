// Sending forms without leaving the page, so that a failure loses nothing and is said where the user is.

import { finishDraft } from "./drafts.js";
import { clearOutcome, showConnection, showOutcome, showOutcomeOf, signInLink } from "./messages.js";
import { refresh, withoutRefresh } from "./refresh.js";
import { ask, problemIn } from "./server.js";
import { leaveFor, settleAfterAction, steadily } from "./steady.js";
import { closeApproval, updatePage } from "./update.js";

/** A test post may wait for its channel for most of a minute. */
const TIMEOUT_MS = 90_000;
/** An action that takes longer than this says that it is under way. */
const SLOW_MS = 300;

export function handleForms() {
  addEventListener("submit", (event) => {
    const form = event.target;
    if (form instanceof HTMLFormElement && form.matches("main form[method=post]")) {
      event.preventDefault();
      if (form.ariaBusy !== "true") {
        submit(form);
      }
    }
  });
  // The Back button may show a page as it was left, in the middle of an action.
  addEventListener("pageshow", (event) => {
    if (event.persisted) {
      clearOutcome();
      for (const form of document.querySelectorAll("form[aria-busy]")) {
        form.removeAttribute("aria-busy");
      }
    }
  });
}

/** @param {HTMLFormElement} form */
async function submit(form) {
  form.ariaBusy = "true";
  if (form.popover) {
    form.hidePopover();
  }
  clearOutcome();
  const slow = setTimeout(() => showOutcome("working", "Working…"), SLOW_MS);
  let hasFailed = false;
  await withoutRefresh(async () => {
    const reply = await ask(form.action, TIMEOUT_MS, form);
    clearTimeout(slow);
    hasFailed = reply.kind !== "ok";
    if (hasFailed) {
      fail(form, reply);
    } else {
      succeed(form, reply);
    }
  });
  if (hasFailed) {
    refresh();
  }
}

/**
 * @param {HTMLFormElement} form
 * @param {import("./server.js").Reply} reply
 */
function succeed(form, reply) {
  finishDraft(form);
  form.querySelector("[name=nonce]")?.setAttribute("data-used", "");
  if (reply.url.pathname !== location.pathname) {
    // The form stays busy until the next page is there.
    leaveFor(reply.url);
    return;
  }
  form.removeAttribute("aria-busy");
  const card = form.closest(".approval");
  const decision = form.dataset.decision;
  if (card && decision) {
    steadily(() => closeApproval(card, decision));
  }
  updatePage(reply.page);
  showConnection(reply);
  showOutcomeOf(reply.page);
  settleAfterAction();
}

/**
 * @param {HTMLFormElement} form
 * @param {import("./server.js").Reply} reply
 */
function fail(form, reply) {
  form.removeAttribute("aria-busy");
  if (reply.kind === "silent") {
    const advice = "You can press again on this page, and it will not be done twice.";
    showOutcome("bad", `No answer came from ak, so this may or may not have been done. ${advice}`);
  } else if (reply.kind === "signed-out") {
    showOutcome("bad", "Your session has ended, so nothing was done. What you have typed is kept. ", signInLink());
  } else {
    // A form that comes back may have more to show, such as what someone else has changed.
    if (form.id && reply.page.getElementById(form.id)) {
      form.querySelector("[name=nonce]")?.setAttribute("data-used", "");
      updatePage(reply.page);
      document.getElementById("conflicts")?.scrollIntoView({ block: "nearest" });
    }
    showOutcome("bad", problemIn(reply));
  }
  settleAfterAction();
}
