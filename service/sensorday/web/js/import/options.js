// The options of an import as a form. Each field shows the command's name for it, which is what messages mention.

import { field, h, select } from "../core/dom.js";
import { zoneInput } from "../core/inputs.js";

const line = (placeholder = "") => h("input", { placeholder, autocomplete: "off", spellcheck: "false" });
const lines = (placeholder) =>
  h("textarea", { placeholder: `${placeholder}, one a line`, rows: 2, spellcheck: "false" });
const oneOf = (labels) => select([["", "As the file shows"], ...Object.entries(labels)], "");

/** `onChange` is called when a field has been left changed, and after `choose`. */
export function optionsForm(onChange) {
  const [zone, zones] = zoneInput({ placeholder: "The file’s own, else the device’s" });
  const usual = [
    ["timezone", "Time zone of the logger’s clock", zone],
    ["rename", "Store under another name", lines("OLD=NEW")],
  ];
  const rare = [
    ["skip", "Leave out columns", lines("Titles")],
    ["missing", "Marks for no value", lines("Such as -9999")],
    ["keep", "Real values that look like marks", lines("Such as 999.9")],
    ["time-column", "Columns of the time", lines("Titles")],
    ["time-format", "Format of the time", line("%d.%m.%Y %H:%M")],
    ["date-order", "Order of dates", oneOf({ dmy: "Day first", mdy: "Month first", ymd: "Year first" })],
    ["ignore-file-zone", "A zone that the file states", oneOf({ true: "Ignore it" })],
    ["repeated-hour", "The repeated autumn hour", oneOf({ first: "Its first pass", second: "Its second pass" })],
    ["decimal", "Decimal mark", oneOf({ point: "Point", comma: "Comma" })],
    ["columns", "Titles of the columns", line("time,temperature,humidity")],
    ["metric-column", "Column of metric names", line()],
    ["value-column", "Column of their values", line()],
    ["device-column", "Column of the device’s id", line()],
    ["sheet", "Sheet", line()],
    ["header-line", "Line of the header", line()],
    ["delimiter", "Delimiter", line("One character, tab or space")],
    ["encoding", "Encoding", line("Such as cp1252")],
    ["format", "Kind of file", oneOf({ csv: "Table", json: "JSON", lp: "Line protocol" })],
    ["precision", "Unit of line protocol times", oneOf({ s: "s", ms: "ms", us: "µs", ns: "ns" })],
    ["at", "Time of readings without one", line("2026-03-01T09:30Z")],
  ];
  const controls = new Map([...usual, ...rare].map(([name, , control]) => [name, control]));
  const fields = (list) =>
    h(
      "div.import-fields",
      list.map(([name, label, control]) => field(label, control, h("code", `--${name}`))),
    );
  const summary = h("summary", "More options");
  const element = h("div.stack", { onchange: changed }, fields(usual), zones, h("details", summary, fields(rare)));
  const valuesOf = (control) =>
    control.value
      .split("\n")
      .map((text) => text.trim())
      .filter(Boolean);

  function changed() {
    const given = rare.filter(([, , control]) => valuesOf(control).length).map(([name]) => `--${name}`);
    summary.textContent = given.length ? `More options (${given.join(", ")})` : "More options";
    onChange();
  }

  /** Takes a question's answer: pairs of a name and a value. */
  function choose(pairs) {
    if (pairs.some(([name]) => name === "time-column")) controls.get("time-column").value = "";
    for (const [name, value] of pairs) {
      const control = controls.get(name);
      control.value = control.localName === "textarea" ? [...valuesOf(control), value].join("\n") : value;
    }
    changed();
  }

  /** What was answered about one file says nothing of the next. The fields in plain view stay. */
  function forgetAnswers() {
    for (const [, , control] of rare) control.value = "";
    changed();
  }

  const query = () => Object.fromEntries([...controls].map(([name, control]) => [name, valuesOf(control)]));
  return { element, choose, forgetAnswers, query };
}
