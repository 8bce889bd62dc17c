"""One metric's numbers with their times."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sensorday.core.frames import Frame, Integers, Mask, rescale


@dataclass(frozen=True, slots=True)
class TimedValues:
    """Numbers `units / 10**scale` at ascending `times`."""

    times: Integers
    units: Integers
    scale: int

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, chosen: slice | Mask) -> "TimedValues":
        return TimedValues(self.times[chosen], self.units[chosen], self.scale)

    def between(self, start_us: int, end_us: int) -> "TimedValues":
        return self[slice(*self.times.searchsorted([start_us, end_us]))]

    def changes(self, also_from: Sequence[int] = ()) -> "TimedValues":
        """The first value, each that differs from the one before, and the first from each of these instants on."""
        is_new = np.append(True, self.units[1:] != self.units[:-1])[: len(self)]
        firsts = self.times.searchsorted(also_from)
        is_new[firsts[firsts < len(self)]] = True
        if is_new.all():
            return self
        rows = np.flatnonzero(is_new)
        return TimedValues(self.times.take(rows), self.units.take(rows), self.scale)


NO_VALUES = TimedValues(np.empty(0, np.int64), np.empty(0, np.int64), 0)


def timed_values(frame: Frame) -> Iterator[tuple[str, TimedValues]]:
    """By metric, with booleans as 0 and 1. The metrics that are in every row share the frame's own `times`."""
    for name, column in frame.numbers().items():
        times = frame.times if len(column.rows) == len(frame) else frame.times[column.rows]
        yield name, TimedValues(times, column.units, column.scale)


def join_values(parts: Sequence[TimedValues], times: Integers | None = None) -> TimedValues:
    """One part after another. `times` spares joining theirs, where that has been done."""
    if len(parts) <= 1:
        return parts[0] if parts else NO_VALUES
    scale = max(part.scale for part in parts)
    units = np.concatenate([rescale(part.units, scale - part.scale) for part in parts])
    return TimedValues(np.concatenate([part.times for part in parts]) if times is None else times, units, scale)
