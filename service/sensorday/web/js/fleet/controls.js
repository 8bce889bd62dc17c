// Narrowing the fleet: the search, the group, the status and the order.

import { addressWith, change } from "../core/address.js";
import { field, h, select } from "../core/dom.js";
import { STATUS_NAMES } from "../core/groups.js";
import { suggestingInput } from "../core/inputs.js";

const TYPING_PAUSE_MS = 150;

export const ORDERS = {
  id: { label: "Device id", query: { sort: "id", order: "asc" } },
  name: { label: "Alphabetical", query: { sort: "name", order: "asc" } },
  recent: { label: "Recently seen first", query: { sort: "lastSeen", order: "desc" } },
  silent: { label: "Longest silent first", query: { sort: "lastSeen", order: "asc" } },
};

/** The text goes into the address as it is typed, without a step for Back. Enter calls `onEnter(text)`. */
export function searchBox(onEnter, pageSignal) {
  const input = h("input", {
    type: "search",
    maxlength: 200,
    placeholder: "Part of a name or an id",
    autocapitalize: "off",
    autocomplete: "off",
    oninput: () => {
      clearTimeout(timer);
      timer = setTimeout(search, TYPING_PAUSE_MS);
    },
  });
  let timer = null;
  pageSignal.addEventListener("abort", () => clearTimeout(timer));

  function search() {
    clearTimeout(timer);
    timer = null;
    change({ q: input.value.trim(), cursor: null }, { replace: true });
  }

  function submit(event) {
    event.preventDefault();
    if (timer !== null) search();
    if (input.value.trim()) onEnter(input.value.trim());
  }

  return {
    element: h("form", { role: "search", onsubmit: submit }, field("Find a device", input)),
    show(text) {
      if (timer === null && input.value.trim() !== text) input.value = text;
    },
  };
}

export function groupAndOrder(view, groupNames) {
  // Later than the event, since the change may come from this very input losing the focus.
  const choose = (changes) => setTimeout(() => change({ ...changes, cursor: null }));
  const group = suggestingInput(
    {
      type: "search",
      value: view.group,
      placeholder: view.ungrouped ? "In no group" : "All groups",
      "data-key": "group",
      onchange: ({ target }) =>
        target.isConnected && target.value !== (view.group ?? "") && choose({ group: target.value, ungrouped: null }),
    },
    groupNames,
  );
  const sort = select(
    Object.entries(ORDERS).map(([key, { label }]) => [key, label]),
    view.sort,
    { "data-key": "sort", onchange: ({ target }) => choose({ sort: target.value }) },
  );
  return [field("Group", group), field("Sort by", sort)];
}

/** A link for each status that some device has, with its count. `addressFor(status)` takes null for all. */
export function statusLinks(totals, chosen, addressFor = (status) => addressWith({ status, cursor: null })) {
  const link = (status, label, count) =>
    h(
      `a.count.is-${status ?? "all"}`,
      { href: addressFor(status), "aria-current": status === chosen && "true", "data-key": `status ${status}` },
      `${label} `,
      h("b", count.toLocaleString("en-US")),
    );
  const statuses = Object.entries(STATUS_NAMES).filter(([status]) => totals.status[status] || status === chosen);
  return [
    chosen !== undefined && link(null, "All", totals.devices),
    statuses.map(([status, label]) => link(status, label, totals.status[status] ?? 0)),
  ];
}

/** The counts of the devices that are in no group. */
export function ungroupedTotals({ groups, fleet }) {
  const rest = (countOf) => groups.reduce((left, group) => left - countOf(group), countOf(fleet));
  const counts = Object.keys(STATUS_NAMES).map((status) => [status, rest((one) => one.status[status] ?? 0)]);
  return { devices: rest((one) => one.devices), status: Object.fromEntries(counts) };
}
