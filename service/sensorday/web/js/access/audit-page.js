// The audit log: who changed or deleted what, newest first.

import { getRecipients } from "../alerts/recipient-picker.js";
import { getAll, mayOperate } from "../alerts/requests.js";
import { addressOf, addressWith } from "../core/address.js";
import { get, getPage } from "../core/api.js";
import { h, refill } from "../core/dom.js";
import { filterForm, plainFilter } from "../core/filter-form.js";
import { emptyState, loadingPart } from "../core/loading.js";
import { devicePicker, groupPicker, matching, picker } from "../core/pickers.js";
import { flattened, settingText } from "../core/setting-text.js";
import { momentText } from "../time/time-text.js";
import { subpageHead } from "../fleet/links.js";

const PAGE_SIZE = 100;
const RECIPIENTS = /^(notify|escalate\.notify|to|rota)$/;
const INSTANT = /^\d{4}-\d\d-\d\dT[\d:.]+Z$/;

/** A person is known by their name, or by that of their token. */
const people = {
  noun: "person",
  placeholder: "Anybody",
  find: () => [],
  async search(text) {
    const [{ tokens }, users] = await Promise.all([get("tokens"), getAll("users", {})]);
    const names = [...users, ...tokens.filter(mayOperate)].map(({ id, name }) => name ?? id);
    const named = [...new Set(names)].map((value) => ({ value }));
    return matching([{ value: "admin", name: "The admin token" }, ...named], text);
  },
};

export function auditPage(service, pageSignal) {
  const part = loadingPart(pageSignal);
  const zone = service.timezone ?? "UTC";
  // The log outlasts devices, groups and tokens.
  const mayBeUnknown = true;
  const form = filterForm(
    { audit: "log" },
    {
      of: devicePicker("Device", { mayBeUnknown }),
      group: groupPicker("Group", { mayBeUnknown, placeholder: "All groups" }),
      by: picker("Person", people, { mayBeUnknown }),
      date: plainFilter("Day", h("input", { type: "date" }), `In ${zone}.`),
    },
  );

  async function load(params, signal) {
    const [deviceId, group, by, date] = ["of", "group", "by", "date"].map((name) => params.get(name));
    const query = { deviceId, group, by, date, cursor: params.get("cursor") };
    const [{ entries, cursor }, recipients] = await Promise.all([
      getPage("audit", "entries", { ...query, limit: PAGE_SIZE }, signal),
      getRecipients(signal),
    ]);
    const names = new Map(recipients.map(({ id, name }) => [id, name]));
    const headings = [`When (${zone})`, "Who", "Did", "Device", "Details"].map((text) =>
      h("th", { scope: "col" }, text),
    );
    const table = h(
      "table.listing.audit",
      h("thead", h("tr", headings)),
      h(
        "tbody",
        entries.map((one) => entryRow(one, zone, names)),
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
    form.show(params);
    scrollTo(0, 0);
    part.load((signal) => load(params, signal));
  }

  return { show, element: h("div.stack", subpageHead("Audit log"), form.element, part.element) };
}

function entryRow({ at, action, token, tokenName, deviceId, detail }, zone, names) {
  const who = token === null ? "The service" : token === "admin" ? "The admin token" : (tokenName ?? token);
  const lines = detailLines(/\.(create|delete)$/.test(action) ? wholeFields(detail) : detail, zone, names);
  return h(
    "tr",
    h("td", momentText(at, zone)),
    h("td", { title: token }, who),
    h("td", h("code", action)),
    h("td", deviceId && h("a", { href: addressOf({ device: deviceId }) }, deviceId)),
    h(
      "td",
      lines.map((line) => h("div", line)),
    ),
  );
}

/** What is made or deleted has settings on one side only, so there is no change to show. */
function wholeFields({ before, after, ...rest }) {
  return { ...rest, ...(after ?? before) };
}

/** A line for each field, and for each setting that changed. `names` has those of users and channels, by id. */
function detailLines({ before, after, ...rest }, zone, names) {
  const text = (value, name) =>
    settingText(value, (one) => (RECIPIENTS.test(name) && names.get(one)) || plainText(one, zone));
  const fields = (settings) => flattened(settings ?? {}).map(([keys, value]) => [keys.join("."), value]);
  const [old, now] = [before, after].map((settings) => new Map(fields(settings)));
  const changes = [...new Set([...old.keys(), ...now.keys()])].filter(
    (name) => text(old.get(name)) !== text(now.get(name)),
  );
  return [
    ...fields(rest).flatMap(([name, value]) => (value === null ? [] : `${name}: ${text(value, name)}`)),
    ...changes.map((name) => `${name}: ${text(old.get(name), name)} → ${text(now.get(name), name)}`),
  ];
}

function plainText(value, zone) {
  return INSTANT.test(value) && !Number.isNaN(Date.parse(value)) ? momentText(value, zone) : String(value);
}
