// Making or changing a schedule.

import { getRecipients, recipientChoice, recipientsFor } from "../alerts/recipient-picker.js";
import { pathSegment, send } from "../core/api.js";
import { changed, newId, saveChanges } from "../core/changes.js";
import { openDialog } from "../core/dialog.js";
import { button, field, fill, h, select } from "../core/dom.js";
import { actionForm, loadingPart } from "../core/loading.js";
import { groupPicker } from "../core/pickers.js";

export const PERIODS = {
  "1d": { adjective: "Daily", noun: "day", when: "Every day" },
  "1w": { adjective: "Weekly", noun: "week", when: "Every Monday" },
  "1mo": { adjective: "Monthly", noun: "month", when: "On the 1st of each month" },
};
const CONTENTS = [
  ["report", "The report of the period"],
  ["summary", "A summary of what is open"],
];

/** A `schedule` without an id is a new one. */
export function openScheduleEditor(schedule, onSaved) {
  const dialog = openDialog(schedule.id ? "Edit schedule" : "New schedule", "editor");
  const part = loadingPart(dialog.signal);
  fill(dialog.body, part.element);
  part.load(async (signal) => fill(part.body, scheduleForm(schedule, await getRecipients(signal), dialog, onSaved)));
}

function scheduleForm(schedule, recipients, dialog, onSaved) {
  const idIfNew = newId("schedule");
  const choices = h("div");
  let choice = null;
  const group = groupPicker("Group", { value: schedule.group, onPick: offerRecipients });
  const content = select(CONTENTS, schedule.send ?? "report");
  const periods = Object.entries(PERIODS).map(([value, { when }]) => [value, when]);
  const every = select(periods, schedule.every ?? "1mo");

  function offerRecipients(name) {
    const chosen = choice?.read() ?? schedule.to ?? [];
    choice = recipientChoice("Send to", name ? recipientsFor(name, recipients, chosen) : recipients, chosen);
    fill(choices, choice.element);
  }

  async function save() {
    const body = { group: await group.read(), send: content.value, every: every.value, to: choice.read() };
    if (!body.group) throw new Error("Choose the group that it is about.");
    if (!body.to.length) throw new Error("Tick at least one recipient.");
    await (schedule.id
      ? saveChanges(`schedules/${pathSegment(schedule.id)}`, schedule, { body: changed(body, schedule), signal: dialog.signal })
      : send("PUT", `schedules/${idIfNew}`, { body }));
    dialog.close();
    onSaved();
  }

  offerRecipients(schedule.group);
  return actionForm(
    "form.stack",
    save,
    group.element,
    field("What", content, "A report has its findings in the text, and its page and CSV attached."),
    field("When", every, "At 06:00 in the group’s time zone."),
    choices,
    h("div.row", h("button.primary", "Save schedule"), button("Cancel", dialog.close)),
  );
}
