"""What a steady fleet consumes in a day: each write and read that the service makes for it."""

import math
from dataclasses import dataclass
from statistics import fmean

from sensorday.core.readings import Draft
from sensorday.core.times import DAY
from sensorday.cost.alerting import alerting_usage
from sensorday.cost.expiry import Expiry, pictures_expiry, readings_expiry
from sensorday.cost.sizes import Sizes
from sensorday.store.changes import LIFETIME_SECONDS
from sensorday.store.dynamodb.recorder import FORGET_ONE_EVERY, NARROW_SECONDS, READINGS_TO_NARROW

DAY_SECONDS = 86_400

_WRITE_UNIT_BYTES = 1024
_READ_UNIT_BYTES = 4096
_ITEM_OVERHEAD_BYTES = 100
# `FleetIndex.update_last_seen` moves a device after a period of its own within these.
_REFRESH_SECONDS = range(50 * 60, 60 * 60, 5)
# A packer reads up to this many readings in one Query, and a fuller day hour by hour.
_ONE_QUERY_READINGS = 2000


@dataclass(frozen=True, slots=True)
class Workload:
    devices: int
    every_seconds: float
    sample: Draft
    images_per_day: float = 0
    """For each device, each posted on its own."""
    image_bytes: int = 100_000
    charts_per_day: float = 1
    """For each device, each of one day that is over."""
    replicas: int = 1
    grouped: bool = True
    readings_age_us: int | None = None
    pictures_age_us: int | None = None
    """The ages at which they are being deleted. None while the store has none that old."""


@dataclass(frozen=True, slots=True)
class Usage:
    """The whole fleet's day, in capacity units, requests and bytes added."""

    reading_bytes: int
    reading_writes: float
    day_writes: float
    device_writes: float
    block_writes: float
    index_writes: float
    service_reads: float
    chart_reads: float
    table_bytes: float
    images: float
    """Each is one PUT and one HEAD."""
    image_bytes: float
    expiry_writes: float
    expiry_reads: float
    alert_writes: float
    alert_reads: float
    """For arrivals, status and alerts, and the lease on their jobs. The totals below leave out these four."""

    @property
    def table_writes(self) -> float:
        return self.reading_writes + self.day_writes + self.device_writes + self.block_writes

    @property
    def reads(self) -> float:
        return self.service_reads + self.chart_reads


def daily_usage(load: Workload) -> Usage:
    sizes = Sizes(load.sample.device_id or f"sensor-{load.devices:05}", load.sample, load.image_bytes)
    readings, images = DAY_SECONDS / load.every_seconds, load.images_per_day
    requests = readings + images
    day_bytes = readings * sizes.reading + images * sizes.image_reading

    # Each day, every replica writes a device's day item for the first reading and picture.
    records = min(load.replicas, readings) + min(load.replicas, images)
    # For a device that sends often, it also narrows its claim, and widens that again in the next hour.
    narrowed = min(
        (requests / load.replicas - DAY / FORGET_ONE_EVERY) / READINGS_TO_NARROW, DAY_SECONDS / NARROW_SECONDS
    )
    records += load.replicas * max(0, narrowed + min(narrowed, 24))
    refreshes = _periodic(max(readings, images), load.replicas, _REFRESH_SECONDS)
    # While requests come, a replica looks for changes once a second.
    polls = min(load.replicas * DAY_SECONDS, load.devices * requests)
    # When its cache entries expire, it reads the token, any revocation of it, the device and the device's metrics.
    lookups = _periodic(requests, load.replicas, range(*LIFETIME_SECONDS, 5)) * (3 + _read_units(sizes.metrics))

    # A day's first chart reads its readings and packs them. Later ones read the block, unless it is in memory.
    packed, block_bytes = min(load.charts_per_day, 1, requests), sizes.block(readings, images)
    queries = 1 if requests <= _ONE_QUERY_READINGS else 24
    # It first looks for day and hour blocks, and last checks that no delete came between.
    packing = 2 * 0.5 + queries * _read_units(day_bytes / queries) + _read_units(sizes.day)
    repeats = (load.charts_per_day - packed) * 0.5 * _read_units(block_bytes)
    charting = load.charts_per_day * (1 + _read_units(sizes.metrics) + _read_units(sizes.day))

    alerting = alerting_usage(load.devices, load.every_seconds, load.replicas)

    pictures = Expiry()
    if images and load.pictures_age_us and load.pictures_age_us < (load.readings_age_us or math.inf):
        pictures = pictures_expiry(load.pictures_age_us, images, _read_units(day_bytes))
    expiry = Expiry()
    if load.readings_age_us:
        deletes = readings * _write_units(sizes.reading) + packed * _write_units(block_bytes)
        deletes += 0 if pictures.writes else images
        expiry = readings_expiry(load.readings_age_us, requests, deletes, _read_units(day_bytes + packed * block_bytes))

    each = load.devices
    return Usage(
        reading_bytes=sizes.reading,
        reading_writes=each * (readings * _write_units(sizes.reading) + images * _write_units(sizes.image_reading)),
        day_writes=each * records * _write_units(sizes.day),
        device_writes=each * refreshes,
        block_writes=each * packed * _write_units(block_bytes),
        # A changed sort key is a delete and a put, in the fleet's index and in the group's.
        index_writes=each * refreshes * (4 if load.grouped else 2),
        service_reads=polls + each * lookups,
        chart_reads=each * (packed * packing + repeats + charting),
        table_bytes=each
        * (day_bytes + sizes.day + packed * block_bytes + (requests + 1 + packed) * _ITEM_OVERHEAD_BYTES),
        images=each * images,
        image_bytes=each * images * load.image_bytes,
        expiry_writes=each * (expiry.writes + pictures.writes),
        expiry_reads=each * (expiry.reads + pictures.reads),
        alert_writes=alerting.map_writes + alerting.lease_writes,
        # The jobs look for changes in the seconds in which no request does.
        alert_reads=alerting.reads + load.replicas * DAY_SECONDS - polls,
    )


def _periodic(requests: float, replicas: int, periods: range) -> float:
    """How often a day work is done that falls due after one of `periods` and then waits for the device's next request,
    on each replica that its requests reach."""
    gap_seconds = replicas * DAY_SECONDS / requests
    return replicas * DAY_SECONDS / fmean(math.ceil(due / gap_seconds) * gap_seconds for due in periods)


def _write_units(size_bytes: float) -> int:
    return math.ceil(size_bytes / _WRITE_UNIT_BYTES)


def _read_units(size_bytes: float) -> int:
    return math.ceil(size_bytes / _READ_UNIT_BYTES)
