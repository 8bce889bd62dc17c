// Choosing a report's range, and opening or saving the report.

import { get, request } from "../core/api.js";
import { openDialog } from "../core/dialog.js";
import { button, field, fill, h, icon, select, saveFile } from "../core/dom.js";
import { actionForm, loadingPart } from "../core/loading.js";

const FORMATS = [
  ["html", "A page to print and sign"],
  ["csv", "CSV, for a spreadsheet"],
];
// Nothing comes until the report is whole.
const TIMEOUT_MS = 600_000;

/** `subject` is `{group}` or `{deviceId}`. `period`, as `{first, last}`, is offered in place of the usual days. */
export function reportButton(subject, name, period) {
  return button("Report", () => openReport(subject, name, period), {
    "aria-haspopup": "dialog",
    "data-key": "report",
  });
}

function openReport(subject, name, period) {
  const dialog = openDialog(`Report: ${name}`);
  const part = loadingPart(dialog.signal);
  fill(dialog.body, part.element);
  part.load(async (signal) => {
    fill(part.body, reportForm(subject, name, period ?? (await get("reports/period", subject, signal)), dialog));
  });
}

function reportForm(subject, name, period, dialog) {
  const dateInput = (value) => h("input", { type: "date", required: true, value });
  const [first, last] = [dateInput(period.first), dateInput(period.last)];
  const format = select(FORMATS, "html");
  const result = h("div.row.optional", { role: "status" });

  async function make() {
    const query = { ...subject, from: first.value, to: last.value, format: format.value };
    if (query.to < query.from) throw new Error("The last day is before the first. Swap them.");
    fill(result, h("span.muted", "Making the report…"));
    const options = { query, signal: dialog.signal, timeout: TIMEOUT_MS };
    const file = await request("reports", options).finally(() => fill(result));
    const save = () => saveFile(file, `report_${name}_${query.from}_${query.to}.${query.format}`);
    if (query.format === "csv") return save();
    // A link, since a window that a script opens this long after the click would be blocked.
    const href = URL.createObjectURL(file);
    dialog.signal.addEventListener("abort", () => URL.revokeObjectURL(href));
    const open = h("a.button", { href, target: "_blank" }, "Open to print");
    fill(result, open, button([icon("download"), "Save the file"], save));
    open.focus();
  }

  const form = actionForm(
    "form.stack",
    make,
    h("p.muted", "Daily figures, limits, excursions, gaps, corrections and deletions, in each device’s time zone."),
    h("div.pair", field("First day", first), field("Last day", last)),
    field("Format", format),
    h("div", h("button.primary", "Make the report")),
    result,
  );
  form.addEventListener("input", () => fill(result));
  return form;
}
