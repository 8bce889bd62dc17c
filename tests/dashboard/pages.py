"""Ways of looking at the dashboard that several tests share."""

import io
from datetime import UTC, datetime

from PIL import Image
from playwright.sync_api import expect

from tests.support.processes import wait_until

MIDNIGHT = int(datetime(2024, 5, 1, tzinfo=UTC).timestamp())

_SOLID_ROWS = """(canvas, x) => {
    const box = canvas.getBoundingClientRect();
    const over = canvas.parentElement.querySelector(".u-over").getBoundingClientRect();
    const scale = canvas.width / box.width;
    const { data } = canvas.getContext("2d").getImageData((x - box.x - 1) * scale, 0, 3, canvas.height);
    const rows = [];
    for (let at = 0; at < data.length; at += 4) {
        const colour = [...data.slice(at, at + 3)];
        const isSolid = data[at + 3] > 170 && Math.max(...colour) - Math.min(...colour) > 60;
        if (isSolid) rows.push((over.bottom - box.y - Math.floor(at / 12) / scale) / over.height);
    }
    return rows;
}"""


def at(minute, **values):
    """A reading so many minutes into 1 May 2024, UTC."""
    return {"ts": MIDNIGHT + round(60 * minute), **values}


def chart(page, name):
    return page.get_by_role("figure", name=name, exact=True)


def figures(page, name):
    """The numbers above a chart: min, mean and max, or the one value under the cursor."""
    return chart(page, name).locator(".readout b")


def spot(page, name, part):
    """The screen position `part` (0 to 1) of the way along a chart's time axis."""
    area = chart(page, name).locator(".u-over")
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    return box["x"] + part * box["width"], box["y"] + box["height"] / 2


def point_at(page, name, part):
    page.mouse.move(*spot(page, name, part))


def drag(page, name, start, end):
    point_at(page, name, start)
    page.mouse.down()
    page.mouse.move(*spot(page, name, end), steps=3)
    page.mouse.up()


def inked_height(page, name, part):
    """How many pixels are drawn there in the series' colour, rather than the grid's grey."""
    script = """(canvas, x) => {
        const left = x - canvas.getBoundingClientRect().x;
        const { data } = canvas.getContext("2d").getImageData(left, 0, 1, canvas.height);
        return data.filter((red, at) => at % 4 === 0 && data[at + 3] > 40 && Math.abs(red - data[at + 2]) > 50).length;
    }"""
    return chart(page, name).locator("canvas").evaluate(script, spot(page, name, part)[0])


def solid_heights(page, name, part):
    """Where the chart has a full, strong colour `part` of the way along: from 0 at its bottom to 1 at its top."""
    return chart(page, name).locator("canvas").evaluate(_SOLID_ROWS, spot(page, name, part)[0])


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def cells(page, column):
    """One column of the readings table; 1 is the time."""
    return page.locator(f".readings tbody tr > :nth-child({column})")


def expect_picture(image, width):
    """Tests tell pictures apart by their width, which the browser knows only once it has the file."""
    expect(image).to_have_js_property("naturalWidth", width)


def png(width):
    file = io.BytesIO()
    Image.new("RGB", (width, 20), "seagreen").save(file, "PNG")
    return file.getvalue()


def hold(page, pattern, **options):
    """Leaves the requests that match unanswered, and gives the list that they are added to."""
    held = []
    page.route(pattern, lambda route: held.append(route), **options)
    return held


def lose_answer(page, path):
    """The next POST or PUT to the path is carried out, and the page never learns so."""
    lost = []

    def handle(route):
        if lost or route.request.method not in ("POST", "PUT"):
            return route.continue_()
        lost.append(route.fetch())
        return route.abort()

    page.route(f"**/v1/{path}", handle)


def wait_for(page, condition, what):
    # Playwright calls a route's handler only during one of its own calls.
    return wait_until(lambda: page.title() is not None and condition(), what)
