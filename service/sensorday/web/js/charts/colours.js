// The colours of lines, as CSS.

const THEME_HUES = 6;
// Steps of this angle keep any number of hues apart.
const GOLDEN_ANGLE = 137.5;

/** For charts of one line each, which may repeat a colour. */
export function themeColour(place) {
  return `var(--hue-${place % THEME_HUES})`;
}

/** For the lines of one chart, which must all differ. */
export function distinctColour(place) {
  return place < THEME_HUES ? themeColour(place) : `hsl(${(place * GOLDEN_ANGLE) % 360} 60% var(--hue-lightness))`;
}
