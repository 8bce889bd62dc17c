// The preview's list of columns, in which each one's name, unit and marks for "no value" are corrected.

import { button, field, fill, h, select } from "../core/dom.js";

// As the service splits OLD=NEW. A name may hold tags, as in air.t{room=hall}.
const OLD_AND_NEW = /^(.+?)=((?:\{[^{}]*\}|[^={]|\{(?![^{}]*\}))+)$/s;
// No metric's name has a line break.
const [OTHER, LEFT_OUT] = ["\nother", "\nleft out"];

/** `ownMetrics` gives the device's, by name. `onChange` is called when the user has corrected something. */
export function columnsForm(ownMetrics, onChange) {
  const rows = new Map();
  // The next file of a logger has the same titles, and belongs in the same metrics.
  const earlierNames = new Map();
  const list = h("div.import-columns");
  const reset = button("Undo my corrections", () => (clear(), onChange()));
  const heading = h("div.import-heading", h("h3", "Columns"), reset);
  const element = h("section", { "aria-label": "Columns", hidden: true }, heading, list);
  const options = () => [...rows.values()].flatMap((row) => row.options());

  function rowOf(title, isSpare = false) {
    if (!rows.has(title)) {
      rows.set(title, columnRow(title, isSpare, ownMetrics(), onChange));
      list.append(rows.get(title).element);
      element.hidden = false;
    }
    return rows.get(title);
  }

  /** Rows that the user has corrected stay, also if the file can no longer be read. True if a name was recalled. */
  function show(plan) {
    reset.hidden = !options().length;
    if (!plan.facts.length) return false;
    const byName = new Map([...rows.values()].map((row) => [row.name(), row]));
    const found = new Map(plan.metrics.map((metric) => [byName.get(metric.name) ?? rowOf(metric.name), metric]));
    for (const title of plan.spareColumns) found.set(rowOf(title, true), null);
    let hasRecalled = false;
    for (const [title, row] of rows) {
      if (found.has(row) && earlierNames.has(title)) {
        row.storeAs(earlierNames.get(title));
        hasRecalled = true;
      } else if (found.has(row) || row.options().length) {
        row.show(found.get(row));
      } else {
        rows.delete(title);
        row.element.remove();
      }
      earlierNames.delete(title);
    }
    element.hidden = !rows.size;
    return hasRecalled;
  }

  /** Takes a part of a question's answer, if it is about one column. */
  function choose(option, value) {
    if (option !== "skip" && option !== "rename") return false;
    const [name, wanted] = option === "skip" ? [value, LEFT_OUT] : OLD_AND_NEW.exec(value).slice(1);
    ([...rows.values()].find((row) => row.name() === name) ?? rowOf(name)).storeAs(wanted);
    return true;
  }

  function clear() {
    rows.clear();
    fill(list);
    element.hidden = true;
  }

  function nextFile() {
    for (const [title, row] of rows) if (row.name() && row.name() !== title) earlierNames.set(title, row.name());
    clear();
  }

  return { element, show, choose, nextFile, options };
}

/** A spare column, such as a row counter, is stored only if the user says so. */
function columnRow(title, isSpare, metrics, onChange) {
  const text = (attributes) => h("input", { autocomplete: "off", spellcheck: "false", ...attributes });
  const withUnit = (name) => (metrics[name].unit ? `${name} (${metrics[name].unit})` : name);
  const isOwn = (name) => Object.hasOwn(metrics, name);
  const target = select(
    [
      [title, isOwn(title) ? withUnit(title) : `${title} (new)`],
      [OTHER, "Another name…"],
      [LEFT_OUT, "Leave it out"],
    ],
    isSpare ? LEFT_OUT : title,
  );
  const own = Object.keys(metrics).filter((name) => name !== title);
  if (own.length) {
    const options = own.map((name) => h("option", { value: name }, withUnit(name)));
    target.append(h("optgroup", { label: "The device’s metrics" }, options));
  }
  const other = text({ "aria-label": "New name", placeholder: "New name" });
  const [unit, marks] = [text({ placeholder: "None" }), text({ placeholder: "-99; ERR" })];
  const summary = h("small");
  // The service asks nothing more about a column that was given a name, if only its own.
  let isConfirmed = false;
  let fileUnit = "";

  function name() {
    if (target.value === OTHER) return other.value.trim() || title;
    return target.value === LEFT_OUT ? null : target.value;
  }

  function update() {
    other.hidden = target.value !== OTHER;
    unit.disabled = marks.disabled = name() === null;
    unit.placeholder = (isOwn(name()) && metrics[name()].unit) || "None";
  }

  function edited(event) {
    if (event.target === target) isConfirmed = false;
    update();
    if (event.target === target && !other.hidden) other.focus();
    onChange();
  }

  function storeAs(wanted) {
    const isListed = [title, LEFT_OUT, ...own].includes(wanted);
    [target.value, other.value] = isListed ? [wanted, ""] : [OTHER, wanted];
    isConfirmed = true;
    update();
  }

  function show(metric) {
    fill(summary, metric?.summary ?? "Not stored");
    if (metric && unit.value.trim() === fileUnit) unit.value = fileUnit = metric.unit ?? "";
  }

  /** Pairs of an option and its value. */
  function options() {
    if (name() === null) return isSpare ? [] : [["skip", title]];
    const missing = marks.value.split(";").filter((mark) => mark.trim());
    return [
      (name() !== title || isConfirmed || isSpare) && ["rename", `${title}=${name()}`],
      unit.value.trim() !== fileUnit && ["unit", `${name()}=${unit.value.trim()}`],
      ...missing.map((mark) => ["missing", `${name()}=${mark.trim()}`]),
    ].filter(Boolean);
  }

  const element = h(
    "div.import-column",
    { role: "group", "aria-label": title, onchange: edited },
    h("div", h("strong", title), summary),
    h("div", field("Store as", target), other),
    field("Unit", unit),
    field("Means no value", marks),
  );
  update();
  return { element, name, storeAs, show, options };
}
