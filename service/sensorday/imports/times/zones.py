"""The zone of a file's clock: stated behind a time, in a title or above the table, and checked against the rows.

A logger often states the offset that it was started with, and then follows summer time.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from sensorday.core.errors import Invalid
from sensorday.core.times import DAY, HOUR, MINUTE, parse_zone
from sensorday.imports.options import Question, choice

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


class _Step(NamedTuple):
    """The times of two neighbouring rows of a series, the older row first, and the step of the rows around them."""

    line: int
    start: int
    end: int
    usual: int

    def exceeds_usual_by(self, excess_us: int) -> bool:
        return _is_near(self.end - self.start - excess_us, self.usual)

    @property
    def shift(self) -> int:
        """1 or -1 if the clock seems to have been put an hour forward or back between the two, else 0."""
        return -1 if 0 < self.start - self.end <= HOUR or self.exceeds_usual_by(-HOUR) else self.exceeds_usual_by(HOUR)

    def shift_of(self, zone: tzinfo) -> int:
        """The same for the clocks of `zone`."""
        before, after = _offset(self.start, zone), _offset(self.end, zone, fold=int(self.shift < 0))
        return (after > before) - (after < before)


def choose_zone(stated: tzinfo, given: tzinfo | None, times: Callable[[], Iterable[ClockTime]]) -> tzinfo:
    """Raises a `Question` where the rows contradict the file, or do not decide between the file and the option."""
    if given is None:
        for step in _steps(times()) if isinstance(stated, timezone) else ():
            if step.shift:
                _check_is_no_clock_change(step, stated)
        return stated
    differing = (time for time in times() if _offsets(time.clock_us, given) != _offsets(time.clock_us, stated))
    if str(given) == str(stated) or (first := next(differing, None)) is None:
        return given
    # The rows show only whether a clock follows summer time, so they decide between a zone and one of its own offsets.
    seems_fixed = None
    for step in _steps(times()):
        for changing, fixed in ((given, stated), (stated, given)):
            if (shift := step.shift_of(changing)) and _has_offset(changing, fixed, step.start):
                if shift == step.shift:
                    return changing
                if step.exceeds_usual_by(0):
                    # A clock that changes also leaves its repeated hour evenly, so other rows may yet show a change.
                    seems_fixed = fixed
    if seems_fixed is None:
        raise zones_disagree(first.line, stated, given)
    return seems_fixed


def zones_disagree(line: int, stated: tzinfo, given: tzinfo) -> Question:
    return Question(
        f"line {line}: the file says that its times are in {stated}, you say {given}, and the rows do not show "
        "which is right",
        choice(f"{stated}, as the file says", "timezone", ""),
        choice(str(given), "ignore-file-zone", "true"),
    )


def _steps(times: Iterable[ClockTime]) -> Iterator[_Step]:
    """Each step of each series whose neighbouring steps say what is usual there. Rows may be newest first."""
    recent: dict[Hashable, deque[ClockTime]] = defaultdict(lambda: deque(maxlen=4))
    for time in times:
        rows = recent[time.series]
        rows.append(time)
        if len(rows) == 3:
            yield from _measured(rows[0], rows[1], [time.clock_us - rows[1].clock_us])
        elif len(rows) == 4:
            yield from _measured(
                rows[1], rows[2], [rows[1].clock_us - rows[0].clock_us, time.clock_us - rows[2].clock_us]
            )
    for rows in recent.values():
        if len(rows) > 2:
            yield from _measured(rows[-2], rows[-1], [rows[-2].clock_us - rows[-3].clock_us])


def _measured(first: ClockTime, second: ClockTime, around: list[int]) -> Iterator[_Step]:
    usual, other = around[0], around[-1]
    goes_back = (second.clock_us - first.clock_us) * usual < 0 < usual * other
    if 0 < abs(usual) < DAY and (goes_back or _is_near(other, usual)):
        older, newer = (first, second) if usual > 0 else (second, first)
        yield _Step(second.line, older.clock_us, newer.clock_us, abs(usual))


def _is_near(step: int, usual: int) -> bool:
    return abs(step - usual) <= min(abs(usual) / 2, 2 * MINUTE)


def _check_is_no_clock_change(step: _Step, stated: tzinfo) -> None:
    """A step that is an hour too long is as likely a gap, unless some zone changed its clocks just then."""
    start = clock_datetime(step.start)
    is_hour_back = step.end < step.start and step.exceeds_usual_by(-HOUR)
    changed = (zone for zone in _zones() if step.shift_of(zone) == step.shift and _has_offset(zone, stated, step.start))
    if is_hour_back or ((start.hour < 5 or start.hour > 20) and any(changed)):
        offset = offset_text(stated.utcoffset(None))
        raise Question(
            f"line {step.line}: the clock goes {'forward' if step.shift > 0 else 'back'} an hour after {start}, as for "
            f"summer time, though the file says {stated}; name the logger's zone (--timezone America/Vancouver)",
            choice(f"It keeps {stated} all year", "timezone", offset),
        )


@lru_cache(maxsize=1)
def _zones() -> list[ZoneInfo]:
    return [ZoneInfo(name) for name in available_timezones()]


def _has_offset(zone: tzinfo, stated: tzinfo, clock_us: int) -> bool:
    """Whether `zone` has the offset of `stated` in the winter or the summer of that year."""
    days = [datetime(clock_datetime(clock_us).year, month, 15) for month in (1, 7)]
    return any(zone.utcoffset(day) == stated.utcoffset(day) for day in days)


def _offsets(clock_us: int, zone: tzinfo) -> tuple[timedelta, timedelta]:
    """They differ in an hour that the clocks skip or repeat."""
    return _offset(clock_us, zone), _offset(clock_us, zone, fold=1)


def _offset(clock_us: int, zone: tzinfo, fold: int = 0) -> timedelta:
    return _offset_at(clock_us // (15 * MINUTE), zone, fold)


@lru_cache(maxsize=64)
def _offset_at(quarter_hour: int, zone: tzinfo, fold: int) -> timedelta:
    return zone.utcoffset(clock_datetime(quarter_hour * 15 * MINUTE).replace(fold=fold)) or timedelta()
