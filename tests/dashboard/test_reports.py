"""The marks of what was left out, and the way to a report."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import at, cells, chart, point_at, press

CALIBRATION = [{"from": "2024-05-01T18:00:00Z", "offset": -0.4, "note": "ice bath"}]


@pytest.fixture
def probe(site, device):
    readings = [at(60 * hour + 1, t=85 if hour == 12 else 4) for hour in range(24)]
    settings = {"unit": "°C", "valid": {"min": -60, "except": [85]}, "calibration": CALIBRATION}
    site.add(device, readings, group=device, metrics={"t": settings})
    return device


def test_what_was_left_out_is_marked_with_the_reason(page, visit, probe):
    visit(device=probe, date="2024-05-01", metric="t", order="asc")
    expect(chart(page, "t").locator(".readout b").last).to_have_text(re.compile(r"^4(\.0+)?$"))
    point_at(page, "t", 12.04 / 24)
    expect(chart(page, "t")).to_contain_text("1 value left out. Valid: -60 or more, except 85")
    point_at(page, "t", 18 / 24)
    expect(chart(page, "t")).to_contain_text("Calibrated from here: gain 1, offset -0.4 (ice bath)")
    column = ["4"] * 12 + ["85 left out (valid: -60 or more, except 85)"] + ["4"] * 5 + ["3.6 sent as 4"] * 6
    expect(cells(page, 2)).to_have_text(column)
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert download.value.path().read_text("utf-8-sig").splitlines()[-1].endswith('"{""t"":4}",3.6')


def test_a_delete_first_shows_the_readings_that_its_filters_match(page, visit, probe):
    visit(device=probe, date="2024-05-01", where="t:gte:4")
    expect(cells(page, 2)).to_have_count(17)
    press(page, "Delete…")
    expect(page.get_by_label("As sent")).to_be_checked()
    expect(cells(page, 2)).to_have_count(24)
    expect(page.get_by_role("dialog")).to_have_count(0)
    press(page, "Delete…")
    expect(page.get_by_role("dialog")).to_contain_text("24 readings")


def test_a_devices_report_opens_with_its_style(page, visit, probe):
    visit(device=probe, month="2024-05")
    press(page, "Report")
    press(page, "Make the report")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Open to print").click()
    expect(opened.value.get_by_text("2024-05-01 to 2024-05-31, in UTC")).to_be_visible()
    expect(opened.value.locator("path.bars")).to_have_css("stroke", "rgb(157, 191, 224)")


def test_a_groups_report_is_saved_and_a_failure_is_shown(page, visit, probe):
    visit(group=probe)
    press(page, "Report")
    page.get_by_label("First day").fill("2024-05-01")
    page.get_by_label("Last day").fill("2024-05-02")
    page.get_by_label("Format").select_option("csv")
    page.route("**/v1/reports?*", lambda route: route.abort(), times=1)
    press(page, "Make the report")
    expect(page.get_by_role("dialog")).to_contain_text("The service does not answer")
    expect(page.get_by_text("Making the report")).to_have_count(0)
    with page.expect_download() as download:
        press(page, "Make the report")
    assert ",day,2024-05-01,,,,23,,3.6," in download.value.path().read_text("utf-8-sig")


def test_a_new_groups_report_needs_no_change_of_its_days(page, site, visit, device):
    site.add(device, [{"t": 4.25}], group=device)
    visit(group=device)
    press(page, "Report")
    press(page, "Make the report")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Open to print").click()
    expect(opened.value.locator(".summary")).to_contain_text("4.25")


def test_a_groups_report_has_its_devices_in_the_order_of_the_fleet(page, site, device):
    for number in (101, 11, 2):
        site.add(f"{device}-{number}", [at(0, t=4)], name=f"Freezer {number}", group=device)
    query = {"group": device, "date": "2024-05-01", "format": "html"}
    page.set_content(site.http.get("/v1/reports", params=query).raise_for_status().text)
    expect(page.locator(".summary a")).to_have_text(["Freezer 2", "Freezer 11", "Freezer 101"])


def test_on_a_phone_a_report_s_excursions_and_gaps_are_on_the_screen(phone, alert_site, device):
    readings = [at(10 * n, temperature=12.25 if 20 <= n < 30 else 4) for n in range(144) if not 60 <= n < 90]
    alert_site.add(device, readings, name="Vaccine fridge, first floor", metrics={"temperature": {"unit": "°C"}})
    alert_site.http.post("/v1/rules", json={"deviceId": device, "metric": "temperature", "above": 8})
    query = {"deviceId": device, "date": "2024-05-01", "format": "html"}
    phone.set_content(alert_site.http.get("/v1/reports", params=query).raise_for_status().text)
    for label in ("Excursions", "Gaps"):
        cell = phone.locator(f".summary [data-label={label}]")
        expect(cell).to_have_text(re.compile("^1"))
        expect(cell).to_be_in_viewport(ratio=1)
        assert cell.evaluate("cell => getComputedStyle(cell, '::before').content") == f'"{label}"'
    assert phone.evaluate("document.documentElement.scrollWidth") == 360
