// The one chart of a comparison, with its legend and its CSV.

import { metricChart } from "../charts/chart.js";
import { distinctColour } from "../charts/colours.js";
import { sharedMargin } from "../charts/margin.js";
import { getTracks } from "../charts/tracks.js";
import { addressWith } from "../core/address.js";
import { devicePath } from "../core/api.js";
import { fill, h, refill } from "../core/dom.js";
import { loadingPart } from "../core/loading.js";
import { entry } from "../core/metrics.js";
import { zoneOf } from "../core/status.js";
import { downloadButton } from "../device/download.js";
import { captionParts, zoomControls } from "../device/timeline-controls.js";
import { mapFew } from "./devices.js";

export function comparisonSection(pageSignal) {
  const part = loadingPart(pageSignal);
  const caption = h("p.caption");
  const actions = h("div.row");
  const place = h("div");
  const download = downloadButton(csvSelection, pageSignal);
  const element = h(
    "section.card.flush.timeline.comparison",
    { "aria-label": "Comparison", tabindex: -1 },
    h("header.card-head", caption, h("div.row", actions, download.element)),
    download.failure,
    part.element,
  );
  const margin = sharedMargin(element);
  let current;
  let shownKey;
  let chart = null;

  function csvSelection() {
    const { name, devices, view } = current;
    const paths = devices.map(({ deviceId }) => devicePath(deviceId, "readings"));
    return { name, view, paths, query: { ...view.range, metric: name } };
  }

  async function load(signal) {
    const { name, devices, view } = current;
    const found = await mapFew(devices, (device) => getTracks(device, [name], view, signal));
    const units = new Set(devices.map(({ metrics }) => entry(metrics, name).unit).filter(Boolean));
    const lines = devices.map((device, at) => ({
      track: found[at].tracks.get(name) ?? { points: [], spans: null },
      metric: entry(device.metrics, name),
      colour: distinctColour(at),
      label: () => deviceLink(device, view, units.size > 1 && entry(device.metrics, name).unit),
    }));
    if (!place.isConnected) fill(part.body, place);
    part.body.hidden = false;
    if (chart?.name !== name) {
      chart?.destroy();
      chart = { name, ...metricChart(name, margin, () => current.view) };
      fill(place, chart.element);
    }
    chart.show({ view, lines, unit: units.size > 1 ? "in different units" : [...units][0] });
    const intervals = found.filter(({ tracks }) => tracks.size).map(({ interval }) => interval);
    refill(caption, captionParts(view, intervals.length ? Math.max(...intervals) : null));
  }

  /** Each of `devices` has the metric `name`. */
  function show(name, devices, view) {
    current = { name, devices, view };
    refill(actions, zoomControls(view));
    const key = JSON.stringify([name, devices.map(({ deviceId }) => deviceId), view.range, view.zoom]);
    if (key !== shownKey) part.load(load);
    shownKey = key;
  }

  pageSignal.addEventListener("abort", () => chart?.destroy());
  return { element, show, refresh: () => part.refresh(load) };
}

function deviceLink(device, { zone }, unit) {
  const tz = zone === zoneOf(device) ? null : zone;
  const href = addressWith({ compare: null, group: null, with: null, device: device.deviceId, tz });
  return h("a", { href }, device.name ?? device.deviceId, unit && h("span.unit", ` ${unit}`));
}
