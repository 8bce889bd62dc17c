"""A seeded walk over a screen. After each step the page must equal its own address loaded afresh.

A screen joins by giving `walk` its steps. A step is a function of the page and a `random.Random`, which does one thing
as a user would, whatever state the screen is in.
"""

import difflib
import json
import random
from time import monotonic

from tests.dashboard.conftest import PATIENCE_MS

# Counts the requests that are under way, and keeps the text on each canvas, such as a chart's axis labels.
_WATCH = """
window.fetching = 0;
const realFetch = fetch;
window.fetch = (...given) => (fetching++, realFetch(...given).finally(() => fetching--));
const canvas = CanvasRenderingContext2D.prototype;
const { clearRect, fillText } = canvas;
canvas.clearRect = function (...given) { this.canvas.labels = []; clearRect.apply(this, given); };
canvas.fillText = function (text, x, y) {
    this.canvas.labels.push({ text, x: Math.round(x), y: Math.round(y) });
    fillText.call(this, text, x, y);
};
"""

# Left out are forms that keep a draft, which is no part of the address, and the disk's free space.
_LOOK = """() => {
    const main = document.querySelector("main");
    if (fetching || !main.querySelector("h1") || main.querySelector("[aria-busy], .spinner")) return null;
    const all = (selector) => [...main.querySelectorAll(selector)].filter((one) => !one.closest("form.filter"));
    const skipped = [...main.querySelectorAll("form.filter, [aria-label=Disk]")].map((one) => one.innerText);
    const sum = (text) => [...text].reduce((found, letter) => (found * 31 + letter.charCodeAt(0)) | 0, 0);
    return {
        title: document.title,
        text: skipped.reduce((text, one) => text.replace(one, ""), main.innerText).split("\\n").filter(Boolean),
        fields: all("input, select").map((one) => (one.type === "checkbox" ? one.checked : one.value)),
        chosen: all("[aria-pressed=true], [aria-current]").map((one) => one.innerText),
        links: all("a").map((one) => [...new URL(one.href).searchParams].sort().join(" ")),
        labels: all("canvas").map((one) => (one.labels ?? []).map(({ text, x, y }) => `${text} at ${x}, ${y}`)),
        pixels: all("canvas").map((one) => sum(one.toDataURL())),
    };
}"""


def watch(page):
    """Call it before the page is opened. Each canvas then has `labels`: the `{text, x, y}` that are on it."""
    page.context.add_init_script(_WATCH)


def refresh(page):
    """Has the page refresh now, as it does when its tab comes back into view."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def walk(page, address, steps, *, seed, now):
    """Takes each of `steps` once, in an order that `seed` decides, with the browser's clock held at `now`."""
    watch(page)
    page.context.clock.set_fixed_time(now)
    page.goto(address)
    _look(page)
    fresh, chance, taken = page.context.new_page(), random.Random(seed), []
    for step in chance.sample(steps, len(steps)):
        taken.append(step.__name__)
        step(page, chance)
        page.mouse.move(0, 0)
        if difference := _difference(page, fresh):
            raise AssertionError(f"After {', '.join(taken)}, {page.url} differs from a fresh load:\n{difference}")


def _look(page):
    """What the page shows, once nothing is loading."""
    return page.wait_for_function(_LOOK, polling=100).json_value()


def _difference(page, fresh):
    """Waits for the two to become equal, since either may still be loading."""
    deadline, opened = monotonic() + PATIENCE_MS / 1000, None
    while True:
        walked = _look(page)
        if opened != (opened := page.url):
            fresh.goto(opened)
        loaded = _look(fresh)
        if loaded == walked == page.evaluate(_LOOK):
            return None
        if monotonic() > deadline:
            lines = (json.dumps(one, indent=0, ensure_ascii=False).splitlines() for one in (loaded, walked))
            return "\n".join(difflib.unified_diff(*lines, "fresh", "walked", lineterm=""))
        page.wait_for_timeout(100)
