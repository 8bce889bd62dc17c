// A click is lost if its target moves between press and release, so answers wait while a button or finger is down.

// A native menu can swallow the release.
const LONGEST_PRESS_MS = 5000;
// After a tap, the click comes a little later than the release.
const CLICK_DELAY_MS = 60;

let press = null;
let timer;

function releaseAfter(delay) {
  clearTimeout(timer);
  timer = setTimeout(() => {
    press?.end();
    press = null;
  }, delay);
}

function onPress() {
  if (!press) {
    press = {};
    press.ended = new Promise((resolve) => (press.end = resolve));
  }
  releaseAfter(LONGEST_PRESS_MS);
}

addEventListener("pointerdown", onPress, true);
for (const type of ["pointerup", "pointercancel", "contextmenu", "change"]) {
  addEventListener(type, () => releaseAfter(CLICK_DELAY_MS), true);
}

export async function pointerReleased() {
  await press?.ended;
}
