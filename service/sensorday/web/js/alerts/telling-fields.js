// Whom a rule tells, how often, and whom next.

import { readDuration } from "../admin/schedule-fields.js";
import { field, h } from "../core/dom.js";
import { durationInput } from "./condition-fields.js";

export function tellingFields(rule, channels) {
  const notify = channelChoice("Tell", channels, rule.notify);
  const escalateTo = channelChoice("Escalate to", channels, rule.escalate?.notify);
  const repeat = durationInput(rule.repeat, "Never");
  const after = durationInput(rule.escalate?.after, "Never");
  const advice = channels.length ? "Tick a channel to send messages." : "Add one under Channels, then tick it here.";
  const nobody = h("p.note", `With no channel, its alerts show in the dashboard and wake nobody. ${advice}`);

  function update() {
    nobody.hidden = notify.read().length > 0;
    escalateTo.element.hidden = !after.value.trim();
  }

  function read() {
    const escalate = after.value.trim() ? { after: readDuration(after.value), notify: escalateTo.read() } : null;
    if (escalate?.notify.length === 0) throw new Error("Tick a channel to escalate to, or clear “Escalate after”.");
    return { notify: notify.read(), repeat: readDuration(repeat.value), escalate };
  }

  update();
  const element = h(
    "div.stack.divided",
    { oninput: update },
    channels.length > 0 && notify.element,
    nobody,
    channels.length > 0 && [
      h(
        "div.triple",
        field("Remind every", repeat, "Until it is acknowledged or ends."),
        field("Escalate after", after, "If nobody has acknowledged by then."),
      ),
      escalateTo.element,
    ],
  );
  return { element, read };
}

function channelChoice(legend, channels, chosen = []) {
  const boxes = channels.map(({ id }) => h("input", { type: "checkbox", value: id, checked: chosen.includes(id) }));
  const labels = channels.map(({ name, failing }, place) =>
    h("label.check", boxes[place], name, failing && h("span.count.is-alarm", "Failing")),
  );
  return {
    element: h("fieldset.reach", h("legend", legend), h("div.group-checks", labels)),
    read: () => boxes.filter((box) => box.checked).map((box) => box.value),
  };
}
