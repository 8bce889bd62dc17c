// The pictures and a chart for each metric, stacked on one time axis.

import { metricChart } from "../charts/chart.js";
import { sharedMargin } from "../charts/margin.js";
import { getTracks } from "../charts/tracks.js";
import { button, fill, h, iconButton, keepingFocus, refill } from "../core/dom.js";
import { emptyState, loadingPart, sentence } from "../core/loading.js";
import { isSilent, lastHeard, presentStatus } from "../core/status.js";
import { clockText, dateText, durationText } from "../core/time-text.js";
import { MINUTE, SECOND, dateAt } from "../core/zones.js";
import { pictureStrip } from "../pictures/strip.js";
import { chartable, chartedMetrics, openMetricChoice } from "./metric-choice.js";
import { dayText, daysPeriod, isLive, periodAddress, resetZoom, zoomBy } from "./view.js";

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

  async function load(signal) {
    const { device, view, names } = current;
    const { tracks, interval, warnings } = await getTracks(device.deviceId, names, view, signal);
    if (!chartList.isConnected) fill(part.body, notes, chartList);
    part.body.hidden = false;
    for (const [name, chart] of charts) {
      if (tracks.has(name)) continue;
      keepingFocus(chartList, chart.destroy);
      charts.delete(name);
    }
    const order = chartable(device.metrics);
    [...tracks].forEach(([name, track], place) => {
      if (!charts.has(name))
        charts.set(
          name,
          metricChart(name, margin, () => current.view),
        );
      const chart = charts.get(name);
      // Moving a chart that is already in place would take the keyboard off it.
      if (chartList.children[place] !== chart.element)
        chartList.insertBefore(chart.element, chartList.children[place] ?? null);
      chart.show({ track, view, metric: device.metrics[name], hue: order.indexOf(name) });
    });
    refill(
      notes,
      warnings.map((warning) => h("p.note", sentence(warning))),
      !tracks.size && nothingToChart(current),
    );
    refill(
      caption,
      isLive(view) && lastHeard(device) !== null && !isSilent(device) && presentStatus("live", "Live", "Not live"),
      view.zoom && h("strong", zoomText(view)),
      tracks.size > 0 &&
        h("span", interval ? `Means of ${durationText(interval)}, with min–max band` : "Every reading"),
      tracks.size > 0 && !view.zoom && h("span.hint", "Drag across a chart to zoom"),
    );
  }

  function show(device, view, newestPicture) {
    const names = chartedMetrics(device.metrics, view.metrics);
    current = { device, view, names, hasPictures: newestPicture !== null };
    strip.show(device.deviceId, view, newestPicture);
    refill(actions, chartActions(current));
    const key = JSON.stringify([view.range, view.period, view.zoom, names.map((name) => [name, device.metrics[name]])]);
    if (key !== shownKey) part.load(load);
    shownKey = key;
  }

  function refresh() {
    part.refresh(load);
    strip.refresh();
  }

  pageSignal.addEventListener("abort", () => charts.forEach((chart) => chart.destroy()));
  return { element, show, refresh };
}

function chartActions({ device, view, names }) {
  const total = Object.keys(device.metrics).length;
  const isPart = view.metrics.length > 0 || names.length < chartable(device.metrics).length;
  const label = isPart ? `${view.metrics.length || names.length} of ${total} metrics` : "Metrics";
  return [
    view.zoom && button("Reset zoom", () => resetZoom(view), { "data-key": "reset" }),
    (total > 1 || isPart) &&
      button(label, () => openMetricChoice(device.metrics, view.metrics), { "data-key": "metrics" }),
    h(
      "div.joined",
      iconButton("zoomOut", "Zoom out", () => zoomBy(view, 3)),
      iconButton("zoomIn", "Zoom in", () => zoomBy(view, 1 / 3)),
    ),
  ];
}

function zoomText(view) {
  const { start, end, zone, period } = view;
  const step = end - start >= 30 * MINUTE ? MINUTE : end - start >= 30 * SECOND ? SECOND : 1;
  return [start, end]
    .map((time) => `${period.days > 1 ? `${dayText(time, view)}, ` : ""}${clockText(time, zone, step)}`)
    .join(" – ");
}

function nothingToChart({ device, view, names, hasPictures }) {
  if (device.lastSeen === null)
    return emptyState("No readings yet", h("p", "They appear here by themselves once the device sends one."));
  const lastSeen = Date.parse(device.lastSeen);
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
