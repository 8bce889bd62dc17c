"""Device and metric items. Neither is ever removed, since another replica may remember having written it."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import lru_cache

from sensorday.domain.devices import (
    DEVICE_SETTINGS,
    IMAGE_METRIC,
    METRIC_ATTRIBUTES,
    METRIC_SETTINGS,
    Device,
    DevicePatch,
    Metric,
)
from sensorday.domain.errors import Invalid
from sensorday.domain.limits import MAX_METRICS
from sensorday.domain.times import parse_zone
from sensorday.runtime.tasks import each
from sensorday.storage.conditions import Not, exists
from sensorday.storage.layout import DEVICES, IMAGE, RECEIVED, SOURCE, key_time, metrics_pk, read_all, time_key
from sensorday.storage.ports import Attributes, Change, Table
from sensorday.storage.records.changes import Changes, RecordCache

FLEET = "all"
# In metrics, each device counting as ten more.
_MAX_CACHED = 1_000_000


class Profile:
    """A device with its metric items, as a replica caches them for writes. Another replica may have added metrics."""

    __slots__ = ("device", "kept_as_text", "metrics", "recorded", "stray_text", "without_origin")

    def __init__(self, device: Device, metrics: dict[str, Metric]) -> None:
        self.device = device
        self.take_metrics(metrics)

    def take_metrics(self, metrics: dict[str, Metric]) -> None:
        self.metrics = metrics
        self.recorded, self.kept_as_text, self.stray_text, self.without_origin = _attribute_sets(
            tuple(metrics.values())
        )


@lru_cache(256)
def _attribute_sets(metrics: tuple[Metric, ...]) -> tuple[frozenset[str], ...]:
    """The attributes that the metric items cover, the metrics that are set to stay text, the attributes that would
    put text into a metric of numbers, and those of metrics without an origin. A fleet's devices mostly have the same
    metrics, and share these sets."""
    recorded = (
        IMAGE if metric.name == IMAGE_METRIC else f"{kind}:{metric.name}"
        for metric in metrics
        if not metric.doubtful
        for kind in metric.kinds
    )
    return (
        frozenset([RECEIVED, SOURCE, *recorded]),
        frozenset(metric.name for metric in metrics if metric.text),
        frozenset(f"t:{metric.name}" for metric in metrics if metric.has_numbers and not metric.text),
        frozenset(f"{kind}:{metric.name}" for metric in metrics if not metric.origin for kind in metric.kinds),
    )


@lru_cache(4096)
def _interned(metric: Metric) -> Metric:
    return metric


def item_device(device_id: str, item: Attributes | None) -> Device:
    if item is None:
        return Device(device_id, exists=False)
    return Device(
        device_id,
        item.get("name"),
        item.get("group"),
        parse_zone(item["timezone"]) if "timezone" in item else None,
        item.get("clock", "device"),
        None if item["seen"].startswith("#") else key_time(item["seen"]),
        exists="deleted" not in item,
        bucket=item.get("bucket"),
    )


def item_metric(name: str, item: Attributes) -> Metric:
    return _interned(
        Metric(
            name,
            frozenset(item.get("kinds", ())),
            item.get("unit"),
            item.get("decimals"),
            doubtful="doubtful" in item,
            gone="gone" in item,
            text=item.get("text"),
            origin=item.get("origin"),
        )
    )


def counted(metrics: Iterable[Metric]) -> set[str]:
    """The names that count towards a device's limit: those with values or settings."""
    return {one.name for one in metrics if (one.kinds and not one.gone) or one.has_settings} - {IMAGE_METRIC}


def seen_key(device_id: str, time_us: int | None) -> str:
    """The device's sort key in the indexes that order devices by their newest reading."""
    return f"{'' if time_us is None else time_key(time_us)}#{device_id}"


def _merge_patch(fields: dict[str, str | None] | dict[str, str | int | None]) -> Change:
    assigned = {name: value for name, value in fields.items() if value is not None}
    return Change(assign=assigned, remove=[name for name in fields if name not in assigned])


