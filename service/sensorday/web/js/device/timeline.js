// The pictures and a chart for each metric, stacked on one time axis.

import { metricChart } from "../charts/chart.js";
import { themeColour } from "../charts/colours.js";
import { sharedMargin } from "../charts/margin.js";
import { isBoolean } from "../charts/states.js";
import { getTracks } from "../charts/tracks.js";
import { addressWith } from "../core/address.js";
import { button, fill, h, keepingFocus, refill } from "../core/dom.js";
import { emptyState, loadingPart, sentence } from "../core/loading.js";
import { isReporting, lastHeard, presentStatus } from "../core/status.js";
import { dateText } from "../core/time-text.js";
import { dateAt } from "../core/zones.js";
import { pictureStrip } from "../pictures/strip.js";
import { chartable, getChartedMetrics, getPresentNames, openMetricChoice } from "./metric-choice.js";
import { getOverlays } from "./overlays.js";
import { captionParts, zoomControls } from "./timeline-controls.js";
import { daysPeriod, isLive, periodAddress } from "./view.js";

export function timelineSection(pageSignal) {
  const part = loadingPart(pageSignal);
  const strip = pictureStrip(pageSignal);
  const caption = h("p.caption");
  const actions = h("div.row");
  const notes = h("div");
  const chartList = h("div.charts");
  const element = h(
    "section.card.flush.timeline",
    { "aria-label": "Timeline", tabindex: -1 },
    h("header.card-head", caption, actions),
    strip.element,
    part.element,
  );
  const margin = sharedMargin(element);
  const charts = new Map();
  let current;
  let shownKey;
  let names = null;
  let interval = null;
  let warnings = [];

  async function load(signal) {
    const { device, view } = current;
    const wanted = await getChartedMetrics(device, view, signal);
    const [found, overlaysOf] = await Promise.all([
      getTracks(device, wanted, view, signal),
      getOverlays(device, wanted, view, signal),
    ]);
    const { tracks } = found;
    const charted = await namesToChart(device, view, wanted, tracks, signal);
    const order = chartable(device.metrics);
    if (!chartList.isConnected) fill(part.body, notes, chartList);
    part.body.hidden = false;
    placeCharts(charted);
    for (const name of charted) {
      const metric = device.metrics[name];
      const track = tracks.get(name) ?? { points: [], spans: isBoolean(metric) ? [] : null };
      const lines = [{ track, metric, colour: themeColour(order.indexOf(name)) }];
      charts.get(name).show({ view, lines, unit: metric.unit, ...overlaysOf(name) });
    }
    [names, interval, warnings] = [wanted, tracks.size ? found.interval : null, found.warnings];
    drawNotes();
    drawHeader(view);
  }

  function drawNotes() {
    refill(
      notes,
      warnings.map((warning) => h("p.note", sentence(warning))),
      !charts.size && nothingToChart(current, names),
    );
  }

  function placeCharts(charted) {
    for (const [name, chart] of charts) {
      if (charted.includes(name)) continue;
      keepingFocus(chartList, chart.destroy);
      charts.delete(name);
    }
    charted.forEach((name, place) => {
      if (!charts.has(name))
        charts.set(
          name,
          metricChart(name, margin, () => current.view),
        );
      const [wanted, present] = [charts.get(name).element, chartList.children[place] ?? null];
      // Moving a chart that is already in place would take the keyboard off it.
      if (wanted !== present) chartList.insertBefore(wanted, present);
    });
  }

  /** The caption describes what is drawn, so it waits for `loadedView`. The buttons follow the address at once. */
  function drawHeader(loadedView) {
    const { device, view } = current;
    refill(actions, zoomControls(view, names && metricsButton(device, view, names), compareLink(device, view, names)));
    if (!loadedView) return;
    const live = isLive(loadedView) && isReporting(device) && presentStatus("live", "Live", "Not live");
    refill(caption, live, captionParts(loadedView, interval));
  }

  function show(device, view, newestPicture) {
    current = { device, view, hasPictures: newestPicture !== null };
    strip.show(device.deviceId, view, newestPicture);
    drawHeader();
    const key = JSON.stringify([view.range, view.period, view.zoom, view.metrics, device.metrics]);
    if (key !== shownKey) part.load(load);
    else if (names) drawNotes();
    shownKey = key;
  }

  function refresh() {
    part.refresh(load);
    strip.refresh();
  }

  function reload() {
    part.load(load);
    strip.reload();
  }

  pageSignal.addEventListener("abort", () => charts.forEach((chart) => chart.destroy()));
  return { element, show, refresh, reload };
}

/** Panning into an outage keeps the charts of those days, and with them the keyboard and the means to pan on. */
async function namesToChart(device, view, wanted, tracks, signal) {
  if (!view.zoom || tracks.size === wanted.length) return wanted.filter((name) => tracks.has(name));
  const present = await getPresentNames(device, view, signal);
  const names = wanted.filter((name) => tracks.has(name) || present.has(name));
  return names.length ? names : wanted;
}

/** With the device's group, if it has one. Others are chosen on that page. */
function compareLink({ deviceId, group }, { zone }, names) {
  if (!names?.length) return null;
  const own = { device: null, metric: null, where: null, order: null, sent: null, at: null, picture: null };
  const href = addressWith({ ...own, compare: names[0], tz: zone, ...(group ? { group } : { with: deviceId }) });
  return h(
    "a.button",
    { href, title: "Chart a metric beside that of other devices", "data-key": "compare" },
    "Compare",
  );
}

function metricsButton(device, view, names) {
  const total = Object.keys(device.metrics).length;
  const isPart = view.metrics.length > 0 || names.length < chartable(device.metrics).length;
  if (total <= 1 && !isPart) return null;
  const shown = view.metrics.length ? view.metrics : isPart ? names : Object.keys(device.metrics);
  const label = isPart ? `${shown.length} of ${total} metrics` : "Metrics";
  return button(label, () => openMetricChoice(device.metrics, shown), { "data-key": "metrics" });
}

function nothingToChart({ device, view, hasPictures }, names) {
  if (lastHeard(device) === null)
    return emptyState("No readings yet", h("p", "They appear here by themselves once the device sends one."));
  const lastSeen = Date.parse(device.lastSeen ?? device.lastArrival);
  const lastDay = dateAt(lastSeen, view.zone);
  const isElsewhere = lastSeen < view.start || lastSeen >= view.end;
  const href = periodAddress(view, daysPeriod(lastDay));
  const jump =
    isElsewhere && h("a.button", { href, "data-key": "last day" }, `Go to the latest day, ${dateText(lastDay)}`);
  if (names.length)
    return emptyState(`No values ${view.period.kind === "day" && !view.zoom ? "on this day" : "in this range"}`, jump);
  if (hasPictures) return jump && h("div.state", jump);
  return emptyState(
    "Nothing to chart",
    h("p", "Numbers and true or false are charted. Text is in the table below."),
    jump,
  );
}
