// One picture, large, beside the readings of its moment. Arrow keys step through the range in view.

import { change, currentParams, go } from "../core/address.js";
import { openDialog } from "../core/dialog.js";
import { fill, h, iconButton } from "../core/dom.js";
import { loadingPart } from "../core/loading.js";
import { entry, latestEntries, valueItem } from "../core/metrics.js";
import { durationText, momentText } from "../core/time-text.js";
import { SECOND } from "../core/zones.js";
import { viewAddress } from "../device/view.js";
import { getReading, neighbourPicture, pictureImage } from "./source.js";
import { NEARBY, valuesAround } from "./nearby-values.js";

/** Opens, follows and closes with the `picture` of the address. */
export function pictureViewer(pageSignal) {
  let open = null;
  let hasShownPage = false;

  function show(device, view) {
    if (!view.picture) {
      open?.close();
      open = null;
      hasShownPage = true;
      return;
    }
    const cameFromPage = hasShownPage;
    open ??= openViewer((lastView) => {
      const isByUser = !pageSignal.aborted && !open?.element.open && currentParams().has("picture");
      if (!isByUser) return;
      // Either way the picture leaves the Back list.
      if (cameFromPage) history.back();
      else go(viewAddress(lastView, { picture: null }), { replace: true });
    });
    open.show(device, view);
  }

  return { show };
}

function openViewer(onClose) {
  const dialog = openDialog("Picture", "viewer");
  const part = loadingPart(dialog.signal);
  const note = h("small", { role: "status" });
  let device;
  let view;
  let reading;
  let wanted;
  // Steps add up, so that quick presses each move by one picture.
  let steps = 0;

  async function load(signal) {
    try {
      await showWanted(signal);
    } catch (error) {
      // Presses that found no service are forgotten, or they would all take effect at once later.
      if (!signal.aborted) steps = 0;
      throw error;
    }
  }

  async function showWanted(signal) {
    if (reading?.dataId !== wanted) reading = await getReading(device.deviceId, wanted, signal);
    while (steps) {
      const by = Math.sign(steps);
      const next = await neighbourPicture(device.deviceId, reading, by, view, signal);
      steps = next ? steps - by : 0;
      fill(note, !next && `This is the ${by > 0 ? "last" : "first"} picture in view.`);
      reading = next ?? reading;
      wanted = reading.dataId;
    }
    if (!reading.image) throw new Error("This reading has no picture. Close this, and choose one from the strip.");
    const values = await valuesAround(device, reading, signal);
    const when = momentText(reading.timestamp, view.zone);
    fill(dialog.heading, when, h("small", ` ${view.zone}`));
    fill(
      part.body,
      h("div.frame", pictureImage(device.deviceId, reading, { alt: `Picture of ${when}` })),
      valuesPanel(values, reading, device.metrics),
    );
    if (wanted !== view.picture) change({ picture: wanted }, { replace: true });
  }

  function step(by) {
    steps += by;
    part.load(load);
  }

  function show(nextDevice, nextView) {
    const isOther = nextView.picture !== view?.picture && nextView.picture !== wanted;
    [device, view] = [nextDevice, nextView];
    if (!isOther) return;
    wanted = view.picture;
    part.load(load);
  }

  dialog.element.addEventListener("keydown", (event) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    // A held key waits for each picture, or none would ever show.
    if (by && !event.altKey && !event.metaKey && !(event.repeat && part.element.ariaBusy)) step(by);
  });
  dialog.signal.addEventListener("abort", () => onClose(view));
  const stepper = h(
    "div.joined",
    iconButton("left", "Previous picture", () => step(-1)),
    iconButton("right", "Next picture", () => step(1)),
  );
  fill(dialog.body, part.element, h("div.row", stepper, note));
  return { ...dialog, show };
}

function valuesPanel(values, reading, metrics) {
  const items = latestEntries({ values }, metrics).map(([name, { value, timestamp }]) => {
    const lead = Date.parse(timestamp) - Date.parse(reading.timestamp);
    const note = Math.abs(lead) >= SECOND && `${durationText(Math.abs(lead))} ${lead < 0 ? "earlier" : "later"}`;
    return valueItem(name, value, entry(metrics, name), note);
  });
  return items.length
    ? h("dl.tiles", items)
    : h("p.muted", `No readings within ${durationText(NEARBY)} of this picture.`);
}
