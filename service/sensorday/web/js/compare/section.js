// The one chart of a comparison, with its legend and its CSV.

import { metricChart } from "../charts/chart.js";
import { lineStyle } from "../charts/colours.js";
import { sharedMargin } from "../charts/margin.js";
import { summaryOf } from "../charts/readout.js";
import { getTracks } from "../charts/tracks.js";
import { addressWith, change } from "../core/address.js";
import { mapFew, nullIfUnreachable } from "../core/api.js";
import { fill, h, refill, select } from "../core/dom.js";
import { naturalOrder } from "../core/groups.js";
import { loadingPart } from "../core/loading.js";
import { entry } from "../core/metrics.js";
import { isLess } from "../core/numbers.js";
import { zoneOf } from "../core/status.js";
import { hasCorrections } from "../device/corrections.js";
import { downloadButton } from "../device/download.js";
import { captionParts, zoomControls } from "../device/timeline-controls.js";

const ORDERS = { name: "Name", max: "Highest maximum", mean: "Highest mean", min: "Lowest minimum" };

export function comparisonSection(pageSignal) {
  const part = loadingPart(pageSignal);
  const caption = h("p.caption");
  const actions = h("div.row");
  const place = h("div");
  const goneNote = h("div.optional");
  const legendHead = h("label.legend-head");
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
  let loaded = null;

  function csvSelection() {
    const { name, devices, view } = current;
    const corrected = devices.some(({ metrics }) => hasCorrections([entry(metrics, name)])) || null;
    const deviceIds = devices.map(({ deviceId }) => deviceId).filter((id) => !loaded?.gone.includes(id));
    return { name, view, deviceIds, query: { ...view.range, metric: name, corrected } };
  }

  async function load(signal) {
    const { name, devices, view } = current;
    const units = new Set(devices.map(({ metrics }) => entry(metrics, name).unit).filter(Boolean));
    const getLine = async (device) => {
      const metric = entry(device.metrics, name);
      const { tracks, interval } = await getTracks(device, [name], view, signal);
      return {
        id: device.deviceId,
        name: nameOf(device),
        track: tracks.get(name) ?? { points: [], spans: null },
        interval: tracks.size ? interval : [],
        metric,
        link: () => deviceLink(device, view, units.size > 1 && metric.unit),
        ...lineStyle(devices.indexOf(device)),
      };
    };
    const found = await mapFew(devices, (device) => getLine(device).catch(nullIfUnreachable));
    const [lines, gone] = [found.filter(Boolean), devices.filter((device, at) => !found[at])];
    if (!place.isConnected) fill(part.body, goneNote, place);
    part.body.hidden = false;
    if (chart?.name !== name) {
      chart?.destroy();
      chart = { name, ...metricChart(name, margin, () => current.view) };
      chart.element.querySelector(".chart-legend").before(legendHead);
      fill(place, chart.element);
    }
    const unit = units.size > 1 ? "in different units" : [...units][0];
    loaded = { view, lines, unit, gone: gone.map(({ deviceId }) => deviceId) };
    draw();
    refill(goneNote, gone.length > 0 && h("p.note", `Deleted, or no longer shared: ${gone.map(nameOf).join(", ")}.`));
    const intervals = lines.flatMap(({ interval }) => interval);
    refill(caption, captionParts(view, intervals.length ? Math.max(...intervals) : null));
  }

  function draw() {
    const onchange = ({ target }) => change({ sort: target.value === "name" ? null : target.value });
    refill(legendHead, h("span", "Sort by"), select(Object.entries(ORDERS), current.order, { onchange }));
    legendHead.hidden = loaded.lines.length < 2;
    chart.show({ ...loaded, lines: sortedLines(loaded.lines, current.order) });
  }

  /** Each of `devices` has the metric `name`. `sort` is the order of the legend. */
  function show(name, devices, view, sort) {
    current = { name, devices, view, order: Object.hasOwn(ORDERS, sort) ? sort : "name" };
    refill(actions, zoomControls(view));
    const key = JSON.stringify([name, devices.map(({ deviceId }) => deviceId), view.range, view.period, view.zoom]);
    if (key !== shownKey) part.load(load);
    else if (loaded) draw();
    shownKey = key;
  }

  pageSignal.addEventListener("abort", () => chart?.destroy());
  return { element, show, refresh: () => part.refresh(load) };
}

function nameOf({ name, deviceId }) {
  return name ?? deviceId;
}

/** By a figure of the whole view, so that the legend holds still under a moving cursor. Empty lines come last. */
function sortedLines(lines, order) {
  const named = lines.toSorted((a, b) => naturalOrder(a.name, b.name));
  if (order === "name") return named;
  return named.sort((first, second) => {
    const [a, b] = [first, second].map(({ track }) => summaryOf(track)?.[order] ?? null);
    if (a === null || b === null) return (a === null) - (b === null);
    return (order === "min" ? -1 : 1) * (isLess(a, b) - isLess(b, a));
  });
}

function deviceLink(device, { zone }, unit) {
  const tz = zone === zoneOf(device) ? null : zone;
  const href = addressWith({ compare: null, group: null, with: null, sort: null, device: device.deviceId, tz });
  return h("a", { href }, nameOf(device), unit && h("span.unit", ` ${unit}`));
}
