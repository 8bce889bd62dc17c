// Saves what the page has fetched as a file. A plain link cannot carry the token.

import { h } from "./dom.js";

export function saveFile(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  // The browser reads the blob some time after the click.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
