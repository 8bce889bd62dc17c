// Editing a group: the settings that its devices inherit, and the tokens that reach it.

import { get, send } from "../core/api.js";
import { openDialog } from "../core/dialog.js";
import { field, fill, h, refill } from "../core/dom.js";
import { groupPath } from "../core/groups.js";
import { zoneInput } from "../core/inputs.js";
import { actionForm, loadingPart } from "../core/loading.js";
import { changed } from "./identity.js";
import { metricFields } from "./metric-fields.js";
import { scheduleFields } from "./schedule-fields.js";
import { tokensSection } from "./tokens.js";

// The metrics of so many of its devices are offered, and any other can be added by name.
const SAMPLED_DEVICES = 50;

export function openNewGroup(service, onSaved) {
  const dialog = openDialog("New group");
  const name = h("input", { required: true, maxlength: 200, pattern: ".*\\S.*" });
  const next = () => {
    dialog.close();
    openGroupSettings(name.value.trim(), service, onSaved);
  };
  const hint = "It is listed once it has a setting or a device.";
  fill(dialog.body, actionForm("form.stack", next, field("Name", name, hint), h("div", h("button.primary", "Next"))));
  name.focus();
}

export function openGroupSettings(group, service, onSaved) {
  const dialog = openDialog(`Settings of the group ${group}`, "editor");
  const part = loadingPart(dialog.signal);

  async function load(signal) {
    const [saved, { devices }] = await Promise.all([
      get(groupPath(group), {}, signal),
      get("devices", { group, include: "latest", limit: SAMPLED_DEVICES }, signal),
    ]);
    const sent = devices.flatMap(({ metrics }) => Object.keys(metrics).map((name) => [name, {}]));
    const draw = (settings, note) => {
      const metrics = { ...Object.fromEntries(sent), ...settings.metrics };
      refill(part.body, groupForm({ ...settings, metrics }, service, afterSave), note);
    };
    /** The dialog stays open while it shows a new token's secret, which cannot be shown again. */
    function afterSave(settings) {
      onSaved();
      if (!dialog.body.querySelector(".secret")) return dialog.close();
      draw(settings, h("p.muted", { role: "status" }, "Saved. Copy the new token below before you close this."));
    }
    draw(saved);
  }

  part.load(load);
  fill(dialog.body, part.element, tokensSection({ group }, service, service.timezone ?? "UTC", dialog.signal));
}

function groupForm(saved, service, onSaved) {
  const [timezone, zones] = zoneInput({ value: saved.timezone, placeholder: service.timezone ?? "UTC" });
  const schedule = scheduleFields(saved);
  const metrics = metricFields(saved.metrics);

  async function save() {
    const zone = changed([["timezone", timezone.value.trim() || null]], saved);
    const body = { ...zone, ...schedule.patch(), metrics: metrics.patch() };
    onSaved(await send("PATCH", groupPath(saved.group), { body }));
  }

  return actionForm(
    "form.stack",
    save,
    h("p.muted", "Each device of the group takes these, except where it has a setting of its own."),
    field("Time zone", [timezone, zones]),
    schedule.element,
    metrics.element,
    h("div", h("button.primary", "Save")),
  );
}
