"""Charts follow what a metric means: levels that last, switches, winds and meters."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import at, chart, figures, point_at, press, solid_heights

DAY = 1440


def readout(page, name):
    return chart(page, name).locator(".readout > *")


def test_uneven_readings_a_cold_room_a_wind_and_a_fan(page, visit, site, device):
    uneven = [at(60 * hour, heat=4) for hour in range(23)] + [at(23 * 60 + n, heat=10) for n in range(61)]
    others = [at(10 * n, cold=n // 3 % 2, wind=(350, 10)[n % 2], fan=n // 48) for n in range(145)]
    metrics = {"wind": {"kind": "direction"}, "fan": {"kind": "state"}, "worked": {"formula": "celsius(heat)"}}
    site.add(device, uneven + others, metrics=metrics, primary=["wind"])
    visit(device=device, date="2024-05-01")
    expect(readout(page, "heat")).to_have_text(["min 4", "mean 4.25", "max 10"])
    expect(readout(page, "worked")).to_have_text(["min -15.5556", "mean -15.42", "max -12.2222"])
    expect(page.locator(".chart h3").first).to_have_text("wind")
    expect(readout(page, "cold")).to_have_text(["min 0", "mean 0.5", "max 1"])
    expect(readout(page, "wind")).to_have_text(["mean 0° N"])
    expect(readout(page, "fan")).to_have_text(["min 0", "mean 1", "max 2"])
    assert solid_heights(page, "heat", 630 / DAY)
    winds = [height for minute in range(600, 620, 2) for height in solid_heights(page, "wind", minute / DAY)]
    assert {round(height) for height in winds} == {0, 1} and not [one for one in winds if 0.15 < one < 0.85]
    assert max(solid_heights(page, "fan", 476 / DAY)) < 0.05


def test_a_logger_that_slows_down_has_no_gap(page, visit, site, device):
    minutes = [*range(0, 20 * DAY, 5), *range(20 * DAY, 31 * DAY + 1, 30)]
    site.add(device, [at(minute, heat=12 if 25 * DAY <= minute < 25.5 * DAY else 4) for minute in minutes])
    visit(device=device, month="2024-05")
    expect(readout(page, "heat")).to_have_text(["min 4", "mean 4.129", "max 12"])
    assert all(solid_heights(page, "heat", day / 31) for day in (10.1, 20.1, 25.25, 30.1))


def test_a_bucket_shows_its_mean_by_time_even_where_that_lies_below_its_readings(page, visit, site, device):
    """Each half hour's readings come in its last six minutes, and until then those of the one before hold."""
    ends = [(30 * n + minute, (10, 4)[n % 2]) for n in range(7 * 48) for minute in (24, 27)]
    site.add(device, [at(minute, heat=heat) for minute, heat in ends])
    visit(device=device, to="2024-05-07", **{"from": "2024-05-01"})
    point_at(page, "heat", 100.5 / (7 * 48))
    expect(figures(page, "heat")).to_have_text(["10", "5.2", "10"])


def test_a_heaters_outage_is_the_same_gap_at_every_zoom(page, visit, site, device):
    site.add(device, [at(minute, on=minute % 60 < 15) for minute in (*range(3 * DAY), *range(5 * DAY, 7 * DAY + 1))])
    visit(device=device, to="2024-05-07", **{"from": "2024-05-01"})
    expect(readout(page, "on")).to_have_text(["true for 30 h", "25% of the time"])
    assert [bool(solid_heights(page, "on", day / 7)) for day in (2.9, 3.1, 4.9, 5.1)] == [True, False, False, True]
    visit(device=device, zoom="2024-05-03T23:00Z_2024-05-04T01:00Z")
    expect(readout(page, "on").first).to_have_text("true for 15 min")
    assert [bool(solid_heights(page, "on", part)) for part in (0.1, 0.4, 0.6)] == [True, True, False]


