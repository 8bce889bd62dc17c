"""What a line's measurement and tags mean: its device, and the metric name of each field."""

import re
from contextlib import suppress

from sensorday.core.errors import Invalid
from sensorday.core.names import check_device_id
from sensorday.core.readings import Origin
from sensorday.ingest.formats.line_syntax import check_utf8, split_tags
from sensorday.ingest.formats.series_names import Stem, metric_name, series_stem

DEVICE_TAGS = ("deviceId", "device_id", "device", "dev_eui", "sensor_id", "entity_id", "host", "id")

_HOST_MEASUREMENT = re.compile(
    r"disk|diskio|hddtemp|mdstat|net|infiniband|smartctl|(?:smart|smartctl|docker|zfs|node)_\w+"
)
_KERNEL_DEVICE = re.compile(r"(?:[shv]|xv)d[a-z]\d+|nvme\d+(?:n\d+(?:p\d+)?)?|mmcblk\d+(?:p\d+)?|(?:dm-|zram)\d+")

# The cache of series is emptied when its text passes this size. Each series and each field also counts 100.
_MAX_CACHED_CHARS = 6_000_000

SeriesKey = tuple[str, tuple[str, ...], str | None]
"""The measurement and tags as written, the tags that may name the device, and the bucket."""


class Series(dict[str, str]):
    """Gives the metric name for a field's key. Raises `Invalid` for a key that can have none."""

    __slots__ = ("_bucket", "_stem", "_tags", "device_id", "measurement", "origins")

    def __init__(self, written: str, device_tags: tuple[str, ...], bucket: str | None) -> None:
        self.measurement, tags = split_tags(check_utf8(written))
        self._tags = tuple(sorted(tags.items()))
        self._bucket = bucket
        self.device_id, self._stem = name_series(device_tags, self.measurement, tags)
        self.origins: dict[str, Origin] = {}
        """By metric name, for every field so far."""

    def __missing__(self, key: str) -> str:
        if not key or "\n" in key:
            raise Invalid("a field has no name; write it like temperature=21.5")
        name = self[key] = metric_name(self._stem, check_utf8(key))
        self.origins[name] = Origin(self.measurement, key, self._tags, self._bucket)
        known_series.count(key + name)
        return name


class _SeriesCache(dict[SeriesKey, Series]):
    _chars = 0

    def __missing__(self, key: SeriesKey) -> Series:
        series = self[key] = Series(*key)
        self.count(4 * key[0] + "".join(key[1]))
        return series

    def count(self, text: str) -> None:
        self._chars += len(text) + 100
        if self._chars > _MAX_CACHED_CHARS:
            self._chars = 0
            self.clear()


known_series = _SeriesCache()


def name_series(device_tags: tuple[str, ...], measurement: str, tags: dict[str, str]) -> tuple[str | None, Stem]:
    """The device that the tags name, and the stem of the metric names. Takes the device's tag out of `tags`."""
    present = [key for key in device_tags if key in tags]
    if device_tags == DEVICE_TAGS and _names_part_of_host(measurement, tags):
        present.remove("device")
    for key in present:
        with suppress(Invalid):
            device_id = check_device_id(tags[key])
            del tags[key]
            return device_id, series_stem(measurement, tags)
    return check_device_id(tags[present[0]]) if present else None, series_stem(measurement, tags)


def _names_part_of_host(measurement: str, tags: dict[str, str]) -> bool:
    """Whether the tag `device` is a disk or the like of the machine in `host`, as in Telegraf's system plugins.

    Telegraf also adds its `host` to the lines that it relays, and there `device` is the device.
    """
    if "device" not in tags or "host" not in tags:
        return False
    is_kernel_name = _KERNEL_DEVICE.fullmatch(tags["device"])
    return bool(is_kernel_name or "fstype" in tags or _HOST_MEASUREMENT.fullmatch(measurement))
