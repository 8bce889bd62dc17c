"""Turning wall-clock times into instants, through the hours that clock changes skip and repeat."""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from itertools import groupby, pairwise

from sensorday.core.errors import Invalid
from sensorday.core.times import CLOCK_TOLERANCE, HOUR, to_us

Candidates = tuple[int, int]
"""The earlier and the later instant that a wall-clock time can mean; the same one twice when it is clear."""


def candidates(local: datetime, zone: tzinfo) -> Candidates:
    """Raises `Invalid` for a time that the clocks skipped."""
    first = to_us(local.replace(tzinfo=zone, fold=0))
    second = to_us(local.replace(tzinfo=zone, fold=1))
    if first > second:
        raise Invalid(
            f"{local.isoformat()} does not exist in {zone}, where the clocks skipped it; "
            "send the time with its offset, or use a fixed offset as the zone if this clock ignores summer time"
        )
    return first, second


def resolve_repeated(times: Sequence[Candidates], arrival_us: int | None = None) -> list[int | None]:
    """The instant of each of one device's times, given in the order sent; None where nothing decides it.

    The order may be oldest first or newest first. `arrival_us` settles live readings.
    """
    if _is_newest_first(times, arrival_us):
        return _resolve_ascending(times[::-1], arrival_us)[::-1]
    return _resolve_ascending(times, arrival_us)


def _is_newest_first(times: Sequence[Candidates], arrival_us: int | None) -> bool:
    steps = [_step(before, after) for before, after in pairwise(times)]
    majority = sum(step < 0 for step in steps) - sum(step > 0 for step in steps)
    # One step back may be the clocks' own. It is, if the last time is live and the first is not.
    if majority == 1 and arrival_us is not None:
        first, last = (min(abs(instant - arrival_us) for instant in pair) for pair in (times[0], times[-1]))
        return not last <= CLOCK_TOLERANCE < first - last
    return majority > 0


def _step(before: Candidates, after: Candidates) -> int:
    """How far the clock moved, as evidence of the order in which the times were sent."""
    step = after[0] - before[0]
    if before[0] == before[1] or after[0] == after[1]:
        return step
    # 02:55 to 02:05 in a repeated hour is more likely ten minutes onwards than fifty back.
    return 0 if 0 < after[1] - before[0] < -step else step


def _resolve_ascending(times: Sequence[Candidates], arrival_us: int | None) -> list[int | None]:
    settled: list[int | None] = []
    # A run is the neighbouring times that fall into one repeated hour; the divisor tells two autumns apart.
    for repeated, group in groupby(times, key=lambda pair: pair[0] != pair[1] and (pair[0] // (2000 * HOUR),)):
        run = list(group)
        if not repeated:
            settled += [first for first, _ in run]
            continue
        start, end = len(settled), len(settled) + len(run)
        before = times[start - 1][0] if start else None
        after = times[end][0] if end < len(times) else None
        turn = _first_pass_count(run, before, after, arrival_us)
        settled += [None if turn is None else pair[place >= turn] for place, pair in enumerate(run)]
    return settled


def _first_pass_count(
    run: list[Candidates], before: int | None, after: int | None, arrival_us: int | None
) -> int | None:
    """How many of the run's times belong to the first pass of the hour."""
    back = [place for place in range(1, len(run)) if run[place][0] < run[place - 1][0]]
    if len(back) == 1 and (arrival_us is None or run[-1][1] <= arrival_us + CLOCK_TOLERANCE):
        return back[0]
    shift = run[0][1] - run[0][0]
    lead = None if before is None else run[0][0] - before
    tail = None if after is None else after - run[-1][1]
    # An hourly logger writes the same time twice, an hour after the row before or an hour before the next.
    gaps = [gap for gap in (lead, tail) if gap is not None]
    if len(run) == 2 and run[0] == run[1] and gaps and all(abs(gap - shift) < CLOCK_TOLERANCE for gap in gaps):
        return 1
    if arrival_us is not None and max(second for _, second in run) > arrival_us + CLOCK_TOLERANCE:
        return len(run)
    if back:
        return None
    if arrival_us is not None and abs(run[-1][1] - arrival_us) <= CLOCK_TOLERANCE and lead is None:
        return 0
    # A batch that ends or begins inside the hour continues from its one neighbour.
    if tail is None and lead is not None and 0 < lead <= shift:
        return len(run)
    if lead is None and tail is not None and 0 < tail <= shift:
        return 0
    return None
