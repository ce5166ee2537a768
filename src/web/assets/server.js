// Asking the daemon for a page, and telling its answers from those of a proxy or a dead connection.

/**
 * @typedef {object} Reply
 * @property {"ok" | "refused" | "signed-out" | "silent"} kind "silent" means that no answer came from ak.
 * @property {Document} page It is empty if no answer came.
 * @property {URL} url Where the answer came from, after any redirect.
 */

/**
 * Fetches `url`, or posts `form` to it.
 *
 * @param {string} url
 * @param {number} timeoutMs
 * @param {HTMLFormElement} [form]
 * @returns {Promise<Reply>}
 */
export async function ask(url, timeoutMs, form) {
  try {
    const response = await fetch(url, {
      method: form ? "POST" : "GET",
      body: form ? encode(form) : null,
      headers: { accept: "text/html" },
      signal: AbortSignal.timeout(timeoutMs),
    });
    const page = parse(await response.text());
    return { kind: kindOf(response), page, url: new URL(response.url) };
  } catch {
    return { kind: "silent", page: parse(""), url: new URL(url, location.href) };
  }
}

/**
 * @param {Response} response
 * @returns {Reply["kind"]}
 */
function kindOf(response) {
  // A proxy's error page or login page lacks this header.
  if (!response.headers.has("ak-dashboard")) {
    return "silent";
  }
  if (response.status === 401) {
    return "signed-out";
  }
  return response.ok ? "ok" : "refused";
}

/** @param {HTMLFormElement} form */
function encode(form) {
  const fields = new URLSearchParams();
  for (const [name, value] of new FormData(form)) {
    fields.append(name, String(value));
  }
  return fields;
}

/** @param {string} html */
function parse(html) {
  return new DOMParser().parseFromString(html, "text/html");
}

/**
 * Why the daemon refused a request.
 *
 * @param {Reply} reply
 */
export function problemIn(reply) {
  return reply.page.querySelector("#problem, #outcome [role=alert]")?.textContent ?? "That did not work.";
}
