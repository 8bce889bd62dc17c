// Making or changing a rule, with what it would have raised in view.

import { get, pathSegment, send } from "../core/api.js";
import { changed, newId, saveChanges } from "../core/changes.js";
import { openDialog } from "../core/dialog.js";
import { button, field, fill, h, select } from "../core/dom.js";
import { actionForm, loadingPart } from "../core/loading.js";
import { conditionFields } from "./condition-fields.js";
import { rulePreview } from "./preview.js";
import { getRecipients } from "./recipient-picker.js";
import { scopeFields } from "./scope-fields.js";
import { tellingFields } from "./telling-fields.js";

const SEVERITIES = [
  ["alarm", "An alarm"],
  ["warning", "A warning"],
];

/** A `rule` without an id gives the first values of a new one. */
export function openRuleEditor(rule, onSaved) {
  const dialog = openDialog(rule.id ? "Edit rule" : "New rule", "editor");
  const part = loadingPart(dialog.signal);
  fill(dialog.body, part.element);
  part.load(async (signal) => {
    const current = rule.id ? await get(rulePath(rule), {}, signal) : rule;
    fill(part.body, ruleForm(current, await getRecipients(signal), dialog, onSaved));
    if (!rule.id) part.body.querySelector("input").focus();
  });
}

function rulePath({ id }) {
  return `rules/${pathSegment(id)}`;
}

function ruleForm(rule, recipients, dialog, onSaved) {
  const name = h("input", { value: rule.name, required: true, placeholder: "Freezer warm" });
  const severity = select(SEVERITIES, rule.severity ?? "alarm");
  const condition = conditionFields(rule);
  const scope = scopeFields(rule, condition.showMetrics, dialog.signal);
  const telling = tellingFields(rule, recipients);
  const preview = rulePreview(async () => ({ ...(await scope.read()), ...condition.read() }), dialog.signal);
  // The fields of a scope or a condition make sense only together, so each is saved as a whole or not at all.
  const readParts = async () => {
    const { notify, repeat, escalate } = telling.read();
    const whole = [await scope.read(), condition.read()];
    return [...whole, { name: name.value.trim() }, { severity: severity.value }, { notify }, { repeat }, { escalate }];
  };
  const opened = rule.id ? readParts() : [];
  const idIfNew = newId("rule");

  async function save() {
    const body = Object.assign({}, ...Object.values(changed(await readParts(), await opened)));
    dialog.signal.throwIfAborted();
    if (rule.id) await saveChanges(rulePath(rule), rule, { body, signal: dialog.signal });
    else await send("PUT", `rules/${idIfNew}`, { body });
    dialog.close();
    onSaved();
  }

  return actionForm(
    "form.stack.rule-editor",
    save,
    h(
      "div.triple",
      field("Name", name, "The headline of its messages."),
      field("Raises", severity, "A warning is for what can wait, such as a low battery."),
    ),
    h("div.stack", { oninput: preview.update }, scope.element, condition.element),
    preview.element,
    telling.element,
    h("div.row.divided", h("button.primary", "Save rule"), button("Cancel", dialog.close)),
  );
}
