// When a rule fires: a limit, a state or a silence.

import { readDuration } from "../admin/schedule-fields.js";
import { readNumber } from "../admin/typed-numbers.js";
import { field, fill, h, select } from "../core/dom.js";
import { valueText } from "../core/numbers.js";
import { hoursField } from "./hours-field.js";
import { unlessFields } from "./unless-fields.js";
import { durationInput, metricField, stateFields } from "./value-fields.js";

const KINDS = [
  ["limit", "A limit"],
  ["state", "A state"],
  ["silence", "A silence"],
];
const UNSET = { above: null, below: null, hysteresis: null, equals: null, for: null, silentFor: null, unless: null };
const NO_DATA_HINTS = {
  limit: "After three missed reports, and 90 minutes at least. It notices a flat battery or a dead probe.",
  state: "After three missed reports, and 90 minutes at least, for a device that has “Reports every” set.",
};

/** `read()` gives every field of the condition, or throws to say what is missing. */
export function conditionFields(rule) {
  const kind = select(KINDS, rule.silentFor ? "silence" : rule.equals === undefined ? "limit" : "state");
  const metricList = h("datalist", { id: "rule-metrics" });
  const metric = metricField("Metric", rule.metric, metricList);
  // Not type="number" or a decimal keypad: on a phone those may lack the minus sign.
  const [above, below, hysteresis] = ["above", "below", "hysteresis"].map((name) =>
    h("input", { value: valueText(rule[name] ?? "") }),
  );
  const state = stateFields("Bad state", "Text", rule.equals);
  const wait = durationInput(rule.for, "At once");
  const silentFor = durationInput(rule.silentFor);
  const unless = unlessFields(rule.unless, metricList);
  const noData = h("input", { type: "checkbox", checked: !rule.ignoreSilence });
  const noDataHint = h("small");
  const noDataField = h("div", h("label.check", noData, "Also tell when readings stop"), noDataHint);
  const hours = hoursField(rule.hours, "In each device’s time zone.");
  const is = (wanted) => () => kind.value === wanted;
  const shownWhen = new Map([
    [field("Above", above, "A value on the limit is good."), is("limit")],
    [field("Below", below, "Give either, or both."), is("limit")],
    [field("Hysteresis", hysteresis, "How far back inside ends it."), is("limit")],
    [field("For at least", wait, "Such as 30s, 20m or 2h."), () => kind.value !== "silence"],
    [field("Silent for", silentFor, "Such as 30m, 2h or 1d."), is("silence")],
  ]);

  function update() {
    for (const [element, isShown] of shownWhen) element.hidden = !isShown();
    state.show(kind.value === "state");
    unless.element.hidden = noDataField.hidden = kind.value === "silence";
    noDataHint.textContent = NO_DATA_HINTS[kind.value] ?? "";
    metric.input.placeholder = kind.value === "silence" ? "Any" : "";
  }

  function showMetrics(names, isComplete) {
    fill(
      metricList,
      names.map((value) => h("option", { value })),
    );
    for (const one of [metric, unless]) one.setSent(isComplete ? names : null);
  }

  function readOwnFields() {
    if (kind.value === "silence") {
      if (!silentFor.value.trim()) throw new Error("Say how long the silence must last.");
      return { silentFor: readDuration(silentFor.value) };
    }
    if (!metric.read()) throw new Error("Name the metric.");
    const shared = { for: readDuration(wait.value), unless: unless.read(), ignoreSilence: !noData.checked || null };
    if (kind.value === "state") return { ...shared, equals: state.read() };
    const limits = { above: readNumber(above.value), below: readNumber(below.value) };
    if (limits.above === null && limits.below === null) throw new Error("Give a limit: above, below or both.");
    return { ...shared, ...limits, hysteresis: readNumber(hysteresis.value) };
  }

  function read() {
    return { metric: metric.read(), ...UNSET, ignoreSilence: null, ...readOwnFields(), hours: hours.read() };
  }

  update();
  const element = h(
    "div.stack.divided",
    { oninput: update },
    h("div.triple", field("Watches for", kind), metric.element, metricList),
    metric.note,
    h("div.triple", state.elements, [...shownWhen.keys()]),
    noDataField,
    unless.element,
    hours.element,
  );
  return { element, read, showMetrics };
}
