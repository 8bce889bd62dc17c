"""How much a meter has counted, through false readings, resets and jitter.

Readings are false if the meter leaps away to them and leaps back to about where it was. Any other fall of over a tenth
is a reset, and after a smaller one only what passes the recent highest reading counts.
"""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low

import numpy as np

from sensorday.core.frames import INT64_LIMIT, Integers, Mask, integers, largest, strip_zeros
from sensorday.core.ranges import TimeRange
from sensorday.core.times import LATEST
from sensorday.query.meaning.held import Floats
from sensorday.query.meaning.values import NO_VALUES, TimedValues, join_values

# A meter has this many changes to come back in, and twice as many tell its usual step.
_RECENT = 10
# A rise depends on no more changes of the value than this after it. Those before it matter back to where no false
# readings overlap, which is seldom far.
_CHANGES_AFTER = _RECENT + 3
_MOST_CHANGES_BEFORE = 2000

_RESET_SHARE = 0.1
_STEPS_TO_A_LEAP = 20
# The first reading and the newest have only one neighbour, so it takes more to doubt them.
_LEAPS_AT_AN_END = 10
_BACK, _AHEAD = np.arange(-2 * _RECENT, 1), np.arange(1, _RECENT + 2)


class Meter:
    """Counts a range piece by piece. A meter may stand still for any number of readings, so it keeps only changes."""

    def __init__(self, span: TimeRange, restarts: Sequence[int]) -> None:
        """From each of the instants `restarts` on, readings are another meter's, and no earlier one matters."""
        self._counted_us, self._end_us, self._restarts = span.start_us, span.end_us, restarts
        self._changes = NO_VALUES

    def lacks(self, outside: TimedValues, uncounted: Sequence[TimedValues], *, earlier: bool) -> bool:
        """Whether a rise could depend on more than `outside`, the values at hand on one side of the range."""
        outside = outside.changes()
        if len(outside) >= (_MOST_CHANGES_BEFORE if earlier else _CHANGES_AFTER):
            return False
        if earlier:
            is_sure = ~_between(*_departures(outside), len(outside))[3 * _RECENT + 1 : -_RECENT - 1]
            if is_sure.sum() > _RECENT:
                return False
        # A meter that stands still needs no past, and what comes next matters only after a zero or a leap.
        recent = self._with(join_values(uncounted))[-5 * _RECENT :]
        return len(recent) > 1 and any(
            earlier or not one.units.all() or len(_leaps(one, np.arange(len(one) - 1)[-2 * _CHANGES_AFTER :])[0])
            for one in self._by_meter(recent)
        )

    def count(self, values: TimedValues, *, is_last: bool) -> TimedValues:
        """The rises that no later value can change, and that were not given before. `values` may repeat old ones."""
        changes, start_us = self._with(values), self._counted_us
        if is_last or len(changes) > _CHANGES_AFTER:
            known_us = LATEST if is_last else int(changes.times[-_CHANGES_AFTER])
            self._counted_us = max(start_us, min(known_us, self._end_us))
        self._changes = changes[max(changes.times.searchsorted(self._counted_us) - _MOST_CHANGES_BEFORE, 0) :]
        return join_values([_rises(one) for one in self._by_meter(changes)]).between(start_us, self._counted_us)

    def _with(self, values: TimedValues) -> TimedValues:
        if self._changes:
            values = join_values([self._changes, values.between(self._changes.times[-1] + 1, LATEST)])
        return values.changes(self._restarts)

    def _by_meter(self, changes: TimedValues) -> list[TimedValues]:
        cuts = sorted({0, *changes.times.searchsorted(self._restarts).tolist(), len(changes)})
        return [changes[low:high] for low, high in pairwise(cuts)]


def _rises(changes: TimedValues) -> TimedValues:
    """What one meter counted at each of its true changes."""
    origins, ends = [], [0]
    for origin, end in zip(*(one.tolist() for one in _departures(changes)), strict=True):
        if origin >= ends[-1]:  # Or the true readings between two equal false ones would be false.
            origins.append(origin)
            ends.append(end)
    if origins:
        changes = changes[np.flatnonzero(~_between(integers(origins), integers(ends[1:]), len(changes)))]
    units = changes.units if largest(changes.units) <= INT64_LIMIT // 2 else changes.units.astype(object)
    rises = np.diff(units, prepend=units[:1])
    if len(falls := np.flatnonzero(rises < 0)):
        resets = falls[-rises[falls] > _RESET_SHARE * abs(units[falls - 1])]
        rises[resets] = np.maximum(units[resets], 0)
        places = np.setdiff1d(_near(np.setdiff1d(falls, resets), np.arange(_RECENT), len(units)), resets)
        since = np.append(0, resets)[resets.searchsorted(places, "right")]
        highest = units[np.maximum(places[:, None] - _AHEAD[:-1], since[:, None])].max(axis=1)
        rises[places] = np.maximum(units[places] - highest, 0)
    steps = [step for step in rises[2 : _RECENT + 2].tolist() if step > 0]
    if steps and units[0] == 0 and units[1] > _LEAPS_AT_AN_END * _STEPS_TO_A_LEAP * median_low(steps):
        rises[1] = 0
    return TimedValues(changes.times, rises, changes.scale)


