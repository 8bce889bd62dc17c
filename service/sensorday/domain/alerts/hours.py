"""The hours of the day in which a rule applies."""

import re
from collections.abc import Iterator
from datetime import datetime, time, timedelta, tzinfo

import msgspec

from sensorday.domain.errors import Invalid, shown
from sensorday.domain.times import DAY, HOUR, MINUTE, to_datetime, to_us

_TIME_OF_DAY = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9])|24:00")


class Hours(msgspec.Struct, frozen=True):
    """From `start` up to but excluding `end` on the wall clock, past midnight if `end` is the earlier."""

    start: time
    end: time

    @property
    def length_us(self) -> int:
        """On a day without a change of the clocks."""
        return ((self.end.hour - self.start.hour) * HOUR + (self.end.minute - self.start.minute) * MINUTE) % DAY

    def windows(self, start_us: int, end_us: int, zone: tzinfo) -> Iterator[tuple[int, int]]:
        """Each day's hours that touch the span, whole and in order."""
        day = to_datetime(start_us, zone).date() - timedelta(days=1)
        while (opens_us := to_us(datetime.combine(day, self.start, zone))) <= end_us:
            last_day = day + timedelta(days=self.end < self.start)
            closes_us = to_us(datetime.combine(last_day, self.end, zone))
            if closes_us > max(start_us, opens_us):
                yield opens_us, closes_us
            day += timedelta(days=1)


def parse_hours(start: str, end: str) -> Hours:
    hours = Hours(_time_of_day(start), _time_of_day(end))
    if hours.start == hours.end:
        raise Invalid("hours begin and end at the same time; leave hours out for a rule that applies all day")
    return hours


def _time_of_day(text: str) -> time:
    match = _TIME_OF_DAY.fullmatch(text)
    if match is None:
        raise Invalid(f"{shown(text)} is not a time of day; write it like 06:00 or 22:30")
    return time(int(match[1] or 0), int(match[2] or 0))
