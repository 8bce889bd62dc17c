// Moving many devices to a group.

import { sendChange } from "../core/changes.js";
import { openDialog } from "../core/dialog.js";
import { button, fill, h } from "../core/dom.js";
import { actionForm } from "../core/loading.js";
import { counted, listText } from "../core/numbers.js";
import { groupPicker } from "../core/pickers.js";

// As many as a request takes, so that one question covers all that the move would cost.
const AT_ONCE = 5000;
const TIMEOUT_MS = 300_000;

/** `names` maps the id of each device to its name. */
export function openMove(names, onMoved) {
  const deviceIds = [...names.keys()];
  const dialog = openDialog(`Move ${counted(deviceIds.length, "device")}`, "editor");
  const hint = "An existing group or a new name. The devices take its settings and rules.";
  const group = groupPicker("To the group", { mayBeNew: true, hint });
  const share = h("input", { type: "checkbox" });
  const ungroup = h("input", {
    type: "checkbox",
    onchange: () => (group.input.disabled = share.disabled = ungroup.checked),
  });

  async function readTarget() {
    if (ungroup.checked) return { group: null };
    const name = await group.read();
    if (!name) throw new Error("Choose the group to move them to.");
    return { group: name, ...(share.checked && { sharedFrom: null }) };
  }

  async function move() {
    const target = await readTarget();
    for (let done = 0; done < deviceIds.length; done += AT_ONCE) {
      const body = { ...target, deviceIds: deviceIds.slice(done, done + AT_ONCE) };
      await sendChange("POST", "moves", { body, signal: dialog.signal, timeout: TIMEOUT_MS });
    }
    dialog.close();
    onMoved();
  }

  fill(
    dialog.body,
    actionForm(
      "form.stack",
      move,
      h("p", listText([...names.values()], "other device")),
      group.element,
      h(
        "div",
        h("label.check", share, "Same customer: keep their history, rules and links"),
        h("small", "Otherwise the new group’s people see nothing of a device’s time in another group."),
        h("label.check", ungroup, "Take them out of their groups instead"),
      ),
      h("div.row", h("button.primary", "Move"), button("Cancel", dialog.close)),
    ),
  );
  group.input.focus();
}
