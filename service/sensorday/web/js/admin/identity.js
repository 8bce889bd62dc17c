// The fields that adding a device and editing one have in common.

import { field, h } from "../core/dom.js";
import { suggestingInput, zoneInput } from "../core/inputs.js";
import { inheritedText } from "../core/setting-text.js";

/** `patch()` gives the fields that differ from `saved`, with null for an emptied one. */
export function identityFields(saved, service, groups = []) {
  const name = h("input", { value: saved.name, maxlength: 200, placeholder: "Optional" });
  const [group, groupList] = suggestingInput({ value: saved.group, maxlength: 200, placeholder: "Optional" }, groups);
  const { source, value } = saved.effective?.timezone ?? {};
  const placeholder = source === "group" ? inheritedText(value, source) : (service.timezone ?? "UTC");
  const [timezone, zoneList] = zoneInput({ value: saved.timezone, placeholder });
  const inputs = { name, group, timezone };
  return {
    inputs,
    groupList,
    element: h(
      "div.stack",
      h("div.pair", field("Name", name), field("Group", [group, groupList])),
      field("Time zone", [timezone, zoneList], "Where its days begin, and how times sent without an offset are read."),
    ),
    patch: () =>
      changed(
        Object.entries(inputs).map(([key, input]) => [key, input.value.trim() || null]),
        saved,
      ),
  };
}

/** Sending only what changed leaves alone what somebody else set in the meantime. */
export function changed(entries, saved) {
  return Object.fromEntries(entries.filter(([key, value]) => value !== (saved[key] ?? null)));
}
