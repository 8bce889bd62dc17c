from decimal import Decimal

import pytest

from tests.support.contract import at
from tests.support.service import columns, device_path

DAY = {"date": "2024-03-01"}
MIDNIGHT_MS = 1709251200000
HOUR_MS = 3_600_000


def test_every_bucket_has_every_statistic_cold_and_packed(server, device):
    server.post(device, [at("00:00:00", t=20), at("01:00:00", t=-0.25), at("07:59:59", t=10.1), at("16:00:00", t=1)])
    expected = {
        "count": [3, 0, 1],
        "min": [Decimal("-0.25"), None, 1],
        "max": [20, None, 1],
        "mean": [Decimal("9.95"), None, 1],
        "sum": [Decimal("29.85"), None, 1],
        "first": [20, None, 1],
        "last": [Decimal("10.1"), None, 1],
    }
    for _ in range(2):
        series = server.get(device, "series", interval="8h", stats=",".join(expected), **DAY)
        assert series["time"] == [MIDNIGHT_MS + hours * HOUR_MS for hours in (0, 8, 16)]
        assert columns(series) == {"t": expected}


def test_series_follows_late_data(server, device):
    for count, time in enumerate(["10:00:00", "09:00:00", "10:00:01"], 1):
        server.post(device, at(time, t=1))
        assert server.get(device, "series", interval="1d", stats="count", **DAY)["metrics"]["t"]["count"] == [count]


@pytest.mark.parametrize("span", [DAY, {"month": "2024-03"}, {"start": "2023-03-02", "to": "2024-03-01"}])
def test_default_is_min_mean_max_in_some_hundreds_of_buckets(embedded, device, span):
    embedded.post(device, at("10:00:00", t=1))
    series = embedded.get(device, "series", **span)
    assert list(series["metrics"]["t"]) == ["min", "mean", "max", "gaps"]
    assert 300 <= len(series["time"]) == len(series["metrics"]["t"]["mean"]) <= 1000


