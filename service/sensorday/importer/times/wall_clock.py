"""Wall-clock times into instants as the rows stream past, holding back only those of a repeated hour."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time, tzinfo
from functools import lru_cache

from sensorday.domain.errors import Invalid
from sensorday.domain.local_times import Candidates, candidates, settle
from sensorday.domain.times import DAY, SECOND, day_start, to_datetime
from sensorday.importer.entries import Row
from sensorday.importer.options import RepeatedHour


@dataclass(slots=True)
class _Series:
    zone: tzinfo
    before: Candidates | None = None
    held: list[tuple[Row, Candidates]] = field(default_factory=list)


class WallClock:
    def __init__(self, unsettled: RepeatedHour | None) -> None:
        self._unsettled = unsettled
        self._series: dict[tuple[str | None, str | None], _Series] = {}

    def add(self, row: Row, local: datetime, zone: tzinfo) -> Iterator[Row]:
        """The rows whose instant is known now, which may be none or many."""
        try:
            pair = _candidates(local, zone)
        except Invalid:
            raise _skipped(row.line, local, zone) from None
        key = row.draft.device_id, row.series
        series = self._series.get(key) or self._series.setdefault(key, _Series(zone))
        is_clear = pair[0] == pair[1]
        if series.held and (is_clear or abs(pair[0] - series.held[0][1][0]) > DAY):
            yield from self._release(series, pair if is_clear else None)
        if is_clear:
            row.draft.time, series.before = pair[0], pair
            yield row
        else:
            series.held.append((row, pair))

    def finish(self) -> Iterator[Row]:
        for series in self._series.values():
            yield from self._release(series, None)

    def _release(self, series: _Series, after: Candidates | None) -> Iterator[Row]:
        held, series.held = series.held, []
        lead = [series.before] if series.before else []
        series.before = None
        instants = settle([*lead, *(pair for _, pair in held), *([after] if after else [])])[len(lead) :]
        for (row, pair), instant in zip(held, instants, strict=False):
            if instant is None and self._unsettled is None:
                raise _repeated(row.line, pair, series.zone)
            row.draft.time = pair[self._unsettled == "second"] if instant is None else instant
            yield row


def _candidates(local: datetime, zone: tzinfo) -> Candidates:
    """On most days the clocks do not change, and adding to midnight takes a third of the time of asking the zone."""
    midnight = _steady_midnight(local.date(), zone)
    if midnight is None:
        return candidates(local, zone)
    instant = midnight + (local.hour * 3600 + local.minute * 60 + local.second) * SECOND + local.microsecond
    return instant, instant


@lru_cache(maxsize=4096)
def _steady_midnight(day: date, zone: tzinfo) -> int | None:
    edges = (datetime.combine(day, edge.replace(fold=fold), zone) for edge in (time.min, time.max) for fold in (0, 1))
    return day_start(day, zone) if len({edge.utcoffset() for edge in edges}) == 1 else None


def _skipped(line: int, local: datetime, zone: tzinfo) -> Invalid:
    return Invalid(
        f"line {line}: {local} does not exist in {zone}, where the clocks skipped it, so this logger keeps one offset "
        f"all year; give that one, as in --timezone={_offset(local.replace(tzinfo=zone))}"
    )


def _repeated(line: int, pair: Candidates, zone: tzinfo) -> Invalid:
    winter = to_datetime(pair[1], zone)
    return Invalid(
        f"line {line}: {winter.replace(tzinfo=None)} happened twice in {zone}, and the order of the rows does not say "
        f"which is meant; add --timezone={_offset(winter)} if this logger ignores summer time, "
        "or --repeated-hour first or second"
    )


def _offset(moment: datetime) -> str:
    text = moment.strftime("%z")
    return f"{text[:3]}:{text[3:5]}"
