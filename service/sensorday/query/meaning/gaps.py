"""The one rule that tells a gap from the ordinary wait for a metric's next value.

A wait is a gap if it is longer than a minute and than three times the rhythm there, which is the fourth longest of the
ten waits before it and the ten after. A state has gaps only where it repeats its value at that rhythm, and where
its device falls silent.
"""

from statistics import median_low

import numpy as np

from sensorday.core.frames import Integers, Mask
from sensorday.core.times import EARLIEST, HOUR, LATEST, MINUTE

NEIGHBOURS = 10
"""On each side of a wait."""
FOR_EVER = LATEST - EARLIEST

# So four outages close together are still gaps, and bursts of up to five readings have the rhythm of their pauses.
RANK = 4
RHYTHMS_TO_A_GAP = 3
_RHYTHM_OF_A_LONE_WAIT = HOUR
_AROUND = np.arange(1, NEIGHBOURS + 1)


def longest_wait(rhythm_us: int | None) -> int:
    """The longest that is no gap."""
    return max(RHYTHMS_TO_A_GAP * (rhythm_us or 0), MINUTE)


def find_gaps(
    times: Integers,
    until_us: int,
    *,
    states: Integers | None = None,
    every_us: int | None = None,
    failed: Integers | None = None,
) -> Mask:
    """For each of at least one distinct ascending times, whether the wait for the next, or until `until_us`, is a gap.

    `every_us` is the least that the rhythm can be. A state gives its values as `states`. Any other kind may give the
    times of its invalid values as `failed`. They count for the rhythm, or a failing probe would pass for a slow one.
    """
    is_gap, waits = np.zeros(len(times), bool), times[1:] - times[:-1]
    last_wait, longest = until_us - int(times[-1]), longest_wait(every_us)
    if failed is None and len(waits) > 1:
        longest = max(longest, longest_wait(int(waits.min())))
    places = np.flatnonzero(waits > longest)
    if failed is None and len(places) > NEIGHBOURS:  # Most are settled by the four nearest, at a tenth of the cost.
        nearest = np.pad(waits, 2)
        shortest = np.minimum.reduce([nearest[places + offset] for offset in (0, 1, 3, 4)])
        places = places[waits[places] > RHYTHMS_TO_A_GAP * shortest]
    lengths = waits[places]
    if last_wait > longest:
        places, lengths = np.append(places, len(waits)), np.append(lengths, last_wait)
    if len(places):
        is_gap[places] = lengths > longest_waits(times, places, states=states, every_us=every_us, failed=failed)
    return is_gap


def next_due(times: Integers) -> int:
    """Up to when the last of all of a metric's values holds: for as long as the usual wait just before it.

    Otherwise a record that runs to midnight would end with a gap of one wait.
    """
    return int(times[-1] + median_low(np.diff(times[-NEIGHBOURS - 1 :]).tolist()))


def longest_waits(
    times: Integers,
    places: Integers,
    *,
    states: Integers | None = None,
    every_us: int | None = None,
    failed: Integers | None = None,
) -> Integers:
    """How long the wait that follows each of the ascending `places` could be without being a gap. See `find_gaps`."""
    first = max(int(places[0]) - NEIGHBOURS, 0)  # Mostly only the last wait is in question.
    times, places, states = times[first:], places - first, None if states is None else states[first:]
    reports = times if failed is None else np.union1d(times, failed)
    found = np.append(np.arange(len(times)) if failed is None else reports.searchsorted(times), len(reports))
    around = NEIGHBOURS + np.hstack([found[places, None] - _AROUND, found[places + 1, None] - 1 + _AROUND])
    waits = np.pad(np.diff(reports), (NEIGHBOURS, NEIGHBOURS + 1))[around]
    counts = np.count_nonzero(waits, axis=1)
    ranks = np.minimum(counts // 2 + 1, RANK)  # Of a metric's first few waits, the median.
    rhythms = np.where(counts > 0, np.sort(waits, axis=1)[np.arange(len(places)), -ranks], _RHYTHM_OF_A_LONE_WAIT)
    longest = np.maximum(RHYTHMS_TO_A_GAP * rhythms, longest_wait(every_us))
    if states is not None and failed is None:
        is_repeat = np.pad(states[1:] == states[:-1], (NEIGHBOURS, NEIGHBOURS + 1))[around]
        longest[(is_repeat & (RHYTHMS_TO_A_GAP * waits >= rhythms[:, None])).sum(axis=1) < ranks] = FOR_EVER
    return np.asarray(longest)
