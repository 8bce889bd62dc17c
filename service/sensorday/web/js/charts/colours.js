// The colours of lines, as CSS.

const THEME_HUES = 6;
const LINE_HUES = 12;
// The lengths of strokes and of the spaces between them, in pixels.
const DASHES = [[], [7, 4], [2, 3], [9, 3, 2, 3], [14, 6]];

/** For charts of one line each, which may repeat a colour. */
export function themeColour(place) {
  return `var(--hue-${place % THEME_HUES})`;
}

/** The `{colour, dashes}` of one of a chart's lines. An eye cannot tell more hues apart, so further lines are dashed. */
export function lineStyle(place) {
  return { colour: `var(--line-${place % LINE_HUES})`, dashes: DASHES[Math.floor(place / LINE_HUES)] };
}
