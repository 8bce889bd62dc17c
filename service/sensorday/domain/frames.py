"""Readings as columns, with every digit kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

Integers = npt.NDArray[Any]
"""int64, or Python integers (dtype object) where int64 is too narrow."""

INT64_LIMIT = 2**63 - 1


@dataclass(frozen=True, slots=True)
class Column:
    """One metric's numbers, `units / 10**scale`, at the ascending `rows` of a frame. Booleans are 0 and 1."""

    rows: Integers
    units: Integers
    scale: int


@dataclass(frozen=True, slots=True)
class Frame:
    """One row a reading, in stored order. `marks` holds the rows at which a metric has text or a picture."""

    times: Integers
    columns: dict[str, Column]
    marks: dict[str, Integers]

    def between(self, start_us: int, end_us: int) -> "Frame":
        low, high = self.times.searchsorted([start_us, end_us])
        if high - low == len(self.times):
            return self
        columns, marks = {}, {}
        for name, column in self.columns.items():
            first, last = column.rows.searchsorted([low, high])
            if first < last:
                columns[name] = Column(column.rows[first:last] - low, column.units[first:last], column.scale)
        for name, rows in self.marks.items():
            first, last = rows.searchsorted([low, high])
            if first < last:
                marks[name] = rows[first:last] - low
        return Frame(self.times[low:high], columns, marks)

    def newest(self, name: str) -> int | None:
        """The time of the last row in which the metric has any value."""
        rows = [int(self.marks[name][-1])] if name in self.marks else []
        if name in self.columns:
            rows.append(int(self.columns[name].rows[-1]))
        return int(self.times[max(rows)]) if rows else None

    def count_cells(self) -> int:
        return len(self.times) + sum(len(column.rows) for column in self.columns.values())


def integers(values: Sequence[int]) -> Integers:
    try:
        return np.array(values, np.int64)
    except OverflowError:
        return np.array(values, object)


def largest(units: Integers) -> int:
    """The greatest absolute value."""
    return max(int(units.max()), -int(units.min())) if len(units) else 0


def rescale(units: Integers, digits: int) -> Integers:
    """`units * 10**digits`, widened where that would overflow."""
    if not digits:
        return units
    factor: int = 10**digits
    return (units if max(largest(units), 1) * factor <= INT64_LIMIT else units.astype(object)) * factor


def join_columns(parts: Sequence[Column]) -> Column:
    """One column from parts whose rows do not overlap, at the finest of their scales."""
    if len(parts) == 1:
        return parts[0]
    scale = max(part.scale for part in parts)
    rows = np.concatenate([part.rows for part in parts])
    units = np.concatenate([rescale(part.units, scale - part.scale) for part in parts])
    if (rows[1:] < rows[:-1]).any():
        order = rows.argsort(kind="stable")
        rows, units = rows[order], units[order]
    return Column(rows, units, scale)


def join_frames(frames: Sequence[Frame]) -> Frame:
    """Frames that follow one another in time, as one."""
    if len(frames) == 1:
        return frames[0]
    columns: dict[str, list[Column]] = {}
    marks: dict[str, list[Integers]] = {}
    offset = 0
    for frame in frames:
        for name, column in frame.columns.items():
            columns.setdefault(name, []).append(Column(column.rows + offset, column.units, column.scale))
        for name, rows in frame.marks.items():
            marks.setdefault(name, []).append(rows + offset)
        offset += len(frame.times)
    return Frame(
        np.concatenate([frame.times for frame in frames] or [np.empty(0, np.int64)]),
        {name: join_columns(parts) for name, parts in columns.items()},
        {name: np.concatenate(parts) for name, parts in marks.items()},
    )


def smallest_scales(column: Column) -> tuple[Integers, Integers]:
    """Each number's units and scale as `Scaled` has them: without trailing zeros among the decimals."""
    return strip_zeros(column.units, column.scale)


def strip_zeros(units: Integers, scales: Integers | int) -> tuple[Integers, Integers]:
    """As `smallest_scales`, for units of any shape and the scales that broadcast to it."""
    shape, most = units.shape, int(np.max(scales))
    units, left = units.flatten(), np.full(shape, scales).ravel()
    places = ((units // 10 * 10 == units) & (left > 0)).nonzero()[0] if most else ()
    while len(places):
        units[places] = shorter = units[places] // 10
        left[places] = fewer = left[places] - 1
        places = places[(shorter % 10 == 0) & (fewer > 0)]
    return units.reshape(shape), left.reshape(shape)
