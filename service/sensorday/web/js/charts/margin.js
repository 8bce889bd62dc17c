// The room left of the plots. All charts and the picture strip leave the same, so that they share one time axis.
// It grows with the widest label, since 101325.5 cut off at the left reads as another number.

const LABEL_PADDING_PX = 10;

const measuring = document.createElement("canvas").getContext("2d");

export function sharedMargin(element) {
  const needs = new Map();
  let width;

  /** Makes room for the `labels` of `plot`, and gives the margin in pixels. */
  function fit(plot, labels, font) {
    measuring.font = font;
    needs.set(plot, Math.max(0, ...labels.map((label) => measuring.measureText(label).width)) + LABEL_PADDING_PX);
    return resize();
  }

  function forget(plot) {
    needs.delete(plot);
    resize();
  }

  function resize() {
    const least = Number.parseInt(getComputedStyle(element).getPropertyValue("--least-plot-left")) || 0;
    const wanted = Math.ceil(Math.max(least, ...needs.values()));
    if (wanted === width) return width;
    width = wanted;
    element.style.setProperty("--plot-left", `${width}px`);
    // Later, since one of the plots is in the middle of its layout.
    queueMicrotask(() => [...needs.keys()].forEach(layOut));
    return width;
  }

  return { fit, forget };
}

function layOut(plot) {
  plot.batch(() => plot.setSize({ width: plot.width, height: plot.height }));
}
