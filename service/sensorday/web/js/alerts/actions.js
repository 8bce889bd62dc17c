// What an operator does about an alert. Each is a dialog, so that a second tap cannot hit the next alert of a list.

import { devicePath, get, pathSegment, send } from "../core/api.js";
import { askToReplace } from "../core/changes.js";
import { openDialog } from "../core/dialog.js";
import { button, field, fill, h, select } from "../core/dom.js";
import { actionForm } from "../core/loading.js";
import { counted } from "../core/numbers.js";
import { lengthText } from "../core/setting-text.js";
import { deviceText, whenText } from "./words.js";

const MOST_NOTE_CHARS = 1000;
const MUTES = ["30m", "1h", "2h", "4h", "8h", "1d", "3d", "7d", "30d"];
const USUAL_MUTE = "2h";

/**
 * `run(signal)` must send nothing more once the signal has aborted. `onChanged` is also called after a failure, since a
 * request without an answer may still have been carried out.
 */
export function openAction({ title, verb, isDestructive, run }, onChanged, ...children) {
  const dialog = openDialog(title);
  const submit = () => run(dialog.signal).then(dialog.close).finally(onChanged);
  const [confirm, cancel] = [
    h(isDestructive ? "button.danger" : "button.primary", verb),
    button("Cancel", dialog.close),
  ];
  fill(dialog.body, actionForm("form.stack", submit, children, h("div.row", confirm, cancel)));
  (isDestructive ? cancel : confirm).focus();
}

function alertPath({ id }, action) {
  return `alerts/${pathSegment(id)}/${action}`;
}

function subject(alert) {
  return h("p", h("strong", h("bdi", alert.ruleName)), ", ", h("bdi", deviceText(alert)));
}

export function openAcknowledge(alerts, onChanged) {
  const note = h("textarea", { rows: 2, maxlength: MOST_NOTE_CHARS });
  const progress = h("p.muted.optional", { role: "status" });
  let done = 0;
  async function run(signal) {
    const body = { note: note.value };
    while (done < alerts.length) {
      signal.throwIfAborted();
      await send("POST", alertPath(alerts[done], "acknowledge"), { body });
      fill(progress, `${++done} of ${alerts.length} acknowledged. Cancel stops the rest.`);
    }
  }
  openAction(
    {
      title: `Acknowledge ${alerts.length === 1 ? "this alert" : counted(alerts.length, "alert")}`,
      verb: "Acknowledge",
      run,
    },
    onChanged,
    alerts.length === 1 && subject(alerts[0]),
    h("p.muted", "Reminders and escalation stop. The recovery is still told."),
    field("Note (optional)", note),
    progress,
  );
}

export function openNote(alert, onChanged) {
  const note = h("textarea", { rows: 3, maxlength: MOST_NOTE_CHARS, required: true });
  async function run() {
    if (!note.value.trim()) throw new Error("The note is empty. Write what happened, or cancel.");
    await send("POST", alertPath(alert, "notes"), { body: { note: note.value } });
  }
  const hint = "A note cannot be changed or removed.";
  openAction({ title: "Add a note", verb: "Add note", run }, onChanged, subject(alert), field("Note", note, hint));
  note.focus();
}

/** `device` is `{deviceId, deviceName, mutedUntil, timezone}`, which an alert also has. */
export function openMute(device, onChanged) {
  const { deviceId, mutedUntil, timezone } = device;
  const lengths = MUTES.map((length) => [length, lengthText(length)]);
  const length = mutedUntil ? select([["0s", "End the mute now"], ...lengths], "0s") : select(lengths, USUAL_MUTE);
  const untilText = (until) => h("p", `It is muted until ${whenText(until, timezone)}.`);
  // After a try whose answer was lost, the mute that is found is the user's own.
  let hasTried = false;
  async function run(signal) {
    const found = !hasTried && (await get(devicePath(deviceId), {}, signal)).mutedUntil;
    if (found && found !== mutedUntil) await askToReplace(untilText(found));
    hasTried = true;
    await send("POST", devicePath(deviceId, "mute"), { body: { for: length.value } });
  }
  openAction(
    { title: `Mute ${deviceText(device)}`, verb: mutedUntil ? "Save" : "Mute", run },
    onChanged,
    mutedUntil && untilText(mutedUntil),
    h(
      "p.muted",
      "Its alerts are recorded and raise no alarm until the mute ends. Those who were already told of one hear who ",
      "muted it and until when, and afterwards whether it is still in alarm.",
    ),
    field("Mute from now for", length),
  );
}
