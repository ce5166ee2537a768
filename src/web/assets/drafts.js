// Keeping what was typed in this tab, through a reload, the Back button and signing in again.

import { showOutcome } from "./messages.js";

/**
 * The values of the fields that were touched, by name.
 *
 * @typedef {Record<string, string[]>} Draft
 */

/** A hidden field whose name ends so says what another field held when the user began to change it. */
const ORIGINAL_SUFFIX = "-was";

export function keepDrafts() {
  for (const form of document.querySelectorAll("form")) {
    if (form.hasAttribute("data-draft")) {
      restore(form);
    }
  }
  addEventListener("input", (event) => {
    const field = event.target;
    const form = field instanceof Element ? field.closest("form[data-draft]") : null;
    if (field instanceof Element && field !== form && form instanceof HTMLFormElement) {
      save(form, field.getAttribute("name") ?? "");
    }
  });
  addEventListener("click", (event) => {
    const form = event.target instanceof Element ? event.target.closest("[data-discard]")?.closest("form") : null;
    if (form && !event.defaultPrevented) {
      sessionStorage.removeItem(keyOf(form));
    }
  });
  document.getElementById("sign-out")?.addEventListener("submit", () => sessionStorage.clear());
}

/** @param {HTMLFormElement} form */
function keyOf(form) {
  return `draft ${form.action} ${form.dataset.draft}`;
}

/** Where the draft of this page's form is kept once it has been sent. Only the Back button leads here again. */
function keyOfSent() {
  return `sent ${location.href}`;
}

/**
 * @param {HTMLFormElement} form
 * @returns {Draft}
 */
function load(form) {
  return JSON.parse(sessionStorage.getItem(keyOf(form)) ?? sessionStorage.getItem(keyOfSent()) ?? "{}");
}

/**
 * @param {HTMLFormElement} form
 * @param {string} name The field that has changed.
 */
function save(form, name) {
  const draft = load(form);
  const values = new FormData(form);
  // The nonce goes with the text, so that a draft whose answer was lost is not sent as a new post.
  for (const kept of [name, name + ORIGINAL_SUFFIX, "nonce"]) {
    draft[kept] = values.getAll(kept).map(String);
  }
  try {
    sessionStorage.setItem(keyOf(form), JSON.stringify(draft));
  } catch {
    showOutcome("warning", "This text is too long for the browser to keep. Copy it before you leave the page.");
  }
}

/** @param {HTMLFormElement} form */
function restore(form) {
  const draft = Object.entries(load(form));
  for (const [name, values] of draft) {
    for (const field of form.querySelectorAll(`[name="${CSS.escape(name)}"]`)) {
      if (field instanceof HTMLInputElement && field.matches("[type=checkbox], [type=radio]")) {
        field.checked = values.includes(field.value);
      } else if ("value" in field && values.length > 0) {
        field.value = values[0];
      }
    }
  }
  if (draft.length > 0) {
    form.dispatchEvent(new Event("input", { bubbles: true }));
    if (sessionStorage.getItem(keyOf(form)) !== null) {
      showOutcome("warning", "What you typed here earlier has been put back.");
    }
  }
}

/**
 * Ends the draft of a form that has had its effect. For a form with a nonce, going Back then shows the same text, and
 * sending that again adds nothing.
 *
 * @param {HTMLFormElement} form
 */
export function finishDraft(form) {
  const draft = sessionStorage.getItem(keyOf(form));
  sessionStorage.removeItem(keyOf(form));
  if (draft !== null && new FormData(form).has("nonce")) {
    const nonce = new FormData(form).getAll("nonce");
    sessionStorage.setItem(keyOfSent(), JSON.stringify({ ...JSON.parse(draft), nonce }));
  }
}
