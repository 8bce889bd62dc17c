// Making or changing a rule, with what it would have raised in view.

import { pathSegment, send } from "../core/api.js";
import { openDialog } from "../core/dialog.js";
import { button, field, fill, h } from "../core/dom.js";
import { actionForm, loadingPart } from "../core/loading.js";
import { conditionFields } from "./condition-fields.js";
import { rulePreview } from "./preview.js";
import { getAll } from "./requests.js";
import { scopeFields } from "./scope-fields.js";
import { tellingFields } from "./telling-fields.js";

/** A `rule` without an id gives the first values of a new one. */
export function openRuleEditor(rule, onSaved) {
  const dialog = openDialog(rule.id ? "Edit rule" : "New rule", "editor");
  const part = loadingPart(dialog.signal);
  fill(dialog.body, part.element);
  part.load(async (signal) => {
    fill(part.body, ruleForm(rule, await getAll("channels", {}, signal), dialog, onSaved));
    if (!rule.id) part.body.querySelector("input").focus();
  });
}

function ruleForm(rule, channels, dialog, onSaved) {
  const name = h("input", { value: rule.name, required: true, placeholder: "Freezer warm" });
  const condition = conditionFields(rule);
  const scope = scopeFields(rule, condition.showMetrics, dialog.signal);
  const telling = tellingFields(rule, channels);
  const readTrigger = () => ({ ...scope.read(), ...condition.read() });
  const preview = rulePreview(readTrigger, dialog.signal);

  // Every field is sent, as null where it is not set, so that a patch also removes what was cleared.
  async function save() {
    const body = { name: name.value.trim(), ...readTrigger(), ...telling.read() };
    await (rule.id ? send("PATCH", `rules/${pathSegment(rule.id)}`, { body }) : send("POST", "rules", { body }));
    dialog.close();
    onSaved();
  }

  return actionForm(
    "form.stack.rule-editor",
    save,
    field("Name", name, "The headline of its messages."),
    h("div.stack", { oninput: preview.update }, scope.element, condition.element),
    preview.element,
    telling.element,
    h("div.row.divided", h("button.primary", "Save rule"), button("Cancel", dialog.close)),
  );
}
