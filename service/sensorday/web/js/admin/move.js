// Moving many devices to a group.

import { send } from "../core/api.js";
import { openDialog } from "../core/dialog.js";
import { field, fill, h } from "../core/dom.js";
import { suggestingInput } from "../core/inputs.js";
import { actionForm } from "../core/loading.js";
import { counted } from "../core/numbers.js";
import { groupConsent } from "./ages.js";

// Few enough that DynamoDB answers well within the time that a request is given.
const AT_ONCE = 200;

export function openMove(deviceIds, groupNames, onMoved) {
  const dialog = openDialog(`Move ${counted(deviceIds.length, "device")}`, "editor");
  const [group, list] = suggestingInput({ maxlength: 200, placeholder: "No group" }, groupNames);
  const share = h("input", { type: "checkbox" });
  const consent = groupConsent(group);
  const progress = h("p.muted.optional", { role: "status" });

  async function move() {
    await consent.check();
    const target = { group: group.value.trim() || null, ...(share.checked && { sharedFrom: null }) };
    for (let done = 0; done < deviceIds.length; done += AT_ONCE) {
      await send("POST", "moves", { body: { ...target, deviceIds: deviceIds.slice(done, done + AT_ONCE) } });
      fill(progress, `${Math.min(done + AT_ONCE, deviceIds.length)} of ${deviceIds.length} moved`);
    }
    dialog.close();
    onMoved();
  }

  const hint =
    "An existing group or a new name. The devices take its settings and rules, and how long it keeps readings.";
  fill(
    dialog.body,
    actionForm(
      "form.stack",
      move,
      field("To the group", [group, list], hint),
      h("label.check", share, "Let this group’s tokens see what the devices recorded in other groups"),
      consent.element,
      h("div.row", h("button.primary", "Move"), progress),
    ),
  );
  group.focus();
}
