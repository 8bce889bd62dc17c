import csv
import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import at, drag, point_at, press, solid_heights


@pytest.fixture(scope="module", autouse=True)
def freezers(site):
    for name, heat in (("Ice cream", -24), ("Fish", -20), ("Peas", -16)):
        readings = [at(60 * hour, frost=heat, volts=3) for hour in range(24)]
        site.add(name.lower(), readings, name=name, group="Cold room", metrics={"frost": {"unit": "°C"}})
    site.add("cold door", [at(0, door=True)], group="Cold room")


def legend(page):
    return page.locator(".chart-legend a")


def test_a_group_s_metric_is_on_one_chart_with_its_link_and_csv(page, visit):
    visit(device="fish", date="2024-05-01")
    page.get_by_role("region", name="Timeline").get_by_role("link", name="Compare").click()
    expect(legend(page)).to_have_text(["Fish", "Ice cream", "Peas"])
    expect(page.get_by_text("Without frost: cold door.")).to_be_visible()
    assert {round(2 * height) / 2 for height in solid_heights(page, "frost", 0.52)} == {0, 0.5, 1}
    point_at(page, "frost", 0.5)
    expect(page.locator(".chart-legend b")).to_have_text(["-20 °C", "-24 °C", "-16 °C"])

    drag(page, "frost", 6 / 24, 9 / 24)
    page.reload()
    expect(page.locator(".caption strong")).to_have_text("06:00 – 09:00")
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert download.value.suggested_filename == "frost_2024-05-01T0600_2024-05-01T0900.csv"
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [(row["deviceId"], row["timestamp"][11:16], row["frost"]) for row in rows] == [
        (device, clock, frost)
        for device, frost in (("fish", "-20"), ("ice cream", "-24"), ("peas", "-16"))
        for clock in ("06:00", "07:00", "08:00")
    ]

    page.get_by_label("Metric").select_option("volts")
    expect(page.locator(".chart h3")).to_have_text("volts")
    legend(page).last.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Peas")
    expect(page.locator(".caption strong")).to_have_text("06:00 – 09:00")


def test_a_link_says_which_of_its_devices_are_missing(page, site):
    token = site.grant("read", deviceId="fish")["token"]
    page.goto(f"{site.url}/?compare=frost&with=fish&with=peas&date=2024-05-01#token={token}")
    expect(legend(page)).to_have_text(["Fish"])
    expect(page.get_by_text("There is no device “peas” for this token.")).to_be_visible()


def test_devices_are_found_and_ticked_or_a_group_is_chosen(page, site):
    page.goto(f"{site.url}/?compare=&date=2024-05-01#token={site.token}")
    press(page, "Choose devices")
    for typed, name in (("ice cr", "Ice cream"), ("PEAS", "Peas")):
        page.get_by_label("Find").fill(typed)
        page.get_by_role("checkbox", name=name).check()
    press(page, "Compare these")
    expect(legend(page)).to_have_text(["Ice cream", "Peas"])
    expect(page).to_have_url(re.compile("compare=frost"))
    press(page, "Devices")
    page.get_by_label("A whole group").select_option("Cold room")
    press(page, "Compare the group")
    expect(legend(page)).to_have_count(3)
