"""The most recent reading of a device, and of each of its metrics, out of windows."""

from collections.abc import Collection, Sequence

import numpy as np

from sensorday.domain.devices import IMAGE_METRIC
from sensorday.domain.frames import Frame, metric_of
from sensorday.domain.readings import Reading
from sensorday.domain.selection import recency
from sensorday.domain.times import DAY
from sensorday.storage.columns.ids import data_ids
from sensorday.storage.columns.items import to_readings
from sensorday.storage.layout import item_reading
from sensorday.storage.sqlite.damage import reading_day
from sensorday.storage.sqlite.log import decode_items
from sensorday.storage.sqlite.windows import Window

ANY_METRIC = ""
"""A name that every reading has."""

# Up to this many bytes of items, as hex, are quicker to look through than to turn into columns.
_FEW_ITEMS_CHARS = 8_000


class LatestSearch:
    """Takes windows from the newest back. A metric is decided once they are older than what was found of it."""

    def __init__(self, names: Collection[str]) -> None:
        self.found: dict[str, Reading] = {}
        self.undecided = set(names)

    def is_useful(self, keys: Sequence[str]) -> bool:
        return ANY_METRIC in self.undecided or not self.undecided.isdisjoint(map(metric_of, keys))

    def take(self, window: Window) -> None:
        candidates = _from_items(window)
        for reading in self._candidates(window) if candidates is None else candidates:
            rank = recency(reading)
            for name in self.undecided & {ANY_METRIC, *reading.values, *([IMAGE_METRIC] if reading.image else [])}:
                if name not in self.found or recency(self.found[name]) < rank:
                    self.found[name] = reading
        self.undecided -= {name for name, reading in self.found.items() if recency(reading)[0] >= window.start_us}

    def _candidates(self, window: Window) -> list[Reading]:
        """For each undecided metric, its readings with the greatest recency short of the dataId."""
        readings = window.readings()
        counted = np.minimum(readings.times, readings.received)
        is_candidate = np.zeros(len(readings), bool)
        for rows in self._row_sets(readings):
            if len(rows):
                rows = rows[counted[rows] == counted[rows].max()]
                is_candidate[rows[readings.received[rows] == readings.received[rows].max()]] = True
        best = readings.take(np.flatnonzero(is_candidate))
        return to_readings(window.device_id, best, data_ids(best))

    def _row_sets(self, readings: Frame) -> list[np.ndarray]:
        sets = [np.arange(len(readings)) if name == ANY_METRIC else readings.rows_with(name) for name in self.undecided]
        complete = [rows for rows in sets if len(rows) == len(readings)]
        return complete[:1] + [rows for rows in sets if len(rows) < len(readings)]


def _from_items(window: Window) -> list[Reading] | None:
    """The readings of a window that holds just a few items of one day, as a live device's newest does."""
    days = {entry.first_us // DAY for entry in window.entries}
    if window.chunks or len(days) > 1 or sum(len(entry.hex) for entry in window.entries) > _FEW_ITEMS_CHARS:
        return None
    with reading_day(window.device_id, min(days, default=0)):
        rows = decode_items(window.entries)
    if rows is None:
        return None
    readings = (item_reading(window.device_id, *row) for row in dict(rows).items())
    return [reading for reading in readings if window.start_us <= reading.time_us < window.end_us]