def test_buckets_begin_at_local_midnight_and_hold_only_the_range(server, device):
    server.post(device, [at("00:35:00", t=1), at("00:50:00", t=2), at("01:30:00", t=3), at("01:45:00", t=4)])
    span = {"start": "2024-03-01T00:45Z", "to": "2024-03-01T01:45Z", "tz": "Asia/Kolkata"}
    series = server.get(device, "series", interval="1h", stats="sum", **span)
    assert series["time"] == [MIDNIGHT_MS + HOUR_MS // 2, MIDNIGHT_MS + 3 * HOUR_MS // 2]
    assert columns(series) == {"t": {"sum": [2, 3]}}


def test_raw_has_an_entry_for_each_reading(server, device):
    server.post(device, [at("00:00:00", a=1) | {"dataId": 1}, at("00:00:00", b=2) | {"dataId": 2}, at("01:00:00", a=3)])
    series = server.get(device, "series", interval="raw", **DAY)
    assert series["time"] == [MIDNIGHT_MS, MIDNIGHT_MS, MIDNIGHT_MS + HOUR_MS]
    assert columns(series) == {"a": {"value": [1, None, 3]}, "b": {"value": [None, 2, None]}}
    assert columns(server.get(device, "series", interval="raw", metric="b", **DAY)) == {"b": {"value": [2]}}


def test_booleans_count_and_text_is_left_out(server, device):
    server.post(device, [at("10:00:00", door=True, s="ok", t=4), at("11:00:00", door=False, s="ok", t="error")])
    asked = {"interval": "1d", "stats": "mean", **DAY}
    assert columns(server.get(device, "series", **asked)) == {"door": {"mean": [0.5]}, "t": {"mean": [4]}}
    series = server.get(device, "series", metric=["s", "nope"], **asked)
    assert columns(series) == {"s": {"mean": [None]}, "nope": {"mean": [None]}}
    assert ['"nope"' in series["warnings"][0], '"s" is text' in series["warnings"][1]] == [True, True]


def test_huge_values_keep_their_digits_and_never_overflow(server, device):
    huge = int("9" * 38)
    server.post(device, [at("10:00:00", t=huge), at("11:00:00", t=huge), at("12:00:00", t=1e-38)])
    stats = columns(server.get(device, "series", interval="1d", stats="min,max,sum", **DAY))["t"]
    assert stats == {"min": [Decimal("1e-38")], "max": [huge], "sum": [Decimal("2e38")]}


def test_day_without_data_has_empty_buckets(server, device):
    server.post(device, at("10:00:00", t=1))
    series = server.get(device, "series", date="2024-03-05", interval="12h", metric="t", stats="count,max")
    assert (columns(series), series["warnings"]) == ({"t": {"count": [0, 0], "max": [None, None]}}, [])


def test_csv_has_a_column_for_each_statistic_and_local_times(server, device):
    server.post(device, at("00:00:00", t=20.5, **{"=x": 100}))
    asked = {"interval": "12h", "stats": "mean,count", "format": "csv", "tz": "Asia/Tokyo", **DAY}
    assert server.http.get(device_path(device) + "/series", params=asked).content.decode().splitlines() == [
        "\ufefftime,'=x.mean,'=x.count,t.mean,t.count",
        "2024-03-01T00:00:00+09:00,100,1,20.5,1",
        "2024-03-01T12:00:00+09:00,,0,,0",
    ]


def test_series_past_two_million_points_is_refused(embedded, device):
    embedded.post(device, at("10:00:00", t=1))
    for span in ({"month": "2024-03", "stats": "min"}, {"start": "2024-03-01", "to": "2024-03-08"}):
        assert "2,000,000" in embedded.get(device, "series", 400, interval="1s", **span)["detail"]
    largest = embedded.get(device, "series", interval="1s", stats="count", start=1709251200, to=1711251200)
    assert len(largest["time"]) == 2_000_000


def test_csv_is_one_body_so_that_the_bound_on_waiting_answers_counts_it(embedded, device):
    embedded.post(device, at("23:59:59", t=1.5))
    answer = embedded.http.get(device_path(device) + "/series", params={"interval": "1s", "format": "csv", **DAY})
    lines = answer.text.splitlines()
    assert (len(lines), lines[-1]) == (86_401, "2024-03-01T23:59:59Z,1.5,1.5,1.5")
    assert int(answer.headers["content-length"]) == len(answer.content)


def set_up(server, path, status=200, **settings):
    answer = server.http.patch(path, json=settings)
    assert answer.status_code == status, answer.text
    return answer.json()


def test_a_group_says_what_its_metrics_mean_and_series_give_totals_by_the_calendar(server, device):
    power = {"kind": "rate", "per": "1h", "unit": "W", "totalUnit": "Wh"}
    meanings = {"kwh": {"kind": "counter", "unit": "kWh"}, "power": power, "wind": {"kind": "direction"}}
    set_up(server, f"/v1/groups/{device}", metrics=meanings, primary=["kwh"])
    shown = set_up(server, device_path(device), group=device, timezone="Europe/Berlin")
    assert shown["effectivePrimary"] == ["kwh"]
    # Every six hours from the last two days of February, of which the second is a Thursday, to Tuesday.
    first_ms = MIDNIGHT_MS - 49 * HOUR_MS
    readings = [
        {"ts": first_ms + 6 * n * HOUR_MS, "kwh": 100 + n, "power": 500, "wind": (350, 10)[n % 2], "on": n % 4 == 0}
        for n in range(28)
    ]
    server.post(device, readings)
    span = {"start": "2024-02-29", "to": "2024-03-05", "stats": "total,timeMean,mean"}
    months = server.get(device, "series", interval="1mo", summary=True, **span)
    assert (months["interval"], months["time"]) == ("1mo", [first_ms - 27 * 24 * HOUR_MS, MIDNIGHT_MS - HOUR_MS])
    totals = {name: one["total"] for name, one in months["metrics"].items()}
    assert totals == {"kwh": [4, 20], "on": [21_600, 108_000], "power": [12_000, 60_000], "wind": [None, None]}
    alone = server.get(device, "series", interval="1mo", **span | {"stats": "total"})
    assert {name: one["total"] for name, one in alone["metrics"].items()} == totals
    assert months["metrics"]["wind"] == {"total": [None, None], "timeMean": [0, 0], "mean": [0, 0], "gaps": []}
    assert months["summary"]["power"] == {
        "kind": "rate",
        "count": 24,
        "min": 500,
        "max": 500,
        "timeMean": 500,
        "total": 72_000,
        "totalUnit": "Wh",
        "before": 500,
        "onlyRises": False,
    }
    weeks = server.get(device, "series", interval="1w", metric=["kwh", "wind"], **span)
    assert (weeks["time"][0], weeks["metrics"]["kwh"]["total"]) == (first_ms - 48 * HOUR_MS, [16, 8])
    assert weeks["warnings"] == ['"wind" is a direction, which has no total; set its kind']
    asked = {"interval": "1y", "metric": "kwh", "stats": "total", "month": "2024-03", "format": "csv"}
    lines = server.http.get(device_path(device) + "/series", params=asked).text.splitlines()
    assert lines[1:] == ["2024-01-01T00:00:00+01:00,20"]
    assert server.get(device, "")["metrics"]["power"]["inherited"] == ["unit", "kind", "per", "totalUnit"]


def test_gaps_are_the_same_raw_and_in_buckets(embedded, device):
    minutes = [*range(600), *range(900, 1440)]
    embedded.post(device, [{"ts": MIDNIGHT_MS + minute * 60_000, "t": 4} for minute in minutes])
    for interval in ("raw", "1m", "1d", "1y"):
        gaps = embedded.get(device, "series", interval=interval, **DAY)["metrics"]["t"]["gaps"]
        assert gaps == [[MIDNIGHT_MS + 599 * 60_000, MIDNIGHT_MS + 900 * 60_000]]


def test_a_metric_that_only_rises_is_pointed_out_until_it_has_a_kind(embedded, device):
    hours = [{"ts": MIDNIGHT_MS + n * HOUR_MS, "kwh": 3000 + n, "t": abs(n - 12), "same": 1} for n in range(24)]
    embedded.post(device, hours)

    def pointed_out():
        summary = embedded.get(device, "series", summary=True, start="2024-03-01T15:00Z", to="2024-03-01")["summary"]
        return [name for name, one in summary.items() if one["onlyRises"]]

    assert pointed_out() == ["kwh"]
    set_up(embedded, device_path(device), metrics={"kwh": {"kind": "gauge"}})
    assert pointed_out() == []


def test_a_counter_does_not_leap_at_a_calibration(embedded, device):
    embedded.post(device, [{"ts": MIDNIGHT_MS + n * HOUR_MS, "kwh": n} for n in range(10)])
    calibration = [{"from": "2024-03-01T04:30:00Z", "offset": 40_000}]
    set_up(embedded, device_path(device), metrics={"kwh": {"kind": "counter", "calibration": calibration}})
    assert embedded.get(device, "series", interval="1d", stats="total", **DAY)["metrics"]["kwh"]["total"] == [8]


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [({"kind": "rate"}, 'needs "per"'), ({"kind": "meter"}, "counter"), ({"kind": "rate", "per": "hour"}, "5m")],
)
def test_a_meaning_that_could_give_no_total_is_refused(embedded, device, settings, remedy):
    assert remedy in set_up(embedded, device_path(device), 400, metrics={"m": settings})["detail"]


