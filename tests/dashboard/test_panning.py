import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import drag, figures, press, spot

MORNING = "2024-04-30T21:00Z_2024-05-01T00:00Z"
"""06:00 to 09:00 in Tokyo."""


def expect_zoom(page, text):
    expect(page.locator(".caption strong")).to_have_text(text)


def test_the_mouse_pans_in_every_way_and_across_midnight(page, visit):
    visit(device="house", date="2024-05-01", zoom=MORNING)
    expect(figures(page, "co2")).to_have_text(["760", "849.5", "939"])
    page.keyboard.down("Shift")
    drag(page, "co2", 2 / 3, 1 / 3)
    page.keyboard.up("Shift")
    expect_zoom(page, "07:00 – 10:00")

    (left, middle), (right, _) = spot(page, "co2", 1 / 6), spot(page, "co2", 5 / 6)
    page.mouse.move(left, middle + 65)
    page.mouse.down()
    page.mouse.move(right, middle + 65, steps=3)
    page.mouse.up()
    expect_zoom(page, "05:00 – 08:00")

    page.mouse.move(left, middle)
    page.mouse.wheel(left - right, 0)
    expect_zoom(page, "03:00 – 06:00")
    for shown in ("01:30 – 04:30", "00:00 – 03:00", "30 Apr, 22:30 – 1 May, 01:30"):
        press(page, "Pan earlier")
        expect_zoom(page, shown)
    expect(figures(page, "co2")).to_have_text(["400", "444.5", "489"])


@pytest.mark.parametrize("below_middle", [[0, 20], [65]], ids=["two fingers", "one on the axis"])
def test_fingers_pan(phone, site, below_middle):
    phone.goto(f"{site.url}/?device=house&date=2024-05-01&zoom={MORNING}#token={site.token}")
    expect(figures(phone, "temperature")).to_have_count(3)
    fingers = phone.context.new_cdp_session(phone)
    for kind, part in (("touchStart", 2 / 3), ("touchMove", 1 / 2), ("touchMove", 1 / 3)):
        x, y = spot(phone, "temperature", part)
        points = [{"x": x, "y": y + below, "id": number} for number, below in enumerate(below_middle)]
        fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    fingers.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect_zoom(phone, "07:00 – 10:00")


def test_another_zone_keeps_the_zoom(page, visit):
    visit(device="house", date="2024-05-01", zoom=MORNING)
    page.get_by_title("Time zone in view").click()
    press(page, "This browser’s: America/Los_Angeles")
    expect_zoom(page, "14:00 – 17:00")
    expect(page.locator(".period")).to_have_text("Tue 30 Apr 2024")
    expect(figures(page, "co2")).to_have_text(["760", "849.5", "939"])
