// Fetches what the charts draw of a device: buckets where a metric has many readings in view, else the readings.

import { isReporting, lastHeard } from "../core/status.js";
import { DAY, MINUTE, durationOf } from "../core/zones.js";
import { longestWait, markGaps, rhythmOf, usualSpacing } from "./gaps.js";
import { getBuckets, getRawPoints, readingCount } from "./series.js";
import { isBinary, isBoolean, isPeriodic, stateSpans } from "./states.js";

const MOST_RAW_POINTS = 600;
const MOST_RAW_STATES = 3000;
// No bucket is finer than a second, so a short view of a fast sensor has to take more.
const MOST_RAW_POINTS_IN_SECONDS = 20_000;
const READINGS_FOR_A_RHYTHM = 20;
const STATE_LOOKBACK = 31 * DAY;

/**
 * `tracks` maps each of `names` that has something to draw to `{points, spans}`. The points are those of series.js,
 * with `afterGap`; a state also has the `spans` of states.js. `interval` is the buckets' length in ms, or 0 if every
 * point is a single reading.
 */
export async function getTracks(device, names, view, signal) {
  if (!names.length) return { tracks: new Map(), interval: 0, warnings: [] };
  const { deviceId, metrics } = device;
  const { points: buckets, interval, warnings } = await getBuckets(deviceId, names, view, signal);
  const counts = new Map(names.map((name) => [name, readingCount(buckets.get(name))]));
  const present = names.filter((name) => counts.get(name) > 0);
  const sparse = present.filter((name) => counts.get(name) <= mostRawPoints(metrics[name], view));
  const raw = await getRawPoints(deviceId, sparse, view, signal);
  const inView = new Map([...buckets, ...raw]);

  const mayBeState = (name, points) => isBoolean(metrics[name]) || (raw.has(name) && isBinary(points));
  const isOnChange = (name, points) => mayBeState(name, points) && !isPeriodic(points);
  const needsContext = (name) =>
    isOnChange(name, inView.get(name)) || (counts.get(name) > 0 && counts.get(name) < READINGS_FOR_A_RHYTHM);
  const around = await getContext(deviceId, names.filter(needsContext), inView, isOnChange, view, signal);
  const known = new Map([...inView, ...around]);

  const spacings = new Map(names.map((name) => [name, usualSpacing(known.get(name))]));
  const fastest = Math.min(...names.map((name) => spacings.get(name) ?? Infinity));
  const reportsEvery = setRhythm(device);
  const tracks = new Map();
  for (const name of names) {
    const points = inView.get(name);
    const holds = isOnChange(name, known.get(name));
    const rhythm = holds ? null : rhythmOf(spacings.get(name), fastest, reportsEvery);
    const withPrevious = [known.get(name).findLast(({ time }) => time < view.start) ?? [], points].flat();
    markGaps(withPrevious, rhythm, rhythm === reportsEvery);
    const end = Math.min(view.end, Math.max(knownUntil(device), points.at(-1)?.end ?? 0));
    const isState = holds || isBoolean(metrics[name]);
    const spans = isState ? stateSpans(withPrevious, view.start, end, longestWait(rhythm)) : null;
    if (points.length || spans?.length) tracks.set(name, { points, spans });
  }
  return { tracks, interval: sparse.length < present.length ? interval : 0, warnings };
}

function mostRawPoints(metric, view) {
  if (view.end - view.start <= MINUTE) return MOST_RAW_POINTS_IN_SECONDS;
  return isBoolean(metric) ? MOST_RAW_STATES : MOST_RAW_POINTS;
}

/** A learnt rhythm is that of arrivals, which says little about readings that come in batches or by import. */
function setRhythm(device) {
  const text = device.effective.reportsEvery?.value;
  return text ? durationOf(text) : null;
}

/** Up to when a state that was not sent again can be taken as unchanged. */
function knownUntil(device) {
  return isReporting(device) ? Date.now() : Date.parse(lastHeard(device));
}

/**
 * Maps each name to its points in view with those before and after. A few readings cannot tell their own rhythm, and
 * a state begins the view with the value that it had before.
 */
async function getContext(deviceId, names, inView, isOnChange, { start, end, zone }, signal) {
  const fetchPoints = async (wanted, from, to) =>
    wanted.length && from > 0 && from < Date.now()
      ? (await getBuckets(deviceId, wanted, { start: from, end: to, zone }, signal)).points
      : new Map();
  const reach = Math.min(Math.max(end - start, DAY), STATE_LOOKBACK);
  const [before, after] = await Promise.all([
    fetchPoints(names, start - reach, start),
    fetchPoints(names, end, end + reach),
  ]);
  const unset = names.filter((name) => !before.get(name)?.length && isOnChange(name, inView.get(name)));
  const earlier = await fetchPoints(unset, start - STATE_LOOKBACK, start);
  const pointsOf = (name) => [earlier, before, inView, after].flatMap((part) => part.get(name) ?? []);
  return new Map(names.map((name) => [name, pointsOf(name)]));
}
