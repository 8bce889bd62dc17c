// The dialog that writes, changes or deletes a note.

import { send } from "../core/api.js";
import { changed, newKey, saveChanges } from "../core/changes.js";
import { openDialog } from "../core/dialog.js";
import { button, field, fill, h } from "../core/dom.js";
import { actionForm } from "../core/loading.js";
import { instantsOf, iso, wallClock } from "../time/zones.js";

const MOST_CHARACTERS = 1000;

/**
 * `subject` is `{element, read}`: a control that says what the note is on, and gives its `{deviceId}` or `{group}`.
 * `at` and `until` are instants to begin with, and the times are typed in `zone`.
 */
export function openNewNote(subject, { at, until = null }, zone, onChanged) {
  const dialog = openDialog("Add a note", "editor");
  const fields = noteFields({ text: "", at: iso(at), until: until && iso(until) }, zone);
  const key = newKey();
  const save = async () => {
    await send("POST", "notes", { body: { ...(await subject.read()), ...fields.read() }, key });
    dialog.close();
    onChanged();
  };
  const buttons = h("div.row", h("button.primary", "Add the note"), button("Cancel", dialog.close));
  fill(dialog.body, actionForm("form.stack", save, fields.elements, subject.element, buttons));
  fields.text.focus();
}

export function openNote(note, zone, onChanged) {
  const dialog = openDialog("Change the note", "editor");
  const [fields, path] = [noteFields(note, zone), `notes/${note.id}`];
  const finishing = (work) => async () => {
    await work();
    dialog.close();
    onChanged();
  };
  const save = finishing(() => saveChanges(path, note, { body: changed(fields.read(), note), signal: dialog.signal }));
  const remove = finishing(() => send("DELETE", path));
  const askToDelete = () => {
    const keep = button("Keep it", dialog.close);
    const question = h("p", "Delete this note from charts and reports? The audit log keeps what it said.");
    const buttons = h("div.row", h("button.danger", "Delete the note"), keep);
    fill(dialog.body, actionForm("form.stack", remove, question, h("p.note-text", note.text), buttons));
    keep.focus();
  };
  const buttons = h("div.row", h("button.primary", "Save"), button("Delete…", askToDelete, { class: "quiet" }));
  fill(dialog.body, actionForm("form.stack", save, fields.elements, buttons));
  fields.text.focus();
}

function noteFields(note, zone) {
  const text = h("textarea", { required: true, rows: 3, maxlength: MOST_CHARACTERS }, note.text);
  const [at, until] = [timeInput(note.at, zone, true), timeInput(note.until, zone, false)];
  const times = [field("At", at.input, `In ${zone}.`), field("Until", until.input, "Only for something that lasted a while.")];
  return {
    text,
    elements: [field("Note", text), times],
    read: () => ({ text: text.value, at: at.read(), until: until.read() }),
  };
}

/** A time that is left alone keeps its seconds, and its pass of a repeated hour. */
function timeInput(saved, zone, required) {
  const shown = saved ? wallClock(Date.parse(saved), zone).slice(0, 16) : "";
  const input = h("input", { type: "datetime-local", required, value: shown, max: "9998-12-31T23:59" });
  const read = () => {
    if (input.value === shown) return saved;
    if (!input.value) return null;
    const [instant] = instantsOf(Date.parse(`${input.value}Z`), zone);
    if (instant === undefined) throw new Error(`The clocks of ${zone} skip that time. Choose another.`);
    return iso(instant);
  };
  return { input, read };
}
