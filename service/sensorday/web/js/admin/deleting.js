// Deleting the readings in view, or a whole device. Each is counted first, and then confirmed.

import { go } from "../core/address.js";
import { devicePath, send } from "../core/api.js";
import { openDialog } from "../core/dialog.js";
import { button, field, fill, h } from "../core/dom.js";
import { actionForm, loadingPart, sentence } from "../core/loading.js";
import { counted } from "../core/numbers.js";
import { momentText } from "../core/time-text.js";
import { iso } from "../core/zones.js";
import { filterText } from "../device/filters.js";

const ALL_TIME = { from: "0001-01-02", to: "9999-12-30" };
const COUNT_TIMEOUT_MS = 60_000;
const STEP_TIMEOUT_MS = 120_000;

/** `onDeleted` is also called after a deletion that broke off, since a part may be gone. */
export function openDeleteReadings(device, view, hasPictures, onDeleted) {
  const dialog = openDialog("Delete readings");
  const part = loadingPart(dialog.signal);
  const { zone, filters } = view;
  // Readings that are made after the count must not go with it.
  const end = Math.min(view.end, Math.max(Date.now(), Date.parse(device.lastSeen) + 1 || 0, view.start + 1));
  const path = devicePath(device.deviceId, "readings");
  const onlyPictures = h("input", { type: "checkbox", onchange: () => part.load(load) });

  async function load(signal) {
    fill(part.body, h("p.muted", "Counting…"));
    const only = onlyPictures.checked ? "images" : null;
    const query = { from: iso(view.start), to: iso(end), where: filters, only };
    const matched = await countMatches(path, query, signal);
    const what = counted(matched, only ? "picture" : "reading");
    if (!matched) return fill(part.body, h("p", `There are no such ${only ? "pictures" : "readings"}.`));
    const warning = only ? "The values stay." : "All their values and pictures go, whichever metrics are shown.";
    const submit = (report) => deleteAll(path, query, report, dialog.signal).finally(onDeleted).then(dialog.close);
    fill(part.body, confirmation(dialog, `Delete ${what}`, submit, h("p", warning, " This cannot be undone.")));
  }

  fill(
    dialog.body,
    h(
      "p",
      ["Of ", h("strong", device.name ?? device.deviceId)],
      `, from ${momentText(iso(view.start), zone)} to ${momentText(iso(end), zone)} (${zone})`,
      filters.length > 0 && [", where ", h("strong", filters.map(filterText).join(" and "))],
      ".",
    ),
    hasPictures && h("label.check", onlyPictures, "Only the pictures"),
    part.element,
  );
  part.load(load);
}

export function openDeleteDevice({ deviceId, name }) {
  const dialog = openDialog(`Delete ${name ?? deviceId}`);
  const part = loadingPart(dialog.signal);
  const typed = h("input", { required: true, autocomplete: "off", autocapitalize: "off", spellcheck: "false" });

  async function submit(report) {
    if (typed.value.trim() !== deviceId.trim()) throw new Error(`That is not the id. Type "${deviceId}" to confirm.`);
    await deleteAll(devicePath(deviceId), {}, report, dialog.signal);
    go("./");
  }

  async function load(signal) {
    // Counting years of readings on DynamoDB can outlast the timeout, which must not make the device undeletable.
    const readings = await countMatches(devicePath(deviceId, "readings"), ALL_TIME, signal).then(
      (matched) => counted(matched, "reading"),
      (error) => (error.status === 0 ? "readings, which could not be counted" : Promise.reject(error)),
    );
    const warning = h("p", "Its ", h("strong", readings), ", pictures, settings and tokens go. This cannot be undone.");
    fill(
      part.body,
      confirmation(
        dialog,
        "Delete the device",
        submit,
        warning,
        field(`Type its id, “${deviceId}”, to confirm`, typed),
      ),
    );
  }

  fill(dialog.body, part.element);
  part.load(load);
}

function confirmation(dialog, label, submit, ...children) {
  const progress = h("p.muted.optional", { role: "status" });
  const report = (deleted) =>
    fill(progress, `${deleted.toLocaleString("en-US")} deleted so far. Closing this stops it.`);
  const buttons = h("div.row", h("button.danger", label), button("Cancel", dialog.close));
  return actionForm("form.stack", () => submit(report), children, buttons, progress);
}

async function countMatches(path, query, signal) {
  const options = { query: { ...query, dryRun: true }, signal, timeout: COUNT_TIMEOUT_MS };
  return (await send("DELETE", path, options)).matched;
}

/** The service deletes in steps. When `signal` aborts, the step that has begun still finishes. */
async function deleteAll(path, query, report, signal) {
  let total = 0;
  for (let done = false; !done;) {
    signal.throwIfAborted();
    const step = await send("DELETE", path, { query, timeout: STEP_TIMEOUT_MS }).catch((error) => {
      throw new Error(`${sentence(error.message)} A part may be deleted already; press the button again for the rest.`);
    });
    report((total += step.deleted));
    done = step.done;
  }
}
