// The devices that a comparison names: those of a group, or those listed one by one.

import { devicePath, get, getPage, nullIfMissing } from "../core/api.js";

export const MOST_DEVICES = 50;
// A browser runs six requests at a time, and the wait of the others would count towards their timeout.
const AT_ONCE = 4;

/** Like `Promise.all(items.map(work))`, a few at a time. */
export async function mapFew(items, work) {
  const results = [];
  let next = 0;
  const runner = async () => {
    for (let place; (place = next++) < items.length;) results[place] = await work(items[place]);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, runner));
  return results;
}

/** The `devices` with their metrics, and `notes` on any that are left out. */
export async function getCompared({ group, ids }, signal) {
  const tooMany = `Only the first ${MOST_DEVICES} devices are compared. Choose others under Devices.`;
  if (group && !ids.length) {
    const query = { group, include: "latest", limit: MOST_DEVICES + 1 };
    const { entries } = await getPage("devices", "devices", query, signal);
    return { devices: entries.slice(0, MOST_DEVICES), notes: entries.length > MOST_DEVICES ? [tooMany] : [] };
  }
  const nullIfOutOfReach = (error) => (error.status === 403 ? null : nullIfMissing(error));
  const wanted = ids.slice(0, MOST_DEVICES);
  const found = await mapFew(wanted, (id) => get(devicePath(id), {}, signal).catch(nullIfOutOfReach));
  const notes = wanted.filter((id, place) => !found[place]).map((id) => `There is no device “${id}” for this token.`);
  return { devices: found.filter(Boolean), notes: ids.length > MOST_DEVICES ? [...notes, tooMany] : notes };
}
