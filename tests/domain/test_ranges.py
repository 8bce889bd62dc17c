from datetime import UTC, date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensorday.core.errors import Invalid
from sensorday.core.ranges import RangeRequest, whole_days
from sensorday.core.times import parse_time, parse_zone, to_datetime

NOW = parse_time("2024-03-15T20:00Z")
ZONES = ["Asia/Kolkata", "Australia/Lord_Howe", "America/Havana", "America/Santiago", "Pacific/Apia", "America/Nuuk"]


@pytest.mark.parametrize(
    ("asked", "zone", "start", "end"),
    [
        ({}, "Asia/Tokyo", "2024-03-15T15:00Z", "2024-03-16T15:00Z"),
        ({"month": "2024-02"}, "UTC", "2024-02-01T00:00Z", "2024-03-01T00:00Z"),
        ({"month": "2023-12"}, "+05:30", "2023-11-30T18:30Z", "2023-12-31T18:30Z"),
        ({"date": "2024-03-10"}, "America/Havana", "2024-03-10T05:00Z", "2024-03-11T04:00Z"),
        ({"date": "2024-11-03"}, "America/Havana", "2024-11-03T04:00Z", "2024-11-04T05:00Z"),
        ({"date": "2024-04-06"}, "America/Santiago", "2024-04-06T03:00Z", "2024-04-07T04:00Z"),
        ({"date": "2011-12-30"}, "Pacific/Apia", "2011-12-30T10:00Z", "2011-12-30T10:00Z"),
        ({"start": "2011-12-30", "end": "2011-12-30"}, "Pacific/Apia", "2011-12-30T10:00Z", "2011-12-30T10:00Z"),
        ({"start": "2024-03-01T12:00Z", "end": "2024-03-01"}, "UTC", "2024-03-01T12:00Z", "2024-03-02T00:00Z"),
        ({"start": "2024-03-01 09:00:00 09:00"}, "UTC", "2024-03-01T00:00Z", "2024-03-15T20:00:00.000001Z"),
        ({"start": "2024-03-01 09:00", "end": "1709287200000"}, "UTC", "2024-03-01T09:00Z", "2024-03-01T10:00Z"),
        ({"start": "2030-01-01"}, "UTC", "2030-01-01T00:00Z", "2030-01-01T00:00Z"),
        ({"start": "2024-10-27T02:10", "end": "2024-10-27T02:20"}, "CET", "2024-10-27T00:10Z", "2024-10-27T01:20Z"),
    ],
)
def test_range_has_these_edges(asked, zone, start, end):
    span = RangeRequest(**asked).resolve(parse_zone(zone), NOW)
    assert (span.start_us, span.end_us) == (parse_time(start), parse_time(end))


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"date": "2024-03-01", "month": "2024-03"}, "one range"),
        ({"date": "2024-03-01", "end": "2024-03-02"}, "one range"),
        ({"date": "2024-03-01", "start": ""}, "one range"),
        ({"date": "20240301"}, "not a date"),
        ({"month": "2024-13"}, "not a month"),
        ({"start": "20240301"}, "date or an epoch"),
        ({"start": "2024"}, "date or an epoch"),
        ({"start": "yesterday"}, "not a time"),
        ({"start": "2024-03-02", "end": "2024-03-01"}, "swap"),
        ({"start": "1709287201", "end": "1709287200"}, "swap"),
    ],
)
def test_doubtful_range_is_refused(asked, cause):
    with pytest.raises(Invalid, match=cause):
        RangeRequest(**asked).resolve(UTC, NOW)


@pytest.mark.parametrize("name", ZONES)
def test_local_days_adjoin_and_hold_only_their_own_date(name):
    zone, previous_end = parse_zone(name), None
    for day in (date(2011, 1, 1) + timedelta(offset) for offset in range(14 * 366)):
        span = whole_days(day, day, zone)
        assert previous_end in (None, span.start_us)
        if span.start_us < (previous_end := span.end_us):
            assert to_datetime(span.start_us, zone).date() == to_datetime(span.end_us - 1, zone).date() == day


@given(st.dates(), st.sampled_from([*ZONES, "+19:00", "-19:00"]))
def test_any_date_gives_a_range_whose_edges_can_be_written(day, name):
    span = RangeRequest(date=day.isoformat()).resolve(parse_zone(name), NOW)
    assert to_datetime(span.start_us, span.zone) <= to_datetime(span.end_us, span.zone)
