// Whom a rule tells, how often, and whom next.

import { readDuration } from "../admin/schedule-fields.js";
import { field, h } from "../core/dom.js";
import { durationInput } from "./value-fields.js";
import { recipientChoice } from "./recipient-picker.js";

export function tellingFields(rule, recipients) {
  const notify = recipientChoice("Tell", recipients, rule.notify);
  const escalateTo = recipientChoice("Escalate to", recipients, rule.escalate?.notify);
  const repeat = durationInput(rule.repeat, "Never");
  const after = durationInput(rule.escalate?.after, "Never");
  const nobody = h(
    "p.note",
    "With nobody ticked, a warning goes to nobody, and an alarm to those whom the device’s group tells. " +
      "If that is nobody and it does not escalate, it goes to the admins, provided that mail is set up.",
  );

  function update() {
    nobody.hidden = notify.read().length > 0;
    escalateTo.element.hidden = !after.value.trim();
  }

  function read() {
    const escalate = after.value.trim() ? { after: readDuration(after.value), notify: escalateTo.read() } : null;
    if (escalate?.notify.length === 0) throw new Error("Tick someone to escalate to, or clear “Escalate after”.");
    return { notify: notify.read(), repeat: readDuration(repeat.value), escalate };
  }

  update();
  const element = h(
    "div.stack.divided",
    { oninput: update },
    notify.element,
    nobody,
    h(
      "div.triple",
      field("Remind every", repeat, "Until it is acknowledged or ends."),
      field("Escalate after", after, "If nobody has acknowledged by then."),
    ),
    escalateTo.element,
  );
  return { element, read };
}
