// The readings in view: filters, the table with its paging, and the download.

import { devicePath, getReadings } from "../core/api.js";
import { button, fill, h, refill } from "../core/dom.js";
import { emptyState, loadingPart } from "../core/loading.js";
import { counted } from "../core/numbers.js";
import { clockText } from "../core/time-text.js";
import { SECOND } from "../core/zones.js";
import { downloadButton } from "./download.js";
import { filterChips, filterForm } from "./filters.js";
import { jumpChip, jumpForm, tableRange } from "./jump.js";
import { readingsTable } from "./readings-table.js";

const FIRST_ROWS = 25;
const MORE_ROWS = 100;
// A longer table is not read again on each refresh. It says when newer readings have come.
const MOST_REFRESHED_ROWS = FIRST_ROWS + 4 * MORE_ROWS;

/** `onDelete(device, view)`, if given, is offered as a button. */
export function readingsSection(pageSignal, onDelete) {
  const part = loadingPart(pageSignal);
  const filters = filterForm();
  const jump = h("div");
  const chips = h("div.row.optional");
  const table = readingsTable();
  const foot = h("div.table-foot");
  let device;
  let view;
  let shownKey;
  /** `{rows, cursor, isPaged, loadedAt}` of the view, or null while that loads. */
  let list = null;

  // `metric` leaves out the readings without that metric, and a camera often sends its pictures alone.
  const chosenMetrics = () => (view.filters.includes("image:exists") ? [] : view.metrics);
  const selection = () => ({ ...view.range, metric: chosenMetrics(), where: view.filters });
  const query = () => ({ ...selection(), ...tableRange(view), order: view.order });
  const download = downloadButton(
    () => ({ name: device.deviceId, view, paths: [devicePath(device.deviceId, "readings")], query: selection() }),
    pageSignal,
  );

  async function loadFromStart(signal) {
    const isPaged = Boolean(list?.isPaged);
    const limit = isPaged
      ? Math.min(list.rows.length + (list.cursor ? 0 : MORE_ROWS), MOST_REFRESHED_ROWS)
      : FIRST_ROWS;
    const { entries, cursor } = await getReadings(device.deviceId, { ...query(), limit }, signal);
    list = { rows: entries, cursor, isPaged, loadedAt: Date.now() };
    draw();
  }

  async function loadMore(signal) {
    const { rows, cursor } = list;
    const page = await getReadings(device.deviceId, { ...query(), limit: MORE_ROWS, cursor }, signal);
    list = { ...list, rows: [...rows, ...page.entries], cursor: page.cursor, isPaged: true };
    draw(rows.length);
  }

  /** Rows stay as they are in a long table, and under somebody who is selecting them to copy. */
  async function update(signal) {
    const isSelected = !getSelection().isCollapsed && table.element.contains(getSelection().anchorNode);
    if (!list || !(isSelected || list.rows.length > MOST_REFRESHED_ROWS)) return loadFromStart(signal);
    if (view.order === "asc" && list.cursor) return;
    const limit = Math.min(list.rows.length, FIRST_ROWS);
    const { entries } = await getReadings(device.deviceId, { ...query(), order: "desc", limit }, signal);
    const known = new Set(list.rows.map(({ dataId }) => dataId));
    list.hasNewer = entries.some(({ dataId }) => !known.has(dataId));
    drawFoot();
  }

  function draw(kept) {
    if (!list.rows.length) {
      const title = view.filters.length ? "No readings match the filters" : "No readings in this range";
      return refill(part.body, emptyState(title));
    }
    if (!table.element.isConnected) fill(part.body, table.element, foot);
    table.show(list.rows, device.metrics, view, kept);
    drawFoot();
  }

  function drawFoot() {
    const { rows, cursor, hasNewer, loadedAt } = list;
    const end = view.at !== null ? "first" : view.order === "asc" ? "oldest" : "newest";
    const isOld = hasNewer || rows.length > MOST_REFRESHED_ROWS;
    const asOf = isOld ? `, as of ${clockText(loadedAt, view.zone, SECOND)}` : "";
    refill(
      foot,
      h("span.muted", `${cursor ? `The ${end} ` : ""}${counted(rows.length, "reading")}${asOf}`),
      hasNewer && button("Show newer readings", reload, { "data-key": "newer" }),
      // While another view loads, these rows and their cursor are not its own.
      cursor && button("Show more", () => list?.cursor && part.load(loadMore), { "data-key": "more" }),
    );
  }

  function reload() {
    list = null;
    table.element.scrollTop = 0;
    part.load(loadFromStart);
  }

  function show(nextDevice, nextView) {
    const hasOtherMetrics = JSON.stringify(nextDevice.metrics) !== JSON.stringify(device?.metrics);
    [device, view] = [nextDevice, nextView];
    if (hasOtherMetrics) filters.offer(device.metrics);
    refill(jump, jumpForm(view));
    refill(chips, filterChips(view.filters), jumpChip(view));
    const key = JSON.stringify([query(), view.metrics]);
    if (key !== shownKey) reload();
    else if (hasOtherMetrics && list) draw(list.rows.length);
    shownKey = key;
  }

  const remove = onDelete && button("Delete…", () => onDelete(device, view), { class: "quiet" });
  const element = h(
    "section.card.flush.readings",
    { "aria-label": "Readings", tabindex: -1 },
    h("header.card-head", h("h2", "Readings"), h("div.row", remove, download.element)),
    h("div.stack.filters", download.failure, h("div.filter-forms", filters.element, jump), chips),
    part.element,
  );
  return { element, show, reload, refresh: () => part.refresh(update) };
}
