// Editing a device: its name, its group, the settings that it would otherwise inherit, and its tokens.

import { devicePath, nullIfMissing, send } from "../core/api.js";
import { openDialog } from "../core/dialog.js";
import { button, field, fill, h, refill, select } from "../core/dom.js";
import { getGroups } from "../core/groups.js";
import { actionForm } from "../core/loading.js";
import { metricNames } from "../core/metrics.js";
import { zoneOf } from "../core/status.js";
import { momentText } from "../core/time-text.js";
import { groupConsent } from "./ages.js";
import { openDeleteDevice } from "./deleting.js";
import { changed, identityFields } from "./identity.js";
import { metricFields } from "./metric-fields.js";
import { scheduleFields } from "./schedule-fields.js";
import { tokensSection } from "./tokens.js";

const CLOCKS = [
  ["device", "The time that the device sends"],
  ["server", "The time of arrival"],
];

export function openSettings(device, service, onSaved) {
  const dialog = openDialog(`Settings of ${device.deviceId}`, "editor");
  const place = h("div");

  /** The dialog stays open while it shows a new token's secret, which cannot be shown again. */
  function afterSave(saved) {
    onSaved();
    if (!dialog.body.querySelector(".secret")) return dialog.close();
    const note = h("p.muted", { role: "status" }, "Saved. Copy the new token below before you close this.");
    refill(place, settingsForm(saved, service, afterSave), note);
    place.querySelector("button.primary").focus();
  }

  fill(place, settingsForm(device, service, afterSave));
  const remove = h(
    "div.divided",
    button("Delete this device…", () => openDeleteDevice(device), { class: "danger" }),
  );
  fill(
    dialog.body,
    place,
    tokensSection({ deviceId: device.deviceId }, service, zoneOf(device), dialog.signal),
    remove,
  );
}

function settingsForm(device, service, onSaved) {
  const identity = identityFields(device, service);
  const clock = select(CLOCKS, device.clock ?? "device");
  const schedule = scheduleFields(device);
  const ordered = metricNames(device.metrics).map((name) => [name, device.metrics[name]]);
  const metrics = metricFields(Object.fromEntries(ordered), zoneOf(device));
  const sharing = sharingField(device, identity.inputs.group);
  const consent = groupConsent(identity.inputs.group);
  // The names are only suggestions, so the form does without them if they fail.
  getGroups().then(
    ({ groups }) =>
      fill(
        identity.groupList,
        groups.map(({ group }) => h("option", { value: group })),
      ),
    () => {},
  );

  async function save() {
    const body = {
      ...identity.patch(),
      ...sharing.patch(),
      ...schedule.patch(),
      ...changed([["clock", clock.value]], device),
      metrics: metrics.patch(),
    };
    if (body.group) await consent.check({ ...device.keep, ...body.keep });
    const path = devicePath(device.deviceId);
    const saved = await send("PATCH", path, { query: { create: false }, body }).catch(nullIfMissing);
    if (!saved) throw new Error("This device has been deleted, so nothing was saved. To have it back, add it again.");
    onSaved(saved);
  }

  return actionForm(
    "form.stack",
    save,
    identity.element,
    sharing.element,
    field("Time of a reading", clock, "Choose arrival for a device whose clock is wrong."),
    schedule.element,
    metrics.element,
    consent.element,
    h("div", h("button.primary", "Save")),
  );
}

/** Shown while some of the device's history is hidden from its group's tokens, or is about to be. */
function sharingField(device, groupInput) {
  const share = h("input", { type: "checkbox" });
  const text = h("span");
  const element = h("label.check", share, text);
  const update = () => {
    const isMoving = (groupInput.value.trim() || null) !== device.group;
    element.hidden = !groupInput.value.trim() || !(device.sharedFrom || (isMoving && device.group));
    const since = isMoving || !device.sharedFrom ? "this move" : momentText(device.sharedFrom, zoneOf(device));
    fill(text, `Let its group’s tokens also see what it recorded before ${since}`);
  };
  groupInput.addEventListener("input", update);
  update();
  return { element, patch: () => (share.checked && !element.hidden ? { sharedFrom: null } : {}) };
}
