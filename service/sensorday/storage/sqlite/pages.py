"""A page of readings out of windows."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from sensorday.domain.devices import IMAGE_METRIC
from sensorday.domain.frames import Frame, metric_of
from sensorday.domain.reading_table import ReadingTable
from sensorday.domain.readings import Reading
from sensorday.domain.selection import Selection
from sensorday.storage.columns.ids import data_ids
from sensorday.storage.columns.items import to_readings, to_table
from sensorday.storage.columns.matching import matches
from sensorday.storage.conditions import Condition
from sensorday.storage.layout import key_time, time_key
from sensorday.storage.sqlite.windows import HeadTest, Window

TABLE_WEIGHT = 20_000

# The work of one page. Whichever runs out first ends it, and the cursor carries on from there.
_MAX_EXAMINED = 30_000
_MAX_WINDOWS = 64
_MAX_WEIGHT = 400_000


class Pager:
    """Takes the windows of `start_us` to `end_us` in the selection's order, until it has a `position`."""

    def __init__(self, selection: Selection, where: Condition | None, limit: int, after: str | None) -> None:
        self.readings: list[Reading] = []
        self.position: str | None = None
        self.start_us, self.end_us = selection.span.start_us, selection.span.end_us
        if after and selection.descending:
            self.end_us = min(self.end_us, key_time(after) + 1)
        elif after:
            self.start_us = max(self.start_us, key_time(after))
        self._selection = selection
        self._where = where
        self._limit = limit
        self._after = after
        self._examined = self._windows = self._weight = 0

    def take(self, window: Window) -> None:
        selection, readings = self._selection, window.readings()
        self._examined += len(readings)
        self._windows += 1
        chosen, ids = in_id_order(self._near_end(select(readings, selection.names, self._where)))
        rows = np.arange(len(ids))[:: -1 if selection.descending else 1]
        if after := self._after:
            rows = rows[[ids[row] < after if selection.descending else ids[row] > after for row in rows.tolist()]]
        weights = self._weight + chosen.weights()[rows].cumsum()
        fit = min(self._limit - len(self.readings), int(weights.searchsorted(_MAX_WEIGHT)) + 1)
        if taken := rows[:fit].tolist():
            made = to_readings(selection.device_id, chosen.take(rows[:fit]), [ids[row] for row in taken])
            self.readings += [_only(one, selection.names) for one in made] if selection.names else made
            self._weight = int(weights[len(taken) - 1])
        is_last = window.start_us <= self.start_us if selection.descending else window.end_us >= self.end_us
        if len(rows) > fit:
            self.position = self.readings[-1].data_id
        elif not is_last and (
            self._examined >= _MAX_EXAMINED or self._windows >= _MAX_WINDOWS or self._weight >= _MAX_WEIGHT
        ):
            self.position = time_key(window.start_us - 1) + "~" if selection.descending else time_key(window.end_us)

    def _near_end(self, readings: Frame) -> Frame:
        """Whole instants with the rest of the page and one reading more, which tells that the range goes on."""
        times, wanted = readings.times, self._limit - len(self.readings) + 1
        if self._after:  # Some of its instant may have been given already.
            wanted += int((times == key_time(self._after)).sum())
        if len(times) <= wanted:
            return readings
        if self._selection.descending:
            return readings.between(times[-wanted], self.end_us)
        return readings.between(self.start_us, times[wanted - 1] + 1)


def chunk_test(selection: Selection) -> HeadTest | None:
    """Tells whether a chunk has the metrics that the selection needs. None if any chunk will do."""
    needed = {
        IMAGE_METRIC if one.is_field else one.name
        for one in selection.filters
        if one.operator != "missing" and not (one.is_field and one.name == "sourceId")
    }

    def is_useful(keys: Sequence[str]) -> bool:
        names = set(map(metric_of, keys))
        return needed <= names and not (selection.names and names.isdisjoint(selection.names))

    return is_useful if needed or selection.names else None


def tables_of(readings: Frame, selection: Selection, where: Condition | None) -> Iterator[ReadingTable]:
    """The selected readings of a window in the selection's order, in tables of even weight."""
    chosen, ids = in_id_order(select(readings, selection.names, where))
    if selection.descending:
        chosen, ids = chosen.take(np.arange(len(ids))[::-1]), ids[::-1]
    starts = np.flatnonzero(np.diff(chosen.weights().cumsum() // TABLE_WEIGHT, prepend=-1)).tolist()
    for low, high in pairwise([*starts, len(ids)]):
        yield to_table(chosen.part(low, high), ids[low:high], selection.names)


def select(readings: Frame, names: Sequence[str], where: Condition | None) -> Frame:
    """The readings that meet the condition and, if names are given, have one of those metrics."""
    if not len(readings) or not (names or where):
        return readings
    is_chosen = np.full(len(readings), not names)
    for name in names:
        is_chosen[readings.rows_with(name)] = True
    if where:
        is_chosen &= matches(where, readings)
    return readings if is_chosen.all() else readings.take(np.flatnonzero(is_chosen))


def in_id_order(readings: Frame) -> tuple[Frame, list[str]]:
    """Readings that are in order of time, sorted by dataId, and their dataIds."""
    ids = data_ids(readings)
    if (readings.times[1:] > readings.times[:-1]).all():
        return readings, ids
    order = sorted(range(len(ids)), key=ids.__getitem__)
    return readings.take(np.array(order)), [ids[row] for row in order]


def _only(reading: Reading, names: Sequence[str]) -> Reading:
    reading.values = {name: value for name, value in reading.values.items() if name in names}
    return reading
