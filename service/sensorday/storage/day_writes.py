"""A request's items by device and day, and what they ask of the device's metric items."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from sensorday.domain.devices import Device, Metric
from sensorday.domain.errors import Invalid, shown
from sensorday.domain.limits import MAX_METRICS
from sensorday.domain.names import check_metric_name
from sensorday.domain.times import DAY, HOUR
from sensorday.storage.dynamodb.leases import Lease
from sensorday.storage.layout import IMAGE, IMAGE_METRIC, RECEIVED, SOURCE, key_time, split_attribute
from sensorday.storage.ports import Item
from sensorday.storage.records.catalog import counted


@dataclass(slots=True)
class DayRecord:
    """What this process has recorded for a device-day, and the lease that it holds there."""

    attributes: frozenset[str] = frozenset()
    units: frozenset[str] = frozenset()
    known: frozenset[str] = frozenset()
    """The attributes that the device's metric items already cover."""
    lease: Lease | None = None
    writers: int = 0
    keep_until: float = 0
    failed_until: float = 0


@dataclass(slots=True)
class DayWrite:
    """The items that one request has for one device and UTC day, by their place in the request."""

    device: Device
    day: int
    items: dict[int, Item] = field(default_factory=dict)
    attributes: set[str] = field(default_factory=set)
    hours: int = 0
    newest_us: int = -(2**63)
    units: dict[str, str] | None = None
    device_name: str | None = None
    record: DayRecord | None = None

    def add(self, index: int, item: Item, time_us: int) -> None:
        self.items[index] = item
        self.attributes.update(item[2])
        self.hours |= 1 << (time_us % DAY // HOUR)
        if time_us > self.newest_us:
            self.newest_us = time_us

    def drop(self, indexes: Iterable[int]) -> None:
        dropped = set(indexes)
        kept = {index: item for index, item in self.items.items() if index not in dropped}
        self.items, self.attributes, self.hours, self.newest_us = {}, set(), 0, -(2**63)
        for index, item in kept.items():
            self.add(index, item, key_time(item[1]))


def refuse_bad_metrics(writes: list[DayWrite], metrics: dict[str, Metric]) -> dict[int, str]:
    """Drops the items that bring a bad metric name, or one metric too many."""
    known = counted(metrics)
    refused: dict[int, str] = {}
    for write in writes:
        if all(split_attribute(attribute)[1] in known for attribute in write.attributes if ":" in attribute):
            continue
        for index, (_, _, attributes) in write.items.items():
            new = {split_attribute(attribute)[1] for attribute in attributes if ":" in attribute} - known
            try:
                for name in new:
                    check_metric_name(name)
                if new and len(known) + len(new) > MAX_METRICS:
                    raise Invalid(
                        f"with {shown(min(new))} the device would have over {MAX_METRICS:,} metrics; "
                        "keep ids and times out of metric names, or use several devices"
                    )
            except Invalid as error:
                refused[index] = str(error)
            else:
                known |= new
        if refused.keys() & write.items.keys():
            write.drop(refused)
    return refused


def metric_news(writes: list[DayWrite], metrics: dict[str, Metric]) -> list[tuple[str, set[str], str | None]]:
    """The name, kinds and unit of each metric whose item lacks something."""
    kinds: dict[str, set[str]] = {}
    units: dict[str, str] = {}
    for write in writes:
        units |= write.units or {}
        for attribute in write.attributes:
            kind, name = split_attribute(attribute)
            if name:
                kinds.setdefault(name, set()).add(kind)
    news = []
    for name, seen in kinds.items():
        old = metrics.get(name)
        if old is None or old.doubtful or not seen <= old.kinds or (name in units and not old.unit):
            news.append((name, seen, units.get(name)))
    return news


def known_attributes(metrics: dict[str, Metric]) -> frozenset[str]:
    """The attributes that need neither a check of their name nor a change to a metric item."""
    values = (
        IMAGE if metric.name == IMAGE_METRIC else f"{kind}:{metric.name}"
        for metric in metrics.values()
        if not metric.doubtful
        for kind in metric.kinds
    )
    return frozenset([RECEIVED, SOURCE, *values])
