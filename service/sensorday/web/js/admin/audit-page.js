// The audit log: who changed or deleted what, newest first.

import { addressOf, addressWith, change } from "../core/address.js";
import { getPage } from "../core/api.js";
import { field, h, refill } from "../core/dom.js";
import { emptyState, loadingPart } from "../core/loading.js";
import { momentText } from "../core/time-text.js";
import { subpageHead } from "../fleet/links.js";

const PAGE_SIZE = 100;
const INSTANT = /^\d{4}-\d\d-\d\dT[\d:.]+Z$/;

export function auditPage(service, pageSignal) {
  const part = loadingPart(pageSignal);
  const zone = service.timezone ?? "UTC";
  const device = h("input", { type: "search", placeholder: "Its exact id", autocapitalize: "off" });
  const date = h("input", { type: "date" });

  function narrow(event) {
    event.preventDefault();
    change({ audit: "log", of: device.value.trim(), date: date.value, cursor: null });
  }

  async function load(params, signal) {
    const query = { deviceId: params.get("of"), date: params.get("date"), cursor: params.get("cursor") };
    const { entries, cursor } = await getPage("audit", "entries", { ...query, limit: PAGE_SIZE }, signal);
    const headings = [`When (${zone})`, "Who", "Did", "Device", "Details"].map((text) =>
      h("th", { scope: "col" }, text),
    );
    const table = h(
      "table.listing.audit",
      h("thead", h("tr", headings)),
      h(
        "tbody",
        entries.map((one) => entryRow(one, zone)),
      ),
    );
    const link = (label, to) => h("a.button", { href: addressWith({ audit: "log", cursor: to }) }, label);
    refill(
      part.body,
      h("div.card.flush", entries.length ? table : emptyState("No entries")),
      h("nav.pager", { "aria-label": "Pages" }, query.cursor && link("Newest", null), cursor && link("Older", cursor)),
    );
  }

  function show(params) {
    document.title = "Audit log · Sensorday";
    [device.value, date.value] = [params.get("of") ?? "", params.get("date") ?? ""];
    scrollTo(0, 0);
    part.load((signal) => load(params, signal));
  }

  const form = h(
    "form.fleet-controls",
    { onsubmit: narrow },
    field("Device", device),
    field("Day", date),
    h("button", "Show"),
  );
  return { show, element: h("div.stack", subpageHead("Audit log"), form, part.element) };
}

function entryRow({ at, action, token, tokenName, deviceId, detail }, zone) {
  const who = token === null ? "The service" : token === "admin" ? "The admin token" : (tokenName ?? token);
  return h(
    "tr",
    h("td", momentText(at, zone)),
    h("td", { title: token }, who),
    h("td", h("code", action)),
    h("td", deviceId && h("a", { href: addressOf({ device: deviceId }) }, deviceId)),
    h(
      "td",
      detailLines(action.endsWith(".create") ? createdFields(detail) : detail, zone).map((line) => h("div", line)),
    ),
  );
}

/** What is new had no settings before, so there is no change to show. */
function createdFields({ before, after, ...rest }) {
  return { ...rest, ...after };
}

/** A line for each field, and for each setting that changed. */
function detailLines({ before, after, ...rest }, zone) {
  const text = (value) => valueText(value, zone);
  const [old, now] = [before, after].map((settings) => new Map(flattened(settings ?? {})));
  const changes = [...new Set([...old.keys(), ...now.keys()])].filter(
    (name) => text(old.get(name)) !== text(now.get(name)),
  );
  return [
    ...flattened(rest).flatMap(([name, value]) => (value === null ? [] : `${name}: ${text(value)}`)),
    ...changes.map((name) => `${name}: ${text(old.get(name))} → ${text(now.get(name))}`),
  ];
}

function flattened(fields, prefix = "") {
  return Object.entries(fields).flatMap(([name, value]) =>
    isObject(value) ? flattened(value, `${prefix}${name}.`) : [[prefix + name, value]],
  );
}

/** Not a list, nor a number that `parseExact` has kept as text. */
function isObject(value) {
  return Boolean(value) && Object.getPrototypeOf(value) === Object.prototype;
}

function valueText(value, zone) {
  if (value === null || value === undefined) return "none";
  if (Array.isArray(value)) return value.map((one) => valueText(one, zone)).join(", ") || "none";
  if (isObject(value))
    return `(${flattened(value)
      .map(([name, one]) => `${name} ${valueText(one, zone)}`)
      .join(", ")})`;
  return INSTANT.test(value) && !Number.isNaN(Date.parse(value)) ? momentText(value, zone) : String(value);
}
