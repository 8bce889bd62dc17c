"""The functions that give values for each window."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from sensorday.influxql.accumulators import SELECTIONS
from sensorday.influxql.points import VALUE, Array, Points, as_floats, valued
from sensorday.influxql.syntax import Call, Duration, Literal
from sensorday.influxql.windows import Windows, cut

AGGREGATES: dict[str, tuple[str, ...]] = {
    **{name: (name,) for name in ("count", "sum", *SELECTIONS)},
    "mean": ("sum", "count"),
    "spread": ("min", "max"),
    **dict.fromkeys(("median", "mode", "stddev", "percentile", "distinct", "integral", "top", "bottom"), ("all",)),
}
"""Each function with the kinds of accumulator that it is computed from."""

NEVER_FILLED = ("distinct", "integral", "top", "bottom")

SELECTORS = (*SELECTIONS, "percentile", "top", "bottom")
"""These choose points, so an answer can give the chosen point's time and its other fields."""


def accumulator_kinds(call: Call) -> tuple[str, ...]:
    return ("all",) if isinstance(call.args[0], Call) else AGGREGATES[call.name]


def aggregate(call: Call, kept: Callable[[str], Points], windows: Windows | None) -> Points:
    """`kept` gives the result of an accumulator. Each point of the result has some time within its window."""
    if isinstance(call.args[0], Call):  # count(distinct(x))
        distinct = _distinct(kept("all"), windows)
        firsts, counts = _runs(distinct, windows)
        return valued(distinct.times[firsts], counts.astype(np.float64))
    match call.name:
        case "mean":
            return valued(kept("sum").times, as_floats(kept("sum").values) / kept("count").values)
        case "spread":
            return valued(kept("min").times, kept("max").values - kept("min").values)
        case "distinct":
            return _distinct(kept("all"), windows)
        case "mode":
            return _mode(kept("all"), windows)
        case "stddev":
            return _stddev(kept("all"), windows)
        case "integral":
            unit = call.args[-1]
            return _integral(kept("all"), windows, unit.ns if isinstance(unit, Duration) else 10**9)
        case "median" | "percentile" | "top" | "bottom":
            number = call.args[-1]
            return _by_rank(call.name, kept("all"), windows, float(number.value) if isinstance(number, Literal) else 0)
    return kept(call.name)


def _runs(points: Points, windows: Windows | None) -> tuple[Array, Array]:
    """The index of each window's first point, and its number of points."""
    _, firsts = cut(windows, points.times)
    return firsts, np.diff(firsts, append=len(points))


def _distinct(points: Points, windows: Windows | None) -> Points:
    firsts, counts = _runs(points, windows)
    rows: dict[object, int] = {}
    for row, pair in enumerate(zip(np.repeat(firsts, counts).tolist(), points.values.tolist(), strict=True)):
        rows.setdefault(pair, row)
    return points.take(np.array(list(rows.values())))


def _mode(points: Points, windows: Windows | None) -> Points:
    """Of equally frequent values, the one that came first."""
    firsts, _ = _runs(points, windows)
    modes = [Counter(run.tolist()).most_common(1)[0][0] for run in np.split(points.values, firsts[1:])]
    return valued(points.times[firsts], np.array(modes, points.values.dtype))


def _stddev(points: Points, windows: Windows | None) -> Points:
    firsts, counts = _runs(points, windows)
    values = as_floats(points.values)
    deviations = values - np.repeat(np.add.reduceat(values, firsts) / counts, counts)
    variances = np.add.reduceat(deviations**2, firsts) / np.where(counts > 1, counts - 1, np.nan)
    return valued(points.times[firsts], np.sqrt(variances))


def _by_rank(name: str, points: Points, windows: Windows | None, number: float) -> Points:
    firsts, counts = _runs(points, windows)
    values = as_floats(points.values)
    keys = -values if name == "top" else values
    if len(firsts) == 1:  # In half the memory.
        order = keys.argsort(kind="stable")
    else:
        order = np.lexsort([keys, np.repeat(firsts.astype(np.int32), counts)])
    if name == "median":
        low, high = values[order[firsts + (counts - 1) // 2]], values[order[firsts + counts // 2]]
        return valued(points.times[firsts], low + (high - low) / 2)
    if name == "percentile":
        places = np.floor(counts * number / 100 + 0.5).astype(np.int64) - 1
        return points.take(order[(firsts + places)[places >= 0]])
    return points.take(np.sort(order[np.arange(len(points)) - np.repeat(firsts, counts) < number]))


def _integral(points: Points, windows: Windows | None, unit_ns: int) -> Points:
    """By trapezoids. One that crosses a window's end is cut there, and the rest counts for the next point's window."""
    times, values = points.times, as_floats(points.columns[VALUE])
    starts, firsts = cut(windows, times)
    widths = np.diff(times)
    areas = np.append(0.0, (values[1:] + values[:-1]) / 2 * widths / unit_ns)
    sums = np.add.reduceat(areas, firsts)
    if windows is None:
        return valued(times[firsts], sums)
    grid, before = windows.starts(int(times[0]), int(times[-1])), firsts[1:] - 1
    inside = grid[grid.searchsorted(starts[:-1]) + 1] - times[before]
    at_end = values[before] + (values[before + 1] - values[before]) * inside / widths[before]
    moved = (values[before] + at_end) / 2 * inside / unit_ns
    sums[:-1] += moved
    sums[1:] -= moved
    # A last window that the points only touch has no area.
    return valued(times[firsts], sums).take(slice(-1 if times[-1] == starts[-1] else None))
