// Rules and alerts in plain words.

import { valueText } from "../core/numbers.js";
import { lengthText } from "../core/setting-text.js";
import { clockText, durationText, shortDateText } from "../time/time-text.js";
import { DAY, HOUR, MINUTE, dateAt, today } from "../time/zones.js";
import { hoursText } from "./hours-field.js";

export function withUnit(text, unit) {
  return unit ? `${text} ${unit}` : text;
}

/** "temperature above -15 °C for 20 minutes, 22:00–06:00" */
export function conditionText(condition, unit) {
  const { metric, equals, silentFor, hours, unless, ignoreSilence } = condition;
  const wait = Number.parseInt(condition.for) > 0 ? ` for ${lengthText(condition.for)}` : "";
  const when = hours ? `, ${hoursText(hours)}` : "";
  if (silentFor) return `${metric ? `No valid ${metric}` : "Nothing arrives"} for ${lengthText(silentFor)}${when}`;
  const excuse = unless ? `, unless ${unlessText(unless)}` : "";
  const silence = ignoreSilence ? ", but not when readings stop" : "";
  const sides = limitsOf(condition).map(([side, value]) => `${side} ${withUnit(valueText(value), unit)}`);
  return `${metric} ${sides.join(" or ") || `is ${stateText(equals)}`}${wait}${when}${excuse}${silence}`;
}

function stateText(equals) {
  return typeof equals === "string" ? `“${equals}”` : equals;
}

/** "defrost is true (and 20 minutes after, at most 2 hours)" */
export function unlessText({ metric, equals, grace, atMost }) {
  const after = Number.parseInt(grace) > 0 ? `and ${lengthText(grace)} after, ` : "";
  return `${metric} is ${stateText(equals)} (${after}at most ${lengthText(atMost)})`;
}

/** `[side, value]` for each limit that the condition has. */
export function limitsOf(condition) {
  return ["above", "below"].map((side) => [side, condition[side] ?? null]).filter(([, value]) => value !== null);
}

/** "Highest -9.5 °C", or null for an alert that is not about a limit. */
export function peakText({ condition, peak, unit, decimals }) {
  const sides = limitsOf(condition).map(([side]) => side);
  if (peak === null || !sides.length) return null;
  const word = sides.length > 1 ? "Worst" : sides[0] === "above" ? "Highest" : "Lowest";
  return `${word} ${withUnit(valueText(peak, { decimals, limits: [condition] }), unit)}`;
}

/** "1 Mar, 02:10 Asia/Tokyo" */
export function whenText(timestamp, zone) {
  return `${localText(timestamp, zone)} ${zone}`;
}

/** "1 Mar, 02:10", with the year if that is not the present one. */
function localText(timestamp, zone) {
  const time = Date.parse(timestamp);
  const date = dateAt(time, zone);
  return `${shortDateText(date, date.slice(0, 4) !== today(zone).slice(0, 4))}, ${clockText(time, zone)}`;
}

/** How long the alert lasted, or has so far, in ms. */
export function lengthOf({ since, until }) {
  return Math.max(0, (until ? Date.parse(until) : Date.now()) - Date.parse(since));
}

/** "1 h 55 min": whether goods are spoilt may turn on the minutes. */
export function spanText(span) {
  const minutes = HOUR < span && span < 2 * DAY ? span % HOUR : 0;
  return durationText(span) + (minutes >= MINUTE ? ` ${durationText(minutes)}` : "");
}

/** "Since 1 Mar, 02:10 Asia/Tokyo (20 min)", or "1 Mar, 02:10 – 02:30 Asia/Tokyo (20 min)" */
export function periodText(alert) {
  const { since, until, timezone } = alert;
  const length = spanText(lengthOf(alert));
  if (!until) return `Since ${whenText(since, timezone)} (${length})`;
  const isSameDay = dateAt(Date.parse(since), timezone) === dateAt(Date.parse(until), timezone);
  const end = isSameDay ? clockText(Date.parse(until), timezone) : localText(until, timezone);
  return `${localText(since, timezone)} – ${end} ${timezone} (${length})`;
}

export function deviceText({ deviceName, deviceId }) {
  return deviceName ?? deviceId;
}
