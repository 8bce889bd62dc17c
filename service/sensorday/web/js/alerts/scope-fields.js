// Which devices a rule is for.

import { devicePath, get, nullIfMissing } from "../core/api.js";
import { field, fill, h, select } from "../core/dom.js";
import { getGroups } from "../core/groups.js";
import { suggestingInput } from "../core/inputs.js";

const SCOPES = [
  ["fleet", "The whole fleet"],
  ["group", "A group"],
  ["device", "One device"],
];
const SAMPLED_DEVICES = 100;
const TYPING_PAUSE_MS = 300;

/** `onMetrics(names, isComplete)` is given the metrics that devices in the scope have sent. */
export function scopeFields(rule, onMetrics, dialogSignal) {
  const scope = select(SCOPES, rule.deviceId ? "device" : rule.group ? "group" : "fleet", { oninput: update });
  const [group, groupList] = suggestingInput({ value: rule.group, oninput: update }, []);
  const [device, deviceList] = suggestingInput({ value: rule.deviceId, autocapitalize: "off", oninput: update }, []);
  const except = h("textarea", { rows: 1, autocapitalize: "off", spellcheck: "false" }, rule.except?.join("\n"));
  const groupField = field("Group", [group, groupList]);
  const deviceField = field("Device id", [device, deviceList]);
  const exceptField = field("Except", except, "Device ids, one on each line.");
  let asking;
  let timer;

  function update() {
    groupField.hidden = scope.value !== "group";
    deviceField.hidden = scope.value !== "device";
    exceptField.hidden = scope.value === "device";
    asking?.abort();
    asking = new AbortController();
    const signal = AbortSignal.any([asking.signal, dialogSignal]);
    onMetrics([], false);
    clearTimeout(timer);
    timer = setTimeout(() => suggest(signal).catch(doWithoutSuggestions), TYPING_PAUSE_MS);
  }

  async function suggest(signal) {
    const deviceId = scope.value === "device" && device.value.trim();
    const filter = { fleet: {}, group: { group: group.value.trim() }, device: { q: deviceId } }[scope.value];
    const { devices, nextCursor } = await get(
      "devices",
      { ...filter, include: "latest", limit: SAMPLED_DEVICES },
      signal,
    );
    fill(
      deviceList,
      devices.map(({ deviceId: value, name }) => h("option", { value }, name)),
    );
    const covered = deviceId ? [await get(devicePath(deviceId), {}, signal).catch(nullIfMissing)] : devices;
    const names = new Set(covered.flatMap((one) => Object.keys(one?.metrics ?? {})));
    onMetrics([...names].sort(), Boolean(deviceId) || nextCursor === null);
  }

  function read() {
    const named = (kind, input, message) => {
      if (scope.value === kind && !input.value.trim()) throw new Error(message);
      return scope.value === kind ? input.value.trim() : null;
    };
    const excepted = except.value
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
    return {
      group: named("group", group, "Name the group."),
      deviceId: named("device", device, "Give the device’s id."),
      except: exceptField.hidden ? null : excepted,
    };
  }

  update();
  getGroups(dialogSignal).then(
    ({ groups }) =>
      fill(
        groupList,
        groups.map(({ group: value }) => h("option", { value })),
      ),
    doWithoutSuggestions,
  );
  return { element: h("div.triple", field("Applies to", scope), groupField, deviceField, exceptField), read };
}

/** Any name can be typed, and the preview reports a service that does not answer. */
function doWithoutSuggestions() {}
