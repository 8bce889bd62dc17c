// Making a token, with or without a new device, so that an interruption leaves nothing that was never shown.
// The attempt is noted in the tab's storage first, so it can be undone after a lost answer or a reload too.

import { devicePath, get, nullIfMissing, pathSegment, send } from "../core/api.js";
import { tabStorage } from "../core/storage.js";

const NOTE = "unshownToken";
const RETRY_MS = 10_000;

let queue = Promise.resolve();

/** One at a time, or a late undo could take the token of the next attempt. */
function inTurn(work) {
  const result = queue.then(work);
  queue = result.catch(() => {});
  return result;
}

/**
 * The new token, as `POST /v1/tokens` answers `request`. `newDevice` holds the settings of a device to create first.
 * If a step fails or `signal` aborts, this throws and both are taken back.
 */
export function createToken(request, signal, newDevice) {
  return inTurn(async () => {
    await undo();
    const { deviceId } = request;
    if (newDevice && (await get(devicePath(deviceId)).catch(nullIfMissing))) {
      throw new Error(
        `The device "${deviceId}" exists already. Choose another id, or make it a token under its Settings.`,
      );
    }
    const earlierIds = (await get("tokens", { deviceId }, signal)).tokens.map(({ id }) => id);
    tabStorage.set(NOTE, JSON.stringify({ request, earlierIds, isNewDevice: Boolean(newDevice) }));
    try {
      if (newDevice) await send("PATCH", devicePath(deviceId), { body: newDevice });
      signal.throwIfAborted();
      const token = await send("POST", "tokens", { body: request });
      signal.throwIfAborted();
      tabStorage.remove(NOTE);
      return token;
    } catch (error) {
      undoUnshown();
      throw error;
    }
  });
}

/** Takes back an interrupted attempt, if there is one. It keeps trying while the service does not answer. */
export function undoUnshown() {
  return inTurn(undo).catch((error) => error.isTemporary && setTimeout(undoUnshown, RETRY_MS));
}

async function undo() {
  const note = JSON.parse(tabStorage.get(NOTE));
  if (!note) return;
  const { deviceId } = note.request;
  const { tokens } = await get("tokens", { deviceId });
  const traits = (token) => JSON.stringify([token.role, token.name, token.deviceId, token.groups]);
  const made = tokens.find((token) => !note.earlierIds.includes(token.id) && traits(token) === traits(note.request));
  // A device with a reading or another token is in use, whoever created it.
  const isUnused = note.isNewDevice && tokens.every((token) => token === made);
  const device = isUnused && (await get(devicePath(deviceId)).catch(nullIfMissing));
  if (made) await send("DELETE", `tokens/${pathSegment(made.id)}`).catch(nullIfMissing);
  if (device && !device.lastSeen && !device.lastArrival) await send("DELETE", devicePath(deviceId));
  tabStorage.remove(NOTE);
}
