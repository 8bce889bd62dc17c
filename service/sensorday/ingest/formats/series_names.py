"""The devices and metric names of series that have several parts: `disk.used{fstype=ext4,path=/}`.

Each part escapes the marks that would end it, so no two series get the same name.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b

from msgspec.structs import replace

from sensorday.core.errors import Invalid, shown
from sensorday.core.limits import MAX_LABEL_CHARS, MAX_METRIC_NAME_BYTES
from sensorday.core.names import check_device_id, is_label
from sensorday.core.readings import Draft, Origin
from sensorday.ingest.formats.line_syntax import check_utf8, split_tags


def _escapes(marks: str) -> dict[int, str]:
    return {ord(mark): "\\" + mark for mark in "\\" + marks}


_MEASUREMENT, _FIELD, _TAG_KEY, _TAG_VALUE = map(_escapes, (".{", "{", ",=", ","))

_HAS_TAGS = re.compile(r"(?:[^\\{]++|\\.)*+\{.*\}").fullmatch

BUCKET_TAG = "_bucket"
"""InfluxDB reserves names that begin with an underscore, so no sender's own tag has this one."""

Stem = tuple[str, str]
"""What comes before and after the field in the names of one series."""


def series_stem(measurement: str, tags: Mapping[str, str]) -> Stem:
    listed = ",".join(f"{key.translate(_TAG_KEY)}={tags[key].translate(_TAG_VALUE)}" for key in sorted(tags))
    return fitted(measurement.translate(_MEASUREMENT)), fitted(f"{{{listed}}}") if tags else ""


def metric_name(stem: Stem, field: str) -> str:
    """A field called `value` says nothing, and is left out."""
    before, after = stem
    return fitted(before + after if field == "value" else f"{before}.{field.translate(_FIELD)}{after}")


def bucket_name(database: str, retention_policy: str = "") -> str | None:
    """One name for a bucket of InfluxDB 2 and for the database and retention policy that InfluxDB 1 calls it."""
    name = f"{database}/{retention_policy}".rstrip("/").removesuffix("/autogen")
    if database and not is_label(name, MAX_LABEL_CHARS):
        raise Invalid(f"{shown(name)} is not a bucket or database; use up to {MAX_LABEL_CHARS} printable characters")
    return name if database else None


@lru_cache(4096)
def in_bucket(name: str, bucket: str) -> str:
    """The name of a metric in a bucket other than its device's first: `air.temp{_bucket=oven}`."""
    tag = f"{BUCKET_TAG}={bucket.translate(_TAG_VALUE)}"
    return fitted(f"{name[:-1]},{tag}}}" if _HAS_TAGS(name) else f"{name}{{{tag}}}")


def moved_to_bucket(draft: Draft, bucket: str) -> Draft:
    """A copy whose metrics are named by `in_bucket`."""
    names = {name: in_bucket(name, bucket) for name in (*draft.values, *(draft.quoted or ()))}
    return replace(
        draft,
        values={names[name]: value for name, value in draft.values.items()},
        quoted=draft.quoted and {names[name]: text for name, text in draft.quoted.items()},
        origins=draft.origins and {moved: draft.origins[name] for name, moved in names.items()},
    )


def fitted(name: str) -> str:
    """`name`, or if that is too long for a metric, its beginning and a digest of the whole."""
    encoded = name.encode()
    if len(encoded) <= MAX_METRIC_NAME_BYTES:
        return name
    ending = "~" + blake2b(encoded, digest_size=8).hexdigest()
    return encoded[: MAX_METRIC_NAME_BYTES - len(ending)].decode(errors="ignore") + ending


DEVICE_TAGS = ("deviceId", "device_id", "device", "dev_eui", "sensor_id", "entity_id", "host", "id")

_HOST_MEASUREMENT = re.compile(
    r"disk|diskio|hddtemp|mdstat|net|infiniband|smartctl|(?:smart|smartctl|docker|zfs|node)_\w+"
)
_KERNEL_DEVICE = re.compile(r"(?:[shv]|xv)d[a-z]\d+|nvme\d+(?:n\d+(?:p\d+)?)?|mmcblk\d+(?:p\d+)?|(?:dm-|zram)\d+")

# The cache of series is emptied when its text passes this size. Each series and each field also counts 100.
_MAX_CACHED_CHARS = 6_000_000

SeriesKey = tuple[str, tuple[str, ...], str | None]
"""The measurement and tags as written, the tags that may name the device, and the bucket."""


class LineSeries(dict[str, str]):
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


class _SeriesCache(dict[SeriesKey, LineSeries]):
    _chars = 0

    def __missing__(self, key: SeriesKey) -> LineSeries:
        series = self[key] = LineSeries(*key)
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
