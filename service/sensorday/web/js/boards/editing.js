// The dialogs that make a board, name it, and add tiles to it.

import { openAction } from "../alerts/actions.js";
import { getAll } from "../alerts/requests.js";
import { addressOf, go } from "../core/address.js";
import { devicePath, get, pathSegment, send } from "../core/api.js";
import { newId } from "../core/changes.js";
import { openDialog } from "../core/dialog.js";
import { button, field, fill, h, select } from "../core/dom.js";
import { actionForm, loadingPart } from "../core/loading.js";
import { entry, metricNames } from "../core/metrics.js";
import { devicePicker, groupPicker } from "../core/pickers.js";
import { mayNow } from "../core/session.js";
import { lengthText } from "../core/setting-text.js";

const SHOWS = { value: "The value, with a trend", chart: "A chart", total: "The total", picture: "The newest picture" };
const PERIODS = ["1h", "6h", "24h", "7d", "30d"];
const NEW_BOARD = "";

export function boardPath(id) {
  return `boards/${pathSegment(id)}`;
}

function nameInput(value) {
  return h("input", { value, required: true, maxlength: 200 });
}

/** With a `copied` board, only its name is asked for. */
export function openNewBoard(service, copied) {
  const [idIfNew, name] = [newId("board"), nameInput(copied?.name)];
  const placeholder = service.groups ? "" : "The whole fleet";
  const group = !copied && groupPicker("Group", { value: service.groups?.[0], placeholder });
  async function run() {
    const body = { ...(copied ?? { group: await group.read() }), name: name.value.trim() };
    go(addressOf({ board: (await send("PUT", `boards/${idIfNew}`, { body })).id }));
  }
  const title = copied ? "Save a copy" : "New board";
  openAction({ title, verb: "Save board", run }, () => {}, field("Name", name), group && group.element);
  name.focus();
}

export function openRename({ id, name: old }, onSaved) {
  const name = nameInput(old);
  const run = () => send("PATCH", boardPath(id), { body: { name: name.value.trim() } });
  openAction({ title: "Rename the board", verb: "Rename", run }, onSaved, field("Name", name));
  name.focus();
}

function tileFields(shows, first) {
  const show = select(shows.map((one) => [one, SHOWS[one]]), first);
  const last = select([["today", "Today"], ...PERIODS.map((one) => [one, `The last ${lengthText(one)}`])], "24h");
  let isChosen = false;
  for (const input of [show, last]) input.addEventListener("change", () => (isChosen = true));
  /** Gives way to what the user has chosen. */
  const suggest = (shown) => isChosen || ([show.value, last.value] = [shown, shown === "total" ? "today" : "24h"]);
  suggest(first);
  const read = () => ({ show: show.value, last: last.value });
  return { elements: [field("Show", show), field("Over", last)], read, suggest };
}

/** A tile that the board already has is left out, so a second try after a lost answer adds nothing twice. */
async function addTiles(id, added) {
  const { tiles } = await get(boardPath(id));
  const isNew = (tile) => !tiles.some((old) => Object.keys(tile).every((name) => old[name] === tile[name]));
  await send("PATCH", boardPath(id), { body: { tiles: [...tiles, ...added.filter(isNew)] } });
}

export function openAddTile(board, onSaved) {
  const device = devicePicker("Device", { onPick: offerMetrics });
  const metric = select([], "", { onchange: suggestShow });
  const fields = tileFields(Object.keys(SHOWS), "value");
  let offeredFor = null;
  let metrics = {};

  /** As on a group's own board: a meter's use, and a camera's picture. */
  function suggestShow() {
    const isMeter = ["counter", "amount"].includes(entry(metrics, metric.value)?.kind);
    fields.suggest(isMeter ? "total" : metric.value ? "value" : "picture");
  }

  async function offerMetrics() {
    const deviceId = await device.read().catch(() => null);
    const found = deviceId && deviceId !== offeredFor && (await get(devicePath(deviceId)).catch(() => null));
    if (!found || found.deviceId === offeredFor) return;
    [offeredFor, metrics] = [found.deviceId, found.metrics];
    const names = new Set([...(found.effectivePrimary ?? []), ...metricNames(found.metrics)]);
    fill(metric, Array.from(names, (name) => h("option", { value: name }, name)));
    suggestShow();
  }

  async function run() {
    const [deviceId, tile] = [await device.read(), fields.read()];
    if (!deviceId) throw new Error("Choose a device.");
    if (tile.show !== "picture" && deviceId !== offeredFor) {
      await offerMetrics();
      throw new Error("Choose a metric.");
    }
    await addTiles(board.id, [{ ...tile, deviceId, metric: (tile.show !== "picture" && metric.value) || null }]);
  }

  device.element.addEventListener("change", offerMetrics);
  openAction({ title: "Add a tile", verb: "Add tile", run }, onSaved, device.element, field("Metric", metric), fields.elements);
  device.element.querySelector("input").focus();
}

/** For a chart of `metric`: adds a tile for each of `devices`. Null for those who may not. */
export function addToBoardButton(devices, metric, show) {
  const attributes = { class: "as-link add-to-board", "data-key": `add ${show} of ${metric}` };
  return mayNow("manager") ? button("Add to board", () => openAddToBoard(devices, metric, show), attributes) : null;
}

function openAddToBoard(devices, metric, show) {
  const dialog = openDialog(`Add ${metric} to a board`);
  const part = loadingPart(dialog.signal);
  const groups = new Set(devices.map((device) => device.group));
  const group = groups.size === 1 ? devices[0].group : null;

  function form(boards) {
    const choice = select([...boards.map(({ id, name }) => [id, name]), [NEW_BOARD, "A new board"]]);
    const [idIfNew, name] = [newId("board"), nameInput(group ?? "My board")];
    const naming = field("Name", name);
    const fields = tileFields(["value", "chart", "total"], show);
    const update = () => (naming.hidden = name.disabled = choice.value !== NEW_BOARD);
    choice.addEventListener("change", update);
    update();

    async function add() {
      const tiles = devices.map(({ deviceId }) => ({ deviceId, metric, ...fields.read() }));
      let id = choice.value;
      if (id === NEW_BOARD) ({ id } = await send("PUT", `boards/${idIfNew}`, { body: { name: name.value.trim(), group, tiles } }));
      else await addTiles(id, tiles);
      const link = h("a.button.primary", { href: addressOf({ board: id }) }, "Open the board");
      fill(part.body, h("div.stack", h("p", { role: "status" }, "It was added."), h("div.row", link, button("Stay here", dialog.close))));
      link.focus();
    }

    const buttons = h("div.row", h("button.primary", "Add"), button("Cancel", dialog.close));
    return actionForm("form.stack", add, field("Board", choice), naming, fields.elements, buttons);
  }

  fill(dialog.body, part.element);
  part.load(async (signal) => {
    const boards = await getAll("boards", {}, signal);
    fill(part.body, form(boards.filter((board) => board.editable && [null, group].includes(board.group))));
  });
}
