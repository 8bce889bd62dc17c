"""Which of a meter's readings are false: it leaps away to them, and leaps back to about where it was.

A meter that is reset each day can do that by chance, and is believed.
"""

from datetime import tzinfo

import numpy as np

from sensorday.core.frames import Integers, Mask, strip_zeros
from sensorday.core.times import DAY, MINUTE, day_start, to_datetime
from sensorday.query.meaning.held import Floats
from sensorday.query.meaning.values import TimedValues

RECENT = 10
"""A meter has this many changes to come back in. Twice as many tell its usual step, and three times its resets."""
RESET_SHARE = 0.1
STEPS_FROM_ZERO = 200
"""A meter may well count this many of its steps in a day, or in its first rise."""
LEEWAY = 90 * MINUTE
"""By how much the first reading after a reset may be late, summer time included."""

_STEPS_TO_A_LEAP = 20
_LEAPS_IN_A_DAY = STEPS_FROM_ZERO / _STEPS_TO_A_LEAP
# For a small meter at its highest reading. A new solar meter that is read each hour makes few steps by its first night.
_STEPS_TO_A_FALSE_ZERO = 4
# A logger that restarts reads zero for no longer than this.
_RESTART = 20 * MINUTE
# A reading has come back, but for jitter, at this share of the old one.
_SAME_SHARE = 0.999
_BACK, _AHEAD = np.arange(-2 * RECENT, 1), np.arange(1, RECENT + 2)
_AROUND = np.arange(-3 * RECENT - 1, RECENT + 2)


def between(origins: Integers, ends: Integers, length: int) -> Mask:
    is_between, ahead = np.zeros(length, bool), origins[:, None] + _AHEAD
    is_between[ahead[ahead < ends[:, None]]] = True
    return is_between


def near(places: Integers, offsets: Integers, length: int) -> Integers:
    """In order, all that lie at one of the offsets from one of the places."""
    found = np.unique(places[:, None] + offsets)
    return found[(found >= 0) & (found < length)]


def find_leaps(changes: TimedValues, places: Integers) -> tuple[Integers, Floats, Mask]:
    """Those of the places from which the meter leaps, what a leap is there, and whether it is small: under 200 steps.

    It must stand over a leap above zero, since one that is reset each day does come back to where it was.
    """
    moves = abs(changes.units[places + 1].astype(float) - changes.units[places].astype(float))
    least = np.where(changes.units[places + 1] == 0, _STEPS_TO_A_FALSE_ZERO, _STEPS_TO_A_LEAP)
    places, moves, least = (one[moves > least] for one in (places, moves, least))
    if not len(places):
        return places, moves, moves > 0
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
    leaps = np.where(counts > 0, _STEPS_TO_A_LEAP * usual, np.where(places < RECENT, 99, 999) * last_digits)
    is_small = recent[:, -1] < _LEAPS_IN_A_DAY * leaps
    leaps = np.where(is_small & (counts > 0) & (recent[:, -1] == recent.max(axis=1)), least * usual, leaps)
    is_leap = np.minimum(moves, recent[:, -1]) > leaps
    return places[is_leap], leaps[is_leap], is_small[is_leap]


def departures(changes: TimedValues, zone: tzinfo) -> tuple[Integers, Integers]:
    """The places from which the meter leaps away to false readings, and those at which it is back.

    It is back when it leaps to under half as far from its old reading as it has been since, and that is no reset. After
    a rise it must come closer, since a meter that is reset each day also leaps up and then down across two outages.
    """
    falls = np.flatnonzero(changes.units[1:] < changes.units[:-1])  # False readings begin or end with one.
    if not len(falls):
        return falls, falls
    origins, leaps, is_small = find_leaps(changes, near(falls, 1 - _AHEAD, len(changes) - 1))
    ahead, leap = origins[:, None] + _AHEAD, leaps[:, None]
    old, levels = (changes.units.take(one, mode="clip").astype(float) for one in (origins[:, None], ahead))
    away, is_leap = abs(levels - old), abs(np.diff(levels)) > leap
    nearest = np.minimum.accumulate(away, axis=1)[:, :-1]
    is_near = away[:, 1:] < nearest / np.where(levels[:, :1] < old, 2, _STEPS_TO_A_LEAP)
    is_back = is_leap & is_near & (nearest > leap) & (levels[:, 1:] >= (1 - RESET_SHARE) * old)
    ends = (ahead[:, 1:] * is_back).max(axis=1)
    origins, ends, is_small = (one[ends > 0] for one in (origins, ends, is_small))
    if not is_small.any() and (np.diff(falls) > len(_AROUND)).all():  # A large meter's lone fall is never believed.
        return origins, ends
    is_false = ~_is_often_reset(changes, origins, ends, is_small, zone)
    return origins[is_false], ends[is_false]


