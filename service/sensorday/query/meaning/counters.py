"""How much a meter has counted, through false readings, resets and jitter.

A fall of over a tenth is a reset, and after a smaller one only what passes the recent highest reading counts.
"""

from collections.abc import Sequence
from datetime import tzinfo
from itertools import pairwise

import numpy as np

from sensorday.core.frames import INT64_LIMIT, integers, largest
from sensorday.core.ranges import TimeRange
from sensorday.core.times import LATEST
from sensorday.query.meaning import false_readings as false
from sensorday.query.meaning.false_readings import LEEWAY, RECENT, RESET_SHARE, STEPS_FROM_ZERO
from sensorday.query.meaning.values import NO_VALUES, TimedValues, join_values

# A rise depends on no more changes of the value than this after it. Those before it matter back to where no false
# readings overlap, which is seldom far.
_CHANGES_AFTER = RECENT + 3
_MOST_CHANGES_BEFORE = 2000
_ROLLOVERS = 2**16, 2**32


class Meter:
    """Counts a range piece by piece. A meter may stand still for any number of readings, so it keeps only changes."""

    def __init__(self, span: TimeRange, restarts: Sequence[int]) -> None:
        """From each of the instants `restarts` on, readings are another meter's, and no earlier one matters."""
        self._counted_us, self._end_us, self._restarts = span.start_us, span.end_us, restarts
        self._changes, self._zone = NO_VALUES, span.zone

    def lacks(self, outside: TimedValues, uncounted: Sequence[TimedValues], *, earlier: bool) -> bool:
        """Whether a rise could depend on more than `outside`, the values at hand on one side of the range."""
        outside = outside.changes()
        if len(outside) >= (_MOST_CHANGES_BEFORE if earlier else _CHANGES_AFTER):
            return False
        if earlier:
            is_sure = ~false.between(*false.departures(outside, self._zone), len(outside))[4 * RECENT + 2 : -RECENT - 1]
            if is_sure.sum() > RECENT:
                return False
        values = join_values(uncounted)
        if len((last := values[-100 * RECENT :]).changes()) > 5 * RECENT:  # Spares a busy meter a pass over them all.
            values = last
        # A meter that stands still needs no past, and what comes next matters only after a zero or a leap.
        recent = self._with(values)[-5 * RECENT :]
        return len(recent) > 1 and any(
            earlier
            or not one.units.all()
            or len(false.find_leaps(one, np.arange(len(one) - 1)[-2 * _CHANGES_AFTER :])[0])
            for one in self._by_meter(recent)
        )

    def count(self, values: TimedValues, *, is_last: bool) -> TimedValues:
        """The rises that no later value can change, and that were not given before. `values` may repeat old ones."""
        changes, start_us = self._with(values), self._counted_us
        if is_last or len(changes) > _CHANGES_AFTER:
            known_us = LATEST if is_last else int(changes.times[-_CHANGES_AFTER])
            self._counted_us = max(start_us, min(known_us, self._end_us))
        self._changes = changes[max(changes.times.searchsorted(self._counted_us) - _MOST_CHANGES_BEFORE, 0) :]
        rises = join_values([_rises(one, self._zone) for one in self._by_meter(changes)])
        return rises.between(start_us, self._counted_us)

    def _with(self, values: TimedValues) -> TimedValues:
        if self._changes:
            values = join_values([self._changes, values.between(self._changes.times[-1] + 1, LATEST)])
        return values.changes(self._restarts)

    def _by_meter(self, changes: TimedValues) -> list[TimedValues]:
        cuts = sorted({0, *changes.times.searchsorted(self._restarts).tolist(), len(changes)})
        return [changes[low:high] for low, high in pairwise(cuts)]


def _rises(changes: TimedValues, zone: tzinfo) -> TimedValues:
    """What one meter counted at each of its true changes."""
    origins, ends = [], [0]
    for origin, end in zip(*(one.tolist() for one in false.departures(changes, zone)), strict=True):
        if origin >= ends[-1]:  # Or the true readings between two equal false ones would be false.
            origins.append(origin)
            ends.append(end)
    if origins:
        changes = changes[~false.between(integers(origins), integers(ends[1:]), len(changes))]
    units = changes.units if largest(changes.units) <= INT64_LIMIT // 2 else changes.units.astype(object)
    rises, back = np.empty_like(units), np.arange(1, RECENT + 1)
    rises[:1] = 0
    np.subtract(units[1:], units[:-1], out=rises[1:])
    if len(falls := np.flatnonzero(rises < 0)):
        resets = falls[-rises[falls] > RESET_SHARE * abs(units[falls - 1])]
        rises[resets] = np.maximum(units[resets], 0)
        for limit in (one * 10**changes.scale for one in _ROLLOVERS):
            for place in resets[(units[resets - 1] < limit) & (units[resets - 1] > 0.99 * limit)].tolist():
                # It rolled over if that makes an ordinary step after an ordinary wait.
                rest, recent = limit - int(units[place - 1]), slice(max(place - RECENT, 0), place)
                waits = np.diff(changes.times[recent.start : place + 1])
                is_ordinary = (
                    rest + int(rises[place]) <= 2 * int(rises[recent].max()) and waits[-1] <= 2 * waits[:-1].max()
                )
                rises[place] += rest * (bool(is_ordinary) and not false.crosses_midnight(changes, place - 1, zone))
        places = np.setdiff1d(false.near(np.setdiff1d(falls, resets), back - 1, len(units)), resets)
        since = np.append(0, resets)[resets.searchsorted(places, "right")]
        highest = units[np.maximum(places[:, None] - back, since[:, None])].max(axis=1)
        rises[places] = np.maximum(units[places] - highest, 0)
    # A first zero has no reading to come back to. It is false if the meter leaps from it at once.
    if len(units) > 2 and units[0] == 0 and 0 < STEPS_FROM_ZERO * int(rises[2 : RECENT + 2].max()) < units[1]:
        waits = np.diff(changes.times[: RECENT + 2])
        rises[1] *= int(waits[0] > waits[1:].min() + LEEWAY or units[2] < units[1] / 2)
    return TimedValues(changes.times, rises, changes.scale)
