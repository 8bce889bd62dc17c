// Each metric's settings, for a device or a group. An input holds what is set here, and hints at what is inherited.

import { changed } from "../core/changes.js";
import { button, field, h, select } from "../core/dom.js";
import { entry } from "../core/metrics.js";
import { inheritedText, validText } from "../core/setting-text.js";
import { calibrationFields } from "./calibration-fields.js";
import { formulaField } from "./formula-field.js";
import { RECIPES } from "./formula-recipes.js";
import { kindFields } from "./kind-fields.js";
import { readNumber, readNumbers } from "./typed-numbers.js";

/**
 * `patch()` gives the `metrics` and `primary` that differ from those `saved`. Formulas are tried on the `devices`. With
 * the `zone` of a device, its calibrations are offered too, and `showInherited` takes its group's settings.
 */
export function metricFields(saved, context) {
  const rows = new Map();
  const body = h("tbody");
  const primary = new Set(saved.primary);
  const primaryHint = h("small");
  const recipe = select(RECIPES.map(({ label }, place) => [place, label]));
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

  /** `typed` are settings that are filled in, and not saved yet. */
  function add(metricName, metric = {}, typed = {}) {
    if (rows.has(metricName)) return;
    const first = h("input", {
      type: "checkbox",
      checked: primary.has(metricName),
      "aria-label": `Show ${metricName} first`,
      onchange: () => (first.checked ? primary.add(metricName) : primary.delete(metricName)),
    });
    rows.set(metricName, metricRow(metricName, metric, typed, first, context));
    rows.get(metricName).showInherited(entry(groupMetrics, metricName) ?? {});
    body.append(...rows.get(metricName).elements);
  }

  function showInherited(group) {
    groupMetrics = group.metrics;
    for (const [metricName, row] of rows) row.showInherited(entry(groupMetrics, metricName) ?? {});
    const otherwise = group.primary ? inheritedText(group.primary.join(", "), "group") : "those that an alarm watches";
    primaryHint.textContent = `Ticked metrics come first in lists and reports. With none ticked: ${otherwise}.`;
  }

  function addTyped() {
    if (!name.value.trim()) return;
    add(name.value.trim());
    rows.get(name.value.trim()).elements[0].querySelector("td input").focus();
    name.value = "";
  }

  function addFormula() {
    const { name: usual, write } = RECIPES[recipe.value];
    const wanted = name.value.trim() || usual;
    if (!wanted) {
      name.placeholder = "Name the result first";
      return name.focus();
    }
    let free = wanted;
    for (let number = 2; rows.has(free); number++) free = `${wanted}_${number}`;
    const all = context.devices.flatMap((device) => Object.entries(device.metrics));
    add(free, {}, write(Object.fromEntries(all.filter(([, one]) => one.types.includes("number") && !one.formula))));
    rows.get(free).editFormula();
    name.value = "";
  }

  function patch() {
    const patches = [...rows].map(([metricName, row]) => [metricName, row.patch()]);
    const metrics = Object.fromEntries(patches.filter(([, one]) => Object.keys(one).length));
    return { metrics, ...changed({ primary: primary.size ? [...primary] : null }, saved) };
  }

  for (const [metricName, metric] of Object.entries(saved.metrics)) add(metricName, metric);
  for (const metricName of primary) add(metricName);
  showInherited({});
  const headings = ["Metric", "Unit", "Decimals", "More"];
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
    primaryHint,
    h("div.inline", field("Another metric", name), button("Add metric", addTyped)),
    h("div.inline", field("Work one out", recipe), button("Add formula", addFormula)),
  );
  return { element, patch, showInherited };
}

function metricRow(name, metric, filledIn, first, context) {
  const own = Object.fromEntries(Object.entries(metric).filter(([setting]) => !metric.inherited?.includes(setting)));
  const start = { ...own, ...filledIn };
  const onchange = () => (start.kind === "rate" ? builtMore() : more)?.update();
  const unit = h("input", { value: start.unit, maxlength: 64, onchange, "aria-label": `Unit of ${name}` });
  const decimals = h("input", {
    value: start.decimals,
    onchange,
    type: "number",
    min: 0,
    max: 38,
    "aria-label": `Decimals of ${name}`,
  });
  const place = h("td", { colspan: 4 });
  const moreRow = h("tr.more", { hidden: true }, place);
  let inherited;
  // Built when first needed, since a device may have a thousand metrics.
  let more = null;

  function showInherited(settings) {
    inherited = settings;
    const text = (value, otherwise) => ((value ?? null) === null ? otherwise : inheritedText(value, "group"));
    [unit.placeholder, decimals.placeholder] = [text(inherited.unit, ""), text(inherited.decimals, "All")];
    more?.showInherited(inherited);
  }

  function typed() {
    return { unit: unit.value.trim() || null, decimals: decimals.value === "" ? null : decimals.valueAsNumber };
  }

  function shownAs() {
    return { unit: typed().unit ?? inherited.unit, decimals: typed().decimals ?? inherited.decimals };
  }

  function builtMore() {
    if (!more) place.append((more = moreFields(name, own, start, context, shownAs)).element);
    more.showInherited(inherited);
    return more;
  }

  function toggle() {
    builtMore();
    moreRow.hidden = !moreRow.hidden;
    open.setAttribute("aria-expanded", String(!moreRow.hidden));
  }

  function editFormula() {
    toggle();
    place.querySelector("input").focus({ preventScroll: true });
    row.scrollIntoView({ block: "start" });
  }

  const isSet = ["valid", "calibration", "text", "kind", "formula"].some((setting) => setting in start);
  const open = button(isSet ? "Edit…" : "Set…", toggle, {
    "aria-expanded": "false",
    "aria-label": `More settings of ${name}`,
  });
  const heading = h("th", { scope: "row" }, h("label.check", first, name));
  const row = h("tr", heading, h("td", unit), h("td", decimals), h("td", open));
  const patch = () => ({ ...changed(typed(), own), ...more?.patch() });
  return { elements: [row, moreRow], patch, showInherited, editFormula };
}

function moreFields(name, own, start, context, shownAs) {
  const { zone, devices } = context;
  const isSent = devices.some(({ metrics }) => entry(metrics, name)?.types.length && !metrics[name].formula);
  const update = () => [meaning, formula].forEach((part) => part && part.update());
  const meaning = kindFields(own, start, () => shownAs().unit, update);
  const settings = () => ({ ...shownAs(), ...meaning.inEffect() });
  const formula = (!isSent || own.formula) && formulaField(name, own, start, context, settings);
  const valid = validFields(own.valid);
  const kinds = { "": "Not set", true: "Stay text", false: "Become numbers" };
  const text = select(Object.entries(kinds), String(own.text ?? ""));
  const calibration = zone && calibrationFields(name, own.calibration ?? [], zone);

  function showInherited(inherited) {
    meaning.showInherited(inherited);
    if (formula) formula.showInherited(inherited);
    valid.showInherited(inherited.valid);
    text.options[0].text = inherited.text === undefined ? kinds[""] : inheritedText(kinds[inherited.text], "group");
  }

  function patch() {
    const asText = changed({ text: text.value ? text.value === "true" : null }, own);
    const parts = [formula, meaning, valid, calibration].filter(Boolean);
    return Object.assign(asText, ...parts.map((part) => part.patch()));
  }

  const element = h(
    "div.stack",
    { role: "group", "aria-label": name },
    formula && formula.element,
    meaning.element,
    valid.element,
    calibration && calibration.element,
    !start.formula && field("Numbers in quotes", text, "Keep them as text for a version or a code."),
  );
  return { element, patch, showInherited, update };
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
