// Settings in words.

import { counted } from "./numbers.js";

const UNITS = { s: "second", m: "minute", h: "hour", d: "day" };

export const SOURCES = { device: "Set on this device", group: "From the group", service: "The service’s default" };

/** "800 days" for "800d" */
export function lengthText(duration) {
  return duration === "forever" ? "For ever" : counted(Number(duration.slice(0, -1)), UNITS[duration.at(-1)]);
}

/** "-60 to 100, except 85" */
export function validText({ min, max, except = [] }) {
  const [hasMin, hasMax] = [min, max].map((end) => end !== undefined);
  const range = hasMin && hasMax ? `${min} to ${max}` : hasMin ? `${min} or more` : hasMax ? `${max} or less` : "Any";
  return except.length ? `${range}, except ${except.join(", ")}` : range;
}

/** The placeholder of an input whose setting, if left empty, is `text` from `source`. */
export function inheritedText(text, source) {
  return `${text} (${source}’s)`;
}
