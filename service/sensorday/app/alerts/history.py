"""One metric of one device as a rule sees it: valid, calibrated values, read through the query service."""

from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np

from sensorday.app.device_view import DeviceView
from sensorday.domain.alerts.excursions import Flags, limit_excursions, outside, state_excursions
from sensorday.domain.alerts.reconcile import Evaluation
from sensorday.domain.alerts.rules import Limit, State
from sensorday.domain.frames import Integers, integers, join_frames
from sensorday.domain.ranges import TimeRange
from sensorday.domain.selection import Selection


@dataclass(frozen=True, slots=True)
class History:
    condition: Limit | State
    zone: tzinfo
    times: Integers
    bad: Flags
    resolving: Flags
    units: Integers
    scale: int = 0

    def part(self, start: int, end: int | None) -> "History":
        cut = slice(start, end)
        return replace(
            self, times=self.times[cut], bad=self.bad[cut], resolving=self.resolving[cut], units=self.units[cut]
        )

    def evaluate(self, now_us: int) -> Evaluation:
        if isinstance(self.condition, Limit):
            found, due_us = limit_excursions(self.condition, self.times, self.units, self.scale, self.zone), None
        else:
            found, due_us = state_excursions(self.condition, self.times, self.bad, now_us, self.zone)
        return Evaluation(found, self.times, self.times[self.resolving], due_us)


async def read_history(view: DeviceView, condition: Limit | State, start_us: int, end_us: int) -> History:
    span, name = TimeRange(start_us, max(start_us + 1, end_us), view.zone), condition.metric
    if isinstance(condition, State) and isinstance(condition.equals, str):  # Frames hold no text.
        rows = [
            (reading.time_us, reading.received_us, reading.values[name] == condition.equals)
            async for readings in view.stream(Selection(view.device.device_id, span, names=[name]))
            for reading in readings
            if name in reading.values
        ]
        rows.sort(key=lambda row: row[:2])
        times, matches = integers([row[0] for row in rows]), np.array([row[2] for row in rows], np.bool_)
        return History(condition, view.zone, times, matches, ~matches, times)
    frame = join_frames([frame async for frame in view.frames(span, [name])])
    column = frame.numbers().get(name)
    times, units, scale = (
        (frame.times[column.rows], column.units, column.scale) if column else (integers([]), integers([]), 0)
    )
    if isinstance(condition, State):
        matches = np.asarray(units == (10**scale if condition.equals else 0), np.bool_)
        return History(condition, view.zone, times, matches, ~matches, units)
    resolving = ~outside(condition, units, scale, to_resolve=True)
    return History(condition, view.zone, times, outside(condition, units, scale), resolving, units, scale)
