// The limits of a device's rules, across which none of its values may be rounded.

import { limitsOf } from "../alerts/words.js";
import { devicePath, get } from "../core/api.js";

export async function getRules(deviceId, signal) {
  return (await get(devicePath(deviceId, "rules"), {}, signal)).rules;
}

/** The device with `limits` in each metric, which `valueText` heeds. */
export function withLimits(device, rules) {
  const metrics = Object.entries(device.metrics).map(([name, metric]) => [
    name,
    { ...metric, limits: rules.filter((rule) => rule.metric === name).flatMap(limitsOf) },
  ]);
  return { ...device, metrics: Object.fromEntries(metrics) };
}
