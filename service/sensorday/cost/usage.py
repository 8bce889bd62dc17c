"""What a steady fleet consumes in a day: each write and read that the service makes for it."""

import math
from dataclasses import dataclass
from statistics import fmean

from sensorday.core.device_settings import longest_pause_us
from sensorday.core.readings import Draft
from sensorday.core.times import DAY
from sensorday.cost.sizes import Sizes
from sensorday.fleet.last_seen_records import SAVE_SECONDS, SAVES_A_WHOLE_MAP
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
# A pass of expiry takes and releases a lease. It writes an audit entry twice, in two copies, and a pointer to it.
_WRITES_A_PASS = 7
# The device, its metrics, the audit entry, day items, the newest values, and the looks for blocks and for what is left.
_READS_A_PASS = 16
# The lease on the jobs is renewed this often, and each other replica looks at it four times as often.
_LEASE_SECONDS = 10
_POLL_SECONDS = 2
_CHANNELS_READ_SECONDS = 30
# A board reads one device a second at most.
_BOARD_UPDATES_AN_HOUR = 3600
_MAP_BYTES = 120
_MAP_BYTES_A_DEVICE = 13.5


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
    boards: int = 0
    """Screens that show a board all day, with tiles of 24 hours."""
    board_devices: int = 10
    """On each. A device's tiles share their reads, so the number of tiles does not count."""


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
    board_writes: float
    board_reads: float
    stream_reads: float
    alert_writes: float
    alert_reads: float
    """For arrivals, status and alerts, and the lease on their jobs. The totals below leave out these seven."""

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

    # A day's first chart reads its readings and packs them. Later ones read three days' blocks, unless in memory.
    packed, block_bytes = min(load.charts_per_day, 1, requests), sizes.block(readings, images)
    queries = 1 if requests <= _ONE_QUERY_READINGS else 24
    # It first looks for day and hour blocks, and last checks that no delete came between.
    packing = 2 * 0.5 + queries * _read_units(day_bytes / queries) + _read_units(sizes.day)
    repeats = (load.charts_per_day - packed) * 0.5 * _read_units(3 * block_bytes)
    # To find gaps, a chart takes in an hour of the days on each side, and asks again if that holds no reading.
    around = 2 * _read_units(2 * sizes.day) if readings < 24 else 0
    charting = load.charts_per_day * (1 + _read_units(sizes.metrics) + _read_units(3 * sizes.day) + around)

    map_writes, alert_reads = alerting_usage(load.devices, load.every_seconds, load.replicas)

    # Once data has reached its age, passes come after pauses drawn evenly from half of the longest to all of it.
    expiry_writes = expiry_reads = 0.0
    pictures_go_first = (load.pictures_age_us or math.inf) < (load.readings_age_us or math.inf)
    if images and load.pictures_age_us and pictures_go_first:
        # A pass searches the readings of the last few hours, and takes a lease if it finds a picture.
        passes = DAY / (0.75 * longest_pause_us(load.pictures_age_us, of_pictures=True))
        expiry_writes += images + min(passes, images) * _WRITES_A_PASS
        expiry_reads += images + passes * (3 + _read_units(day_bytes) / 8) + min(passes, images) * _READS_A_PASS
    if load.readings_age_us:
        # A delete costs what the item's write did, and the items are read to find their keys and pictures.
        passes = DAY / (0.75 * longest_pause_us(load.readings_age_us, of_pictures=False))
        expiry_writes += readings * _write_units(sizes.reading) + packed * _write_units(block_bytes)
        expiry_writes += (0 if pictures_go_first else images) + (min(passes, requests) + 1) * _WRITES_A_PASS
        expiry_reads += _read_units(day_bytes + packed * block_bytes) + min(passes, requests) * _READS_A_PASS

    board_writes, board_reads = _board_usage(load, sizes)
    # A replica with a board's stream reads the maps' headers more often. Among several, one does so anyway.
    streaming = min(load.boards, max(load.replicas - 1, 1))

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
        expiry_writes=each * expiry_writes,
        expiry_reads=each * expiry_reads,
        board_writes=board_writes,
        board_reads=board_reads,
        stream_reads=streaming * (DAY_SECONDS / _POLL_SECONDS - DAY_SECONDS / SAVE_SECONDS),
        alert_writes=map_writes + DAY_SECONDS / _LEASE_SECONDS,
        # The jobs look for changes in the seconds in which no request does.
        alert_reads=alert_reads + load.replicas * DAY_SECONDS - polls,
    )


