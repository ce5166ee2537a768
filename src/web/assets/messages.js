// The notices at the foot of the screen. They lie over the page, so they are always in view and move nothing.

import { problemIn } from "./server.js";

/** A notice that all went well goes away after this long. Any other stays until it is closed or replaced. */
const GOOD_NEWS_MS = 5000;

/** @param {"connection" | "outcome"} id */
function slot(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * Says what came of the last thing that the user did.
 *
 * @param {"good" | "warning" | "bad" | "working"} tone
 * @param {(Node | string)[]} content
 */
export function showOutcome(tone, ...content) {
  const text = element("p", { role: tone === "bad" ? "alert" : "status" }, ...content);
  const close = element("form", { method: "dialog" }, element("button", { className: "quiet" }, "Close"));
  present(element("dialog", { className: `notice ${tone}`, open: true, ariaLabel: "Outcome" }, text, close));
}

export function clearOutcome() {
  slot("outcome").replaceChildren();
}

/**
 * Shows the outcome that the daemon has put on `page`.
 *
 * @param {Document} page
 */
export function showOutcomeOf(page) {
  const notice = page.querySelector("#outcome > dialog");
  if (notice) {
    present(notice);
  } else {
    clearOutcome();
  }
}

/** @param {Element} notice */
function present(notice) {
  slot("outcome").replaceChildren(notice);
  if (notice.classList.contains("good")) {
    setTimeout(() => notice.remove(), GOOD_NEWS_MS);
  }
}

/** Keeps the outcome that this page came with from being shown again when it is reloaded or shared. */
export function takeOverOutcome() {
  showOutcomeOf(document);
  const url = new URL(location.href);
  if (url.searchParams.has("done")) {
    url.searchParams.delete("done");
    history.replaceState(null, "", url);
  }
}

/** The link that leads through the sign-in page and back here. */
export function signInLink() {
  const query = new URLSearchParams({ next: location.pathname + location.search });
  return element("a", { href: `/sign-in?${query}` }, "Sign in again");
}

/**
 * Says whether the page still shows how things stand, going by the latest `reply` to a request in the background.
 *
 * @param {import("./server.js").Reply} reply
 */
export function showConnection(reply) {
  document.body.classList.toggle("stale", reply.kind !== "ok");
  const asOf = document.getElementById("main")?.dataset.asOf;
  const age = asOf ? `This page shows how things stood at ${asOf}.` : "What you have typed is kept.";
  const content = {
    ok: [],
    silent: [`ak is not answering. It may have stopped, or the network may be down. ${age}`],
    refused: [`${problemIn(reply)} ${age}`],
    "signed-out": [`Your session has ended. ${age} `, signInLink()],
  }[reply.kind];
  const notice = element("p", { className: "notice bad", role: "alert" }, ...content);
  const connection = slot("connection");
  // A screen reader would announce the same notice again each time that it was put in.
  if (connection.textContent !== notice.textContent) {
    connection.replaceChildren(...(reply.kind === "ok" ? [] : [notice]));
  }
}
