// Warns an admin that messages are not getting through.

import { fill, h, refill } from "../core/dom.js";
import { errorNote, keepFresh, loadingPart } from "../core/loading.js";
import { agoText } from "../core/time-text.js";
import { MINUTE } from "../core/zones.js";
import { failedTo, getAll } from "./requests.js";

/** Null for any other role. */
export function failingChannels(service, pageSignal) {
  if (service.role !== "admin") return null;
  const part = loadingPart(pageSignal);

  async function load(signal) {
    const channels = await getAll("channels", {}, signal).catch(failedTo("check the channels"));
    const failing = channels.filter((channel) => channel.failing);
    const link = h("a.button", { href: "?alerts=channels" }, "Show channels");
    refill(part.body, failing.length > 0 && errorNote({ message: warning(failing) }, link));
  }

  fill(part.body);
  part.load(load);
  keepFresh(() => part.refresh(load), MINUTE, pageSignal);
  return h("div.notices", part.element);
}

function warning([first, ...others]) {
  const who = others.length ? `“${first.name}” and ${others.length} more` : `“${first.name}”`;
  return `Messages do not reach the channel ${who}. It began to fail ${agoText(first.failingSince)}: ${first.lastError}`;
}
