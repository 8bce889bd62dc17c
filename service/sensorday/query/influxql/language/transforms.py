"""The functions of neighbouring points, and fill(). Points come in the order of the answer, as in InfluxDB."""

import numpy as np

from sensorday.query.influxql.language.points import (
    VALUE,
    Array,
    Points,
    as_floats,
    is_present,
    run_starts,
    spread_over,
    valued,
)
from sensorday.query.influxql.language.syntax import Call, Duration, Literal

DERIVATIVES = ("derivative", "non_negative_derivative")
DIFFERENCES = ("difference", "non_negative_difference")
TRANSFORMS = (*DERIVATIVES, *DIFFERENCES, "moving_average", "elapsed", "cumulative_sum")


def transform(call: Call, points: Points, interval_ns: int | None) -> Points:
    points = points.take(is_present(points.values))
    option, times = call.args[-1], points.times
    if call.name == "cumulative_sum":
        return valued(times, np.cumsum(points.values * 1))
    if call.name == "elapsed":
        gaps, unit_ns = np.diff(times), option.ns if isinstance(option, Duration) else 1
        return valued(times[1:], (np.abs(gaps) // unit_ns * np.sign(gaps)).astype(object))
    if call.name == "moving_average":
        assert isinstance(option, Literal)
        return _moving_average(points, int(option.value))
    points = points.take(run_starts(times))
    changes = np.diff(points.values)
    if call.name in DERIVATIVES:
        unit_ns = option.ns if isinstance(option, Duration) else interval_ns or 10**9
        changes = as_floats(changes) / (np.abs(np.diff(points.times)) / unit_ns)
    changed = valued(points.times[1:], changes)
    return changed.take(changes >= 0) if call.name.startswith("non_negative") else changed


def _moving_average(points: Points, width: int) -> Points:
    if width > len(points):
        return points.take(slice(0))
    # Sums restart every `width` points, so that one huge value does not cost all later averages their precision.
    values = as_floats(points.values)
    blocks = np.append(values, np.zeros(-len(values) % width)).reshape(-1, width)
    from_start, to_end = blocks.cumsum(1).ravel(), blocks[:, ::-1].cumsum(1)[:, ::-1].ravel()
    firsts = np.arange(len(values) - width + 1)
    sums = to_end[firsts] + np.where(firsts % width, from_start[firsts + width - 1], 0)
    return valued(points.times[width - 1 :], sums / width)


def fill_windows(points: Points, starts: Array, fill: str | float, *, descending: bool, counts: bool) -> Points:
    """A point for each window. `points` is not empty, and has ascending times that are all among `starts`."""
    if len(points) == len(starts):
        return points
    rows = starts.searchsorted(points.times)
    filled = Points(starts, {key: spread_over(column, rows, len(starts)) for key, column in points.columns.items()})
    is_gap = np.ones(len(starts), bool)
    is_gap[rows] = False
    values, sample = filled.values, points.values[0]
    if fill == "previous":
        step = -1 if descending else 1
        filled.columns[VALUE] = carry_forward(values[::step], is_gap[::step])[::step]
    elif fill == "linear":
        if not isinstance(sample, str | bool):
            elapsed = (starts - starts[0]).astype(np.float64)
            line = np.interp(elapsed, elapsed[rows], as_floats(points.values), np.nan, np.nan)
            is_gap &= line == line
            values[is_gap] = (np.trunc(line.round(9)) if counts else line)[is_gap]
    elif fill != "null":
        # InfluxDB fills text with "" and booleans with false, whatever the number.
        values[is_gap] = type(sample)() if isinstance(sample, str | bool) else fill
    elif counts:
        values[is_gap] = 0
    return filled


def carry_forward(values: Array, is_gap: Array) -> Array:
    return values[np.maximum.accumulate(np.where(is_gap, 0, np.arange(len(values))))]
