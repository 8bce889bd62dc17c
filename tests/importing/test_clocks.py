"""What the rows show about a logger's clock: its zone, the order of its dates, and the columns of its time."""

from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from sensorday.core.errors import Invalid

VANCOUVER, BERLIN = ZoneInfo("America/Vancouver"), ZoneInfo("Europe/Berlin")
SUMMER, WINTER = timezone(timedelta(hours=-7)), timezone(timedelta(hours=-8))
AUTUMN, SPRING = datetime(2020, 11, 1, 7, 30, tzinfo=UTC), datetime(2020, 3, 8, 8, 30, tzinfo=UTC)


def instants(start, minutes, count):
    return [start + timedelta(minutes=minutes * step) for step in range(count)]


def logged(times, clock, title="time", pattern="%F %T"):
    rows = "".join(f"{time.astimezone(clock).strftime(pattern)},{row}\n" for row, time in enumerate(times))
    return f"{title},t\n{rows}"


def iso(times):
    return [f"{time:%FT%TZ}" for time in times]


CHANGES = [(AUTUMN, "GMT -0700", SUMMER), (SPRING, "GMT-08:00", WINTER)]


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("minutes", [10, 30, 60])
@pytest.mark.parametrize(("start", "stated", "offset"), CHANGES)
def test_the_rows_decide_between_the_files_offset_and_the_given_zone(read, start, stated, offset, minutes, direction):
    times = instants(start - timedelta(hours=2), minutes, 420 // minutes)[::direction]
    for clock in (VANCOUVER, offset):
        assert read(logged(times, clock, f"Time {stated}"), zone=VANCOUVER).times == iso(times)
    assert read(logged(times, offset, f"Time {stated}"), zone=None).times == iso(times)
    with pytest.raises(Invalid, match=r"the clock goes (back|forward) an hour.*--timezone America"):
        read(logged(times, VANCOUVER, f"Time {stated}"), zone=None)


@pytest.mark.parametrize(("start", "stated", "offset"), CHANGES)
def test_a_zone_that_only_changes_its_clocks_at_the_same_hour_is_a_question(read, start, stated, offset):
    text = logged(instants(start - timedelta(hours=2), 30, 14), VANCOUVER, f"Time {stated}")
    with pytest.raises(Invalid, match="you say America/New_York"):
        read(text, zone=ZoneInfo("America/New_York"))


def test_six_rows_over_the_change_of_clocks(read):
    times = instants(AUTUMN, 30, 6)
    assert read(logged(times, VANCOUVER, '"Date Time, GMT -0700"'), zone=VANCOUVER).times == iso(times)


def test_an_outage_of_an_hour_is_no_change_of_clocks(read):
    times = instants(datetime(2020, 7, 5, 7, tzinfo=UTC), 30, 12)
    del times[4:6]
    assert read(logged(times, SUMMER, "Time GMT-07:00"), zone=None).times == iso(times)


@pytest.mark.parametrize("title", ["time zone, UTC+0000\ntime", "time_utc", "Time (GMT+00:00)", "Time (WET)"])
def test_a_file_and_an_option_that_the_rows_do_not_decide_between(read, title):
    text = logged(instants(datetime(2024, 7, 1, 21, tzinfo=UTC), 10, 2), UTC, title)
    with pytest.raises(Invalid, match=r"in UTC, you say America/Vancouver.*Leave out --timezone.*--ignore-file-zone"):
        read(text, zone=VANCOUVER)
    assert read(text, zone=None).times[0] == "2024-07-01T21:00:00Z"
    assert read(text, zone=VANCOUVER, ignore_file_zone=True).times[0] == "2024-07-02T04:00:00Z"


@pytest.mark.slow
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("minutes", [35, 45, 50, 70, 90, 120, 180])
def test_a_slow_logger_in_the_repeated_hour_keeps_its_rhythm(read, minutes, direction):
    start = datetime(2024, 10, 26, 12, tzinfo=UTC)
    for phase in range(0, minutes, 15):
        times = instants(start + timedelta(minutes=phase), minutes, 1440 // minutes)
        assert read(logged(times[::direction], BERLIN), zone=BERLIN).times == iso(times[::direction])
        # A file may also end or begin inside the hour.
        inside = [row for row, time in enumerate(times) if time.day == 27 and time.hour < 2]
        for part in (part for row in inside for part in (times[: row + 1], times[row:])):
            assert read(logged(part[::direction], BERLIN), zone=BERLIN).times == iso(part[::direction])


@pytest.mark.parametrize(("pattern", "start"), [("%m/%d/%y %H:%M", 5), ("%d/%m/%y %H:%M", 5), ("%d/%m/%Y %I:%M %p", 1)])
def test_the_only_order_of_dates_that_gives_an_even_step(read, pattern, start):
    times = instants(datetime(2019, 11, start, 13, tzinfo=UTC), 90, 48)
    for part in (times, times[::-1]):
        assert read(logged(part, UTC, pattern=pattern)).times == iso(part)


@pytest.mark.parametrize(
    "times",
    [
        ["01/02/2024 09:00", "01/03/2024 09:00", "01/04/2024 09:00"],
        ["01/02/2024 09:00", "01/02/2024 09:10", "01/03/2024 09:00", "01/03/2024 09:10"],
    ],
)
def test_days_that_may_be_months_stay_a_question(read, times):
    with pytest.raises(Invalid, match="--date-order"):
        read("time,t\n" + "".join(f"{time},1\n" for time in times))


CAMPBELL = "101,2024,258,2330,1\n101,2024,258,2400,2\n101,2024,259,30,3\n101,2024,259,100,4\n"


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("", {}),
        ("", {"time_columns": ("column2", "column3", "column4"), "time_format": "%Y %j %H%M"}),
        ("", {"time_format": "%Y %j %H%M"}),
        ("", {"columns": ("array", "year", "day", "hhmm", "t")}),
        ("Array,Year,DOY,Hour,t\n", {}),
    ],
)
def test_year_day_and_hhmm(read, header, options):
    times = instants(datetime(2024, 9, 14, 23, 30, tzinfo=UTC), 30, 4)
    assert read(header + CAMPBELL, **options).times == iso(times)


