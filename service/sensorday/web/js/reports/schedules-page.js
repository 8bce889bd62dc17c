// Scheduled mail: the reports and summaries that go out by themselves, and whether they arrive.

import { openAction } from "../alerts/actions.js";
import { getRecipients, recipientNames } from "../alerts/recipient-picker.js";
import { failedTo, getAll } from "../alerts/requests.js";
import { nullIfMissing, pathSegment, send } from "../core/api.js";
import { newKey } from "../core/changes.js";
import { button, fill, h, icon, refill } from "../core/dom.js";
import { emptyState, errorNote, keepFresh, loadingPart } from "../core/loading.js";
import { may } from "../core/session.js";
import { agoText, momentText } from "../time/time-text.js";
import { MINUTE } from "../time/zones.js";
import { subpageHead } from "../fleet/links.js";
import { PERIODS, openScheduleEditor } from "./schedule-editor.js";

const REFRESH_MS = 15_000;
// Nothing comes until the report is whole.
const RUN_TIMEOUT_MS = 600_000;

export function schedulesPage(service, pageSignal) {
  const part = loadingPart(pageSignal);
  const reload = () => part.load(load);
  const handedOver = new Set();
  let group = null;

  async function load(signal) {
    const [all, recipients] = await Promise.all([getAll("schedules", {}, signal), getRecipients(signal)]);
    const items = all.filter((one) => !group || one.group === group).map((one) => scheduleItem(one, recipients));
    const none = emptyState("Nothing is scheduled", h("p", "Send a group’s report or summary each day, week or month."));
    refill(part.body, h("div.card.flush", { tabindex: -1 }, items.length ? h("ul.alerts", items) : none));
  }

  function scheduleItem(schedule, recipients) {
    const { id, to, failing, lastError, lastDeliveredAt, nextAt, timezone } = schedule;
    const [name, path] = [nameOf(schedule), `schedules/${pathSegment(id)}`];
    const action = (label, run) => button(label, run, { "aria-label": `${label}: ${name}`, "data-key": label + id });
    const names = recipientNames(to, recipients).join(", ") || "nobody";

    function openRun() {
      const key = newKey();
      const run = (signal) =>
        send("POST", `${path}/run`, { key, signal, timeout: RUN_TIMEOUT_MS }).then(() => handedOver.add(id));
      const period = `The last whole ${PERIODS[schedule.every].noun}, or a new group’s first so far,`;
      const what = schedule.send === "report" ? period : "What is open now";
      openAction({ title: name, verb: "Send now", run }, reload, h("p", `${what} goes to `, h("bdi", names), "."));
    }

    function openDelete() {
      const run = () => send("DELETE", path).catch(nullIfMissing);
      openAction({ title: name, verb: "Delete schedule", isDestructive: true, run }, reload);
    }

    return h(
      failing ? "li.channel.is-urgent" : "li.channel",
      { "data-key": id },
      h(
        "div.about",
        h("div.row", h("strong", h("bdi", name)), failing && h("span.count.is-alarm", "Failing")),
        h("p", "Goes to ", h("bdi", names)),
        failing && h("p", lastError),
        h(
          "small",
          `Next on ${momentText(nextAt, timezone).replace(/:00$/, "")} (${timezone}). `,
          lastDeliveredAt ? `Last delivered ${agoText(lastDeliveredAt)}.` : "Nothing delivered yet.",
        ),
        handedOver.has(id) && !failing && h("p.test-result", { role: "status" }, "It was made and is on its way."),
      ),
      h(
        "div.row.actions",
        action("Send now", openRun),
        action("Edit", () => openScheduleEditor(schedule, reload)),
        action("Delete", openDelete),
      ),
    );
  }

  function show(params) {
    group = params.get("group");
    document.title = "Scheduled mail · Sensorday";
    reload();
  }

  keepFresh(() => part.refresh(load), REFRESH_MS, pageSignal);
  const add = () => openScheduleEditor({ group: group ?? (service.groups?.length === 1 ? service.groups[0] : null) }, reload);
  const action = may(service, "manager") && button([icon("plus"), "New schedule"], add, { class: "primary" });
  return { show, element: h("div.stack", subpageHead("Scheduled mail", action), part.element) };
}

/** A warning for those who can mend a schedule, and null for others. */
export function failingSchedules(service, pageSignal) {
  if (!may(service, "manager")) return null;
  const part = loadingPart(pageSignal);

  async function load(signal) {
    const all = await getAll("schedules", {}, signal).catch(failedTo("check the scheduled mail"));
    const [first, ...others] = all.filter((one) => one.failing);
    const more = others.length ? `, like ${others.length} more` : "";
    const link = h("a.button", { href: "?schedules" }, "Show scheduled mail");
    refill(part.body, first && errorNote({ message: `“${nameOf(first)}” is failing${more}. ${first.lastError}` }, link));
  }

  fill(part.body);
  part.load(load);
  keepFresh(() => part.refresh(load), MINUTE, pageSignal);
  return h("div.notices", part.element);
}

function nameOf({ every, send: content, group }) {
  return `${PERIODS[every].adjective} ${content} for ${group}`;
}