def _between(origins: Integers, ends: Integers, length: int) -> Mask:
    is_between, ahead = np.zeros(length, bool), origins[:, None] + _AHEAD
    is_between[ahead[ahead < ends[:, None]]] = True
    return is_between


def _near(places: Integers, offsets: Integers, length: int) -> Integers:
    """In order, all that lie at one of the offsets from one of the places."""
    near = np.unique(places[:, None] + offsets)
    return near[(near >= 0) & (near < length)]


def _leaps(changes: TimedValues, places: Integers) -> tuple[Integers, Floats]:
    """Those of the places from which the meter leaps, and what a leap is there.

    It must stand over a leap above zero, since one that is reset each day does come back to where it was.
    """
    moves = abs(changes.units[places + 1].astype(float) - changes.units[places].astype(float))
    places, moves = places[moves > _STEPS_TO_A_LEAP], moves[moves > _STEPS_TO_A_LEAP]
    if not len(places):
        return places, moves
    recent = changes.units[(places[:, None] + _BACK).clip(0)].astype(float)
    # A rise that passes the reading before last counts from there, so that the leap back from a zero is no step.
    steps, over_two = recent[:, 2:] - recent[:, 1:-1], recent[:, 2:] - recent[:, :-2]
    steps = np.where(over_two >= 0, np.minimum(steps, over_two), steps).clip(0)
    steps[steps > recent[:, -1:]] = 0  # Nor is the leap to a false high.
    counts = np.count_nonzero(steps, axis=1)
    usual = np.sort(steps, axis=1)[np.arange(len(places)), -1 - counts // 2]
    # Without a step, the reading needs three digits. If the meter has long gone to and fro it needs four, since a
    # pump's daily dose looks the same.
    last_digits = 10.0 ** (changes.scale - strip_zeros(changes.units[places], changes.scale)[1])
    leaps = np.where(counts > 0, _STEPS_TO_A_LEAP * usual, np.where(places < _RECENT, 99, 999) * last_digits)
    is_leap = np.minimum(moves, recent[:, -1]) > leaps
    return places[is_leap], leaps[is_leap]


def _departures(changes: TimedValues) -> tuple[Integers, Integers]:
    """The places from which the meter leaps away, and those at which it is back: its length if that is yet to come.

    It is back when it leaps to under half as far from its old reading as it has been since, and that is no reset. After
    a rise it must come closer, since a meter that is reset each day also leaps up and then down across two outages.
    """
    # False readings begin or end with a fall, or are the newest.
    falls = np.flatnonzero(np.append(changes.units[1:] < changes.units[:-1], True))
    origins, leaps = _leaps(changes, _near(falls, 1 - _AHEAD, len(changes) - 1))
    if not len(origins):
        return origins, origins
    count, ahead, leap = len(changes), origins[:, None] + _AHEAD, leaps[:, None]
    old, levels = (changes.units[one.clip(max=count - 1)].astype(float) for one in (origins[:, None], ahead))
    away, is_leap = abs(levels - old), abs(np.diff(levels)) > leap
    nearest = np.minimum.accumulate(away, axis=1)[:, :-1]
    is_near = away[:, 1:] < nearest / np.where(levels[:, :1] < old, 2, _STEPS_TO_A_LEAP)
    is_back = is_leap & is_near & (nearest > leap) & (levels[:, 1:] >= (1 - _RESET_SHARE) * old)
    ends = (ahead[:, 1:] * is_back).max(axis=1)
    # The newest readings wait for an ordinary step if they add half to a long count, faster than an outage explains.
    times, first = changes.times, (origins - 2 * _RECENT).clip(0)
    waits = (times[origins + 1] - times[origins]) * (origins - first) / (times[origins] - times[first]).clip(1)
    is_far = levels - old > np.maximum(old / 2, _LEAPS_AT_AN_END * leap * waits.clip(1)[:, None])
    is_waiting = is_far.all(axis=1) & (is_leap | (ahead[:, 1:] >= count)).all(axis=1) & (ahead[:, -1] >= count)
    ends[is_waiting & (origins > 0) & (old[:, 0] > _LEAPS_AT_AN_END * leaps)] = count
    return origins[ends > 0], ends[ends > 0]
