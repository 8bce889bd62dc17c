"""The zone of a file's clock, when the file states one.

A logger often states the offset that it was started with, and then follows summer time. So what a file states is
checked against its rows, and against `--timezone` if that is given.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from sensorday.domain.times import DAY, HOUR, MINUTE
from sensorday.importer.questions import Question, choice
from sensorday.importer.times.zones import ClockTime, clock_datetime, offset_text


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


def choose_zone(stated: tzinfo, given: tzinfo | None, times: Iterable[ClockTime]) -> tzinfo:
    """Raises a `Question` where the rows contradict the file, or do not decide between the file and the option."""
    if given is not None and str(given) == str(stated):
        return given
    differs: list[ClockTime] = []
    follows: set[tzinfo] = set()
    runs_through: set[tzinfo] = set()

    def compared() -> Iterator[ClockTime]:
        for time in times:
            if given and not differs and _offset(time.clock_us, given) != _offset(time.clock_us, stated):
                differs.append(time)
            yield time

    for step in _steps(compared()):
        if given is None:
            if step.shift and isinstance(stated, timezone):
                _check_is_no_clock_change(step, stated)
            continue
        for zone in (given, stated):
            if (shift := step.shift_of(zone)) and shift == step.shift:
                follows.add(zone)
            elif shift and step.exceeds_usual_by(0):
                runs_through.add(zone)
    if given is None:
        return stated
    if len(follows) == 1:
        return follows.pop()
    # A clock that ignores a zone's change proves the other zone only if that is one of the first one's two offsets.
    if len(runs_through) == 1 and not follows and differs:
        wrong, right = (given, stated) if given in runs_through else (stated, given)
        if _has_offset(wrong, right, differs[0].clock_us):
            return right
    if differs:
        raise zones_disagree(differs[0].line, stated, given)
    return given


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


def _check_is_no_clock_change(step: _Step, stated: timezone) -> None:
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


def _offset(clock_us: int, zone: tzinfo, fold: int = 0) -> timedelta:
    return _offset_at(clock_us // (15 * MINUTE), zone, fold)


@lru_cache(maxsize=64)
def _offset_at(quarter_hour: int, zone: tzinfo, fold: int) -> timedelta:
    return zone.utcoffset(clock_datetime(quarter_hour * 15 * MINUTE).replace(fold=fold)) or timedelta()
