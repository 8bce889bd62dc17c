// How often a device reports and how long its data is kept, for a device or a group.

import { changed } from "../core/changes.js";
import { field, h, refill } from "../core/dom.js";
import { lengthText } from "../core/setting-text.js";

const PART = /(\d*\.?\d+) *(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|wks?|weeks?)(?![a-z])(?:,? and |,? +)?/gy;
const SECONDS = { w: 604800, d: 86400, h: 3600, m: 60, s: 1 };

/**
 * `patch()` gives what differs from `saved`. It throws for text that is no duration.
 * `showInherited` takes what `inheritedTexts` gives.
 */
export function scheduleFields(saved) {
  const input = (value) => h("input", { value, autocapitalize: "off", oninput: askConsent });
  const every = input(saved.reportsEvery);
  const kept = { readings: input(saved.keep?.readings), pictures: input(saved.keep?.pictures) };
  const most = h("input", { value: saved.maxPerMinute, inputmode: "numeric" });
  const consent = h("div.optional");

  function showInherited(texts) {
    for (const [setting, one] of Object.entries({ reportsEvery: every, maxPerMinute: most, ...kept })) {
      one.placeholder = texts[setting];
    }
  }

  function changedAges(read) {
    return changed({ readings: read(kept.readings.value), pictures: read(kept.pictures.value) }, saved.keep ?? {});
  }

  function askConsent() {
    refill(consent, consentBox(changedAges(parseDuration)));
  }

  function patch() {
    const keep = changedAges(readDuration);
    const rhythm = changed({ reportsEvery: readDuration(every.value), maxPerMinute: readLimit(most.value) }, saved);
    return { ...rhythm, ...(Object.keys(keep).length > 0 && { keep }) };
  }

  const element = h(
    "div.stack",
    h(
      "div.triple.roomy",
      field("Reports every", every, "Such as 30s, 5m or 1h."),
      field("Keep readings", kept.readings, "Such as 800d, or forever."),
      field("Keep pictures", kept.pictures, "Such as 30d, or forever."),
    ),
    consent,
    field("Most readings a minute", most, "More are refused, which caps what a device in a loop can cost."),
  );
  return { element, patch, showInherited };
}

/** An age deletes data for good, and "6m" is easily meant as months, so one that is typed has to be ticked. */
function consentBox(keep) {
  const ages = Object.entries(keep).filter(([, age]) => age && age !== "forever");
  const words = ages.map(([kind, age]) => `${kind} older than ${lengthText(age)}`).join(" and ");
  const box = h("input", { type: "checkbox", required: true });
  return words !== "" && h("label.check", { "data-key": words }, box, `Delete ${words}, now and from now on`);
}

function readLimit(typed) {
  if (/^\s*([1-9]\d*\s*)?$/.test(typed)) return Number(typed) || null;
  throw new Error(`“${typed}” is not a number of readings. Write a whole number such as 60, or leave it empty.`);
}

/** Null for no text, and undefined for text that is no duration. */
export function parseDuration(typed) {
  const text = typed.trim().toLowerCase();
  if (/^for ?ever$/.test(text)) return "forever";
  if (!text) return null;
  const parts = [...text.matchAll(PART)];
  if (parts.map(([part]) => part).join("") !== text) return undefined;
  const total = parts.reduce((sum, [, count, unit]) => sum + count * SECONDS[unit[0]], 0);
  const seconds = Number(total.toFixed(3));
  // The API takes a whole number of one unit. That stays as it was typed where it can.
  const smallest = Math.min(...parts.map(([, , unit]) => SECONDS[unit[0]]));
  const unit = [..."dhms"].find((one) => SECONDS[one] <= smallest && seconds % SECONDS[one] === 0);
  return unit && seconds / SECONDS[unit] + unit;
}

export function readDuration(typed) {
  const duration = parseDuration(typed);
  if (duration !== undefined) return duration;
  throw new Error(`“${typed}” is not a duration. Use s, m (minutes), h, d or w, such as 5m, 1h 30m or 800d.`);
}
