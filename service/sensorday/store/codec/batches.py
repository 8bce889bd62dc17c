"""A regular request as batches that keep their columns. An engine or listener that wants items still gets them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress, pairwise
from typing import Any

import msgspec
import numpy as np

from sensorday.core.devices import BOOLEAN
from sensorday.core.frames import NUMBER, Column, Frame, Integers, strip_zeros
from sensorday.core.readings import RegularBatch
from sensorday.core.times import DAY
from sensorday.store.codec.items import data_ids, number_ids, to_rows
from sensorday.store.layout import RECEIVED, readings_pk
from sensorday.store.ports import Attributes, Batch, Item, Row


class ColumnRequest:
    """The readings in order of device and day, and within those in the order of the request."""

    def __init__(self, regular: RegularBatch, times: Integers, received: Integers) -> None:
        self._regular = regular
        days = times // DAY
        groups = regular.device_places * (int(days.max() - days.min()) + 1) + days
        self._order = groups.argsort(kind="stable")
        groups = groups[self._order]
        self._starts = np.append(0, np.flatnonzero(groups[1:] != groups[:-1]) + 1)
        self._cells = np.vstack([times, received, regular.units]).take(self._order, axis=1)
        self._scales = {
            f"{BOOLEAN if scale is None else NUMBER}:{name}": scale or 0 for name, scale in regular.scales.items()
        }
        self.shape = msgspec.json.encode(self._scales)
        self.matrix = np.ascontiguousarray(self._cells.T, "<i8")
        """For each reading its time, its arrival and its units."""
        self._attribute_places: dict[str, tuple[int, int | None]] = {}
        self._values: dict[str, tuple[list[Any], list[int]]] = {}
        """An attribute's values, and how many of them precede each reading."""
        self._extremes: dict[str, tuple[int, int]] = {}

    def has_repeats(self) -> bool:
        """Whether a device has the same reading twice."""
        times = self._cells[0]
        is_rising = times[1:] > times[:-1]
        is_rising[self._starts[1:] - 1] = True
        if is_rising.all():
            return False
        rows = np.vstack([self._regular.device_places[self._order], times, self._cells[2:]]).T.copy()
        return len(set(rows.view(f"V{8 * rows.shape[1]}").ravel().tolist())) < len(rows)

    def batches(self, device_ids: Sequence[str]) -> Iterator[tuple[int, "ColumnBatch"]]:
        """Each batch with the place of its device."""
        times, places = self._cells[0].tolist(), self._regular.device_places[self._order[self._starts]].tolist()
        bounds = pairwise([*self._starts.tolist(), len(times)])
        for place, (low, high), attributes in zip(places, bounds, self._last_values(), strict=True):
            yield place, ColumnBatch(device_ids[place], times[low:high], attributes, self, low)

    def data_ids(self) -> list[str]:
        """In the order of the request."""
        if len(self._starts) == 1:
            return self.sorted_ids
        ids = np.empty(len(self._order), object)
        ids[self._order] = self.sorted_ids
        return list(ids.tolist())

    def set_arrival(self, received_us: int, low: int, high: int) -> None:
        self._cells[1, low:high] = self.matrix[low:high, 1] = received_us
        vars(self).pop("rows", None)

    def values_of(self, attribute: str, low: int, high: int) -> list[Any]:
        # Made once for the whole request: slicing arrays for each device would cost more than all else about it.
        if attribute not in self._values:
            values, has_it = self._column(attribute)
            self._values[attribute] = values.tolist(), [0, *has_it.cumsum().tolist()]
        listed, counts = self._values[attribute]
        return listed[counts[low] : counts[high]]

    def extremes(self, attribute: str) -> tuple[int, int]:
        """The least and the greatest value of all devices."""
        if attribute not in self._extremes:
            values, _ = self._column(attribute)
            self._extremes[attribute] = int(values.min()), int(values.max())
        return self._extremes[attribute]

    def _column(self, attribute: str) -> tuple[np.ndarray, np.ndarray]:
        """Its values, and for each reading whether it has one."""
        metric, scale = self._attribute_places[attribute]
        units, scales = (part[metric] for part in self._smallest)
        has_it = np.ones(len(units), bool) if scale is None else scales == scale
        return units.astype(bool) if scale is None else units[has_it], has_it

    @cached_property
    def sorted_ids(self) -> list[str]:
        if None in self._regular.scales.values():
            return data_ids(self._readings)
        return number_ids(self._cells[0], list(self._regular.scales), *self._smallest)

    @cached_property
    def rows(self) -> list[Row]:
        return to_rows(self._readings, self.sorted_ids)

    @cached_property
    def _readings(self) -> Frame:
        times, received, *units = self._cells
        rows = np.arange(len(times))
        listed = zip(self._scales.items(), units, strict=True)
        return Frame(times, received, {key: Column(rows, column, scale) for (key, scale), column in listed})

    @cached_property
    def _smallest(self) -> tuple[Integers, Integers]:
        """Every value's units and scale as its item has them."""
        return strip_zeros(self._cells[2:], np.array(list(self._scales.values()))[:, None])

    def _last_values(self) -> Iterator[Attributes]:
        """For each batch, what `Batch.attributes` is."""
        units, scales = self._smallest
        used, every_row = np.flatnonzero(np.bincount(scales.ravel())), np.arange(len(self._order))
        # By metric, scale and batch: the last row that has the metric at that scale, or -1.
        rows = np.maximum.reduceat(np.where(scales[:, None] == used[:, None], every_row, -1), self._starts, axis=2)
        values = units[np.arange(len(units))[:, None, None], rows].astype(object)
        names = []
        for metric, (name, own) in enumerate(self._regular.scales.items()):
            if own is None:
                values[metric] = values[metric].astype(bool)
            for scale in used.tolist():
                names.append(f"{BOOLEAN if own is None else scale}:{name}")
                self._attribute_places[names[-1]] = metric, None if own is None else scale
        arrivals = self._cells[1][np.append(self._starts[1:], len(every_row)) - 1].tolist()
        by_batch = (part.reshape(len(names), -1).T.tolist() for part in (values, rows >= 0))
        for last, is_there, received_us in zip(*by_batch, arrivals, strict=True):
            attributes = dict(compress(zip(names, last, strict=False), is_there))
            attributes[RECEIVED] = received_us
            yield attributes


