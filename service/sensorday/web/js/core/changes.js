// Sending what a form changes, so that a repeat makes nothing twice, an old view undoes nobody's work, and nothing is
// lost without a question.

import { get, send } from "./api.js";
import { openDialog } from "./dialog.js";
import { button, fill, h } from "./dom.js";
import { actionForm } from "./loading.js";
import { entry } from "./metrics.js";
import { flattened, settingText } from "./setting-text.js";

/** For the `key` of a request that makes something. A form keeps one through all its tries. */
export function newKey() {
  // `crypto.randomUUID` exists only over HTTPS and on localhost.
  return crypto.getRandomValues(new Uint32Array(6)).join("-");
}

/** For the PUT that makes a record. A form keeps one through all its tries, so a later try replaces what an earlier made. */
export function newId(prefix) {
  const digits = Array.from(crypto.getRandomValues(new Uint8Array(6)), (byte) => byte.toString(16).padStart(2, "0"));
  return `${prefix}_${digits.join("")}`;
}

/**
 * As `send`. Where the service says that the change costs more than it seems to, the user is asked in its words.
 * Once `signal` has aborted nothing more is sent, but a request that is under way is left to finish.
 */
export async function sendChange(method, path, { signal, query, ...options }) {
  signal?.throwIfAborted();
  try {
    return await send(method, path, { ...options, query });
  } catch (error) {
    if (error.code !== "confirmation_needed") throw error;
    signal?.throwIfAborted();
    // The last line tells a program how to confirm.
    const [lead, ...costs] = error.message.split("\n").slice(0, -1);
    const items = costs.map((line) => h("li", line.replace(/^- /, "")));
    await ask("Go ahead?", "Go ahead", h("p", lead), h("ul.changes", items));
    return send(method, path, { ...options, query: { ...query, confirm: true } });
  }
}

/** The fields of `typed` that differ from `saved`. Sending no others leaves alone what was set in the meantime. */
export function changed(typed, saved) {
  const differs = ([key, value]) => JSON.stringify(value) !== JSON.stringify(saved[key] ?? null);
  return Object.fromEntries(Object.entries(typed).filter(differs));
}

/** Patches the record that the form showed as `opened`. The `body` holds only what the user changed. */
export async function saveChanges(path, opened, { body, ...options }) {
  const current = await get(path, {}, options.signal);
  const lines = flattened(body).flatMap(([keys, value]) => {
    const within = (record) => keys.reduce(entry, record);
    const [was, is, wanted] = [within(opened), within(current), value].map((one) => settingText(one));
    // It is already as wanted after a try whose answer was lost.
    return is === was || is === wanted ? [] : h("li", h("strong", keys.join(".")), `: ${was} → ${is}`);
  });
  if (lines.length) await askToReplace(h("ul.changes", lines));
  return sendChange("PATCH", path, { body, ...options });
}

/** Asks before replacing what the form never showed. `news` says what that is. */
export function askToReplace(news) {
  const advice = h("p", "Going on replaces that. To start from it instead, close the form and open it again.");
  return ask("Changed since you opened it", "Replace it", news, advice);
}

/** Settles when the user has answered, and throws an `AbortError` for a no. */
function ask(title, verb, ...children) {
  const dialog = openDialog(title);
  return new Promise((resolve, reject) => {
    const cancel = button("Cancel", dialog.close);
    const agree = () => {
      resolve();
      dialog.close();
    };
    dialog.signal.addEventListener("abort", () => reject(dialog.signal.reason));
    fill(dialog.body, actionForm("form.stack", agree, children, h("div.row", h("button.danger", verb), cancel)));
    cancel.focus();
  });
}
