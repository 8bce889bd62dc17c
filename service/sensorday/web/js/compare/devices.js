// The devices that a comparison names: those of a group, or those listed one by one.

import { devicePath, get, getPage, mapFew, nullIfUnreachable } from "../core/api.js";

export const MOST_DEVICES = 50;

/** The `devices` with their metrics, and `notes` on any that are left out. */
export async function getCompared({ group, ids }, signal) {
  const tooMany = `Only the first ${MOST_DEVICES} devices are compared. Choose others under Devices.`;
  if (group && !ids.length) {
    const query = { group, sort: "name", include: "latest", limit: MOST_DEVICES + 1 };
    const { entries } = await getPage("devices", "devices", query, signal);
    return { devices: entries.slice(0, MOST_DEVICES), notes: entries.length > MOST_DEVICES ? [tooMany] : [] };
  }
  const wanted = ids.slice(0, MOST_DEVICES);
  const found = await mapFew(wanted, (id) => get(devicePath(id), {}, signal).catch(nullIfUnreachable));
  const notes = wanted.filter((id, place) => !found[place]).map((id) => `There is no device “${id}” for this token.`);
  return { devices: found.filter(Boolean), notes: ids.length > MOST_DEVICES ? [...notes, tooMany] : notes };
}
