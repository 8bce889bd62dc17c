"""The evaluator: the excursions in one metric's readings. Live alerts, previews and reports all come from here.

Nothing that precedes a reading which resolves an excursion has any bearing on what follows it. So the readings may
begin at any such reading, and the evaluator needs no state beside them.
"""

from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from math import ceil, floor

import numpy as np
import numpy.typing as npt
from msgspec import structs

from sensorday.alerts.rules.model import Hours, Limit, Silence, State
from sensorday.core.frames import Integers
from sensorday.core.numbers import Scaled, fraction, smallest
from sensorday.core.readings import Value
from sensorday.core.times import DAY, EARLIEST, LATEST

Flags = npt.NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Excursion:
    since_us: int
    """The first bad reading."""
    fired_us: int
    """When it had lasted for the rule's `for`."""
    until_us: int | None
    """The reading that resolved it. None: it goes on."""
    peak: Value | None
    """The value farthest outside the limit, or the state. None for a silence."""
    last_value_us: int | None = None
    """Set if no reading shows that it lasted: the time of the last."""


def outside(limit: Limit, units: Integers, scale: int, *, to_resolve: bool = False) -> Flags:
    """Which of the numbers `units / 10**scale` are bad or, with `to_resolve`, not inside by the hysteresis."""
    margin = fraction(limit.hysteresis) if to_resolve else 0
    flags = np.zeros(len(units), np.bool_)
    if limit.above is not None:
        flags |= units > floor((fraction(limit.above) - margin) * 10**scale)
    if limit.below is not None:
        flags |= units < ceil((fraction(limit.below) + margin) * 10**scale)
    return flags


def limit_excursions(limit: Limit, times: Integers, units: Integers, scale: int, zone: tzinfo = UTC) -> list[Excursion]:
    """The excursions of valid, calibrated numbers at ascending `times`, oldest first.

    Outside the rule's hours nothing begins or counts towards `for`, but what has fired goes on until it resolves.
    """
    bad = np.flatnonzero(outside(limit, units, scale))
    if not len(bad):
        return []
    windows = _window_numbers(limit.hours, times[bad], zone)
    bad, windows = bad[windows >= 0], windows[windows >= 0]
    begins_run = np.ones(len(bad), np.bool_)
    begins_run[1:] = (np.diff(bad) > 1) | (np.diff(windows) != 0)
    run_starts = bad[begins_run][np.cumsum(begins_run) - 1]
    lasted = times[bad] - times[run_starts] >= limit.for_us
    deciding, run_starts = bad[lasted], run_starts[lasted]

    resolving = np.append(np.flatnonzero(~outside(limit, units, scale, to_resolve=True)), len(times))
    ends, firsts = np.unique(resolving[resolving.searchsorted(deciding)], return_index=True)
    found = []
    for start, fired, end in zip(run_starts[firsts].tolist(), deciding[firsts].tolist(), ends.tolist(), strict=True):
        highest, lowest = int(units[start:end].max()), int(units[start:end].min())
        if limit.above is None or limit.below is None:
            peak = smallest(lowest if limit.above is None else highest, scale)
        else:
            peak = max(smallest(highest, scale), smallest(lowest, scale), key=limit.excess)
        found.append(
            Excursion(int(times[start]), int(times[fired]), int(times[end]) if end < len(times) else None, peak)
        )
    return found


def pending_excursion(limit: Limit, times: Integers, units: Integers, scale: int, zone: tzinfo) -> Excursion | None:
    """The excursion that the newest readings make if the value stays bad, for readings that end in none."""
    window = (EARLIEST, LATEST)
    if limit.hours and len(times):
        window = next(limit.hours.windows(int(times[-1]), int(times[-1]), zone), (LATEST, LATEST))
    start = times.searchsorted(window[0])
    at_once = structs.replace(limit, for_us=0, hysteresis=Scaled(0, 0), hours=None)
    for last in limit_excursions(at_once, times[start:], units[start:], scale)[-1:]:
        if last.until_us is None and last.since_us + limit.for_us < window[1]:
            return replace(last, fired_us=last.since_us + limit.for_us, last_value_us=int(times[-1]))
    return None


def state_excursions(
    state: State, times: Integers, matches: Flags, now_us: int, zone: tzinfo = UTC
) -> tuple[list[Excursion], Excursion | None]:
    """The excursions of a state, oldest first, and the one that will fire if no other value comes.

    `matches` says which of the readings at ascending `times` have the rule's value.
    """
    edges = np.flatnonzero(np.diff(matches, prepend=False, append=False)).tolist()
    found, pending = [], None
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        until_us = int(times[end]) if end < len(times) else None
        since_us = _first_lasting(state, int(times[start]), until_us, zone)
        if since_us is None:
            continue
        excursion = Excursion(since_us, since_us + state.for_us, until_us, state.equals)
        if until_us is None and excursion.fired_us > max(now_us, int(times[-1])):
            pending = excursion
        else:
            found.append(excursion)
    return found, pending


def gap_excursions(silence: Silence, times: Integers, now_us: int, zone: tzinfo = UTC) -> list[Excursion]:
    """The silences that follow readings at ascending `times`, up to `now_us`."""
    found = []
    for place in np.flatnonzero(np.diff(times, append=now_us) > silence.for_us).tolist():
        since_us, until_us = int(times[place]), int(times[place + 1]) if place + 1 < len(times) else None
        counted_us = _first_lasting(silence, since_us, now_us if until_us is None else until_us, zone)
        if counted_us is not None:
            found.append(Excursion(since_us, counted_us + silence.for_us, until_us, None))
    return found


def _first_lasting(state: State | Silence, start_us: int, until_us: int | None, zone: tzinfo) -> int | None:
    """The start of the first stretch within the rule's hours in which the state is held for long enough."""
    if state.hours is None:
        return start_us if until_us is None or until_us - start_us >= state.for_us else None
    # Each day has the same hours, so what three days do not hold, none will.
    end_us = start_us + 3 * DAY if until_us is None else min(until_us, start_us + 3 * DAY)
    for opens_us, closes_us in state.hours.windows(start_us, end_us, zone):
        since_us = max(start_us, opens_us)
        if min(end_us, closes_us) - since_us >= max(state.for_us, 1):
            return since_us
    return None


def _window_numbers(hours: Hours | None, times: Integers, zone: tzinfo) -> Integers:
    """For each time, which day's hours it lies in, or -1."""
    if hours is None:
        return np.zeros(len(times), np.int64)
    edges = np.array(list(hours.windows(int(times[0]), int(times[-1]), zone)), np.int64).ravel()
    places = edges.searchsorted(times, side="right")
    return np.where(places % 2 == 1, places // 2, -1)