@pytest.mark.parametrize("interval", ["raw", "1d", "1w", "1mo", "1y"])
def test_every_kind_answers_for_empty_ranges_and_at_the_ends_of_time(embedded, device, interval):
    kinds = ("gauge", "state", "counter", "amount", "rate", "direction")
    set_up(embedded, device_path(device), reportsEvery="1m", metrics={one: {"kind": one, "per": "1h"} for one in kinds})
    embedded.post(device, [at(f"10:00:0{n}", **dict.fromkeys(kinds, n * 10**37)) for n in (1, 2, 2, 0, 3)])
    asked = {"interval": interval, "metric": kinds, "summary": True, "tz": "-11:00"}
    asked |= {} if interval == "raw" else {"stats": "total,timeMean,mean"}
    for span in ({"from": MIDNIGHT_MS, "to": MIDNIGHT_MS}, {"month": "0001-01"}, {"month": "9999-12"}):
        summary = embedded.get(device, "series", **asked, **span)["summary"]
        assert {(one["count"], one["timeMean"], one["total"]) for one in summary.values()} == {(0, None, None)}
        embedded.http.get(device_path(device) + "/series", params=asked | span | {"format": "csv"}).raise_for_status()
    summary = embedded.get(device, "series", **asked, start="2024-02-29", to="2024-03-01")["summary"]
    assert [summary[one]["total"] for one in ("counter", "amount")] == [Decimal("3e37"), Decimal("6e37")]
