// The fleet: one page of devices at a time, sorted and filtered by the API.

import { openAddDevice } from "../admin/add-device.js";
import { snippetTabs } from "../admin/snippets.js";
import { undoUnshown } from "../admin/unshown.js";
import { addressOf, addressWith, change, go, restorePlace } from "../core/address.js";
import { getPage } from "../core/api.js";
import { button, field, fill, h, icon, refill, select } from "../core/dom.js";
import { suggestingInput } from "../core/inputs.js";
import { emptyState, keepFresh, loadingPart } from "../core/loading.js";
import { counted } from "../core/numbers.js";
import { isSilent } from "../core/status.js";
import { MINUTE } from "../core/zones.js";
import { brokerStatus } from "./broker.js";
import { fleetTable } from "./table.js";

const PAGE_SIZE = 50;
const ORDERS = {
  id: { label: "Device id", query: { sort: "id", order: "asc" } },
  recent: { label: "Recently seen first", query: { sort: "lastSeen", order: "desc" } },
  silent: { label: "Longest silent first", query: { sort: "lastSeen", order: "asc" } },
};

// The API lists neither groups nor the page before, so both are learnt from the pages visited, for each sign-in.
const visited = new WeakMap();

export function fleetPage(service, pageSignal) {
  if (!visited.has(service)) visited.set(service, { groups: new Set(), cursorBefore: new Map() });
  const { groups, cursorBefore } = visited.get(service);
  const part = loadingPart(pageSignal);
  const summary = h("p.muted");
  const controls = h("div.fleet-controls");
  const addDevice = () => openAddDevice(service, [...groups], () => undoUnshown().then(() => part.load(load)));
  let view;
  let isEmpty = false;

  async function load(signal) {
    const { group, sort, cursor } = view;
    const query = { ...ORDERS[sort].query, group, cursor, include: "latest", limit: PAGE_SIZE };
    const { entries: devices, cursor: next } = await getPage("devices", "devices", query, signal);
    for (const device of devices) if (device.group) groups.add(device.group);
    if (next) cursorBefore.set(next, cursor);
    const wasEmpty = isEmpty;
    isEmpty = !devices.length && !group && !cursor;
    controls.hidden = isEmpty;
    refill(controls, fleetControls(view, groups));
    refill(summary, summaryText(devices, Boolean(cursor || next)));
    if (isEmpty) {
      if (!wasEmpty) fill(part.body, firstReadingGuide(service, addDevice));
    } else if (devices.length) {
      refill(part.body, fleetTable(devices), pager(cursor, next, cursorBefore));
    } else {
      const title = cursor ? "No more devices" : `No devices in the group “${group}”`;
      refill(part.body, h("div.card", emptyState(title, h("a", { href: "./" }, "Show all devices"))));
    }
  }

  function show(params) {
    const sort = Object.hasOwn(ORDERS, params.get("sort")) ? params.get("sort") : "id";
    if (view && view.cursor !== params.get("cursor")) scrollTo(0, 0);
    view = { group: params.get("group"), sort, cursor: params.get("cursor") };
    document.title = "Devices · Sensorday";
    refill(controls, fleetControls(view, groups));
    part.load((signal) => load(signal).then(restorePlace));
  }

  // A page of devices costs many reads, but an empty service is cheap to ask and somebody is waiting at it.
  keepFresh(() => part.refresh(load), MINUTE, pageSignal);
  keepFresh(() => isEmpty && part.refresh(load), 3000, pageSignal);
  const add = service.role === "admin" && button([icon("plus"), "Add device"], addDevice, { class: "primary" });
  return {
    show,
    element: h(
      "div.stack",
      h("div.page-head", h("div", h("h1", "Devices"), summary), add),
      brokerStatus(service, pageSignal),
      controls,
      part.element,
    ),
  };
}

function summaryText(devices, isPaged) {
  if (!devices.length) return null;
  const silent = devices.filter(isSilent).length;
  return `${counted(devices.length, "device")}${isPaged ? " on this page" : ""}${silent ? `, ${silent} silent` : ""}`;
}

function fleetControls(view, groups) {
  const id = h("input", { required: true, placeholder: "Its exact id", autocapitalize: "off", "data-key": "id" });
  const open = (event) => {
    event.preventDefault();
    go(addressOf({ device: id.value.trim() }));
  };
  // Later than the event, since the change may come from this very input losing the focus.
  const choose = (changes) => setTimeout(() => change({ ...changes, cursor: null }));
  const group = suggestingInput(
    {
      type: "search",
      value: view.group,
      placeholder: "All groups",
      "data-key": "group",
      onchange: ({ target }) =>
        target.isConnected && target.value !== (view.group ?? "") && choose({ group: target.value }),
    },
    [...groups].sort(),
  );
  const sort = select(
    Object.entries(ORDERS).map(([key, { label }]) => [key, label]),
    view.sort,
    {
      "data-key": "sort",
      onchange: ({ target }) => choose({ sort: target.value }),
    },
  );
  return [
    field("Group", group),
    field("Sort by", sort),
    h("form", { onsubmit: open, "data-key": "open" }, field("Go to device", id), h("button", "Open")),
  ];
}

function pager(cursor, next, cursorBefore) {
  if (!cursor && !next) return null;
  const link = (label, to) => h("a.button", { href: addressWith({ cursor: to }), "data-key": label }, label);
  const back = cursorBefore.has(cursor) ? link("Previous page", cursorBefore.get(cursor)) : link("First page", null);
  return h("nav.pager", { "aria-label": "Pages" }, cursor && back, next && link("Next page", next));
}

function firstReadingGuide(service, addDevice) {
  const isAdmin = service.role === "admin";
  return h(
    "section.card.stack.guide",
    h("h2", "Send your first reading"),
    h(
      "p.muted",
      "A device appears here with its first reading. ",
      isAdmin
        ? "Add one to get these lines with its own token filled in."
        : "Ask an admin for a write token to put in these lines.",
    ),
    snippetTabs(service.deviceId ?? "my-sensor", "YOUR_TOKEN"),
    isAdmin && h("div", button("Add your first device", addDevice, { class: "primary" })),
  );
}
