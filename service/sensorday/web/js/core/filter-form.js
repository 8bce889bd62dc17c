// A row of filters above a list, whose values are kept in the address.

import { change } from "./address.js";
import { field, h } from "./dom.js";
import { actionForm } from "./loading.js";

/** `filters` holds a picker or a `plainFilter` for each parameter. `page` has the parameters that name the page. */
export function filterForm(page, filters) {
  async function narrow() {
    const values = Object.entries(filters).map(async ([name, filter]) => [name, await filter.read()]);
    const chosen = Object.fromEntries(await Promise.all(values));
    if (element.isConnected) change({ ...page, ...chosen, cursor: null });
  }

  function show(params) {
    for (const [name, filter] of Object.entries(filters)) filter.show(params.get(name));
  }

  const fields = Object.values(filters).map((filter) => filter.element);
  const element = actionForm("form.fleet-controls.filter-form", narrow, fields, h("button", "Show"));
  return { element, show };
}

export function plainFilter(label, control, hint) {
  return {
    element: field(label, control, hint),
    read: () => control.value,
    show: (value) => (control.value = value ?? ""),
  };
}