def crosses_midnight(changes: TimedValues, place: int, zone: tzinfo) -> bool:
    """Whether the change that follows the place came with the start of a day."""
    before_us, after_us = changes.times[place : place + 2].tolist()
    return bool(max(before_us, after_us - LEEWAY) < day_start(to_datetime(after_us, zone).date(), zone))


def _is_often_reset(changes: TimedValues, origins: Integers, ends: Integers, is_small: Mask, zone: tzinfo) -> Mask:
    """Whether the meter is seen to count anew from zero around each departure."""
    around = origins[:, None] + _AROUND
    levels, times = changes.units.take(around, mode="clip").astype(float), changes.times.take(around, mode="clip")
    old, left_us = changes.units[origins, None].astype(float), changes.times[origins + 1]
    before, level, after = levels[:, :-2], levels[:, 1:-1], levels[:, 2:]
    is_zero = (level < before) & (level <= before / STEPS_FROM_ZERO) & (after > level)

    # The sign of a reset is a zero after which the meter does not go on from its last likely reading.
    is_likely = (before > old / STEPS_FROM_ZERO) & (before <= 2 * old)
    last = np.take_along_axis(before, np.maximum.accumulate(is_likely * np.arange(before.shape[1]), axis=1), axis=1)
    signs = (is_zero & (after <= 2 * old) & ((after < _SAME_SHARE * last) | (after > 2 * last))).sum(axis=1)

    # A small meter may have no earlier reset to show. It is then a sign that one step made a third of its reading, as a
    # shower or a dose does. So is a fall at midnight from a day's count, unless it is back within two steps by noon.
    largest = np.diff(np.maximum.accumulate(levels * (levels <= old), axis=1))[:, RECENT:].max(axis=1)
    signs += is_small & (3 * largest > old[:, 0])
    away_us, is_low = changes.times[ends] - left_us, levels < old / 2
    is_a_days_count = (old[:, 0] - levels[:, 0]) * 2 * DAY > old[:, 0] * (left_us - times[:, 0])
    is_far = (changes.units[ends].astype(float) > old[:, 0] + 2 * largest) | (away_us > DAY / 2)
    for row in np.flatnonzero(is_small & is_a_days_count & is_far & is_low[:, 3 * RECENT + 2]):
        signs[row] += 2 * crosses_midnight(changes, origins[row], zone)

    # Believing a false zero adds the whole reading, so a large meter needs more signs, unless it falls daily.
    steps, is_at_this_hour = np.diff(levels), (times[:, 1:-1] - left_us[:, None] + LEEWAY) % DAY < 2 * LEEWAY
    daily_zeros = (is_zero & is_at_this_hour & (np.diff(times)[:, 1:] > _RESTART)).sum(axis=1)
    is_daily = daily_zeros > np.maximum((steps < 0).sum(axis=1) * 2 / 3, 1)
    needed = np.select([is_small & (away_us > _RESTART), is_small | is_daily], [1, 2], 5)
    # The meter of a daily dose that never shrinks gives none, but it rises only from zero.
    return np.asarray((signs >= needed) | (is_daily & ~((steps > 0) & ~is_low[:, :-1]).any(axis=1)))
