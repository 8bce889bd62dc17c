// A device's series as lists of points, oldest first: `{time, start, end, count, sum, mean, min, max, last}`.
// A single reading is a point whose start and end are its time.

import { devicePath, get } from "../core/api.js";
import { entry } from "../core/metrics.js";
import { DAY, durationOf, iso } from "../core/zones.js";

const MOST_BUCKETS = 400;
const INTERVALS = "1s 2s 5s 10s 15s 30s 1m 2m 5m 10m 15m 30m 1h 2h 3h 6h 12h 1d".split(" ");

export function readingCount(points) {
  return points.reduce((sum, point) => sum + point.count, 0);
}

function getSeries(deviceId, { start, end, zone }, query, signal) {
  return get(devicePath(deviceId, "series"), { from: iso(start), to: iso(end), tz: zone, ...query }, signal);
}

function intervalFor(range) {
  const span = range.end - range.start;
  return INTERVALS.find((text) => span / durationOf(text) <= MOST_BUCKETS) ?? `${Math.ceil(span / DAY / MOST_BUCKETS)}d`;
}

/** `points` maps each name to its buckets that hold a value. `interval` is their length in ms. */
export async function getBuckets(deviceId, names, range, signal) {
  const interval = intervalFor(range);
  const query = { metric: names, interval, stats: "count,sum,min,mean,max,last" };
  const { time, metrics, warnings } = await getSeries(deviceId, range, query, signal);
  const points = new Map(names.map((name) => [name, bucketPoints(time, entry(metrics, name), range)]));
  return { points, interval: durationOf(interval), warnings };
}

/** Maps each name to the buckets in which values were left out as invalid: `{start, end, count}`. */
export async function getInvalid(deviceId, names, range, signal) {
  const query = { metric: names, interval: intervalFor(range), stats: "count" };
  const { time, invalid } = await getSeries(deviceId, range, query, signal);
  const bucket = (count, place) => (count ? { start: time[place], end: time[place + 1] ?? range.end, count } : []);
  return new Map(names.map((name) => [name, (entry(invalid, name) ?? []).flatMap(bucket)]));
}

/** Maps each name to its single readings. */
export async function getRawPoints(deviceId, names, range, signal) {
  if (!names.length) return new Map();
  const { time, metrics } = await getSeries(deviceId, range, { metric: names, interval: "raw" }, signal);
  return new Map(names.map((name) => [name, rawPoints(time, entry(metrics, name))]));
}

/** The names of the metrics that have a number or a boolean in `range`. */
export async function getChartableNames(deviceId, range, signal) {
  const interval = `${Math.min(Math.ceil((range.end - range.start) / DAY) + 1, 10_000)}d`;
  return Object.keys((await getSeries(deviceId, range, { interval, stats: "count" }, signal)).metrics);
}

function rawPoints(times, columns) {
  return (columns?.value ?? []).flatMap((value, place) => {
    if (value === null || typeof value === "string") return [];
    const time = Number(times[place]);
    return { time, start: time, end: time, count: 1, sum: value, mean: value, min: value, max: value, last: value };
  });
}

function bucketPoints(times, columns, range) {
  return (columns?.mean ?? []).flatMap((mean, place) => {
    if (mean === null) return [];
    const [start, end] = [Math.max(times[place], range.start), times[place + 1] ?? range.end];
    const [count, sum, min, max, last] = ["count", "sum", "min", "max", "last"].map((stat) => columns[stat][place]);
    return { time: (start + end) / 2, start, end, count, sum, mean, min, max, last };
  });
}