class ColumnBatch(Batch):
    """Nothing is added to it."""

    __slots__ = ("_low", "_request")

    def __init__(
        self, device_id: str, times: list[int], attributes: Attributes, request: ColumnRequest, low: int
    ) -> None:
        self.device_id = device_id
        self.day = times[0] // DAY
        self.times = times
        self.attributes = attributes
        self._request = request
        self._low = low

    @property
    def items(self) -> list[Item]:  # type: ignore[override]
        pk = readings_pk(self.device_id, self.day)
        return [(pk, *row) for row in self._request.rows[self._low : self._low + len(self.times)]]

    def values_of(self, attribute: str) -> list[Any]:
        if attribute not in self.attributes:
            return []
        return self._request.values_of(attribute, self._low, self._low + len(self.times))

    def lies_within(self, attribute: str, low: float, high: float) -> bool:
        least, greatest = self._request.extremes(attribute)
        return (low <= least and greatest <= high) or super().lies_within(attribute, low, high)

    def data_ids(self) -> list[str]:
        return self._request.sorted_ids[self._low : self._low + len(self.times)]

    def set_arrival(self, received_us: int) -> None:
        self.attributes[RECEIVED] = received_us
        self._request.set_arrival(received_us, self._low, self._low + len(self.times))

    def matrix(self) -> tuple[bytes, Integers]:
        """JSON of each column's key and scale, and for each reading its time, arrival and units as int64."""
        return self._request.shape, self._request.matrix[self._low : self._low + len(self.times)]
