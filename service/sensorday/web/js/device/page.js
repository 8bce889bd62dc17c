// One device: keeps its parts in step with the address, and with what arrives.

import { openDeleteReadings } from "../admin/deleting.js";
import { openSettings } from "../admin/settings.js";
import { endedAlerts } from "../alerts/ended.js";
import { deviceAlertControls, deviceAlerts } from "../alerts/firing.js";
import { getFiring } from "../alerts/requests.js";
import { addressOf } from "../core/address.js";
import { devicePath, get, nullIfMissing, send } from "../core/api.js";
import { fill, h, refill } from "../core/dom.js";
import { keepLive } from "../core/events.js";
import { actionForm, emptyState, errorNote, loadingPart } from "../core/loading.js";
import { zoneOf } from "../core/status.js";
import { importControl } from "../import/start.js";
import { pictureViewer } from "../pictures/viewer.js";
import { reportButton } from "../reports/dialog.js";
import { deviceHeading, latestTiles } from "./heading.js";
import { dismissProblems, getProblems, problemsPanel } from "./problems.js";
import { readingsSection } from "./readings.js";
import { renameButton } from "./rename.js";
import { settingsInEffect } from "./settings-in-effect.js";
import { timelineSection } from "./timeline.js";
import { toolbarControls } from "./toolbar.js";
import { isLive, readView } from "./view.js";

const REFRESH_MS = 15_000;
// An import or a deletion changes past days without the device being heard from.
const PAST_REFRESH_MS = 120_000;

export function devicePage(deviceId, service, pageSignal) {
  const part = loadingPart(pageSignal);
  const heading = h("div.page-head");
  const alerts = h("div.stack.optional");
  const ended = endedAlerts(deviceId, service, pageSignal);
  const tiles = latestTiles();
  const toolbar = h("div.toolbar");
  const isAdmin = service.role === "admin";
  const problems = problemsPanel(isAdmin && (() => dismissProblems(deviceId).then(() => part.load(load))));
  const problemsPlace = h("div.optional");
  const timeline = timelineSection(service, reloadAll, pageSignal);
  const readings = readingsSection(pageSignal, isAdmin && deleteReadings);
  const viewer = pictureViewer(pageSignal);
  const inEffect = h("div");
  const layout = h(
    "div.stack",
    heading,
    alerts,
    problemsPlace,
    tiles.element,
    toolbar,
    ended.element,
    timeline.element,
    readings.element,
    inEffect,
  );
  const unknownCard = h("div.card");
  const unknown = h("div.stack");
  let params;
  let known = null;
  let shownView = null;
  let refreshedAt = Date.now();
  const importButton = importControl(() => isAdmin && known?.device, reloadAll, pageSignal);

  /** After a hint, the hint decides whether the range in view is read again. */
  async function load(signal, isAfterHint = false) {
    const [device, latest, recent, firing] = await Promise.all([
      get(devicePath(deviceId), {}, signal).catch(nullIfMissing),
      get(devicePath(deviceId, "latest"), {}, signal).catch(nullIfMissing),
      getProblems(deviceId, signal).catch(nullIfMissing),
      getFiring({ deviceId }, signal),
    ]);
    const before = known;
    known = { device: latest && device, latest, recent: recent ?? [], firing, at: Date.now() };
    const view = draw();
    if (!view || !before) return;
    // `before` may be hours old if the tab was hidden, and a device that was offline sends its readings late.
    const mayHaveChanged = (!stream.isOpen && isLive(view, before.at)) || newestOf(before) !== newestOf(known);
    if ((mayHaveChanged && !isAfterHint) || known.at - refreshedAt >= PAST_REFRESH_MS) refreshRange();
  }

  function refreshRange() {
    refreshedAt = Date.now();
    timeline.refresh();
    readings.refresh();
  }

  /** The view that was drawn, unless there is no such device or the address makes no sense. */
  function draw() {
    const { device, latest, recent, firing } = known;
    document.title = `${device?.name ?? deviceId} · Sensorday`;
    shownView = null;
    if (!device) return drawUnknown(recent);
    let view;
    try {
      view = readView(params, zoneOf(device));
    } catch (error) {
      fill(part.body, errorNote(error, h("a.button", { href: addressOf({ device: deviceId }) }, "Show today")));
      return null;
    }
    if (!layout.isConnected) {
      fill(problemsPlace, problems.element);
      fill(part.body, layout);
    }
    const edit = isAdmin && (() => editSettings(known.device));
    const alertControls = deviceAlertControls(device, view.zone, service, reloadAll);
    const period = view.period.kind === "day" ? null : view.period;
    const report = reportButton({ deviceId }, device.name ?? deviceId, period);
    const more = isAdmin ? importButton() : service.role === "manager" && renameButton(device, () => part.load(load));
    refill(heading, deviceHeading(device, view.zone, edit, alertControls, report, more));
    refill(alerts, deviceAlerts(device, firing, view.zone, service, reloadAll));
    ended.show(view, firing);
    problems.show(recent, view.zone);
    tiles.show(device, latest, view.metrics);
    refill(toolbar, toolbarControls([device], view));
    timeline.show(device, view, latest.image);
    readings.show(device, view);
    viewer.show(device, view);
    refill(inEffect, settingsInEffect(device, view.zone));
    return (shownView = view);
  }

  function deleteReadings(listed) {
    openDeleteReadings(known.device, listed, known.latest.image !== null, () => {
      part.load(load);
      timeline.reload();
      readings.reload();
    });
  }

  function reloadAll() {
    refreshedAt = 0;
    part.refresh(load);
  }

  function editSettings(device) {
    openSettings(device, service, () => part.load(load));
  }

  /** A zone or the time of arrival mends most rejections, and only a device that exists has settings. */
  async function addAndEdit() {
    const device = await send("PATCH", devicePath(deviceId), { body: {}, signal: pageSignal });
    part.load(load);
    editSettings(device);
  }

  function drawUnknown(recent) {
    const [title, advice] = recent.length
      ? [`Nothing from “${deviceId}” has been stored`, "It reaches the service, but every reading was rejected."]
      : [
          `There is no device “${deviceId}”`,
          "Check the id, in which case matters. A device appears with its first reading.",
        ];
    problems.show(recent, service.timezone ?? "UTC");
    if (!unknown.isConnected) problems.element.open = true;
    const adding = isAdmin && recent.length > 0 && h("button.primary", "Add it and open its settings");
    const form = adding && actionForm("form.stack", addAndEdit, h("div", adding));
    if (form) form.dataset.key = "add";
    const state = emptyState(
      title,
      h("p", advice),
      form,
      h("a", { href: "./", "data-key": "fleet" }, "Show all devices"),
    );
    if (!unknown.isConnected) {
      fill(unknown, unknownCard, problems.element);
      fill(part.body, unknown);
    }
    refill(unknownCard, state);
    return null;
  }

  function show(next) {
    params = next;
    if (known) draw();
    else part.load(load);
  }

  function follow(hints) {
    if (!hints) return part.refresh(load);
    part.refresh((signal) => load(signal, true));
    if (shownView && hints.some((hint) => isInView(hint, shownView))) refreshRange();
  }

  const stream = keepLive(follow, { query: { deviceId }, period: REFRESH_MS }, pageSignal);
  return { element: part.element, show };
}

function newestOf({ device, latest }) {
  return [device?.lastArrival, device?.lastSeen, latest?.image?.dataId].join();
}

/** Charts shade alerts too. */
function isInView({ type, from, to }, view) {
  return type === "alert" || (Date.parse(to) >= view.start && Date.parse(from) < view.end);
}
