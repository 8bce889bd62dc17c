// The pages, and which of them an address names.

import { comparePage } from "./compare/page.js";
import { devicePage } from "./device/page.js";
import { fleetPage } from "./fleet/page.js";

/**
 * `key` tells one page from another: while it stays the same, the open page is shown the new parameters.
 * `open(service, signal)` gives `{element, show(params)}`. Its `signal` aborts when the page is left.
 */
export function pageOf(params) {
  const deviceId = params.get("device");
  if (deviceId) return { key: `device ${deviceId}`, open: (service, signal) => devicePage(deviceId, service, signal) };
  if (params.has("compare") || params.has("with")) return { key: "compare", open: comparePage };
  return { key: "fleet", open: fleetPage };
}
