// Tells an outage from the ordinary wait between two readings.

const GAP_FACTOR = 2.5;
// So many slow readings in a row are a slower rhythm. Fewer are outages that follow each other.
const READINGS_OF_A_RHYTHM = 12;

/** The median time from one reading to the next, or null if there are not two. */
export function usualSpacing(points) {
  const spacings = points.flatMap((point, place) => [
    { length: (point.end - point.start) / point.count, weight: point.count - 1 },
    { length: place && point.time - points[place - 1].time, weight: 1 },
  ]);
  const sorted = spacings.filter(({ length, weight }) => length && weight).sort((a, b) => a.length - b.length);
  let rest = sorted.reduce((sum, { weight }) => sum + weight, 0) / 2;
  return sorted.find(({ weight }) => (rest -= weight) <= 0)?.length ?? null;
}

/**
 * How often a metric is due. The device's `reportsEvery` rules where it is set, except over a metric that is sent much
 * more rarely than the device's `fastest`, such as a battery level.
 */
export function rhythmOf(spacing, fastest, reportsEvery) {
  if (!reportsEvery) return spacing;
  return spacing > 2 * fastest ? Math.max(spacing, reportsEvery) : reportsEvery;
}

/** The longest silence that is no gap. */
export function longestWait(rhythm) {
  return rhythm === null ? Infinity : GAP_FACTOR * rhythm;
}

/** Sets `afterGap` on each point that follows an outage. Unless `isFixed`, the rhythm may have been slower at times. */
export function markGaps(points, rhythm, isFixed) {
  const waits = points.map(() => longestWait(rhythm));
  for (const [from, to] of isFixed ? [] : slowRuns(points, longestWait(rhythm))) {
    waits.fill(longestWait(usualSpacing(points.slice(from - 1, to))), from, to);
  }
  points.forEach((point, place) => (point.afterGap = place > 0 && point.start - points[place - 1].end > waits[place]));
}

/** The `[from, to)` places of each long run of single readings that all come after more than `wait`. */
function slowRuns(points, wait) {
  const runs = [];
  let from = 1;
  for (let place = 1; place <= points.length; place++) {
    if (points[place]?.count === 1 && points[place].time - points[place - 1].time > wait) continue;
    if (place - from >= READINGS_OF_A_RHYTHM) runs.push([from, place]);
    from = place + 1;
  }
  return runs;
}
