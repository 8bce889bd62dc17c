// Asking for a token: its name, its rights, what it reaches and its last day.

import { field, fill, h, select } from "../core/dom.js";
import { getGroups } from "../core/groups.js";
import { actionForm, loadingPart } from "../core/loading.js";
import { addDays, dayStart, iso, today } from "../core/zones.js";

export const ROLES = {
  write: "Sends readings",
  read: "Views",
  operator: "Views, and handles alerts",
  admin: "Does everything",
};

/** `owner` is `{deviceId}`, `{group}`, or empty to let the form ask. `onRequest` gets the body for the API. */
export function tokenForm({ deviceId, group }, zone, onRequest, signal) {
  const asksReach = !deviceId && !group;
  const name = h("input", { maxlength: 200, placeholder: "Optional" });
  const roles = Object.entries(ROLES).filter(([role]) => asksReach || role !== "admin");
  const role = select(roles, deviceId ? "write" : "read");
  const lastDay = h("input", { type: "date", min: today(zone), max: "9000-01-01" });
  const reach = asksReach && reachField(signal);

  async function submit() {
    const groups = reach ? reach.groups() : group && [group];
    const expiresAt = lastDay.value ? iso(dayStart(addDays(lastDay.value, 1), zone)) : undefined;
    await onRequest({ role: role.value, deviceId, groups, expiresAt, name: name.value.trim() || undefined });
    name.value = "";
  }

  return actionForm(
    "form.inline",
    submit,
    reach && reach.element,
    field("Token name", name),
    field("Rights", role),
    field("Last day (optional)", lastDay),
    h("button", "Create token"),
  );
}

/** Nothing is ticked at first, so that no token reaches the whole fleet by oversight. */
function reachField(pageSignal) {
  const part = loadingPart(pageSignal);
  const wholeFleet = h("input", { type: "checkbox", onchange: () => (part.element.hidden = wholeFleet.checked) });
  // In the order of ticking, since a device that the token creates joins the first.
  const ticked = new Set();

  part.load(async (signal) => {
    const box = ({ group }) => {
      const onchange = ({ target }) => ticked[target.checked ? "add" : "delete"](group);
      return h("label.check", h("input", { type: "checkbox", onchange }), group);
    };
    fill(part.body, h("div.group-checks", (await getGroups(signal)).groups.map(box)));
  });

  function groups() {
    if (wholeFleet.checked) return undefined;
    if (!ticked.size) throw new Error("Tick the groups that the token is for, or “The whole fleet”.");
    return [...ticked];
  }

  const legend = h("legend", "A new token reaches");
  return {
    groups,
    element: h("fieldset.reach", legend, h("label.check", wholeFleet, "The whole fleet"), part.element),
  };
}
