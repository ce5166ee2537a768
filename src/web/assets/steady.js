// Keeping what is under the pointer and the focus from moving or from becoming something else.

const PRESSABLE = "a[href], button";
const CONTROL = `${PRESSABLE}, summary, input, select, textarea`;
/** A control that has just come under the pointer ignores presses this long. That outlasts a double click. */
const HOLD_MS = 800;
/** A pointer that has not moved for this long is not about to press, so the page is no longer scrolled to suit it. */
const POINTER_IDLE_MS = 60_000;
/** Where the pointer was when a press led to another page. */
const ARRIVAL_KEY = "arrival";

/** @type {{ x: number, y: number, at: number } | null} */
let pointer = null;
/** @type {WeakMap<Element, number>} */
const holdTimers = new WeakMap();

export function guardControls() {
  for (const type of /** @type {const} */ (["pointermove", "pointerdown"])) {
    addEventListener(type, (event) => {
      pointer = { x: event.clientX, y: event.clientY, at: Date.now() };
    });
  }
  document.documentElement.addEventListener("mouseleave", () => {
    pointer = null;
  });
  addEventListener("click", ignoreUnmeantPress, { capture: true });
  addEventListener("keydown", ignoreHeldKey, { capture: true });
  settleAfterArrival();
}

/** @param {MouseEvent} event */
function ignoreUnmeantPress(event) {
  const control = event.target instanceof Element ? event.target.closest(PRESSABLE) : null;
  const isSecondClick = event.detail > 1 && control instanceof HTMLButtonElement;
  if (isSecondClick || control?.ariaDisabled === "true") {
    event.preventDefault();
  } else if (control instanceof HTMLAnchorElement) {
    noteDeparture("link");
  }
}

/** @param {KeyboardEvent} event */
function ignoreHeldKey(event) {
  if (event.repeat && event.key === "Enter" && !(event.target instanceof HTMLTextAreaElement)) {
    event.preventDefault();
  }
}

/**
 * What using a control would do. Two controls with the same identity are interchangeable.
 *
 * @param {Element | null} control
 */
function identityOf(control) {
  if (!control?.matches(CONTROL)) {
    return null;
  }
  if (control instanceof HTMLAnchorElement) {
    return `link ${control.closest("[id]")?.id} ${control.href}`;
  }
  const name = control instanceof HTMLButtonElement ? control.textContent : control.getAttribute("name");
  const choice = control.matches("[type=checkbox], [type=radio]") ? control.getAttribute("value") : "";
  return `${control.tagName} ${control.closest("[id]")?.id} ${name} ${choice}`;
}

/**
 * The control with this identity, which is `likely` unless that has gone or changed.
 *
 * @param {string | null} identity
 * @param {Element | null} likely
 */
function find(identity, likely) {
  if (identity === null) {
    return null;
  }
  const controls = likely?.isConnected && identityOf(likely) === identity ? [likely] : document.querySelectorAll(CONTROL);
  const found = [...controls].find((control) => identityOf(control) === identity && !control.matches(":disabled"));
  return found instanceof HTMLElement ? found : null;
}

function controlUnderPointer() {
  return (pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest(CONTROL)) ?? null;
}

/** The control that must stay where it is on the screen, if there is one. */
function anchor() {
  const isPointerInUse = pointer !== null && Date.now() - pointer.at < POINTER_IDLE_MS;
  const candidates = [isPointerInUse ? controlUnderPointer() : null, document.activeElement];
  return candidates.find((control) => control?.matches(`main :is(${CONTROL})`) && isInView(control)) ?? null;
}

/** @param {Element} control */
function isInView(control) {
  const { top, bottom } = control.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

/**
 * Runs `change`, which alters the page. A control that survives it keeps the focus and its place on the screen. One
 * that it puts under the pointer is held for a moment.
 *
 * @param {() => void} change
 */
export function steadily(change) {
  const focused = document.activeElement;
  const focusedIdentity = identityOf(focused);
  const surroundings = surroundingsOf(focused);
  const pointedIdentity = identityOf(controlUnderPointer());
  const anchored = anchor();
  const anchoredIdentity = identityOf(anchored);
  const anchoredTop = anchored?.getBoundingClientRect().top ?? 0;

  change();

  if (focusedIdentity !== null) {
    const same = find(focusedIdentity, focused);
    focus(same ?? surroundings.find((part) => part.isConnected));
  }
  const survivor = find(anchoredIdentity, anchored);
  if (survivor) {
    scrollDown(survivor.getBoundingClientRect().top - anchoredTop);
  }
  if (identityOf(controlUnderPointer()) !== pointedIdentity) {
    hold(controlUnderPointer());
  }
}

/**
 * The parts of the page that `control` lies in, from the nearest. One of them takes the focus if the control goes, so
 * that Enter does nothing and Tab goes on from there.
 *
 * @param {Element | null} control
 */
function surroundingsOf(control) {
  const parts = [];
  for (let part = control?.parentElement; part; part = part.parentElement) {
    if (part.matches("section, header, main")) {
      parts.push(part);
    }
  }
  return parts;
}

/** @param {HTMLElement | null | undefined} target */
function focus(target) {
  if (target && target !== document.activeElement) {
    if (!target.matches(CONTROL)) {
      target.tabIndex = -1;
    }
    target.focus({ preventScroll: true });
  }
}

/** @param {number} pixels */
function scrollDown(pixels) {
  if (Math.abs(pixels) < 1) {
    return;
  }
  // A short page is made long enough to scroll that far.
  document.body.style.minHeight = `max(100dvh, ${scrollY + pixels + innerHeight}px)`;
  scrollBy(0, pixels);
}

/** @param {Element | null} control */
function hold(control) {
  if (!control?.matches(PRESSABLE)) {
    return;
  }
  control.ariaDisabled = "true";
  clearTimeout(holdTimers.get(control));
  const release = () => control.removeAttribute("aria-disabled");
  holdTimers.set(control, setTimeout(release, HOLD_MS));
}

/** After an action, a second press of the same key or at the same place does nothing for a moment. */
export function settleAfterAction() {
  hold(controlUnderPointer());
  hold(document.activeElement);
}

/**
 * Goes to the page that an action has led to, and has that page settle in the same way.
 *
 * @param {URL} url
 */
export function leaveFor(url) {
  noteDeparture("action");
  location.assign(url);
}

/** @param {"action" | "link"} cause */
function noteDeparture(cause) {
  try {
    sessionStorage.setItem(ARRIVAL_KEY, JSON.stringify({ cause, pointer }));
  } catch {
    // Drafts have filled the storage. The next page still ignores the second click of a double click.
  }
}

function settleAfterArrival() {
  const arrival = JSON.parse(sessionStorage.getItem(ARRIVAL_KEY) ?? "null");
  sessionStorage.removeItem(ARRIVAL_KEY);
  pointer = arrival?.pointer ?? null;
  if (arrival?.cause === "action") {
    focus(document.getElementById("heading"));
    settleAfterAction();
  } else if (controlUnderPointer() instanceof HTMLButtonElement) {
    // A link is not held, so that a list can be paged through quickly.
    hold(controlUnderPointer());
  }
}