def _board_usage(load: Workload, sizes: Sizes) -> tuple[float, float]:
    """Write and read units. A screen reads its whole board each minute, and a device's tiles after each reading."""
    shown, hourly = min(load.board_devices, load.devices), 3600 / load.every_seconds
    reads_an_hour = shown * 60 + min(shown * hourly, _BOARD_UPDATES_AN_HOUR)
    # The open hour's readings are read for the newest values and for the trend, up to the claim of a busy device.
    most = READINGS_TO_NARROW if hourly > 120 else math.inf
    tail = fmean(_read_units(sizes.reading * min(hourly * minute / 60, most)) for minute in range(1, 61))
    a_read = 1 + _read_units(sizes.metrics) + 2 * _read_units(2 * sizes.day) + 2 * tail
    # Each hour is read once more as it ends, and the day's block is written again with it.
    block_bytes = sizes.block(12 * hourly, load.images_per_day / 2)
    packed = 24 * min(load.boards * shown, load.devices) * min(hourly, 1)
    packing = 2 + _read_units(block_bytes) + _read_units(hourly * sizes.reading)
    return packed * _write_units(block_bytes), load.boards * 24 * reads_an_hour * a_read + packed * packing


def _periodic(requests: float, replicas: int, periods: range) -> float:
    """How often a day work is done that falls due after one of `periods` and then waits for the device's next request,
    on each replica that its requests reach."""
    gap_seconds = replicas * DAY_SECONDS / requests
    return replicas * DAY_SECONDS / fmean(math.ceil(due / gap_seconds) * gap_seconds for due in periods)


def _write_units(size_bytes: float) -> int:
    return math.ceil(size_bytes / _WRITE_UNIT_BYTES)


def _read_units(size_bytes: float) -> int:
    return math.ceil(size_bytes / _READ_UNIT_BYTES)


def alerting_usage(devices: int, every_seconds: float, replicas: int) -> tuple[float, float]:
    """The write and read units of arrivals, status and alerts in a day while all is well, whatever the rules.

    It leaves out the lease's writes, and the look for changed rules once a second, which requests share.
    """
    saves, others = DAY_SECONDS / SAVE_SECONDS, replicas - 1
    # A save that finds no device changed writes the header alone.
    changed = devices * min(1, SAVE_SECONDS / every_seconds / replicas)
    whole_maps = saves * min(1, changed) / SAVES_A_WHOLE_MAP
    parts = whole_maps * (SAVES_A_WHOLE_MAP - 1)
    part_bytes, whole_bytes = (_MAP_BYTES + count * _MAP_BYTES_A_DEVICE for count in (changed, devices))

    def units(unit_bytes: int) -> float:
        return parts * math.ceil(part_bytes / unit_bytes) + whole_maps * math.ceil(whole_bytes / unit_bytes)

    # Each replica reads the others' maps, the headers and the channels' health.
    reads = replicas * (others * units(4096) + saves + 2 * DAY_SECONDS / _CHANNELS_READ_SECONDS)
    # The replica with the lease looks for marks. Among others it does so more often, and for their headers too.
    polls, renewals = DAY_SECONDS / _POLL_SECONDS, DAY_SECONDS / _LEASE_SECONDS
    reads += (2 * polls - saves if others else saves) + (1 + 4 * others) * renewals
    return replicas * (saves + units(1024)), reads
