// The dialog that chooses the devices to compare.

import { addressWith, go } from "../core/address.js";
import { getPage } from "../core/api.js";
import { openDialog } from "../core/dialog.js";
import { button, field, fill, h, refill } from "../core/dom.js";
import { actionForm, loadingPart } from "../core/loading.js";
import { groupPicker } from "../core/pickers.js";
import { MOST_DEVICES } from "./devices.js";

const MOST_LISTED = 100;

/** `compared` are ticked at first. */
export function openDeviceChoice(compared, group) {
  const dialog = openDialog("Devices to compare");
  const groupField = groupPicker("A whole group", { value: group });
  const devicePart = loadingPart(dialog.signal);
  const ticked = new Map(compared.map((device) => [device.deviceId, device]));
  const find = h("input", {
    type: "search",
    placeholder: "Part of a name or id",
    oninput: () => devicePart.load(load),
  });

  function choose(changes) {
    dialog.close();
    // An empty `compare` would be dropped from the address, and with it the page.
    const address = new URL(addressWith({ group: null, with: null, ...changes }), location.href);
    if (!address.searchParams.has("compare")) address.searchParams.set("compare", "");
    go(address.href);
  }

  async function chooseGroup() {
    const name = await groupField.read();
    if (!name) throw new Error("Choose a group, or tick devices below.");
    choose({ group: name });
  }

  async function load(signal) {
    const q = find.value.trim();
    const { entries, cursor } = await getPage("devices", "devices", { q, sort: "name", limit: MOST_LISTED }, signal);
    const listed = new Map([...(q ? [] : ticked), ...entries.map((device) => [device.deviceId, device])]);
    refill(
      devicePart.body,
      h("div.checks", [...listed.values()].map(checkbox), !listed.size && h("p.muted", "No device matches.")),
      cursor && h("small", "There are more. Type a part of a name to find them."),
    );
  }

  function checkbox(device) {
    const { deviceId, name } = device;
    const onchange = ({ target }) => (target.checked ? ticked.set(deviceId, device) : ticked.delete(deviceId));
    const box = h("input", { type: "checkbox", checked: ticked.has(deviceId), onchange });
    return h("label.check", { "data-key": deviceId }, box, name ?? deviceId, name && h("small", deviceId));
  }

  function untickAll() {
    ticked.clear();
    for (const box of devicePart.body.querySelectorAll("input")) box.checked = false;
  }

  function submit() {
    if (!ticked.size || ticked.size > MOST_DEVICES) throw new Error(`Tick from 1 to ${MOST_DEVICES} devices.`);
    choose({ with: [...ticked.keys()] });
  }

  const buttons = h(
    "div.row",
    h("button.primary", "Compare these"),
    button("Untick all", untickAll, { class: "quiet" }),
  );
  fill(
    dialog.body,
    actionForm("form.inline", chooseGroup, groupField.element, h("button", "Compare the group")),
    actionForm("form.stack", submit, field("Find", find), devicePart.element, buttons),
  );
  devicePart.load(load);
}
