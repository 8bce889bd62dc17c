from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensorday.core.errors import Invalid
from sensorday.core.numbers import parse_number
from sensorday.core.times import EARLIEST, LATEST, format_time, parse_time, parse_zone
from sensorday.ingest.timestamps import Arrivals

TEN_O_CLOCK = 1_709_287_200_000_000
ZONES = ["UTC", "Asia/Kathmandu", "America/St_Johns", "Europe/Amsterdam", "Pacific/Kiritimati", "-09:30"]


@given(st.integers(EARLIEST, LATEST), st.sampled_from(ZONES))
def test_written_instant_reads_back_in_any_zone(time_us, zone):
    assert parse_time(format_time(time_us, parse_zone(zone))) == time_us


@given(st.integers(10**14, 10**17 - 1), st.integers(0, 999))
def test_epoch_is_told_apart_by_size_and_kept_to_the_microsecond(time_us, nanoseconds):
    whole = time_us * 1000 + nanoseconds
    for digits in (0, 3, 6, 9):
        number = parse_number(f"{whole}e-{digits}")
        assert parse_time(number) == parse_time(str(number)) == time_us
        assert parse_time(whole // 10**digits) == whole // 10**digits * 10**digits // 1000


@given(st.integers(0, 4 * 10**15), st.integers(-14 * 60, 14 * 60), st.sampled_from("Tt "), st.sampled_from(["", " "]))
def test_offset_is_honoured(time_us, minutes, separator, gap):
    moment = (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=time_us)).astimezone(
        timezone(timedelta(minutes=minutes))
    )
    assert parse_time(moment.strftime(f"%Y-%m-%d{separator}%H:%M:%S.%f{gap}%z")) == time_us


@given(st.text("0123456789-:.,TZ+ e", max_size=32))
def test_any_text_is_a_time_within_the_calendar_or_a_clear_error(text):
    try:
        parsed = parse_time(text)
    except Invalid as error:
        assert "; " in str(error)
    else:
        assert isinstance(parsed, datetime) or EARLIEST <= parsed <= LATEST


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-03-01T10:00Z", TEN_O_CLOCK),
        ("2024-03-01t10:00:00z", TEN_O_CLOCK),
        ("2024-03-01 10:00:00 UTC", TEN_O_CLOCK),
        ("2024-03-01T19+09", TEN_O_CLOCK),
        ("20240301T100000Z", TEN_O_CLOCK),
        (" 2024-03-01T10:00:00,5Z\n", TEN_O_CLOCK + 500_000),
        ("2024-03-01T10:00:00.9999999Z", TEN_O_CLOCK + 999_999),
        ("2024-03-01 10:00:00", datetime(2024, 3, 1, 10)),
        ("2024-03-01", datetime(2024, 3, 1)),
    ],
)
def test_usual_spellings(text, expected):
    assert parse_time(text) == expected


@pytest.mark.parametrize(
    "given",
    [
        *("", "noon", "01/03/2024 10:00", "2024-02-30T10:00Z", "2024-03-01T25:00Z", "2024-03-01T09.5Z"),
        *("2024-03-01+09:00", "2024-03-01T10:00+09:99", "2024-03-01T10:00+25:00", "2024-03-01T10:00 CET"),
        *("2024-W09-5", "0001-01-01T00:00+09:00", "２０２４-03-01", True, [1], 10**30),
    ],
)
def test_doubtful_time_is_refused(given):
    with pytest.raises(Invalid, match="ISO 8601"):
        parse_time(given)


@pytest.mark.parametrize(
    ("name", "written"),
    [("utc", "UTC"), ("+00:00", "UTC"), ("asia/tokyo", "Asia/Tokyo"), (" 0530", "UTC+05:30"), ("GMT-4", "UTC-04:00")],
)
def test_zone_is_written_in_a_form_that_reads_back(name, written):
    assert str(parse_zone(name)) == written
    assert parse_zone(written) == parse_zone(name)


@pytest.mark.parametrize("name", ["", "Berlin", "Europe", "../UTC", "localtime", "+24:00", "9"])
def test_unknown_zone_is_refused(name):
    with pytest.raises(Invalid, match="Europe/Berlin"):
        parse_zone(name)


def test_arrival_times_never_repeat_unless_the_clock_is_set_back():
    arrivals = Arrivals()
    clock = [TEN_O_CLOCK + offset for offset in (0, 0, 1, 100, -(10**9))]
    firsts = [arrivals.reserve(now_us, 3, now_us) - TEN_O_CLOCK for now_us in clock]
    assert firsts == [0, 3, 6, 100, -(10**9)]
