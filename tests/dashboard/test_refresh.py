"""The page says when it is out of date, recovers by itself, and refreshes without getting in the way."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import cells, figures, hold, wait_for

NOON = datetime(2024, 6, 1, 12, tzinfo=UTC)


def level(clock, value):
    return {"timestamp": f"2024-06-01T{clock}:00Z", "level": value}


@pytest.fixture
def live(page, visit, site, device):
    """Today's page of a device that has just sent the level 1."""
    site.add(device, [level("12:00", 1)])
    page.clock.install(time=NOON)
    visit(device=device)
    expect(figures(page, "level")).to_have_text(["1", "1", "1"])
    expect(cells(page, 2)).to_have_text(["1"])
    expect(page.get_by_text("Live", exact=True)).to_be_visible()


@pytest.mark.usefixtures("live")
@pytest.mark.parametrize("pattern", ["**/latest*", "**/series?*"])
def test_a_hung_request_ends_in_a_warning_and_the_page_recovers(page, site, device, pattern):
    held = hold(page, pattern)
    page.clock.fast_forward(15_000)
    wait_for(page, lambda: held, "the refresh")
    page.clock.fast_forward(21_000)
    expect(page.get_by_role("alert").first).to_contain_text("Not up to date")
    expect(page.get_by_role("alert").first).to_be_in_viewport()
    expect(page.get_by_text("Live", exact=True)).to_be_hidden()
    expect(figures(page, "level")).to_have_text(["1", "1", "1"])

    site.post(device, [level("12:01", 3)])
    page.route(pattern, lambda route: route.continue_())
    page.clock.fast_forward(21_000)
    expect(figures(page, "level")).to_have_text(["1", "2", "3"])
    expect(cells(page, 2)).to_have_text(["3", "1"])
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.get_by_text("Live", exact=True)).to_be_visible()


@pytest.mark.usefixtures("live")
def test_without_the_service_nothing_is_green_and_a_failed_view_loads_later(page):
    expect(page.get_by_text("Seen just now")).to_be_visible()
    page.route("**/v1/**", lambda route: route.abort())
    page.clock.fast_forward(15_000)
    expect(page.get_by_role("alert").first).to_contain_text("Not up to date")
    expect(page.get_by_text("Seen just now")).to_be_hidden()
    expect(page.get_by_text("Live", exact=True)).to_be_hidden()

    page.get_by_role("button", name="Previous day").click()
    expect(page.get_by_role("alert")).to_have_count(4)
    expect(page.get_by_role("alert").filter(has_text="Could not check for notes")).to_be_visible()
    page.unroute("**/v1/**")
    expect(page.get_by_text("No values on this day")).to_be_visible()
    expect(page.get_by_text("No readings in this range")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)


@pytest.mark.usefixtures("live")
def test_a_refresh_keeps_selected_text_and_a_click(page, site, device):
    page.locator("h1").select_text()
    site.post(device, [level("12:01", 3)])
    # The page takes a press to be over after some seconds, so its clock stands still from here on.
    page.clock.pause_at(NOON + timedelta(minutes=30))
    expect(cells(page, 2)).to_have_text(["3", "1"])
    assert page.evaluate("String(getSelection())") == device

    # The new problem pushes the toolbar down, from under the pointer.
    site.post(device, {"ts": 42, "level": 1}, 422)
    page.get_by_role("button", name="Previous day").hover()
    page.mouse.down()
    answered = []
    page.on("requestfinished", lambda request: answered.append(request.url))
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    asked = (f"/{device}", "/latest", "/problems", "/alerts?")
    wait_for(page, lambda: all(any(part in url for url in answered) for part in asked), "the refresh")
    expect(page.locator(".problems")).to_be_hidden()
    page.mouse.up()
    page.clock.resume()
    expect(page.locator(".period")).to_have_text("Fri 31 May 2024")
    expect(page.locator(".problems")).to_be_visible()
