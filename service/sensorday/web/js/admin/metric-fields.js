// Each metric's settings, for a device or a group. An input holds what is set here, and hints at what is inherited.

import { changed } from "../core/changes.js";
import { button, field, h, select } from "../core/dom.js";
import { entry } from "../core/metrics.js";
import { inheritedText, validText } from "../core/setting-text.js";
import { calibrationFields } from "./calibration-fields.js";
import { readNumber, readNumbers } from "./typed-numbers.js";

/**
 * `patch()` gives what differs from `metrics`. With the `zone` of a device, its calibrations are offered too, and
 * `showInherited` takes the metrics of its group's settings.
 */
export function metricFields(metrics, zone) {
  const rows = new Map();
  const body = h("tbody");
  let groupMetrics;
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
    rows.get(metricName).showInherited(entry(groupMetrics, metricName) ?? {});
    body.append(...rows.get(metricName).elements);
  }

  function showInherited(next) {
    groupMetrics = next;
    for (const [metricName, row] of rows) row.showInherited(entry(groupMetrics, metricName) ?? {});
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
  return { element, patch, showInherited };
}

function metricRow(name, metric, zone) {
  const own = Object.fromEntries(Object.entries(metric).filter(([setting]) => !metric.inherited?.includes(setting)));
  const unit = h("input", { value: own.unit, maxlength: 64, "aria-label": `Unit of ${name}` });
  const decimals = h("input", {
    value: own.decimals,
    type: "number",
    min: 0,
    max: 38,
    "aria-label": `Decimals of ${name}`,
  });
  const place = h("td", { colspan: 4 });
  const moreRow = h("tr.more", { hidden: true }, place);
  let inherited;
  // Built when first opened, since a device may have a thousand metrics.
  let more = null;

  function showInherited(settings) {
    inherited = settings;
    const text = (value, otherwise) => ((value ?? null) === null ? otherwise : inheritedText(value, "group"));
    [unit.placeholder, decimals.placeholder] = [text(inherited.unit, ""), text(inherited.decimals, "All")];
    more?.showInherited(inherited);
  }

  function toggle({ currentTarget }) {
    if (!more) place.append((more = moreFields(name, own, zone)).element);
    more.showInherited(inherited);
    moreRow.hidden = !moreRow.hidden;
    currentTarget.setAttribute("aria-expanded", String(!moreRow.hidden));
  }

  function patch() {
    const typed = { unit: unit.value.trim() || null, decimals: decimals.value === "" ? null : decimals.valueAsNumber };
    return { ...changed(typed, own), ...more?.patch() };
  }

  const label = own.valid || own.calibration || typeof own.text === "boolean" ? "Edit…" : "Set…";
  const open = button(label, toggle, { "aria-expanded": "false", "aria-label": `More settings of ${name}` });
  const row = h("tr", h("th", { scope: "row" }, name), h("td", unit), h("td", decimals), h("td", open));
  return { elements: [row, moreRow], patch, showInherited };
}

function moreFields(name, own, zone) {
  const valid = validFields(own.valid);
  const kinds = { "": "Not set", true: "Stay text", false: "Become numbers" };
  const text = select(Object.entries(kinds), String(own.text ?? ""));
  const calibration = zone && calibrationFields(name, own.calibration ?? [], zone);

  function showInherited(inherited) {
    valid.showInherited(inherited.valid);
    text.options[0].text = inherited.text === undefined ? kinds[""] : inheritedText(kinds[inherited.text], "group");
  }

  function patch() {
    const asText = changed({ text: text.value ? text.value === "true" : null }, own);
    return { ...valid.patch(), ...asText, ...(calibration && calibration.patch()) };
  }

  const element = h(
    "div.stack",
    { role: "group", "aria-label": name },
    valid.element,
    calibration && calibration.element,
    field("Numbers in quotes", text, "Keep them as text for a version or a code."),
  );
  return { element, patch, showInherited };
}

/** A device's range replaces its group's as a whole, so the inputs start from the group's and a change keeps the rest. */
function validFields(own) {
  const inputs = [h("input"), h("input"), h("input")];
  const source = h("span");

  function showInherited(inherited) {
    const { min = "", max = "", except = [] } = own ?? inherited ?? {};
    // An input shows its default until somebody types in it.
    [min, max, except.join(", ")].forEach((value, place) => (inputs[place].defaultValue = value));
    const whose = own ? "" : "These are the group’s. Change one, and the device keeps all three as its own. ";
    source.textContent = inherited ? `${whose}With all three empty, the group’s holds: ${validText(inherited)}.` : "";
  }

  function patch() {
    if (inputs.every((input) => input.value === input.defaultValue)) return {};
    if (inputs.every((input) => !input.value.trim())) return { valid: null };
    const [low, high, others] = inputs.map((input) => input.value);
    return { valid: { min: readNumber(low), max: readNumber(high), except: readNumbers(others) } };
  }

  const element = h(
    "div.stack",
    h(
      "div.triple",
      field("Valid from", inputs[0]),
      field("Valid up to", inputs[1]),
      field("Except", inputs[2], "Error codes: 85, -127"),
    ),
    h("small", "Other values stay stored, and count in no chart, alert or report. ", source),
  );
  return { element, patch, showInherited };
}
