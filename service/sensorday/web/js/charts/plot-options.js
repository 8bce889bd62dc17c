// uPlot lays out the axes and the grid, and runs the cursor and the selection. The tracks are drawn on top of that,
// so its one series is only a placeholder, and its upright scale runs from 0 to 1.

import uPlot from "../../vendor/uplot/uPlot.esm.js";
import { FLAG_HEIGHT_PX } from "./flags.js";
import { timeTicks } from "./time-axis.js";

const TIME_TICK_SPACING_PX = 64;
const VALUE_TICK_SPACING_PX = 24;

export function plotData({ start, end }) {
  return [
    [start, end],
    [0, 1],
  ];
}

/** `shown()` gives the chart's `{view, axis, lines, hasFlagWords}`, and `style(property)` the value of a CSS property. */
export function plotOptions(shown, style, margin) {
  const axis = {
    stroke: () => style("--muted"),
    font: `11px ${style("--font")}`,
    gap: 6,
    ticks: { show: false },
    grid: { stroke: () => style("--grid"), width: 1 },
  };
  let times;
  let values;
  return {
    legend: { show: false },
    padding: [() => 8 + FLAG_HEIGHT_PX * shown().hasFlagWords, () => Number.parseInt(style("--plot-right")), 0, 0],
    cursor: {
      y: false,
      // Only moves are shared. A shared drag would zoom once for each chart.
      sync: { key: "timeline", filters: { pub: (type) => type !== "mousedown" && type !== "mouseup" } },
      drag: { setScale: false },
      bind: {
        dblclick: () => null,
        // With Shift, a drag pans instead.
        mousedown: (plot, target, handler) => (event) => event.button === 0 && !event.shiftKey && handler(event),
      },
      points: { show: false },
    },
    scales: { x: { time: false, range: () => [shown().view.start, shown().view.end] }, y: { range: () => [0, 1] } },
    series: [{}, { paths: () => null, points: { show: false } }],
    axes: [
      {
        ...axis,
        size: 32,
        lineGap: 1.1,
        splits: ({ bbox }) => {
          const by = shown().lines.find(({ track }) => track.by)?.track.by;
          times = timeTicks(shown().view, bbox.width / uPlot.pxRatio / TIME_TICK_SPACING_PX, by);
          return times.map(({ time }) => time);
        },
        values: () => times.map(({ label }) => label),
      },
      {
        ...axis,
        size: (plot, labels) => margin.fit(plot, labels ?? [], axis.font),
        space: 1,
        splits: ({ bbox }) => {
          values = shown().axis.ticks(bbox.height / uPlot.pxRatio / VALUE_TICK_SPACING_PX);
          return values.map(({ position }) => position);
        },
        values: () => values.map(({ label }) => label),
      },
    ],
  };
}
