// Making a token, with or without a new device, so that an interruption leaves nothing that was never shown.
// The attempt is noted in the tab's storage first, so it can be undone after a lost answer or a reload too.

import { devicePath, get, nullIfMissing, pathSegment, send } from "../core/api.js";
import { newKey } from "../core/changes.js";
import { tabStorage } from "../core/storage.js";

const NOTE = "unshownToken";
const RETRY_MS = 10_000;

let queue = Promise.resolve();
/** `{newDeviceId, request, key}`, as far as the attempt has come. */
let attempt = JSON.parse(tabStorage.get(NOTE));

function note(next) {
  attempt = next;
  tabStorage.set(NOTE, JSON.stringify(next));
}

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
    try {
      if (newDevice) {
        note({ newDeviceId: deviceId });
        await send("PATCH", devicePath(deviceId), { body: newDevice });
      }
      signal.throwIfAborted();
      note({ ...attempt, request, key: newKey() });
      const token = await send("POST", "tokens", { body: request, key: attempt.key });
      signal.throwIfAborted();
      note(null);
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
  if (!attempt) return;
  const { newDeviceId, request, key } = attempt;
  if (key) {
    // The repeat names the very token that was made. Once that is revoked, a request still on its way makes none.
    const noneMade = (error) => (error.status === 400 ? null : Promise.reject(error));
    const made = await send("POST", "tokens", { body: request, key }).catch(noneMade);
    if (made) await send("DELETE", `tokens/${pathSegment(made.id)}`).catch(nullIfMissing);
  }
  if (newDeviceId && (await isUnused(newDeviceId))) await send("DELETE", devicePath(newDeviceId));
  note(null);
}

/** A device with a reading or a token is in use, whoever created it. */
async function isUnused(deviceId) {
  const device = await get(devicePath(deviceId)).catch(nullIfMissing);
  return device && !device.lastSeen && !device.lastArrival && !(await get("tokens", { deviceId })).tokens.length;
}
