// For one group: who is told of what, who is on duty now, and where the answer is nobody.

import { getRecipients, recipientChoice, recipientsFor } from "../alerts/recipient-picker.js";
import { openRuleEditor } from "../alerts/rule-editor.js";
import { get, pathSegment, send } from "../core/api.js";
import { changed, saveChanges } from "../core/changes.js";
import { openDialog } from "../core/dialog.js";
import { button, fill, h, icon, refill } from "../core/dom.js";
import { groupPath } from "../core/groups.js";
import { actionForm, errorNote, keepFresh, loadingPart, sentence } from "../core/loading.js";
import { counted } from "../core/numbers.js";
import { may } from "../core/session.js";
import { lengthText } from "../core/setting-text.js";
import { subpageHead } from "../fleet/links.js";
import { openRotaEditor } from "./rota-editor.js";

const REFRESH_MS = 30_000;
// The service waits up to 30 s for the mail server.
const TEST_TIMEOUT_MS = 60_000;
const NOBODY = "Nobody. Each rule tells its own. An alarm that names nobody goes to the admins, if mail is set up.";
const UNNAMED = { user: "Someone outside your groups", channel: "An admin’s channel", rota: "An admin’s rota" };

export function toldPage(group, service, pageSignal) {
  const part = loadingPart(pageSignal);
  const reload = () => part.load(load);
  const isManager = may(service, "manager");

  async function load(signal) {
    const { warnings, notify, rotas, rules, schedules } = await get("notified", { group }, signal);
    const choose = button("Choose", () => openChoice(group, service, reload), { "data-key": "choose" });
    const addRule = button([icon("plus"), "New rule"], () => openRuleEditor({ group }, reload), { "data-key": "rule" });
    refill(
      part.body,
      h(
        "div.stack",
        warnings.map((message) => errorNote({ message })),
        card("Told of every alarm", isManager && choose, notify.map(recipientItem), NOBODY),
        rotas.length > 0 && card("On duty now", null, rotas.map(rotaItem)),
        card("Rules", isManager && addRule, rules.map(ruleItem), "No rule watches this group."),
        schedules.length > 0 && card("Scheduled mail", null, schedules.map(scheduleItem)),
      ),
    );
  }

  function recipientItem(recipient, place) {
    const mayTest = recipient.id && (service.role === "admin" || (isManager && recipient.kind === "user"));
    const test = () => openTest(recipient, reload);
    return item(
      recipient.id ?? place,
      [h("strong", named(recipient)), recipient.problem && h("small", sentence(recipient.problem))],
      mayTest && button("Test", test, { "aria-label": `Test ${recipient.name}`, "data-key": `test ${recipient.id}` }),
    );
  }

  function rotaItem({ rota, onDuty }, place) {
    const edit = () => openRotaEditor(rota.id, service, reload);
    return item(
      rota.id ?? place,
      [h("strong", named(rota)), h("p", listed(onDuty))],
      service.role === "admin" && button("Edit", edit, { "aria-label": `Edit ${rota.name}`, "data-key": rota.id }),
    );
  }

  function show() {
    document.title = `Who is told · ${group} · Sensorday`;
    reload();
  }

  keepFresh(() => part.refresh(load), REFRESH_MS, pageSignal);
  return { show, element: h("div.stack", subpageHead(["Who is told in ", h("bdi", group)]), part.element) };
}

function card(title, action, items, whenEmpty) {
  return h(
    "section.card.flush",
    { "aria-label": title, tabindex: -1 },
    h("header.card-head", h("h2", title), action),
    h("ul.alerts", items.length ? items : h("li.muted", whenEmpty)),
  );
}

function item(key, about, action) {
  return h("li", { "data-key": key }, h("div.about", about), action && h("div.row.actions", action));
}

function ruleItem({ id, name, severity, devices, told, escalate }) {
  const tags = [severity === "warning" && h("span.tag", "Warning"), h("small", counted(devices, "device"))];
  return item(id, [
    h("div.row", h("strong", h("bdi", name)), tags),
    h("p", "Tells ", listed(told)),
    escalate && h("p", `After ${lengthText(escalate.after)} unacknowledged, `, listed(escalate.told)),
  ]);
}

function scheduleItem({ id, name, told }) {
  return item(id, [h("strong", h("bdi", name)), h("p", "Goes to ", listed(told))]);
}

function named({ name, kind, problem }) {
  const mark = problem && [" ", h("span.count.is-alarm", { title: problem }, "Not reached")];
  return [name === null ? h("i", UNNAMED[kind]) : h("bdi", name), mark];
}

function listed(recipients) {
  return recipients.length ? recipients.map((one, place) => [place > 0 && ", ", named(one)]) : h("strong", "nobody");
}

function openChoice(group, service, onSaved) {
  const dialog = openDialog(`Told of every alarm in ${group}`, "editor");
  const part = loadingPart(dialog.signal);
  fill(dialog.body, part.element);
  part.load(async (signal) => {
    const [saved, recipients] = await Promise.all([get(groupPath(group), {}, signal), getRecipients(signal)]);
    // The service keeps those whom a manager cannot choose, so they are not offered.
    const isOffered = (id) => service.role === "admin" || recipients.some((one) => one.id === id);
    const named = saved.notify ?? [];
    const [chosen, kept] = [named.filter(isOffered), named.filter((id) => !isOffered(id))];
    const choice = recipientChoice("Tell", recipientsFor(group, recipients, chosen), chosen);
    async function save() {
      const body = changed({ notify: [...choice.read(), ...kept] }, saved);
      await saveChanges(groupPath(group), saved, { body, signal: dialog.signal });
      dialog.close();
      onSaved();
    }
    const others = kept.length > 0 && " Those whom an admin chose stay.";
    const about = h("p.muted", "They hear of each alarm, whichever rule raised it, and of no warning.", others);
    const buttons = h("div.row", h("button.primary", "Save"), button("Cancel", dialog.close));
    fill(part.body, actionForm("form.stack", save, about, choice.element, buttons));
  });
}

function openTest({ id, name }, onDone) {
  const dialog = openDialog(`Test ${name}`);
  const part = loadingPart(dialog.signal);
  fill(dialog.body, part.element);
  part.load(async (signal) => {
    const answer = await send("POST", `recipients/${pathSegment(id)}/test`, { timeout: TEST_TIMEOUT_MS, signal }).catch(
      (failure) => ({ error: failure.message }),
    );
    const taken = h("p", { role: "status" }, "The test message was taken. Check that it arrived.");
    fill(part.body, answer.delivered ? taken : errorNote({ message: `It was not delivered: ${answer.error}` }));
    onDone();
  });
}
