// Bringing the page up to date without disturbing what the user has typed, opened or is about to press.

import { showOutcome } from "./messages.js";
import { steadily } from "./steady.js";
import { Idiomorph } from "./vendor/idiomorph.js";

/** The scripts and the user set these, so a new copy of the page says nothing about them. */
const OWN_ATTRIBUTES = ["open", "aria-busy", "aria-disabled", "tabindex"];

/**
 * Makes the page's content that of `page`.
 *
 * @param {Document} page
 */
export function updatePage(page) {
  const main = page.getElementById("main");
  if (main) {
    document.title = page.title;
    const question = document.querySelector("[popover]:popover-open");
    updateParts([main]);
    if (question && !question.isConnected) {
      showOutcome("warning", "This has changed while you were being asked, so nothing was done. Look at it again.");
    }
  }
}

/**
 * Replaces the elements that have the same ids as `parts`.
 *
 * @param {Element[]} parts
 */
export function updateParts(parts) {
  steadily(() => {
    for (const part of parts) {
      const old = document.getElementById(part.id);
      if (old) {
        Idiomorph.morph(old, part, {
          callbacks: {
            beforeNodeMorphed: beforeMorph,
            beforeAttributeUpdated: (name) => !OWN_ATTRIBUTES.includes(name),
          },
        });
      }
    }
  });
}

/**
 * Returns whether `old` is to be made like `fresh` in the usual way.
 *
 * @param {Node} old
 * @param {Node} fresh
 */
function beforeMorph(old, fresh) {
  if (!(old instanceof HTMLElement && fresh instanceof HTMLElement)) {
    return true;
  }
  if (old.id === "approvals") {
    updateApprovals(old, fresh);
    return false;
  }
  if (old instanceof HTMLDetailsElement && !old.hasAttribute("data-failed") && fresh.hasAttribute("data-failed")) {
    old.open = true;
  }
  return !isSameUsersField(old, fresh);
}

/**
 * Whether both are the same field, and its value is the user's. A nonce counts as that until its form has had an
 * effect, so that pressing again after a lost answer is known for a repeat.
 *
 * @param {HTMLElement} old
 * @param {HTMLElement} fresh
 */
function isSameUsersField(old, fresh) {
  const isUsers = old.matches("textarea, select, input:not([type=hidden]), input[name=nonce]:not([data-used])");
  const telling = old.matches("[type=checkbox], [type=radio]") ? ["name", "type", "value"] : ["name", "type"];
  return isUsers && telling.every((name) => old.getAttribute(name) === fresh.getAttribute(name));
}

/**
 * No card is ever removed or moved, because the next one would slide into its place.
 *
 * @param {HTMLElement} list
 * @param {HTMLElement} fresh
 */
function updateApprovals(list, fresh) {
  const waiting = new Map([...fresh.children].map((card) => [card.id, card]));
  for (const card of list.querySelectorAll(".approval:not(.closed)")) {
    if (!waiting.delete(card.id)) {
      closeApproval(card, "This no longer waits: it was decided elsewhere, expired or was replaced.");
    }
  }
  for (const card of waiting.values()) {
    list.append(document.importNode(card, true));
  }
}

/**
 * Leaves an approval's card in its place, with what was typed in it, and takes away its buttons.
 *
 * @param {Element} card
 * @param {string} why
 */
export function closeApproval(card, why) {
  const state = /** @type {HTMLElement} */ (card.querySelector(".state"));
  state.style.minHeight = `${state.offsetHeight}px`;
  state.textContent = why;
  card.classList.add("closed");
  // The same approval may wait again after a retry, and its new card then has these ids.
  for (const part of [card, ...card.querySelectorAll("[id]")]) {
    part.removeAttribute("id");
  }
  for (const button of card.querySelectorAll("button")) {
    button.disabled = true;
  }
  for (const field of card.querySelectorAll("textarea, input")) {
    field.setAttribute("readonly", "");
  }
}
