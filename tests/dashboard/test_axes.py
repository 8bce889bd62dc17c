"""Axis labels are drawn on a canvas, so these call the modules that work them out."""

from datetime import date, timedelta
from zoneinfo import ZoneInfo

from sensorday.core.times import day_start, parse_time


def call(page, module, name, cases):
    script = "async ([module, name, cases]) => (await import(module).then((all) => cases.map((c) => all[name](...c))))"
    return page.evaluate(script, [f"./assets/js/{module}.js", name, cases])


def test_the_browser_and_the_service_agree_on_when_days_begin(page, site):
    # Clocks there change by half an hour, skip midnight, or repeat it.
    zones = ("Europe/Berlin", "Australia/Lord_Howe", "America/Santiago", "America/Havana", "Asia/Kathmandu")
    days = [(date(2023, 1, 1) + timedelta(offset), zone) for zone in zones for offset in range(365)]
    page.goto(site.url)
    starts = call(page, "time/zones", "dayStart", [[str(day), zone] for day, zone in days])
    assert starts == [day_start(day, ZoneInfo(zone)) // 1000 for day, zone in days]


def test_ticks_stand_on_round_local_times(page, site):
    expected = {
        ("2024-10-26T23:00Z", "2024-10-27T03:00Z"): ["01:00", "02:00\nUTC+2", "02:00\nUTC+1", "03:00"],
        ("2024-03-30T23:00Z", "2024-03-31T03:00Z"): ["00:00", "01:00", "03:00", "04:00"],
        ("2024-10-26T22:00Z", "2024-10-27T22:00Z"): ["00:00", "06:00", "12:00", "18:00"],
        ("2024-10-25T22:00Z", "2024-10-28T23:00Z"): ["26 Oct", "27 Oct", "28 Oct"],
        ("2023-09-30T22:00Z", "2024-02-15T00:00Z"): ["Oct", "Nov", "Dec", "2024", "Feb"],
    }
    views = [
        {"start": parse_time(start) / 1000, "end": parse_time(end) / 1000, "zone": "Europe/Berlin"}
        for start, end in expected
    ]
    page.goto(site.url)
    ticks = call(page, "charts/time-axis", "timeTicks", [[view, 5] for view in views])
    assert [[tick["label"] for tick in axis] for axis in ticks] == list(expected.values())


def test_a_bar_of_a_day_or_a_month_has_its_name_under_its_middle(page, site):
    def ms(time):
        return parse_time(time + "Z") / 1000

    days = {"start": ms("2024-11-29T12:00"), "end": ms("2024-12-02T00:00"), "zone": "UTC"}
    months = {"start": ms("2024-11-01T00:00"), "end": ms("2025-02-01T00:00"), "zone": "UTC"}
    page.goto(site.url)
    ticks = call(page, "charts/time-axis", "timeTicks", [[days, 20, "day"], [months, 20, "month"]])
    assert [[(tick["label"], tick["time"]) for tick in axis] for axis in ticks] == [
        [("29 Nov", ms("2024-11-29T18:00")), ("30 Nov", ms("2024-11-30T12:00")), ("1 Dec", ms("2024-12-01T12:00"))],
        [("Nov", ms("2024-11-16T00:00")), ("Dec", ms("2024-12-16T12:00")), ("Jan\n2025", ms("2025-01-16T12:00"))],
    ]


def test_value_labels_are_short_and_never_rounded(page, site):
    expected = [
        ([[17.5, 20, 22.5], 2.5], ["17.5", "20.0", "22.5"]),
        ([[0, 25_000, 50_000], 25_000], ["0", "25k", "50k"]),
        ([[101_320, 101_330], 10], ["101320", "101330"]),
        ([[0.004, 0.0045], 0.0005], ["0.0040", "0.0045"]),
        ([[1e19, 1.5e19], 5e18], ["1e+19", "1.5e+19"]),
    ]
    page.goto(site.url)
    assert call(page, "charts/value-axis", "valueLabels", [case for case, _ in expected]) == [
        text for _, text in expected
    ]
