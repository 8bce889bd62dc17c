"""The billed sizes of the items that a device makes, from the code that makes them."""

import math
import random
from operator import itemgetter

from sensorday.core.images import Image
from sensorday.core.numbers import Scaled
from sensorday.core.readings import Draft
from sensorday.core.times import DAY, SECOND
from sensorday.store.codec.items import from_rows
from sensorday.store.dynamodb import days
from sensorday.store.dynamodb.blocks import pack_block
from sensorday.store.layout import (
    IMAGE,
    PARTITION_KEY,
    RECEIVED,
    SORT_KEY,
    date_key,
    days_pk,
    metrics_pk,
    reading_item,
    split_attribute,
    time_key,
)
from sensorday.store.ports import Item, Row

_DAY = 20_513
_ARRIVAL_US = _DAY * DAY + 45_296_789_123
_BORN = "0" * 12
_SIMULATED_CELLS = 10_000
_DRIFT = 8


def item_bytes(item: Item) -> int:
    """DynamoDB's measure: the names, plus the values as it stores them."""
    pk, sk, attributes = item
    named = {PARTITION_KEY: pk, SORT_KEY: sk, **attributes}
    return sum(len(name.encode()) + _value_bytes(value) for name, value in named.items())


def _value_bytes(value: object) -> int:
    if isinstance(value, bool):
        return 1
    if isinstance(value, int):
        return 1 + math.ceil(len(str(abs(value)).rstrip("0")) / 2) + (value < 0)
    if isinstance(value, list):
        return sum(map(_value_bytes, value))
    return len(value) if isinstance(value, bytes) else len(str(value).encode())


class Sizes:
    """In bytes, for a device that sends readings like `sample`."""

    def __init__(self, device_id: str, sample: Draft, image_bytes: int) -> None:
        self._device_id = device_id
        self._sample = sample
        item = reading_item(device_id, _ARRIVAL_US, sample.values, sample.source_id, None, _ARRIVAL_US)
        picture = Image(bytes(image_bytes), "image/jpeg")
        kinds = {name: [kind] for kind, name in map(split_attribute, item[2]) if name}
        day = {days.SAMPLE: item[1], days.BORN: _BORN, days.METRICS: list(map(days.metric_tag, kinds))}
        counters = {days.Claim(0, DAY).new_name(): True, **dict.fromkeys(days.HOUR_VERSIONS, 1)}
        self.reading = item_bytes(item)
        self.image_reading = item_bytes(reading_item(device_id, _ARRIVAL_US, {}, None, picture, _ARRIVAL_US))
        self.day = item_bytes((days_pk(device_id), date_key(_DAY), day | counters))
        self.metrics = sum(item_bytes((metrics_pk(device_id), name, {"kinds": kinds[name]})) for name in kinds)

    def block(self, readings: float, images: float) -> float:
        """A day, packed. Images are rows too, and leave a gap in each metric's column."""
        rows = self._simulate(readings)
        share, image_us = min(1, len(rows) / readings), DAY / max(images, 1)
        for turn in range(min(math.ceil(images * share), _SIMULATED_CELLS)):
            rows.append((time_key(_DAY * DAY + int(turn * image_us)), {IMAGE: "", RECEIVED: (_DAY + 1) * DAY}))
        rows.sort(key=itemgetter(0))
        block = pack_block(from_rows(rows).outline(), dict.fromkeys(range(24), f"{_BORN}.1"))
        return len(block.encode()) / share

    def _simulate(self, readings: float) -> list[Row]:
        """The start of a day. Readings come within a second of their turn, and their last digits drift."""
        count = max(1, min(math.ceil(readings), _SIMULATED_CELLS // (len(self._sample.values) + 1)))
        step_us = min(DAY, round(DAY / readings))
        chance, rows = random.Random(0), []
        numbers = {name: one for name, one in self._sample.values.items() if isinstance(one, Scaled)}
        units = {name: one.units + chance.randrange(100) for name, one in numbers.items()}
        for turn in range(count):
            time_us = _DAY * DAY + turn * step_us + chance.randrange(max(1, min(SECOND, step_us // 2)))
            units = {name: value + chance.randint(-_DRIFT, _DRIFT) for name, value in units.items()}
            values = self._sample.values | {name: _reduced(units[name], one.scale) for name, one in numbers.items()}
            rows.append(reading_item(self._device_id, time_us, values, None, None, time_us)[1:])
        return rows


def _reduced(units: int, scale: int) -> Scaled:
    return _reduced(units // 10, scale - 1) if scale and not units % 10 else Scaled(units, scale)
