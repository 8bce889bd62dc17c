"""The billed sizes of the items that a device makes, from the code that makes them."""

import math

from sensorday.core.images import Image
from sensorday.core.readings import Draft
from sensorday.core.times import DAY, SECOND
from sensorday.store.dynamodb import days
from sensorday.store.layout import PARTITION_KEY, SORT_KEY, date_key, days_pk, metrics_pk, reading_item, split_attribute
from sensorday.store.ports import Attributes, Item

_DAY = 20_513
_ARRIVAL_US = _DAY * DAY + 45_296_789_123
_BORN = "0" * 12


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
        self._metric_count = len(sample.values)
        item = reading_item(device_id, _ARRIVAL_US, sample.values, sample.source_id, None, _ARRIVAL_US)
        picture = Image(bytes(image_bytes), "image/jpeg")
        kinds = {name: [kind] for kind, name in map(split_attribute, item[2]) if name}
        day: Attributes = {days.SAMPLE: item[1], days.BORN: _BORN, days.METRICS: list(map(days.metric_tag, kinds))}
        day[days.WRITTEN] = _ARRIVAL_US // SECOND
        counters = {days.Claim(0, DAY).new_name(): True, **dict.fromkeys(days.HOUR_VERSIONS, 1)}
        self.reading = item_bytes(item)
        self.image_reading = item_bytes(reading_item(device_id, _ARRIVAL_US, {}, None, picture, _ARRIVAL_US))
        self.day = item_bytes((days_pk(device_id), date_key(_DAY), day | counters))
        self.metrics = sum(item_bytes((metrics_pk(device_id), name, {"kinds": kinds[name]})) for name in kinds)

    def block(self, readings: float, images: float) -> float:
        """A day, packed. Images are rows too, and leave a gap in each metric's column.

        The figures are what the codec gives for readings that come within a second of their turn, and whose last
        digits drift.
        """
        metrics = self._metric_count
        return 130 + 24 * metrics + readings * (2.2 + 0.65 * metrics) + images * (10 + 2 * metrics)
