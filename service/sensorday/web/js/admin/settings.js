// Editing a device: name, group, zone, clock, units and tokens.

import { devicePath, get, nullIfMissing, send } from "../core/api.js";
import { openDialog } from "../core/dialog.js";
import { button, field, fill, h, refill, select } from "../core/dom.js";
import { actionForm } from "../core/loading.js";
import { metricNames } from "../core/metrics.js";
import { zoneOf } from "../core/status.js";
import { openDeleteDevice } from "./deleting.js";
import { changed, identityFields } from "./identity.js";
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
  fill(dialog.body, place, tokensSection(device.deviceId, zoneOf(device), dialog.signal), remove);
}

function settingsForm(device, service, onSaved) {
  const identity = identityFields(device, service);
  const clock = select(CLOCKS, device.clock ?? "device");
  const numeric = metricNames(device.metrics).filter(
    (name) => device.metrics[name].unit || device.metrics[name].types.includes("number"),
  );
  const rows = numeric.map((name) => metricRow(name, device.metrics[name]));

  async function save() {
    const metrics = rows.map((row) => [row.name, row.patch()]).filter(([, patch]) => Object.keys(patch).length);
    const body = {
      ...identity.patch(),
      ...changed([["clock", clock.value]], device),
      metrics: Object.fromEntries(metrics),
    };
    // A patch creates a device that does not exist.
    if (!(await get(devicePath(device.deviceId)).catch(nullIfMissing))) {
      throw new Error("This device has been deleted, so nothing was saved. To have it back, add it again.");
    }
    const saved = await send("PATCH", devicePath(device.deviceId), { body });
    onSaved(saved);
  }

  const head = h(
    "thead",
    h(
      "tr",
      ["Metric", "Unit", "Decimals shown"].map((text) => h("th", { scope: "col" }, text)),
    ),
  );
  return actionForm(
    "form.stack",
    save,
    identity.element,
    field("Time of a reading", clock, "Choose arrival for a device whose clock is wrong."),
    rows.length > 0 &&
      h(
        "div.units",
        h(
          "table",
          head,
          h(
            "tbody",
            rows.map((row) => row.element),
          ),
        ),
      ),
    h("div", h("button.primary", "Save")),
  );
}

function metricRow(name, metric) {
  const unit = h("input", { value: metric.unit, maxlength: 64, "aria-label": `Unit of ${name}` });
  const decimals = h("input", {
    type: "number",
    min: 0,
    max: 38,
    value: metric.decimals,
    placeholder: "All",
    "aria-label": `Decimals of ${name}`,
  });
  return {
    name,
    element: h("tr", h("th", { scope: "row" }, name), h("td", unit), h("td", decimals)),
    patch: () =>
      changed(
        [
          ["unit", unit.value.trim() || null],
          ["decimals", decimals.value === "" ? null : decimals.valueAsNumber],
        ],
        metric,
      ),
  };
}
