// Draws one track on a chart's canvas. Every reading leaves a mark.
//
// A `surface` is `{context, x, y, left, top, width, height}`, in CSS pixels; `x` takes a time and `y` a value.

const LINE_PX = 1.5;
const DOT_RADIUS_PX = 2;
const LONE_DOT_RADIUS_PX = 2.75;
const DOT_SPACING_PX = 8;
const LEAST_RUN_PX = 4;
const LEAST_STATE_PX = 2;
const BAND_OPACITY = 0.22;
const BAND_EDGE_OPACITY = 0.4;
// How far a bucket's extreme must stand out from its surroundings to be marked, as a share of the chart's height.
const SPIKE_SHARE = 0.12;

export function drawTrack(surface, { points, spans }, colour, dashes = []) {
  const { context } = surface;
  context.setLineDash(dashes);
  Object.assign(context, { fillStyle: colour, strokeStyle: colour, lineWidth: LINE_PX, lineJoin: "round" });
  const placed = points.map((point) => place(surface, point));
  if (spans) drawSpans(surface, spans);
  else for (const run of runsOf(placed)) drawRun(surface, run);
  const hasRoom = placed.length && placed.at(-1).x - placed[0].x >= DOT_SPACING_PX * (placed.length - 1);
  if (hasRoom) for (const { x, mean } of placed) drawDot(context, x, mean, DOT_RADIUS_PX);
}

function place({ x, y }, { time, min, mean, max, afterGap }) {
  const [top, bottom] = [y(max), y(min)];
  // A mean comes as a double, which for long numbers may lie outside its exact min and max.
  return { x: x(time), top, bottom, mean: Math.min(Math.max(y(mean), top), bottom), afterGap };
}

/** The stretches between gaps. */
function runsOf(placed) {
  const runs = [];
  for (const point of placed) {
    if (point.afterGap || !runs.length) runs.push([]);
    runs.at(-1).push(point);
  }
  return runs;
}

function drawRun({ context, height }, run) {
  if (run.some(({ top, bottom }) => top !== bottom)) {
    drawBand(context, run);
    drawSpikes(context, run, SPIKE_SHARE * height);
  }
  strokeThrough(
    context,
    run.map(({ x, mean }) => [x, mean]),
  );
  if (run.at(-1).x - run[0].x >= LEAST_RUN_PX) return;
  // Too short to show as a line.
  for (const { x, top, bottom } of run) {
    strokeThrough(context, [
      [x, top],
      [x, bottom],
    ]);
    for (const y of new Set([top, bottom])) drawDot(context, x, y, LONE_DOT_RADIUS_PX);
  }
}

function drawBand(context, run) {
  context.save();
  context.beginPath();
  for (const { x, top } of run) context.lineTo(x, top);
  for (const { x, bottom } of [...run].reverse()) context.lineTo(x, bottom);
  context.globalAlpha = BAND_OPACITY;
  context.fill();
  Object.assign(context, { globalAlpha: BAND_EDGE_OPACITY, lineWidth: 0.75 });
  context.stroke();
  context.restore();
}

/** One extreme reading hardly moves its bucket's mean, and the band is too pale to show it a pixel wide. */
function drawSpikes(context, run, leastPx) {
  run.forEach((point, at) => {
    for (const [edge, sign] of Object.entries({ top: -1, bottom: 1 })) {
      const lead = (by) => sign * (point[edge] - (run[at + by]?.[edge] ?? point.mean));
      const isPeak = lead(-1) >= 0 && lead(1) >= 0 && lead(-2) > leastPx && lead(2) > leastPx;
      if (!isPeak || point[edge] === point.mean) continue;
      strokeThrough(context, [
        [point.x, point.mean],
        [point.x, point[edge]],
      ]);
      drawDot(context, point.x, point[edge], DOT_RADIUS_PX);
    }
  });
}

function drawSpans({ context, x, y }, spans) {
  const [on, off] = [y(1), y(0)];
  spans.forEach(({ start, end, value }, at) => {
    const width = Math.max(x(end) - x(start), LEAST_STATE_PX);
    const left = (x(start) + x(end) - width) / 2;
    if (value !== 0) {
      context.globalAlpha = value === null ? 0.6 : BAND_OPACITY;
      context.fillRect(left, on, width, off - on);
      context.globalAlpha = 1;
    }
    for (const level of value === null ? [on, off] : [y(value)]) {
      context.fillRect(left, level - LINE_PX / 2, width, LINE_PX);
    }
    if (spans[at - 1]?.end === start) context.fillRect(x(start) - LINE_PX / 2, on, LINE_PX, off - on);
    else if (width < LEAST_RUN_PX) drawDot(context, x(start), y(value ?? 1), LONE_DOT_RADIUS_PX);
  });
}

function strokeThrough(context, corners) {
  context.beginPath();
  for (const corner of corners) context.lineTo(...corner);
  context.stroke();
}

function drawDot(context, x, y, radius) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fill();
}