@pytest.mark.parametrize("text", ["2024,3,14,1\n2024,3,15,2\n", "2024,258,215\n2024,259,230\n"])
def test_other_numbers_are_not_taken_for_a_day_and_a_clock(read, text):
    with pytest.raises(Invalid, match="--time-column"):
        read(text)


@pytest.mark.parametrize("first", ["101,2024,258,2300,", "101,2024,258,2300"])
def test_a_first_row_without_its_value_is_no_header(read, first):
    result = read(f"{first}\n{CAMPBELL}")
    assert (result.times[0], result.values[1]) == ("2024-09-14T23:00:00Z", {"column1": 101, "column5": 1})


def test_arrays_with_other_columns_are_not_mixed(read):
    text = CAMPBELL + "102,2024,259,100,7\n"
    with pytest.raises(Invalid, match=r"arrays.*--metric-column"):
        read(text)
    assert read(text, metric_column="column1").values[-2:] == [{"101.column5": 4}, {"102.column5": 7}]


def test_a_pattern_does_not_cost_a_table_its_first_row(read):
    result = read("2024/074,1\n2024/075,2\n", time_columns=("column1",), time_format="%Y/%j")
    assert result.values == [{"column2": 1}, {"column2": 2}]


@pytest.mark.parametrize(
    "text",
    [
        "Date,Time of max,Max\n2024-03-14,14:10,9\n2024-03-15,15:20,8\n",
        "Date,Max,Time of max\n2024-03-14,9,2024-03-14 14:10\n2024-03-15,8,2024-03-15 15:20\n",
        "Year,Month,Day,Max Temp Time,Max\n2024,3,14,14:10,9\n2024,3,15,15:20,8\n",
    ],
)
def test_the_time_of_a_maximum_is_a_value(read, text):
    assert read(text).times == ["2024-03-14T00:00:00Z", "2024-03-15T00:00:00Z"]


def test_a_days_clock_time_away_from_its_date_is_a_question(read):
    with pytest.raises(Invalid, match='"15:20" in "Time"'):
        read("Date,Max,Time\n2024-03-14,9,14:10\n2024-03-15,8,15:20\n")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("time,ms,t\n2024-03-14 13:30:05,5,1\n2024-03-14 13:30:05,505,2\n", {}),
        ("Date,Time,t,Millitm\n2024-03-14,13:30:05,1,5\n2024-03-14,13:30:05,2,505\n", {}),
        ("ts,usec,t\n1710423005,5000,1\n1710423005,505000,2\n", {}),
        ("time,ms,t\n2024-03-14 13:30:05,5,1\n2024-03-14 13:30:05,505,2\n", {"time_columns": ("time", "ms")}),
    ],
)
def test_a_column_of_milliseconds_is_part_of_the_time(read, text, options):
    result = read(text, **options)
    assert result.times == ["2024-03-14T13:30:05.005000Z", "2024-03-14T13:30:05.505000Z"]
    assert result.values == [{"t": 1}, {"t": 2}]


def test_milliseconds_that_may_be_measured(read):
    text = "time,ms,t\n2024-03-14 13:30:05,12,1\n2024-03-14 13:30:06,14,2\n"
    with pytest.raises(Invalid, match=r"--time-column time --time-column ms.*--rename ms=ms"):
        read(text)
    assert read(text, renames={"ms": "ping"}).values[0] == {"ping": 12, "t": 1}
    assert read("time,ms\n2024-03-14 13:30:05,12\n").values == [{"ms": 12}]


def test_a_column_of_zone_names(read):
    rows = "2024-07-01 12:00,Europe/Berlin,1\n2024-07-01 12:00,Asia/Tokyo,2\n2024-07-01 12:00,Mars/Base,3\n"
    result = read(f"time,timezone,t\n{rows}", zone=None)
    assert (result.times, result.questions) == (["2024-07-01T10:00:00Z", "2024-07-01T03:00:00Z"], {})
    assert result.values == [{"t": 1}, {"t": 2}] and result.refused[0].startswith('line 4: "Mars/Base"')
    assert read(f"time_utc,timezone,t\n{rows}", zone=None).times[0] == "2024-07-01T12:00:00Z"
