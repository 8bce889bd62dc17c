// The readings in view as a table, with every digit that was sent.

import { change } from "../core/address.js";
import { devicePath, getReadings } from "../core/api.js";
import { button, fill, h, icon, refill } from "../core/dom.js";
import { emptyState, loadingPart } from "../core/loading.js";
import { entry, metricNames } from "../core/metrics.js";
import { counted, isNumber } from "../core/numbers.js";
import { exactClockText } from "../core/time-text.js";
import { dateAt } from "../core/zones.js";
import { downloadButton } from "./download.js";
import { filterChips, filterForm } from "./filters.js";
import { viewAddress } from "./view.js";

const FIRST_ROWS = 25;
const MORE_ROWS = 100;

export function readingsSection(pageSignal) {
  const part = loadingPart(pageSignal);
  const form = h("div");
  const chips = h("div.row.optional");
  const scroller = h("div.table-scroll", { tabindex: 0, role: "region", "aria-label": "Table of readings" });
  const foot = h("div.table-foot");
  let device;
  let view;
  let rows = [];
  let shownKey;
  let formKey;

  const query = () => ({ ...view.range, metric: view.metrics, where: view.filters });
  const download = downloadButton(
    () => ({ name: device.deviceId, view, paths: [devicePath(device.deviceId, "readings")], query: query() }),
    pageSignal,
  );

  /** Loads the rows from `cursor` on, to follow `before`. */
  const loader = (before, cursor) => async (signal) => {
    const limit = cursor ? MORE_ROWS : FIRST_ROWS;
    const page = await getReadings(device.deviceId, { ...query(), order: view.order, limit, cursor }, signal);
    rows = [...before, ...page.entries];
    if (!rows.length)
      return fill(
        part.body,
        emptyState(view.filters.length ? "No readings match the filters" : "No readings in this range"),
      );
    if (!scroller.isConnected) fill(part.body, scroller, foot);
    refill(scroller, readingsTable(rows, device.metrics, view));
    const more = page.cursor && button("Show more", () => part.load(loader(rows, page.cursor)), { "data-key": "more" });
    const count = counted(rows.length, "reading");
    refill(foot, h("span.muted", more ? `The ${view.order === "asc" ? "oldest" : "newest"} ${count}` : count), more);
  };

  function show(nextDevice, nextView) {
    [device, view] = [nextDevice, nextView];
    const metricsKey = JSON.stringify(device.metrics);
    if (metricsKey !== formKey) fill(form, filterForm(device.metrics));
    formKey = metricsKey;
    refill(chips, filterChips(view.filters));
    const key = JSON.stringify([query(), view.order, metricsKey]);
    if (key !== shownKey) part.load(loader([]));
    shownKey = key;
  }

  function refresh() {
    // Rows must not move under somebody who has paged on, or is selecting them to copy.
    const isBeingRead =
      rows.length > FIRST_ROWS || (!getSelection().isCollapsed && scroller.contains(getSelection().anchorNode));
    if (!isBeingRead) part.refresh(loader([]));
  }

  const element = h(
    "section.card.flush.readings",
    { "aria-label": "Readings", tabindex: -1 },
    h("header.card-head", h("h2", "Readings"), download.element),
    h("div.stack.filters", download.failure, form, chips),
    part.element,
  );
  return { element, show, refresh };
}

/** How many characters a number has before its decimal point. */
function wholeLength(value) {
  return isNumber(value) ? String(value).split(".")[0].length : 0;
}

function readingsTable(rows, metrics, view) {
  const { zone, order } = view;
  const present = new Set(rows.flatMap((row) => Object.keys(row.values)));
  const names = [...new Set([...metricNames(metrics), ...present])].filter((name) => present.has(name));
  const hasPictures = rows.some((row) => row.image);
  const unit = (name) => entry(metrics, name)?.unit;
  const flip = () => change({ order: order === "asc" ? null : "asc" });
  const head = h(
    "tr",
    h(
      "th",
      { scope: "col", "aria-sort": order === "asc" ? "ascending" : "descending" },
      button(["Time ", order === "asc" ? "↑" : "↓"], flip, {
        class: "bare",
        title: "Reverse the order",
        "data-key": "order",
      }),
    ),
    names.map((name) => h("th", { scope: "col" }, h("div.text", name, unit(name) && h("span.unit", ` ${unit(name)}`)))),
    hasPictures && h("th.picture", { scope: "col" }, "Picture"),
  );
  const widest = (name) => rows.reduce((most, row) => Math.max(most, wholeLength(entry(row.values, name))), 0);
  const widths = new Map(names.map((name) => [name, widest(name)]));
  const cell = (name, value) => {
    if (typeof value === "string") return h("td", h("div.text", value));
    // Invisible zeros line up the decimal points, however many digits follow them.
    const pad = isNumber(value) && "0".repeat(widths.get(name) - wholeLength(value));
    return h("td", { "data-pad": pad }, String(value ?? ""));
  };
  const pictureLink = (picture) =>
    h("a", { href: viewAddress(view, { picture }), "data-key": picture }, icon("camera"), "Open");
  const line = ({ timestamp, values, image, dataId }) =>
    h(
      "tr",
      h(
        "th",
        { scope: "row" },
        h("span.date", `${dateAt(Date.parse(timestamp), zone)} `),
        exactClockText(timestamp, zone),
      ),
      names.map((name) => cell(name, entry(values, name))),
      hasPictures && h("td.picture", image && pictureLink(dataId)),
    );
  return h("table", h("thead", head), h("tbody", rows.map(line)));
}
