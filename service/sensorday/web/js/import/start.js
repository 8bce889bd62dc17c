// The two ways to an import on a device's page: the button, and a file dropped anywhere.

import { button, h, icon } from "../core/dom.js";
import { openImport } from "./dialog.js";

/** `currentDevice` gives nothing while there is none to import into. Gives a function that draws the button. */
export function importControl(currentDevice, onChange, pageSignal) {
  let dialog = null;
  const isOpen = () => dialog !== null && !dialog.signal.aborted;
  const open = () => (isOpen() ? dialog : (dialog = openImport(currentDevice, onChange)));
  const accepts = (event) =>
    event.dataTransfer.types.includes("Files") && currentDevice() && (isOpen() || !document.querySelector("dialog"));

  function onDrag(event) {
    if (!accepts(event)) return;
    // Else the browser would leave the page to show the file.
    event.preventDefault();
    if (event.type === "drop" && event.dataTransfer.files.length) open().take(event.dataTransfer.files[0]);
  }

  for (const type of ["dragover", "drop"]) addEventListener(type, onDrag, { signal: pageSignal });
  return () => button([icon("upload"), h("span", "Import")], open, { "aria-label": "Import", "data-key": "import" });
}
