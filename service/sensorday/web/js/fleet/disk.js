// How full the embedded store's disk is, and how long its room will last.

import { get } from "../core/api.js";
import { h, refill } from "../core/dom.js";
import { errorNote, keepFresh, loadingPart } from "../core/loading.js";
import { counted } from "../core/numbers.js";

const REMEDY = "Delete readings or pictures, set how long devices keep them, or make room on the disk.";
const REFUSALS = {
  low: `The disk is nearly full, so pictures are refused. Values are still stored. ${REMEDY}`,
  full: `The disk is full, so readings and pictures are refused. ${REMEDY}`,
};
const WARN_DAYS = 30;

/** Null on DynamoDB, or if the token may not see it. */
export function diskStatus(service, pageSignal) {
  if (!service.disk) return null;
  const part = loadingPart(pageSignal);
  const load = async (signal) => refill(part.body, describe((await get("service", {}, signal)).disk));
  part.load(load);
  keepFresh(() => part.refresh(load), 30_000, pageSignal);
  return h("section", { "aria-label": "Disk" }, part.element);
}

function describe(disk) {
  if (!disk) return null;
  const room = disk.daysLeft !== null && disk.state !== "full" && `room for ${durationText(disk.daysLeft)}`;
  const facts = [
    `Disk: ${sizeText(disk.freeBytes)} free of ${sizeText(disk.totalBytes)}`,
    `readings take ${sizeText(disk.databaseBytes)}`,
    room,
  ];
  const isSoonFull = room && disk.daysLeft < WARN_DAYS;
  const message = REFUSALS[disk.state] ?? (isSoonFull && `At the last days' rate the disk will soon be full. ${REMEDY}`);
  return h("div.stack", message && errorNote({ message }), h("p.muted", facts.filter(Boolean).join(" · ")));
}

function durationText(days) {
  if (days < 1) return "less than a day";
  if (days > 3650) return "over ten years";
  return `about ${days > 730 ? counted(Math.round(days / 365), "year") : counted(Math.round(days), "day")}`;
}

function sizeText(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1000)) / 3), 4);
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["kB", "MB", "GB", "TB"][power - 1]}`;
}
