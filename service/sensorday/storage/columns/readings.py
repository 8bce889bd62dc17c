"""One device's readings as columns, with everything that their items hold."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from sensorday.domain.devices import BOOLEAN, IMAGE_METRIC, TEXT
from sensorday.domain.frames import Column, Frame, Integers, join_columns, rescale, smallest_scales
from sensorday.storage.layout import IMAGE, SOURCE, split_attribute

NUMBER = "n"
DIGEST = "digest"
"""The end of a dataId. A row that lacks it has the digest that its values give."""


def is_text(key: str) -> bool:
    return key.startswith(f"{TEXT}:") or key in (SOURCE, IMAGE, DIGEST)


def metric_of(key: str) -> str:
    """The metric that a column holds, pictures among them. Empty for `sourceId` and `digest`."""
    return split_attribute(key)[1]


@dataclass(frozen=True, slots=True)
class ReadingColumns:
    """One row a reading.

    The keys of `columns` are `n:NAME`, `b:NAME` and `t:NAME` for a metric's numbers, booleans and text, and `sourceId`,
    `image` and `digest`. A column of text has strings in place of units. No column is empty.
    """

    times: Integers
    received: Integers
    columns: dict[str, Column]

    def __len__(self) -> int:
        return len(self.times)

    def part(self, low: int, high: int) -> "ReadingColumns":
        """The rows from `low` up to but excluding `high`."""
        if high - low == len(self):
            return self
        columns = {}
        for key, column in self.columns.items():
            first, last = (low, high) if len(column.rows) == len(self) else column.rows.searchsorted([low, high])
            if first < last:
                columns[key] = Column(column.rows[first:last] - low, column.units[first:last], column.scale)
        return ReadingColumns(self.times[low:high], self.received[low:high], columns)

    def between(self, start_us: int, end_us: int) -> "ReadingColumns":
        """The rows of a span, which must be in order of time."""
        return self.part(*self.times.searchsorted([start_us, end_us]).tolist())

    def take(self, rows: Integers) -> "ReadingColumns":
        """These rows in this order. None may repeat."""
        every_row = np.arange(len(rows))
        new_row = np.full(len(self), -1)
        new_row[rows] = every_row
        columns = {}
        for key, column in self.columns.items() if len(rows) else ():
            if len(column.rows) == len(self):
                columns[key] = Column(every_row, column.units[rows], column.scale)
                continue
            moved = new_row[column.rows]
            kept = np.flatnonzero(moved >= 0)
            if len(kept):
                kept = kept[moved[kept].argsort()]
                columns[key] = Column(moved[kept], column.units[kept], column.scale)
        return ReadingColumns(self.times[rows], self.received[rows], columns)

    def rows_with(self, name: str) -> Integers:
        """The rows in which a metric has a value of any type."""
        keys = [key for key in (f"{NUMBER}:{name}", f"{BOOLEAN}:{name}", f"{TEXT}:{name}") if key in self.columns]
        if name == IMAGE_METRIC and IMAGE in self.columns:
            keys.append(IMAGE)
        return np.concatenate([self.columns[key].rows for key in keys] or [np.empty(0, np.int64)])

    def attributes(self) -> list[tuple[str, Integers, Integers]]:
        """Each attribute that the readings' items have, but for `receivedAt`, with its rows and its values there."""
        found = []
        for key, column in self.columns.items():
            kind, _, name = key.partition(":")
            if kind == NUMBER:
                units, scales = smallest_scales(column)
                for scale in np.flatnonzero(np.bincount(scales)).tolist():
                    places = np.flatnonzero(scales == scale)
                    found.append((f"{scale}:{name}", column.rows[places], units[places]))
            elif key != DIGEST:
                found.append((key, column.rows, column.units.astype(bool) if kind == BOOLEAN else column.units))
        return found

    def weights(self) -> Integers:
        """Each row's size in memory, roughly, counted in values. Sixteen characters of text count as one more."""
        weights = np.full(len(self), 2)
        for key, column in self.columns.items():
            weights[column.rows] += 1 + (np.fromiter(map(len, column.units), np.int64) >> 4 if is_text(key) else 0)
        return weights

    def frame(self, names: Collection[str] | None) -> Frame:
        return frame_of(self.times, {key: column for key, column in self.columns.items() if is_chosen(key, names)})


def is_chosen(key: str, names: Collection[str] | None) -> bool:
    """Whether a frame of these metrics, or of all, needs the column."""
    name = metric_of(key)
    return bool(name) and (names is None or name in names)


def frame_of(times: Integers, columns: dict[str, Column]) -> Frame:
    numbers: dict[str, list[Column]] = {}
    marks = {}
    for key, column in columns.items():
        if is_text(key):
            marks[metric_of(key)] = column.rows
        else:
            numbers.setdefault(metric_of(key), []).append(column)
    return Frame(times, {name: join_columns(parts) for name, parts in numbers.items()}, marks)


def concatenate(parts: Sequence[ReadingColumns]) -> ReadingColumns:
    if len(parts) == 1:
        return parts[0]
    offsets = [0, *accumulate(map(len, parts))]
    every_row = np.arange(offsets[-1])
    found: dict[str, list[tuple[int, Column]]] = {}
    for offset, part in zip(offsets, parts, strict=False):
        for key, column in part.columns.items():
            found.setdefault(key, []).append((offset, column))
    columns = {}
    for key, pieces in found.items():
        scale = max(column.scale for _, column in pieces)
        units = np.concatenate([rescale(column.units, scale - column.scale) for _, column in pieces])
        is_dense = len(units) == len(every_row)
        rows = every_row if is_dense else np.concatenate([column.rows + offset for offset, column in pieces])
        columns[key] = Column(rows, units, scale)
    nothing = [np.empty(0, np.int64)]
    return ReadingColumns(
        np.concatenate([part.times for part in parts] or nothing),
        np.concatenate([part.received for part in parts] or nothing),
        columns,
    )
