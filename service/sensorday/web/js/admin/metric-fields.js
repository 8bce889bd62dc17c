// Each metric's settings, for a device or a group. An input holds what is set here, and hints at what is inherited.

import { button, field, h, select } from "../core/dom.js";
import { inheritedText, validText } from "../core/setting-text.js";
import { calibrationFields } from "./calibration-fields.js";
import { changed } from "./identity.js";
import { readNumber, readNumbers } from "./typed-numbers.js";

/** `patch()` gives what differs from `metrics`. With the `zone` of a device, its calibrations are offered too. */
export function metricFields(metrics, zone) {
  const rows = new Map();
  const body = h("tbody");
  const name = h("input", {
    maxlength: 200,
    autocapitalize: "off",
    onkeydown: (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      addTyped();
    },
  });

  function add(metricName, metric = {}) {
    if (rows.has(metricName)) return;
    rows.set(metricName, metricRow(metricName, metric, zone));
    body.append(...rows.get(metricName).elements);
  }

  function addTyped() {
    if (!name.value.trim()) return;
    add(name.value.trim());
    rows.get(name.value.trim()).elements[0].querySelector("input").focus();
    name.value = "";
  }

  function patch() {
    const patches = [...rows].map(([metricName, row]) => [metricName, row.patch()]);
    return Object.fromEntries(patches.filter(([, one]) => Object.keys(one).length));
  }

  for (const [metricName, metric] of Object.entries(metrics)) add(metricName, metric);
  const headings = ["Metric", "Unit", "Decimals shown", zone ? "Correction" : "Valid range"];
  const head = h(
    "thead",
    h(
      "tr",
      headings.map((text) => h("th", { scope: "col" }, text)),
    ),
  );
  const element = h(
    "div.stack",
    h("div.units", h("table", head, body)),
    h("div.inline", field("Another metric", name), button("Add metric", addTyped)),
  );
  return { element, patch };
}

function metricRow(name, metric, zone) {
  const inherits = (setting) => metric.inherited?.includes(setting);
  const own = Object.fromEntries(Object.entries(metric).filter(([setting]) => !inherits(setting)));
  const input = (setting, label, attributes, otherwise) =>
    h("input", {
      ...attributes,
      value: own[setting],
      placeholder: inherits(setting) ? inheritedText(metric[setting], "group") : otherwise,
      "aria-label": `${label} of ${name}`,
    });
  const unit = input("unit", "Unit", { maxlength: 64 });
  const decimals = input("decimals", "Decimals", { type: "number", min: 0, max: 38 }, "All");
  const place = h("td", { colspan: 4 });
  const moreRow = h("tr.more", { hidden: true }, place);
  // Built when first opened, since a device may have a thousand metrics.
  let more = null;

  function toggle({ currentTarget }) {
    if (!more) place.append((more = moreFields(name, own, inherits("valid") && metric.valid, zone)).element);
    moreRow.hidden = !moreRow.hidden;
    currentTarget.setAttribute("aria-expanded", String(!moreRow.hidden));
  }

  function patch() {
    const typed = { unit: unit.value.trim() || null, decimals: decimals.value === "" ? null : decimals.valueAsNumber };
    return { ...changed(Object.entries(typed), own), ...more?.patch() };
  }

  const label = own.valid || own.calibration || typeof own.text === "boolean" ? "Edit…" : "Set…";
  const open = button(label, toggle, { "aria-expanded": "false", "aria-label": `More settings of ${name}` });
  const row = h("tr", h("th", { scope: "row" }, name), h("td", unit), h("td", decimals), h("td", open));
  return { elements: [row, moreRow], patch };
}

function moreFields(name, own, inheritedValid, zone) {
  const { min, max, except = [] } = own.valid ?? {};
  const ranges = [min, max, except.join(", ")].map((value) => h("input", { value }));
  const kinds = [
    ["", "Not set"],
    ["true", "Stay text"],
    ["false", "Become numbers"],
  ];
  const text = select(kinds, String(own.text ?? ""));
  const calibration = zone && calibrationFields(name, own.calibration ?? [], zone);

  function validPatch() {
    if (ranges.every((input) => input.value === input.defaultValue)) return {};
    if (ranges.every((input) => !input.value.trim())) return { valid: null };
    const [low, high, others] = ranges.map((input) => input.value);
    return { valid: { min: readNumber(low), max: readNumber(high), except: readNumbers(others) } };
  }

  function patch() {
    const asText = changed([["text", text.value ? text.value === "true" : null]], own);
    return { ...validPatch(), ...asText, ...(calibration && calibration.patch()) };
  }

  const element = h(
    "div.stack",
    { role: "group", "aria-label": name },
    h(
      "div.triple",
      field("Valid from", ranges[0]),
      field("Valid up to", ranges[1]),
      field("Except", ranges[2], "Error codes: 85, -127"),
    ),
    h(
      "small",
      "Other values stay stored, and count in no chart, alert or report.",
      inheritedValid && ` While these are empty, the group’s range holds: ${validText(inheritedValid)}.`,
    ),
    calibration && calibration.element,
    field("Numbers in quotes", text, "Keep them as text for a version or a code."),
  );
  return { element, patch };
}
