// Ticking devices, across pages and searches, to move them to a group.

import { openMove } from "../admin/move.js";
import { get } from "../core/api.js";
import { button, h, icon, refill } from "../core/dom.js";
import { actionForm } from "../core/loading.js";
import { counted } from "../core/numbers.js";

const LISTED_AT_ONCE = 500;
const FIRST_CHIPS = 6;

/** `show(table, list)` is called after each drawing, with `{query, total}` of what was drawn. */
export function deviceSelection(onMoved, pageSignal) {
  const element = h("div.row.selection.optional");
  /** Names by id. */
  const chosen = new Map();
  const choose = ({ deviceId, name }) => chosen.set(deviceId, name ?? deviceId);
  let listsAll = false;
  let table;
  let list;

  function update(change) {
    change?.();
    const boxes = [...table.querySelectorAll("tbody [type=checkbox]")];
    for (const box of boxes) box.checked = chosen.has(box.value);
    const all = table.querySelector("thead [type=checkbox]");
    const isPageChosen = boxes.every((box) => box.checked);
    if (all) all.checked = isPageChosen;
    const inView = new Set(boxes.map((box) => box.value));
    const elsewhere = [...chosen].filter(([deviceId]) => !inView.has(deviceId));
    if (!elsewhere.length) listsAll = false;
    refill(
      element,
      chosen.size > 0 && [
        h("strong", { role: "status" }, `${counted(chosen.size, "device")} selected`),
        button("Move to a group…", move, { class: "primary", "data-key": "move" }),
        (list.total > boxes.length || !isPageChosen) &&
          actionForm("form", chooseMatches, h("button", `Select all ${list.total.toLocaleString("en-US")}`)),
        button("Clear selection", () => update(() => chosen.clear()), { class: "quiet", "data-key": "clear" }),
        elsewhere.length > 0 && outOfView(elsewhere),
      ],
    );
  }

  function outOfView(devices) {
    const chip = ([deviceId, name]) =>
      button([h("bdi", name), icon("close")], () => update(() => chosen.delete(deviceId)), {
        class: "chip",
        title: deviceId,
        "aria-label": `Unselect ${name}`,
        "data-key": `chosen ${deviceId}`,
      });
    const shown = listsAll ? devices : devices.slice(0, FIRST_CHIPS);
    const listAll = () => update(() => (listsAll = true));
    return h(
      "div.row.out-of-view",
      h("span.muted", `${devices.length.toLocaleString("en-US")} of them not on this page:`),
      shown.map(chip),
      shown.length < devices.length && button("List them all", listAll, { class: "quiet", "data-key": "list all" }),
    );
  }

  async function chooseMatches() {
    const query = { ...list.query, sort: "name", limit: LISTED_AT_ONCE };
    const matches = [];
    let page = {};
    do {
      page = await get("devices", { ...query, cursor: page.nextCursor }, pageSignal);
      matches.push(...page.devices);
    } while (page.nextCursor !== null);
    update(() => matches.forEach(choose));
  }

  function move() {
    openMove(chosen, () => {
      update(() => chosen.clear());
      onMoved();
    });
  }

  function checkbox(label, devices) {
    const onchange = ({ target }) =>
      update(() => devices.forEach(target.checked ? choose : ({ deviceId }) => chosen.delete(deviceId)));
    return h("input", { type: "checkbox", value: devices[0].deviceId, "aria-label": label, onchange });
  }

  function show(drawnTable, drawnList) {
    [table, list] = [drawnTable, drawnList];
    update();
  }

  return { element, checkbox, show };
}
