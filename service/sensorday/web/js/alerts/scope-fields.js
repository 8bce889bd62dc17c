// Which devices a rule is for.

import { devicePath, get, nullIfMissing } from "../core/api.js";
import { field, h, select } from "../core/dom.js";
import { naturalOrder } from "../core/groups.js";
import { devicePicker, devicesPicker, groupPicker } from "../core/pickers.js";

const SCOPES = [
  ["fleet", "The whole fleet"],
  ["group", "A group"],
  ["device", "One device"],
];
const SAMPLED_DEVICES = 100;
const TYPING_PAUSE_MS = 300;

/** `onMetrics(names, isComplete)` is given the metrics that devices in the scope have sent. */
export function scopeFields(rule, onMetrics, dialogSignal) {
  const scope = select(SCOPES, rule.deviceId ? "device" : rule.group ? "group" : "fleet");
  const group = groupPicker("Group", { value: rule.id && rule.group });
  const device = devicePicker("Device", { value: rule.id && rule.deviceId });
  // A new rule's first values come from the address, so they are checked as if they were typed.
  if (!rule.id) [group.input.value, device.input.value] = [rule.group ?? "", rule.deviceId ?? ""];
  const except = devicesPicker("Except", { values: rule.except, placeholder: "No device" });
  let asking;
  let timer;

  function update() {
    group.element.hidden = scope.value !== "group";
    device.element.hidden = scope.value !== "device";
    except.element.hidden = scope.value === "device";
    asking?.abort();
    asking = new AbortController();
    const signal = AbortSignal.any([asking.signal, dialogSignal]);
    onMetrics([], false);
    clearTimeout(timer);
    timer = setTimeout(() => suggest(signal).catch(doWithoutSuggestions), TYPING_PAUSE_MS);
  }

  async function suggest(signal) {
    const covered = await readCovered();
    const { devices, nextCursor } = covered.deviceId
      ? { devices: [await get(devicePath(covered.deviceId), {}, signal).catch(nullIfMissing)] }
      : await get("devices", { group: covered.group, include: "latest", limit: SAMPLED_DEVICES }, signal);
    const names = new Set(devices.flatMap((one) => Object.keys(one?.metrics ?? {})));
    onMetrics([...names].sort(naturalOrder), !nextCursor);
  }

  async function readCovered() {
    const kind = scope.value;
    const chosen = kind !== "fleet" && (await { group, device }[kind].read());
    if (chosen === null) throw new Error(`Choose the ${kind}.`);
    return { group: kind === "group" ? chosen : null, deviceId: kind === "device" ? chosen : null };
  }

  async function read() {
    return { ...(await readCovered()), except: except.element.hidden ? null : await except.read() };
  }

  update();
  const fields = [field("Applies to", scope), group.element, device.element, except.element];
  return { element: h("div.triple", { oninput: update }, fields), read };
}

/** Any metric can be typed, and the preview reports an unknown device or a service that does not answer. */
function doWithoutSuggestions() {}
