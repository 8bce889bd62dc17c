"""Time zones as files state them: behind a time, in a column's title, or in a line above the table."""

import re
from collections.abc import Hashable
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from sensorday.domain.errors import Invalid
from sensorday.domain.times import parse_zone

# Left out because they name several zones: BST, CST, IST, AST.
_ABBREVIATIONS = dict(
    re.findall(
        r"([A-Z]+)(\S+)",
        "GMT+0 WET+0 WEST+1 CET+1 CEST+2 MEZ+1 MESZ+2 EET+2 EEST+3 JST+9 KST+9 AEST+10 AEDT+11 NZST+12 NZDT+13 "
        "EST-5 EDT-4 CDT-5 MST-7 MDT-6 PST-8 PDT-7 HST-10",
    )
)
_OFFSET = re.compile(r"(?<![a-z])(?:UTC|GMT) ?([+-]\d\d?(?::?\d\d)?)(?![\d.])|[( ]([+-]\d\d:?\d\d)\b", re.IGNORECASE)
_UTC = re.compile(r"(?:(?<![A-Za-z])(?i:utc|gmt)|(?<=[a-z])(?:UTC|Utc)|(?<=^date)utc)(?![A-Za-z]| ?[+\d-])")
_NAME = re.compile(r"[A-Z][a-z]+(?:/[A-Z][A-Za-z_-]+)+(?:\+?\d+)?")
_LABEL = re.compile(r"time ?_?zone|zeitzone|fuseau|タイムゾーン|时区", re.IGNORECASE)
_CLOCK_ZERO = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


class ClockTime(NamedTuple):
    """A row's wall-clock time, before it has a zone."""

    line: int
    series: Hashable
    """Equal for the rows of one device and metric."""
    clock_us: int


def clock_us(local: datetime) -> int:
    """A wall-clock time as microseconds since 1970 on that same clock."""
    return (local - _CLOCK_ZERO) // _MICROSECOND


def clock_datetime(time_us: int) -> datetime:
    return _CLOCK_ZERO + timedelta(microseconds=time_us)


def offset_text(offset: timedelta | None) -> str:
    """As `--timezone` takes it: `+01:00`."""
    minutes = (offset or timedelta()) // timedelta(minutes=1)
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def read_zone(text: str) -> tzinfo | None:
    """An offset, a zone's name or an abbreviation that means one thing; else None."""
    try:
        return parse_zone(_ABBREVIATIONS.get(text.upper(), text.upper().replace(" ", "")))
    except Invalid:
        return None


def zone_in_title(title: str) -> tzinfo | None:
    """The zone in a title such as `Date Time, GMT-04:00`, `timestamp_utc` or `Time (Europe/Berlin)`."""
    title = title.replace("−", "-").replace("–", "-")
    for name in _NAME.findall(title):
        if zone := read_zone(name):
            return zone
    if found := _OFFSET.search(title):
        return read_zone(found[1] or found[2])
    return read_zone("UTC") if _UTC.search(title) else None


def zone_in_heading(title: str, lines_above: list[str]) -> tzinfo | None:
    """The zone in the time's title, also as in `Time (EDT)`, or in a line such as `Time zone: UTC+8` above it."""
    if zone := zone_in_title(title):
        return zone
    named = [word for word in re.findall(r"[A-Z]{3,4}", title) if word in _ABBREVIATIONS]
    if len(named) == 1:
        return read_zone(named[0])
    for line in lines_above:
        if (label := _LABEL.search(line)) and (zone := zone_in_title(line[label.end() :])):
            return zone
    return None
