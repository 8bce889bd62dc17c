// A state, such as a door's, holds its value from one reading to the next.

import { readingCount } from "./series.js";

const READINGS_TO_JUDGE = 8;
const MOST_CHANGES_OF_A_PERIODIC_STATE = 0.25;

export function isBoolean(metric) {
  return String(metric.types) === "boolean";
}

/** Whether a number only ever switches between 0 and 1, which is how much firmware sends a state. */
export function isBinary(points) {
  const values = new Set(points.flatMap(({ min, max }) => [Number(min), Number(max)]));
  return readingCount(points) > 2 && values.size === 2 && values.has(0) && values.has(1);
}

/** Whether a state is sent even when it has not changed. Only then does its silence mean an outage. */
export function isPeriodic(points) {
  const changesIn = ({ count, mean, last }, place) => {
    const rarer = count * Math.min(Number(mean), 1 - Number(mean));
    return rarer ? 2 * rarer : Number(place > 0 && Number(last) !== Number(points[place - 1].last));
  };
  const changes = points.reduce((sum, point, place) => sum + changesIn(point, place), 0);
  const count = readingCount(points);
  return count >= READINGS_TO_JUDGE && changes / count < MOST_CHANGES_OF_A_PERIODIC_STATE;
}

/**
 * The stretches `{start, end, value}` from `start` to `end` in which the state is known. A bucket that holds both
 * values has the value null. `points` may begin before `start`. After the last, its value lasts for `lastWait` ms.
 */
export function stateSpans(points, start, end, lastWait) {
  const spans = [];
  const add = (from, to, value) => {
    if (to < start || from > end) return;
    const last = spans.at(-1);
    if (last?.value === value && last.end >= from) last.end = Math.min(to, end);
    else spans.push({ start: Math.max(from, start), end: Math.min(to, end), value });
  };
  points.forEach((point, place) => {
    const next = points[place + 1];
    if (point.time >= start) add(point.start, point.end, Number(point.mean) % 1 ? null : Number(point.last));
    const isHeld = next ? !next.afterGap : end - point.end <= lastWait;
    if (isHeld) add(point.end, next?.start ?? end, Number(point.last));
  });
  return spans;
}