def test_a_meter_is_offered_and_then_drawn_by_hour_day_and_month_beside_the_period_before(page, visit, site, device):
    """It counts 1 an hour in April and 2 in May, and is reset on 10 May."""
    april = [at(60 * hour, kwh=5000 + hour) for hour in range(-30 * 24, 0)]
    may = [at(60 * hour, kwh=5000 + 2 * hour if hour < 220 else 2 * (hour - 219)) for hour in range(31 * 24)]
    site.add(device, april + may, metrics={"kwh": {"unit": "kWh"}})
    visit(device=device, date="2024-05-02")
    press(page, "Treat as a meter")
    expect(readout(page, "kwh by hour")).to_have_text(["total 48 kWh"])
    expect(page.locator(".chart")).to_have_count(1)

    press(page, "Month")
    expect(readout(page, "kwh by day")).to_have_text(["total 1487 kWh"])
    point_at(page, "kwh by day", 9.5 / 31)
    expect(readout(page, "kwh by day")).to_have_text(["10 May", "48 kWh"])
    press(page, "With previous")
    legend = page.locator(".chart-legend li")
    expect(legend).to_have_text(["May 2024total 1487 kWh", "April 2024total 719 kWh"])
    point_at(page, "kwh by day", 9.5 / 31)
    expect(legend).to_have_text(["May 202410 May48 kWh", "April 202410 Apr24 kWh"])
    page.mouse.move(0, 0)
    expect(legend.first).to_contain_text("total")
    assert max(solid_heights(page, "kwh by day", 9.7 / 31)) == pytest.approx(1 / 1.12, abs=0.02)

    press(page, "With previous")
    press(page, "Year")
    expect(page).to_have_url(re.compile(r"year=2024$"))
    expect(readout(page, "kwh by month")).to_have_text(["total 2206 kWh"])
    point_at(page, "kwh by month", 105 / 366)
    expect(readout(page, "kwh by month")).to_have_text(["April 2024", "719 kWh"])
    with page.expect_download() as saved:
        press(page, "Download totals")
    assert saved.value.path().read_text("utf-8-sig").split()[4:6] == [
        "2024-04-01T00:00:00Z,719",
        "2024-05-01T00:00:00Z,1487",
    ]
    page.route("**/series?*", lambda route: route.abort(), times=1)
    page.get_by_label("Totals").select_option("No totals")
    expect(readout(page, "kwh")).to_have_text(["min 2", "max 5438", "total 2206 kWh"])

    page.get_by_label("Totals").select_option("Totals by day")
    page.get_by_role("link", name="Compare").click()
    expect(chart(page, "kwh by day").locator(".chart-legend b")).to_have_text(["2206 kWh"])


def test_a_rate_takes_its_time_and_the_unit_of_its_total_from_its_own_unit(page, visit, site, device):
    site.add(device, [at(10 * n, power=2, flow=3, drip=4) for n in range(145)])
    visit(device=device, date="2024-05-01")
    press(page, "Settings")
    for name, unit in (("power", "kW"), ("flow", "L/min"), ("drip", "L/min")):
        page.get_by_label(f"Unit of {name}").fill("W")
        press(page, f"More settings of {name}")
        page.get_by_role("group", name=name).get_by_label("Kind").select_option("rate")
        page.get_by_label(f"Unit of {name}").fill(unit)
    page.get_by_role("group", name="drip").get_by_label("Per", exact=True).fill("1h")
    press(page, "Save")
    expect(readout(page, "power by hour")).to_have_text(["total 48 kWh"])
    expect(readout(page, "flow by hour")).to_have_text(["total 4320 L"])
    expect(readout(page, "drip by hour")).to_have_text(["total 96"])

    press(page, "Settings")
    for name, unit in (("power", "W"), ("flow", "L/h"), ("drip", "L/s")):
        page.get_by_label(f"Unit of {name}").fill(unit)
    press(page, "Save")
    expect(readout(page, "power by hour")).to_have_text(["total 48 Wh"])
    expect(readout(page, "flow by hour")).to_have_text(["total 72 L"])
    expect(readout(page, "drip by hour")).to_have_text(["total 96"])


def test_a_rate_has_its_line_and_its_bars_and_the_day_before_lies_under_the_same_hours(page, visit, site, device):
    power = {"kind": "rate", "per": "1h", "unit": "W", "totalUnit": "Wh"}
    # The clocks of Berlin go forward on 31 March, which begins 31 days and an hour before 1 May in UTC.
    readings = [at(-32 * DAY - 60 + 20 * n, power=100 if n < 72 else 200 + (n == 105)) for n in range(145)]
    site.add(device, readings, timezone="Europe/Berlin", metrics={"power": power})
    visit(device=device, date="2024-03-31", previous="true")
    totals = chart(page, "power by hour").locator(".chart-legend b")
    expect(totals).to_have_text(["4600.33 Wh", "2400 Wh"])
    point_at(page, "power", 11 / 23)
    expect(chart(page, "power").locator(".when")).to_have_text(["12:00:00", "12:00:00"])
    expect(figures(page, "power")).to_have_text(["201 W", "100 W"])
