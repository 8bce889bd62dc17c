// What a rule that is being edited would have raised in the last 30 days.

import { send } from "../core/api.js";
import { button, fill, h } from "../core/dom.js";
import { loadingPart } from "../core/loading.js";
import { counted } from "../core/numbers.js";
import { chartAddress } from "./list.js";
import { deviceText, lengthOf, peakText, periodText, spanText } from "./words.js";

const TYPING_PAUSE_MS = 700;
// One page reads a month of up to 200 devices.
const TIMEOUT_MS = 120_000;
const PAGE_SIZE = 1000;
const SHOWN = 50;
const LEFT_OUT = "This leaves out the “No data” alerts that the rule also raises when readings stop.";

/** `await readRule()` gives the scope and condition as typed, or throws. Call `update()` when they change. */
export function rulePreview(readRule, dialogSignal) {
  const place = h("div.outcome");
  let outdated;
  let part;

  // Each version of the rule gets a part of its own, so that no answer or error for an earlier one is left in view.
  function update() {
    outdated?.abort();
    outdated = new AbortController();
    part = loadingPart(AbortSignal.any([outdated.signal, dialogSignal]));
    fill(place, part.element);
    part.load(async (signal) => {
      await new Promise((resolve) => setTimeout(resolve, TYPING_PAUSE_MS));
      signal.throwIfAborted();
      const body = await readRule().catch((error) => {
        if (error.isTemporary) throw error;
        if (!signal.aborted) fill(part.body, h("p.muted", error.message));
      });
      if (body) await loadPage(body, { alerts: [] }, signal);
    });
  }

  /** Adds a page to `found`. A large fleet takes long and costs reads, so the rest waits to be asked for. */
  async function loadPage(body, found, signal) {
    const query = { limit: PAGE_SIZE, cursor: found.nextCursor };
    const page = await send("POST", "rules/preview", { body, query, signal, timeout: TIMEOUT_MS });
    Object.assign(found, page, { alerts: [...found.alerts, ...page.alerts] });
    const loadRest = async (restSignal) => {
      while (found.nextCursor) await loadPage(body, found, restSignal);
    };
    fill(
      part.body,
      result(found, body, () => part.load(loadRest)),
    );
  }

  update();
  const element = h("section.stack.preview", { "aria-label": "Preview" }, h("h3", "In the last 30 days"), place);
  return { element, update };
}

function result(found, rule, checkRest) {
  const newest = found.alerts.toSorted((a, b) => Date.parse(b.since) - Date.parse(a.since)).slice(0, SHOWN);
  return h(
    "div.stack",
    h(
      "div.row.spread",
      h("p", { role: "status" }, summary(found)),
      found.nextCursor && button("Check the rest", checkRest),
    ),
    found.devices > 0 && !rule.silentFor && !rule.ignoreSilence && h("small", LEFT_OUT),
    newest.length > 0 && h("ul", newest.map(previewItem)),
    found.alerts.length > SHOWN && h("small", `These are the newest ${SHOWN}.`),
  );
}

function summary({ alerts, devices, nextCursor }) {
  if (!devices) return "The rule covers no device yet.";
  const [lead, all] = [nextCursor ? "So far: it" : "It", counted(devices, "device")];
  if (!alerts.length)
    return nextCursor
      ? `No alert so far, but only some of ${all} are checked.`
      : `It would have raised no alert on ${all}.`;
  const affected = new Set(alerts.map(({ deviceId }) => deviceId)).size;
  const longest = alerts.reduce((most, alert) => Math.max(most, lengthOf(alert)), 0);
  return `${lead} would have raised ${counted(alerts.length, "alert")} on ${affected} of ${all}. The longest lasted ${spanText(longest)}.`;
}

/** The chart opens in a tab of its own, so that the form stays. `opener` lets that tab have this one's token. */
function previewItem(alert) {
  const link = h("a", { href: chartAddress(alert), target: "_blank", rel: "opener" }, deviceText(alert));
  return h(
    "li.facts",
    h("span", link),
    [periodText(alert), peakText(alert)].map((fact) => fact && h("span", fact)),
  );
}
