"""What is kept of the points that pass, until the last has been read. Memory follows the windows where it can."""

import numpy as np

from sensorday.influxql.budget import Budget
from sensorday.influxql.points import VALUE, Array, Points, concatenate, valued
from sensorday.influxql.windows import Windows, cut

RANK = "rank"
"""The column with the place of each point's series, which orders points of one instant."""

SELECTIONS = ("min", "max", "first", "last")

_MERGE_AFTER = 32


class Accumulator:
    """Takes runs of points in any order, each in time order.

    `kind` is count, sum or one of `SELECTIONS`, which keep a point for each window, or `all`. With `selects`, a minimum
    or maximum keeps its point's time and other columns. With `keep`, `all` keeps that many points, or if negative
    that many of the newest.
    """

    def __init__(self, kind: str, windows: Windows | None, budget: Budget, *, selects: bool, keep: int = 0) -> None:
        self._kind = kind
        self._windows = windows
        self._budget = budget
        self._selects = selects
        self._keep = keep
        self._parts: list[Points] = []

    def add(self, points: Points, runs: tuple[Array, Array] | None = None) -> None:
        """`runs` is `cut` of the points, which several accumulators can share."""
        self._hold(self._reduce(self._kind, points, runs))
        if len(self._parts) >= _MERGE_AFTER and (self._kind != "all" or self._keep):
            self.result()

    def result(self) -> Points:
        """In time order. A point that stands for a window has some time within it."""
        if len(self._parts) > 1:
            joined = concatenate(self._parts)
            self._budget.hold(-joined.count_cells())
            self._parts = []
            ranks = [joined.columns[RANK]] if RANK in joined.columns else []
            if not (joined.times[1:] > joined.times[:-1]).all():
                joined = joined.take(np.lexsort([*ranks, joined.times]))
            self._hold(self._reduce("sum" if self._kind == "count" else self._kind, joined, None))
        return self._parts[0]

    def _hold(self, points: Points) -> None:
        self._budget.hold(points.count_cells())
        self._parts.append(points)

    def _reduce(self, kind: str, points: Points, runs: tuple[Array, Array] | None) -> Points:
        if kind == "all":
            if not self._keep:
                return points
            # By index, since a slice would keep all the points in memory.
            return points.take(
                np.arange(len(points))[: self._keep] if self._keep > 0 else np.arange(len(points))[self._keep :]
            )
        _, firsts = runs or cut(self._windows, points.times)
        values, ends = points.values, np.append(firsts[1:], len(points))
        if kind == "count":
            return valued(points.times[firsts], (ends - firsts).astype(np.float64))
        if kind == "sum":
            return valued(
                points.times[firsts], np.add.reduceat(values * 1 if values.dtype == object else values, firsts)
            )
        if kind in ("first", "last"):
            return points.take(_break_ties(points, firsts if kind == "first" else ends - 1))
        extremes = (np.minimum if kind == "min" else np.maximum).reduceat(values, firsts)
        if not self._selects:
            return valued(points.times[firsts], extremes)
        candidates = np.flatnonzero(values == np.repeat(extremes, ends - firsts))
        return points.take(candidates[candidates.searchsorted(firsts)])


def _break_ties(points: Points, rows: Array) -> Array:
    """Where several series have a point at the chosen instant, InfluxDB takes the greatest value."""
    if RANK not in points.columns:
        return rows
    rows, ranks, values = rows.copy(), points.columns[RANK], points.columns[VALUE]
    lows, highs = (points.times.searchsorted(points.times[rows], side) for side in ("left", "right"))
    for place in np.flatnonzero(ranks[lows] != ranks[highs - 1]).tolist():
        rows[place] = max(range(lows[place], highs[place]), key=lambda row: (isinstance(values[row], str), values[row]))
    return rows
