// Whether a device and each of its metrics still report, in the fleet and on its own page.

import { h } from "./dom.js";
import { entry, valueItem } from "./metrics.js";
import { agoText, durationText, momentText } from "./time-text.js";
import { HOUR, MINUTE, durationOf } from "./zones.js";

// Twice the period of the slowest common reporter, so that an hourly sensor is not flagged between readings.
const OLD_AFTER = 2 * HOUR;
// As many as the service allows before it calls a device silent.
const MISSED_REPORTS = 3;

export function zoneOf(device) {
  return device.effectiveTimezone ?? "UTC";
}

/** When the service last heard from the device, by its own clock, or null. Imported history has only `lastSeen`. */
export function lastHeard(device) {
  return device.lastArrival ?? device.lastSeen;
}

/** The status `alarm` outranks silence, and a device with only imported history is `waiting`, so those go by age. */
export function isSilent(device) {
  if (!["alarm", "waiting"].includes(device.status)) return device.status === "silent";
  const rhythm = device.effective.reportsEvery?.value ?? device.learntRhythm;
  const longestWait = rhythm ? Math.max(MISSED_REPORTS * durationOf(rhythm), MINUTE) : OLD_AFTER;
  return lastHeard(device) !== null && Date.now() - Date.parse(lastHeard(device)) > longestWait;
}

/** A dot and a claim about the present. Inside a part whose refresh has failed, it turns grey and reads `staleText`. */
export function presentStatus(kind, text, staleText, title) {
  return h(`span.status.${kind}`, { title, "data-stale-text": staleText }, h("span", text));
}

export function lastSeenBadge(device, zone = zoneOf(device)) {
  const heard = lastHeard(device);
  if (heard === null) return h("span.status.never", "No readings yet");
  const age = Math.max(0, Date.now() - Date.parse(heard));
  const title = `${momentText(heard, zone)} (${zone})`;
  return isSilent(device)
    ? presentStatus("silent", `Silent for ${durationText(age)}`, "Status unknown", title)
    : presentStatus("seen", `Seen ${age ? agoText(heard) : "just now"}`, "Status unknown", title);
}

/** One of `latestEntries`, with its age if the device has gone on without it: one sensor can die alone. */
export function latestItem(device, [name, { value, timestamp }]) {
  return valueItem(name, value, entry(device.metrics, name), isOld(device, timestamp) && agoText(timestamp));
}

export function isOld(device, timestamp) {
  return Date.parse(device.lastSeen) - Date.parse(timestamp) > OLD_AFTER;
}
