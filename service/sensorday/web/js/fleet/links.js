// The way from the fleet to the pages about it, and back.

import { openGroupSettings } from "../admin/group-settings.js";
import { queryString } from "../core/api.js";
import { button, h } from "../core/dom.js";
import { may } from "../core/session.js";
import { reportButton } from "../reports/dialog.js";

export function fleetLinks(service, group, onChanged) {
  const isAdmin = service.role === "admin";
  const link = (label, href) => h("a.button.quiet", { href, "data-key": `to ${label}` }, label);
  const withGroup = group ? `&${queryString({ group })}` : "";
  // Whoever has one group need not choose it first.
  const site = service.deviceId ? null : (group ?? (service.groups?.length === 1 ? service.groups[0] : null));
  return [
    !service.deviceId && (group ? link("Board", `?${queryString({ "board-of": group })}`) : link("Boards", "?boards")),
    link("Alerts", `?alerts=history${withGroup}`),
    link("Notes", `?notes=all${withGroup}`),
    !service.deviceId && [link("Compare", `?compare=${withGroup}`), link("Groups", "?groups")],
    may(service, "manager") && link("People", "?people=all"),
    may(service, "manager") && link("Scheduled mail", `?schedules${withGroup}`),
    isAdmin && [link("Tokens", "?tokens"), link("Audit log", "?audit")],
    site && may(service, "operator") && link("Who is told", `?${queryString({ told: site })}`),
    site && reportButton({ group: site }, site),
    isAdmin &&
      group &&
      button("Group settings", () => openGroupSettings(group, service, onChanged), { "data-key": "group settings" }),
  ];
}

export function subpageHead(title, ...actions) {
  const crumbs = h("nav.crumbs", { "aria-label": "Breadcrumb" }, h("a", { href: "./" }, "Devices"));
  return h("div.page-head", h("div", crumbs, h("h1", title)), actions);
}
