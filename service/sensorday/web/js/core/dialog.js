// Modal dialogs. The browser's own <dialog> holds the focus inside and closes on Escape.

import { focusKey, h, iconButton } from "./dom.js";

/** `signal` aborts when the dialog has closed. */
export function openDialog(title, kind = "plain") {
  const closed = new AbortController();
  const opener = document.activeElement;
  const heading = h("h2", title);
  const body = h("div.dialog-body");
  const close = () => element.close();
  const element = h(
    `dialog.${kind}`,
    { "aria-label": title },
    h("header", heading, iconButton("close", "Close", close)),
    body,
  );
  element.addEventListener("close", () => {
    element.remove();
    // The browser gives the keyboard back to the opener, unless a refresh has replaced that meanwhile.
    if (document.activeElement === document.body) focusKey(opener.dataset.key);
    closed.abort();
  });
  element.addEventListener("mousedown", (event) => {
    // A stray click must not cost a token that is shown only once, a typed note, or work that is under way.
    const hasWork = kind === "editor" || body.querySelector("form[aria-busy]") || body.querySelector("textarea")?.value;
    if (!hasWork && event.detail < 2 && isOnBackdrop(event, element)) close();
  });
  document.body.append(element);
  element.showModal();
  return { element, heading, body, close, signal: closed.signal };
}

/** The dialog is the target of a press on its own scroll bar too. */
function isOnBackdrop({ target, x, y }, dialog) {
  const { left, right, top, bottom } = dialog.getBoundingClientRect();
  return target === dialog && (x < left || x > right || y < top || y > bottom);
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}
