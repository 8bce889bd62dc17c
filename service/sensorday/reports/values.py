"""Reading a device's values for a report, within a bound on memory."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, field, replace

from sensorday.core.errors import Invalid, shown
from sensorday.core.ranges import TimeRange
from sensorday.core.time_budget import current_budget
from sensorday.core.turns import make_room
from sensorday.query.device_view import DeviceView
from sensorday.reports.figures import TimedValues, join_values

MAX_VALUES = 8_000_000
"""Held at once, at 16 bytes each. One metric may have no more."""


@dataclass(slots=True)
class DeviceValues:
    """One pass over the range counts everything, and keeps the values unless they are too many."""

    view: DeviceView
    span: TimeRange
    readings: int = 0
    last_us: int | None = None
    counts: Counter[str] = field(default_factory=Counter)
    """By metric, with the invalid values."""
    _parts: defaultdict[tuple[str, bool], list[TimedValues]] = field(default_factory=lambda: defaultdict(list))
    """By metric, and whether they are the valid ones."""

    async def read(self, names: Collection[str] | None) -> None:
        async for name, is_valid, values in self._columns(names):
            self.counts[name] += len(values)
            if self.counts[name] > MAX_VALUES:
                raise Invalid(
                    f"{shown(name)} of {shown(self.view.device.device_id)} has over {MAX_VALUES:,} values in the "
                    "range; ask for a shorter one"
                )
            self._parts[name, is_valid].append(values)
            if self.counts.total() > MAX_VALUES:
                self._parts.clear()
            await make_room(self.counts.total())

    async def take(self, name: str) -> tuple[TimedValues, TimedValues]:
        """The metric's valid values calibrated, and its invalid ones."""
        if self.counts.total() > MAX_VALUES:
            span = self.span if self.last_us is None else replace(self.span, end_us=self.last_us + 1)
            alone = DeviceValues(self.view, span)
            await alone.read([name])
            return await alone.take(name)
        return join_values(self._parts.pop((name, True), [])), join_values(self._parts.pop((name, False), []))

    async def _columns(self, names: Collection[str] | None) -> AsyncIterator[tuple[str, bool, TimedValues]]:
        async for frame in self.view.frames(self.span, names):
            current_budget().extend()
            self.readings += len(frame.times)
            self.last_us = int(frame.times[-1]) if len(frame.times) else self.last_us
            for is_valid, part in ((True, frame), (False, frame.invalid())):
                for name, column in part.numbers().items():
                    times = frame.times if len(column.rows) == len(frame.times) else frame.times[column.rows]
                    yield name, is_valid, TimedValues(times, column.units, column.scale)
