// Ticking devices, across pages and searches, to move them to a group.

import { openMove } from "../admin/move.js";
import { get } from "../core/api.js";
import { button, h, refill } from "../core/dom.js";
import { actionForm } from "../core/loading.js";
import { counted } from "../core/numbers.js";

const LISTED_AT_ONCE = 500;

/** `show(table, list)` is called after each drawing, with `{query, total}` of what was drawn. */
export function deviceSelection(onMoved, pageSignal) {
  const element = h("div.row.selection.optional");
  const chosen = new Set();
  let table;
  let list;

  function update(change) {
    change?.();
    const boxes = [...table.querySelectorAll("tbody [type=checkbox]")];
    for (const box of boxes) box.checked = chosen.has(box.value);
    const all = table.querySelector("thead [type=checkbox]");
    if (all) all.checked = boxes.every((box) => box.checked);
    refill(
      element,
      chosen.size > 0 && [
        h("strong", { role: "status" }, `${counted(chosen.size, "device")} selected`),
        button("Move to a group…", move, { class: "primary", "data-key": "move" }),
        list.total > boxes.length &&
          actionForm("form", chooseMatches, h("button", `Select all ${list.total.toLocaleString("en-US")}`)),
        button("Clear selection", () => update(() => chosen.clear()), { class: "quiet", "data-key": "clear" }),
      ],
    );
  }

  async function chooseMatches() {
    const query = { ...list.query, limit: LISTED_AT_ONCE };
    const matches = [];
    let page = {};
    do {
      page = await get("devices", { ...query, cursor: page.nextCursor }, pageSignal);
      matches.push(...page.devices);
    } while (page.nextCursor !== null);
    update(() => matches.forEach(({ deviceId }) => chosen.add(deviceId)));
  }

  function move() {
    openMove([...chosen], () => {
      update(() => chosen.clear());
      onMoved();
    });
  }

  function checkbox(label, deviceIds) {
    const onchange = ({ target }) =>
      update(() => deviceIds.forEach((id) => chosen[target.checked ? "add" : "delete"](id)));
    return h("input", { type: "checkbox", value: deviceIds[0], "aria-label": label, onchange });
  }

  function show(drawnTable, drawnList) {
    [table, list] = [drawnTable, drawnList];
    update();
  }

  return { element, checkbox, show };
}
