"""Lengths of time as settings give them: a whole number and s, m, h or d."""

import re

from sensorday.domain.errors import Invalid, shown
from sensorday.domain.times import DAY, HOUR, MINUTE, SECOND

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND}
_DURATION = re.compile(r"([0-9]{1,10})([smhd])")
_LONGEST_DAYS = 36_500


def parse_duration(text: str, *, allow_zero: bool = False) -> int:
    """In microseconds."""
    if (match := _DURATION.fullmatch(text)) is None:
        raise Invalid(f"{shown(text)} is not a duration; write a whole number and s, m, h or d, such as 5m or 800d")
    duration_us = int(match[1]) * _UNITS[match[2]]
    if duration_us > _LONGEST_DAYS * DAY or not (duration_us or allow_zero):
        raise Invalid(f"the duration {shown(text)} is out of range; use {int(not allow_zero)}s to {_LONGEST_DAYS}d")
    return duration_us


def format_duration(duration_us: int) -> str:
    """In the largest unit that divides its whole seconds."""
    whole_us = duration_us - duration_us % SECOND
    return (
        next(f"{whole_us // size}{unit}" for unit, size in _UNITS.items() if whole_us % size == 0) if whole_us else "0s"
    )
