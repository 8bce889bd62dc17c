"""One metric of one device as a rule sees it: valid, calibrated values, read through the query service."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np

from sensorday.alerts.evaluation.excursions import (
    Excursion,
    Flags,
    limit_excursions,
    outside,
    peak_of,
    state_excursions,
)
from sensorday.alerts.evaluation.excused import NOTHING_EXCUSED, Excused, excused_by
from sensorday.alerts.rules.model import Limit, State, Unless, as_state
from sensorday.core.devices import TEXT
from sensorday.core.frames import Column, Frame, Integers, integers, join_frames
from sensorday.core.hours import Span
from sensorday.core.ranges import TimeRange
from sensorday.core.times import DAY, EARLIEST, HOUR, LATEST, MINUTE, SECOND
from sensorday.fleet.activity import GAPS_KEPT, Activity
from sensorday.query.device_view import DeviceView

# Times are often cut to the second, so a clock is not taken to be ahead, or put back, by less than this.
CLOCK_SLACK = 2 * SECOND
LOOK_BACK = 31 * DAY
"""The start of an excursion is sought no further back. Readings that are later than this, and older than the rule,
raise no alert."""
MARGINS = (10 * MINUTE, 3 * HOUR, 2 * DAY, LOOK_BACK)
"""How far to look for a reading, in turn."""

_FEW_READINGS = 2000
_NO_VALUES = Column(integers([]), integers([]), 0)


@dataclass(frozen=True, slots=True)
class History:
    condition: Limit | State
    zone: tzinfo
    times: Integers
    received: Integers
    """Unless arrivals were asked for, one that is later than its reading's time may be given as that time."""
    bad: Flags
    resolving: Flags
    units: Integers
    scale: int = 0
    flag: "History | None" = None
    """That of the condition's `unless`, from before the first bad value on."""

    def part(self, rows: slice | Integers) -> "History":
        columns = {name: getattr(self, name)[rows] for name in ("times", "received", "bad", "resolving", "units")}
        return replace(self, **columns)

    def evaluate(self, now_us: int) -> tuple[list[Excursion], Excursion | None]:
        """The excursions, and the one that the newest readings begin and that has not yet lasted for `for`."""
        excused = self.excused(now_us)
        if isinstance(self.condition, Limit):
            return limit_excursions(self.condition, self.times, self.units, self.scale, self.zone, excused)
        return state_excursions(self.condition, self.times, self.bad, now_us, self.zone, excused)

    def later_part(self, excursion: Excursion, from_us: int) -> Excursion | None:
        """What the readings that were taken and arrived from `from_us` on show of it. None if they have no bad one."""
        is_later = (np.minimum(self.times, self.received) >= from_us) & (self.times >= excursion.since_us)
        later = self.part(np.flatnonzero(is_later & self.bad & (self.times < (excursion.until_us or LATEST))))
        if not len(later.times):
            return None
        since_us, limit = int(later.times[0]), self.condition
        peak = peak_of(limit, later.units, self.scale) if isinstance(limit, Limit) else excursion.peak
        return Excursion(since_us, max(since_us, excursion.fired_us), excursion.until_us, peak)

    def excused(self, now_us: int) -> Excused:
        if not self.flag or not self.condition.unless:
            return NOTHING_EXCUSED
        return excused_by(self.condition.unless, self.flag.times, self.flag.bad, int(self.times.max(initial=now_us)))

    def by_slow_clock(self, lag_us: int) -> "History":
        """Without what the device had sent for the times that its clock, put back by `lag_us`, goes through again."""
        is_prompt = self.received - self.times < lag_us // 2
        last_us = self.times[is_prompt].max(initial=EARLIEST)
        came_later = self.received > self.received[is_prompt].max(initial=EARLIEST)
        is_put_back = (self.times[came_later] < last_us).any()
        return self.part(~is_prompt | (self.times <= last_us - lag_us)) if is_put_back else self

    def foreseen(self, reports_every_us: int | None, now_us: int) -> list[Excursion]:
        """The excursions, with those of a bad value whose next was overdue, going by the readings' own times."""
        for_us, gaps = self.condition.for_us, np.diff(self.times, append=now_us)
        if isinstance(self.condition, State) or not (for_us or self.flag):
            return self.evaluate(now_us)[0]

        def is_overdue(row: int) -> bool:
            earlier = Activity(gaps=tuple(-(-gaps[max(row - GAPS_KEPT, 0) : row] // SECOND)))
            return bool(gaps[row] > earlier.overdue_after_us(reports_every_us))

        # Only a gap longer than one of the two before it can be overdue, which spares a look at most.
        is_longer = gaps > np.minimum(np.append(0, gaps)[:-1], np.append((0, 0), gaps)[:-2]) * 5 // 4
        rows = integers([row for row in np.flatnonzero(self.bad & is_longer).tolist() if is_overdue(row)])
        # Such a value counts as if it had been sent again within its gap.
        excused = self.excused(now_us)
        lasted = integers([excused.after(time_us, for_us) for time_us in self.times[rows].tolist()])
        again = np.minimum(self.times[rows] + gaps[rows] - 1, lasted)
        held = self.part(np.insert(np.arange(len(gaps)), rows + 1, rows))
        found, _ = replace(held, times=np.insert(self.times, rows + 1, again)).evaluate(now_us)
        return [
            replace(one, fired_us=excused.after(one.since_us, for_us)) if one.fired_us in again else one
            for one in found
        ]


async def read_history(
    view: DeviceView, condition: Limit | State, start_us: int, end_us: int, *, with_arrivals: bool = False
) -> History:
    span, name = TimeRange(start_us, max(start_us + 1, end_us), view.zone), condition.metric

    async def read(*, whole: bool) -> Frame:
        return join_frames([frame async for frame in view.frames(span, [name], whole=whole)])

    whole = with_arrivals or (isinstance(condition, State) and TEXT in (await view.metric(name)).value_types)
    frame = await read(whole=whole)
    if not whole and len(frame) <= _FEW_READINGS and (frame.times > frame.received + CLOCK_SLACK).any():
        frame = await read(whole=True)  # Exact arrivals tell better when a fast clock was put right.
    numbers = frame.numbers().get(name, _NO_VALUES)
    if isinstance(condition, Limit):
        rows, units = numbers.rows, numbers.units
        bad = outside(condition, units, numbers.scale)
        resolving = ~outside(condition, units, numbers.scale, to_resolve=True)
    else:
        rows = units = frame.rows_with(name)
        bad = _has_state(frame, numbers, condition)[rows]
        resolving = ~bad
    history = History(
        condition, view.zone, frame.times[rows], frame.received[rows], bad, resolving, units, numbers.scale
    )
    history = _with_clock_put_right(history, start_us)
    if condition.unless and history.bad.any():
        return replace(
            history, flag=await _read_flag(view, condition.unless, int(history.times[history.bad][0]), end_us)
        )
    return history


async def arrivals_of(read: Callable[..., Awaitable[History]], last_us: int) -> Activity:
    """When the values up to `last_us` arrived. A device may send them more rarely than it reports."""
    for margin_us in MARGINS:
        history, activity = await read(last_us - margin_us, with_arrivals=True), Activity()
        seconds, newest = np.unique(history.received[::-1] // SECOND, return_index=True)
        lag_changes = np.diff(seconds * SECOND - history.times[::-1][newest], prepend=0)
        for second, change_us in zip(seconds.tolist(), lag_changes.tolist(), strict=True):
            activity.note_arrival(second * SECOND, change_us)
        if len(activity.gaps) == GAPS_KEPT:
            break
    return activity


async def excused_spans(view: DeviceView, condition: Limit | State, start_us: int, end_us: int) -> list[Span]:
    """The times that the condition's `unless` excuses, cut to a span that ends no later than now."""
    if not condition.unless or start_us >= end_us:
        return []
    flag = await _read_flag(view, condition.unless, start_us, end_us)
    spans = excused_by(condition.unless, flag.times, flag.bad, end_us).spans
    return [(max(first_us, start_us), min(last_us, end_us)) for first_us, last_us in spans if last_us > start_us]


async def _read_flag(view: DeviceView, unless: Unless, start_us: int, end_us: int) -> History:
    """From a value early enough to tell a stretch that excuses time after `start_us` from one that is used up."""
    needed_us = start_us - unless.at_most_us - unless.grace_us
    for margin_us in MARGINS:
        flag = await read_history(view, unless.state, max(needed_us - margin_us, EARLIEST), end_us)
        if not flag.bad.any() or flag.times[0] <= needed_us:
            break
    return flag


def _has_state(frame: Frame, numbers: Column, state: State) -> Flags:
    wanted, texts = as_state(state.equals), frame.texts().get(state.metric, _NO_VALUES)
    has_it = np.zeros(len(frame), np.bool_)
    if not isinstance(wanted, str) and (units := wanted * 10**numbers.scale).denominator == 1:
        has_it[numbers.rows] = numbers.units == int(units)
    matching = {text for text in set(texts.units) if as_state(text) == wanted}
    has_it[texts.rows] = [text in matching for text in texts.units]
    return has_it


def _with_clock_put_right(history: History, start_us: int) -> History:
    """Once a clock that was ahead is put back, the readings that it dated ahead count at their arrival."""
    if not (history.times > history.received + CLOCK_SLACK).any():
        return history
    as_taken = history.part(np.minimum(history.times + CLOCK_SLACK, history.received).argsort(kind="stable"))
    steps_back = np.flatnonzero(np.diff(as_taken.times) < -CLOCK_SLACK)
    if not len(steps_back):
        return history
    times, end = as_taken.times, steps_back[-1] + 1
    times[:end] = np.minimum(np.minimum(times[:end], as_taken.received[:end]), times[end])
    order = times.argsort(kind="stable")
    return as_taken.part(order[times[order] >= min(start_us, times[end])])
