// The figures above a chart: those of the whole view, or those under the cursor.

import { h } from "../core/dom.js";
import { digits } from "../core/metrics.js";
import { counted, isLess, meanOf, meanText, valueText } from "../core/numbers.js";
import { clockText, durationText } from "../core/time-text.js";
import { DAY, HOUR, MINUTE, SECOND } from "../core/zones.js";
import { dayText } from "../device/view.js";
import { readingCount } from "./series.js";
import { isBoolean } from "./states.js";

const summaries = new WeakMap();

/** The `{min, mean, max}` of a whole track, or null if it has no point. */
export function summaryOf({ points }) {
  if (points.length && !summaries.has(points)) {
    const all = (stat) => points.map((point) => point[stat]);
    summaries.set(points, {
      min: all("min").reduce((least, value) => (isLess(value, least) ? value : least)),
      mean: meanOf(all("sum"), readingCount(points)),
      max: all("max").reduce((most, value) => (isLess(most, value) ? value : most)),
    });
  }
  return summaries.get(points) ?? null;
}

export function summaryReadout(track, metric) {
  const { points, spans } = track;
  if (!points.length && !spans?.length) return "No values in this range";
  const summary = summaryOf(track);
  return spans ? stateSummary(spans, summary?.mean, readingCount(points), metric) : spread(summary, metric);
}

/** By time, unless buckets that hold both values leave that unknown. */
function stateSummary(spans, mean, count, metric) {
  const on = stateText(1, metric);
  const length = (some) => some.reduce((sum, { start, end }) => sum + end - start, 0);
  const [onFor, knownFor] = [length(spans.filter(({ value }) => value === 1)), length(spans)];
  if (spans.some(({ value }) => value === null) || (!knownFor && count)) {
    return figure(`${on} in`, `${shareText(mean)} of ${counted(count, "reading")}`);
  }
  if (spans.every(({ value }) => value === spans[0].value)) {
    return figure(`${stateText(spans[0].value, metric)} for`, lengthText(knownFor));
  }
  return figure(`${on} for`, `${lengthText(onFor)} of ${lengthText(knownFor)}`);
}

/** With a second unit, since "1 h of 1 h" could be half the time. */
function lengthText(span) {
  const [unit, least] = span >= 2 * DAY ? [DAY, HOUR] : span >= HOUR ? [HOUR, MINUTE] : [MINUTE, SECOND];
  return span > unit && span % unit >= least
    ? `${durationText(span)} ${durationText(span % unit)}`
    : durationText(span);
}

/**
 * The point to read out at `time`: the nearest, unless `time` is in a gap or more than `reach` ms beyond an end.
 * Between the readings of a state it is the value held, over the whole stretch that it is held for.
 */
export function pointNear({ points, spans }, time, reach) {
  const place = points.findIndex((point) => point.time >= time);
  const [before, after] = place < 0 ? [points.at(-1)] : [points[place - 1], points[place]];
  const nearest = !before || (after && after.time - time < time - before.time) ? after : before;
  if (nearest && (Math.abs(nearest.time - time) <= reach || (nearest.start <= time && time < nearest.end))) {
    return nearest;
  }
  if (!spans) return before && after && !after.afterGap ? nearest : null;
  const held = spans.find(({ start, end, value }) => start <= time && time <= end && value !== null);
  return held && { ...held, time, isHeld: true, min: held.value, mean: held.value, max: held.value };
}

export function pointReadout(point, metric, view, { spans }) {
  const when = h("span.when", point.isHeld ? heldText(point, view) : timeText(point, view));
  if (spans) {
    const share = Number(point.mean);
    const on = stateText(1, metric);
    return [when, share % 1 ? figure(`${on} in`, shareText(share)) : figure(null, stateText(share, metric))];
  }
  if (point.count === 1) return [when, figure(null, valueText(point.min, metric), metric.unit)];
  return [when, ...spread(point, metric)];
}

function stateText(value, metric) {
  return String(isBoolean(metric) ? value === 1 : value);
}

function heldText({ start, end }, view) {
  return [start, end]
    .map((time) => Math.floor(time / SECOND) * SECOND)
    .map((time) => timeText({ start: time, end: time }, view))
    .join(" – ");
}

function spread(point, metric) {
  return [
    figure("min", valueText(point.min, metric)),
    figure("mean", meanText(point, metric)),
    figure("max", valueText(point.max, metric)),
  ];
}

function figure(label, text, unit) {
  return h("span", label && `${label} `, h("b", digits(text), unit && h("span.unit", ` ${unit}`)));
}

function shareText(share) {
  const percent = Math.round(share * 100);
  return `${percent === 0 && share > 0 ? "under 1" : percent === 100 && share < 1 ? "over 99" : percent}%`;
}

function timeText({ start, end }, view) {
  const date = dayText(start, view);
  if (end - start > 1.5 * DAY) return `${date} – ${dayText(end - 1, view)}`;
  if (end - start > 0.75 * DAY) return date;
  const step = start % SECOND || end % SECOND ? 1 : start === end || start % MINUTE || end % MINUTE ? SECOND : MINUTE;
  const clock = [...new Set([start, end])].map((time) => clockText(time, view.zone, step)).join("–");
  return view.period.days > 1 ? `${date}, ${clock}` : clock;
}
