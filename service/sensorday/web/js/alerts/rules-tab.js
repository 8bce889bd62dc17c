// The rules: what each watches, and whom it tells.

import { addressOf } from "../core/address.js";
import { pathSegment, nullIfMissing, send } from "../core/api.js";
import { button, field, h, icon, refill } from "../core/dom.js";
import { emptyState, keepFresh, loadingPart } from "../core/loading.js";
import { counted } from "../core/numbers.js";
import { lengthText } from "../core/setting-text.js";
import { MINUTE } from "../time/zones.js";
import { openAction } from "./actions.js";
import { getRecipients, recipientNames } from "./recipient-picker.js";
import { getAll } from "./requests.js";
import { openRuleEditor } from "./rule-editor.js";
import { conditionText } from "./words.js";

const MOST_SHOWN = 100;
const SEARCH_FROM = 10;

export function rulesTab(service, pageSignal) {
  const part = loadingPart(pageSignal);
  const reload = () => part.load(load);
  const search = h("input", {
    type: "search",
    placeholder: "Part of a name, metric, group or device",
    oninput: draw,
  });
  const searchField = h("div", { hidden: true }, field("Find a rule", search));
  let rules;
  let recipients;

  async function load(signal) {
    const found = await Promise.all([getAll("rules", {}, signal), getRecipients(signal)]);
    [rules, recipients] = [found[0].reverse(), found[1]];
    searchField.hidden = rules.length < SEARCH_FROM && !search.value;
    draw();
  }

  function draw() {
    const text = search.value.trim().toLowerCase();
    const matching = rules.filter(({ name, metric, group, groups = [], deviceId, deviceName }) =>
      [name, metric, group, ...groups, deviceId, deviceName].some((one) => one?.toLowerCase().includes(text)),
    );
    const none = text
      ? emptyState("No rule matches")
      : emptyState("No rules yet", h("p", "Start with a limit. It also notices a dead sensor."));
    refill(
      part.body,
      matching.length > MOST_SHOWN &&
        h(
          "p.note",
          `These are the newest ${MOST_SHOWN} of ${counted(matching.length, "rule")}. Search to find others.`,
        ),
      h(
        "div.card.flush",
        { tabindex: -1 },
        matching.length ? h("ul.alerts", matching.slice(0, MOST_SHOWN).map(ruleItem)) : none,
      ),
    );
  }

  function ruleItem(rule) {
    const { id, name } = rule;
    const action = (label, open) =>
      button(label, open, { "aria-label": `${label} ${name}`, "data-key": `${label} ${id}` });
    const facts = [conditionText(rule), scopeText(rule)];
    return h(
      "li.rule",
      { "data-key": id },
      h(
        "div.about",
        h("div.row", h("strong", name), rule.severity === "warning" && h("span.count.is-warning", "Warning")),
        h(
          "p.facts",
          facts.map((fact) => h("span", fact)),
        ),
        h("small", tellingText(rule, recipients)),
      ),
      h(
        "div.row.actions",
        h(
          "a.button.quiet",
          { href: addressOf({ alerts: "history", rule: id }), "aria-label": `Alerts of ${name}` },
          "Alerts",
        ),
        action("Edit", () => openRuleEditor(rule, reload)),
        action("Delete", () => openDeleteRule(rule, reload)),
      ),
    );
  }

  keepFresh(() => part.refresh(load), MINUTE, pageSignal);
  const action = button([icon("plus"), "New rule"], () => openRuleEditor({}, reload), { class: "primary" });
  return { show: reload, action, element: h("div.stack", searchField, part.element) };
}

function scopeText({ deviceId, deviceName, group, groups = group ? [group] : [], except }) {
  const named = `The group${groups.length > 1 ? "s" : ""} ${groups.join(", ")}`;
  const scope = deviceId ? `The device ${deviceName ?? deviceId}` : groups.length ? named : "The whole fleet";
  return except ? `${scope}, except ${counted(except.length, "device")}` : scope;
}

function tellingText({ severity, notify, repeat, escalate }, recipients) {
  const group = `Tells the group’s people${escalate ? "" : ", or else the admins if mail is set up"}`;
  const unnamed = severity !== "warning" ? group : escalate ? "Tells nobody at first" : "Tells nobody";
  const names = (ids) => recipientNames(ids, recipients).join(", ");
  const parts = [
    notify.length ? `Tells ${names(notify)}` : unnamed,
    repeat && `reminds every ${lengthText(repeat)}`,
    escalate && `after ${lengthText(escalate.after)} tells ${names(escalate.notify)}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

function openDeleteRule({ id, name, silentFor }, onChanged) {
  const run = () => send("DELETE", `rules/${pathSegment(id)}`).catch(nullIfMissing);
  openAction(
    { title: `Delete the rule “${name}”`, verb: "Delete rule", isDestructive: true, run },
    onChanged,
    h("p", "It raises no more alerts, and those that are firing are closed. Its history stays."),
    !silentFor && h("p", "Reports will judge by it only the readings of the time in which it existed."),
  );
}
