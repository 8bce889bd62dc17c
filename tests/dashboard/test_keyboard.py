"""The keyboard keeps its place while the page changes under it."""

from playwright.sync_api import expect

from tests.dashboard.pages import chart, figures, press


def test_zooming_by_key_closes_in_on_the_reading_under_the_cursor(page, visit):
    visit(device="house", date="2024-05-01", zoom="2024-04-30T21:00Z_2024-05-01T00:00Z")
    chart(page, "co2").get_by_role("application").focus()
    page.keyboard.press("Home")
    for shown in ("05:30 – 06:30", "05:50:00 – 06:10:00", "05:56:40 – 06:03:20"):
        page.keyboard.press("+")
        expect(page.locator(".caption strong")).to_have_text(shown)
        expect(figures(page, "co2")).to_have_text(["760 ppm"])
        expect(figures(page, "temperature")).to_have_text(["13.6 °C"])


def test_presses_add_up_while_the_chart_is_loading(page, visit):
    visit(device="house", date="2024-05-01")
    chart(page, "co2").get_by_role("application").focus()
    page.route("**/series?*", lambda route: None)
    page.keyboard.press("+")
    page.keyboard.press("+")
    page.unroute_all()
    page.reload()
    expect(page.locator(".caption strong")).to_have_text("10:40 – 13:20")


def test_the_keyboard_pans_through_an_outage_and_stays_in_its_section_when_a_control_goes(page, visit):
    visit(device="house", date="2024-05-02", where="temperature:gt:1", zoom="2024-05-01T18:00Z_2024-05-01T21:00Z")
    timeline = page.get_by_role("region", name="Timeline")
    chart(page, "temperature").get_by_role("application").focus()
    page.keyboard.press("Shift+ArrowRight")
    page.keyboard.press("Shift+ArrowRight")
    expect(chart(page, "temperature").locator(".readout")).to_have_text("No values in this range")
    expect(chart(page, "temperature").get_by_role("application")).to_be_focused()
    page.keyboard.press("Shift+ArrowLeft")
    expect(figures(page, "temperature")).to_have_text(["20.0", "20.0", "20.0"])

    page.get_by_role("button", name="Reset zoom").press("Enter")
    expect(timeline).to_be_focused()
    page.locator(".chip").press("Enter")
    expect(page.get_by_role("region", name="Readings", exact=True)).to_be_focused()


def test_a_dialog_gives_the_keyboard_back_after_a_refresh(page, visit, site):
    site.add("renamed", [{"level": 1}])
    page.clock.install()
    visit(device="renamed")
    press(page, "Settings")
    site.add("renamed", [{"level": 2}], name="New name")
    page.clock.fast_forward(15_000)
    expect(page.locator("h1")).to_have_text("New name")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Settings")).to_be_focused()