class Catalog:
    def __init__(self, table: Table, changes: Changes, additions: Changes) -> None:
        self._table = table
        self._changes = changes
        self._additions = additions
        self.profiles = RecordCache(changes, self._load_profiles, _MAX_CACHED, lambda one: len(one.metrics) + 10)
        """By device id, with a blank for a device that does not exist."""

    async def device(self, device_id: str) -> Device | None:
        """The device item as it is now, that of a deleted device included."""
        item = await self._table.get(DEVICES, device_id)
        return None if item is None else item_device(device_id, item)

    async def metrics(self, device_id: str) -> dict[str, Metric]:
        """Every metric item as it is now, the doubtful and the pictures' included."""
        return {name: item_metric(name, item) for name, item in await read_all(self._table, metrics_pk(device_id))}

    async def register(self, device: Device, newest_us: int | None, name: str | None = None) -> None:
        """Makes the device exist, and gives it `name` if it has none."""
        defaults = {"fleet": FLEET, "seen": seen_key(device.device_id, newest_us)} | ({"name": name} if name else {})
        item = await self._table.update(DEVICES, device.device_id, Change(default=defaults, remove=["deleted"]))
        stored = item_device(device.device_id, item)
        device.exists, device.name, device.indexed_us = True, stored.name, stored.indexed_us

    async def claim_bucket(self, device: Device, bucket: str) -> None:
        """Gives the device `bucket` if it has none, and learns the one that it has. Of two replicas, the first wins."""
        key, claim = (DEVICES, device.device_id), {"bucket": bucket}
        # A device exists from its first reading, which may yet be rejected. Until then its item counts as deleted.
        blank = {"fleet": FLEET, "seen": seen_key(device.device_id, None), "deleted": True}
        item = None if device.exists else await self._table.update(*key, Change(claim | blank), Not(exists("fleet")))
        item = item or await self._table.update(*key, Change(default=claim), exists("fleet"))
        device.bucket = (item or claim)["bucket"]

    async def patch(self, device_id: str, patch: DevicePatch) -> None:
        metrics = await self.metrics(device_id)
        wanted: dict[str, dict[str, str | int | None]] = {}
        if patch.clear_metrics:
            wanted = {name: dict.fromkeys(METRIC_SETTINGS) for name, metric in metrics.items() if metric.has_settings}
        for name, fields in patch.metrics.items():
            if fields and (name in metrics or any(value is not None for value in fields.values())):
                wanted[name] = fields
        before = counted(metrics.values())
        patched = {name: replace(metrics.get(name, Metric(name)), **fields) for name, fields in wanted.items()}  # type: ignore[arg-type]
        after = counted((metrics | patched).values())
        if after - before and len(after) > MAX_METRICS:
            raise Invalid(f"a device has at most {MAX_METRICS:,} metrics; spread them over several devices")
        change = _merge_patch(patch.settings)
        change.default = {"fleet": FLEET, "seen": seen_key(device_id, None)}
        change.remove = [*change.remove, "deleted"]
        await self._table.update(DEVICES, device_id, change)
        await each(wanted, lambda name: self._table.update(metrics_pk(device_id), name, _merge_patch(wanted[name])))
        await self._changes.announce([device_id])

    async def mark_deleted(self, device_id: str) -> None:
        """Drops the device's settings, and has readers confirm that it and its metrics are still gone."""
        blank = Change({"doubtful": True, "gone": True}, remove=METRIC_ATTRIBUTES)
        await each(await self.metrics(device_id), lambda name: self._table.update(metrics_pk(device_id), name, blank))
        change = Change({"deleted": True, "seen": seen_key(device_id, None)}, remove=DEVICE_SETTINGS)
        await self._table.update(DEVICES, device_id, change, exists("fleet"))
        await self._changes.announce([device_id])

    async def record_metric(
        self, device_id: str, name: str, kinds: Iterable[str], unit: str | None, origin: str | None
    ) -> Metric:
        """`unit` and `origin` are for a metric that has none yet."""
        defaults = {key: value for key, value in (("unit", unit), ("origin", origin)) if value}
        change = Change(add={"kinds": sorted(kinds)}, default=defaults, remove=["doubtful", "gone"])
        try:
            return item_metric(name, await self._table.update(metrics_pk(device_id), name, change) or {})
        finally:  # A write that raised may have landed, and the sender's next try would then find nothing to add.
            self._additions.announce_soon(device_id)

    async def doubt_metrics(self, device_id: str, names: Iterable[str]) -> None:
        """Before a delete that may take the last value of these metrics."""
        change = Change({"doubtful": True}, remove=["gone"])
        await each(names, lambda name: self._table.update(metrics_pk(device_id), name, change))

    async def resolve_doubts(self, device_id: str, has_values: dict[str, bool]) -> None:
        """After a delete. A metric without values stays doubtful, since a replica that has yet to learn of the delete
        may write it again without touching its item."""

        async def resolve(name: str) -> None:
            change = Change(remove=["doubtful"]) if has_values[name] else Change({"gone": True})
            await self._table.update(metrics_pk(device_id), name, change, exists("doubtful"))

        await each(has_values, resolve)
        await self._changes.announce([device_id])

    async def _load_profiles(self, device_ids: Collection[str]) -> dict[str, Profile]:
        items = await self._table.get_many((DEVICES, device_id) for device_id in device_ids)

        async def load(device_id: str) -> Profile:
            item = items.get((DEVICES, device_id))
            return Profile(item_device(device_id, item), await self.metrics(device_id) if item else {})

        return dict(zip(device_ids, await each(device_ids, load), strict=True))
