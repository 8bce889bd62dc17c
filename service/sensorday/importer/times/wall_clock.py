"""Wall-clock times into instants as the rows stream past, holding back only those of a repeated hour."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, time, tzinfo
from functools import lru_cache
from itertools import pairwise

from sensorday.domain.errors import Invalid
from sensorday.domain.local_times import Candidates, candidates, resolve_repeated
from sensorday.domain.times import DAY, MINUTE, day_start, to_datetime, utc_date
from sensorday.importer.entries import Row
from sensorday.importer.options import RepeatedHour
from sensorday.importer.questions import Question, choice
from sensorday.importer.times.zones import clock_us, offset_text

# With more rows than this in the repeated hour, the clock's step back shows among them.
_FEW_ROWS = 8


@dataclass(slots=True)
class _Series:
    before: tuple[int, ...] = ()
    """The last two instants before the rows that are held."""
    held: list[tuple[Row, Candidates, tzinfo]] = field(default_factory=list)
    after: list[tuple[Row, int]] = field(default_factory=list)


class WallClock:
    def __init__(self, fallback: RepeatedHour | None) -> None:
        """`fallback` is the pass of the repeated hour to take where the rows do not show it."""
        self._fallback = fallback
        self._series: dict[tuple[str | None, str | None], _Series] = {}

    @property
    def is_holding(self) -> bool:
        return any(series.held for series in self._series.values())

    def add(self, row: Row, local: datetime, zone: tzinfo) -> Iterator[Row]:
        """The rows whose instant is known now, which may be none or many."""
        try:
            pair = _candidates(local, zone)
        except Invalid:
            raise _skipped(row.line, local, zone) from None
        key = row.draft.device_id, row.series
        series = self._series.get(key) or self._series.setdefault(key, _Series())
        if pair[0] != pair[1]:
            if series.after or (series.held and abs(pair[0] - series.held[0][1][0]) > DAY):
                yield from self._release(series)
            series.held.append((row, pair, zone))
        elif series.held:
            series.after.append((row, pair[0]))
            if len(series.after) == 2:
                yield from self._release(series)
        else:
            row.draft.time, series.before = pair[0], (*series.before[-1:], pair[0])
            yield row

    def finish(self) -> Iterator[Row]:
        for series in self._series.values():
            if series.held:
                yield from self._release(series)

    def _release(self, series: _Series) -> Iterator[Row]:
        pairs, after = [pair for _, pair, _ in series.held], [instant for _, instant in series.after]
        for (row, pair, zone), instant in zip(series.held, _instants(series.before, pairs, after), strict=True):
            if instant is None and self._fallback is None:
                raise _repeated(row.line, pair, zone)
            row.draft.time = pair[self._fallback == "second"] if instant is None else instant
            yield row
        for row, instant in series.after:
            row.draft.time = instant
            yield row
        series.before, series.held, series.after = tuple(after), [], []


def _instants(before: tuple[int, ...], pairs: list[Candidates], after: list[int]) -> list[int | None]:
    """The instants of the rows of a repeated hour, from their order and that of up to two rows on each side."""
    if len(pairs) <= _FEW_ROWS and len(before) + len(pairs) + len(after) > 2:
        # A slow logger's clock need not step back, but only one reading of its times keeps its rhythm.
        turns = [(turn, newest_first) for turn in range(len(pairs) + 1) for newest_first in (False, True)]
        readings = {tuple(pair[(n >= turn) != flip] for n, pair in enumerate(pairs)) for turn, flip in turns}
        if len(even := [one for one in readings if _is_even([*before, *one, *after])]) == 1:
            return list(even[0])
    lead, tail = [(instant, instant) for instant in before[-1:]], [(instant, instant) for instant in after[:1]]
    return resolve_repeated([*lead, *pairs, *tail])[len(lead) :][: len(pairs)]


def _is_even(instants: list[int]) -> bool:
    steps = [later - earlier for earlier, later in pairwise(instants)]
    return bool(steps[0]) and max(steps) - min(steps) <= min(abs(steps[0]) / 10, 5 * MINUTE)


def _candidates(local: datetime, zone: tzinfo) -> Candidates:
    """On most days the clocks do not change, and subtracting the offset is three times as fast as asking the zone."""
    time_us = clock_us(local)
    offset_us = steady_offset(time_us // DAY, zone)
    return candidates(local, zone) if offset_us is None else (time_us - offset_us, time_us - offset_us)


@lru_cache(maxsize=4096)
def steady_offset(day: int, zone: tzinfo) -> int | None:
    """The microseconds that the clocks are ahead of UTC on a local day counted from 1970; None if they change in it."""
    date = utc_date(day)
    edges = (datetime.combine(date, edge.replace(fold=fold), zone) for edge in (time.min, time.max) for fold in (0, 1))
    return day * DAY - day_start(date, zone) if len({edge.utcoffset() for edge in edges}) == 1 else None


def _skipped(line: int, local: datetime, zone: tzinfo) -> Question:
    offset = offset_text(zone.utcoffset(local))
    return Question(
        f"line {line}: {local} does not exist in {zone}, where the clocks skipped it, so this logger keeps one offset "
        f"all year; give that one, as in --timezone={offset}",
        [choice(f"It keeps UTC{offset} all year", "timezone", offset)],
    )


def _repeated(line: int, pair: Candidates, zone: tzinfo) -> Question:
    winter = to_datetime(pair[1], zone)
    offset = offset_text(winter.utcoffset())
    return Question(
        f"line {line}: {winter.replace(tzinfo=None)} happened twice in {zone}, and the order of the rows does not say "
        f"which is meant; add --timezone={offset} if this logger ignores summer time, "
        "or --repeated-hour first or second",
        (
            choice(f"It keeps UTC{offset} all year", "timezone", offset),
            choice("The first time, before the clocks went back", "repeated-hour", "first"),
            choice("The second time", "repeated-hour", "second"),
        ),
    )
