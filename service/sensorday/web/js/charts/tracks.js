// Fetches what the charts draw of a device. Kinds, gaps, totals and the figures of the whole view are the service's.
//
// A track is `{form, points, summary}`, with the points and the summary of series.js. Its form is "line", "steps",
// "compass", "bars" or "switch". A switch also has the `spans` of states.js, and bars their length as `by`.

import { MINUTE } from "../time/zones.js";
import { getBuckets, getRawPoints, getTotals } from "./series.js";
import { isBoolean, stateSpans } from "./states.js";

const MOST_RAW_POINTS = 600;
const MOST_RAW_STATES = 3000;
// No bucket is finer than a second, so a short view of a fast sensor has to take more.
const MOST_RAW_POINTS_IN_SECONDS = 20_000;

export function emptyTrack(metric) {
  return isBoolean(metric) ? { form: "switch", points: [], spans: [] } : { form: "line", points: [] };
}

/**
 * `tracks` maps each of `names` that has something to draw to its track: of buckets where it has many readings in view,
 * else of the readings. `interval` is the buckets' length in ms, or 0 if every point is a single reading.
 */
export async function getTracks({ deviceId }, names, view, signal) {
  if (!names.length) return { tracks: new Map(), interval: 0, warnings: [] };
  const { series, interval, warnings } = await getBuckets(deviceId, names, view, signal);
  const present = names.filter((name) => series.get(name).summary.count > 0);
  const sparse = present.filter((name) => series.get(name).summary.count <= mostRawPoints(series.get(name), view));
  const raw = await getRawPoints(deviceId, sparse, view, signal);
  const tracks = names.map((name) => [name, trackOf({ ...series.get(name), ...raw.get(name) }, view)]);
  return {
    tracks: new Map(tracks.filter(([, { points, spans }]) => points.length || spans?.length)),
    interval: sparse.length < present.length ? interval : 0,
    warnings,
  };
}

/** As `getTracks`, with a bar for the total of each hour, day or month. */
export async function getBars({ deviceId }, names, view, by, signal) {
  if (!names.length) return { tracks: new Map(), warnings: [] };
  const { series, warnings } = await getTotals(deviceId, names, view, by, signal);
  const filled = [...series].filter(([, { points }]) => points.length);
  return { tracks: new Map(filled.map(([name, one]) => [name, { ...one, form: "bars", by }])), warnings };
}

function mostRawPoints({ summary }, view) {
  if (view.end - view.start <= MINUTE) return MOST_RAW_POINTS_IN_SECONDS;
  return summary.kind === "state" ? MOST_RAW_STATES : MOST_RAW_POINTS;
}

function trackOf({ points, gaps, summary }, { start, end }) {
  const form = formOf(summary);
  if (form === "switch") {
    return { form, points, summary, spans: stateSpans(points, gaps, summary.before, start, Math.min(end, Date.now())) };
  }
  let gap = 0;
  // A gap breaks the line where it lies between two points. One within neighbouring buckets is too short to show.
  points.slice(1).forEach((point, place) => {
    const middle = (points[place].end + point.start) / 2;
    while (gaps[gap]?.[1] <= middle) gap++;
    point.afterGap = points[place].end < point.start && gaps[gap]?.[0] < middle;
  });
  return { form, points, summary };
}

function formOf({ kind, min, max, before }) {
  if (kind !== "state") return kind === "direction" ? "compass" : "line";
  return [min, max, before].every((value) => [0, 1].includes(Number(value))) ? "switch" : "steps";
}
