// How often a device reports and how long its data is kept, for a device or a group.

import { field, h, refill } from "../core/dom.js";
import { inheritedText } from "../core/setting-text.js";
import { consentBox } from "./ages.js";
import { changed } from "./identity.js";

const DURATION = /^(\d+) *(s|m|h|d|sec|seconds?|min|minutes?|hours?|days?)$/;

/** `patch()` gives what differs from `saved`. It throws for text that is no duration. */
export function scheduleFields(saved) {
  const input = (value, setting, otherwise) => {
    const { source, value: inherited } = saved.effective?.[setting] ?? {};
    const placeholder = source && source !== "device" ? inheritedText(inherited, source) : otherwise;
    return h("input", { value, placeholder, autocapitalize: "off", oninput: askConsent });
  };
  const every = input(saved.reportsEvery, "reportsEvery", "Learnt from its arrivals");
  const kept = {
    readings: input(saved.keep?.readings, "keepReadings", "Not set"),
    pictures: input(saved.keep?.pictures, "keepPictures", "Not set"),
  };
  const consent = h("div.optional");

  function changedAges(read) {
    const ages = Object.entries(kept).map(([kind, { value }]) => [kind, read(value)]);
    return changed(ages, saved.keep ?? {});
  }

  function askConsent() {
    refill(consent, consentBox(changedAges(parseDuration)));
  }

  function patch() {
    const keep = changedAges(readDuration);
    const rhythm = changed([["reportsEvery", readDuration(every.value)]], saved);
    return { ...rhythm, ...(Object.keys(keep).length > 0 && { keep }) };
  }

  const element = h(
    "div.stack",
    h(
      "div.triple",
      field("Reports every", every, "Such as 30s, 5m or 1h."),
      field("Keep readings", kept.readings, "Such as 800d, or forever."),
      field("Keep pictures", kept.pictures, "Such as 30d, or forever."),
    ),
    consent,
  );
  return { element, patch };
}

/** Null for no text, and undefined for text that is no duration. */
function parseDuration(typed) {
  const text = typed.trim().toLowerCase();
  if (/^for ?ever$/.test(text)) return "forever";
  const [, count, unit] = DURATION.exec(text) ?? [];
  return text ? count && count + unit[0] : null;
}

export function readDuration(typed) {
  const duration = parseDuration(typed);
  if (duration !== undefined) return duration;
  throw new Error(`“${typed}” is not a duration. Write a whole number and s, m (minutes), h or d, such as 5m or 800d.`);
}
