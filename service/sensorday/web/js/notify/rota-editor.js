// Making or changing a rota: who is on duty at which hours, and how they take turns.

import { readDuration } from "../admin/schedule-fields.js";
import { durationInput } from "../alerts/value-fields.js";
import { hoursField } from "../alerts/hours-field.js";
import { getRecipients, recipientChoice, recipientNames } from "../alerts/recipient-picker.js";
import { get, pathSegment, send } from "../core/api.js";
import { changed, newId, saveChanges } from "../core/changes.js";
import { openDialog } from "../core/dialog.js";
import { button, field, fill, h, icon } from "../core/dom.js";
import { zoneInput } from "../core/inputs.js";
import { actionForm, loadingPart } from "../core/loading.js";
import { browserZone, instantsOf, iso, wallClock } from "../time/zones.js";

/** Without an `id` it is a new one. */
export function openRotaEditor(id, service, onSaved) {
  const dialog = openDialog(id ? "Edit rota" : "New rota", "editor");
  const part = loadingPart(dialog.signal);
  fill(dialog.body, part.element);
  part.load(async (signal) => {
    const blank = { timezone: service.timezone ?? browserZone, rota: [{}] };
    const [saved, recipients] = await Promise.all([id ? get(pathOf(id), {}, signal) : blank, getRecipients(signal)]);
    const members = recipients.filter(({ kind }) => kind !== "rota");
    fill(part.body, rotaForm(saved, members, dialog, onSaved)).querySelector("input").focus();
  });
}

function pathOf(id) {
  return `channels/${pathSegment(id)}`;
}

function rotaForm(saved, members, dialog, onSaved) {
  const name = h("input", { value: saved.name, required: true, placeholder: "Night duty" });
  const [timezone, zones] = zoneInput({ value: saved.timezone, required: true });
  const [lines, list, idIfNew] = [[], h("div.stack"), newId("ch")];
  const add = button([icon("plus"), "Add a line"], () => addLine({}).querySelector("input")?.focus());

  function addLine(given) {
    const line = lineFields(given, members, saved.timezone, () => {
      lines.splice(lines.indexOf(line), 1);
      line.element.remove();
      add.focus();
    });
    lines.push(line);
    return list.appendChild(line.element);
  }

  function read() {
    if (!lines.length) throw new Error("The rota has no line. Add one.");
    const zone = timezone.value.trim();
    return { name: name.value.trim(), timezone: zone, rota: lines.map((line) => line.read(zone)) };
  }

  async function save() {
    if (saved.id) await saveChanges(pathOf(saved.id), saved, { body: changed(read(), opened), signal: dialog.signal });
    else await send("PUT", `channels/${idIfNew}`, { body: read() });
    dialog.close();
    onSaved();
  }

  saved.rota.forEach(addLine);
  const opened = saved.id && read();
  return actionForm(
    "form.stack",
    save,
    field("Name", name),
    field("Time zone", [timezone, zones], "Hours and hand-overs follow its clocks."),
    h("p.muted", "Those of every line that applies are told. When no line applies, everyone in the rota is."),
    list,
    h("div", add),
    h("div.row.divided", h("button.primary", "Save rota"), button("Cancel", dialog.close)),
  );
}

function lineFields({ to, hours, rotate }, members, savedZone, onRemove) {
  const who = recipientChoice("Who", members, to);
  const when = hoursField(hours, "In the rota’s time zone.");
  const every = durationInput(rotate?.every, "No turns");
  const first = rotate && wallClock(Date.parse(rotate.from), savedZone).slice(0, 16);
  const start = h("input", { type: "datetime-local", value: first });
  const startField = field("The first turn begins", start);
  const order = h("p.muted", { role: "status" });

  function update() {
    startField.hidden = order.hidden = !every.value.trim();
    const names = recipientNames(who.read(), members).join(", then ");
    fill(order, `Turns go in the order in which you tick them${names && `: ${names}`}.`);
  }

  function read(zone) {
    if (!who.read().length) throw new Error("Tick someone in each line of the rota, or remove the line.");
    const turns = every.value.trim() ? { every: readDuration(every.value), from: readStart(start.value, zone) } : null;
    return { to: who.read(), hours: when.read(), rotate: turns };
  }

  update();
  const element = h(
    "div.stack.rota-line",
    { role: "group", "aria-label": "Line of the rota", oninput: update },
    who.element,
    when.element,
    h("div.triple", field("Take turns every", every, "Such as 7d. Empty: all are told."), startField),
    order,
    h("div", button("Remove this line", onRemove, { class: "quiet" })),
  );
  return { element, read };
}

function readStart(typed, zone) {
  if (!typed) throw new Error("Say when the first turn begins.");
  let instants;
  try {
    instants = instantsOf(Date.parse(`${typed}Z`), zone);
  } catch {
    throw new Error(`“${zone}” is not a time zone. Choose one such as Europe/Berlin.`);
  }
  if (!instants.length) throw new Error("The clocks skip the time at which the first turn begins. Choose another.");
  return iso(instants[0]);
}
