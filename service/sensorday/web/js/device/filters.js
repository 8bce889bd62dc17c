// The table's filters: a form that writes the API's `where=` conditions, and a chip for each one in force.

import { change, currentParams } from "../core/address.js";
import { button, field, fill, h, icon, refill, select } from "../core/dom.js";
import { actionForm } from "../core/loading.js";
import { entry, metricNames } from "../core/metrics.js";

const OPERATORS = {
  gt: "is above",
  gte: "is at least",
  lt: "is below",
  lte: "is at most",
  eq: "is",
  ne: "is not",
  between: "is between",
  outside: "is outside",
  in: "is one of",
  contains: "contains",
  begins: "begins with",
  exists: "is present",
  missing: "is missing",
};
const OFFERED = {
  number: ["gt", "gte", "lt", "lte", "eq", "ne", "between", "outside"],
  boolean: ["eq"],
  text: ["eq", "ne", "contains", "begins"],
};
const ARGUMENTS = { between: 2, outside: 2, exists: 0, missing: 0 };
const PART = /"(?:[^"\\]|\\.)*"|[^:,]+/g;

/** `offer(metrics)` sets the metrics to choose from, and leaves alone what has been chosen or typed. */
export function filterForm() {
  let metrics = {};
  const metric = h("select", { onchange: () => offerOperators(true) });
  const operator = h("select", { onchange: offerArguments });
  const values = h("div.arguments");
  const types = () => entry(metrics, metric.value)?.types ?? [];

  function offer(next) {
    metrics = next;
    const chosen = metric.value;
    setOptions(
      metric,
      [...new Set([...metricNames(metrics), "image"])].map((name) => [name, name]),
    );
    offerOperators(metric.value !== chosen);
  }

  function offerOperators(isOtherMetric) {
    const keys = new Set([...types().flatMap((type) => OFFERED[type]), "exists", "missing"]);
    if (isOtherMetric) fill(operator);
    const chosen = operator.value;
    setOptions(
      operator,
      [...keys].map((key) => [key, OPERATORS[key]]),
    );
    if (operator.value === chosen) return;
    fill(values);
    offerArguments();
  }

  function offerArguments() {
    const typed = [...values.querySelectorAll("input")].map((input) => input.value);
    const control = (place) => {
      if (String(types()) === "boolean")
        return select(
          [
            ["true", "true"],
            ["false", "false"],
          ],
          "true",
        );
      // A number input would silently drop the comma of 8,5, and a phone's number keys may lack the minus.
      return h("input", { required: true, value: typed[place], autocomplete: "off", autocapitalize: "off" });
    };
    fill(
      values,
      ["Value", "And"].slice(0, ARGUMENTS[operator.value] ?? 1).map((label, place) => field(label, control(place))),
    );
  }

  function add() {
    const texts = [...values.querySelectorAll("input, select")].map(({ value }) => value);
    const typed = argumentsOf(operator.value, types(), texts);
    // Bare, these two words mean the reading's own fields; in quotes, metrics of that name.
    const isShadowed = ["image", "sourceId"].includes(metric.value) && entry(metrics, metric.value);
    const where = [isShadowed ? `"${metric.value}"` : quoted(metric.value), operator.value, typed.join(",")]
      .filter(Boolean)
      .join(":");
    change({ where: [...new Set([...currentParams().getAll("where"), where])] });
  }

  const element = actionForm(
    "form.filter",
    add,
    field("Metric", metric),
    field("Condition", operator),
    values,
    h("button", "Add filter"),
  );
  element.ariaLabel = "Filter";
  return { element, offer };
}

function setOptions(list, choices) {
  const { value } = list;
  refill(
    list,
    choices.map(([key, label]) => h("option", { value: key, "data-key": key }, label)),
  );
  if (choices.some(([key]) => key === value)) list.value = value;
}

/** What was typed, as a condition's arguments. A metric that has held text too is still ordered by its numbers. */
function argumentsOf(operator, types, texts) {
  if (!types.includes("number") || ["contains", "begins"].includes(operator)) {
    return texts.map((text) => (String(types) === "boolean" ? text : JSON.stringify(text)));
  }
  const mayBeText = types.length > 1 && ["eq", "ne"].includes(operator);
  const read = (text) => {
    const number = typedNumber(text);
    if (number !== null || mayBeText) return number ?? quoted(text);
    throw new Error(`“${text}” is not a plain number. Write it like 21.5, -18 or 1500, without a unit.`);
  };
  return texts.map(read).sort((a, b) => a - b);
}

/** A comma is taken as the decimal point, except before three digits, where it may group thousands. */
function typedNumber(text) {
  const plain = text
    .normalize("NFKC")
    .trim()
    .replace(/^[−–]/, "-")
    .replace(/,(?!\d{3}$)/, ".");
  return /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(plain) ? plain : null;
}

function quoted(text) {
  return /^[\p{L}\p{N}_.+-]+$/u.test(text) ? text : JSON.stringify(text);
}

export function filterChips(filters) {
  return filters.map((where) =>
    button(
      [h("span", filterText(where)), icon("close")],
      () => change({ where: filters.filter((other) => other !== where) }),
      {
        class: "chip",
        "aria-label": `Remove the filter ${filterText(where)}`,
        "data-key": `filter ${where}`,
      },
    ),
  );
}

export function filterText(where) {
  const [name, key, ...values] = (where.match(PART) ?? []).map((part) =>
    part.replace(/^"(.*)"$/, "$1").replace(/\\(["\\])/g, "$1"),
  );
  if (!Object.hasOwn(OPERATORS, key)) return where;
  return [name, OPERATORS[key], values.join(ARGUMENTS[key] === 2 ? " and " : ", ")].join(" ").trim();
}
