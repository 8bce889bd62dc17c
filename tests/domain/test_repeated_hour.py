from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensorday.core.errors import Invalid
from sensorday.core.local_times import candidates, resolve_repeated
from sensorday.core.times import HOUR, MINUTE, SECOND, parse_time, to_datetime

BERLIN = ZoneInfo("Europe/Berlin")
TURNS = {
    "Europe/Berlin": "2024-10-27T01:00Z",
    "Australia/Lord_Howe": "2024-04-06T15:00Z",
    "America/Havana": "2024-11-03T05:00Z",
    "America/Santiago": "2024-04-07T03:00Z",
}


def on_the_wall(instants, zone):
    return [candidates(to_datetime(instant, zone).replace(tzinfo=None), zone) for instant in instants]


@given(
    st.sampled_from(list(TURNS)), st.sampled_from([1, 5, 10, 15, 20]), st.integers(0, 1199), st.sampled_from([1, -1])
)
def test_log_that_runs_through_the_hour_is_settled_in_either_order(name, minutes, phase, step):
    turn = parse_time(TURNS[name]) + phase * SECOND
    instants = list(range(turn - 3 * HOUR, turn + 3 * HOUR, minutes * MINUTE))[::step]
    assert resolve_repeated(on_the_wall(instants, ZoneInfo(name))) == instants


@given(st.sampled_from(list(TURNS)), st.integers(-70, 70), st.integers(1, 6), st.integers(1, 10), st.integers(-60, 300))
def test_live_batch_of_any_size_gets_its_true_times(name, minute, count, minutes, delay):
    newest = parse_time(TURNS[name]) + minute * MINUTE
    instants = [newest - back * minutes * MINUTE for back in reversed(range(count))]
    assert resolve_repeated(on_the_wall(instants, ZoneInfo(name)), newest + delay * SECOND) == instants


# In Berlin that day, 02:00 to 03:00 is 00:00 to 01:00 UTC and then 01:00 to 02:00 UTC.
@pytest.mark.parametrize(
    ("clock", "arrival", "utc"),
    [
        ("02:30", "00:31", "00:30"),
        ("02:30", "01:31", "01:30"),
        ("02:30", "09:00", "?"),
        ("02:55 02:05", "01:05", "00:55 01:05"),
        ("02:55 02:05", None, "00:55 01:05"),
        ("02:45 02:15", "01:15", "00:45 01:15"),
        ("02:20 02:10", "00:20", "00:20 00:10"),
        ("02:20 02:10", "01:20", "01:20 01:10"),
        ("02:50 02:10", "00:50", "00:50 00:10"),
        ("02:10 02:20", None, "? ?"),
        ("01:00 02:00 02:00 03:00", None, "23:00 00:00 01:00 02:00"),
        ("03:00 02:00 02:00 01:00", None, "02:00 01:00 00:00 23:00"),
        ("01:00 02:00 03:00", None, "23:00 ? 02:00"),
        ("01:50 02:10", None, "23:50 00:10"),
        ("02:50 03:10", None, "01:50 02:10"),
        ("01:50 02:10 02:10 02:40 02:40 02:10 02:10", None, "23:50 00:10 00:10 00:40 00:40 01:10 01:10"),
        ("01:50 02:10 02:40 02:20 02:50 02:30 03:10", None, "23:50 ? ? ? ? ? 02:10"),
    ],
)
def test_cases(clock, arrival, utc):
    times = [candidates(datetime.fromisoformat(f"2024-10-27T{time}"), BERLIN) for time in clock.split()]
    settled = resolve_repeated(times, arrival and parse_time(f"2024-10-27T{arrival}Z"))
    assert " ".join("?" if one is None else f"{to_datetime(one):%H:%M}" for one in settled) == utc


def test_skipped_time_is_refused():
    with pytest.raises(Invalid, match="skipped"):
        candidates(datetime(2024, 3, 31, 2, 30), BERLIN)
